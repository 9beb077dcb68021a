import json

import pytest

from aisuite_nb import events as ev
from aisuite_nb.events import PermissionRule

CALL = ev.ToolCall("c", "f", "{}", "asking", [PermissionRule("f", "x:*")])
SAMPLES = {
    "send": True,
    "tool_calls": [CALL],
    "confirm_results": [ev.ConfirmResult(True, CALL, [PermissionRule("f")], "why")],
    "execution_results": [ev.ExecutionResult("c", "f", {"a": 1})],
    "error": ev.ErrorInfo("upstream", "no"),
    "metadata": {"k": 1},
    "value": {"k": 1},
}
CLASSES = [getattr(ev, name) for name in ev.__all__ if name.endswith("Event") and name != "Event"]


def test_each_of_the_30_types_has_its_class():
    assert len(ev.EventType) == 30
    names = {kind.title().replace("_", "") + "Event" for kind in ev.EventType}
    assert {cls.__name__ for cls in CLASSES} == names
    assert {cls.type for cls in CLASSES} == {kind.name for kind in ev.EventType}


@pytest.mark.parametrize("cls", CLASSES)
def test_an_event_survives_json(cls):
    fields = [n for n in cls.__dataclass_fields__ if n not in ("type", "id", "created_at")]
    event = cls(**{name: SAMPLES.get(name, "text") for name in fields})
    assert ev.Event.from_dict(json.loads(json.dumps(event.to_dict()))) == event


@pytest.mark.parametrize("data", [{}, {"type": "NOPE"}, {"type": []}, {"type": "REPLY_END"}])
def test_what_is_no_event_is_refused(data):
    with pytest.raises(ValueError, match="event"):
        ev.Event.from_dict(data)


def test_only_true_approves():
    with pytest.raises(TypeError, match="True or False"):
        ev.ConfirmResult("no", CALL)
