"""The launches for one key: worked out once, then replayed on new addresses."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .._core import background, nvtx
from .._core.preferences import Preferences
from .._core.spec import Kind
from .._planning import selection
from .._planning.plan import Descriptor, Plan, Runner, Table
from .fused_ops import op_for
from .graph import AGAIN, LIVE, Graph, Leaf, Node
from .grouping import group
from .lowering import Lowered
from .materialize import Roots


class Stage(NamedTuple):
    """One plan of a schedule, not yet compiled."""

    plan: Plan
    descriptor: Descriptor
    #: Where its operands are among the launch's data. Its results, then its workspace, are appended to that.
    slots: tuple[int, ...]
    #: The nodes that it stores in new buffers.
    results: tuple[Node, ...]
    ops: tuple[str, ...]
    reason: str
    #: (position among the operands, bytes to add) for the views into results of earlier stages.
    shifts: tuple[tuple[int, int], ...]
    #: Whether it writes an array in place.
    writes: bool = False
    #: Whether the plan's fallback runner runs it.
    interpreted: bool = False

    @classmethod
    def alone(cls, plan: Plan, descriptor: Descriptor, op: str, reason: str = "it does not fuse") -> Stage:
        """A stage outside any schedule, whose caller supplies the operands."""
        return cls(plan, descriptor, (), (), (op,), reason, ())


class Schedule(NamedTuple):
    """Everything to do for one key."""

    #: Each with its runner, and any that would add it to a batch.
    launches: list[tuple[Stage, Runner, Runner | None]]
    #: (node number, amount) to add to the `demands` of each live value that is computed and not stored.
    demands: tuple[tuple[int, int], ...]
    #: With several launches, the nodes to let go of before the first, so that each can free its operands.
    passing: tuple[int, ...]


def stages(graph: Graph, preferences: Preferences, *, traced: bool = False) -> tuple[list[Stage], Roots]:
    """Group a graph, and select a plan for each group. The plans of a `traced` one are its own, and are not cached."""
    roots, select = Roots(graph, preferences), selection.build if traced else selection.select
    slots: dict[Node | Leaf, int] = {}
    free_slot = graph.slots
    result = []
    for item in group(graph, roots, preferences):
        descriptor: Descriptor
        if isinstance(item, Lowered):
            members, _, descriptor, sources, offsets, computed = item
            op = op_for(item.program)
        else:
            members, computed = [item], {item}
            sources = [*(edge.source for edge in item.edges), item]
            offsets = [*(edge.offset * edge.dtype.itemsize for edge in item.edges), 0]
            op, descriptor = item.spec.op, item.spec.params
        shifts = tuple((position, offset) for position, offset in enumerate(offsets) if offset)
        plan = select(op, members[0].spec.layout.backend, descriptor, preferences)
        results = tuple(member for member in members if member.spec.kind is not Kind.WRITE)
        slots.update((node, slot) for slot, node in enumerate(results, free_slot))
        free_slot += len(results)
        picked = [source.slot if isinstance(source, Leaf) else slots[source] for source in sources]
        if plan.workspace_size:
            picked.append(free_slot)
            free_slot += 1
        # A profile lists the write that serves a read among the host copies.
        named = [node for node in computed if not (node.spec.kind is Kind.WRITE and node.spec.params)] or computed
        ops = tuple(node.spec.name for node in sorted(named, key=lambda node: node.number))
        reason, writes = roots.reasons[members[-1]], len(results) < len(members)
        result.append(Stage(plan, descriptor, tuple(picked), results, ops, reason, shifts, writes))
    return result, roots


def build(graph: Graph, preferences: Preferences, *, final: bool = False, traced: bool = False) -> Schedule:
    """The schedule for a graph, ready to run; if `final`, with no fallback runners. It needs no lock."""
    planned, roots = stages(graph, preferences, traced=traced)
    selection.counters.misses += len(planned) * traced
    plans = dict.fromkeys(stage.plan for stage in planned if not stage.plan.ready)
    fallbacks = {} if final else {plan: run for plan in plans if (run := plan.fallback_runner())}
    # A trace takes one thread at a time.
    _compile_together([plan for plan in plans if plan not in fallbacks and not traced])
    launches = []
    for stage in planned:
        run = nvtx.with_range(fallbacks.get(stage.plan) or stage.plan.compile().run, stage.ops, stage.plan.sku)
        batched = None if nvtx.enabled else stage.plan.batched_runner()
        launches.append((stage._replace(interpreted=stage.plan in fallbacks), run, batched))
    released = tuple(node.number for node in _passing(roots)) if len(launches) > 1 else ()
    return Schedule(launches, _demands(roots), released)


def for_table(graph: Graph, preferences: Preferences) -> tuple[Stage, Table, tuple[tuple[int, int], ...]] | None:
    """The one stage of a flat key's graph, with its table and a Schedule's `demands`; None if it has no table."""
    inner = [(edge, edge.source) for node in graph.nodes for edge in node.edges if isinstance(edge.source, Node)]
    if any(edge.recasts or (edge.view and edge.view.distinct != source.size) for edge, source in inner):
        return None
    # The alignment of a single number changes nothing, and would make other tables of the same kernel.
    vectors = {edge.source for node in graph.nodes for edge in node.edges if not edge.view or edge.view.distinct > 1}
    for node in graph.nodes:
        for position, edge in enumerate(node.edges):
            if isinstance(edge.source, Leaf) and edge.source not in vectors:
                node.edges[position] = edge._replace(source=Leaf(edge.source.slot, 0))
    (stage, *others), roots = stages(graph, preferences)
    return None if others or (table := stage.plan.table()) is None else (stage, table, _demands(roots))


def _passing(roots: Roots) -> list[Node]:
    return [node for node in roots.needed if node not in roots.reasons or node.spec.kind is Kind.WRITE]


def _demands(roots: Roots) -> tuple[tuple[int, int], ...]:
    return tuple((node.number, roots.demand(node)) for node in _passing(roots) if node.flag in (LIVE, AGAIN))


def _compile_together(waiting: Sequence[Plan]) -> None:
    """Compile on several threads, which NVRTC allows. A failure shows when the caller asks for the executable."""
    if len(waiting) > 1 and not background.is_current():
        # At interpreter exit no thread can start, and the caller compiles one by one.
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor(min(len(waiting), os.cpu_count() or 1)) as pool:
            for plan in waiting:
                pool.submit(plan.compile)
