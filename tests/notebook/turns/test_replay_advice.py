import pytest


@pytest.mark.parametrize("flags", ["", "-t 'my thread'"])
def test_the_command_that_a_miss_names_leads_back_to_the_recording(nb, flags):
    first, second = f"%chat {flags} One", f"%chat {flags} Two"
    nb.answers("1", "2")
    nb.run("%chat_config --replay lesson.jsonl --store memory")
    for prompt in (first, second):
        nb.run(prompt)

    nb.start_afresh()
    nb.run("%chat_config --replay lesson.jsonl --strict")
    assert "%chat_threads" not in nb.fails(second)
    error = nb.fails(first)
    assert "This is not in the recording" in error
    nb.run(error.rpartition("run: ")[2])
    assert ["recorded" in nb.run(prompt).text for prompt in (first, second)] == [True, True]
