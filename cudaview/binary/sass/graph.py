"""The one walk over a graph: of instructions, of basic blocks, or of values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def postorder(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Lists all that can be reached from some roots, once each, with a node's successors before the node."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    for root in roots:
        path = [] if root in seen else [(root, iter(successors(root)))]
        seen.add(root)
        while path:
            node = next(path[-1][1], None)
            if node is None:
                ordered.append(path.pop()[0])
            elif node not in seen:
                seen.add(node)
                path.append((node, iter(successors(node))))
    return ordered
