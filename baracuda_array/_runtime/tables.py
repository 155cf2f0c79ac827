"""Launching at once many families that run one program, each on contiguous arrays of its own length.

Each family is walked apart, so its key is short and recurs. The key finds its *entry* in a table, which is a kernel
whose arguments hold the operands of many.
"""

import functools
from collections.abc import Callable
from typing import Any

from .._core import native, nvtx
from .._core.backend import COST_LIMIT, Buffer, Context, Starter, starter_of
from .._core.cache import Cache
from .._core.native import Int
from .._core.spec import Kind, Spec
from .._fusion import schedule
from .._fusion.graph import decode
from .._fusion.materialize import LARGE
from .._fusion.schedule import Stage
from .._planning.plan import Table
from .dispatch import can_wait, counts, dispatch_step
from .sizes import flatten, length_of
from .value import Value
from .walk import Walk, walk

#: Fewer families than this do not repay the compiling of a table.
FEWEST: Int = 4
#: Fewer than so many that are small do so only when they have been asked for so often.
_MANY: Int = 32
_RECURRING: Int = 4
#: The most families for one call of `try_launch`. The cache must keep the entries of them all.
MOST_FAMILIES: Int = 512
#: The results of one launch take at most this much, in units of cost: 1/256 of the GPU's memory. The operands that they
#: replace are freed before the next.
_MOST_WRITTEN: Int = COST_LIMIT // 8
_REDUCE = Kind.REDUCE

#: The entry for each key, and the schedule's stage and table for each flat key; False where there is none.
entries: Cache = Cache()
forms: Cache = Cache()


class TableEntry:
    """What one key puts in a table."""

    __slots__ = ("demands", "encoded", "length", "results", "scratch", "sizes", "slots", "stage", "table", "written")

    table: Any
    #: As in a Step and in Steps. The stage is that of the flat key.
    stage: Stage
    slots: tuple[int, ...]
    results: tuple[int, ...]
    sizes: list[int]
    demands: tuple[tuple[int, int], ...]
    length: Int
    encoded: bytes
    #: The bytes of its results, and those that it needs of the workspace.
    written: Int
    scratch: Int

    def __init__(self, key: tuple[Any, ...], stage: Stage, table: Table, demands: tuple[tuple[int, int], ...]) -> None:
        specs = [token for token in key if type(token) is Spec]
        self.table, self.stage, self.demands, self.length = table, stage, demands, length_of(key)
        self.slots = stage.slots[:-1] if stage.plan.workspace_size else stage.slots
        self.results = tuple([node.number for node in stage.results])
        self.sizes = [specs[number].layout.nbytes for number in self.results]
        self.encoded, self.written = length_of(key).to_bytes(4, "little"), sum(self.sizes)
        self.scratch = (self.length + table.span - 1) // table.span * table.block_bytes


def sums_among(nodes: list[Any]) -> list[Value]:
    """The recipes that reduce a whole array."""
    found: list[Value] = []
    value: Value
    for value in nodes:
        if value.spec.kind is _REDUCE and value.spec.layout.size == 1:
            found.append(value)
    return found


def try_launch(families: list[list[Value]], may_wait: bool) -> Callable[[], object] | None:
    """Launch those of some families that are enough for a table, and return None; or return something to call, without
    the lock, before trying again. No family stores a recipe that another needs. Needs the lock."""
    before: Int = counts.launches
    alike: dict[tuple[Any, Context], list[Any]] = {}
    unknown: dict[tuple[Any, ...], None] = {}
    for family in families:
        first: Value = family[0]
        done = walk(family, first.context)
        if done.foreign is None and done.nodes and not done.context.on_host:
            found = entries.get(key := tuple(done.key))
            done.key.clear()  # The collector would go through it again and again.
            if found is None:
                unknown[key] = None
            elif found is not False:
                entry: TableEntry = found
                alike.setdefault((entry.table, done.context), []).append((entry, done))
    if unknown:
        return functools.partial(_learn, list(unknown))
    chosen = []
    for (table, context), members in alike.items():
        if len(members) >= FEWEST and (table.plan.ready or _is_worth_compiling(table, context, members)):
            if not table.plan.ready:
                return table.plan.compile  # type: ignore[no-any-return]
            chosen.append((table, context, members))
    for table, context, members in chosen:
        start: Int = 0
        while start < len(members):
            stop = _end_of_launch(members, start, table.capacity, context)
            if not _launch(table, context, members[start:stop], may_wait, before):
                return None
            start, before = stop, before + 1
    return None


def _is_worth_compiling(table: Any, context: Context, members: list[Any]) -> bool:
    """A few small maps are left to the interpreter until they recur. Sums are not, as their bits would then change."""
    table.requests += 1 if context.capture is None else _RECURRING
    is_small: bool = len(members) < _MANY and sum([entry.length for entry, _ in members]) < LARGE
    return not (is_small and context.preferences.interpret and not table.block_bytes and table.requests < _RECURRING)


def _end_of_launch(members: list[Any], start: Int, capacity: Int, context: Context) -> Int:
    room: Int = _MOST_WRITTEN * context.cost_unit
    stop: Int
    for stop in range(start, min(start + capacity, len(members))):
        entry: TableEntry = members[stop][0]
        room -= entry.written
        if room < 0 and stop > start:
            return stop
    return min(start + capacity, len(members))


def _launch(table: Any, context: Context, members: list[Any], may_wait: bool, launches: Int) -> bool:
    """Launch one table, unless there have been other `launches` since the walks: a finaliser may have run any code."""
    data: list[Any] = []
    buffers: list[Buffer] = []
    length: Int = 0
    scratch: Int = 0
    entry: TableEntry
    done: Walk
    buffer: Buffer
    value: Value
    position: Int
    for entry, done in members:
        for size in entry.sizes:
            buffer = context.stream.allocate(size)
            buffers.append(buffer)
            done.data.append(buffer.address)
        for position in range(len(entry.slots)):
            data.append(done.data[native.integer_at(entry.slots, position)])
        data.append(entry.encoded)
        length, scratch = length + entry.length, scratch + entry.scratch
    if scratch:
        workspace: Buffer = context.stream.allocate(scratch)
        data.append(workspace.address)
    stage = _stage_of_all(members[0][0].stage, table, len(members), length)
    run: Starter = starter_of(nvtx.with_range(table.plan.compile().run, stage.ops, stage.plan.sku))
    if counts.launches != launches:
        return False
    dispatch_step(run, stage, context.stream, data, None, None, False, may_wait and can_wait(context.stream))
    if context.capture is not None:
        for _, done in members:
            context.capture.walked(done.nodes)
        context.capture.launched(run, stage, data, None, [*buffers, workspace] if scratch else buffers, False)
    buffers.reverse()
    for entry, done in members:
        for number, amount in entry.demands:
            value = done.nodes[number]
            value.demands += amount
        for number in entry.results:
            value = done.nodes[number]
            value.store(buffers.pop())
        if stage.writes:
            value = done.nodes[-1]
            value.store(value.operands[0][0].buffer)
        done.nodes = []
    return True


def _stage_of_all(stage: Any, table: Any, count: Int, length: Int) -> Any:
    descriptor = stage.descriptor._replace(extents=(length,))
    return Stage(table.plan, descriptor, (), (), stage.ops, f"{count} alike were needed", (), stage.writes)


def _learn(keys: list[tuple[Any, ...]]) -> None:
    for key in keys:
        flat = flatten(key)
        form = flat is not None and forms.get(flat)
        if form is None and flat is not None:
            form = forms.put(flat, schedule.for_table(decode(flat[1:]), flat[0]) or False)
        entries.put(key, TableEntry(key, *form) if form else False)
