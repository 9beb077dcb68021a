"""A tool's schema and validator, from a function's annotations and docstring."""

import functools
import inspect
import json
import operator
import re
import sys
import types
import typing
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import docstring_parser
import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema

from .arguments import legal_name

_DOCUMENTED_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
_EMPTY = inspect.Parameter.empty
Parameter = inspect.Parameter


class _ForModels(GenerateJsonSchema):
    """Schemas that every provider takes."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # titles repeat the names, and cost tokens in every request

    def emit_warning(self, kind: Any, detail: str) -> None:
        pass  # a default with no JSON form is simply left out

    def default_schema(self, schema: Any) -> dict[str, Any]:
        made = super().default_schema(schema)
        try:
            json.dumps(made.get("default"), allow_nan=False)
        except ValueError:
            del made["default"]
        return made

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        made = super().tuple_schema(schema)
        leading = made.get("prefixItems", [])
        kinds = [kind for index, kind in enumerate(leading) if kind not in leading[:index]]
        # Some providers refuse an array without `items`.
        made.setdefault("items", {"anyOf": kinds} if kinds[1:] else next(iter(kinds), {}))
        return made


def schema_of(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_ForModels)
    schema.pop("title", None)
    return schema


def explain(error: pydantic.ValidationError) -> str:
    """What is wrong, in one line that a model can act on."""
    problems = [(".".join(map(str, e["loc"])), e["msg"]) for e in error.errors()[:10]]
    return "; ".join(f"{where}: {what}" if where else what for where, what in problems)


def read_signature(fn: Callable[..., Any]) -> dict[str, Any]:
    """The fields of a Tool. Raises TypeError if no model could call `fn`."""
    inner = fn
    while isinstance(inner, functools.partial):
        inner = inner.func
    name = getattr(inner, "__name__", type(inner).__name__)
    doc = docstring_parser.parse(inspect.getdoc(inner) or "")
    documented = {param.arg_name.lstrip("*\\"): param for param in doc.params}
    parameters = _parameters(fn, inner, name)
    fixed = getattr(fn, "keywords", {})  # what a partial has bound is not the model's to change

    fields: dict[str, Any] = {}
    offered: dict[str, Parameter] = {}
    for parameter in parameters:
        if parameter.name in fixed or parameter.kind is Parameter.VAR_KEYWORD:
            continue
        about = documented.get(parameter.name)
        kind = _type_of(parameter, about.type_name if about else None)
        if _has_json_form(kind, parameter, name):
            key = f"p{len(fields)}"
            fields[key] = _field(parameter, kind, about.description if about else None)
            offered[key] = parameter

    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters)
    config = pydantic.ConfigDict(extra="allow" if open_ended else "forbid")
    model = pydantic.create_model(name, __config__=config, **fields)
    aliases = {key: info.alias for key, info in model.model_fields.items()}
    # The function has its own defaults, but for those that are written as pydantic's.
    filled = {key for key, p in offered.items() if isinstance(p.default, pydantic.fields.FieldInfo)}

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            valid = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise ValueError(explain(error)) from None
        keywords = {
            parameter.name: getattr(valid, key)
            for key, parameter in offered.items()
            if aliases[key] in arguments or key in filled
        }
        named = {
            parameter.name for parameter in parameters if parameter.kind < parameter.VAR_KEYWORD
        }
        extra = valid.model_extra or {}
        return keywords | {k: v for k, v in extra.items() if k not in fixed and k not in named}

    description = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
    read = {"name": name, "description": description, "schema": schema_of(model)}
    if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in parameters):
        read["function"] = _by_keyword(fn, [p for p in parameters if p.kind < p.KEYWORD_ONLY])
    return read | {"validate": validate}


def _parameters(fn: Callable[..., Any], inner: Any, name: str) -> list[Parameter]:
    """With their annotations evaluated. `*values` is a list, and `**Unpack[…]` is its keys."""
    try:
        given = list(inspect.signature(fn).parameters.values())
    except ValueError:
        raise TypeError(
            f"Python cannot tell the parameters of {name}. Wrap it in a function of your own."
        ) from None
    if given and given[0].name == "self" and inspect.isfunction(fn):
        raise TypeError(f"{fn.__qualname__} is a method. Give it from an object: thing.{name}.")
    if [(p.kind, p.annotation) for p in given] == [
        (Parameter.VAR_POSITIONAL, _EMPTY),
        (Parameter.VAR_KEYWORD, _EMPTY),
    ]:
        warnings.warn(
            f"The tool {name} takes only *args and **kwargs, so a model is told of no parameter. "
            "If it is decorated, the decorator needs functools.wraps.",
            stacklevel=2,
        )
        return given[1:]
    module = sys.modules.get(getattr(inner, "__module__", None) or "")
    scope = getattr(inspect.unwrap(inner), "__globals__", vars(module) if module else {})
    parameters: list[Parameter] = []
    for parameter in given:
        kind = _evaluated(parameter.annotation, scope)
        unpacks = typing.get_origin(kind) in (typing.Unpack, typing_extensions.Unpack)
        if unpacks and parameter.kind is Parameter.VAR_KEYWORD:
            parameters += _keys_of(typing.get_args(kind)[0])
        else:
            parameters.append(parameter.replace(annotation=kind))
    return parameters


def _keys_of(keywords: Any) -> Iterator[Parameter]:
    for key, kind in typing_extensions.get_type_hints(keywords).items():
        default = _EMPTY if key in keywords.__required_keys__ else None
        yield Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _evaluated(annotation: Any, scope: dict[str, Any]) -> Any:
    if annotation is _EMPTY:
        return _EMPTY
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    try:
        return typing.get_type_hints(holder, scope, include_extras=True)["it"]
    except (NameError, AttributeError):  # a name that was imported only for type checkers
        return Any
    except (SyntaxError, TypeError):  # words, as in `city: "where it is"`
        return Annotated[Any, annotation]


def _type_of(parameter: Parameter, documented: str | None) -> Any:
    if parameter.annotation is _EMPTY:
        kind: Any = _DOCUMENTED_TYPES.get(documented or "", Any)
        kind = kind | None if parameter.default is None and kind is not Any else kind
    else:
        kind = _for_pydantic(parameter.annotation, {})
    return list[kind] if parameter.kind is Parameter.VAR_POSITIONAL else kind


def _for_pydantic(kind: Any, twins: dict[Any, Any]) -> Any:
    """The same type, but for what pydantic would refuse or overlook, at any depth."""
    if typing_extensions.is_typeddict(kind):  # before Python 3.12 it refuses typing's own
        if kind not in twins:
            body = {"__doc__": kind.__doc__, "__module__": kind.__module__}
            bases = (typing_extensions.TypedDict,)
            twin: Any = types.new_class(kind.__name__, bases, {}, lambda it: it.update(body))
            twins[kind] = twin  # first, as its keys may refer to it
            twin.__total__, twin.__required_keys__ = kind.__total__, kind.__required_keys__
            twin.__pydantic_config__ = getattr(kind, "__pydantic_config__", {})
            scope = vars(sys.modules.get(kind.__module__, typing)) | {kind.__name__: kind}
            twin.__annotations__ = {
                key: _for_pydantic(_evaluated(each, scope), twins)
                for key, each in kind.__annotations__.items()
            }
        return twins[kind]
    origin, given = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        notes = (getattr(note, "documentation", note) for note in given[1:])
        annotations = (pydantic.Field(description=n) if isinstance(n, str) else n for n in notes)
        return Annotated[(_for_pydantic(given[0], twins), *annotations)]
    inner = tuple(_for_pydantic(each, twins) for each in given)
    if origin is None or all(map(operator.is_, inner, given)):
        return kind
    return (typing.Union if origin is types.UnionType else origin)[inner if inner[1:] else inner[0]]


def _field(parameter: Parameter, kind: Any, description: str | None) -> tuple[Any, Any]:
    # An alias lets a parameter be called `json` or `_x`, which a pydantic field cannot.
    options: dict[str, Any] = {"alias": parameter.name}
    if not re.fullmatch(r"\w{1,64}", parameter.name, re.ASCII):
        options["alias"] = legal_name(parameter.name)
        description = f"{parameter.name}: {description}" if description else parameter.name
    if description:
        options["description"] = description
    default = () if parameter.kind is Parameter.VAR_POSITIONAL else parameter.default
    return Annotated[kind, pydantic.Field(**options)], ... if default is _EMPTY else default


def _has_json_form(kind: Any, parameter: Parameter, tool_name: str) -> bool:
    if any(kind is plain for plain in (Any, *_DOCUMENTED_TYPES.values())):
        return True
    try:
        pydantic.TypeAdapter(kind).json_schema(schema_generator=_ForModels)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        cause = f"{getattr(kind, '__name__', kind)} has no JSON form. Take a name or a path instead"
        if error.code == "typed-dict-version":
            cause = "it holds a TypedDict. Import that from typing_extensions"
        words = (
            f"A model cannot supply {tool_name}'s parameter {parameter.name!r}: {cause}, "
            f"or bind it: functools.partial({tool_name}, {parameter.name}=…)."
        )
        if parameter.default is _EMPTY:
            raise TypeError(words) from None
        warnings.warn(f"{words} Until then it keeps its default.", stacklevel=2)
        return False
    return True


def _by_keyword(fn: Callable[..., Any], positional: list[Parameter]) -> Callable[..., Any]:
    def call(**keywords: Any) -> Any:
        values: list[Any] = []
        for parameter in positional:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                values += keywords.pop(parameter.name, ())
            else:
                values.append(keywords.pop(parameter.name, parameter.default))
        return fn(*values, **keywords)

    return call
