import difflib
import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from aisuite_nb.toolkits import files
from aisuite_nb.tools.tool import as_tool
from tests.support.toolkits import commit_all, named, put, run_git, snapshot

AWKWARD = [
    "a\n",
    "b\n",
    "\n",
    "\r\n",
    "\r",
    "\ufeff",
    "-- a/f\n",
    "++ b/f\n",
    "@@",
    "\\",
    " ",
    "\f",
]
letters = st.characters(codec="utf-8", exclude_characters="\0")
texts = st.lists(st.sampled_from(AWKWARD) | letters, max_size=30).map("".join)
pairs = st.tuples(texts, texts, texts, texts).map(
    lambda t: (t[0] + t[1] + t[3], t[0] + t[2] + t[3])
)


def writers():
    return named(files(root=".", allow_write=True))


@settings(max_examples=150)
@given(pairs)
def test_a_diff_of_any_two_texts_turns_one_into_the_other(pair):
    file = put("f", pair[0])
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in pair)
    lines = difflib.unified_diff(old, new, "a/f", "b/f")
    if diff := "".join(
        s if s[-1] == "\n" else s + "\n\\ No newline at end of file\n" for s in lines
    ):
        writers().apply_unified_diff(diff)
    assert file.read_bytes().decode() == pair[1]


@given(pairs)
def test_a_preview_is_exactly_what_the_write_does(pair):
    fs, file = writers(), put("f", pair[0])
    diff = as_tool(fs.write_file).preview({"path": "f", "content": pair[1]})
    fs.write_file("f", pair[1])
    written = file.read_bytes()
    put("f", pair[0])
    if diff:
        fs.apply_unified_diff(diff)
    assert file.read_bytes() == written


lines = st.lists(st.sampled_from(["", "a", "@@", "*** End Patch", "+", " "]), min_size=1)


@given(lines, lines, st.sampled_from(["\n", "\r\n"]))
def test_a_patch_of_any_two_texts_turns_one_into_the_other(old, new, end):
    file = put("f", end.join(old) + end)
    hunk = [f"{s[0]}{s[2:]}" for s in difflib.ndiff(old, new) if s[0] != "?"]
    writers().apply_patch(
        "\n".join(["*** Begin Patch", "*** Update File: f", *hunk, "*** End Patch"])
    )
    assert file.read_bytes().decode() == end.join(new) + end


def test_a_diff_made_by_git():
    put("café menu.txt", "a\r\nb"), put("gone"), put("long", "".join(f"{i}\n" for i in range(99)))
    commit_all()
    put("café menu.txt", "a\r\nc\r\n"), put("new/f"), Path("gone").unlink()
    put("long", "".join(f"{i}\n" for i in range(99) if i % 40))
    run_git("add", ".")
    diff, wanted = run_git("diff", "--staged", "--no-renames"), snapshot()
    run_git("reset", "--hard")
    assert writers().apply_unified_diff(diff)["hunk_count"] == 6
    assert all(snapshot()[name] == wanted[name] for name in ("café menu.txt", "new/f", "long"))
    assert not Path("gone").exists()


def test_the_preview_of_a_small_change_to_a_long_file_is_small():
    put("f", "".join(f"{i}\n" for i in range(50_000)))
    diff = as_tool(writers().replace_in_file).preview({"path": "f", "old": "30000", "new": "x"})
    assert "@@ -29998,7 +29998,7 @@" in diff and diff.count("\n") == 11
