"""What the losses that have kernels share with the others."""

from .._array.array import Array
from .._array.record import cast
from .._core.dtypes import DType
from .._standard.statistical import sum


def reduce_losses(losses: Array, reduction: str, dtype: DType, divisor: Array | None = None) -> Array:
    """The result of a loss. A mean divides by the number of `losses`, unless there is a `divisor`."""
    if reduction != "none":
        total = sum(losses)
        losses = total if reduction == "sum" else total / (losses.size if divisor is None else divisor)
    return cast(losses, dtype)
