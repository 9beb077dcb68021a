"""`--dry-run`: the loop runs on a fork, up to the moment at which it would call the model."""

from collections.abc import AsyncIterator
from typing import Any

from IPython.display import display

from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...core.messages import Message
from ..reports.capture import Capture
from ..reports.request import request_report
from .job import Job
from .shelf import NotebookThread


class _NotSentError(Exception):
    pass


class _SendNothing(MiddlewareBase):
    def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        raise _NotSentError


def show_requests(job: Job, thread: NotebookThread, messages: list[Message]) -> None:
    for model in job.models:
        capture = Capture()
        twin = job.equip(thread.fork(), [capture, _SendNothing()], model)
        twin.trace_sinks = ()
        try:
            twin.reply_sync(messages, structured_schema=job.schema)
        except Exception:  # a pipeline takes the refusal for its agent's failure
            if not capture.exchanges:
                raise
        for first in list(capture.exchanges)[:1]:
            request = first.model, first.messages, first.tools, first.settings
            display(request_report(*request, twin.client.redact))
    print("Nothing was sent.")
