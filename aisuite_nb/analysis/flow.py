"""What a cell does with its namespace, in order, and what its functions do when they are called."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .facts import reaches_everything
from .magics import Magic, statements
from .names import global_uses
from .writes import Parents, Write, origins, overwritten_keys, write_of

# Names that no variable can have. Code that reads or binds the first may do so with any variable.
EVERYTHING, RECEIVER = "*", "(self)"
GENERATORS = PYTHON_RANDOM, NUMPY_RANDOM = "random:random", "random:numpy"
# Begins the name of a library's setting, which changes how later cells show their results.
SETTING = "setting:"

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_NAME = r"[^\W\d]\w*"
# As pandas' `query` and DuckDB find a variable.
_NAMED_IN_TEXT = re.compile(rf"(?i)(?:(?<!\w)@|\b(?:from|join)\s+)({_NAME})")
_FILLED_IN = re.compile(rf"[{{$]({_NAME})")
_IN_PROMPT = re.compile(
    rf"(?:(?<!\w)[@＠]|(?<!\S)(?:-T|--(?:tools|each|schema|agent))[ =]+)({_NAME})"
)
_OUT = re.compile(rf"(?<!\S)(?:-o|--out)[ =]+({_NAME})")
_CAPTURED = re.compile(rf"\s*%%capture(?:\s+--[\w-]+)*[ \t]+({_NAME})")
_SHELL_WORD = re.compile(r"""[^\s<>|;&'"]+""")
_PROMPTS = ("chat", "agent", "chat_fix", "chat_eval", "chat_resume")
_BINDING_ANY = ("run", "reset", "reset_selective", "store", "xdel", "pylab")
_NOT_PYTHON = re.compile(
    r"system|bash|sh|script|writefile|html|markdown|latex|svg|javascript|js|pip|conda|uv|env|cd|ls"
    r"|matplotlib|config|(?:re)?load_ext|autoreload|whos?|pinfo2?"
)
_SETS = re.compile(
    r"[\w.]+\.(set_(option|printoptions|theme|style|context|palette|tbl_\w+)|style\.use|rc"
    r"|rcParams\.update)|[\w.]+\.(options\.[\w.]+|rcParams\[.*\])"
)
_DRAWS = re.compile(r"rand|sample|shuffle|choice|permutation|split")
_LISTS_FOLDER = re.compile(r"listdir|scandir|iterdir|walk|r?glob|(?:read|scan)_parquet|dataset")


class Use(NamedTuple):
    """`known` are the names that the cell has surely bound by then.

    A magic that we do not know only "mentions" a name, which it may read or bind. A "text" may name
    a file, with `{name}` for a variable's value. "draw" is of a random generator.
    """

    action: Literal["read", "bind", "mention", "text", "draw", "list_folder"]
    name: str = ""
    write: Write | None = None
    known: frozenset[str] = frozenset()


# What a function does when it is called. Its parameters are named as "(0)" and "(keyword)".
Lent = tuple[Use, ...]


class Definition(NamedTuple):
    """An import or a plain `def`, which gives the same value whatever ran before it."""

    text: str


@dataclass
class Flow:
    """All that can be read from a cell's source alone."""

    uses: list[Use] = field(default_factory=list)
    # Bound on every path through the cell.
    surely_binds: frozenset[str] = frozenset()
    # By name, its functions and classes. Under "", its other lambdas and generators.
    functions: dict[str, Lent] = field(default_factory=dict)
    # Names whose value is in the source: a `Definition`, or a literal's value.
    constants: dict[str, Any] = field(default_factory=dict)
    # For each name that it binds, as `writes.origins` gives them.
    origins: dict[str, dict[str, bool]] = field(default_factory=dict)
    # For each name that it writes into, as `writes.overwritten_keys` gives them.
    overwrites: dict[str, tuple[str, ...]] = field(default_factory=dict)
    shows: bool = False
    is_python: bool = False
    is_prompt: bool = False
    # It holds only commands of ours that look back or act once, as %chat_usage and %chat_undo do.
    is_command: bool = False
    has_calls: bool = False


def flow_of(source: str) -> Flow:
    """`source` may hold magics, as typed or as IPython has transformed them."""
    reader = _Reader(body := statements(source), shows_last=True)
    flow = reader.flow
    flow.is_python = bool(body)
    flow.shows |= bool(body) and isinstance(body[-1], ast.Expr) and not _setting_of(body[-1])
    flow.is_command = bool(body) and all(map(_is_command, body))
    if captured := _CAPTURED.match(source):
        flow.uses.append(Use("bind", captured[1]))
        flow.surely_binds |= {captured[1]}
    bound = Counter(use.name for use in flow.uses if use.action == "bind" or use.write)
    for name, value in (pair for each in body for pair in _constants(each)):
        # To call a library's function does not change the library.
        if bound[name] == 1 or (isinstance(value, Definition) and reader.is_only_called(name)):
            flow.constants[name] = value
    for name in bound.keys() & reader.nodes.keys():
        if keys := overwritten_keys(reader.nodes[name], reader.parents):
            flow.overwrites[name] = keys
    return flow


class _Reader:
    def __init__(self, body: list[ast.stmt], *, shows_last: bool = False) -> None:
        module = ast.Module(body, [])
        self.parents: Parents = {c: n for n in ast.walk(module) for c in ast.iter_child_nodes(n)}
        if shows_last and body and isinstance(body[-1], ast.Expr):
            del self.parents[body[-1]]
        self.nodes: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self.flow = Flow()
        self.flow.surely_binds = self._block(body, frozenset())

    def is_only_called(self, name: str) -> bool:
        uses = [use for use in self.flow.uses if use.name == name]
        assigned = any(use.write and use.write.how == "assign" for use in uses)
        return not assigned and sum(use.action == "bind" for use in uses) == 1

    def _block(self, body: Iterable[ast.AST | None], known: frozenset[str]) -> frozenset[str]:
        for node in filter(None, body):
            known = self._statement(node, known)
        return known

    def _statement(self, node: ast.AST, known: frozenset[str]) -> frozenset[str]:
        match node:
            case ast.If():
                known = self._simple(node.test, known)
                return self._block(node.body, known) & self._block(node.orelse, known)
            case ast.For() | ast.AsyncFor():
                known = self._simple(node.iter, known)
                self._note_origins(node.target, dict.fromkeys(_names_in(node.iter), True))
                self._note_origins(node.target, origins(node.iter))
                self._block([node.target, *node.body], known)
                self._block(node.orelse, known)
                if isinstance(node.iter, ast.List | ast.Tuple) and node.iter.elts:
                    return known | {e.id for e in ast.walk(node.target) if isinstance(e, ast.Name)}
            case ast.While():
                known = self._simple(node.test, known)
                self._block([*node.body, *node.orelse], known)
            case ast.With() | ast.AsyncWith():
                return self._block([*node.items, *node.body], known)
            case ast.Try() | ast.TryStar():
                after = self._block([*node.body, *node.orelse], known)
                for handler in node.handlers:
                    name = ast.Name(handler.name, ast.Store()) if handler.name else None
                    after &= self._block([handler.type, name, *handler.body], known)
                return self._block(node.finalbody, after)
            case ast.Match():
                known = self._simple(node.subject, known)
                for case in node.cases:
                    self._block([case.pattern, case.guard, *case.body], known)
            case ast.Expr(value=Magic(name="timeit") as magic):
                self._block(magic.body, known)
            case ast.Expr(value=Magic() as magic) if magic.body:
                return self._block(magic.body, known)
            case _:
                return self._simple(node, known)
        return known

    def _simple(self, node: Any, known: frozenset[str]) -> frozenset[str]:
        flow, defined = self.flow, _defined_by(node)
        if setting := _setting_of(node):
            flow.uses += [Use("read", name, known=known) for name in _names_in(node)]
            flow.uses.append(Use("bind", setting))
            return known | {setting}
        if defined:
            flow.functions[defined] = tuple(_lent_by(node))
        else:
            if lazy := tuple(_lent_by_expressions(node)):
                flow.functions[""] = (*flow.functions.get("", ()), *lazy)
            if not any(_constants(node)):  # to hold a file's name is not to read it
                flow.uses += [use._replace(known=known) for use in self._besides_names(node)]
        for name, action, where, deferred in global_uses([node]):
            if deferred and defined:
                continue
            if action != "bind":
                self._read(name, where, known)
            if action != "read":
                flow.uses.append(Use("bind", name))
                if not isinstance(where, ast.Name) or not self._is_in_expression(where):
                    known |= {name}
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._note_origins(target, origins(node.value))
        return known

    def _is_in_expression(self, name: ast.Name) -> bool:
        return isinstance(self.parents.get(name), ast.NamedExpr)

    def _read(self, name: str, node: ast.AST, known: frozenset[str]) -> None:
        self.nodes[name].append(node)
        write = write_of(node, self.parents)
        self.flow.uses.append(Use("read", name, write, known))
        if write:
            for origin, derived in self.flow.origins.get(name, {}).items():
                through = write._replace(deep=True, derived=derived or write.derived)
                self.flow.uses.append(Use("read", origin, through, known))

    def _note_origins(self, target: ast.expr, found: dict[str, bool]) -> None:
        known = self.flow.origins
        for origin, derived in list(found.items()):
            found |= {name: d or derived for name, d in known.get(origin, {}).items()}
        for each in ast.walk(target):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                others = {name: derived for name, derived in found.items() if name != each.id}
                known[each.id] = known.get(each.id, {}) | others

    def _besides_names(self, statement: ast.AST) -> Iterator[Use]:
        for node in ast.walk(statement):
            parent = self.parents.get(node, statement)
            if isinstance(node, Magic):
                self.flow.is_prompt |= node.name in _PROMPTS
                yield from _uses_of_magic(node)
            elif isinstance(node, ast.alias) and node.name == "*":
                yield Use("bind", EVERYTHING)
            elif reaches_everything(node, parent):
                yield from (Use("read", EVERYTHING), Use("bind", EVERYTHING))
            elif isinstance(node, ast.Call):
                self.flow.has_calls = True
                called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                self.flow.shows |= called in ("print", "display", "show", "plot", "savefig")
                yield from _uses_of_call(node)
            elif text := _text_of(node, parent):
                yield Use("text", text)
                yield from (Use("read", name) for name in _NAMED_IN_TEXT.findall(text))


def _is_command(statement: ast.stmt) -> bool:
    magic = getattr(statement, "value", None)
    is_ours = isinstance(statement, ast.Expr) and isinstance(magic, Magic)
    name = getattr(magic, "name", "") if is_ours else ""
    return name.startswith("chat_") and name not in (*_PROMPTS, "chat_config")


def _uses_of_magic(magic: Magic) -> Iterator[Use]:
    line, words = magic.text.partition("\n")[0], _SHELL_WORD.findall(magic.text)
    if magic.name in _PROMPTS:
        yield from (Use("read", name) for name in _IN_PROMPT.findall(magic.text))
        yield from (Use("bind", name) for name in _OUT.findall(line))
    if magic.body or magic.name.startswith(("chat", "agent")):
        return
    yield from (Use("text", word) for word in words)
    yield from (Use("read", name) for name in _FILLED_IN.findall(magic.text))
    if magic.name in _BINDING_ANY:
        if magic.name == "store" or "-i" in words:
            yield Use("read", EVERYTHING)
        yield Use("bind", EVERYTHING)
    elif not _NOT_PYTHON.fullmatch(magic.name):
        yield from (Use("mention", word) for word in re.findall(_NAME, magic.text))


def _uses_of_call(call: ast.Call) -> Iterator[Use]:
    last = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    owner = getattr(call.func, "value", None)
    owner_name = getattr(owner, "attr", None) or getattr(owner, "id", "")
    if last == "seed" and owner_name in ("random", "") and call.args:
        yield Use("bind", NUMPY_RANDOM if isinstance(owner, ast.Attribute) else PYTHON_RANDOM)
    elif _DRAWS.search(f"{owner_name}.{last}"):
        yield Use("draw")
    elif _LISTS_FOLDER.fullmatch(last):
        yield Use("list_folder")


def _text_of(node: ast.AST, parent: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_piece_of_text, node.values))
    is_whole = isinstance(node, ast.Constant) and not isinstance(parent, ast.JoinedStr)
    return value if is_whole and isinstance(value := getattr(node, "value", None), str) else ""


def _piece_of_text(piece: ast.expr) -> str:
    match piece:
        case ast.Constant(value=str(text)):
            return text
        case ast.FormattedValue(value=ast.Name(id=name), format_spec=None):
            return f"{{{name}}}"
    return "*"


def _names_in(node: Any) -> list[str]:
    return [use.name for use in global_uses([node]) if use.action == "read"]


def _defined_by(node: ast.AST) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda()):
            return name
    return node.name if isinstance(node, _DEFINITIONS) else None


def _lent_by_expressions(statement: ast.AST) -> Iterator[Use]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Lambda):
            yield from _lent_by(node)
        elif isinstance(node, ast.GeneratorExp):
            yield from (Use("read", name) for name in _names_in(node))


def _lent_by(node: Any, *, is_method: bool = False) -> Iterator[Use]:
    if isinstance(node, ast.ClassDef):
        yield from (Use("read", name) for base in node.bases for name in _names_in(base))
        for each in filter(_defined_by, node.body):
            yield from _lent_by(each, is_method=True)
        return
    function: Any = node.value if isinstance(node, ast.Assign) else node
    body = [ast.Return(function.body)] if isinstance(function, ast.Lambda) else function.body
    flow = _Reader(body).flow
    free = {use.name for use in global_uses([node]) if use.deferred}
    free |= {EVERYTHING, *GENERATORS}
    own = {each.id for each in ast.walk(function) if isinstance(each, ast.Name)} - free
    positional = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    slots = {each.arg: [f"({each.arg})"] for each in function.args.kwonlyargs}
    for index, name in enumerate(positional, -1 if is_method else 0):
        slots[name] = [RECEIVER] if index < 0 else [f"({index})", f"({name})"]
    for use in (*flow.uses, *(use for lent in flow.functions.values() for use in lent)):
        if use.name in slots and use.write and use.name not in use.known:
            yield from (Use("read", slot, use.write) for slot in slots[use.name])
        elif use.action not in ("read", "bind") or use.name in free:
            yield use._replace(known=frozenset())
        elif use.action == "read" and use.name not in own and use.name not in slots:
            yield Use("read", use.name)  # named in a text


def _setting_of(node: ast.AST) -> str | None:
    """As `pd.set_option("a", 1)` and `plt.rcParams["a"] = 1` make."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute() as what, args=args)):
            option = f"({ast.unparse(args[0])})" if len(args) > 1 else ""
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript() as what]):
            option = ""
        case _:
            return None
    return SETTING + text + option if _SETS.fullmatch(text := ast.unparse(what)) else None


def _constants(node: ast.AST) -> Iterator[tuple[str, Any]]:
    if (setting := _setting_of(node)) and len(_names_in(node)) == 1:
        yield setting, Definition(ast.unparse(node))
    match node:
        case ast.Import() | ast.ImportFrom():
            for alias in node.names:
                if alias.name != "*":
                    first = alias.name.partition(".")[0]
                    path = f"{getattr(node, 'module', '')} {alias.name if alias.asname else first}"
                    yield alias.asname or first, Definition(f"import {path}")
        case ast.FunctionDef() if all(use.deferred for use in list(global_uses([node]))[:-1]):
            yield node.name, Definition(ast.unparse(node))
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            try:
                yield name, ast.literal_eval(node.value or "")
            except (ValueError, TypeError, SyntaxError):
                return
