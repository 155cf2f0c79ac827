"""Recording a primitive as a new array, and the primitives that have no operands or only move elements."""

from collections.abc import Sequence
from typing import Any

from .._core import dtypes
from .._core.backend import Backend, Context
from .._core.cache import Cache
from .._core.device_errors import in_doubt, merge_faults
from .._core.dtypes import DType, Scalar
from .._core.layout import Box, Layout, Shape, layout_of, reshaped_strides
from .._core.scope import current_scope, is_plain, open_tapes, resolve_context
from .._core.spec import Kind, Spec, copy_spec, make_spec
from .._runtime import pending, writes
from .._runtime.value import BatchedStorage, Value, faults_of, inner_batch, lazy_value, stored_value
from .array import (
    Array,
    alignment,
    as_mutable,
    from_value,
    get_layout,
    get_storage,
    is_scalar,
    make_view,
    operand,
    region,
    view,
)

#: A join of more pieces than this is written piece by piece, because a fused join computes all of them everywhere.
MOST_FUSED_PIECES = 8

#: The view of `reshape_to` for each layout and shape.
_reshapes: Cache = Cache()


def defer(spec: Spec, operands: tuple[Any, ...], home: Context) -> Array:
    """The array that `spec` makes from `operands`. `home` is the context of the first."""
    plain = is_plain()
    value = lazy_value(spec, operands, home.plain if plain else resolve_context(home))
    if value.batch is not None:
        return value.batch.batcher.record(spec, operands, home)  # type: ignore[no-any-return]
    x: Array = from_value(value, spec.layout)
    try:
        if plain or (tracing := current_scope().tracing) is None:
            pending.admit(value)
        else:
            tracing(value)
    except BaseException:
        del x  # The traceback must not keep a failed op alive, to be launched again.
        raise
    if not plain:
        for tape in open_tapes():
            tape.recorded(spec, operands, value)
    return x


def batcher_of(arrays: Any) -> Any:
    """The innermost call of `vmap` in which some of these arrays vary, or None. They can be mixed with other things."""
    found: BatchedStorage | None = None
    for item in arrays:
        if type(item) is Array:
            value: Value = get_storage(item).value
            if value.batch is not None:
                found = inner_batch(found, value.batch)
    return None if found is None else found.batcher


def all_examples(x: Array, fill: Any = None) -> Array:
    """`x` with a leading axis for each call of `vmap` in which it varies. The host can read this.

    Any `fill` takes the place of the examples that do not take the present branch.
    """
    while (batcher := batcher_of((x,))) is not None:
        x = batcher.stack(x if fill is None else batcher.where_active(x, fill))
    return x


def record(spec: Spec, operands: Sequence[Array | bytes], home: Context | None = None) -> Array:
    """`record_operands` for arrays and encoded scalars."""
    return record_operands(spec, tuple([operand(x) if isinstance(x, Array) else (x, None) for x in operands]), home)


def record_operands(spec: Spec, operands: tuple[Any, ...], home: Context | None = None) -> Array:
    """`defer` for a result that can be empty. Without `home` the first array's is used, else the device's."""
    for item, offset in operands:
        if home is None and offset is not None:
            first: Value = item
            home = first.context
    if home is None:
        home = spec.layout.backend.default_context
    if spec.layout.size:
        return defer(spec, operands, home)
    empty = new_empty(spec.layout, home)
    get_storage(empty).value.faults = None if home.on_host else faults_of(operands)
    return empty


def depends_on(result: Array, *sources: Array) -> Array:
    """`result`, a new array, which now raises whatever error on the device `sources` do."""
    if in_doubt and not result._layout.backend.host_memory:
        value: Value | None = result._storage.value
        while value is not None:
            for x in sources:
                value.faults = merge_faults(value.faults, get_storage(x).value.faults)
            value = None if value.batch is None else value.batch.storage.value
    return result


def context_of(x: Array) -> Context:
    """The context that `x` belongs to."""
    return get_storage(x).value.context


def current_context(x: Array) -> Context:
    """The context of an op recorded now whose first operand is `x`."""
    return resolve_context(context_of(x))


def new_empty(layout: Layout, home: Context | None = None) -> Array:
    """A new array of a dense layout, with whatever its memory holds."""
    context = resolve_context(home or layout.backend.default_context)
    return from_value(stored_value(pending.allocate(context.stream, layout.nbytes), context), layout)


def new_full(layout: Layout, scalar: Scalar, caller: str, home: Context | None = None) -> Array:
    """A new array of a dense layout, with `scalar` everywhere."""
    return record_operands(copy_spec(None, layout), ((dtypes.encode(scalar, layout.dtype, caller), None),), home)


def constant(value: Scalar, shape: Shape, dtype: DType, like: Array) -> Array:
    """An array of one value, on the device and stream of `like`."""
    return new_full(layout_of(like._layout.backend, dtype, shape), value, "full", context_of(like))


def iota(length: int, backend: Backend, home: Context | None = None) -> Array:
    """0, 1, 2, ... as int64."""
    return record(make_spec(Kind.IOTA, None, layout_of(backend, dtypes.int64, (length,)), (), ()), [], home)


def arange_like(length: int, like: Array) -> Array:
    """0, 1, 2, ... on the device and stream of `like`."""
    return iota(length, like._layout.backend, context_of(like))


def clone(x: Array, dtype: DType | None = None, *, row_major: bool = False) -> Array:
    """A new array with the elements of `x`, converted to `dtype`."""
    source, value = get_layout(x), get_storage(x).value
    if row_major:
        layout = layout_of(source.backend, source.dtype if dtype is None else dtype, source.shape)
    else:
        layout = source.compact(dtype)
    return record_operands(copy_spec(source, layout), ((value, x._offset),), value.context)


def as_viewable(x: Array) -> Array:
    """`x`, or a 0-d array with the value of a scalar. A user's view is made from this, so no write reaches a scalar."""
    return as_mutable(clone(x)) if is_scalar(x) else x


def copy_to_layout(x: Array, layout: Layout) -> Array:
    """A new array with the elements of `x`, in a dense layout of its shape."""
    return record_operands(copy_spec(get_layout(x), layout), (operand(x),))


def ensure_layout(x: Array, layout: Layout) -> Array:
    """`x` in a dense layout of its shape, at an aligned address: itself if it is so already."""
    return x if get_layout(x).matches(layout) and not alignment(x) else copy_to_layout(x, layout)


def cast(x: Array, dtype: DType) -> Array:
    """`x` itself if it has `dtype`, else a converted copy."""
    return x if get_layout(x).dtype is dtype else clone(x, dtype)


def to_compute_dtype(x: Array) -> Array:
    """`x` in the dtype in which to compute: half precision becomes float32."""
    return cast(x, dtypes.compute_dtype(get_layout(x).dtype))


def reshape_to(x: Array, shape: Shape) -> Array:
    """`x` in a shape of the same size: a view where the strides allow, else a copy."""
    layout: Layout | None = _reshapes.get(key := (get_layout(x), shape))
    if layout is None:
        if (strides := reshaped_strides(get_layout(x), shape)) is None:
            return reshape_to(clone(x, row_major=True), shape)
        layout = _reshapes.put(key, get_layout(x).as_strided(shape, strides))
    return make_view(get_storage(x), layout, x._offset if layout.size else 0, x._access)


def flatten(x: Array) -> Array:
    """The elements in row-major order, as a view where the strides allow."""
    return x if x.ndim == 1 else reshape_to(x, (x.size,))


def join_pieces(layout: Layout, pieces: Sequence[tuple[Box, Array]], most: int = MOST_FUSED_PIECES) -> Array:
    """A new array of a dense layout, made of pieces that fill their boxes and together cover it. Up to `most` fuse."""
    home = context_of(pieces[0][1])
    pieces = [(box, piece) for box, piece in pieces if piece.size]
    context = resolve_context(home)
    boxes, arrays = tuple(box for box, _ in pieces), [piece for _, piece in pieces]

    def spec() -> Spec:
        views = tuple(piece._layout for piece in arrays)
        return make_spec(Kind.JOIN, None, layout, views, (layout.dtype,) * len(views), boxes)

    if (batcher := batcher_of(arrays)) is not None:
        joined: Array = batcher.join(spec(), tuple([operand(piece) for piece in arrays]), pieces, most)
        return joined
    if len(pieces) <= most and (context.limit or current_scope().tracing):
        return record(spec(), arrays, home)
    result = new_empty(layout, home)
    parts: list[Any] = []
    for box, piece in pieces:
        start = sum(low * stride for (low, _), stride in zip(box, layout.strides, strict=True))
        parts.append((region(view(result, piece.shape, layout.strides, start)), operand(piece), piece._layout))
    writes.fill(parts, context)
    for tape in open_tapes():
        tape.recorded(spec(), [operand(piece) for piece in arrays], result._storage.value)
    return result
