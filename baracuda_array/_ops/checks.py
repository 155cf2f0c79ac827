"""Checking elements on the device, with no wait. The error comes when something made from them is read."""

from __future__ import annotations

from .._core import dtypes, reduce_ops
from .._core.context import current_scope
from .._core.faults import Check
from .._fusion import pending
from .array import Array
from .indexed import check_indices
from .record import depends_on
from .reduce import reduce


def require(condition: Array, message: str, result: Array, *, together: bool = True) -> Array:
    """`result`, a new array, which now raises ValueError unless `condition` holds everywhere.

    If `together`, the two are stored now and share their pass over memory.
    """
    if not condition.size:
        return result
    broken = reduce(reduce_ops.any, ~condition, None, False, dtypes.bool_, dtypes.int8, "any")
    if together and not current_scope().tracing:
        pending.evaluate([broken._storage.value, result._storage.value])
    return depends_on(result, check_indices(broken, 1, Check(message, ValueError)))
