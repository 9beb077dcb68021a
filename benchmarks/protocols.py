"""The other four protocols, each against a floor of its own.

Each class here is one protocol: what its scripted server answers, and the least that a client must
do with that. As a script, this takes one measurement: `PEER PROTOCOL SCENARIO URL`.
"""

import asyncio
import json
import os
import struct
import subprocess
import sys
import threading
import time
import zlib
from collections import Counter
from http.server import ThreadingHTTPServer
from statistics import median

from .server import Handler

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
SIGNATURE = "c2ln" * 75
# The words, and the steps with and without signed thinking, that one measurement runs through.
SCENARIOS = {"cold": 5, "stream": 20_000, "loop": 200, "thinking": 200}


class Anthropic:
    model = "anthropic:claude-sonnet-4-6"
    usage = {"input_tokens": 10, "output_tokens": 10}  # noqa: RUF012

    def whole(self, step, thinks):
        thought = {"type": "thinking", "thinking": "Next.", "signature": SIGNATURE}
        call = {"type": "tool_use", "id": f"call_{step}", "name": "step", "input": {"n": step}}
        calling = [thought, call] if thinks else [call]
        blocks = [{"type": "text", "text": ""}] if step is None else calling
        return {"content": blocks, "stop_reason": "end_turn", "usage": self.usage}

    def events(self, whole, words):
        yield {"type": "message_start", "message": {"usage": self.usage}}
        for index, block in enumerate(whole["content"]):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            delta = {"type": "text_delta", "text": "word "}
            yield from [{"type": "content_block_delta", "index": index, "delta": delta}] * words
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": self.usage}
        yield {"type": "message_stop"}

    def request(self, history, stream):
        history[:] = history or [{"role": "user", "content": "go"}]
        tools = [{"name": "step", "input_schema": SCHEMA}]
        return "/messages", {
            "max_tokens": 99,
            "tools": tools,
            "messages": history,
            "stream": stream,
        }

    def text(self, event):
        return event.get("delta", {}).get("text", "")

    def arguments(self, whole):
        return whole["content"][-1].get("input")

    def turn(self, whole, output):
        id = whole["content"][-1]["id"]
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        said = {"role": "assistant", "content": whole["content"]}
        return [said, {"role": "user", "content": [result]}]


class Responses:
    model = "openai:gpt-5.6"

    def whole(self, step, thinks):
        thought = {"type": "reasoning", "summary": [], "encrypted_content": SIGNATURE}
        call = {"type": "function_call", "call_id": f"call_{step}", "name": "step"}
        call["arguments"] = json.dumps({"n": step})
        calling = [thought, call] if thinks else [call]
        items = [{"type": "message", "content": []}] if step is None else calling
        usage = {"input_tokens": 10, "output_tokens": 10}
        return {"status": "completed", "output": items, "usage": usage}

    def events(self, whole, words):
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index}
            yield {"type": "response.output_item.added", "item": item, **at}
            yield from [{"type": "response.output_text.delta", "delta": "word ", **at}] * words
            yield {"type": "response.output_item.done", "item": item, **at}
        yield {"type": "response.completed", "response": whole}

    def request(self, history, stream):
        history[:] = history or [{"role": "user", "content": "go"}]
        tools = [{"type": "function", "name": "step", "parameters": SCHEMA}]
        return "/responses", {"tools": tools, "input": history, "stream": stream}

    def text(self, event):
        return event.get("delta", "")

    def arguments(self, whole):
        return json.loads(whole["output"][-1].get("arguments", "null"))

    def turn(self, whole, output):
        id = whole["output"][-1]["call_id"]
        return [*whole["output"], {"type": "function_call_output", "call_id": id, "output": output}]


class Gemini:
    model = "gemini:gemini-3-pro-preview"
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 10}  # noqa: RUF012

    def chunk(self, part, **more):
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        return {"candidates": [candidate], "usageMetadata": self.usage}

    def whole(self, step, thinks):
        call = {"functionCall": {"name": "step", "args": {"n": step}}}
        call |= {"thoughtSignature": SIGNATURE} if thinks else {}
        return self.chunk({"text": ""} if step is None else call, finishReason="STOP")

    def events(self, whole, words):
        return [*[self.chunk({"text": "word "})] * words, whole]

    def request(self, history, stream):
        history[:] = history or [{"role": "user", "parts": [{"text": "go"}]}]
        tools = [{"functionDeclarations": [{"name": "step", "parametersJsonSchema": SCHEMA}]}]
        path = "/m:streamGenerateContent" if stream else "/m:generateContent"
        return path, {"tools": tools, "contents": history}

    def text(self, event):
        return event["candidates"][0]["content"]["parts"][0].get("text", "")

    def arguments(self, whole):
        return whole["candidates"][0]["content"]["parts"][0].get("functionCall", {}).get("args")

    def turn(self, whole, output):
        result = {"functionResponse": {"name": "step", "response": {"output": output}}}
        return [whole["candidates"][0]["content"], {"role": "user", "parts": [result]}]


class Bedrock:
    model = "aws:us.anthropic.claude-sonnet-4-6"

    def whole(self, step, thinks):
        thought = {"reasoningContent": {"reasoningText": {"text": "Next.", "signature": SIGNATURE}}}
        call = {"toolUse": {"toolUseId": f"call_{step}", "name": "step", "input": {"n": step}}}
        calling = [thought, call] if thinks else [call]
        blocks = [{"text": ""}] if step is None else calling
        message = {"role": "assistant", "content": blocks}
        usage = {"inputTokens": 10, "outputTokens": 10}
        return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}

    def events(self, whole, words):
        for index, block in enumerate(whole["output"]["message"]["content"]):
            at, deltas = {"contentBlockIndex": index}, [{"text": "word "}] * words
            if call := block.get("toolUse"):
                yield {"contentBlockStart": {"start": block, **at}}
                deltas = [{"toolUse": {"input": json.dumps(call["input"])}}]
            elif thought := block.get("reasoningContent"):
                deltas = [{"reasoningContent": thought["reasoningText"]}]
            yield from ({"contentBlockDelta": {"delta": delta, **at}} for delta in deltas)
        yield {"messageStop": {"stopReason": "end_turn"}}
        yield {"metadata": {"usage": whole["usage"]}}

    def request(self, history, stream):
        history[:] = history or [{"role": "user", "content": [{"text": "go"}]}]
        tools = [{"toolSpec": {"name": "step", "inputSchema": {"json": SCHEMA}}}]
        path = "/converse-stream" if stream else "/converse"
        return path, {"toolConfig": {"tools": tools}, "messages": history}

    def text(self, event):
        return event.get("delta", {}).get("text", "")

    def arguments(self, whole):
        return whole["output"]["message"]["content"][-1].get("toolUse", {}).get("input")

    def turn(self, whole, output):
        said = whole["output"]["message"]
        id = said["content"][-1]["toolUse"]["toolUseId"]
        result = {"toolResult": {"toolUseId": id, "content": [{"text": output}]}}
        return [said, {"role": "user", "content": [result]}]


PROTOCOLS = {kind.__name__.lower(): kind() for kind in (Anthropic, Responses, Gemini, Bedrock)}


def binary_frame(event):
    ((kind, payload),) = event.items()
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    head = b"".join(
        b"%c%s\x07%s%s" % (len(name), name.encode(), len(value).to_bytes(2), value.encode())
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    data = struct.pack(">II", 16 + len(head) + len(body), len(head))
    data += zlib.crc32(data).to_bytes(4) + head + body
    return data + zlib.crc32(data).to_bytes(4)


class ProtocolHandler(Handler):
    """The base URL picks the script: /PROTOCOL/SCENARIO/N/RUN."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _, api, scenario, n, run, *_ = self.path.split("/")
        turn, loops = self.server.turns[run], scenario in ("loop", "thinking")
        self.server.turns[run] += 1
        whole = PROTOCOLS[api].whole(
            turn if loops and turn < int(n) else None, scenario == "thinking"
        )
        if not (request.get("stream") or "stream" in self.path.rpartition("/")[2]):
            body = json.dumps(whole).encode()
            self.begin({"Content-Type": "application/json", "Content-Length": len(body)})
            self.wfile.write(body)
            return
        events = PROTOCOLS[api].events(whole, 0 if loops else int(n))
        if api == "bedrock":
            kind, chunks = "application/vnd.amazon.eventstream", map(binary_frame, events)
        else:
            kind, chunks = (
                "text/event-stream",
                (f"data: {json.dumps(e)}\n\n".encode() for e in events),
            )
        self.begin({"Content-Type": kind, "Transfer-Encoding": "chunked"})
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in [*chunks, b""]))


def floor(api, url, step):
    """httpx and json.loads, on a history that is kept in the protocol's own form."""
    import httpx

    protocol, client, history = PROTOCOLS[api], httpx.AsyncClient(base_url=url, timeout=120), []

    async def payloads(response):
        buffer = b""
        if api == "bedrock":
            async for chunk in response.aiter_bytes():
                buffer += chunk
                while len(buffer) >= 8 and len(buffer) >= (size := int.from_bytes(buffer[:4])):
                    yield buffer[12 + int.from_bytes(buffer[4:8]) : size - 4].decode()
                    buffer = buffer[size:]
        else:
            async for line in response.aiter_lines():
                if line.startswith("data: "):
                    yield line[6:]

    async def ask():
        path, body = protocol.request(history, stream=not step)
        if not step:
            async with client.stream("POST", path, json=body) as response:
                return "".join([protocol.text(json.loads(p)) async for p in payloads(response)])
        while True:
            whole = json.loads((await client.post(path, json=body)).content)
            if not (arguments := protocol.arguments(whole)):
                return ""
            history.extend(protocol.turn(whole, await asyncio.to_thread(step, **arguments)))

    return ask


def ours(api, url, step):
    import aisuite_nb as ai

    model = PROTOCOLS[api].model
    client = ai.Client({model.partition(":")[0]: {"base_url": url, "api_key": "none", "api": api}})
    agent = ai.Agent(name="bench", model=model, tools=[step] if step else [])
    thread = ai.Thread(agent, client=client, max_turns=1000)

    async def ask():
        if step:
            return str(await thread.reply("go"))
        events = thread.reply_stream("go")
        return "".join([e.delta async for e in events if e.type == "TEXT_BLOCK_DELTA"])

    return ask


async def measure(peer, api, scenario, url):
    """Seconds of CPU: since the process began if `cold`, and else for each word or step."""
    ran, loops = [], scenario in ("loop", "thinking")

    def step(n: int) -> str:
        """Do step number n."""
        ran.append(n)
        return f"result-{n}"

    for n in [SCENARIOS["cold"]] if scenario == "cold" else [2, SCENARIOS[scenario]]:
        base = f"{url}/{api}/{scenario}/{n}/{os.urandom(6).hex()}"
        ask = globals()[peer](api, base, step if loops else None)
        ran.clear()
        start = time.process_time()
        text = await ask()
        assert len(ran if loops else text.split()) == n
    return time.process_time() if scenario == "cold" else (time.process_time() - start) / n


def report(rounds):
    server = ThreadingHTTPServer(("127.0.0.1", 0), ProtocolHandler)
    server.turns = Counter()
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def run(*what):
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            *what,
            f"http://127.0.0.1:{server.server_port}",
        ]
        return float(subprocess.check_output(command))

    print("| | Import and first reply | Per streamed token | Per tool turn | With thinking |")
    print("|---|---|---|---|---|")
    for api, protocol in PROTOCOLS.items():
        ratios = [
            median(run("ours", api, each) / run("floor", api, each) for _ in range(rounds))
            for each in SCENARIOS
        ]
        cells = " | ".join(f"{ratio:.1f}×" for ratio in ratios)
        print(f"| {type(protocol).__name__} | {cells} |", flush=True)
    server.shutdown()


if __name__ == "__main__":
    print(asyncio.run(measure(*sys.argv[1:])))
