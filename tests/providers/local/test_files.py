"""Which engine runs a model, and at how many bits."""

import os
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from aisuite_nb.errors import SetupError
from aisuite_nb.providers.local import DEFAULT_MODEL, LocalProvider, check_room, files
from tests.support.tiny_models import save_model

WEIGHTS = {"model.norm.weight": np.ones(256, "f4")}


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", "assets")
    return save_model("mine", WEIGHTS)


@pytest.mark.parametrize(
    ("memory", "suits_onnx", "quantize", "expected"),
    [
        (8e9, True, "auto", ("INT8", "model.onnx")),
        (6e9, True, "auto", ("Q4_K", "model.gguf")),
        (8e9, False, "auto", ("Q4_K", "model.gguf")),
        (8e9, True, "Q4K", ("Q4_K", "model.gguf")),
        (6e9, False, "INT8", ("INT8", "model.onnx")),
    ],
)
def test_a_model_of_the_defaults_size(folder, monkeypatch, memory, suits_onnx, quantize, expected):
    os.truncate(folder / "model.safetensors", 6_170_000_000)  # it takes no disk
    monkeypatch.setattr(files, "_total_memory", lambda: memory)
    monkeypatch.setattr(files, "_suits_onnx", lambda: suits_onnx)
    model = files.describe("mine", folder, quantize)
    assert (model.quantize, model.file.name) == expected


def test_a_machine_with_room_for_four_bits_is_not_refused(monkeypatch):
    monkeypatch.setattr(files, "_total_memory", lambda: 4e9)
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: type("Disk", (), {"free": 1e11}))
    check_room(DEFAULT_MODEL)
    with pytest.raises(SetupError, match="of memory"):
        check_room(DEFAULT_MODEL, quantize="INT8")


@pytest.mark.parametrize(("device", "suits"), [("CPU", True), ("GPU", False)])
def test_a_gpu_is_left_to_llama_cpp(monkeypatch, device, suits):
    Path("xllamacpp.py").write_text(
        "import types\n"
        f"get_device_info = lambda: [dict(type=types.SimpleNamespace(name='TYPE_{device}'))]"
    )
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    monkeypatch.setattr(files.platform, "machine", lambda: "x86_64")
    assert files._suits_onnx.__wrapped__() is suits


def test_a_changed_model_is_converted_again(folder):
    before = files.describe("mine", folder, "auto")
    assert files.describe("mine", folder, "auto") == before
    os.utime(folder / "model.safetensors", (1, 1))
    assert files.describe("mine", folder, "auto").file != before.file


def test_what_cannot_be_converted_is_refused_with_a_way_to_run_it(folder):
    save_model(folder, WEIGHTS, model_type="gemma")
    with pytest.raises(SetupError, match=r"built like SmolLM2.*FILE\.gguf"):
        files.describe("mine", folder, "auto")


@pytest.mark.parametrize("quantize", ["HQQ4", "q4k", 4, []])
def test_a_type_that_we_do_not_write_is_refused(quantize):
    with pytest.raises(SetupError, match=r"one of INT8, None, Q8_0.*FILE\.gguf"):
        LocalProvider({"quantize": quantize})
