"""Which stored nodes share a kernel."""

import collections
import math

from .._core.preferences import Preferences
from .._core.spec import Kind
from .._planning import plan
from .._planning.program import Opcode
from .._planning.selection import build
from .crossing import clashes, crossed
from .fused_ops import op_for
from .graph import Graph, Leaf, Node
from .lowering import CannotInline, Lowered, Misfit, lower, space_of, without_stores
from .materialize import LARGE, MAX_LOADS, MAX_STEPS, MAX_STORES, Roots
from .prologues import absorb_vectors

#: How many of the latest groups a node tries to join.
LOOK_BACK = 6
#: In rows up to this long, storing a value for each row adds noticeably to the traffic.
SHORT_ROW = 32


def group(graph: Graph, roots: Roots, preferences: Preferences) -> list[Lowered | Node]:
    """The launches in order: fused kernels, and nodes that do not fuse. Adds to `roots` where it must."""
    checks = [node for node in graph.targets if node.spec.kind is Kind.CHECK]
    while True:
        try:
            groups: list[Lowered | Node] = []
            for node in graph.nodes:
                if node in roots.reasons and node not in checks:
                    _place(node, groups, roots, preferences)
            # A check that its gather's kernel makes is done with, and nothing reads its value.
            made = {source for g in groups for source in _sources(g)}
            for node in checks:
                if node.edges[-1].source not in made:
                    _place(node, groups, roots, preferences)
        except CannotInline as failure:
            stored = len(roots.reasons)
            if failure.node.scans and failure.node in roots.reasons:
                roots.add_operands(failure.node, "it does not fit in the kernel of a scan")
            roots.reasons.setdefault(failure.node, failure.reason)
            assert len(roots.reasons) > stored, "the next attempt would be the same"
            continue
        counts = collections.Counter(node for g in groups if isinstance(g, Lowered) for node in g.computed)
        redone = [node for node, count in counts.items() if count > 1 and roots.worth_storing(node)]
        if not redone:
            groups = _drop_private_stores(groups, graph, roots)
            return groups if preferences.deterministic else absorb_vectors(groups)
        roots.reasons[max(redone, key=lambda node: node.number)] = "several kernels need it"


def _sources(launch: Lowered | Node) -> list[Node | Leaf]:
    return launch.sources if isinstance(launch, Lowered) else [edge.source for edge in launch.edges]


def _drop_private_stores(groups: list[Lowered | Node], graph: Graph, roots: Roots) -> list[Lowered | Node]:
    """The groups, of which those over short rows do not store what only they use. Takes that out of `roots`.

    A recipe outside the graph may yet want such a value, so it must be one that any kernel computes to the same bits.
    """
    uses = collections.Counter(source for g in groups for source in _sources(g))
    for position, g in enumerate(groups):
        if not isinstance(g, Lowered) or not 1 < math.prod(g.program.extents[g.program.kept :]) <= SHORT_ROW:
            continue
        unwanted = (node for node in g.members if not node.flag and uses[node] == 1 and node not in graph.targets)
        passing = {node for node in unwanted if not (node.reduces and node.spec.op.rounds)}
        if 0 < len(passing) < len(g.members) and g.program.size >= LARGE:
            groups[position] = without_stores(g, passing)
            roots.reasons = {node: reason for node, reason in roots.reasons.items() if node not in passing}
    return groups


def _is_lone_gather(node: Node, roots: Roots) -> bool:
    """Whether this is a large gather with nothing to fuse, which its own kernel moves in the widest words."""
    if node.spec.kind is not Kind.GATHER or node.size < LARGE:
        return False
    return isinstance(index := node.edges[1].source, Leaf) or index in roots.reasons


def _place(node: Node, groups: list[Lowered | Node], roots: Roots, preferences: Preferences) -> None:
    if node.spec.kind is Kind.CALL or _is_lone_gather(node, roots):
        groups.append(node)
        return
    alone = lower([node], space_of(node), roots.reasons)
    scans = [other for other in alone.computed if other.scans]
    too_long = len(alone.program.code) > 2 * MAX_STEPS
    if scans and len(alone.computed) > 1 and (too_long or not _is_accepted(alone, preferences)):
        raise CannotInline(min(scans, key=lambda scan: scan.number), "it is a scan")
    for position in reversed(range(len(groups))[-LOOK_BACK:]):
        earlier = groups[position]
        feeds = any(
            member in alone.sources for member in (earlier.members if isinstance(earlier, Lowered) else [earlier])
        )
        if isinstance(earlier, Lowered) and (joined := _try_merge(earlier, alone, feeds, roots, preferences)):
            groups[position] = joined
            return
        if feeds:
            break
    groups.append(alone)


def _try_merge(earlier: Lowered, later: Lowered, feeds: bool, roots: Roots, preferences: Preferences) -> Lowered | None:
    """One kernel for both, if there is one and it saves a load."""
    pair = earlier, later
    reducing = [g for g in pair if g.program.reduces]
    related = (
        feeds or not set(earlier.sources).isdisjoint(later.sources) or not earlier.computed.isdisjoint(later.computed)
    )
    if not related or (reducing and preferences.deterministic) or len(earlier.members) >= MAX_STORES:
        return None
    if earlier.program.select(Opcode.CROSS):
        return None
    if not feeds and (both := crossed(earlier, later)) and _is_accepted(both, preferences):
        return both
    try:
        joined = lower(earlier.members + later.members, (reducing or [earlier])[0].space, roots.reasons)
    except (Misfit, CannotInline):
        return None
    loads, earlier_loads, later_loads = (
        len(g.program.select(Opcode.LOAD, Opcode.GATHER, Opcode.INDEX)) for g in (joined, earlier, later)
    )
    if not feeds and joined.program.traffic()[0] >= earlier.program.traffic()[0] + later.program.traffic()[0] > 0:
        return None
    # Threads that suit one direction through an operand use a small part of each sector in the other.
    if reducing and joined.program.size >= LARGE and clashes(joined.program) > sum(clashes(g.program) for g in pair):
        return None
    if loads > max(MAX_LOADS, earlier_loads, later_loads) or len(joined.program.code) > 2 * MAX_STEPS:
        return None
    return joined if _is_accepted(joined, preferences) else None


def _is_accepted(lowered: Lowered, preferences: Preferences) -> bool:
    try:
        build(op_for(lowered.program), lowered.members[0].spec.layout.backend, lowered.program, preferences)
    except plan.Declined:
        return False
    return True
