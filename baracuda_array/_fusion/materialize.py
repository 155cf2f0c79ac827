"""Which pending values to store. Every other one is computed inline wherever it is used."""

import collections
from typing import Any, NamedTuple

from .._core.preferences import Preferences
from .._core.spec import Kind
from .._planning.program import GATHER_COST, SCAN_COST
from . import small_vectors
from .graph import AGAIN, CARRIED, CHEAP_DEMAND, LIVE, WHOLE_DEMAND, Edge, Graph, Node

#: A reduction over this many elements or fewer is unrolled, if it has at least FOLDED_RESULTS results.
FOLDED_LENGTH = 4
FOLDED_RESULTS = 1024
#: So is one over this many bytes or halves, whose threads would have too little to load, if it has LARGE results
#: and nothing larger is computed with it.
NARROW_FOLDED_LENGTH = 8
#: A live value is stored if redoing it takes this many full-size loads, ops or instructions. Storing and
#: reloading a float32 takes as long as about 80 instructions on an H100.
COSTLY_LOADS, COSTLY_OPS, COSTLY_WORK = 4, 30, 80
#: Up to this many instructions on one load, a value is redone for each overlapping view and under a broadcast.
TRIVIAL_WORK = 12
#: So is it for overlapping views if that adds up to this many loads, which hit the cache.
REPEATED_LOADS = 4
#: Below this many elements a launch costs more than any recomputing.
LARGE = 1 << 16
#: The most loads, instructions and stores in one kernel, which bound registers and compile time.
MAX_LOADS, MAX_STEPS, MAX_STORES = 40, 320, 16
#: A kernel that computes each op once can have this many.
FORMULA_STEPS = 576


class Cost(NamedTuple):
    """What computing a node inline takes. Keys tell apart the paths by which a thing is reached."""

    #: The elements of each load.
    loads: dict[Any, int]
    #: The instructions of each op.
    steps: dict[Any, int]
    #: The elements of the largest thing that it is made from.
    source_size: int
    #: Whether it builds on the previous state of a loop.
    carried: bool

    @property
    def work(self) -> int:
        """The instructions for one element."""
        return sum(self.steps.values())

    def full_loads(self, size: int) -> int:
        """The loads that are about as large as a result of `size` elements."""
        return sum(4 * elements > size for elements in self.loads.values())


class Roots:
    """The nodes to store, each with the reason."""

    def __init__(self, graph: Graph, preferences: Preferences) -> None:
        self.reasons: dict[Node, str] = dict.fromkeys(graph.targets, "its value was needed")
        self._costs: dict[Node, Cost] = {}
        self._nodes = graph.nodes
        for node in graph.nodes:
            self._add_required(node, preferences)
        for node in [node for node in self.reasons if node.spec.kind is Kind.GATHER and node.size >= LARGE]:
            # Its own kernel keeps more rows in flight than a map does, and their indices are few.
            index, view, _, _ = node.edges[1]
            if isinstance(index, Node) and view and FOLDED_LENGTH * view.distinct < node.size:
                self.reasons.setdefault(index, "it picks the rows of a large gather")
        self._most_steps = max(MAX_STEPS, min(len(graph.nodes), FORMULA_STEPS))
        self._components = small_vectors.mark(graph)
        #: The share of each node's elements that this launch needs.
        self.needed: dict[Node, float] = {}
        #: The distinct views of each node, with the elements that are computed through each.
        self._views: dict[Node, dict[Any, float]] = collections.defaultdict(dict)
        self._shared_views: dict[Node, dict[Any, float]] = collections.defaultdict(dict)
        self._broadcast: set[Node] = set()
        for node in reversed(graph.nodes):
            self._add_uses(node)
        for node in graph.nodes:
            self._costs[node] = self._limited_cost(node)
            if node not in self.reasons and (reason := self._reason_to_store(node)):
                self.reasons[node] = reason

    def _add_required(self, node: Node, preferences: Preferences) -> None:
        if node.spec.kind is Kind.REDUCE:
            view = node.edges[0][1]
            narrow = view and view.dtype.itemsize <= 2 and node.size >= LARGE
            narrow = narrow and all(other.size <= node.size for other in self._nodes)
            longest = NARROW_FOLDED_LENGTH if narrow else FOLDED_LENGTH
            short = node.reduced_size <= longest and node.size >= FOLDED_RESULTS
            node.folded = node.reduced_size == 1 or (short and not preferences.deterministic)
        if node.reduces:
            self.reasons.setdefault(node, "it is a reduction")
        for edge in node.edges:
            if isinstance(edge.source, Node) and edge.recasts and not edge.picks_part:
                self.reasons.setdefault(edge.source, "it is viewed as another dtype")
        if node.spec.kind is Kind.GATHER and isinstance(table := node.edges[0].source, Node):
            self.reasons.setdefault(table, "it is the source of a gather")
        if node.spec.kind is Kind.CALL:
            self.reasons.setdefault(node, "it does not fuse")
            self.add_operands(node, "it feeds an op that does not fuse")
        elif node.reduces and preferences.deterministic:
            self.add_operands(node, "it feeds a deterministic reduction")

    def add_operands(self, node: Node, reason: str) -> None:
        """Store all that `node` reads."""
        for edge in node.edges:
            if isinstance(edge.source, Node):
                self.reasons.setdefault(edge.source, reason)

    def _add_uses(self, node: Node) -> None:
        touched = sum(self._views[node].values()) / node.size
        share = self.needed[node] = 1.0 if node in self.reasons else min(1.0, touched)
        for edge in node.edges:
            source, view, offset, _ = edge
            if isinstance(source, Node) and view is not None:
                views, key = self._views[source], (view.shape, view.strides, offset // (1 + edge.picks_part))
                if self._is_shared(node, edge):
                    # However many such views there are, each element is computed once.
                    shared = self._shared_views[source]
                    shared[key] = max(shared.get(key, 0), view.distinct * share)
                    views[None] = min(source.size, sum(shared.values()))
                    continue
                # Every piece of a join is computed at every index of it.
                elements = min(node.size, source.size) if node.spec.kind is Kind.JOIN else view.distinct
                views[key] = max(views.get(key, 0), elements * share)
                if view.size * share >= LARGE and view.size > FOLDED_LENGTH * view.distinct:
                    self._broadcast.add(source)

    def _is_shared(self, node: Node, edge: Edge) -> bool:
        """Whether this reads what one thread computes once, for all the components of its point."""
        return self._components > 1 and small_vectors.stays_at_its_point(node, edge)

    def _cost(self, node: Node) -> Cost:
        loads: dict[Any, int] = {}
        steps: dict[Any, int] = {node.number: _own_cost(node)}
        source_size, carried = 0, node.flag == CARRIED
        for position, edge in enumerate(node.edges):
            if edge.view is None:
                continue
            inline = self._inline_cost(edge)
            source_size, carried = (
                max(source_size, min(inline.source_size, edge.view.distinct)),
                carried or inline.carried,
            )
            for path in [None] if self._is_shared(node, edge) else _paths(node, position):
                for total, part in ((loads, inline.loads), (steps, inline.steps)):
                    total.update(part if path is None else {hash((key, path)): value for key, value in part.items()})
        return Cost(loads, steps, source_size or node.size, carried)

    def _inline_cost(self, edge: Edge) -> Cost:
        source, view, offset, _ = edge
        if isinstance(source, Node) and source not in self.reasons:
            return self._costs[source]
        assert view is not None
        return Cost({(source, view.strides, offset): view.distinct}, {}, view.distinct, False)

    def _limited_cost(self, node: Node) -> Cost:
        """The cost, after storing the largest operands for as long as one kernel could not hold it."""
        # A cost counts an op once for a point, and only some ops are done for each of its components.
        repeats = (self._components + 1) // 2
        while True:
            cost = self._cost(node)
            inline = [
                edge.source for edge in node.edges if isinstance(edge.source, Node) and edge.source not in self.reasons
            ]
            if not inline or (repeats * len(cost.loads) <= MAX_LOADS and repeats * len(cost.steps) <= self._most_steps):
                return cost
            largest = max(inline, key=lambda source: len(self._costs[source].steps))
            self.reasons[largest] = "the kernel reached its size limit"

    def _expands(self, node: Node) -> bool:
        """Whether storing a node would write far more than computing it reads."""
        return node.size >= LARGE and node.size > FOLDED_LENGTH * self._costs[node].source_size

    def worth_storing(self, node: Node) -> bool:
        """Whether storing a node beats computing it twice."""
        cost = self._costs[node]
        costly = cost.full_loads(node.size) >= COSTLY_LOADS or len(cost.steps) >= COSTLY_OPS or cost.work >= COSTLY_WORK
        return costly and not self._expands(node) and self.needed[node] > 0.5

    def demand(self, node: Node) -> int:
        """What this launch adds to the demands on a live node that it does not store."""
        if self.needed[node] <= 0.5:
            return 1
        cost = self._costs[node]
        cheap = node.size >= LARGE and cost.full_loads(node.size) == 1 and cost.work <= 2 * TRIVIAL_WORK
        return CHEAP_DEMAND if cheap else WHOLE_DEMAND

    def _reason_to_store(self, node: Node) -> str | None:
        cost = self._costs[node]
        trivial = len(cost.loads) <= 1 and cost.work <= TRIVIAL_WORK
        if node.flag in (LIVE, AGAIN):
            if cost.carried:
                return "it is the state of a loop"
            if node.flag == AGAIN and (cost.loads or not trivial) and not self._expands(node):
                return "it was demanded again"
            if self.worth_storing(node):
                return "it is live and costly to redo"
        if (
            node in self._broadcast
            and (len(cost.loads) > 2 or cost.work > TRIVIAL_WORK // 2)
            and self.needed[node] > 0.5
        ):
            return "it would be redone under a broadcast"
        repeats = sum(self._views[node].values()) / node.size - 1
        cheap = trivial or (repeats * len(cost.loads) <= REPEATED_LOADS and cost.work <= TRIVIAL_WORK)
        if repeats >= 0.5 and not cheap and not self._expands(node):
            return "it is read through overlapping views"
        return None


def _own_cost(node: Node) -> int:
    """The instructions for one element, without those of the operands."""
    spec = node.spec
    if spec.kind is Kind.GATHER:
        # From a table that the nearest cache cannot hold, each element can take a whole sector.
        return COSTLY_WORK if spec.inputs[0] and spec.inputs[0].distinct >= LARGE else GATHER_COST
    return spec.op.cost if spec.kind is Kind.MAP else SCAN_COST if node.scans else len(node.edges)


def _paths(node: Node, position: int) -> list[Any]:
    """A label for each index at which `node` computes an operand; None for its own index."""
    source, view, offset, _ = node.edges[position]
    if node.folded:
        return [(node.number, k) for k in range(node.reduced_size)]
    if node.spec.kind is Kind.JOIN:
        return [(node.number, position)]
    assert view is not None
    if isinstance(source, Node) and (offset or not view.matches(source.spec.layout)):
        return [(view.shape, view.strides, offset)]
    return [None]
