"""`pad`, with PyTorch's arguments."""

from collections.abc import Sequence
from typing import Any

from .._array.array import Array, ArrayLike, permute, unpermute
from .._array.record import cast, clone, context_of, new_full, to_compute_dtype
from .._array.tape import requires_grad
from .._array.transfer import as_array
from .._array.ufuncs import scalar_type
from .._core.arguments import as_choice, as_integers
from .._core.dtypes import Scalar
from .._core.layout import layout_of, memory_order
from .._layers.catalog import listed
from .._numpy import padding

__all__ = ["pad"]

#: NumPy's name for each mode.
_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@listed("all", "input")
def pad(input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: Scalar | None = None) -> Array:
    """`input` with more elements around its last axes: `pad` is (before, after) for the last, then the one before, ...

    The mode "constant" adds `value`, by default zero. "reflect" mirrors about the outermost element, "replicate"
    repeats it, and "circular" wraps round; the first and the last go through the axis at most once. A negative width
    removes elements: before wrapping, but after mirroring or repeating.

    >>> print(xp.nn.pad(xp.arange(1, 5), (2, -1), mode="reflect"))
    [3 2 1 2 3]
    """
    x, given = as_array(input, "pad"), as_integers(pad, "pad", "pad")
    as_choice(mode, _MODES, "mode", "pad")
    if len(given) % 2 or len(given) > 2 * x.ndim:
        raise ValueError(f"pad: pad must be up to {x.ndim} pairs of widths for the shape {x.shape}, got {pad}")
    if value is not None and scalar_type(value) is None:
        raise TypeError(f"pad: value must be a number, got {value!r}")
    if value and mode != "constant":
        raise ValueError(f"pad: value is for the mode 'constant', got {value} with {mode!r}; leave it None")
    pairs = [(0, 0)] * (x.ndim - len(given) // 2) + list(zip(given[-2::-2], given[::-2], strict=True))
    for n, pair in zip(x.shape, pairs, strict=True):
        _check_widths(n, pair, mode)
    removed = (..., *(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs))
    removes_first = mode == "circular"
    options: dict[str, Any] = {}
    if mode == "constant":
        scalar = layout_of(x._layout.backend, x.dtype, ())
        options["constant_values"] = new_full(scalar, 0 if value is None else value, "pad", context_of(x))
    # A gradient sums the copies of an element, which half precision would round each time.
    y = to_compute_dtype(x) if mode != "constant" and requires_grad(x) else x
    order = _axis_order(x)
    widths = [(max(pairs[axis][0], 0), max(pairs[axis][1], 0)) for axis in order]
    y = padding.pad(permute(y[removed] if removes_first else y, order), widths, _MODES[mode], **options)
    y = unpermute(y, order)
    if min(given, default=0) < 0 and not removes_first:
        return clone(y[removed], x.dtype)
    return cast(y, x.dtype)


def _check_widths(length: int, pair: tuple[int, int], mode: str) -> None:
    kept = length + sum(min(width, 0) for width in pair)
    if (kept if mode in ("constant", "circular") else length + sum(pair)) < 0:
        raise ValueError(f"pad: the widths {pair} remove more than an axis of length {length} has")
    most = {"reflect": max(length - 1, 0), "circular": kept, "replicate": None if length else 0}.get(mode)
    if most is not None and max(pair) > most:
        raise ValueError(
            f"pad: the mode {mode!r} can add at most {most} elements to each end of an axis of length {length}, "
            f"got {pair}"
        )


def _axis_order(x: Array) -> tuple[int, ...]:
    """The axes in their order in memory. One that has no stride to tell by keeps its place."""
    strides = x._layout.strides
    moving = iter(memory_order(strides))
    return tuple(next(moving) if stride else axis for axis, stride in enumerate(strides))
