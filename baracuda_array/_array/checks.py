"""Checking elements on the device, with no wait. The error comes when something made from them is read."""

import functools

from .._core import dtypes, reduce_ops
from .._core.backend import Context
from .._core.device_errors import Check, new_flag
from .._core.layout import layout_of
from .._core.scope import current_scope
from .._runtime import pending, writes
from .._runtime.value import Value, stored_value
from .array import Array, from_value, operand, region, view
from .record import all_examples, current_context, depends_on
from .reduce import reduce
from .transfer import host_view

_index_check = functools.lru_cache(maxsize=256)(Check)


def require(
    condition: Array, message: str, result: Array, *, together: bool = True, error: type[Exception] = ValueError
) -> Array:
    """`result`, a new array, which now raises `error` unless `condition` holds everywhere.

    If `together`, the two are stored now and share their pass over memory.
    """
    if not condition.size:
        return result
    condition = all_examples(condition, True)
    broken = reduce(reduce_ops.any, ~condition, None, False, dtypes.bool_, dtypes.int64, "any")
    context, tracing = current_context(broken), current_scope().tracing
    if context.on_host and not tracing:
        if host_view(broken):
            raise error(message)
        return result
    flag = fault_flag(context, Check(message, error))
    depends_on(result, flag, broken)
    if not tracing:
        if together:
            pending.evaluate([broken._storage.value, result._storage.value])
        writes.write(region(view(flag, (), (), 1)), operand(broken), broken._layout, context)
    return result


def error_flag(context: Context, error_context: str | Check | None) -> Value:
    """The flag in which a kernel reports a bad index. What is made from it then raises, naming `error_context`."""
    check = _index_check(error_context) if isinstance(error_context, str) else error_context
    flag, faults = new_flag(context.stream, check, pending.allocate)
    return stored_value(flag, context, faults=faults)


def fault_flag(context: Context, error_context: str | Check | None) -> Array:
    """`error_flag`, as an operand."""
    return from_value(error_flag(context, error_context), layout_of(context.stream.backend, dtypes.int64, (2,)))
