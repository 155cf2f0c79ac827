"""Conversions, scalar ops and reductions on NumPy's arrays, for direct calls and for programs alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import dtypes, numpy_forms, reduce_ops
from ..._core.cache import Recent
from ..._core.dtypes import DType, HostArray
from ..._core.reduce_ops import ReduceOp
from ..._core.scalar_ops import ScalarOp

#: What `ufunc_of` gives, with False for None.
_ufuncs: Recent = Recent(512)


def castable(x: HostArray, dtype: DType) -> HostArray:
    """What NumPy is to convert to `dtype`. A complex number gives its real part, and bfloat16 goes by float32."""
    if x.dtype.kind == "c" and dtypes.kind(dtype) not in "bc":
        x = x.real
    if dtypes.bfloat16 in (x.dtype, dtype) and x.dtype != dtype:
        x = x.astype(np.float32)
    return x


def cast(x: HostArray, dtype: DType) -> HostArray:
    """`x` in `dtype`."""
    return x if x.dtype is dtype else castable(x, dtype).astype(dtype, copy=False)


def ufunc_of(op: ScalarOp, dtype: DType) -> Any:
    """The ufunc that computes `op` on operands of `dtype` and can itself store the result; None if there is none."""
    found = _ufuncs.get(op, dtype, None, 0)
    if found is None:
        form = numpy_forms.simplest(op.numpy, dtype)
        found = isinstance(form, np.ufunc) and dtype not in dtypes.HALVES and form
        _ufuncs.put(op, dtype, None, 0, found)
    return found or None


def apply(op: ScalarOp, operands: Sequence[HostArray]) -> Any:
    """`op` of operands that have been converted to its dtypes. The result has yet to be."""
    if op.widens(operands[-1].dtype):
        return op.numpy(*[x.astype(np.float32) for x in operands])
    return op.numpy(*operands)


def widens_as_it_goes(op: ReduceOp, have: DType, want: DType) -> bool:
    """Whether a reduction needs no converted copy of its operand. NumPy sums all integers in 64 bits."""
    return op is reduce_ops.sum and want in (dtypes.int64, dtypes.uint64) and dtypes.kind(have) in "biu"


def reduce(op: ReduceOp, x: HostArray, axes: tuple[int, ...]) -> Any:
    """Reduce `axes` away. A position counts along them in the order in which they are given."""
    if not op.positional:
        return op.numpy(x, axis=axes)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return op.numpy(x.transpose(*kept, *axes).reshape(*[x.shape[axis] for axis in kept], -1))
