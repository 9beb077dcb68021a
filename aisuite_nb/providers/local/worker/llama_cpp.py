"""The engine for GGUF files. It uses a GPU if the installed wheel finds one."""

import secrets

import xllamacpp

from . import Line, Send

# Tokens of a prompt that a processor reads between two chances to stop. More is no faster.
CPU_BATCH = 64
# Megabytes for prompts that are not the latest, so that two threads can take turns.
PROMPT_CACHE = 400


def has_gpu() -> bool:
    return any("GPU" in device["type"].name for device in xllamacpp.get_device_info())


class LlamaCpp:
    def __init__(self, path: str, window: int, threads: int | None) -> None:
        params = xllamacpp.CommonParams()
        params.model.path, params.n_ctx, params.n_parallel = path, window, 1
        params.cache_ram_mib, params.verbosity, params.warmup = PROMPT_CACHE, 1, False
        # The server always listens on loopback too, where a machine's other users could reach it.
        params.api_keys, params.ui = [secrets.token_hex()], False
        if threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        if not has_gpu():
            params.n_batch = params.n_ubatch = CPU_BATCH
            params.fit_params = False
            # Weights are rearranged for the processor, so a mapped file would be a second copy.
            params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
        self.server = xllamacpp.Server(params)

    def chat(self, send: Send, fields: Line) -> None:
        fields["chat_template_kwargs"] = {"enable_thinking": fields.pop("enable_thinking")}
        if "repetition_penalty" in fields:
            fields["repeat_penalty"] = fields.pop("repetition_penalty")
        if "grammar" in fields:
            fields["grammar"] = "%llguidance {}\n" + fields["grammar"]
        ending: Line = {}

        def take(chunk: Line) -> bool:
            ending.update({key: chunk[key] for key in ("error", "usage") if key in chunk})
            if progress := chunk.get("prompt_progress"):
                cached = progress["cache"]
                return send({"read": (progress["processed"] - cached, progress["total"] - cached)})
            for choice in chunk.get("choices", ()):
                ending["finish"], delta = choice["finish_reason"], choice["delta"]
                line = {"text": delta.get("content"), "thinking": delta.get("reasoning_content")}
                return send(line)
            return False

        stream = {"stream": True, "stream_options": {"include_usage": True}}
        self.server.handle_chat_completions(fields | stream | {"return_progress": True}, take)
        if error := ending.get("error"):
            too_long = error["type"] == "exceed_context_size_error"
            raise (OverflowError if too_long else ValueError)(error["message"])
        if usage := ending.get("usage"):
            tokens = usage["prompt_tokens"], usage["completion_tokens"]
            send({"finish": ending["finish"], "usage": tokens})
