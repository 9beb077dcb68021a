"""Our GGUF files, read back by the gguf package."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aisuite_nb.providers.local import files
from aisuite_nb.providers.local.worker.to_gguf import convert, quantize_q4_k
from tests.support.tiny_models import save_model

WEIGHTS = np.random.default_rng(0).normal(size=(256, 256)).astype("f4")


def round_trip(rows):
    return gguf.dequantize(quantize_q4_k(rows), gguf.GGMLQuantizationType.Q4_K)


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([1e-2, 1, 50]), st.sampled_from([0, -1, 1]))
def test_four_bits_stay_near_the_weights(seed, scale, shift):
    rows = (np.random.default_rng(seed).normal(shift, size=(3, 512)) * scale).astype("f4")
    assert np.std(round_trip(rows) - rows) < 0.085 * scale


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 2, -2])
def test_rows_of_one_value(value):
    assert np.allclose(round_trip(np.full((1, 256), value, "f4")), value, atol=0.01)


@pytest.mark.parametrize("quantize", [None, "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q4K"])
def test_each_type_is_written_with_rows_in_llama_cpps_order(quantize):
    names = [f"model.layers.0.self_attn.{name}_proj.weight" for name in "qv"]
    folder = save_model("mine", dict.fromkeys(names, WEIGHTS))
    model = files.describe("mine", folder, quantize)
    *_, (done, total) = convert(folder, Path("out.gguf"), model.quantize, model.splitter, "{{ x }}")
    assert done == total
    query, value = gguf.GGUFReader("out.gguf").tensors
    assert query.tensor_type.name == model.quantize
    paired = WEIGHTS[[head + row for head in range(0, 256, 4) for row in (0, 2, 1, 3)]]
    assert np.std(gguf.dequantize(query.data, query.tensor_type) - paired) < 0.1
    assert np.std(gguf.dequantize(value.data, value.tensor_type) - WEIGHTS) < 0.01
