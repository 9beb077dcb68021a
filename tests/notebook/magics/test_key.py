import subprocess

import pytest

from tests.support.model_server import ModelServer

KEY = "sk-new-0123456789abcdef"


def test_a_typed_key_is_stored_and_used_and_is_in_no_output(nb):
    assert "is set already" in nb.run("%chat_key").text
    cell = nb.run("%chat_key --force", answers=[f" '{KEY}' "], stdin=True)
    assert "OPENAI_API_KEY" in cell.prompts[0] and KEY not in str(cell.outputs)
    nb.run("%chat hi")
    assert nb.server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert (nb.folder / ".env").read_text().count("OPENAI_API_KEY") == 1


def test_a_new_file_is_private(nb):
    (file := nb.folder / ".env").unlink()
    nb.run("%chat_key Anthropic", answers=[KEY], stdin=True)
    nb.run("%chat_key MY_TOKEN", answers=["a#b$c"], stdin=True)
    assert file.read_text() == f"ANTHROPIC_API_KEY='{KEY}'\nMY_TOKEN='a#b$c'\n"
    assert file.stat().st_mode & 0o777 == 0o600


def test_what_cannot_be_stored_is_refused(nb):
    before = (nb.folder / ".env").read_text()
    assert KEY not in (error := nb.fails(f"%chat_key {KEY}")) and "take it out" in error
    nb.refuses("%chat_key local", "need no key")
    nb.refuses("%chat_key groq", "Set GROQ_API_KEY in the environment")
    nb.refuses("%chat_key groq", "Nothing was stored", answers=[" "], stdin=True)
    assert (nb.folder / ".env").read_text() == before


def git(nb, *words):
    return subprocess.check_output(["git", *words], cwd=nb.folder, text=True)


@pytest.mark.parametrize("rules", [None, "*.csv", "*.env\n!.env\n"])
@pytest.mark.parametrize("is_repository", [True, False])
def test_the_file_becomes_private_and_git_never_takes_it(nb, rules, is_repository):
    (file := nb.folder / ".env").chmod(0o644)
    if rules:
        (nb.folder / ".gitignore").write_text(rules)
    if is_repository:
        git(nb, "init", "-q")
    for name in ("groq", "xai"):
        nb.run(f"%chat_key {name}", answers=[KEY], stdin=True)
    git(nb, "init", "-q"), git(nb, "add", "-A")
    assert git(nb, "ls-files").split() == [".gitignore"]
    assert (nb.folder / ".gitignore").read_text().split() == [*(rules or "").split(), "/.env"]
    assert file.stat().st_mode & 0o777 == 0o600 and KEY in file.read_text()


@pytest.mark.parametrize("name", [".env", "notes.txt"])
def test_a_tracked_file_is_refused_also_behind_a_link(nb, name):
    if name != ".env":
        (nb.folder / ".env").rename(nb.folder / name)
        (nb.folder / ".env").symlink_to(name)
    git(nb, "init", "-q"), git(nb, "add", name)
    nb.refuses("%chat_key groq", f"git rm --cached {name}", answers=[KEY], stdin=True)
    assert KEY not in (nb.folder / name).read_text()


def test_a_file_that_would_pass_the_key_on_is_refused(nb):
    with open(nb.folder / ".env", "a") as file:
        file.write("GROQ_API_KEY=\nOPENAI_ORG_ID=${GROQ_API_KEY:-x}\n")
    nb.refuses("%chat_key groq", "into another variable", answers=[KEY], stdin=True)


def test_the_box_names_the_address_that_the_file_would_send_it_to(nb):
    cell = nb.run("%chat_key --force openai", answers=[KEY], stdin=True)
    assert f"sent to {nb.server.url} (OPENAI_BASE_URL in" in cell.prompts[0]


@pytest.mark.parametrize(
    "call",
    [
        "ai.evaluate([{'a': 'x', 'b': 'y'}], '{a}', 'openai:m', target='b', show=False)",
        "ai.map_prompt('Say it', ['x'], model='openai:m')",
        "ai.Runner.run_sync(ai.Agent(name='a', model='openai:m'), 'hi')",
        "import concurrent.futures as cf, multiprocessing as mp\n"
        "with cf.ProcessPoolExecutor(1, mp.get_context('spawn')) as pool:\n"
        "    ai.map_prompt('Say it', ['x'], model='openai:m', executor=pool)",
        "earlier.chat.completions.create('openai:m', 'hi')",
    ],
)
def test_python_in_the_same_kernel_has_the_key_and_the_address_of_the_magics(nb, call):
    (nb.folder / ".env").unlink()
    nb.run("import aisuite_nb as ai\nearlier = ai.Client({'openai': {'timeout': 60}})")
    nb.run(f"%chat_config -m openai:m --base-url {nb.server.url}")
    nb.run("%chat_key", answers=[KEY], stdin=True)
    nb.run(call)
    assert [each.headers["authorization"] for each in nb.server.requests] == [f"Bearer {KEY}"]


def test_a_client_with_its_own_address_is_not_given_the_notebooks_key(nb):
    with ModelServer() as other:
        nb.run(
            f"import aisuite_nb as ai\nc = ai.Client({{'openai': {{'base_url': {other.url!r}}}}})"
        )
        nb.run("c.chat.completions.create('openai:m', 'hi')")
        assert "authorization" not in other.requests[0].headers
