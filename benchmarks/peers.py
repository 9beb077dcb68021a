"""Each runtime behind one signature: `peer(url, tools, stream, folder)` gives `async ask(prompt)`,
which returns the answer's text. With a `folder`, the thread is stored there.

Imports are local, so that a cold start pays for its own runtime alone.
"""

import json
import os

MODEL, KEY, THREAD, MAX_TURNS = "bench", "not-a-key", "thread", 1000


def floor(url, tools, stream, folder):
    """The least that an agent can do: httpx and json.loads, with no checks and no events."""
    import asyncio

    import httpx

    client = httpx.AsyncClient(base_url=url, timeout=120)
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    specs = [{"type": "function", "function": {"name": "step", "parameters": schema}}]
    messages = []

    async def complete():
        body = {"model": MODEL, "messages": messages} | ({"tools": specs} if tools else {})
        if not stream:
            response = await client.post("/chat/completions", json=body)
            return json.loads(response.content)["choices"][0]["message"]
        parts = []
        async with client.stream("POST", "/chat/completions", json=body | {"stream": True}) as sent:
            async for line in sent.aiter_lines():
                if line.startswith("data: {") and (choices := json.loads(line[6:])["choices"]):
                    parts.append(choices[0]["delta"].get("content") or "")
        return {"role": "assistant", "content": "".join(parts)}

    async def ask(prompt):
        saved = len(messages)
        messages.append({"role": "user", "content": prompt})
        messages.append(await complete())
        while calls := messages[-1].get("tool_calls"):
            for call in calls:
                arguments = json.loads(call["function"]["arguments"])
                output = await asyncio.to_thread(tools[0], **arguments)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
            messages.append(await complete())
        if folder:
            with open(f"{folder}/thread.jsonl", "a") as file:
                file.writelines(json.dumps(message) + "\n" for message in messages[saved:])
                file.flush()
                os.fsync(file.fileno())
        return messages[-1]["content"]

    return ask


def aisuite_nb(url, tools, stream, folder):
    import aisuite_nb as ai

    client = ai.Client({"openai": {"base_url": url, "api_key": KEY}})
    agent = ai.Agent(name="bench", model=f"openai:{MODEL}", tools=tools)
    store = folder and ai.FileStateStore(folder)
    thread = ai.Thread(agent, THREAD, state_store=store, client=client, max_turns=MAX_TURNS)

    async def ask(prompt):
        if not stream:
            return str(await thread.reply(prompt))
        events = thread.reply_stream(prompt)
        return "".join([e.delta async for e in events if e.type == "TEXT_BLOCK_DELTA"])

    return ask


def aisuite(url, tools, stream, folder):
    import aisuite as ai

    client = ai.Client({"openai": {"base_url": url, "api_key": KEY}})
    agent = ai.Agent(name="bench", model=f"openai:{MODEL}", tools=tools)
    options = {"client": client, "max_turns": MAX_TURNS}
    if folder:
        options |= {"state_store": ai.FileStateStore(folder), "thread_id": THREAD}
        options["state_store"].save_state(THREAD, ai.RunState(agent_name="bench", messages=[]))

    async def ask(prompt):
        if not stream:
            run = ai.Runner.continue_run if folder else ai.Runner.run
            return (await run(agent, prompt, **options)).final_output
        messages = [{"role": "user", "content": prompt}]  # its Runner does not stream
        chunks = await client.chat.completions.acreate(agent.model, messages, stream=True)
        return "".join([c.choices[0].delta.content or "" async for c in chunks if c.choices])

    return ask


def chatlas(url, tools, stream, folder):
    from chatlas import ChatOpenAICompletions

    chat = ChatOpenAICompletions(base_url=url, model=MODEL, api_key=KEY)
    for tool in tools:
        chat.register_tool(tool)

    async def ask(prompt):
        if stream:
            return "".join([part async for part in await chat.stream_async(prompt)])
        await chat.chat_async(prompt, echo="none", stream=False)
        return chat.get_last_turn().text

    return ask


def pydantic_ai(url, tools, stream, folder):
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=KEY))
    agent, limits = Agent(model, tools=tools), UsageLimits(request_limit=MAX_TURNS)

    async def follow(context, events):
        async for _ in events:
            pass

    async def ask(prompt):
        handler = follow if stream else None
        return (await agent.run(prompt, usage_limits=limits, event_stream_handler=handler)).output

    return ask


def openai_agents(url, tools, stream, folder):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=KEY))
    agent = Agent(name="bench", model=model, tools=[function_tool(tool) for tool in tools])
    session = folder and SQLiteSession(THREAD, f"{folder}/thread.db")

    async def ask(prompt):
        if not stream:
            run = await Runner.run(agent, prompt, session=session, max_turns=MAX_TURNS)
            return run.final_output
        run = Runner.run_streamed(agent, prompt)
        async for _ in run.stream_events():
            pass
        return run.final_output

    return ask


def agentscope(url, tools, stream, folder):
    from agentscope.agent import Agent, ReActConfig
    from agentscope.credential import OpenAICredential
    from agentscope.message import UserMsg
    from agentscope.model import OpenAIChatModel
    from agentscope.permission import PermissionBehavior, PermissionDecision
    from agentscope.tool import FunctionTool, Toolkit

    allow = PermissionDecision(behavior=PermissionBehavior.ALLOW, message="benchmark")
    toolkit = Toolkit(tools=[FunctionTool(tool, permission=allow) for tool in tools])
    model = OpenAIChatModel(OpenAICredential(api_key=KEY, base_url=url), MODEL, stream=stream)
    agent = Agent("bench", "", model, toolkit, react_config=ReActConfig(max_iters=MAX_TURNS))

    async def ask(prompt):
        async for last in agent.reply_stream(UserMsg("user", prompt), yield_final_msg=True):  # noqa: B007
            pass
        return last.get_text_content()

    return ask
