"""`%chat_config`: set this kernel's defaults, show where each comes from, and revoke grants."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from IPython.display import display

from ...agents.budget import process_spending
from ...core.text import did_you_mean, listing
from ...errors import SetupError
from ...events import PermissionRule
from ...privacy.secrets import redact
from ...providers import registry
from ...providers.config import locate, resolve
from ...providers.router import Router, split_model
from ...stores import FileStateStore
from ..reports.report import table_report
from ..session.session import BUILT_IN, CONFIGURED, Session, Settings
from ..session.site import PER_PROVIDER
from ..session.thread_registry import NotebookThread, ThreadRegistry
from ..syntax.errors import UsageError
from ..syntax.flags import FLAGS, SPELLINGS, Flags, budget_of
from ..syntax.parser import MagicArgs
from ..turns.tools import unknown_tools

_SECRET_SETTING = re.compile(r"key|token\b|secret|password|auth|header|query", re.I)


def chat_config(session: Session, args: MagicArgs) -> None:
    args.reject_text()
    if not args.explicit.to_dict():
        display(table_report("Settings", ["Setting", "Value", "From"], _rows(session)))
        for note in unknown_tools(session.settings.site.flags, args.namespaces):
            print(note)
        return
    settings = session.settings
    before = copy.deepcopy((settings.defaults, settings.providers)), settings.client_configs
    revoked = _find_grants(session.threads, args.explicit.revoke)
    notes = [*_replaced(settings, args.explicit), *unknown_tools(args.explicit, args.namespaces)]
    if names := args.explicit.hide:
        from ..turns.hidden_names import ask_about_unmatched

        if unmatched := ask_about_unmatched(session, names, defaults=names):
            notes.append(
                f"No column is called {listing(unmatched)} yet. One that is will be hidden."
            )
    try:
        _apply(session, args)
    except BaseException:  # all of the line holds, or none of it
        (settings.defaults, settings.providers), settings.client_configs = before
        settings.refresh()
        raise
    notes += settings.still_holding(args.explicit, settings.defaults)
    for note in [*notes, *_held_by_site(settings, args.explicit), *map(_revoke, revoked)]:
        print(redact(note))


def _replaced(settings: Settings, given: Flags) -> Iterator[str]:
    """A warning for the rules that a new `--allow` replaces, since limits add up and it does
    not."""
    kept = [*given.allow, *settings.site.flags.allow]
    lost = [rule for rule in settings.defaults.allow if rule not in kept]
    if given.allow and lost and not (given.reset or given.unset):
        yield (
            f"This replaces the earlier --allow {', '.join(lost)}, which no longer holds. "
            "To keep both, give them on one line."
        )


def _held_by_site(settings: Settings, given: Flags) -> Iterator[str]:
    """Words for what the line seems to replace or forget, and does not."""
    site, unset = settings.site, [_default_named(settings, word) for word in given.unset]
    values = site.flags.to_dict()
    for name in values:
        is_limit = name in ("allow", "deny", "hide", "policy", "cap")
        if name in unset or (is_limit and (given.reset or name in given.to_dict())):
            yield f"--{name} {_shown(name, values[name])} still holds: it comes from {site.file}."


def _apply(session: Session, args: MagicArgs) -> None:
    settings, given = session.settings, args.explicit
    unset = [*settings.defaults.to_dict(), *PER_PROVIDER] if given.reset else []
    unset += [_default_named(settings, word) for word in given.unset]
    excluded = []
    if given.no_history:
        args.reject_flags("cannot go with --no-history, which uses no thread.", "thread", "append")
        excluded.append("thread")
    if given.thread:
        excluded.append("no-history")
    for name in unset:
        for config in settings.providers.values():
            config.pop(PER_PROVIDER.get(name, ""), None)
    new = given.without("reset", "unset", "revoke", *PER_PROVIDER)
    forgotten = {*unset, *(name for name in new.to_dict() if not FLAGS[name].adds_up)}
    from_site = settings.site.flags.without(*FLAGS.keys() - forgotten)
    earlier = from_site.over(settings.defaults.without(*forgotten))
    # The site's cap is enforced by itself, so it is not merged into the user's.
    if given.cap and earlier.cap == settings.site.flags.cap:
        earlier = earlier.without("cap")
    settings.defaults = new.over(earlier).without(*excluded)
    for model in [*given.model, *filter(None, [given.fallback])]:
        registry.find(split_model(model)[0])
    if given.client or "client" in unset:
        settings.client_configs = _client_configs(args, given.client) if given.client else {}
    if endpoint := {key: value for key in PER_PROVIDER.values() if (value := getattr(given, key))}:
        _set_endpoint(settings, endpoint)
    settings.refresh()
    if given.mcp:
        session.servers.named_in(given.mcp)
    if given.store or "store" in unset:
        place = settings.defaults.store
        session.threads.use_store(_store(session, args, place) if place else None)
    if excluded or "thread" in unset:
        session.threads.set_last(None)
    if given.cap or "cap" in unset:
        cap = given.cap and settings.defaults.cap
        process_spending.cap = budget_of(cap) if cap else None
    if "mcp" in unset:
        session.servers.close()


def _default_named(settings: Settings, word: str) -> str:
    flag = SPELLINGS.get(word) or FLAGS.get(word) or SPELLINGS.get(f"-{word}")
    if flag is None:
        raise UsageError(
            f"There is no flag {word} to unset.{did_you_mean(word, FLAGS)} "
            f"The defaults are: {listing(settings.defaults.to_dict())}."
        )
    return flag.name


def _client_configs(args: MagicArgs, name: str) -> dict[str, dict[str, Any]]:
    client = args.find("client", name)
    if not isinstance(client, Router):
        raise UsageError(
            f"--client {name} is a {type(client).__name__}. Give an aisuite_nb.Client."
        )
    return client.provider_configs


def _set_endpoint(settings: Settings, endpoint: dict[str, str]) -> None:
    model, source = settings.default_model()
    providers = {split_model(each)[0] for each in settings.defaults.model or [model]}
    if source == BUILT_IN or len(providers) > 1:
        raise UsageError(
            "--base-url, --key-env and --api belong to one provider. Name its model on the same "
            "line, as in %chat_config -m openai:MODEL --base-url URL."
        )
    provider, name = split_model(model)
    settings.providers[provider] = settings.providers.get(provider, {}) | endpoint
    settings.refresh()
    if "base_url" in endpoint and not registry.find(provider).factory:
        locate(
            provider, settings.client.provider_configs[provider], settings.client.variables, name
        )


def _store(session: Session, args: MagicArgs, place: str) -> Any:
    if place.startswith("@"):
        store = args.find("store", place)
        if not all(hasattr(store, each) for each in ("save_state", "load_state", "delete_state")):
            raise UsageError(f"{place} is no store. It needs save_state, load_state, delete_state.")
        return store
    return session.store_at(place)


def _rows(session: Session) -> list[list[str]]:
    settings = session.settings
    defaults = settings.defaults.to_dict()
    model, source = settings.default_model()
    rows = [
        ["model", ", ".join(defaults.get("model", [model])), source],
        *_endpoint_rows(settings, model),
    ]
    if "thread" not in defaults and "no-history" not in defaults:
        rows.append(["thread", "this kernel's own, in memory", BUILT_IN])
    store = session.threads.store
    place = str(store.root) if isinstance(store, FileStateStore) else repr(store)
    rows.append(["store", place, settings.source("store")])
    rows.append(["folder", str(session.folder), "where the kernel started"])
    if "mode" not in defaults:
        rows.append(["mode", "default", BUILT_IN])
    others = (name for name in FLAGS if name in defaults and name not in ("model", "store"))
    rows += [row for name in others for row in _flag_rows(settings, name)]
    rows += _grant_rows(session.threads)
    return [[redact(cell) for cell in row] for row in rows]


def _flag_rows(settings: Settings, name: str) -> list[list[str]]:
    """Two rows where the site's value holds beside the user's."""
    value, site = settings.defaults.to_dict()[name], settings.site.flags.to_dict().get(name)
    source, adds = settings.source(name), FLAGS[name].repeats == "adds"
    if site and source == CONFIGURED and (adds or name == "cap"):
        own = value[len(site) :] if adds else value
        return [[name, _shown(name, site), settings.site.file], [name, _shown(name, own), source]]
    return [[name, _shown(name, value), source]]


def _shown(name: str, value: Any) -> str:
    if name == "set":
        pairs = (pair.partition("=") for pair in value)
        value = [f"{k}={'…' if _SECRET_SETTING.search(k) else v}" for k, _, v in pairs]
    return "on" if value is True else ", ".join(value) if isinstance(value, list) else str(value)


def _endpoint_rows(settings: Settings, model: str) -> list[list[str]]:
    provider, name = split_model(model)
    client, rows = settings.client, []
    sources = dict.fromkeys(settings.site_endpoint(provider), settings.site.file)
    sources |= dict.fromkeys(settings.providers.get(provider, {}), CONFIGURED)
    given = provider, client.provider_configs.get(provider, {}), client.variables, name
    try:
        if registry.find(provider).factory:
            return []
        endpoint = locate(*given)
        source = sources.get("base_url") or endpoint.url_source or BUILT_IN
        rows.append(["base-url", endpoint.url, source])
        rows.append(["api", endpoint.api, sources.get("api", "the provider and model")])
        source = resolve(*given).key_source
        return [*rows, ["key", "set" if source else "none needed", source]]
    except SetupError as error:
        return [*rows, ["key" if rows else "provider", "missing", str(error)]]


class _Grant(NamedTuple):
    """A rule that "Always allow" has added in this kernel."""

    thread: NotebookThread
    rule: PermissionRule


def _grants_in(threads: ThreadRegistry) -> list[_Grant]:
    return [
        _Grant(thread, rule)
        for thread in threads.open_threads()
        for rule in thread.approvals.grants
    ]


def _grant_rows(threads: ThreadRegistry) -> list[list[str]]:
    rows = []
    for number, (thread, rule) in enumerate(_grants_in(threads), 1):
        server = (rule.tool_source or "").partition("#")[0]
        what = f"{rule}, of {server}" if server.startswith("mcp:") else str(rule)
        until = "the plan is done" if rule.source == "plan" else "a restart"
        rows.append(
            [f"grant {number}", what, f"{thread.title}, until {until} or --revoke {number}"]
        )
    return rows


def _find_grants(threads: ThreadRegistry, names: Sequence[str]) -> list[_Grant]:
    """Those that `--revoke` names, each by its number or its rule, or by the word all."""
    grants = _grants_in(threads)
    known = [{str(number), str(grant.rule), "all"} for number, grant in enumerate(grants, 1)]
    if unknown := set(names).difference({"all"}, *known):
        listed = listing(f"{number}. {grant.rule}" for number, grant in enumerate(grants, 1))
        raise UsageError(f"There is no grant {min(unknown)}. The grants are: {listed}.")
    return [grant for grant, own in zip(grants, known, strict=True) if own.intersection(names)]


def _revoke(grant: _Grant) -> str:
    """Take it back, and give words that say so."""
    thread, rule = grant
    grants = thread.approvals.grants
    grants[:] = [each for each in grants if each is not rule]
    # The rule leaves the stored state too, since a server may be set to trust stored rules.
    with thread.editing() as state:
        state.rules = [stored for stored in state.rules if stored != asdict(rule)]
    return f"Took back {rule} in {thread.title}."
