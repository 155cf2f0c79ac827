"""From a group of nodes to a Program, by pushing views down to the loads."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import NamedTuple, TypeAlias

from .._core import dtypes, reduce_ops, scalar_ops
from .._core.dtypes import DType
from .._core.layout import Box, Layout, dense_strides, memory_order
from .._core.spec import Kind
from .._planning.operands import unrepeated_size
from .._planning.program import Instruction, Opcode, Program
from .access import Access, NotAffine, combine, coordinates, restrict, through
from .coalesce_axes import arrange
from .graph import Edge, Leaf, Node
from .small_vectors import MOST_COMPONENTS

#: A stack whose components go to different threads is stored if its pieces take more instructions than this.
MOST_REDONE = 64

#: A kernel's indices: (length, whether it is reduced) for each axis, in the order of its nodes' own axes.
Space: TypeAlias = tuple[tuple[int, bool], ...]


class CannotInline(Exception):
    """`node` has to be stored first."""

    def __init__(self, node: Node, reason: str = "a view of it needs the elements in memory") -> None:
        self.node, self.reason = node, reason


class Misfit(Exception):
    """These nodes cannot share a kernel."""


class _Split(Exception):
    """Start again with one axis of the space split in two."""


class _Spread(Exception):
    """Start again with each thread taking all of one axis of the space."""


class _AlongRows(Exception):
    """Start again with one axis of the space as the reduced one."""


class Lowered(NamedTuple):
    """A group of nodes as one kernel."""

    #: The nodes that it stores.
    members: list[Node]
    space: Space
    program: Program
    #: What goes in each of the program's operand slots, and how many bytes into it.
    sources: list[Node | Leaf]
    shifts: list[int]
    #: Every node that it computes.
    computed: set[Node]


def space_of(node: Node) -> Space:
    """The space of a kernel that computes this node alone."""
    if node.reduces:
        view = node.edges[0].view
        assert view is not None
        return tuple((n, axis in node.spec.params) for axis, n in enumerate(view.shape) if n > 1)
    return tuple((n, False) for n in node.spec.layout.shape if n > 1)


def lower(members: list[Node], space: Space, roots: Container[Node]) -> Lowered:
    """The kernel over `space` that stores `members`, and loads any other of the `roots`."""
    unsplit: Exception | None = None
    spread: int | None = None
    while True:
        builder = _Builder(space, spread, roots)
        try:
            for member in members:
                builder.store(member)
        except _Spread as wish:
            (spread,) = wish.args
            continue
        except _AlongRows as wish:
            space = tuple((n, axis == wish.args[0]) for axis, (n, _) in enumerate(space))
            continue
        except _Split as split:
            axis, inner, otherwise = split.args
            axis, spread, unsplit = builder.axes[axis], None, unsplit or otherwise
            length, reduced = space[axis]
            space = (*space[:axis], (length // inner, reduced), (inner, reduced), *space[axis + 1 :])
            continue
        except Misfit as misfit:
            # A split can cut across a join that fitted before; then the node that wanted it is the prerequisite.
            try:
                raise unsplit or misfit from None
            finally:
                # Its traceback refers to this frame, and that cycle would keep the callers' arrays alive.
                unsplit = otherwise = None
        sources, shifts = [source for source, _ in builder.slots], [shift for _, shift in builder.slots]
        program = arrange(builder.space, list(builder.numbers), tuple(map(alignment, sources, shifts)))
        return Lowered(members, space, program, sources, shifts, {node for node, _ in builder.values})


def without_stores(lowered: Lowered, passing: Container[Node]) -> Lowered:
    """The same kernel, which no longer stores those of its members that are `passing`."""
    code = lowered.program.code
    steps = [n for n, i in enumerate(code) if i.do is not Opcode.STORE or lowered.sources[i.slot] not in passing]
    program, slots = lowered.program.subset(steps)
    return lowered._replace(
        members=[member for member in lowered.members if member not in passing],
        program=program,
        sources=[lowered.sources[slot] for slot in slots],
        shifts=[lowered.shifts[slot] for slot in slots],
    )


def alignment(source: Node | Leaf, shift: int) -> int | None:
    """The address, modulo 16, that lies `shift` bytes into an operand; None for a scalar."""
    return source.alignment if isinstance(source, Leaf) else shift % 16


def _in_memory(layout: Layout) -> list[int]:
    """The lengths of the axes, from the slowest-moving to the fastest."""
    return [layout.shape[axis] for axis in memory_order(layout.strides)]


class _Builder:
    def __init__(self, space: Space, spread: int | None, roots: Container[Node]) -> None:
        self.full_space, self.spread, self.roots = space, spread, roots
        #: Those of the full space that are left to the kernel.
        self.axes = [axis for axis in range(len(space)) if axis != spread]
        self.space = tuple(space[axis] for axis in self.axes)
        self.whole: Box = tuple((0, n) for n, _ in self.space)
        self.numbers: dict[Instruction, int] = {}
        self.slots: dict[tuple[Node | Leaf, int], int] = {}
        self.values: dict[tuple[Node, Access], int] = {}
        #: Where each member stored so far is computed.
        self.placed: dict[Node, set[Access]] = {}
        #: How many joins are being lowered. A kernel can skip their pieces, even inside those pieces' boxes.
        self.open_joins = 0

    def _counter(self, *kinds: bool) -> tuple[list[Access], int]:
        """The row-major position among the axes that are reduced, kept or either, and how many there are.

        There is a position for each index along the spread axis.
        """
        lengths = tuple(n if reduced in kinds else 1 for n, reduced in self.full_space)
        strides, spread = dense_strides(lengths), self.spread
        offsets = [0] if spread is None else [k * strides[spread] for k in range(lengths[spread])]
        kept = tuple(strides[axis] for axis in self.axes)
        return [Access(offset, kept, self.whole) for offset in offsets], math.prod(lengths)

    def _emit(self, instruction: Instruction) -> int:
        return self.numbers.setdefault(instruction, len(self.numbers))

    def _at(self, do: Opcode, dtype: DType, access: Access, slot: int = -1, args: tuple[int, ...] = ()) -> int:
        box = () if access.box == self.whole or do is Opcode.INDEX else access.box
        return self._emit(Instruction(do, dtype, args, None, slot, access.offset, access.strides, box))

    def _slot(self, source: Node | Leaf, shift: int = 0) -> int:
        return self.slots.setdefault((source, shift), len(self.slots))

    def _retry(self, failure: NotAffine, otherwise: Exception) -> Exception:
        if failure.split and self.space[failure.split[0]][0] % failure.split[1] == 0:
            return _Split(*failure.split, otherwise)
        return otherwise

    def store(self, node: Node) -> None:
        """Compute one element of `node` at each index, or one for each row, and store it."""
        layout = node.spec.layout
        (rows, row_count), (elements, element_count) = self._counter(False), self._counter(False, True)
        if node.reduces:
            if (node.size, node.reduced_size) != (row_count, element_count // row_count):
                raise Misfit
        elif node.size not in (row_count, element_count):
            raise Misfit
        target = node.edges[0] if node.spec.kind is Kind.WRITE else Edge(node, layout, 0, layout.dtype)
        assert target.view is not None
        leader = self._transposed_member(node)
        for position in rows if node.size == row_count else elements:
            try:
                access = through(position, leader.shape, dense_strides(leader.shape), leader.strides)
                place = through(access, layout.shape, layout.strides, target.view.strides)
            except NotAffine as failure:
                raise self._retry(failure, Misfit()) from None
            value = self._value(node, access)
            self.placed.setdefault(node, set()).add(access)
            self._at(Opcode.STORE, layout.dtype, place, self._slot(target.source), (value,))

    def _transposed_member(self, node: Node) -> Layout:
        """The layout of a member whose transpose `node` is laid out as, so that both go through memory in one order.

        If there is none, that of `node`.
        """
        layout = node.spec.layout
        for member in self.placed if node.spec.kind is Kind.MAP else ():
            other = member.spec.layout
            is_alike = member.spec.kind is Kind.MAP and len(other.shape) == len(layout.shape) > 1
            if is_alike and other.shape != layout.shape and _in_memory(other) == _in_memory(layout):
                return other
        return layout

    def _value(self, node: Node, access: Access) -> int:
        number = self.values.get((node, access))
        if number is None:
            try:
                number = self.values[node, access] = self._compute(node, access)
            except NotAffine as failure:
                raise self._retry(failure, Misfit() if node in self.roots else CannotInline(node)) from None
        return number

    def _compute(self, node: Node, access: Access) -> int:
        spec, layout = node.spec, node.spec.layout
        if spec.kind is Kind.IOTA:
            return self._at(Opcode.INDEX, dtypes.int64, access)
        if spec.kind is Kind.JOIN:
            self.open_joins += 1
            number = self._join(node, access)
            self.open_joins -= 1
            return number
        if spec.kind is Kind.GATHER:
            return self._gather(node, access)
        if spec.kind is Kind.CHECK:
            return self._cast(self._bound(node, access, spec.params), dtypes.int64, layout.dtype)
        if spec.kind is Kind.REDUCE:
            return self._reduction(node, access)
        if spec.kind in (Kind.CALL, Kind.SCAN):
            return self._scan(node, access)
        args = []
        for edge in node.edges[spec.kind is Kind.WRITE :]:
            inner = (
                through(access, layout.shape, layout.strides, edge.view.strides, edge.offset) if edge.view else access
            )
            args.append(self._operand(edge, inner))
        if spec.kind is Kind.WRITE or spec.op is scalar_ops.copy:
            return args[0]
        return self._emit(Instruction(Opcode.APPLY, layout.dtype, tuple(args), spec.op))

    def _operand(self, edge: Edge, access: Access) -> int:
        source = edge.source
        if edge.view is None:
            return self._emit(Instruction(Opcode.SCALAR, edge.dtype, slot=self._slot(source)))
        if edge.picks_part and (source in self.placed or source not in self.roots):
            assert isinstance(source, Node)
            pairs = Access(access.offset // 2, tuple(stride // 2 for stride in access.strides), access.box)
            whole = self._operand(Edge(source, source.spec.layout, 0, source.spec.layout.dtype), pairs)
            part = scalar_ops.imag if edge.offset % 2 else scalar_ops.real
            number = self._emit(Instruction(Opcode.APPLY, edge.view.dtype, (whole,), part))
        elif source in self.placed:
            assert isinstance(source, Node)
            everywhere = access._replace(box=self.whole)
            if everywhere not in self.placed[source] or edge.recasts:
                raise Misfit
            number = self.values[source, everywhere]
        elif isinstance(source, Leaf) or source in self.roots:
            # The view's start goes into the address, as for a leaf, so one kernel serves whichever the source is.
            slot = self._slot(source, edge.offset * edge.view.dtype.itemsize)
            number = self._at(Opcode.LOAD, edge.view.dtype, access._replace(offset=access.offset - edge.offset), slot)
        else:
            number = self._value(source, access)
        return self._cast(number, edge.view.dtype, edge.dtype)

    def _cast(self, number: int, have: DType, want: DType) -> int:
        return number if have is want else self._emit(Instruction(Opcode.CAST, want, (number,)))

    def _bound(self, node: Node, access: Access, length: int) -> int:
        """The checked index of a gather or a check. It gets the flag only if the kernel goes over all the indices."""
        (*_, edge, flag), layout = node.edges, node.spec.layout
        assert edge.view is not None
        inner = through(access, layout.shape, layout.strides, edge.view.strides, edge.offset)
        index = self._operand(edge, inner)
        index = self._cast(index, edge.dtype, edge.dtype if edge.dtype is dtypes.uint64 else dtypes.int64)
        covers = access.has_distinct(node.size) or inner.has_distinct(unrepeated_size(layout.shape, edge.view.strides))
        slot = self._slot(flag.source) if node.spec.kind is Kind.CHECK or (covers and not self.open_joins) else -1
        box = () if access.box == self.whole else access.box
        return self._emit(Instruction(Opcode.BOUND, dtypes.int64, (index,), slot=slot, box=box, length=length))

    def _gather(self, node: Node, access: Access) -> int:
        (source, _, offset, dtype), layout, problem = node.edges[0], node.spec.layout, node.spec.params
        if source in self.placed:
            raise Misfit
        args, slot = (self._bound(node, access, problem.length),), self._slot(source, offset * dtype.itemsize)
        start, strides, _ = through(access, layout.shape, layout.strides, problem.indexed_strides)
        gather = Instruction(Opcode.GATHER, dtype, args, None, slot, start, strides)
        return self._emit(gather._replace(length=problem.length, step=problem.step))

    def _reduction(self, node: Node, access: Access) -> int:
        """See the operand as dense memory in which the elements of each result lie together."""
        (edge,), spec, length = node.edges, node.spec, node.reduced_size
        assert edge.view is not None
        shape, view = edge.view.shape, edge.view.strides
        inner = dense_strides(tuple(n if axis in spec.params else 1 for axis, n in enumerate(shape)))
        outer = (stride * length for stride in spec.layout.strides if stride)
        dense = tuple(inner[axis] if axis in spec.params or n == 1 else next(outer) for axis, n in enumerate(shape))

        def element(terms: Sequence[tuple[Access, int]], offset: int) -> int:
            position = combine([(access, length), *terms], offset, access.box)
            return self._operand(edge, through(position, shape, dense, view, edge.offset))

        if node.folded:
            do, args = Opcode.FOLD, [element([], k) for k in range(length)]
        else:
            (along,), _ = self._counter(True)
            do, args = Opcode.REDUCE, [element([(along, 1)], 0)]
            if spec.op.positional:
                args.append(self._at(Opcode.INDEX, dtypes.int64, along))
        result = dtypes.int64 if spec.op.positional else edge.dtype
        return self._cast(self._emit(Instruction(do, result, tuple(args), spec.op)), result, spec.layout.dtype)

    def _scan(self, node: Node, access: Access) -> int:
        """A scan fuses where a thread has all of its short axis, or where the kernel's rows are its own."""
        layout, (edge,), (op, axis, _, short) = node.spec.layout, node.edges, node.spec.params
        if access.box != self.whole:
            raise CannotInline(node, "it is a scan")
        index, wide = coordinates(access, layout.shape, layout.strides), dtypes.compute_dtype(layout.dtype)

        def term(steps_back: int) -> int:
            assert edge.view is not None
            place = access._replace(offset=access.offset - steps_back * layout.strides[axis])
            element = self._operand(edge, through(place, layout.shape, layout.strides, edge.view.strides, edge.offset))
            return self._cast(self._cast(element, edge.dtype, layout.dtype), layout.dtype, wide)

        if short and self._is_fixed(index[axis]):
            total, *later = (term(steps) for steps in range(index[axis].offset, -1, -1))
            step = scalar_ops.add if op is reduce_ops.sum else scalar_ops.multiply
            for number in later:
                total = self._emit(Instruction(Opcode.APPLY, wide, (total, number), step))
        elif not short and self._runs_along_rows(index, axis, layout.shape[axis]):
            total = self._emit(Instruction(Opcode.SCAN, wide, (term(0),), op))
        else:
            raise CannotInline(node, "it is a scan")
        return self._cast(total, wide, layout.dtype)

    def _runs_along_rows(self, index: Sequence[Access], axis: int, length: int) -> bool:
        """Whether each row is all of one line along `axis`, in order. If there are no rows yet, start again."""
        reduced = [a for a, (_, is_reduced) in enumerate(self.space) if is_reduced]
        moving = [a for a, slope in enumerate(index[axis].strides) if slope]
        if self.spread is not None or len(moving) != 1 or reduced not in ([], moving):
            return False
        slopes = [coordinate.strides[moving[0]] for coordinate in index]
        if self.space[moving[0]][0] != length or slopes != [a == axis for a in range(len(slopes))]:
            return False
        if not reduced:
            raise _AlongRows(moving[0])
        return True

    def _is_fixed(self, component: Access) -> bool:
        """Whether all threads have the same index along a short axis. If a spread axis would see to it, start again."""
        moving = [axis for axis, slope in enumerate(component.strides) if slope]
        free = self.spread is None and not any(reduced for _, reduced in self.space)
        if free and len(moving) == 1 and len(self.space) > 1 and self.space[moving[0]][0] <= MOST_COMPONENTS:
            raise _Spread(moving[0])
        return not moving

    def _join(self, node: Node, access: Access) -> int:
        layout = node.spec.layout
        index = coordinates(access, layout.shape, layout.strides)
        components = (i for i, n in zip(index, layout.shape, strict=True) if 1 < n <= MOST_COMPONENTS)
        redone, start = node.by_point and not self._is_fixed(next(components)), len(self.numbers)
        pieces = []
        for edge, bounds in zip(node.edges, node.spec.params, strict=True):
            box: Box | None = access.box
            for coordinate, (low, high) in zip(index, bounds, strict=True):
                box = None if box is None else restrict(box, coordinate, low, high)
            if box is None:
                continue
            strides = edge.view.strides if edge.view else (0,) * len(bounds)
            origin = edge.offset - sum(stride * low for stride, (low, _) in zip(strides, bounds, strict=True))
            pieces.append((box, self._operand(edge, combine(list(zip(index, strides, strict=True)), origin, box))))
            if redone and len(self.numbers) - start > MOST_REDONE:
                raise Misfit if node in self.roots else CannotInline(node, "it would be redone for each component")
            if box == access.box:
                break
        result = pieces.pop()[1]
        for box, value in reversed(pieces):
            inside = self._emit(Instruction(Opcode.INSIDE, dtypes.bool_, box=box))
            result = self._emit(Instruction(Opcode.APPLY, layout.dtype, (inside, value, result), scalar_ops.where))
        return result
