"""The launches for one key: worked out once, then replayed on new addresses."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from .._core import background, nvtx
from .._core.preferences import Preferences
from .._core.spec import Kind
from .._planning.plan import Descriptor, Plan, Runner
from .._planning.selection import select
from .fused_ops import op_for
from .graph import AGAIN, LIVE, Leaf, Node, decode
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
    #: Whether the plan's fallback runner runs it.
    interpreted: bool = False

    @classmethod
    def alone(cls, plan: Plan, descriptor: Descriptor, op: str, reason: str = "it does not fuse") -> Stage:
        """A stage outside any schedule, whose caller supplies the operands."""
        return cls(plan, descriptor, (), (), (op,), reason, ())


class Step(NamedTuple):
    """A Stage in the form in which the host path runs it."""

    run: Runner
    pick: Callable[[list[Any]], Sequence[Any]]
    #: The size of each buffer to allocate: the results, then the workspace if there is one.
    sizes: tuple[int, ...]
    #: (position in `sizes`, node number, cost once stored) of each result.
    results: tuple[tuple[int, int, int], ...]
    stage: Stage


@dataclasses.dataclass(slots=True)
class Schedule:
    """Everything to do for one key."""

    steps: tuple[Step, ...]
    #: (node number, amount) to add to the `demands` of each live value that is computed and not stored.
    demands: tuple[tuple[int, int], ...]
    #: With several steps, the nodes to let go of before the first, so that each step can free its operands.
    passing: tuple[int, ...]
    #: Whether some step is a plan's fallback runner.
    provisional: bool
    launches: int = 0
    shortcut: Callable[[Any], bool] | None = None


def stages(key: Sequence[Any], preferences: Preferences) -> tuple[list[Stage], Roots]:
    """Group the graph that `key` spells, and select a plan for each group."""
    graph = decode(key)
    roots = Roots(graph, preferences)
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
        ops = tuple(node.spec.name for node in sorted(computed, key=lambda node: node.number))
        result.append(Stage(plan, descriptor, tuple(picked), results, ops, roots.reasons[members[-1]], shifts))
    return result, roots


def build(key: Sequence[Any], preferences: Preferences, *, final: bool = False) -> Schedule:
    """The schedule for a key, ready to run; if `final`, with no fallback runners. It needs no lock."""
    planned, roots = stages(key, preferences)
    plans = dict.fromkeys(stage.plan for stage in planned if not stage.plan.ready)
    fallbacks = {} if final else {plan: run for plan in plans if (run := plan.fallback_runner())}
    _compile_together([plan for plan in plans if plan not in fallbacks])
    steps = []
    for stage in planned:
        layouts = [node.spec.layout for node in stage.results]
        sizes = [layout.nbytes for layout in layouts] + [stage.plan.workspace_size] * bool(stage.plan.workspace_size)
        results = tuple(
            (position, node.number, layout.nbytes // layout.backend.cost_unit)
            for position, (node, layout) in enumerate(zip(stage.results, layouts, strict=True))
        )
        run = nvtx.with_range(fallbacks.get(stage.plan) or stage.plan.compile().run, stage.ops, stage.plan.sku)
        noted = stage._replace(interpreted=stage.plan in fallbacks)
        steps.append(Step(run, _picker(stage), tuple(sizes), results, noted))
    passing = [node for node in roots.needed if node not in roots.reasons or node.spec.kind is Kind.WRITE]
    live = (node for node in passing if node.flag in (LIVE, AGAIN))
    demands = tuple((node.number, roots.demand(node)) for node in live)
    released = tuple(node.number for node in passing) if len(steps) > 1 else ()
    return Schedule(tuple(steps), demands, released, bool(fallbacks))


def _compile_together(waiting: Sequence[Plan]) -> None:
    """Compile on several threads, which NVRTC allows. A failure shows when the caller asks for the executable."""
    if len(waiting) > 1 and not background.is_current():
        # At interpreter exit no thread can start, and the caller compiles one by one.
        with contextlib.suppress(RuntimeError), ThreadPoolExecutor(min(len(waiting), os.cpu_count() or 1)) as pool:
            for plan in waiting:
                pool.submit(plan.compile)


def _picker(stage: Stage) -> Callable[[list[Any]], Sequence[Any]]:
    slots, shifts = stage.slots, stage.shifts

    def pick_with_shifts(data: list[Any]) -> list[Any]:
        operands = [data[slot] for slot in slots]
        for position, shift in shifts:
            operands[position] += shift
        return operands

    return pick_with_shifts if shifts or len(slots) == 1 else operator.itemgetter(*slots)
