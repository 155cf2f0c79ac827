"""The records of the softmax family. They work along ascending `axes`."""

import functools
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import cast, clone, to_compute_dtype
from ..._array.replay import replay
from ..._array.tape import Pullback, save_for_backward
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes
from ..._core.layout import dense_strides, layout_of, memory_order
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._standard.elementwise import exp
from ..rows.descriptor import columns_of, fuses_if_short, rows_along
from . import composite, cuda
from .descriptor import SoftmaxDescriptor, SoftmaxKind


def _describe(
    x: ArraySpec, *, kind: SoftmaxKind, axes: tuple[int, ...], precise: bool = False, wide: bool = False
) -> KernelCall | None:
    result = x.layout.compact()
    if not result.size or result.dtype not in dtypes.FLOATS:
        return None
    if kind == "logsumexp":
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(result.shape))
        dtype = dtypes.compute_dtype(result.dtype) if wide else result.dtype
        result = layout_of(result.backend, dtype, shape, dense_strides(shape, memory_order(result.strides)))
    rows = rows_along(*x, axes)
    problem = SoftmaxDescriptor(kind, rows, columns_of(*x, axes), False, result.dtype, precise)
    return KernelCall(problem, (result,), fuses_with=fuses_if_short("x", rows.shape[2] * rows.dtype.itemsize))


def _describe_backward(y: ArraySpec, g: ArraySpec, *, kind: SoftmaxKind, axes: tuple[int, ...]) -> KernelCall | None:
    if (forward := _describe(y, kind=kind, axes=axes)) is None:
        return None
    problem = forward.descriptor._replace(backward=True)
    fuses = fuses_if_short("g", 2 * problem.rows.shape[2] * g.layout.dtype.itemsize)
    return KernelCall(problem, forward.results, {"g": y.layout.compact()}, fuses_with=fuses)


def _softmax(x: Array, *, kind: SoftmaxKind, axes: tuple[int, ...], precise: bool = False) -> Array:
    return replay(composite.softmax, (kind, axes, precise), x) if x.size else clone(x)


def _softmax_vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, *, kind: SoftmaxKind, axes: tuple[int, ...], **_: Any
) -> Pullback:
    y = save_for_backward(results[0])
    return lambda g: bind(SOFTMAX_BACKWARD, y, g, kind=kind, axes=axes)


def _logsumexp_vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, **_: Any) -> Pullback:
    x, total = save_for_backward((x, results[0]))
    return lambda g: [cast(mul_no_nan(g, exp(to_compute_dtype(x) - total)), x.dtype)]


def _is_precise(x: Array, *, precise: bool = False, **_: Any) -> bool:
    """The rules start from the rounded result, and would lose what `precise` keeps."""
    return precise


def _softmax_vmap(x: Array, *, axes: tuple[int, ...], **params: Any) -> Sequence[Array]:
    return bind(SOFTMAX, x, axes=tuple([axis + 1 for axis in axes]), **params)


SOFTMAX = Op(
    "softmax", cuda.ALGORITHMS, _describe, inputs=("x",), composite=_softmax,
    vjp=Vjp(_softmax_vjp, after_composite=True, unless=_is_precise), vmap=_softmax_vmap,
)  # fmt: skip
SOFTMAX_BACKWARD = Op(
    "softmax_backward", cuda.ALGORITHMS, _describe_backward, ("x", "g"), composite=composite.softmax_backward
)
#: Keeps `axes`. Under a tape the result is `wide`, as the gradient would magnify the rounding of half precision.
LOGSUMEXP = Op(
    "logsumexp", cuda.ALGORITHMS, functools.partial(_describe, kind="logsumexp"), inputs=("x",),
    composite=composite.logsumexp, vjp=Vjp(_logsumexp_vjp, {"wide": True}, after_composite=True, unless=_is_precise),
)  # fmt: skip
