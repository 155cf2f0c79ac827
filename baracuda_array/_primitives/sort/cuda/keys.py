"""The source of a kernel that compares elements through kernels/sort/keys.cuh."""

import math

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.kernel import Arguments
from ...._core import dtypes
from ...._core.dtypes import DType


def keyed_source(header: str, dtype: DType, arguments: Arguments, constants: dict[str, int], *lines: str) -> str:
    """The kernels of `header` for elements of `dtype`. `lines` may use the type Bits, and `arguments` may use them."""
    kind, bits = dtypes.kind(dtype), 8 * dtype.itemsize
    infinite = int.from_bytes(dtypes.encode(math.inf, dtype, "sort"), "little") if kind == "f" else 0
    types = [f"typedef u{bits} Bits;", f"typedef u{max(bits, 32)} Key;", *lines]
    return kernel.source(
        f"sort/{header}", arguments, [dtype], {"SIGNED": kind in "if", "INFINITE": infinite, **constants}, types
    )
