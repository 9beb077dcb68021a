from dataclasses import replace

import pytest

import aisuite_nb as ai
from aisuite_nb.tools.tool import as_tool


def test_a_renamed_tool_keeps_its_marks():
    for function in ai.toolkits.files(root=".", allow_write=True):
        before = as_tool(function).metadata
        assert as_tool(ai.tool(function, name="other")).metadata == replace(before, name="other")


@pytest.mark.parametrize("factory", [ai.toolkits.files, ai.toolkits.tasks, ai.LocalWorkspace])
def test_a_toolkit_that_was_not_called_is_no_tool(factory):
    with pytest.raises(TypeError, match="Call it"):
        as_tool(factory)
