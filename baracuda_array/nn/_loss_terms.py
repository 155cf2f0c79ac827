"""What the losses share: their operands, their reductions, and pieces of their formulas."""

from typing import Any

import numpy as np

from .._array.arguments import as_float_array, placement, require_real
from .._array.array import Array
from .._array.record import cast
from .._array.tape import detach, requires_grad
from .._core import dtypes
from .._core.arguments import as_bool, as_choice
from .._core.dtypes import DType
from .._core.layout import Shape, broadcast_shapes, broadcasts_to
from .._special.elementary import log_expit
from .._standard.searching import where

REDUCTIONS = ("none", "mean", "sum")


def reduction_of(
    reduction: str, size_average: Any, reduce: Any, caller: str, options: tuple[str, ...] = REDUCTIONS
) -> str:
    """The reduction that is meant. Either of the two older arguments overrides `reduction`."""
    as_choice(reduction, options, "reduction", caller)
    if size_average is None and reduce is None:
        return reduction
    averages = size_average is None or as_bool(size_average, "size_average", caller)
    if reduce is not None and not as_bool(reduce, "reduce", caller):
        return "none"
    return "mean" if averages else "sum"


def operands(caller: str, **named: Any) -> tuple[list[Array], DType]:
    """Arguments in the dtype of the arithmetic, and the dtype of the result.

    The first must hold floats. Integers, booleans and Python's numbers among the others do not widen the result.
    """
    (name, first), *others = named.items()
    arrays = [as_float_array(first, name, caller, placement(*named.values()))]
    dtype = arrays[0].dtype
    for _, given in others:
        arrays.append(x := require_real(given, caller, arrays[0]))
        if x.dtype is not dtype and x.dtype in dtypes.FLOATS and isinstance(given, Array | np.ndarray):
            dtype = dtypes.promote((dtype, x.dtype))
    return [cast(x, dtypes.compute_dtype(dtype)) for x in arrays], dtype


def common_shape(caller: str, *arrays: Array) -> Shape:
    """The shape to which `arrays` broadcast."""
    return broadcast_shapes([x.shape for x in arrays], caller)


def factors(given: Any, name: str, caller: str, like: Array) -> Array:
    """Weights that broadcast to the shape of `like`, in its dtype."""
    weight = require_real(given, caller, like)
    if not broadcasts_to(weight.shape, like.shape):
        raise ValueError(f"{caller}: {name} must broadcast to the shape {like.shape}, got {weight.shape}")
    return cast(weight, like.dtype)


def class_weights(weight: Any, count: int, dtype: DType, caller: str, like: Array) -> Array | None:
    """Any weights for `count` classes, in the dtype of the arithmetic for a result of `dtype`."""
    if weight is None:
        return None
    vector = require_real(weight, caller, like)
    if vector.shape != (count,):
        raise ValueError(f"{caller}: weight must have shape ({count},), one for each class, got {vector.shape}")
    return cast(vector, dtypes.compute_dtype(dtype))


def hinge(x: Array) -> Array:
    """`max(x, 0)`, with a derivative of one at zero."""
    return where(x < 0, 0, x)


def clamp_min(x: Array, least: Array | float) -> Array:
    """`max(x, least)`, with a derivative of one everywhere."""
    return where(x < least, x - detach(x) + least if requires_grad(x) else least, x)


def logistic_loss(x: Array, y: Array, boost: Array | None = None) -> Array:
    """The binary cross entropy of the logits `x`, with the term of `y` times any `boost`.

    Both logarithms share one softplus, and take the same branch at zero, so derivatives of every order are right there.
    """
    positive = x > 0
    above, below = where(positive, x, 0), where(positive, 0, x)
    shared = log_expit(above - below)
    return (1 - y) * (above - shared) - (y if boost is None else y * boost) * (shared + below)
