import os
from pathlib import Path

import pytest

from aisuite_nb.toolkits import files
from aisuite_nb.tools.tool import as_tool
from tests.support.toolkits import named, put


@pytest.fixture
def fs():
    put("root/notes.txt", "one\ntwo\nthree\n")
    put("outside/private.txt", "two secrets\n")
    return named(files(root="root"))


def test_only_readers_by_default(fs):
    assert list(vars(fs)) == ["list_files", "read_file", "read_file_lines", "search_files"]
    for tool in map(as_tool, vars(fs).values()):
        assert tool.metadata.read_only and tool.metadata.concurrent
        assert tool.metadata.category == "filesystem"


def test_results(fs):
    assert fs.read_file("notes.txt") == "one\ntwo\nthree\n"
    assert fs.read_file_lines("notes.txt", 2, 5) == {
        "path": "notes.txt", "start_line": 2, "end_line": 3, "total_lines": 3,
        "content": "two\nthree",
    }  # fmt: skip
    assert fs.read_file_lines("notes.txt", 9)["content"] == ""
    assert fs.search_files("tw") == [{"path": "notes.txt", "line": 2, "text": "two"}]
    assert fs.search_files("t.o") == []
    assert len(fs.search_files("e", "notes.txt", max_results=1)) == 1


def test_listing_is_sorted_filtered_and_bounded(fs):
    for name in ["a/z.py", "a.py", "a/b/c.py", "node_modules/x.py", ".git/config", ".aisuite/t"]:
        put(f"root/{name}")
    assert fs.list_files() == ["a.py", "a/b/c.py", "a/z.py", "notes.txt"]
    assert fs.list_files(max_results=2) == ["a.py", "a/b/c.py"]
    assert fs.list_files(pattern="**/*.py") == fs.list_files(pattern="*.py") == fs.list_files()[:3]
    assert fs.list_files(pattern="c.py") == ["a/b/c.py"]
    assert fs.list_files("a", recursive=False) == ["a/z.py"]
    assert fs.list_files("node_modules") == ["node_modules/x.py"]
    custom = named(files(root="root", ignore=["a", "*.txt"]))
    assert custom.list_files() == ["a.py", "node_modules/x.py"]


@pytest.mark.parametrize("path", ["../outside", "link", "../root-2", "~", "sub/../../outside"])
def test_no_path_leaves_the_root(fs, path):
    os.symlink("../outside", "root/link")
    name = f"{path}/private.txt"
    for attempt in (
        lambda: fs.read_file(name),
        lambda: fs.read_file_lines(name),
        lambda: fs.list_files(path),
        lambda: fs.search_files("two", path),
    ):
        with pytest.raises(PermissionError, match="outside"):
            attempt()


def test_listing_and_search_pass_over_links_that_leave(fs):
    os.symlink("../outside/private.txt", "root/file-link")
    os.symlink("../outside", "root/folder-link")
    os.symlink("notes.txt", "root/inner-link")
    os.symlink(".", "root/self")
    os.symlink("loop", "root/loop")
    assert fs.list_files() == ["inner-link", "notes.txt"]
    assert fs.list_files(pattern="../outside/*") == []
    assert fs.search_files("secrets") == []
    with pytest.raises((ValueError, PermissionError), match="loop"):
        fs.read_file("loop/../file-link")


def test_search_keeps_sensitive_files_to_itself(fs):
    for name in [".env", "sub/.ENV.local", "server.pem", ".aisuite/state/t.jsonl", ".ssh/config"]:
        put(f"root/{name}", "KEY=1\n")
    os.symlink(".env", "root/innocent.txt")
    assert fs.search_files("KEY") == []
    assert fs.search_files("KEY", pattern=".env") == []
    assert len(fs.search_files("KEY", ".env")) == 1


@pytest.mark.parametrize("saved", ["\ufeffé\nb\n", "é\r\nb\r\n", "\ufeffé\r\nb\n", "é\rb\r"])
def test_files_as_people_save_them(fs, saved):
    put("root/f", saved)
    assert fs.read_file("f") == "é\nb\n"
    assert fs.read_file_lines("f", 2)["content"] == "b"
    assert fs.search_files("é") == [{"path": "f", "line": 1, "text": "é"}]


def test_what_cannot_be_read_says_why(fs):
    os.mkfifo("root/pipe")
    put("root/image", b"\x89PNG\0")
    os.truncate(put("root/huge"), 10**10)
    causes = {"pipe": "a pipe", "image": "binary", "huge": "limit"}
    for name, cause in (causes | {".": "a folder", "nothing": "does not exist"}).items():
        for read in (fs.read_file, fs.read_file_lines):
            with pytest.raises(ValueError, match=cause):
                read(name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_in_another_encoding_is_read_and_searched(fs, encoding):
    put("root/menu", "price\r\ncafé".encode(encoding))
    assert fs.read_file("menu") == "price\ncafé"
    assert fs.read_file_lines("menu", 2)["content"] == "café"
    assert fs.search_files("CAFÉ") == [{"path": "menu", "line": 2, "text": "café"}]


def test_a_stray_byte_hides_no_match(fs):
    put("root/log", "café\n".encode() + b"\xff end")
    assert fs.search_files("café") == [{"path": "log", "line": 1, "text": "café"}]


def test_text_in_another_encoding_is_not_written_over():
    path = put("root/menu", saved := "café".encode("cp1252"))
    fs = named(files(root="root", allow_write=True))
    fs.read_file("menu")
    with pytest.raises(ValueError, match="Windows-1252, and only UTF-8 can be edited"):
        fs.write_file("menu", "thé")
    assert path.read_bytes() == saved


def test_a_large_file_is_read_in_parts():
    put("big", "line\n" * 100 + "x" * 5000 + "needle")
    fs = named(files(root=".", max_read_bytes=50))
    with pytest.raises(ValueError, match="read_file_lines"):
        fs.read_file("big")
    assert fs.read_file_lines("big", 1, 2)["total_lines"] == 101
    with pytest.raises(ValueError, match="fewer"):
        fs.read_file_lines("big")
    (match,) = fs.search_files("needle")
    assert "needle" in match["text"] and len(match["text"]) < 510


def test_several_roots(fs):
    put("root/raw/data.csv")
    roots = [{"path": "root", "writable": True}, "outside", {"path": "root/raw"}]
    both = named(files(roots=roots))
    (name,) = both.list_files("../outside")
    assert Path(name).is_absolute() and both.read_file(name) == "two secrets\n"
    assert both.write_file("new", "") == "new"
    for path in (name, "raw/data.csv"):
        with pytest.raises(PermissionError, match="only be read"):
            both.write_file(path, "")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"root": "nowhere"},
        {"roots": [{"path": ".", "writable": "no"}]},
        {"roots": [{"dir": "."}]},
    ],
)
def test_bad_roots(options):
    with pytest.raises(ValueError):
        files(**options)
