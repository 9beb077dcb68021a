"""Tools for a loop that you write yourself."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from ..core.bridge import run_blocking
from ..core.completion import field_of
from ..core.text import json_preview
from ..gate.decide import as_validated
from ..gate.output import to_json
from ..gate.result import PREVIEW_CHARS
from ..permissions.policies import ToolPolicy, ToolPolicyContext, ToolPolicyDecision, consult
from ..tools.tool import Arguments, Tool, as_tool, flatten_tools, repair_arguments

__all__ = ["Tools"]


class Tools:
    """Functions to offer a model, and to run when it calls them.

    Unlike an agent, this raises: ValueError for an unknown tool or bad arguments, and whatever a
    function raises. It asks no permissions, only the policy that you give it.

    Args:
        tools: Functions, or lists of them.

    Example:
        >>> import aisuite_nb as ai
        >>> def add(a: int, b: int) -> int:
        ...     return a + b
        >>> tools = ai.Tools([add])
        >>> model = ai.mock.script("sums", [ai.mock.call("add", a=2, b=3)]).model
        >>> response = ai.Client().chat.completions.create(model, "2 + 3?", tools=tools.tools())
        >>> tools.execute(response.choices[0].message.tool_calls)
        [5]
    """

    def __init__(self, tools: Iterable[Any] | None = None) -> None:
        self._tools: dict[str, Tool] = {}
        for each in flatten_tools(list(tools or ())):
            self._add_tool(each)
        self.last_policy_events: list[dict[str, Any]] = []
        self.last_tool_events: list[dict[str, Any]] = []

    def _add_tool(self, func: Callable[..., Any], param_model: Any = None) -> None:
        """Add a function. A pydantic `param_model` takes the place of its signature."""
        made = as_tool(func)
        if "schema" in getattr(
            func, "__tool__", {}
        ):  # an MCP tool or agent has a form for the loop
            made = replace(made, function=func)
        if param_model is not None:
            from ..tools.signature import schema_of

            def validate(arguments: Arguments) -> Arguments:
                return dict(param_model.model_validate(arguments))

            made = replace(made, schema=schema_of(param_model), validate=validate)
        self._tools[made.name] = made

    def tools(self, format: str = "openai") -> list[dict[str, Any]]:
        """The list to give as `tools=`, to any provider."""
        if format != "openai":
            raise ValueError("The only format is 'openai'. The client converts it for the others.")
        return [tool.spec for tool in self._tools.values()]

    def execute(self, tool_calls: Any) -> list[Any]:
        """Run one call or a list of them, and give what the functions returned."""
        return self.execute_tool(tool_calls)[0]

    def execute_tool(
        self,
        tool_calls: Any,
        tool_policy: ToolPolicy | None = None,
        tool_policy_context: Mapping[str, Any] | None = None,
    ) -> tuple[list[Any], list[dict[str, Any]]]:
        """As `execute`, and also give the tool messages to send back.

        `last_tool_events` and `last_policy_events` then tell what happened.
        """
        self.last_policy_events, self.last_tool_events = [], []
        results, messages = [], []
        for call in tool_calls if isinstance(tool_calls, list | tuple) else [tool_calls]:
            id, function = field_of(call, "id"), field_of(call, "function")
            tool, arguments, keywords = self._prepare(function)
            about = {"tool_name": tool.name, "tool_call_id": id}
            decision = self._decide(tool, arguments, keywords, tool_policy, tool_policy_context)
            event = {"type": "tool_call", **about, "arguments": arguments, **vars(decision)}
            self.last_tool_events.append(event)
            if decision.allowed:
                result = self._run(tool, keywords, about)
            else:
                result = {"error": "Tool call denied by policy", "reason": decision.reason}
            results.append(result)
            messages.append(_tool_message(id, tool.name, result))
        return results, messages

    def results_to_messages(
        self, results: Iterable[Mapping[str, Any]], message: Any
    ) -> list[dict[str, Any]]:
        """Tool messages for those `results` that answer a call of `message`.

        Each result is a dict of `tool_call_id`, `name` and `content`.
        """
        ids = {field_of(call, "id") for call in field_of(message, "tool_calls") or ()}
        answers = (result for result in results if result["tool_call_id"] in ids)
        return [_tool_message(r["tool_call_id"], r["name"], r["content"]) for r in answers]

    def _prepare(self, function: Any) -> tuple[Tool, Arguments, Arguments]:
        name, given = field_of(function, "name"), field_of(function, "arguments") or {}
        if name not in self._tools:
            raise ValueError(f"Tool {name!r} is not registered. There are: {list(self._tools)}.")
        tool = self._tools[name]
        try:
            text = given if isinstance(given, str) else json.dumps(given)
            arguments = json.loads(repair_arguments(tool, text))
            if not isinstance(arguments, dict):
                raise ValueError("they must be one JSON object")
            return tool, arguments, tool.validate(dict(arguments))
        except ValueError as error:
            raise ValueError(f"Invalid arguments for {name}: {error}") from None

    def _decide(
        self,
        tool: Tool,
        arguments: Arguments,
        keywords: Arguments,
        policy: ToolPolicy | None,
        given: Mapping[str, Any] | None,
    ) -> ToolPolicyDecision:
        if policy is None:
            return ToolPolicyDecision(True)
        judged = as_validated(arguments, keywords)
        context = ToolPolicyContext("", tool.name, judged, tool_metadata=tool.metadata)
        decision = run_blocking(consult(policy, replace(context, **given or {})))
        event = {"tool_name": tool.name, **vars(decision), "tool_metadata": asdict(tool.metadata)}
        self.last_policy_events.append(event)
        return decision

    def _run(self, tool: Tool, keywords: Arguments, about: dict[str, Any]) -> Any:
        self.last_tool_events.append(event := {"type": "tool_result", **about})
        try:
            result = _call(tool, keywords)
        except Exception as error:
            event |= {"status": "failed", "error": str(error), "error_type": type(error).__name__}
            raise
        preview = json_preview(to_json(result), PREVIEW_CHARS)
        event |= {"status": "success", "result_preview": preview}
        return result


def _call(tool: Tool, keywords: Arguments) -> Any:
    result = tool.function(**keywords)
    if inspect.iscoroutine(result):
        return run_blocking(result)
    return list(result) if inspect.isgenerator(result) else result


def _tool_message(id: str, name: str, result: Any) -> dict[str, Any]:
    return {"role": "tool", "name": name, "content": to_json(result), "tool_call_id": id}
