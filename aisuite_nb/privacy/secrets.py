"""Which values are secret, and the one function that takes them out of text."""

import contextlib
import functools
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from . import secret_patterns as patterns

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEYS?|KEY|TOKEN|SECRETS?|PASS|PAT|CREDENTIALS?)(_|$)|PASSWORD|PASSWD|PASSPHRASE"
    r"|(TOKEN|(SECRET|ACCESS|PRIVATE|API|AI|APP)KEY|SECRET|_PWD?|_AUTH|AUTHORIZATION)$"
    r"|WEBHOOK(_URL)?$",
    re.IGNORECASE,
)
_SURE_NAME = re.compile(
    r"(?<!EOS|BOS|PAD|UNK|SEP|CLS)_TOKEN$|SECRET$|(^|_)(PASS|PAT)$|(PASSWORD|API_?KEY)_\d+$", re.I
)
# TOKEN_URL and KEY_FILE say where a secret is, and are none themselves.
_LOCATION_NAME = re.compile(r"(?<!WEBHOOK)_(FILE|PATH|DIR|URL|URI|NAME|TYPE)$", re.IGNORECASE)
# A variable's value is no source code, so its password may hold any character.
_WHOLE_URL = re.compile(r"[\w+.:-]+://[^/:]*:(?!\d+[/?,;|])(.+)@")
_CONNECTION_PASSWORD = re.compile(
    r"(?:password|pwd|(?:account|access|api)[_-]?key|token|secret|[?&](?:key|sig|signature))="
    r"""(?:\{([^}]+)\}|'([^']+)'|"([^"]+)"|([^\s;&]+))""",
    re.IGNORECASE,
)
_ELLIPSES = ("...", "…", "<...>", "&lt;...&gt;")
# Shorter values, such as "ollama" and "EMPTY", occur in honest text, and so does any one word.
_MIN_CHARS = 7
# This much of a secret beside an ellipsis is what pandas or %whos has left of it.
_FRAGMENT_CHARS = 8
_MAX_REMEMBERED = 200

_Variables = tuple[tuple[str, str], ...]

# Secrets belong to the process, not to a thread: the key of one client is no less a secret in
# the thread of another, on the screen or in a recording.
#
# The variables that a provider's configuration names with key_env, which may be called anything.
named_secrets: set[str] = set()
_remembered: tuple[str, ...] = ()


def is_secret(name: str) -> bool:
    """Whether a variable's name is known as, or looks like, that of a key or a password."""
    if name in named_secrets:
        return True
    # Git refuses to start if GIT_CONFIG_COUNT promises a setting's name that is missing.
    return bool(_SECRET_NAME.search(name)) and not name.startswith("GIT_CONFIG_KEY_")


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable is a secret. PARTITION_KEY=customer_id has only the name of one."""
    if name in named_secrets or any(patterns.find_by_shape(value)):
        return True
    is_sure = patterns.kind_of(name) == "sure" or _SURE_NAME.search(name)
    return is_secret(name) and bool(is_sure or not patterns.is_ordinary(value))


def child_environment() -> dict[str, str]:
    """The environment without its secret variables, for a program that an agent starts."""
    return {name: value for name, value in os.environ.items() if not holds_secret(name, value)}


def secret_values(variables: Mapping[str, str]) -> Iterator[str]:
    """The values of the secret variables, and the passwords inside the others."""
    for name, value in variables.items():
        is_location = _LOCATION_NAME.search(name) or (
            os.path.isabs(value) and os.path.exists(value)
        )
        if is_secret(name) and holds_secret(name, value) and not is_location:
            yield value
        passwords = [value[found.start : found.end] for found in patterns.find_in_urls(value)]
        if url := _WHOLE_URL.match(value):
            passwords.append(url[1])
        yield from (*passwords, *map(unquote, passwords))
        yield from map("".join, _CONNECTION_PASSWORD.findall(value))
        if value.startswith("{"):  # such as a service account, whose key code will print alone
            with contextlib.suppress(ValueError):
                yield from secret_values({k: str(v) for k, v in json.loads(value).items()})


def remember(values: Iterable[str]) -> None:
    """Have `redact` take out secrets that the environment lacks, such as those of a .env file."""
    global _remembered
    latest = dict.fromkeys(values)
    earlier = [value for value in _remembered if value not in latest]
    _remembered = (*earlier[-_MAX_REMEMBERED:], *latest)


@dataclass(frozen=True, repr=False)
class Secrets:
    """The secrets that were known at one moment. Many texts can share one reading of them."""

    # Every spelling of each, longest first.
    values: tuple[str, ...]
    # A value too ordinary to look for alone is found after its variable's name.
    short: re.Pattern[str] | None

    def redact(self, text: str) -> str:
        """`text` without these, and without any that a shape or a field gives away."""
        text = _without_parts(self.without_values(text), self)
        return _without(text, patterns.find_secrets(text))

    def redact_keys(self, text: str) -> str:
        """As `redact`, but blind to fields' names, so that a password a model made up stays."""
        text = _without_parts(self.without_values(text), self)
        found = [*patterns.find_by_shape(text), *patterns.find_in_urls(text)]
        return _without(text, sorted(found))

    def without_values(self, text: str) -> str:
        """`text` without those of these that stand in it whole."""
        for value in self.values:
            text = text.replace(value, REDACTED)
        return text

    def occur_in(self, text: str) -> bool:
        """Whether `without_values` would change `text`."""
        return any(value in text for value in self.values)


def known_secrets(also: Iterable[str] = ()) -> Secrets:
    """Those of the environment, those that were remembered, and those in `also`."""
    variables = _secret_variables(tuple(os.environ.items()), frozenset(named_secrets))
    return _compile(variables, frozenset((*_remembered, *also)))


def redact(text: str, also: Iterable[str] = ()) -> str:
    """`text` without known secrets, those in `also`, and any that a shape or a field gives away.

    Call it before text is shortened or escaped. What is bound for a thread passes `boundary.admit`.
    """
    return known_secrets(also).redact(text)


def redact_so_far(text: str, also: Iterable[str] = ()) -> tuple[str, str]:
    """For a stream: what can be shown now, and its end, if more text could make that a secret.

    Put that end before the next text, or give it to `redact` when there is no more.
    """
    secrets = known_secrets(also)
    text = secrets.without_values(text)
    cut = patterns.unfinished_from(text)
    for value in secrets.values:
        at = text.find(value[0], -len(value))
        while at >= 0 and not value.startswith(text[at:]):
            at = text.find(value[0], at + 1)
        if 0 <= at < cut:
            cut = patterns.unfinished_from(text[:at])
    # A secret that is parted from its name would no longer be seen as one.
    all_found = patterns.find_secrets(text)
    for found in sorted(all_found, key=lambda found: -found.since):
        if found.since < cut < found.until:
            cut = found.since
    ready = _without_parts(text[:cut], secrets)
    if ready != text:
        all_found = patterns.find_secrets(ready)
    return _without(ready, all_found), text[cut:]


def stands_for_secret(text: str) -> bool:
    """Whether `text` has the mark of redaction where a secret belongs, as a password's value."""
    if REDACTED not in text:
        return False
    probe = "x0" * 16
    filled = text.replace(REDACTED, probe)
    return any(probe in filled[found.start : found.end] for found in patterns.find_secrets(filled))


def restore(edited: str, original: str) -> str:
    """A model's edit of the redacted `original`, with each line that holds a secret as it was.

    Raises ValueError if the edit changes or drops such a line, so no secret is lost or moved.
    """
    lines, seen = original.split("\n"), redact(original).split("\n")
    if lines == seen:
        return edited
    if len(lines) != len(seen):
        raise ValueError("holds a secret of several lines, which an edit would lose")
    result, start = edited.split("\n"), 0
    for line, shown in zip(lines, seen, strict=True):
        if line == shown:
            continue
        # The edit may indent the line anew, or hold the real secret if the model itself wrote it.
        alike = (shown.strip(), line.strip())
        at = next((i for i in range(start, len(result)) if result[i].strip() in alike), None)
        if at is None:
            raise ValueError(f"holds a secret, so this line must stay as it is: {shown.strip()}")
        result[at], start = result[at].replace(shown.strip(), line.strip()), at + 1
    return "\n".join(result)


@functools.lru_cache(maxsize=4)
def _secret_variables(environment: _Variables, named: frozenset[str]) -> _Variables:
    """Each secret with its variable's name. `named` is unused, but is part of the cache's key."""
    return tuple(
        (name, secret) for name, value in environment for secret in secret_values({name: value})
    )


@functools.lru_cache(maxsize=16)
def _compile(environment: _Variables, others: frozenset[str]) -> Secrets:
    spellings = set()
    for given in (*(value for _, value in environment), *others):
        value = given.strip(" \t\r\n'\"")
        if _is_distinctive(value):
            spellings |= {value, repr(value)[1:-1], json.dumps(value)[1:-1], html.escape(value)}
            spellings.add(quote(value, safe="", errors="replace"))
            spellings |= {line for line in value.splitlines() if len(line) > 30}  # a PEM file
    short = [
        rf"""(?<={re.escape(name)})(['"]?[ :=,]+['"]?){re.escape(value)}(?!\w)"""
        for name, value in environment
        if not (_is_distinctive(value) or len(value) < 3 or value.lower() in ("true", "false"))
    ]
    longest_first = tuple(sorted(spellings, key=len, reverse=True))
    return Secrets(longest_first, re.compile("|".join(short)) if short else None)


def _is_distinctive(value: str) -> bool:
    return len(value) >= _MIN_CHARS and not patterns.is_word(value)


def _without(text: str, in_order: list[patterns.Found]) -> str:
    kept, done = [], 0
    for found in in_order:
        if found.start >= done:
            kept += [text[done : found.start], REDACTED]
        done = max(done, found.end)
    return "".join([*kept, text[done:]])


def _without_parts(text: str, secrets: Secrets) -> str:
    """Take out what is known to be secret only by what stands around it."""
    if secrets.short:
        text = secrets.short.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)
    if "..." in text or "…" in text:
        for value in secrets.values:
            if value[:_FRAGMENT_CHARS] in text:
                text = _without_heads(text, value, _ELLIPSES, REDACTED)
            if value[-_FRAGMENT_CHARS:] in text:  # a tail is a head, read backwards
                ellipses = tuple(ellipsis[::-1] for ellipsis in _ELLIPSES)
                text = _without_heads(text[::-1], value[::-1], ellipses, REDACTED[::-1])[::-1]
    return text


def _without_heads(text: str, value: str, ellipses: tuple[str, ...], stand_in: str) -> str:
    """Replace each start of `value` that one of `ellipses` follows."""
    head = value[:_FRAGMENT_CHARS]
    first, *pieces = text.split(head)
    kept = [first]
    for piece in pieces:
        shared = len(os.path.commonprefix([piece, value[len(head) :]]))  # noqa: RUF071
        # The ellipsis's first dot may also be the secret's next character.
        ends = [end for end in (shared, shared - 1) if end >= 0 and piece.startswith(ellipses, end)]
        kept.append(stand_in + piece[ends[0] :] if ends else head + piece)
    return "".join(kept)
