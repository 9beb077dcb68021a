"""A tool's schema and validator, from a function's annotations and docstring."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

_DOCUMENTED_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
_EMPTY = inspect.Parameter.empty


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names, and cost tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def emit_warning(self, kind: Any, detail: str) -> None:
        pass  # a default with no JSON form is simply left out


def schema_of(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_Untitled)
    schema.pop("title", None)
    return schema


def explain(error: pydantic.ValidationError) -> str:
    """What is wrong, in one line that a model can act on."""
    problems = [(".".join(map(str, e["loc"])), e["msg"]) for e in error.errors()[:10]]
    return "; ".join(f"{where}: {what}" if where else what for where, what in problems)


def read_signature(fn: Callable[..., Any]) -> dict[str, Any]:
    """The fields of a Tool. Raises TypeError if a required parameter has no JSON form."""
    inner = fn
    while isinstance(inner, functools.partial):
        inner = inner.func
    name = getattr(inner, "__name__", type(inner).__name__)
    doc = docstring_parser.parse(inspect.getdoc(inner) or "")
    documented = {param.arg_name: param for param in doc.params}
    parameters = inspect.signature(fn).parameters.values()
    fixed = getattr(fn, "keywords", {})  # what a partial has bound is not the model's to change

    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        about = documented.get(parameter.name)
        kind = _type_of(parameter, inner, about.type_name if about else None)
        if parameter.name in fixed or not _has_json_form(kind, parameter, name):
            continue
        described = {"description": about.description} if about and about.description else {}
        given = parameter.default
        field: Any = pydantic.Field(alias=parameter.name, **described)  # type: ignore[call-overload]
        # Aliases let a parameter be called `json` or `_x`, which a pydantic field cannot.
        fields[f"p{index}"] = (typing.Annotated[kind, field], ... if given is _EMPTY else given)

    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters)
    config = pydantic.ConfigDict(extra="allow" if open_ended else "forbid")
    model = pydantic.create_model(name, __config__=config, **fields)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            valid = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            raise ValueError(explain(error)) from None
        keywords = {
            str(info.alias): getattr(valid, key)
            for key, info in model.model_fields.items()
            if info.alias in arguments or isinstance(fields[key][1], pydantic.fields.FieldInfo)
        }
        return keywords | {k: v for k, v in (valid.model_extra or {}).items() if k not in fixed}

    description = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
    read = {"name": name, "description": description, "schema": schema_of(model)}
    positional = [p for p in parameters if p.kind is p.POSITIONAL_ONLY]
    if positional:
        read["function"] = _by_keyword(fn, positional)
    return read | {"validate": validate}


def _type_of(parameter: inspect.Parameter, fn: Any, documented: str | None) -> Any:
    if parameter.annotation is _EMPTY:
        kind = _DOCUMENTED_TYPES.get(documented or "", Any)
        return kind | None if parameter.default is None and kind is not Any else kind
    holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
    scope = getattr(inspect.unwrap(fn), "__globals__", {})
    try:
        return typing.get_type_hints(holder, scope, include_extras=True)["it"]
    except NameError:  # a name that was imported only for type checkers
        return Any


def _has_json_form(kind: Any, parameter: inspect.Parameter, tool_name: str) -> bool:
    try:
        pydantic.TypeAdapter(kind).json_schema()
    except pydantic.PydanticUserError:
        if parameter.default is not _EMPTY:
            return False
        raise TypeError(
            f"A model cannot supply {tool_name}'s parameter {parameter.name!r}: "
            f"{getattr(kind, '__name__', kind)} has no JSON form. Take a name or a path instead, "
            f"or bind it: functools.partial({tool_name}, {parameter.name}=…)."
        ) from None
    return True


def _by_keyword(fn: Callable[..., Any], positional: list[inspect.Parameter]) -> Callable[..., Any]:
    def call(**keywords: Any) -> Any:
        return fn(*[keywords.pop(p.name, p.default) for p in positional], **keywords)

    return call
