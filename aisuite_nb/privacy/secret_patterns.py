"""Secrets that nobody has told us of: known by their shape, or by the name of their field.

Randomness alone never makes a secret, so hashes and ids stay. Every repeat in a pattern is
bounded, so the cost is linear in the text.
"""

import keyword
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .secret_places import find_places, open_section

# No secret is longer, with its name and quotes, but for a private key's block.
_MAX_CHARS = 4096
_MAX_BLOCK_CHARS = 10_000

# How each issuer's keys begin. Any 16 or more characters of a key may follow.
_PREFIXES = [
    r"sk-(?:proj|svcacct|admin|ant|or|lf)-",  # OpenAI, Anthropic, OpenRouter, Langfuse
    r"AIza|ya29\.|GOCSPX-|1//0",  # Google
    r"gh[pousr]_|github_pat_|glpat-",  # GitHub, GitLab
    r"xox[abeprs]-|xapp-\d|hooks\.slack\.com/services/\w{1,20}/\w{1,20}/",  # Slack
    r"[sr]k_(?:live|test)_|whsec_",  # Stripe
    r"pypi-AgE|dckr_pat_|SG\.[\w-]{22}\.",  # PyPI, Docker, SendGrid
]
# These also begin names such as hf_hub_download, so what follows must look random too.
_SHORT_PREFIXES = r"c?sk[-_]|gsk_|hf_|xai-|pplx-|nvapi-|tvly-|r8_|fw_|pcsk_|lsv2_|tgp_v1_|npm_|dapi"
_SHAPES = [
    rf"(?:{'|'.join(_PREFIXES)})[\w-]{{16,2000}}+",
    rf"(?:{_SHORT_PREFIXES})(?P<unsure>[\w-]{{20,2000}}+)",
    r"A[KS]IA[A-Z\d]{16}\b|(?:ABSK|bedrock-api-key-)[A-Za-z\d+/=]{40,4000}+",  # AWS
    r"eyJ[\w-]{8,500}+\.eyJ[\w-]{8,2500}+\.[\w-]{0,1000}+",  # a JSON web token
    r"(?:Bearer|Basic|Token) (?P<credentials>[\w.~+/=-]{12,4000}+)",
]
# A word also begins after an escape in a repr or a URL, and after a terminal's colour. It does
# not begin after + or /, which would find keys in base64.
_WORD_START = r"(?:(?<![\w+/])|(?<=://)|(?<=\\[nrt])|(?<=%[23][\dA-F])|(?<=\dm))"
_SHAPE = re.compile(rf"(?=[1ABGSTb-hlnprstwxy]){_WORD_START}(?:{'|'.join(_SHAPES)})", re.ASCII)
_AUTHORIZATION = re.compile(
    r"""(?i:authorization)[\\"'\] ]{0,4}[:=,][\\"' ]{0,4}[\w-]{2,20} ([\w.~+/=:-]{12,4000}+)"""
)
_PRIVATE_KEY = re.compile(
    rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?:(?!-----END)[\s\S]){{0,{_MAX_BLOCK_CHARS}}}+"
)
_BASE64_LINE = re.compile(r"(?<!\\)[A-Za-z\d+/=]{16,}")

# Not a placeholder in source code, such as {password}, $PASSWORD, %s or ***.
_PASSWORD = r"""(?![{$*<\[]|%[s(]|\d{1,20}[,;|])[^\s/"'<>`]"""
_IN_URL = [
    re.compile(r"://((?=[\w-]{0,300}\d)[\w-]{20,300})(?=:?@|:x-oauth-basic@)"),
    re.compile(rf"""://[^\s/:"'<>`]{{0,200}}:({_PASSWORD}[^\s/"'<>`]{{0,300}})(?=@)"""),
    re.compile(rf"""[?&](?:password|pwd|sig)=({_PASSWORD}[^\s&"'<>`\\]{{0,300}})"""),
]

# Under a sure name any text is a secret. Language models have tokens too, and tables have keys,
# so under those names it must look generated.
Kind = Literal["sure", "maybe"]
# The first that fits the end of a name decides.
_KINDS: list[tuple[str, Kind | None]] = [
    (r"(partition|sort|primary|foreign|cache|public|idempotency|object|s3|join|group)_?key", None),
    (r"(page|next|continuation|cursor|sync|pad|eos|bos|unk|sep|cls|mask)_?token", None),
    (r"(^|_)(has|is|use|needs|show|reset|forgot)_password", None),
    (r"password|passwd|passphrase|(^|_)pwd|_pw|(db|smtp|mail|user|admin)_pass", "sure"),
    (r"(api|secret|access|private|account|subscription)_?key|(client|api|app|jwt)_?secret", "sure"),
    (r"(access|refresh|auth|api|bearer|session|bot)_?token", "sure"),
    (r"token|secret|(^|_)(pass|auth|authorization|credentials?)", "maybe"),
]
_KIND_PATTERNS = [(re.compile(f"(?:{ending})$"), kind) for ending, kind in _KINDS]
_LAST_WORD = r"pass(?:word|wd|phrase)?|pwd?|secret|token|key|auth(?:orization)?|credentials?"
_NAME_END = re.compile(rf"(?=[PSTKACpstkac])(?i:{_LAST_WORD})(?![\w-])", re.ASCII)
_NAME = re.compile(r"[\w-]{0,80}", re.ASCII)
# A quote that one of these follows ends a string, as in input("Password: ").
_OPENS = r"""(?![\s,:;)\]}+"']|\\")"""
_VALUE = re.compile(
    rf"""(?P<quoted_name>\\?["']\]?)? [ \t]{{0,40}}
    (?P<sign> :[ ]?(?:str|SecretStr)[ ]?= | : | =>? | <- ) [ \t]{{0,40}}
    (?: (?:SecretStr\(|[rbu])?
        (?: "{_OPENS} (?P<double>(?:[^"\\\r\n]|\\[^\r\n]){{1,1900}}+) "(?!\w)
          | '{_OPENS} (?P<single>(?:[^'"\\\r\n]|\\[^\r\n]|"(?![,:\]}}])){{1,1900}}+) '(?!\w)
          | \\"{_OPENS} (?P<escaped>(?:[^"\\\r\n]|\\[^"\r\n]){{1,1900}}+) \\"(?!\w) )
      | (?P<bare>(?![=:])[^\s"'`\\,;&<>()\[\]{{}}\x1b]{{1,1900}}+
          (?:&[^\s"'\\=;,]{{1,80}}+(?![=;]))?)
        (?![(\[{{]|["'][\w{{]) (?P<line_end>[ ]{{0,40}}(?:[\r\n\#]|\\n|\Z))?
    ) | >(?P<element>[^<>"\\\r\n]{{1,1900}}+)</""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"\$\{.*|\$[A-Z_]+|\{.*\}|<.*>|\[.*\]|%s|%\(.*|[*xX.…_-]+|.*(\.\.\.|…)|(?i:your[ _-].*)"
)
# What a schema, a signature or an aggregation says of a field.
_NO_VALUE = {
    *("str", "string", "secretstr", "bytes", "int", "int64", "float64", "bool", "any", "object"),
    *("text", "varchar", "category", "null", "none", "nan", "true", "false", "yes", "no"),
    *("required", "optional", "empty", "set", "missing", "count", "nunique", "first", "size"),
    *keyword.kwlist,
}
_FIRST_WORDS = set(re.findall(r"[a-z]{3,}", str([_SHAPES, _KINDS, "curl jdbc"]).lower()))
_LEADS_TO_A_SECRET = re.compile(r"Bearer|Basic|--|curl|\.login|\w=|^\[[A-Za-z][\w .:-]*\]?$|^\[$")
# What people give a server that wants no key.
_NO_KEY = re.compile(r"(not|no)[-_ ](needed|key|set)|lm-studio|ollama|dummy")


class Found(NamedTuple):
    """A secret is `text[start:end]`. It is known by `text[since:until]`."""

    start: int
    end: int
    since: int
    until: int


def find_secrets(text: str) -> list[Found]:
    """In order of their start. They may overlap."""
    finders = (find_by_shape, find_in_urls, _find_by_field, _find_by_place)
    return sorted(found for find in finders for found in find(text))


def find_by_shape(text: str) -> Iterator[Found]:
    for match in _SHAPE.finditer(text):
        if credentials := match["credentials"]:
            if _looks_random(credentials) or credentials.endswith("="):
                yield Found(*match.span("credentials"), *match.span())
        elif not match["unsure"] or _looks_random(match["unsure"]):
            yield Found(*match.span(), *match.span())
    for block in _PRIVATE_KEY.finditer(text):
        for line in _BASE64_LINE.finditer(text, *block.span()):
            if _looks_random(line[0]):
                yield Found(*line.span(), *block.span())


def find_in_urls(text: str) -> Iterator[Found]:
    if "://" in text:
        for pattern in _IN_URL:
            yield from (Found(*match.span(1), *match.span()) for match in pattern.finditer(text))


def _find_by_field(text: str) -> Iterator[Found]:
    done = 0
    for word in _NAME_END.finditer(text):
        if word.end() < done or not (match := _VALUE.match(text, word.end())):
            continue
        start_of_name = _NAME.match(text[max(word.start() - 80, 0) : word.start()][::-1])
        since = word.start() - (start_of_name.end() if start_of_name else 0)
        name = text[since : word.end()]
        form = next(f for f in ("double", "single", "escaped", "bare", "element") if match[f])
        if form == "bare" and not _is_setting(text[max(since - 2, 0) : since], name, match):
            continue
        if _is_secret_value(name, match[form]):
            done = match.end(form)
            yield Found(*match.span(form), since, match.end())


def _find_by_place(text: str) -> Iterator[Found]:
    for name, (start, end), known_by in find_places(text):
        if _is_secret_value(name, text[start:end]):
            yield Found(start, end, *known_by)
    for header in _AUTHORIZATION.finditer(text):
        if not is_ordinary(header[1]):
            yield Found(*header.span(1), *header.span())


def _is_setting(before: str, name: str, match: re.Match[str]) -> bool:
    """Whether a value without quotes is a setting's, and no variable, count or prose."""
    value = match["bare"]
    if match["quoted_name"]:  # JSON and Python would quote a text
        return False
    if re.fullmatch(r"[\d.%+-]+", value):
        return value.isdigit() and len(value) >= 6
    is_yaml = match["sign"] == ":" and not re.fullmatch(r"[A-Za-z] ", before)
    is_env = match[0].startswith("=") and name.isupper()
    if (is_yaml or is_env) and match["line_end"] is not None:
        return True
    # A value with other characters than these is no expression in code.
    if not re.fullmatch(r"[\w.+*/%~-]+[:?!]?", value):
        return True
    is_name = value.isidentifier() and re.search(_LAST_WORD, value, re.IGNORECASE)
    runs = re.findall(r"[A-Za-z\d]{5,}", value)
    return not is_name and any(not run.isalpha() for run in runs)


def _is_secret_value(name: str, value: str) -> bool:
    kind = kind_of(name)
    if not kind or value.lower() in _NO_VALUE or _PLACEHOLDER.fullmatch(value):
        return False
    # In {"api_key": "OPENAI_API_KEY"} and {"password": "Password"}, the value only names a secret.
    names_one = re.fullmatch(r"[A-Z]+(_[A-Z]+)+", value) and kind_of(value)
    if names_one or value.lower() == name.lower():
        return False
    if kind == "sure":
        is_place = re.match(r"~?/[\w.-]+/|\w+://", value)
        is_label = " " in value and re.search(_LAST_WORD, value, re.IGNORECASE)
        return not (is_place or is_label or _NO_KEY.fullmatch(value))
    is_token = re.fullmatch(r"(?!0x)[\w.~+/=:-]{12,}", value, re.ASCII)
    return bool(is_token) and not is_ordinary(value)


def kind_of(name: str) -> Kind | None:
    """What a field of this name holds, if it may be a secret."""
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|-", "_", name).lower()
    for pattern, kind in _KIND_PATTERNS:
        if pattern.search(words):
            return kind
    # AZURE_KEY is a constant or a variable, where `key` and `row_key` are columns.
    return "maybe" if name.isupper() and words.endswith("_key") else None


def _looks_random(value: str) -> bool:
    """Whether some unbroken run of it is longer than a word, or mixes letters and digits."""
    for run in re.findall(r"[A-Za-z\d]{8,}", value):
        changes = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", run))
        if changes >= 3 or (changes and len(run) >= 16) or len(run) >= 32:
            return True
    return False


def is_word(value: str) -> bool:
    """Whether it is one word, or what people give a server that wants no key."""
    return bool(re.fullmatch(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}", value) or _NO_KEY.fullmatch(value))


def is_ordinary(value: str) -> bool:
    """Whether it is made of words and small numbers, as a column's name or a path is."""
    pieces = re.split(r"[_./ ,:<>|\[\]-]+|(?<=[a-z]{2})(?=[A-Z][a-z])", value)
    word = r"(?:[A-Z]?[a-z]{0,20}|[A-Z]{0,15}|[a-z]{1,15}ID)\d{0,2}|\d{3,4}|[^\x00-\x7f]+"
    return all(re.fullmatch(word, piece) for piece in pieces)


def unfinished_from(text: str) -> int:
    """Where the end of `text` begins that more text could turn into a secret."""
    earliest = max(len(text) - _MAX_CHARS, 0)
    line = max(text.rfind("\n", earliest) + 1, text.rfind("\r", earliest) + 1, earliest)
    blocks = _PRIVATE_KEY.finditer(text, max(len(text) - _MAX_BLOCK_CHARS, 0))
    if open_block := next((block for block in blocks if block.end() == len(text)), None):
        return open_block.start()
    if (section := open_section(text, earliest)) is not None:
        return section
    rest = text[line:]
    if _NAME_END.search(rest) or _LEADS_TO_A_SECRET.search(rest):
        return line
    last_word = max(text.rfind(" ", line) + 1, line)
    return last_word if _may_begin_a_secret(text[last_word:]) else len(text)


def _may_begin_a_secret(word: str) -> bool:
    """False for "Loading", "done..." and "50%", so that progress is shown at once."""
    if re.fullmatch(r"[A-Za-z][a-z]{3,}", word):
        word = word.lower()
        return any(each.startswith(word) or word.startswith(each) for each in _FIRST_WORDS)
    return bool(re.search(r"[A-Za-z:_]|^-$|1//?0?$", word)) and not word.endswith("...")
