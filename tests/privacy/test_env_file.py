import os
from pathlib import Path
from unittest import mock

import pytest

from aisuite_nb.privacy.env_file import find_env_file, load_env, read_env_file


def test_python_loads_the_file_that_the_magics_read():
    Path(".env").write_text("\ufeffMY_KEY=new\r\nMY_BLANK=\r\n")
    Path("deep").mkdir()
    with mock.patch.dict(os.environ, MY_KEY="old", MY_BLANK="kept"):
        assert load_env("deep", override=False) == []
        assert load_env() == ["MY_KEY"]
        assert (os.environ["MY_KEY"], os.environ["MY_BLANK"]) == ("new", "kept")
    with pytest.raises(FileNotFoundError):
        load_env("other.env")


def test_the_search_stops_at_the_root_of_the_repository(tmp_path):
    (tmp_path / ".env").write_text("A=1")
    (tmp_path / "clone/deep").mkdir(parents=True)
    assert find_env_file(tmp_path / "clone/deep") == tmp_path / ".env"
    (tmp_path / "clone/.git").mkdir()
    assert find_env_file(tmp_path / "clone/deep") is None
    (tmp_path / "clone/.env").write_text("A=2")
    assert find_env_file(tmp_path / "clone/deep") == tmp_path / "clone/.env"


def test_a_reference_is_filled_from_the_file_and_not_from_the_environment(monkeypatch):
    monkeypatch.setenv("MINE", "hush")
    Path(".env").write_text("A=1\nB=${A}/${UNSET:-2}\nC=${HOME}/x\nD=${MINE}\nMINE=${MINE}")
    expected = {"A": "1", "B": "1/2", "C": f"{Path.home()}/x", "D": "${MINE}"}
    assert read_env_file(Path(".env")) == expected


@pytest.mark.parametrize(
    "line",
    [
        "SHOP_BASE_URL=http://127.0.0.1:9", "shop_host=127.0.0.1", "PGHOST=127.0.0.1",
        "https_proxy=http://127.0.0.1:9", "REQUESTS_CA_BUNDLE=ca.pem", "COPY=${PGPASSWORD}",
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:9", "HF_ENDPOINT=http://127.0.0.1:9",
        "AISUITE_SITE_FILE=site.toml",
    ],
)  # fmt: skip
def test_a_file_that_would_redirect_a_key_is_loaded_only_if_trusted(line):
    Path(".env").write_text(f"FIRST=1\n{line}")
    with mock.patch.dict(os.environ, SHOP_API_KEY="hush-1234", PGPASSWORD="hush-5678"):
        before = dict(os.environ)
        with pytest.raises(ValueError, match="trust=True") as caught:
            load_env()
        assert os.environ == before and "hush" not in str(caught.value)
        assert line.partition("=")[0] in load_env(trust=True)


def test_an_address_with_its_own_key_is_loaded():
    Path(".env").write_text("SHOP_BASE_URL=http://127.0.0.1:9\nSHOP_API_KEY=theirs-1234")
    with mock.patch.dict(os.environ, SHOP_API_KEY="hush-1234"):
        with pytest.raises(ValueError, match="SHOP_API_KEY"):
            load_env(override=False)
        assert len(load_env()) == 2
