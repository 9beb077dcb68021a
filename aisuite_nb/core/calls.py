"""A tool call as people see and answer it."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

CallState = Literal["pending", "asking", "allowed", "submitted", "finished"]
ResultState = Literal["success", "error", "denied", "interrupted", "running"]


class PermissionBehavior(StrEnum):
    ALLOW = "allow"
    DENY = "deny"
    ASK = "ask"
    PASSTHROUGH = "passthrough"


@dataclass(frozen=True)
class PermissionRule:
    """What to do with the calls of a tool that match `rule_content`; empty matches them all."""

    tool_name: str
    rule_content: str | None = None
    behavior: PermissionBehavior | str = PermissionBehavior.ALLOW
    source: str = "user"

    def __post_init__(self) -> None:
        object.__setattr__(self, "behavior", PermissionBehavior(self.behavior))

    @classmethod
    def parse(
        cls, text: str, behavior: PermissionBehavior | str = "allow", source: str = "user"
    ) -> Self:
        """Read `tool` or `tool(pattern)`."""
        match = re.fullmatch(r"([\w.-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
        if not match:
            raise ValueError(
                f"{text!r} is not a rule. Write a tool's name, or a name and a pattern, "
                "such as run_shell(git diff:*) or write_file(reports/**)."
            )
        return cls(match[1], match[2] or None, behavior, source)

    def __str__(self) -> str:
        return f"{self.tool_name}({self.rule_content})" if self.rule_content else self.tool_name


@dataclass
class ToolCall:
    """`input` is the arguments as JSON text. `suggested_rules` is what "Always allow" adds."""

    id: str
    name: str
    input: str
    state: CallState = "pending"
    suggested_rules: list[PermissionRule] = field(default_factory=list)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        rules = [PermissionRule(**rule) for rule in data.get("suggested_rules") or ()]
        return cls(**{**data, "suggested_rules": rules})


@dataclass
class ConfirmResult:
    """A person's answer. Change `tool_call.input` to edit the call; `reason` goes to the model."""

    confirmed: bool
    tool_call: ToolCall
    rules: list[PermissionRule] = field(default_factory=list)
    reason: str | None = None

    def __post_init__(self) -> None:
        # "no" and "false" are true in Python, and must not approve anything.
        if not isinstance(self.confirmed, bool):
            raise TypeError(f"confirmed must be True or False, not {self.confirmed!r}.")
        if not isinstance(self.tool_call.input, str):
            raise TypeError("A call's input is JSON text. Write json.dumps(arguments).")

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        rules = [PermissionRule(**rule) for rule in data.get("rules") or ()]
        return cls(**{**data, "tool_call": ToolCall.from_dict(data["tool_call"]), "rules": rules})


@dataclass
class ExecutionResult:
    """The result of an external tool. `id` is the call's."""

    id: str
    name: str
    output: Any
    state: Literal["success", "error", "denied", "interrupted"] = "success"
    metadata: dict[str, Any] = field(default_factory=dict)
