"""What the kernels that include kernels/order_statistics/rows.cuh share."""

from ...._backends.cuda.runtime.kernel import Arguments
from ...._primitives.sort.cuda.keys import keyed_source
from ..descriptor import Rows


def bounds_of(rows: Rows) -> tuple[int, ...]:
    """What the index type must hold."""
    return rows.reach, rows.number, rows.length


def add_rows(arguments: Arguments, rows: Rows) -> None:
    """Add the constants that find the elements."""
    arguments.extents(rows.shape)
    arguments.indices(strides=rows.strides, start=rows.start, rows=rows.number, length=rows.length)


def source_for(header: str, rows: Rows, arguments: Arguments, constants: dict[str, int], *lines: str) -> str:
    """The kernels of `header`."""
    axes = {"OUTER": rows.outer, "INNER": len(rows.shape) - rows.outer}
    keys = keyed_source("keys", rows.dtype, arguments, axes | constants, *lines)
    return f'{keys}#include "order_statistics/{header}.cuh"\n'
