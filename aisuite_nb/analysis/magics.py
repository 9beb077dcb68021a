"""A cell as Python's syntax tree, with each magic and shell command in one form.

The source may be as it was typed, or as IPython has transformed it.
"""

import ast
import re

# Their text is Python, which runs in the user's namespace.
_RUNS_PYTHON = ("time", "timeit", "prun", "capture")
_OPTIONS = re.compile(r"\A(?:\s*(?:-[nrpslTD] ?[\w.]+|--?[a-z][\w-]*)(?=\s))*\s*")
_CELL_MAGIC = re.compile(r"\A\s*%%(\w+)[ \t]*(.*)\n?((?s:.*))")
_LINE_MAGIC = re.compile(r"(?m)^([ \t]*(?:[\w, ]+= *)?)(?:!!?(?!=)|%([A-Za-z]\w*)[ \t]*)(.*)$")
_CALLS = ("run_line_magic", "run_cell_magic", "run_cell", "system", "getoutput")


class Magic(ast.expr):
    """A magic, or with the `name` "system" a shell command. `body` is the Python that it runs."""

    _fields = ("body",)
    name: str
    text: str
    body: list[ast.stmt]


def statements(source: str) -> list[ast.stmt]:
    """A cell's statements, on their own lines. None, if it cannot be parsed and so cannot run."""
    if (cell := _CELL_MAGIC.match(source)) and cell[1] in _RUNS_PYTHON:
        return statements("\n" * source.count("\n", 0, cell.start(3)) + cell[3])
    called = f"get_ipython().run_cell_magic{cell.groups()!r}" if cell else None
    for text in (source, called or _LINE_MAGIC.sub(_as_call, source)):
        try:
            tree = ast.parse(text)
            return _Magics().visit(tree).body if _mentions_a_call(text) else tree.body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return []


def _mentions_a_call(text: str) -> bool:
    return any(name in text for name in _CALLS)


def _as_call(line: re.Match[str]) -> str:
    before, name, text = line.groups()
    call = f"run_line_magic({name!r}, {text!r})" if name else f"system({text!r})"
    return f"{before}get_ipython().{call}"


class _Magics(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        texts = [each.value for each in node.args if isinstance(each, ast.Constant)]
        is_literal = texts and len(texts) == len(node.args) and all(type(t) is str for t in texts)
        if not (isinstance(node.func, ast.Attribute) and node.func.attr in _CALLS and is_literal):
            return node
        magic = Magic()
        if node.func.attr.endswith("_magic"):
            magic.name, *parts = map(str, texts)
        else:
            magic.name = "run_cell" if node.func.attr == "run_cell" else "system"
            parts = [*map(str, texts)]
        magic.text, magic.body = "\n".join(parts), []
        if parts and magic.name in (*_RUNS_PYTHON, "run_cell"):
            first = "" if magic.name == "capture" else _OPTIONS.sub("", parts[0])
            magic.body = [each for part in (first, *parts[1:]) for each in statements(part)]
        return ast.copy_location(magic, node)
