"""Recording reductions."""

from typing import Any

from .._core.arguments import as_axes
from .._core.cache import bounded_put
from .._core.dtypes import DType
from .._core.layout import Axes, Layout, dense_strides, layout_of, memory_order
from .._core.reduce_ops import ReduceOp
from .._core.spec import Kind, Spec, make_spec
from .array import Array
from .record import context_of, defer, depends_on, new_empty, new_full

_specs: dict[tuple[Any, ...], Spec] = {}


def _resolve(op: ReduceOp, source: Layout, axes: tuple[int, ...], keepdims: bool, wide: DType, result: DType) -> Spec:
    kept = [axis for axis in range(len(source.shape)) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else source.shape[axis] for axis in kept)
    steps = tuple(source.strides[axis] for axis in kept)
    strides = dense_strides(shape, memory_order(steps)) if source.distinct == source.size else None
    layout = layout_of(source.backend, result, shape, strides)
    return make_spec(Kind.REDUCE, op, layout, (source,), (wide,), tuple(sorted(axes)))


def reduce(op: ReduceOp, x: Array, axis: Axes | None, keepdims: bool, wide: DType, result: DType, caller: str) -> Array:
    """Reduce `x`, converted to `wide`, and convert the outcome to `result`."""
    source = x._layout
    if axis is not None and type(axis) is not int:
        axis = as_axes(axis, len(source.shape), caller)
    key = (op, source, axis, bool(keepdims), wide, result)
    spec = _specs.get(key)
    if spec is None:
        axes = as_axes(axis, len(source.shape), caller)
        spec = bounded_put(_specs, key, _resolve(op, source, axes, keepdims, wide, result))
    if source.size:
        value = x._storage.value
        return defer(spec, ((value, x._offset),), value.context)
    if all(source.shape[axis] for axis in spec.params):
        return depends_on(new_empty(spec.layout, context_of(x)), x)
    if op.identity is None:
        raise ValueError(f"{caller}: there is nothing to choose from along axes {spec.params} of shape {source.shape}")
    return depends_on(new_full(spec.layout, op.identity, caller, context_of(x)), x)
