import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from aisuite_nb.errors import StateError, StateFormatError
from aisuite_nb.stores import FileStateStore
from aisuite_nb.stores.disk import safe_name
from aisuite_nb.stores.journal import Journal
from tests.support.stores import state_of, texts_in

PATH = Path("state/t.jsonl")


@pytest.fixture
def store():
    """Holds the thread `t`: a header and three saves."""
    store = FileStateStore("state")
    for count in 1, 2, 3:
        store.save_state("t", state_of(*"abé"[:count]))
    return store


def add(store, text):
    journal = Journal(store, "t")
    state = journal.load()
    state.add_user_message(text)
    journal.save(state)
    assert not journal.is_stale()


def test_a_save_appends_one_line_with_only_what_changed(store):
    before = PATH.read_bytes()
    store.save_state("t", state_of(*"abéd", status="failed"))
    assert PATH.read_bytes().startswith(before)
    line = json.loads(PATH.read_bytes()[len(before) :])
    assert line.keys() == {"revision", "at", "id", "head", "messages"}
    assert line["head"] == {"status": "failed"}
    assert line["messages"] == {"keep": 3, "add": [{"role": "user", "content": "d"}]}


def test_a_last_line_torn_at_any_byte_is_ignored_and_then_replaced(store):
    whole = PATH.read_bytes()
    start = whole.rindex(b"\n", 0, -1) + 1
    holed = whole[: start + 9] + bytes(20) + whole[start + 29 :]
    for data in [holed, *(whole[:end] for end in range(start, len(whole) - 1))]:
        PATH.write_bytes(data)
        assert texts_in(store) == ["a", "b"]
        assert PATH.read_bytes() == data
        add(store, "next")
        assert texts_in(store) == ["a", "b", "next"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n",
    ],
    ids=["BOM", "CRLF", "no final newline", "blank lines"],
)
def test_a_file_that_an_editor_saved_goes_on(store, resave):
    PATH.write_bytes(resave(PATH.read_bytes()))
    add(store, "next")
    assert texts_in(store) == ["a", "b", "é", "next"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: [*lines[:2], b"<<<<<<< HEAD\n", *lines[2:]], "Line 3 of .* is damaged"),
        (lambda lines: [*lines[:2], lines[3]], "revision 3 follows 1"),
        (lambda lines: [*lines, lines[3]], "revision 3 follows 3"),
        (lambda lines: [*lines, b"oops\n"], "Line 5"),
        (lambda lines: [*lines, b"[]\n"], "Line 5"),
        (lambda lines: lines[1:], "Line 1"),
        (lambda lines: [b"my notes"], "Line 1"),
        (lambda lines: [*lines[:3], lines[3].decode().encode("latin-1")], "Line 4"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "Line 1.*utf-8"),
        (lambda lines: [x.replace(b'"keep":2', b'"keep":7') for x in lines], "do not follow"),
        (lambda lines: [x.replace(b'"role"', b'"who"') for x in lines], "no role"),
        (lambda lines: [x.replace(b'"version":1', b'"version":2') for x in lines], "Upgrade"),
    ],
)
def test_other_damage_is_an_error_that_leaves_the_file_alone(store, damage, words):
    PATH.write_bytes(data := b"".join(damage(PATH.read_bytes().splitlines(keepends=True))))
    for attempt in (
        lambda: store.load_state("t"),
        lambda: store.save_state("t", state_of("x")),
        lambda: Journal(store, "t").save(state_of("x")),
    ):
        with pytest.raises(StateFormatError, match=words):
            attempt()
    assert PATH.read_bytes() == data
    assert store.list_threads() == ["t"]


def test_names_stay_apart_and_legal_on_every_file_system():
    names = ["eda", "EDA", "con", "CON", "aux.txt", "lpt1", "é", "e\u0301", "a/b", "..", "x" * 999]
    files = [safe_name(name) for name in [*names, safe_name("EDA")]]
    assert len(set(files)) == len(files)
    assert all(re.fullmatch(r"[a-z0-9~_-]{1,70}", file) for file in files)
    assert files[0] == "eda"
    assert not {"con", "lpt1"} & set(files)


def test_a_copied_file_is_a_thread_of_its_new_name(store):
    shutil.copy(PATH, "state/mine.jsonl")
    Path("state/notes.json").write_text("[]")
    assert store.list_threads() == ["mine", "t"]
    assert texts_in(store, "mine") == ["a", "b", "é"]


@pytest.mark.parametrize("name", ["sales.jsonl", "sales.json", "t.json"])
def test_the_users_own_data_in_the_folder_is_neither_replaced_nor_deleted(store, name):
    (mine := Path("state", name)).write_text('{"total": 3}\n')
    store.delete_state("t")
    with pytest.raises(StateFormatError):
        store.save_state(mine.stem, state_of("a"))
    with pytest.raises(StateFormatError, match="does not look like a thread"):
        store.delete_state(mine.stem)
    assert mine.read_text() == '{"total": 3}\n' and not PATH.exists()


def test_reading_creates_nothing():
    store = FileStateStore()
    store.delete_state("t")
    assert (store.load_state("t"), store.list_threads(), os.listdir()) == (None, [], [])


def test_files_are_private_and_the_default_folder_stays_out_of_git():
    subprocess.run(["git", "init", "-q"], check=True)
    FileStateStore().save_state("t", state_of("a"))
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""
    assert not [path for path in Path(".aisuite/state").rglob("*") if path.stat().st_mode & 0o077]
    assert not Path(".aisuite/state").stat().st_mode & 0o077
    FileStateStore("shared").save_state("t", state_of("a"))
    assert not list(Path("shared").rglob(".gitignore"))


def test_the_root_does_not_move_with_the_current_folder(store):
    os.chdir("state")
    add(store, "next")
    assert texts_in(FileStateStore("."))[-1] == "next"


def test_a_root_that_is_a_file_is_explained():
    Path("state").touch()
    with pytest.raises(StateError, match=r"Could not save thread 't' in .*state"):
        Journal(FileStateStore("state"), "t").claim()


def run_python(code, *arguments):
    """Limits and user ids are per process, so these tests take one of their own."""
    prelude = """
    import os, resource, sys, filelock
    from aisuite_nb.errors import StateError
    from aisuite_nb.core.state import RunState
    from aisuite_nb.stores import FileStateStore
    from aisuite_nb.stores.journal import Journal
    journal, state = Journal(FileStateStore(sys.argv[1]), "t"), RunState("agent")
    def save(text):
        state.add_user_message(text)
        try:
            journal.save(state)
        except StateError as error:
            print(error)
    """
    command = [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(code), *arguments]
    return subprocess.check_output(command, text=True).splitlines()


def test_a_full_disk_leaves_the_file_whole_and_the_next_save_catches_up():
    code = """
    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    limit(50)
    save("a")
    print(sorted(os.listdir("state")))
    limit(2000)
    save("b")
    before = open("state/t.jsonl").read()
    save("c" * 3000)
    print(open("state/t.jsonl").read() == before, journal.is_stale())
    limit(10**6)
    save("d")
    """
    first, files, second, whole = run_python(code, "state")
    assert "File too large" in first
    assert "size limit" in second
    assert (files, whole) == ("['.locks']", "True False")
    assert texts_in(FileStateStore("state")) == ["a", "b", "c" * 3000, "d"]


def test_a_read_only_folder_can_be_read_and_the_next_save_catches_up():
    code = """
    # The other user may not be able to import anything.
    FileStateStore("warm").save_state("t", state)
    FileStateStore("warm").load_state("t")
    if os.getuid() == 0:
        os.chown(sys.argv[1], 65534, 65534)
        os.setuid(65534)
    save("a")
    os.system(f"chmod -R a-w {sys.argv[1]}")
    save("b")
    print(len(journal.store.load_state("t").state.messages))
    os.system(f"chmod -R u+w {sys.argv[1]}")
    save("c")
    """
    with tempfile.TemporaryDirectory() as folder:
        error, count = run_python(code, folder)
        assert "Permission denied" in error
        assert "read-only" in error
        assert count == "1"
        assert texts_in(FileStateStore(folder)) == ["a", "b", "c"]
