"""What Shift+Tab shows: every public name explains itself, and every example runs."""

import doctest
import importlib
import inspect

import pytest

from tests.test_public import MODULES, is_ours

MAIN = """Agent Client GoalPipeline MCPClient PermissionEngine Replay Runner.run_sync Thread Tool
    attach create_app evaluate map_prompt register_describer register_provider tool""".split()  # noqa: SIM905


def public():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"aisuite_nb{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value) or is_ours(value):
                found.setdefault(id(value), (f"{suffix}.{name}".lstrip("."), value))
    for name, value in list(found.values()):
        fields = getattr(value, "__dataclass_fields__", {})
        for member in vars(value).keys() - fields if inspect.isclass(value) else ():
            each = getattr(value, member, None)
            if member[0] != "_" and (inspect.isroutine(each) or isinstance(each, property)):
                found.setdefault(f"{name}.{member}", (f"{name}.{member}", each))
    return dict(sorted(found.values(), key=lambda pair: pair[0]))


PUBLIC = public()


def docstring(name):
    value = PUBLIC[name]
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    # A dataclass with no docstring is given its signature as one.
    return "" if not text or text.startswith(f"{name.rpartition('.')[2]}(") else text


def test_every_public_name_has_a_docstring():
    assert [name for name in PUBLIC if not docstring(name)] == []


def test_the_main_names_have_arguments_and_an_example():
    assert [
        name for name in MAIN if not ("Args:" in docstring(name) and ">>>" in docstring(name))
    ] == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in docstring(name)])
def test_the_example_runs(name, monkeypatch):
    # doctest leaves this behind, and while it is there IPython does not set its own `_`.
    monkeypatch.setattr("builtins._", None, raising=False)
    example = doctest.DocTestParser().get_doctest(docstring(name), {}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
