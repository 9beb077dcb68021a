"""Keys are put together here at run time, so that no scanner takes one for real."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aisuite_nb.privacy.secrets import (
    child_environment,
    redact,
    redact_so_far,
    restore,
    stands_for_secret,
)

FAKE = "Fake0" * 8
PREFIXES = "sk- sk-proj- sk-ant-api03- sk-or-v1- gsk_ hf_ xai- AIza ya29. ghp_ github_pat_ xoxb-"
KEYS = [
    *(prefix + FAKE for prefix in PREFIXES.split()),
    "AKIA" + "FAKE" * 4,
    ".".join(["eyJ" + FAKE, "eyJ" + FAKE, FAKE]),
]
FIELDS = [
    "password = '{}'", 'connect(host="db", password="{}")', "{{'user': 'ann', 'password': '{}'}}",
    '{{"clientSecret": "{}"}}', "db:\n  password: {}\n  port: 1", "export DB_PASSWORD={}\r\n",
    'os.environ["SHOP_API_KEY"] = "{}"', 'password: str = "{}"', "<password>{}</password>",
    json.dumps('{{"refresh_token": "{}"}}'), "api-key: {} # mine", "Settings(smtp_pass='{}')",
    '"DRIVER={{ODBC Driver 18}};SERVER=x;UID=me;PWD={};"', "host=db user=me password={} dbname=x",
    "password={} host=db", "Server=x; User Id=me; Password={}", '("UID=me;"\n "PWD={};")',
    "jdbc:sqlserver://db:1433;user=me;password={}", "AccountName=a;AccountKey={};Suffix=b",
    'get(url, auth=("me","{}"))', "HTTPBasicAuth(user, '{}')", "smtp.login('me', '{}')",
    "[db]\nuser = me\n\n; mine\npassword = {}\nport = 1", repr("[db]\r\npassword={}"),
    "db.example.org:5432:*:me:{}", "curl -s -u me:{} localhost", "cache:6380,password={},ssl=True",
]  # fmt: skip
HONEST = [
    "df.groupby(key='customer_id')", "password = getpass('Password: '); print('done')",
    "connect(password=password, api_key=settings.api_key)", "def f(password: str, token: str):",
    'api_key = os.environ["OPENAI_API_KEY"]', "{'token': 'the', 'password': 1203}",
    "pad_token='<pad>', max_tokens=4096", "secret = 'apple'", "from sk-learn-is-a-fine-library",
    "hf_hub_download_with_retries(repo)", '"password=" + pw + "&user=" + name', "password: object",
    "if guess == password: break", "api_key='YOUR_API_KEY'", "password: ${DB_PASSWORD}",
    f'{{"next_page_token": "{FAKE}"}}', '{"key": "550e8400-e29b-41d4-a716-446655440000"}',
    "Forgot your password: click the link", "password = entered", "PWD=/home/ann/q3x7y9z2k1",
    'f"password={password}"', "Basic statistics/probability", "monkey = 'a1b2c3d4e5f6a1b2c3d4e5f6'",
    "token = nlp2vec(text)", "sorted(rows, key=lambda row: row.x1)", "The secret: practice",
    f"{{'key': '{FAKE}', 'id': '{FAKE}', 'sha256': '{FAKE}'}}", f"commit {'9f86d081' * 5}",
    "Trouble with password: expired", "password = first+last", "password = password2",
    "df.agg({'password': 'count'})", "api_key='ollama'", "{'token': 'internationalization'}",
    f"{{'token': '0x{FAKE}'}}", f"iVBOR+AIza{FAKE}/ABSK{FAKE}", "password = f'{user}!'",
    "password=password", "password = getpass()", "connect(host=host, user=user, password=pw)",
    'f"UID={user};PWD={pw};"', "f\"UID=me;PWD={os.environ['PW']}\"", '"host=%s password=%s" % a',
    "auth=(user, password)", "[a]\npassword = getpass()", "x = d[a]\npassword = entered",
    "user = u; password = entered", "fe80:1234:abcd:ef01:2345:6789", "Authorization: not required",
]  # fmt: skip
PEM = "-----BEGIN {0}-----\n{1}\n{1}\n-----END {0}-----\n".format("PRIVATE" + " KEY", FAKE)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("around", ["{}", "f('{}')", "a\\n{}", "\x1b[33m{}\x1b[0m", "-{} b"])
def test_a_key_is_known_by_its_shape(key, around):
    assert redact(around.format(key)) == around.format("[redacted]")


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("value", ["fake2", "sunshine", "f@ke!w0rd", "fake&fake", FAKE])
def test_a_password_is_known_by_its_field(field, value):
    assert redact(field.format(value)) == field.format("[redacted]")
    assert stands_for_secret(field.format("[redacted]"))


@pytest.mark.parametrize(
    "field",
    [
        '{{"token": "{}"}}', "AZURE_KEY={}", "-H 'Authorization: Bearer {}'",
        '{{"Authorization": "Token {}"}}', "headers['authorization'] = 'SSWS {}'",
    ],
)  # fmt: skip
def test_a_token_or_a_key_must_also_look_like_one(field):
    assert redact(field.format(FAKE)) == field.format("[redacted]")
    assert redact(field.format("region")) == field.format("region")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("UID=me;PWD={};", "Odbc9Secret1"), ("user=me password={} dbname=x", "pgSecret99"),
        ("UID=me;PWD={{{}}};", "f@ke;w0rd"), ("UID=me;PWD={};A=b", "two words"),
        ("AccountName=a;AccountKey={};", f"{FAKE}+/a=="), ("jdbc:oracle:thin:me/{}@db", "tiger"),
    ],
)  # fmt: skip
def test_a_connection_string_loses_its_whole_password(text, value):
    assert redact(text.format(value)) == text.format("[redacted]")


def test_a_private_key_goes_and_its_json_still_parses():
    assert redact(PEM) == PEM.replace(FAKE, "[redacted]")
    assert json.loads(redact(json.dumps([PEM]))) == [redact(PEM)]


@pytest.mark.parametrize("text", HONEST, ids=range(len(HONEST)))  # an id is in the environment
def test_code_and_prose_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PARTITION_KEY", "customer_id"), ("JOIN_KEY", "orderDate"), ("MY_KEY", "address_line2"),
        ("S3_KEY", "sales/2024/q1.csv"), ("EOS_TOKEN", "<|endoftext|>"), ("KEY_COLUMN", "user_id"),
    ],
)  # fmt: skip
def test_a_variable_that_only_has_the_name_of_a_secret_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    text = f"df.groupby('{value}')  # {name}={value}"
    assert redact(text) == text
    assert child_environment()[name] == value


def test_a_password_that_is_a_word_goes_only_where_it_is_the_password(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "analytics")
    assert redact("import analytics, ('DB_PASSWORD', 'analytics')") == (
        "import analytics, ('DB_PASSWORD', '[redacted]')"
    )


def test_a_child_gets_no_key_whatever_its_variable_is_called(monkeypatch):
    monkeypatch.setenv("MINE", KEYS[1])
    assert "MINE" not in child_environment()


# A stream has let go of the words before "password:", and so errs on the safe side.
STREAMED = [text for text in HONEST if not text.startswith("Trouble")]
LINES = st.lists(
    st.sampled_from(
        [*KEYS, *STREAMED, PEM, f"Bearer {FAKE}", *(field.format("Fake0") for field in FIELDS)]
    ),
    max_size=6,
).map("\n".join)


@given(LINES, st.integers(1, 40))
def test_a_stream_gives_what_the_whole_text_does(text, size):
    shown = held = ""
    for start in range(0, len(text), size):
        ready, held = redact_so_far(held + text[start : start + size])
        shown += ready
    assert shown + redact(held) == redact(text) == redact(redact(text))
    assert all("Fake0" not in line or line in HONEST for line in redact(text).split("\n"))


@given(LINES)
def test_an_edit_of_other_lines_keeps_every_secret(text):
    assert restore(f"import os\n{redact(text)}\nrun()", text) == f"import os\n{text}\nrun()"


def test_a_secret_is_neither_moved_nor_dropped_by_an_edit():
    cell = "password = 'fake1'\npassword = 'fake2'"
    indented = "try:\n  password = '[redacted]'\n  password = '[redacted]'"
    assert restore(indented, cell) == "try:\n  password = 'fake1'\n  password = 'fake2'"
    for edited in ("password = '[redacted]'", "post('[redacted]')\npost('[redacted]')", ""):
        with pytest.raises(ValueError, match="must stay as it is") as caught:
            restore(edited, cell)
        assert "fake" not in str(caught.value)


PIECES = st.sampled_from(["password", "token", "=", ": ", "'", '"', "\\", "\n", ",", "a1", FAKE])
TEXTS = st.lists(PIECES, max_size=8).map("".join)


@given(st.dictionaries(TEXTS, TEXTS | st.integers() | st.lists(TEXTS), max_size=4))
def test_json_stays_json(value):
    assert isinstance(json.loads(redact(json.dumps(value))), dict)


@given(st.lists(st.from_regex(r"[A-Z]?[a-z]{1,12}(_[a-z]{2,8})?", fullmatch=True), max_size=20))
def test_words_are_never_redacted(words):
    text = " ".join(f"{word} password key token" for word in words)
    assert redact(text, also=[word for word in words if "_" not in word]) == text
