"""Recording reductions."""

from typing import Any

from .._core.arguments import as_axes
from .._core.dtypes import DType
from .._core.layout import Axes, Layout, dense_strides, layout_of, memory_order
from .._core.native import Int
from .._core.reduce_ops import ReduceOp
from .._core.spec import Kind, Spec, specs
from .array import Array, get_layout, get_storage
from .record import context_of, defer, depends_on, new_empty, new_full


def _resolve(op: ReduceOp, source: Layout, axes: tuple[int, ...], keepdims: bool, wide: DType, result: DType) -> Spec:
    kept = [axis for axis in range(len(source.shape)) if keepdims or axis not in axes]
    shape = tuple([1 if axis in axes else source.shape[axis] for axis in kept])
    steps = [source.strides[axis] for axis in kept]
    strides = dense_strides(shape, memory_order(steps)) if source.distinct == source.size else None
    layout = layout_of(source.backend, result, shape, strides)
    return Spec(Kind.REDUCE, op, layout, (source,), (wide,), tuple(sorted(axes)))


def _is_plain(axis: Any) -> bool:
    """Whether these axes can be a key as they are. True and 1.0 equal 1, and must be refused."""
    if type(axis) is not tuple:
        return axis is None or type(axis) is int
    for item in axis:  # noqa: SIM110
        if type(item) is not int:
            return False
    return True


def reduce(op: ReduceOp, x: Array, axis: Axes | None, keepdims: bool, wide: DType, result: DType, caller: str) -> Array:
    """Reduce `x`, converted to `wide`, and convert the outcome to `result`."""
    source = get_layout(x)
    rank: Int = len(source.shape)
    key = (op, source, axis if _is_plain(axis) else as_axes(axis, rank, caller), bool(keepdims), wide, result)
    spec: Spec | None = specs.get(key)
    if spec is None:
        spec = specs.put(key, _resolve(op, source, as_axes(key[2], rank, caller), keepdims, wide, result))
    if source.size:
        value = get_storage(x).value
        return defer(spec, ((value, x._offset),), value.context)
    if 0 not in [source.shape[number] for number in spec.params]:
        return depends_on(new_empty(spec.layout, context_of(x)), x)
    if op.identity is None:
        raise ValueError(f"{caller}: there is nothing to choose from along axes {spec.params} of shape {source.shape}")
    return depends_on(new_full(spec.layout, op.identity, caller, context_of(x)), x)
