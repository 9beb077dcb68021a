"""The tool with which an agent asks the user to choose."""

from collections.abc import Callable
from typing import Any

from ..core.messages import ASK_TOOL
from ..tools.tool import set_tool_fields, tool


def ask() -> list[Callable[..., Any]]:
    """AskUser, an external tool: the reply pauses until the answers are given."""
    from pydantic import BaseModel, Field  # slow to import

    class Option(BaseModel):
        label: str = Field(min_length=1)
        description: str = ""
        preview: str | None = None

    class Question(BaseModel):
        question: str = Field(min_length=1)
        header: str = Field("", max_length=12, description="The topic, in a word or two.")
        context: str | None = None
        options: list[Option] = Field(min_length=2, max_length=4)
        multi_select: bool = False

    @tool(name=ASK_TOOL, category="questions", read_only=True, external=True)
    def ask_user(questions: list[Question] = Field(min_length=1, max_length=4)) -> None:  # noqa: B008
        """Ask the user to choose, when the decision is theirs. They can also answer in words."""
        raise RuntimeError("AskUser is answered by the user. Give it to an agent as a tool.")

    return [set_tool_fields(ask_user, title="Question", view="questions", toolkit="ask")]
