"""The structure of pending work without its data: a flat key for the cache, and the graph that a key spells.

A key lists a depth-first walk in postfix order. Each operand pushes a token, and each Spec pops its operands:

    None                   a scalar, in the next operand slot
    slot * 16 + alignment  a stored value, in that slot
    ~n, or (n, offset)     the pending node n, read from its start or from a byte offset
    Spec                   a new node, perhaps followed by LIVE, AGAIN or CARRIED

What remains on the stack are the targets.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.dtypes import DType, real_part
from .._core.layout import Layout
from .._core.spec import Kind, Spec

#: An array holds the node.
LIVE = "live"
#: An array holds the node, and it has been computed before.
AGAIN = "again"
#: No array holds the node any longer, but one did when it was computed: it is the previous state of a loop.
CARRIED = "carried"

#: What computing all of a value adds to its `demands`. A large value that is as cheap to redo as to load adds less,
#: and a small part of any adds one.
WHOLE_DEMAND, CHEAP_DEMAND = 32, 4


class Leaf(NamedTuple):
    """An operand of the launch: an address with this remainder modulo 16, or a scalar if that is None."""

    slot: int
    alignment: int | None


class Edge(NamedTuple):
    """A node's use of an operand."""

    source: Node | Leaf
    view: Layout | None
    #: In elements, into a pending source.
    offset: int
    #: What the operand is converted to.
    dtype: DType

    @property
    def recasts(self) -> bool:
        """Whether this reads a pending source's bytes as another dtype."""
        source, view = self.source, self.view
        return isinstance(source, Node) and view is not None and view.dtype is not source.spec.layout.dtype

    @property
    def picks_part(self) -> bool:
        """Whether this reads only real parts, or only imaginary ones, of a pending source, which can stay inline."""
        source, view = self.source, self.view
        if not (self.recasts and isinstance(source, Node) and view):
            return False
        return view.dtype is real_part(source.spec.layout.dtype) and not any(stride % 2 for stride in view.strides)


@dataclasses.dataclass(eq=False)
class Node:
    """A pending value."""

    number: int
    spec: Spec
    edges: list[Edge]
    flag: str | None = None
    #: Whether this is a reduction so short that one thread does it inline, like a map.
    folded: bool = False
    #: Whether this is a join of components, all of which one thread computes; see small_vectors.py.
    by_point: bool = False

    @property
    def size(self) -> int:
        """The elements of the result."""
        return self.spec.layout.size

    @property
    def reduced_size(self) -> int:
        """The elements that a reduction combines into each one."""
        return math.prod(self.edges[0].view.shape[axis] for axis in self.spec.params)  # type: ignore[union-attr]

    @property
    def scans(self) -> bool:
        """Whether this is a scan that fuses."""
        return self.spec.kind is Kind.SCAN

    @property
    def reduces(self) -> bool:
        """Whether this needs a kernel with reduced axes."""
        return self.spec.kind is Kind.REDUCE and not self.folded


class Graph(NamedTuple):
    """Nodes in an order in which they can be computed."""

    nodes: list[Node]
    targets: list[Node]
    #: The number of operand slots that the leaves take.
    slots: int


def decode(key: Sequence[Any]) -> Graph:
    """The graph that `walk` wrote."""
    nodes: list[Node] = []
    stack: list[tuple[Any, int]] = []
    slots = 0
    for token in key:
        if isinstance(token, Spec):
            start = len(stack) - len(token.inputs)
            edges = [
                Edge(source, view, offset // view.dtype.itemsize if view else 0, dtype)
                for (source, offset), view, dtype in zip(stack[start:], token.inputs, token.dtypes, strict=True)
            ]
            del stack[start:]
            nodes.append(Node(len(nodes), token, edges))
        elif isinstance(token, str):
            nodes[-1].flag = token
        elif isinstance(token, tuple):
            stack.append((nodes[token[0]], token[1]))
        elif token is not None and token < 0:
            stack.append((nodes[~token], 0))
        else:
            leaf = Leaf(slots, None) if token is None else Leaf(token >> 4, token & 15)
            slots = max(slots, leaf.slot + 1)
            stack.append((leaf, 0))
    return Graph(nodes, [node for node, _ in stack], slots)
