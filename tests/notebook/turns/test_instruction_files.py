from pathlib import Path

import pytest

from aisuite_nb.notebook.turns.instruction_files import find_skills, read_agents_files, skill_tool
from aisuite_nb.permissions.paths import is_control_file
from aisuite_nb.tools.context import ToolError


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(folder, **options):
    return [(file.label, file.text) for file in read_agents_files(Path(folder), **options)]


def test_files_are_read_up_to_the_root_of_the_repository():
    write("AGENTS.md", "Outside")
    write("repo/AGENTS.md", b"\xef\xbb\xbfRoot\r\nrules\r\n")
    write("repo/a/AGENTS.md", " ")
    write("repo/a/b/AGENTS.md", "Near")
    assert read("repo/a/b") == [("AGENTS.md", "Near")]
    write("repo/.git", "gitdir: elsewhere")
    assert read("repo/a/b") == [("../../AGENTS.md", "Root\nrules"), ("AGENTS.md", "Near")]
    assert read("repo/a/b", limit=6)[0] == ("../../AGENTS.md, cut to 2 characters", "Ro")


@pytest.mark.parametrize("name", ["AGENTS.MD", "agents.md", "Agents.Md"])
@pytest.mark.parametrize("encoding", ["Windows-1252", "UTF-16"])
def test_a_file_is_read_as_windows_saves_it(name, encoding):
    write(name, "Leave out the café in Köln.\r\nUse €.".encode(encoding))
    assert read(".") == [(f"{name}, read as {encoding}", "Leave out the café in Köln.\nUse €.")]


def test_a_skill_is_found_in_any_letter_case_and_encoding():
    write("skills/report/Skill.MD", "---\r\ndescription: For Köln\r\n---\r\n".encode("utf-16"))
    [skill] = find_skills(Path())
    assert skill.description == "For Köln"
    assert skill_tool([skill]).access({"name": "report"}).paths[0].name == "Skill.MD"


def test_a_secret_in_one_is_not_sent(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", secret := "0123456789abcdefghij")
    write("AGENTS.md", f"Use {secret}")
    assert secret[:8] not in str(read(".", limit=15))


def test_what_cannot_be_used_is_refused_with_the_way_round():
    write("old/AGENTS.md", b"\x89PNG\0")
    with pytest.raises(ValueError, match=r"not text.*--no-agents-md"):
        read("old")
    write("private.md", "Mine")
    write("clone/rules.md", "Theirs")
    Path("clone/AGENTS.md").symlink_to("../private.md")
    with pytest.raises(ValueError, match="is a link"):
        read("clone")
    Path("clone/AGENTS.md").unlink()
    Path("clone/AGENTS.md").symlink_to("rules.md")
    assert read("clone") == [("AGENTS.md", "Theirs")]
    assert is_control_file(Path("clone/rules.md").resolve())


def test_skills_are_listed_and_only_their_own_files_are_read():
    write("skills/report/SKILL.md", "---\r\nname: report\r\ndescription: Use: monthly\r\n---\r\nDo")
    write(".claude/skills/plot/SKILL.md", "---\ndescription: >\n  Draws\n  bars.\nx: 1\n---\n")
    write(".agents/skills/bare/SKILL.md", "No front matter")
    write("other.txt", "Not a skill's")
    skills = find_skills(Path())
    described = [(skill.name, skill.description) for skill in skills]
    assert described == [("bare", ""), ("plot", "Draws bars."), ("report", "Use: monthly")]
    with pytest.raises(ToolError, match="has no file"):
        skill_tool(skills).function("report", "../../other.txt")
    with pytest.raises(ToolError, match="Did you mean report"):
        skill_tool(skills).function("reprot")
