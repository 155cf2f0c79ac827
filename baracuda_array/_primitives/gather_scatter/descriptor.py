"""The descriptors of gathers, scatters, accumulating scatters and compactions."""

import functools
import itertools
import math
from typing import NamedTuple

from ..._core import dtypes, scalar_ops
from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides, dense_strides, merge_axes
from ..._core.scalar_ops import ScalarOp
from ..._planning.operands import FLAG, Operands, in_order, read, unrepeated_size, written
from ..._planning.plan import Precision

#: Where the byte for each pick starts in the scratch memory of an ordered scatter.
BEATEN_START = 16
#: An ordered scatter has a slot for each place up to this many places for each pick, and beyond that a hash table. Up
#: to the second number it has room for a bit for each place.
MOST_SLOTS, MOST_BITS = 4, 64
#: The chunk of a compaction is a multiple of this many elements.
COMPACTION_TILE = 4096


class LastPickTable(NamedTuple):
    """How an ordered scatter finds the last pick of each place, in its own kernel. Offsets are in bytes."""

    picks: int
    #: (length, stride) of the index array's axes. The strides number the lines, whose picks cannot meet each other's.
    axes: tuple[tuple[int, ...], ...]
    #: Whether the slots have 64 bits.
    wide: bool
    #: The logarithm of the size of a hash table; 0 if each place has a slot.
    slot_bits: int
    table_start: int
    bits_start: int
    nbytes: int


@functools.lru_cache(maxsize=256)
def _last_pick_table(problem: "IndexDescriptor") -> LastPickTable:
    axes = zip(problem.shape, problem.indexed_strides, problem.index_strides, strict=True)
    shape, lines = zip(*[(n, n if across else 1) for n, across, step in axes if step], strict=True)
    picks, places = math.prod(shape), math.prod(lines) * problem.length
    slot_bits = 0 if places <= MOST_SLOTS * picks else (2 * picks - 1).bit_length()
    wide = picks >= 1 << 32
    sizes = [picks, (1 << slot_bits if slot_bits else places) * (8 if wide else 4)]
    sizes.append(-(-places // 8) if places <= MOST_BITS * picks else 0)
    ends = itertools.accumulate([size + -size % 16 for size in sizes], initial=BEATEN_START)
    return LastPickTable(picks, tuple(merge_axes(shape, dense_strides(lines))), wide, slot_bits, *list(ends)[1:])


class IndexDescriptor(NamedTuple):
    """At each point of `shape`, moves an element between `plain` and `indexed`, `index * step` further on in that.

    A negative index counts from `length`. An index out of range moves nothing and sets `fault`, two int64, to
    (that index, 1).
    """

    #: Whether it writes `indexed`, and not `plain`.
    scatters: bool
    dtype: DType
    index_dtype: DType
    shape: Shape
    indexed_strides: Strides
    index_strides: Strides
    plain_strides: Strides
    length: int
    step: int
    #: A power of two, at most 16, that divides the addresses of `indexed` and `plain`.
    alignment: int
    #: Whether a scatter must see to it that the last value for a place wins. The index is then a row-major array along
    #: all the axes but those of whole rows, and `scratch` holds the `last_pick_table`.
    ordered: bool = False
    #: Whether the CPU's scatter stores its other elements after a bad index, as a GPU's does.
    drop: bool = False

    @property
    def name(self) -> str:
        """Of the op."""
        return "scatter" if self.scatters else "gather"

    @property
    def last_pick_table(self) -> LastPickTable:
        """Of an ordered scatter."""
        return _last_pick_table(self)

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        indexed, plain = (written, read) if self.scatters else (read, written)
        return in_order(
            indexed=indexed(self.dtype),
            index=read(self.index_dtype),
            fault=FLAG,
            plain=plain(self.dtype),
            scratch=written(dtypes.uint8, self.ordered),
        )

    def traffic(self) -> tuple[int, int]:
        """The bytes of the elements and of the indices."""
        moved = math.prod(self.shape) * self.dtype.itemsize
        indices = unrepeated_size(self.shape, self.index_strides)
        return moved + indices * self.index_dtype.itemsize, moved


def order_matters(op: ScalarOp, dtype: DType) -> bool:
    """Whether combining the same elements in another order can give other bits."""
    return op in (scalar_ops.add, scalar_ops.multiply) and dtypes.kind(dtype) in "fc"


class AccumulateDescriptor(NamedTuple):
    """A scatter that combines each value with the element that it lands on."""

    #: `add`, `multiply`, `minimum` or `maximum`.
    op: ScalarOp
    #: Its dtype, of at least 32 bits, is that of `indexed`. Its alignment is that of `index` and `plain`.
    places: IndexDescriptor
    #: Of `plain`, whose elements are converted as they are read.
    value_dtype: DType
    #: Whether an index out of range is passed over without a fault.
    drop: bool
    #: Whether the index ascends along the first axis, which alone can repeat a place, and varies along no other.
    #: `plain` is then row-major and of the same dtype, and may be overwritten.
    in_runs: bool

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return self.places.operands | in_order(plain=read(self.value_dtype))

    @property
    def reach(self) -> tuple[int, int]:
        """The lowest offset in `indexed` that can be picked, and the number of elements from there to the highest."""
        places = self.places
        axes = [*zip(places.shape, places.indexed_strides, strict=True), (places.length, places.step)]
        spans = [(n - 1) * stride for n, stride in axes]
        return sum(span for span in spans if span < 0), sum(map(abs, spans)) + 1

    def traffic(self) -> tuple[int, int]:
        """The bytes of the indices and the values, and of the elements that they can change."""
        places = self.places
        indices = unrepeated_size(places.shape, places.index_strides)
        values = unrepeated_size(places.shape, places.plain_strides)
        changed = min(math.prod(places.shape), self.reach[1]) * places.dtype.itemsize
        return indices * places.index_dtype.itemsize + values * self.value_dtype.itemsize + changed, changed

    def precision(self, *, ordered: bool) -> Precision:
        """Unless the plan is `ordered`, timing decides the order in which the values of one place are combined."""
        dtype = self.places.dtype
        exact = not order_matters(self.op, dtype)
        return Precision(dtype.name, dtype, ordered or exact, exact)


class CompactDescriptor(NamedTuple):
    """The elements of an array, in row-major order, at which a contiguous, aligned mask is true.

    `counts` are the numbers of true elements in the mask's chunks.
    """

    dtype: DType
    length: int
    chunk: int
    #: (length, stride) of the array's axes; none gives the positions themselves.
    axes: tuple[tuple[int, ...], ...]
    #: Whether this is the step before, which writes those numbers.
    counts: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        mask = read(dtypes.bool_)
        if self.counts:
            return in_order(mask=mask, counts=written(dtypes.int64))
        source = read(self.dtype, bool(self.axes))
        return in_order(mask=mask, counts=read(dtypes.int64), source=source, out=written(self.dtype))

    @property
    def gives_distinct(self) -> bool:
        """Whether no two elements of the result are equal."""
        return not (self.counts or self.axes)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the mask. The rest depends on how much of it is true."""
        return self.length, 0
