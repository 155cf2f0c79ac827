"""Arrays as text, in NumPy's style and under NumPy's print options."""

from typing import Any

import numpy as np

from .._core import dtypes
from .array import Array, view
from .record import all_examples
from .transfer import to_host


def _format_elements(x: Array, **options: Any) -> str:
    """Only the elements that are shown are computed and copied to the host."""
    settings = np.get_printoptions()
    shown = list(x.shape)
    if x.size > settings["threshold"]:
        # Both ends of each long axis, with one element more than is shown so that NumPy still leaves some out.
        edge = settings["edgeitems"] + 1
        axes: list[tuple[int, int]] = []
        for axis, (n, stride) in enumerate(zip(x.shape, x._layout.strides, strict=True)):
            shown[axis] = min(n, 2 * edge)
            axes += [(2, stride * (n - edge)), (edge, stride)] if n > 2 * edge else [(n, stride)] * (n > 1)
        x = view(x, tuple(n for n, _ in axes), tuple(stride for _, stride in axes))
        options["threshold"] = 0
    host = to_host(x).reshape(shown)
    return np.array2string(host.astype(np.float32) if x.dtype is dtypes.bfloat16 else host, **options)


def to_repr(x: Array) -> str:
    """`Array([1., 2.], dtype=float32, device='cuda:0')`."""
    x = all_examples(x)
    hidden = x.size > np.get_printoptions()["threshold"] or (not x.size and x.ndim > 1)
    shape = f"shape={x.shape}, " if hidden else ""
    return f"Array({_format_elements(x, separator=', ', prefix='Array(')}, {shape}dtype={x.dtype}, device='{x.device}')"


def to_str(x: Array) -> str:
    """The elements alone. Inside `vmap` they are those of all examples."""
    x = all_examples(x)
    return _format_elements(x) if x.ndim else str(to_host(x))


def to_format(x: Array, specification: str) -> str:
    """A 0-d array formats as the number that it holds."""
    if not specification:
        return to_str(x)
    if x.ndim:
        raise TypeError(f"format: only a 0-d array takes a format such as {specification!r}, got shape {x.shape}")
    return format(to_host(x).item(), specification)
