"""The recorded requests, as a tree of their entries, and the search for a new one in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..core.messages import SYSTEM_ROLES
from ..providers.base import Response
from .entries import Entry
from .matching import differs, fits, key_of, missing_variables, split_row


@dataclass(eq=False)
class Node:
    """An entry, after those on the way to it. `line` is where the file first has it."""

    entry: Entry
    line: int = 0
    parent: "Node | None" = None
    children: dict[str, list["Node"]] = field(default_factory=dict)
    # By the notebook's variables, then by how many requests like this were made before.
    replies: dict[str, dict[int, Response]] = field(default_factory=dict)

    def add(self, entry: Entry, line: int) -> "Node":
        alike = self.children.setdefault(key_of(entry), [])
        if not (child := next((node for node in alike if node.entry == entry), None)):
            alike.append(child := Node(entry, line, self))
        return child

    def fitting(self, entry: Entry) -> Iterator["Node"]:
        for child in self.children.get(key_of(entry), ()):
            if child.entry == entry or fits(child.entry, entry):
                yield child
        if entry.get("described") and entry.get("output"):
            for child in self.children.get(key_of(entry | {"output": ""}), ()):
                if (apart := split_row(child.entry, entry)) and fits(apart, entry):
                    yield child

    def walk(self) -> Iterator["Node"]:
        """All that follow this node."""
        pending = [self]
        while pending:
            children = [child for alike in pending.pop().children.values() for child in alike]
            yield from children
            pending += children


@dataclass
class Match:
    """How far a request follows the recording.

    `nodes` fit the last entry that any does, and `unmatched` are the entries after it. `differs`
    says that the replies were given to something a little different in the latest turn.
    """

    nodes: list[Node]
    variables: str
    unmatched: list[Entry] = field(default_factory=list)
    replies: dict[int, Response] = field(default_factory=dict)
    differs: bool = False


def is_step(entry: Entry) -> bool:
    """False for what takes no place in the tree: the variables, and instructions that are ours."""
    role = entry.get("role")
    return role != "variables" and not (
        role in SYSTEM_ROLES and not (entry.get("text") or entry.get("described"))
    )


def find(root: Node, request: list[Entry]) -> Match:
    lists = [entry["output"] for entry in request if entry.get("role") == "variables"]
    match = Match([root], lists[-1] if lists else "")
    steps = list(filter(is_step, request))
    # Each node that fits so far, with the steps at which it differs.
    paths: dict[Node, list[int]] = {root: []}
    for at, entry in enumerate(steps):
        further = {
            child: [*changed, at] if differs(child.entry, entry) else changed
            for node, changed in paths.items()
            for child in node.fitting(entry)
        }
        if entry.get("role") in SYSTEM_ROLES and not entry.get("text"):
            # An instruction file beside the notebook does not void what was recorded without one.
            further |= {node: [*changed, at] for node, changed in paths.items()}
        if not further:
            match.unmatched = steps[at:]
            return match
        paths, match.nodes = further, list(further)
    answered = [
        (node, variables)
        for node in paths
        for variables in node.replies
        if variables == match.variables or not missing_variables(variables, match.variables)
    ]
    if answered:
        node, variables = min(answered, key=lambda a: (len(paths[a[0]]), -a[1].count("\n")))
        spoke = [at for at, entry in enumerate(steps) if entry.get("role") == "assistant"]
        match.replies = node.replies[variables]
        match.differs = max(paths[node], default=-1) > max(spoke, default=-1)
    return match
