"""The general gather and scatters."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._array.array import Array, ArrayLike, view
from .._array.tape import alias
from .._array.transfer import as_array, first_array
from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool, as_integers
from .._core.dtypes import Scalar, extreme_value
from .._core.layout import Shape
from .._core.scalar_ops import ScalarOp
from .._layers.catalog import listed
from .._standard.searching import where
from ._arguments import ALL, INTEGERS, NUMBERS, REAL, as_axis_ints, as_operand, as_operands, other_axes, require_scalar
from ._boxes import Boxes, GatherScatterMode, Mode, accumulate_boxes, as_mode, as_positions, overwrite_boxes, read_boxes
from ._conversion import convert_element_type
from ._declare import publish

__all__ = [
    "GatherDimensionNumbers", "GatherScatterMode", "ScatterDimensionNumbers", "gather", "scatter", "scatter_add",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_sub",
]  # fmt: skip

Axes: TypeAlias = tuple[int, ...]
#: The pass in which a scatter with each op uses atomics in a way that shows.
ATOMICS: dict[ScalarOp | None, str] = {
    None: "",
    scalar_ops.add: "forward",
    scalar_ops.subtract: "forward",
    scalar_ops.minimum: "backward",
    scalar_ops.maximum: "backward",
    scalar_ops.multiply: "both",
}


class GatherDimensionNumbers(NamedTuple):
    """How the axes of `gather`'s operand, indices and result belong together.

    - `offset_dims`: the axes of the result that run over a slice, ascending. Its others are those of the indices.
    - `collapsed_slice_dims`: the axes of the operand along which a slice has length one and leaves no axis, ascending.
    - `start_index_map`: the axis of the operand for each entry of the last axis of the indices.
    - `operand_batching_dims`, `start_indices_batching_dims`: pairs of axes of the operand and of the indices that go in
      step.
    """

    offset_dims: Axes
    collapsed_slice_dims: Axes
    start_index_map: Axes
    operand_batching_dims: Axes = ()
    start_indices_batching_dims: Axes = ()


class ScatterDimensionNumbers(NamedTuple):
    """How the axes of `scatter`'s operand, indices and updates belong together.

    The fields match those of `GatherDimensionNumbers` one by one, with the updates in the place of the result.
    """

    update_window_dims: Axes
    inserted_window_dims: Axes
    scatter_dims_to_operand_dims: Axes
    operand_batching_dims: Axes = ()
    scatter_indices_batching_dims: Axes = ()


def _as_dimension_numbers(numbers: Any, kind: Any, x: Array, indices: Array, caller: str) -> GatherDimensionNumbers:
    """Dimension numbers of either kind, checked against the operand and the indices."""
    names = kind._fields
    if getattr(numbers, "_fields", None) != names:
        raise TypeError(f"{caller}: dimension_numbers must be a lax.{kind.__name__}, got {numbers!r}")
    fields = [as_integers(axes, name, caller) for axes, name in zip(numbers, names, strict=True)]
    window, collapsed, mapped, batch, index_batch = fields
    if not indices.ndim or indices.shape[-1] != len(mapped):
        raise TypeError(
            f"{caller}: the last axis of the indices must have an entry for each of {names[2]} {mapped}, "
            f"got shape {indices.shape}"
        )
    ranks = (len(window) + indices.ndim - 1, x.ndim, x.ndim, x.ndim, indices.ndim - 1)
    for name, axes, rank, ascends in zip(names, fields, ranks, (True, True, False, False, False), strict=True):
        if len(set(axes) & set(range(rank))) != len(axes) or (ascends and list(axes) != sorted(axes)):
            order = "ascending" if ascends else "distinct"
            raise TypeError(f"{caller}: {name} must be {order} axes from 0 to {rank - 1}, got {axes}")
    if set(batch) & {*collapsed, *mapped}:
        raise TypeError(f"{caller}: {names[3]} {batch} can have no axis of {names[1]} or {names[2]}, got {numbers}")
    if len(window) + len(collapsed) + len(batch) != x.ndim:
        raise TypeError(
            f"{caller}: {names[0]}, {names[1]} and {names[3]} must together have an entry for each axis of shape "
            f"{x.shape}, got {numbers}"
        )
    if [x.shape[axis] for axis in batch] != [indices.shape[axis] for axis in index_batch]:
        raise TypeError(
            f"{caller}: the batching axes {batch} of shape {x.shape} must have the lengths of the axes {index_batch} "
            f"of the indices, of shape {indices.shape}"
        )
    return GatherDimensionNumbers(*fields)


def _sliced_axes(x: Array, numbers: GatherDimensionNumbers) -> Axes:
    """The axis of the operand for each of `offset_dims`."""
    return other_axes(x.ndim, *numbers.collapsed_slice_dims, *numbers.operand_batching_dims)


def _make_boxes(x: Array, indices: Array, numbers: GatherDimensionNumbers, lengths: Shape) -> Boxes:
    """The boxes that have `lengths` along `offset_dims`."""
    window, _, mapped, batch, index_batch = numbers
    rank = len(window) + indices.ndim - 1
    outer = other_axes(rank, *window)
    runs = dict(zip(window, _sliced_axes(x, numbers), strict=True))
    runs |= {outer[theirs]: axis for theirs, axis in zip(index_batch, batch, strict=True)}
    spread, strides = [1] * rank, [0] * rank
    for axis, n, stride in zip(outer, indices.shape, indices._layout.strides, strict=False):
        spread[axis], strides[axis] = n, stride
    starts = {axis: as_positions(view(indices[..., k], tuple(spread), tuple(strides))) for k, axis in enumerate(mapped)}
    return Boxes(tuple(lengths[window.index(i)] if i in window else n for i, n in enumerate(spread)), runs, starts)


def _default_fill(x: Array) -> Scalar:
    kind = dtypes.kind(x.dtype)
    return float("nan") if kind in "fc" else extreme_value(x.dtype, lowest=kind == "i")


@listed("all", "operand, fill_value", atomics="backward")
def gather(
    operand: ArrayLike, start_indices: ArrayLike, dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int], *, unique_indices: bool = False, indices_are_sorted: bool = False, mode: Mode = None,
    fill_value: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """Slices of `operand` of the shape `slice_sizes`, one from each start along the last axis of `start_indices`.

    `mode` is a `GatherScatterMode`, by default "promise_in_bounds". `fill_value` goes with "fill"; by default it is
    NaN, the lowest signed integer, the highest unsigned one, or True. `unique_indices` and `indices_are_sorted` are
    promises, on which the result does not rely.

    >>> rows = xp.lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(0,), start_index_map=(0,))
    >>> print(xp.lax.gather(xp.eye(2), xp.asarray([[1], [7]]), rows, (1, 2), mode="fill", fill_value=-1))
    [[ 0.  1.]
     [-1. -1.]]
    """
    x = as_array(operand, "gather", first_array((operand, start_indices)))
    indices, mode = as_operand(start_indices, INTEGERS, "start_indices", "gather", x), as_mode(mode, "gather")
    as_bool(unique_indices, "unique_indices", "gather")
    as_bool(indices_are_sorted, "indices_are_sorted", "gather")
    numbers = _as_dimension_numbers(dimension_numbers, GatherDimensionNumbers, x, indices, "gather")
    sizes, sliced = as_axis_ints(x, slice_sizes, "slice_sizes", "gather"), _sliced_axes(x, numbers)
    for axis, (size, n) in enumerate(zip(sizes, x.shape, strict=True)):
        single = min(n, 1) if axis in numbers.operand_batching_dims else 1
        if not 0 <= size <= n or (axis not in sliced and size != single):
            raise TypeError(
                f"gather: slice_sizes must fit in shape {x.shape}, and be 1 along collapsed and batching axes, "
                f"got {sizes}"
            )
    boxes = _make_boxes(x, indices, numbers, tuple(sizes[axis] for axis in sliced))
    if mode is not GatherScatterMode.FILL_OR_DROP:
        if fill_value is not None:
            raise ValueError(f"gather: fill_value has no use with the mode {mode.name}; pass mode='fill'")
        return read_boxes(x, boxes)
    fill = as_array(_default_fill(x) if fill_value is None else fill_value, "gather", x)
    require_scalar(fill, "fill_value", "gather")
    return where(boxes.is_inside(x), read_boxes(x, boxes), convert_element_type(fill, x.dtype))


def _make_scatter(name: str, kinds: str, op: ScalarOp | None, summary: str) -> Callable[..., Array]:
    def function(
        operand: ArrayLike, scatter_indices: ArrayLike, updates: ArrayLike, dimension_numbers: ScatterDimensionNumbers,
        *, indices_are_sorted: bool = False, unique_indices: bool = False, mode: Mode = None,
    ) -> Array:  # fmt: skip
        x, values = as_operands((operand, updates), kinds, name, first_array((operand, scatter_indices)))
        indices, mode = as_operand(scatter_indices, INTEGERS, "scatter_indices", name, x), as_mode(mode, name)
        unique = as_bool(unique_indices, "unique_indices", name)
        as_bool(indices_are_sorted, "indices_are_sorted", name)
        numbers = _as_dimension_numbers(dimension_numbers, ScatterDimensionNumbers, x, indices, name)
        window, most = numbers.offset_dims, tuple(x.shape[axis] for axis in _sliced_axes(x, numbers))
        outer = tuple(n for axis, n in enumerate(values.shape) if axis not in window)
        lengths = tuple(n for axis, n in enumerate(values.shape) if axis in window)
        if outer != indices.shape[:-1] or len(lengths) != len(most) or any(map(int.__gt__, lengths, most)):
            raise TypeError(
                f"{name}: updates must have lengths of at most {most} along the axes {window}, and the lengths "
                f"{indices.shape[:-1]} of the indices along the others, got shape {values.shape}"
            )
        boxes = _make_boxes(x, indices, numbers, lengths)
        if op is None:
            return overwrite_boxes(x, boxes, values, mode, unique=unique)
        if op is scalar_ops.subtract:
            return accumulate_boxes(scalar_ops.add, alias(x), boxes, -values, mode)
        return accumulate_boxes(op, alias(x), boxes, values, mode)

    return publish(function, name, summary, kinds, "operand, updates", ATOMICS[op])


scatter = _make_scatter(
    "scatter",
    ALL,
    None,
    """A copy of `operand` with the windows of `updates` put at the starts along the last axis of `scatter_indices`.

    Where windows overlap, each element comes from the last in row-major order of `updates`. That takes extra work,
    which `unique_indices` spares by promising that none overlap. `mode` is a
    `GatherScatterMode`; by default a window that is not wholly inside is dropped. `indices_are_sorted` is a promise on
    which the result does not rely.

    >>> each = xp.lax.ScatterDimensionNumbers((), inserted_window_dims=(0,), scatter_dims_to_operand_dims=(0,))
    >>> print(xp.lax.scatter(xp.zeros(3), xp.asarray([[2], [9]]), xp.asarray([5.0, 6.0]), each))
    [0. 0. 5.]
    """,
)
scatter_add = _make_scatter("scatter_add", NUMBERS, scalar_ops.add, "`scatter` that adds every update to its place.")
scatter_sub = _make_scatter("scatter_sub", NUMBERS, scalar_ops.subtract, "`scatter` that subtracts every update.")
scatter_mul = _make_scatter("scatter_mul", NUMBERS, scalar_ops.multiply, "`scatter` that multiplies by every update.")
scatter_min = _make_scatter("scatter_min", REAL, scalar_ops.minimum, "`scatter` that keeps the smallest; NaN wins.")
scatter_max = _make_scatter("scatter_max", REAL, scalar_ops.maximum, "`scatter` that keeps the largest; NaN wins.")
