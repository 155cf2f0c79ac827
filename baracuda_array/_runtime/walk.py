"""The walk over pending values that makes the key of a schedule. `_fusion/graph.py` describes its format."""

from typing import Any

from .._core.backend import Context
from .._fusion.graph import AGAIN, CARRIED, LIVE, WHOLE_DEMAND
from .value import Value


class OtherContext(Exception):
    """The walk met a pending value of another context, which must be launched first."""


def walk(
    value: Value, context: Context, key: list[Any], seen: dict[Any, int], data: list[Any], nodes: list[Any]
) -> int:
    """Add a pending value to `key`, its addresses and scalars to `data`, and its pending values to `nodes`.

    This is the host path's inner loop. The recursion is bounded by the limit on a recipe's cost.
    """
    if value.context is not context:
        raise OtherContext(value)
    for item, offset in value.operands:
        if offset is None:
            key.append(None)
            data.append(item)
            continue
        source: Value = item
        buffer = source.buffer
        if buffer is None:
            token = seen.get(source) or walk(source, context, key, seen, data, nodes)
            key.append((~token, offset) if offset else token)
            continue
        address = buffer.address + offset if offset else buffer.address
        known = seen.get(address)
        if known is None:
            known = seen[address] = len(data) * 16 + (address & 15)
            data.append(address)
        if buffer.stream is not context.stream:
            buffer.read_on(context.stream)
        key.append(known)
    key.append(value.spec)
    if value.owner() is not None:
        key.append(AGAIN if value.demands and value.demands >= WHOLE_DEMAND else LIVE)
    elif value.demands:
        key.append(CARRIED)
    token = seen[value] = ~len(nodes)
    nodes.append(value)
    return token
