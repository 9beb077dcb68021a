"""Traces as OpenTelemetry spans, under its conventions for generative AI."""

import atexit
import json
import threading
from typing import Any

from ..errors import SetupError
from .records import TraceEvent
from .spans import Span, SpanTree

# Runs that wait for an answer. Beyond this many, the oldest is exported as it stands.
MAX_OPEN_RUNS = 1_000
# Where the conventions have another name for a provider.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "google": "gcp.vertex_ai",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}

_FINISH_REASONS = {"max_tokens_exceeded": "length", "filtered": "content_filter"}


class OpenTelemetrySink:
    """Exports each run when it ends, as `invoke_agent`, `chat` and `execute_tool` spans.

    It needs `pip install "aisuite-nb[otel]"`.

    Args:
        tracer_provider: An OpenTelemetry TracerProvider. By default the global one.
        capture_content: Also export prompts, answers, arguments, results and errors' messages.

    Example:
        >>> import aisuite_nb as ai
        >>> from opentelemetry.sdk.trace import TracerProvider
        >>> sink = ai.tracing.OpenTelemetrySink(TracerProvider())
        >>> agent = ai.Agent(name="support", model="mock:echo")
        >>> ai.Runner.run_sync(agent, "Hello", trace_sinks=[sink]).status
        'completed'
    """

    def __init__(self, tracer_provider: Any = None, *, capture_content: bool = False) -> None:
        try:
            from opentelemetry import trace
        except ImportError:
            raise SetupError(
                'OpenTelemetrySink needs OpenTelemetry: pip install "aisuite-nb[otel]".'
            ) from None
        self.capture_content = capture_content
        self._tracer = trace.get_tracer("aisuite_nb", tracer_provider=tracer_provider)
        self._tree = SpanTree()
        self._lock = threading.Lock()

    def emit(self, event: TraceEvent) -> None:
        """Take in one event, and export its run if that has ended."""
        with self._lock:
            tree = self._tree
            if not tree.roots:
                atexit.register(self.flush)
            tree.add(event.to_dict())
            if event.event_type in ("run.completed", "run.failed") and event.trace_id in tree.roots:
                self._export_run(event.trace_id)
            elif len(tree.roots) > MAX_OPEN_RUNS:
                self._export_run(next(iter(tree.roots)))

    def flush(self) -> None:
        """Export the runs that have not ended, such as paused ones. Python's exit does so too."""
        with self._lock:
            for trace_id in list(self._tree.roots):
                self._export_run(trace_id)

    def _export_run(self, trace_id: str) -> None:
        run = self._tree.remove(trace_id)
        if not self._tree.roots:
            atexit.unregister(self.flush)
        self._export(run, None)

    def _export(self, span: Span, context: Any) -> None:
        from opentelemetry import trace

        name, attributes = _describe(span)
        if self.capture_content:
            attributes |= _content(span)
        failed = span.status in ("failed", "denied")
        if failed:
            attributes["error.type"] = span.data.get("error_type") or span.status
        made = self._tracer.start_span(
            name,
            context,
            trace.SpanKind.CLIENT if span.kind == "model" else trace.SpanKind.INTERNAL,
            {key: value for key, value in attributes.items() if value is not None},
            start_time=round(span.start * 1e3) * 1_000_000,
        )
        if failed:
            message = str(span.data.get("error") or "") if self.capture_content else None
            made.set_status(trace.StatusCode.ERROR, message)
        for child in span.children:
            self._export(child, trace.set_span_in_context(made))
        made.end(round(span.end * 1e3) * 1_000_000)


def _describe(span: Span) -> tuple[str, dict[str, Any]]:
    data = span.data
    if span.kind == "wait":
        return f"wait_for_answer {span.name}", {}
    if span.kind == "tool":
        return f"execute_tool {span.name}", {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": data.get("tool_call_id"),
            "aisuite_nb.decided_by": data.get("by"),
        }
    provider, _, model = str(data.get("model") or "").partition(":")
    attributes: dict[str, Any] = {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) or None,
        "gen_ai.request.model": model or None,
    }
    if span.kind == "run":  # its tokens are on its calls, where they are counted once
        return f"invoke_agent {span.name}", attributes | {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": span.name,
            "gen_ai.conversation.id": data.get("group_id"),
            "aisuite_nb.trace_id": data["trace_id"],
            "aisuite_nb.run_name": data.get("run_name"),
            "aisuite_nb.status": span.status,
        }
    if reason := (data.get("response") or {}).get("finish_reason"):
        attributes["gen_ai.response.finish_reasons"] = [reason]
    if (usage := span.usage).total_tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_input_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_input_tokens,
        }
    return f"chat {model}", attributes | {"gen_ai.operation.name": "chat"}


def _content(span: Span) -> dict[str, Any]:
    def message(role: str, text: Any, **more: Any) -> str | None:
        parts = [{"type": "text", "content": text}]
        return _json([{"role": role, "parts": parts, **more}]) if isinstance(text, str) else None

    data = span.data
    if span.kind == "tool":
        arguments = _json(data["arguments"]) if "arguments" in data else None
        return {
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": data.get("result_preview"),
        }
    if span.kind != "run":
        return {}
    finish = _FINISH_REASONS.get(span.status, "stop")
    answer = message("assistant", data.get("final_output"), finish_reason=finish)
    return {
        "gen_ai.input.messages": message("user", data.get("input")),
        "gen_ai.output.messages": answer,
    }


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
