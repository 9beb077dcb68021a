"""The site file: defaults and limits that a teacher or an administrator sets for every kernel."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..syntax.errors import UsageError
from ..syntax.flags import Flag, Flags
from ..syntax.parser import find_flag, read_value

FILE_NAME = "aisuite_nb.toml"
VARIABLE = "AISUITE_SITE_FILE"
# The flags that say how a provider is reached, and their keys in its configuration.
PER_PROVIDER = {"base-url": "base_url", "key-env": "key_env", "api": "api"}
_ONLY_IN_A_NOTEBOOK = ("client", "unset", "revoke", "reset")


@dataclass(frozen=True)
class Site:
    """What the file says. `providers` has the endpoint of its model, by provider."""

    file: str = ""
    flags: Flags = field(default_factory=Flags)
    providers: dict[str, dict[str, str]] = field(default_factory=dict)


def find_site_file() -> Path | None:
    """The widest of Jupyter's folders comes first, so a user's own file never hides the site's."""
    if named := os.environ.get(VARIABLE):
        return Path(named).expanduser().absolute()
    from jupyter_core.paths import jupyter_config_path

    files = (Path(folder, FILE_NAME) for folder in reversed(jupyter_config_path()))
    return next(filter(os.path.exists, files), None)


def read_site(file: Path | None) -> Site:
    """Raises UsageError for any fault, since to go on without the file would lift its limits."""
    if file is None:
        return Site()
    import tomllib

    try:
        return _site(str(file), _flags(tomllib.loads(file.read_text(encoding="utf-8-sig"))))
    except OSError as error:
        problem = f"{error.strerror}."
    except UnicodeError:
        problem = "It is not UTF-8 text. Save it again as UTF-8."
    except tomllib.TOMLDecodeError as error:
        problem = f'It is not TOML: {error}. Write lines such as cap = "$5", with straight quotes.'
    except UsageError as error:
        problem = str(error)
    raise UsageError(
        f"The site file {file} cannot be used. {problem}\n"
        "Ask whoever runs this Jupyter to mend it, then run %load_ext aisuite_nb again."
    )


def _flags(table: dict[str, Any]) -> Flags:
    values: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and key.lower() != "set":
            raise UsageError(f"It has a section [{key}]. Put its settings at the top, under none.")
        flag = find_flag("chat_config", f"--{key.lower().replace('_', '-').lstrip('-')}")
        if flag.name in _ONLY_IN_A_NOTEBOOK:
            raise UsageError(f"{key} works only in a notebook. Take it out.")
        if flag.name in values:
            raise UsageError(f"{flag.name} is given twice. Keep one.")
        values[flag.name] = _value(flag, value)
    return Flags.from_dict({name: value for name, value in values.items() if value != []})


def _value(flag: Flag, value: Any) -> Any:
    if not flag.value:
        if not isinstance(value, bool):
            raise UsageError(f"{flag.name} is true or false, without quotes.")
        return value
    if isinstance(value, dict):
        value = [f"{key}={json.dumps(each, default=str)}" for key, each in value.items()]
    given = value if isinstance(value, list) and flag.repeats else [value]
    if any(type(each) not in (str, int, float) for each in given):
        several = ", or a list of them" if flag.repeats else ""
        raise UsageError(f"{flag.name} takes one {flag.value}{several}.")
    checked = [read_value(flag, str(each).strip()) for each in given]
    return checked if flag.repeats else checked[0]


def _site(file: str, flags: Flags) -> Site:
    if flags.thread and flags.no_history:
        raise UsageError("thread cannot go with no-history, which uses no thread.")
    if (flags.store or "").startswith("@"):
        raise UsageError("store cannot name a notebook's variable. Give a folder or a DSN.")
    if flags.allow or flags.deny:
        _check_rules(flags)
    endpoint = {key: value for key in PER_PROVIDER.values() if (value := getattr(flags, key))}
    providers = {model.partition(":")[0] for model in flags.model} if endpoint else set()
    if endpoint and len(providers) != 1:
        raise UsageError(
            "base-url, key-env and api belong to one provider. Name its model too, as in "
            'model = "openai:MODEL".'
        )
    return Site(file, flags.without(*PER_PROVIDER), dict.fromkeys(providers, endpoint))


def _check_rules(flags: Flags) -> None:
    """Check the site's rules now, while an error can name the file, and not at the first reply."""
    from ...core.messages import PYTHON_TOOL
    from ...events import PermissionRule
    from ...permissions.rules import check_rule
    from ..document.declarations import CELL_TOOLS

    for behavior in "allow", "deny":
        for text in getattr(flags, behavior):
            rule = PermissionRule.parse(text, behavior)
            if rule.rule_content and rule.tool_name in (PYTHON_TOOL, *CELL_TOOLS):
                raise UsageError(
                    f"The rule {rule} could never match: {rule.tool_name} has no path or command "
                    "to match. Give its name alone."
                )
            try:
                check_rule(rule, None)
            except ValueError as error:
                raise UsageError(str(error)) from None
