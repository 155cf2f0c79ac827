"""Matrix products that are recorded as sums of products, which fuse on both sides and take any size at no cost."""

from ..._array.array import Array, get_layout, get_storage
from ..._array.record import cast, current_context
from ..._array.reduce import reduce
from ..._array.slicing import select
from ..._array.ufuncs import apply_to
from ..._core import reduce_ops, scalar_ops
from ..._core.dtypes import DType, compute_dtype, float32, float64
from ..._core.native import Int

#: Up to this many multiplications take less time than a call of the vendor's library.
TINY = 1 << 16
#: Stacks of matrices with sides up to this long take at most a fifth longer as a sum than with a kernel, on an H100.
TINY_SIDE = 4
_COLUMNS, _STACKED = (Ellipsis, None), (Ellipsis, None, slice(None), slice(None))


def can_fuse(x1: Array, x2: Array) -> bool:
    """Whether the products would be summed without being stored, and no way to multiply has been asked for."""
    context = current_context(x1)
    if get_storage(x1).value.eager or get_storage(x2).value.eager or not context.limit:
        return False
    preferences = context.preferences
    return not (preferences.deterministic or preferences.backend or preferences.algorithm)


def is_light(x1: Array, x2: Array) -> bool:
    """Whether these are real vectors or matrices that fit, and whose product is bound by memory or by its launch."""
    a, b = get_layout(x1), get_layout(x2)
    if not (0 < len(a.shape) <= 2 and 0 < len(b.shape) <= 2 and a.size and b.size and a.backend is b.backend):
        return False
    inner: Int = b.shape[0]
    if a.dtype is not b.dtype or not (a.dtype is float64 or a.dtype is float32) or a.shape[-1] != inner:
        return False
    return a.size == inner or b.size == inner or a.size <= TINY // (b.size // inner)


def saves_a_pass(x1: Array, x2: Array) -> bool:
    """Whether these are stacks of tiny real matrices that fit, one of which would have to be stored for a kernel."""
    if get_storage(x1).value.buffer is not None and get_storage(x2).value.buffer is not None:
        return False
    a, b = get_layout(x1), get_layout(x2)
    if min(len(a.shape), len(b.shape)) < 2 or not (a.dtype is float64 or a.dtype is float32):
        return False
    return max(a.shape[-2], a.shape[-1], b.shape[-1]) <= TINY_SIDE


def multiply_and_sum(x1: Array, x2: Array, dtype: DType) -> Array:
    """`x1 @ x2`, in `dtype`."""
    wide = dtype if dtype is float64 or dtype is float32 else compute_dtype(dtype)
    a, b, axis = cast(x1, wide), cast(x2, wide), -1
    if len(get_layout(b).shape) > 1:
        stacks: bool = len(get_layout(a).shape) > 1 and len(get_layout(b).shape) > 2
        a, b, axis = select(a, _COLUMNS), select(b, _STACKED) if stacks else b, -2
    return reduce(reduce_ops.sum, apply_to(scalar_ops.multiply, (a, b), "matmul"), axis, False, wide, dtype, "matmul")
