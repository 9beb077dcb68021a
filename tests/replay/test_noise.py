import contextlib
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from aisuite_nb.replay.noise import described_without_noise, printed_without_noise

SAME = [
    ("<Model at 0x7f3a2c1b0d90>", "<Model at 0x000001F2A3B4C5D0>"),
    (
        "CPU times: user 1 ms, sys: 0 ns\nWall time: 12.5 ms",
        "CPU times: total: 2 s\nWall time: 1min",
    ),
    (
        "1.2 ms ± 3 μs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)",
        "950 μs ± 11 μs per loop (mean ± std. dev. of 7 runs, 100 loops each)",
    ),
    ("Saved <folder>/out/plot.png", r"Saved <folder>\out\plot.png"),
    ("caf\u00e9.csv", "cafe\u0301.csv"),
    ("Cell In[3]", "Cell In[41]"),
    ("np.float64(1360.0)", "1360.0"),
    ("[np.int64(3), np.True_]", "[3, True]"),
    ("0.30000000000000004", "0.3"),
    (
        "region    object\nn          int64\ndtype: object",
        "region      str\nn    int64\ndtype: str",
    ),
    ("Name: day, dtype: datetime64[ns]", "Name: day, dtype: datetime64[us]"),
    ("Index(['a'], dtype='object')", "Index(['a'], dtype='str')"),
    ("<class 'pandas.core.frame.DataFrame'>", "<class 'pandas.DataFrame'>"),
    ("<Axes: xlabel='month'>", "<AxesSubplot:xlabel='month'>"),
    ("<Figure size 640x480 with 1 Axes>", "<Figure size 432x288 with 1 Axes>"),
    ("<run_python 1f>:2: FutureWarning: It will change.\n  df.groupby('a')\n42", "42"),
    ("/a/b.py:10: UserWarning: Careful.\n  f()\n", "/c/b.py:12: UserWarning: Careful.\n  g()\n"),
    (
        "100%|███| 3/3 [00:00<00:00, 9.51it/s]\n7",
        "100%|######| 3/3 [00:06<00:00,  2.10s/it]\n7",
    ),
    (
        "Date:   Mon, 03 Aug 2026   Prob: 0.01\nTime:   09:15:00   AIC: 5",
        "Date:   Tue, 04 Aug 2026   Prob: 0.01\nTime:   17:40:31   AIC: 5",
    ),
    ("Traceback (most recent call last):\n  File x\n    f()\nKeyError: 1", "KeyError: 1"),
]
DIFFERENT = [
    ("p < 0.05", "p > 0.05"),
    ("1,200", "(1,200)"),
    ("$100", "€100"),
    ("5%", "5"),
    ("+3", "±3"),
    ("duration: 30", "duration: 240"),
    ('{"elapsed_ms": 12}', '{"elapsed_ms": 480}'),
    ("5 seconds", "900 seconds"),
    ("Wall time: 5 s", "Wall time: 500 s"),
    ("12 ms", "14 ms"),
    ("/data/2023/a.csv", "/data/2024/a.csv"),
    ("order_" + "a" * 24, "order_" + "7" * 24),
    ("an object", "an str"),
    ("kind   object", "kind   str"),
    ("[The loan is approved.]", "[The loan is refused.]"),
    ("0 ... 1\n[9 rows x 30 columns]", "0 ... 1\n[8 rows x 30 columns]"),
    ("x   1    \n", "x        1\n"),
    ("if a:\n    b\n    c", "if a:\n    b\nc"),
    ("a.py:1: ConvergenceWarning: It did not converge.\n  fit()\n0.9", "0.9"),
    ("100%|█| 3/3 [00:01<00:00, 2it/s, loss=0.1]", "100%|█| 3/3 [00:01<00:00, 2it/s, loss=0.9]"),
    ("Time: 09:15:00", "Time: 17:40:31"),
    ("fault at 0x00ff00aa", "fault at 0x00ff00bb"),
    ("<Axes: xlabel='month'>", "<Axes: xlabel='year'>"),
    ("np.float64(1360.0)", "np.float64(1360.5)"),
    ("0.12345678", "0.12345679"),
    ("12345678901234", "12345678901235"),
    ("Name: n, dtype: int64", "Name: n, dtype: float64"),
    ("KeyError: 'a'", "KeyError: 'b'"),
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_what_differs_between_runs_and_machines_is_noise(one, other):
    assert printed_without_noise(one) == printed_without_noise(other)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_nothing_else_is(one, other):
    assert printed_without_noise(one) != printed_without_noise(other)


def test_real_frames_print_alike_with_either_kind_of_text_column():
    def printed(dtype):
        frame = pd.DataFrame({"city": pd.Series(["Bath", "York"], dtype=dtype), "n": [1, 2]})
        with contextlib.redirect_stdout(out := io.StringIO()), warnings.catch_warnings():
            frame.info()
            print(frame.dtypes, frame.city, frame, np.float64(2.5).__repr__(), sep="\n")
        return printed_without_noise(out.getvalue())

    assert printed(object) == printed("str")


FRAME = "Attached @df: 2 rows\n- state: str; 0 nulls\nAll rows:\nwait,state\n5 s,object"


def test_in_an_attachment_only_our_names_of_dtypes_and_what_cells_printed_can_be_noise():
    def alike(one, other):
        return described_without_noise(one) == described_without_noise(other)

    assert alike(FRAME, FRAME.replace("str;", "object;"))
    assert not alike(FRAME, FRAME.replace("5 s", "9 s"))
    assert not alike(FRAME, FRAME.replace(",object", ",str"))
    for caption, is_noise in [("Output:", True), ("Attached @log: text", False)]:
        texts = (
            f"{caption}\n```\nCPU times: {time}\nWall time: {time}\n```" for time in ("1 s", "2 s")
        )
        assert alike(*texts) == is_noise


WORDS = ["5", "900", "-", "+", "<", ">", "(", ")", "$", "€", "%", ",", "s", "ms", "seconds", "/"]
WORDS += ["duration:", "data", "object", "str", "p", "=", "0.05", "[", "]", "...", "True", "|"]
LINES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8).map(" ".join)


@given(LINES, LINES)
def test_no_two_results_of_ordinary_words_and_signs_are_alike(one, other):
    assume(one != other)
    assert printed_without_noise(one) != printed_without_noise(other)
