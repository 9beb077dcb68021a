"""public.txt lists the public surface, so that no change to it goes unnoticed.

The promise is what the user docs show. Put what a change breaks in CHANGELOG.md, and write the list
anew: python -m tests.test_public > tests/public.txt
"""

import enum
import importlib
import inspect
import operator
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import aisuite_nb as ai
from aisuite_nb.notebook.syntax.flags import MAGICS, flags_of

MODULES = ["", ".errors", ".events", ".mcp", ".mock", ".notebook", ".providers", ".toolkits"]
MODULES += [".scorers", ".stores", ".tracing"]
# Where programs written for aisuite import from.
MODULES += [".framework", ".framework.message", ".provider", ".utils", ".utils.tools"]


def arguments(function):
    def brief(parameter):
        default = parameter.empty if parameter.default is parameter.empty else ...
        return parameter.replace(annotation=parameter.empty, default=default)

    shown = [brief(p) for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return str(inspect.Signature(shown)).replace("Ellipsis", "…")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("aisuite_nb")


def describe(name, value):
    if not inspect.isclass(value):
        yield name + (arguments(value) if inspect.isfunction(value) else "")
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name}" for member in value)
    elif issubclass(value, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    else:
        yield name + (arguments(value.__init__) if is_ours(value.__init__) else "")
        fields = getattr(value, "__dataclass_fields__", ())
        for base in filter(is_ours, value.__mro__):
            inherited = base is not value and base.__name__.endswith("Event")
            for member in () if inherited else vars(base).keys() - fields:
                found = getattr(value, member)
                if not member.startswith("_") and (callable(found) or hasattr(found, "__get__")):
                    yield f"{name}.{member}{arguments(found) if callable(found) else ''}"


def surface():
    lines, seen = set(), set()
    for suffix in MODULES:
        module = importlib.import_module(f"aisuite_nb{suffix}")
        for name in module.__all__:
            value, path = getattr(module, name), f"ai{suffix}.{name}"
            lines.update([path] if id(value) in seen else describe(path, value))
            seen.add(id(value))
    for path in ("chat.completions", "audio.transcriptions"):
        api = type(operator.attrgetter(path)(ai.Client()))
        for name in ("create", "acreate"):
            lines.update(describe(f"ai.Client.{path}.{name}", getattr(api, name)))
    for magic in MAGICS:
        lines.update(f"%{magic} {' '.join(flag.spellings)}" for flag in flags_of(magic))
    paths = ai.create_app(ai.Agent(name="a", model="mock:echo"), token="t" * 32).openapi()["paths"]
    lines.update(f"{method.upper()} {path}" for path in paths for method in paths[path])
    return sorted(lines)


def test_the_surface_is_as_listed():
    assert surface() == Path(__file__).with_name("public.txt").read_text().splitlines()


def test_a_signature_leaves_out_what_only_the_package_passes():
    assert list(inspect.signature(ai.Tool).parameters)[-2:] == ["title", "view"]


def test_the_package_is_typed_and_its_import_loads_nothing():
    assert files("aisuite_nb").joinpath("py.typed").is_file()
    code = "import sys, aisuite_nb; print(sorted(m for m in sys.modules if 'aisuite_nb.' in m))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


if __name__ == "__main__":
    print(*surface(), sep="\n")
