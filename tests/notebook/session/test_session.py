import ssl

import pytest
import trustme

from aisuite_nb.notebook.session.session import read_dotenv
from aisuite_nb.notebook.syntax.errors import UsageError
from tests.support.model_server import ModelServer


def test_the_newest_key_is_used_with_no_restart_and_never_enters_the_environment(nb):
    nb.run("import os\nos.environ['OPENAI_API_KEY'] = 'stale-key-0000'")
    try:
        for key in ("first-key-1111", "second-key-2222"):
            lines = (nb.folder / ".env").read_text().splitlines()[:2]
            (nb.folder / ".env").write_text("\n".join([*lines, f"OPENAI_API_KEY={key}"]))
            nb.run("%chat hi")
            assert nb.server.requests[-1].headers["authorization"] == f"Bearer {key}"
        assert nb.value("'OPENAI_BASE_URL' in os.environ") is False
    finally:
        assert nb.value("os.environ.pop('OPENAI_API_KEY')") == "stale-key-0000"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfMY_KEY=abc\r\nB=1\r\n",
        b"MY_KEY=abc\rB=1\r",
        b'export MY_KEY = "abc"  # mine\n',
        b"  my_key='abc' \t\n\n",
        b"MY_KEY=old\nMY_KEY=abc",
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (tmp_path / ".env").write_bytes(saved)
    assert read_dotenv(tmp_path / "deep/down")["MY_KEY"] == ("abc", str(tmp_path / ".env"))


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ("MY_KEY=hush".encode("utf-16"), "UTF-8"),
        ("# clé\nMY_KEY=hush".encode("cp1252"), "UTF-8"),
        (b"#" * 1_000_001, "over 1 MB"),
    ],
    ids=range(3),
)
def test_one_that_cannot_be_read_is_named(tmp_path, saved, words):
    (tmp_path / ".env").write_bytes(saved)
    with pytest.raises(UsageError, match=words) as caught:
        read_dotenv(tmp_path)
    assert "hush" not in str(caught.value)


def test_a_blank_hides_nothing_and_a_virtual_environment_is_passed_over(tmp_path):
    (tmp_path / ".env").write_text("A=\nB=1")
    (tmp_path / "project/.env").mkdir(parents=True)
    assert list(read_dotenv(tmp_path / "project")) == ["B"]


def test_a_proxy_and_a_private_ca_from_the_environment(nb):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(nb.folder / "ca.pem")
    with ModelServer(tls=tls) as secure, ModelServer() as proxy:
        variables = {"HTTPS_PROXY": proxy.origin, "https_proxy": proxy.origin}
        variables |= {"SSL_CERT_FILE": str(nb.folder / "ca.pem"), "NO_PROXY": "", "no_proxy": ""}
        nb.run(f"import os\nbefore = dict(os.environ)\nos.environ.update({variables!r})")
        try:
            nb.run(f"%chat_config --base-url {secure.url} --retries 0\n%chat hi")
            assert (len(secure.requests), proxy.lookups) == (1, [])
            failure = nb.fails("%chat_config --base-url https://models.invalid/v1\n%chat hi")
            assert "proxy" in failure
            assert {request.path for request in proxy.lookups} == {"models.invalid:443"}
        finally:
            nb.run("os.environ.clear()\nos.environ.update(before)")
