"""The recorded requests, as a tree of their entries, and the search for a new one in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..core.messages import SYSTEM_ROLES
from ..providers.base import Response
from .entries import Entry, digest
from .matching import facts_of, fits, key_of, missing_variables
from .upgrade import head_by_names


@dataclass(eq=False)
class Node:
    """One entry of a conversation. The path from the root gives the entries before it."""

    entry: Entry
    parent: "Node | None" = None
    children: dict[str, list["Node"]] = field(default_factory=dict)
    # The replies to the request that ends here: by the notebook's variables, then by repeat number.
    replies: dict[str, dict[int, Response]] = field(default_factory=dict)

    def add(self, entry: Entry) -> "Node":
        alike = self.children.setdefault(key_of(entry), [])
        if not (child := next((node for node in alike if node.entry == entry), None)):
            alike.append(child := Node(entry, self))
        return child

    def fitting(self, entry: Entry) -> Iterator["Node"]:
        for child in self.children.get(key_of(entry), ()):
            if child.entry == entry or fits(child.entry, entry):
                yield child
        if "model" in entry and (earlier := head_by_names(entry)) != entry:
            alike = self.children.get(key_of(earlier), ())
            yield from (child for child in alike if "version" in child.entry)

    def steps(self) -> list[Entry]:
        """The entries from the root to here."""
        node, steps = self, []
        while node.parent:
            steps.append(node.entry)
            node = node.parent
        return steps[::-1]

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

    `nodes` fit the last entry that any does, and `unmatched` are the entries after it. Requests
    with one `key` are the same request, as far as the recording can tell.
    """

    nodes: list[Node]
    variables: str
    key: str
    unmatched: list[Entry] = field(default_factory=list)
    replies: dict[int, Response] = field(default_factory=dict)


def is_step(entry: Entry) -> bool:
    """False for what takes no place in the tree: the variables, and instructions that are ours."""
    role = entry.get("role")
    return role != "variables" and not (
        role in SYSTEM_ROLES and not (entry.get("text") or entry.get("described"))
    )


def find(root: Node, request: list[Entry]) -> Match:
    lists = [entry["output"] for entry in request if entry.get("role") == "variables"]
    steps = list(filter(is_step, request))
    match = Match([root], lists[-1] if lists else "", _key(steps))
    # Each node that fits so far, with the number of steps in which it is not letter for letter.
    paths = {root: 0}
    for at, entry in enumerate(steps):
        paths = {
            child: inexact + (child.entry != entry)
            for node, inexact in paths.items()
            for child in node.fitting(entry)
        }
        if not paths:
            match.unmatched = steps[at:]
            return match
        match.nodes = list(paths)
    # The most exact path wins, and then the recording that knew the most variables.
    ranked = [
        ((paths[node], variables != match.variables, -variables.count("\n")), node, replies)
        for node in paths
        for variables, replies in node.replies.items()
        if variables == match.variables or not missing_variables(variables, match.variables)
    ]
    if ranked:
        best, nearest, _ = min(ranked, key=lambda each: each[0])
        match.key = _key(nearest.steps())
        # Repeats of one request lie on several paths if their noise differed.
        for rank, _, replies in ranked:
            if rank == best:
                match.replies = replies | match.replies
    return match


def _key(steps: list[Entry]) -> str:
    return digest([(key_of(entry), facts_of(entry)) for entry in steps])
