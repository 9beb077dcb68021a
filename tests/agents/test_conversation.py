import pytest

import aisuite_nb as ai
from aisuite_nb.agents.conversation import Conversation
from aisuite_nb.errors import ThreadBusyError


def on(conversation, name="echo"):
    thread = ai.Thread(ai.Agent(name=name, model="mock:echo"))
    thread.conversation = conversation
    return thread


def prompts(state):
    return [message["content"] for message in state.messages if message["role"] == "user"]


def test_threads_on_one_conversation_see_what_another_process_wrote(tmp_path):
    conversation = Conversation("t", ai.FileStateStore(tmp_path))
    first, second = on(conversation, "first"), on(conversation, "second")
    first.reply_sync("one")
    on(Conversation("t", ai.FileStateStore(tmp_path))).reply_sync("two")
    second.reply_sync("three")
    assert first.state is conversation.state
    assert prompts(first.state) == ["one", "two", "three"]


async def test_one_lease_serves_all_who_hold_it():
    conversation = Conversation()
    async with conversation.leased():
        with pytest.raises(ThreadBusyError):
            await on(conversation).reply("one")
        with pytest.raises(ThreadBusyError):
            conversation.rewind(0)
    await on(conversation).reply("two")
    assert prompts(conversation.state) == ["two"]


def test_a_fork_has_the_messages_but_not_the_grants_or_the_store():
    thread = on(Conversation("t", ai.InMemoryStateStore()))
    thread.grants.append(ai.PermissionRule.parse("run_shell"))
    thread.reply_sync("one")
    twin = thread.fork()
    twin.reply_sync("two")
    assert (twin.grants, twin.state_store) == ([], None)
    assert (prompts(thread.state), prompts(twin.state)) == (["one"], ["one", "two"])
