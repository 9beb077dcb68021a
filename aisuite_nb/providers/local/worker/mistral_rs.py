"""The engine for folders that we cannot convert. It quantises at every load, and is slower."""

import os
from typing import Any

from . import Line, Send


class MistralRs:
    def __init__(self, path: str, quantize: str | None, threads: int | None) -> None:
        if threads:
            os.environ["RAYON_NUM_THREADS"] = str(threads)
        from mistralrs import Runner, Which

        which: Any = Which.Plain(model_id=path)
        self.runner: Any = Runner(which, in_situ_quant=quantize, token_source="none")

    def chat(self, send: Send, fields: Line) -> None:
        from mistralrs import ChatCompletionRequest, ToolChoice

        if "tool_schemas" in fields:
            fields["tool_choice"] = ToolChoice.Auto
        if "grammar" in fields:
            fields["grammar_type"] = "lark"
        request = ChatCompletionRequest(model="default", stream=True, **fields)
        try:
            for chunk in self.runner.send_chat_completion_request(request):
                choice, usage = chunk.choices[0], chunk.usage
                calls = [call.function for call in choice.delta.tool_calls or ()]
                line = {
                    "text": choice.delta.content,
                    "thinking": choice.delta.reasoning_content,
                    "calls": [(call.name, call.arguments) for call in calls],
                    "finish": choice.finish_reason,
                    "usage": usage and (usage.prompt_tokens, usage.completion_tokens),
                }
                if send(line):
                    return  # dropping the iterator is what stops the engine
        except ValueError as error:
            if "sequence length is greater" in str(error):
                raise OverflowError(str(error)) from None
            raise
