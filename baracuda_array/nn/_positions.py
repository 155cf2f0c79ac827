"""Ways to tell attention where each token is: rotary embeddings and ALiBi."""

from __future__ import annotations

import math

from .._core import dtypes
from .._core.dtypes import DTypeLike
from .._core.layout import as_axis, as_integer, broadcasts_to
from .._extras.catalog import listed
from .._ops.array import Array, ArrayLike
from .._ops.record import converted, copied, joined, reshaped, widened
from .._ops.slicing import along
from .._ops.transfer import as_array
from .._standard.creation import DeviceLike, arange
from .._standard.elementwise import cos, exp, sin
from .._standard.matrices import indices
from .._standard.searching import where
from ._arguments import floats, number, placed, real_numbers, switch

__all__ = ["alibi_slopes", "apply_rotary_embedding", "rotary_embedding"]


def _rotated(x: Array, cosines: Array, sines: Array, interleaved: bool) -> Array:
    """The tables are wide, and their last axis has an element for each pair."""
    pairs, rows = cosines.shape[-1], x.shape[:-1]
    if not x.size or not pairs:
        return copied(x)
    split = reshaped(widened(x[..., : 2 * pairs]), (*rows, *((pairs, 2) if interleaved else (2, pairs))))
    signs = converted(2 * indices(2, x) - 1, sines.dtype)
    if interleaved:
        turned = split * cosines[..., None] + split[..., ::-1] * (sines[..., None] * signs)
    else:
        turned = split * cosines[..., None, :] + split[..., ::-1, :] * (sines[..., None, :] * signs[:, None])
    turned = reshaped(converted(turned, x.dtype), (*rows, 2 * pairs))
    whole = tuple((0, n) for n in rows)
    pieces = [((*whole, (0, 2 * pairs)), turned), ((*whole, (2 * pairs, x.shape[-1])), x[..., 2 * pairs :])]
    return turned if turned.shape == x.shape else joined(x._layout.compact(), pieces)


@listed("floats", "input, cos, sin")
def apply_rotary_embedding(input: ArrayLike, cos: ArrayLike, sin: ArrayLike, *, interleaved: bool = False) -> Array:
    """`rotary_embedding` by angles of the caller's own, given as their cosines and sines.

    `cos` and `sin` have one shape, (..., pairs), whose leading axes broadcast to those of `input`. The first
    `2 * pairs` features are turned, and the others kept.

    >>> print(xp.nn.apply_rotary_embedding(xp.asarray([1.0, 2.0, 3.0]), xp.zeros(1), xp.ones(1)))
    [-2.  1.  3.]
    """
    name = "apply_rotary_embedding"
    x = floats(input, "input", name, placed(input, cos, sin))
    cosines, sines = floats(cos, "cos", name, x), floats(sin, "sin", name, x)
    shape, wide = cosines.shape, dtypes.widened(x.dtype)
    if shape != sines.shape or not (shape and x.ndim) or 2 * shape[-1] > x.shape[-1]:
        raise ValueError(
            f"{name}: cos and sin must have one shape, whose last axis is at most half of input's, "
            f"got {shape} and {sines.shape} for {x.shape}"
        )
    if not broadcasts_to(shape[:-1], x.shape[:-1]):
        raise ValueError(f"{name}: the leading axes of cos and sin must broadcast to {x.shape[:-1]}, got shape {shape}")
    return _rotated(x, converted(cosines, wide), converted(sines, wide), switch(interleaved, "interleaved", name))


@listed("floats", "input, positions")
def rotary_embedding(
    input: ArrayLike, positions: ArrayLike | None = None, *, offset: int = 0, base: float = 10000.0,
    rotary_dim: int | None = None, interleaved: bool = False, seq_dim: int = -2,
) -> Array:  # fmt: skip
    """Turns pair `i` of each token's features, in the last axis, by `position * base ** (-2 * i / rotary_dim)` radians.

    positions: integers or floats that broadcast to `input.shape[:-1]`, such as (batch, 1, L) for (batch, heads, L, E).
        A vector runs along the axis `seq_dim`. By default they are 0, 1, 2, ... along that axis.
    offset: is added to each position; when decoding, it is the number of tokens in the cache.
    rotary_dim: an even number of leading features to turn, by default all. The others are kept.
    interleaved: pairs features `2 * i` and `2 * i + 1`, as GPT-J does, and not `i` and `i + rotary_dim / 2`, as
        GPT-NeoX does.

    The angles are computed in float64, so late positions are as accurate as early ones.

    >>> print(xp.round(xp.nn.rotary_embedding(xp.asarray([[1.0, 0.0], [1.0, 0.0]])), 3))
    [[1.    0.   ]
     [0.54  0.841]]
    """
    name = "rotary_embedding"
    x = floats(input, "input", name, placed(input, positions))
    if x.ndim < 2 or (axis := as_axis(seq_dim, x.ndim, name)) == x.ndim - 1:
        raise ValueError(f"{name}: input needs an axis seq_dim before its last, got {seq_dim} for shape {x.shape}")
    width = x.shape[-1] if rotary_dim is None else as_integer(rotary_dim, "rotary_dim", name)
    if width % 2 or not 0 <= width <= x.shape[-1]:
        raise ValueError(f"{name}: rotary_dim must be even and from 0 to the width {x.shape[-1]}, got {width}")
    if not 0 < (base := number(base, "base", name)) < math.inf:
        raise ValueError(f"{name}: base must be positive and finite, got {base}")
    if positions is None:
        given = indices(x.shape[axis], x)
    else:
        given = real_numbers(as_array(positions, name, x), "positions", name)
    places = along(given, axis, x.ndim - 1) if given.ndim == 1 else given
    if not broadcasts_to(places.shape, x.shape[:-1]):
        raise ValueError(
            f"{name}: positions must be a vector along seq_dim or broadcast to {x.shape[:-1]}, got shape {given.shape}"
        )
    rates = exp(converted(indices(width // 2, x), dtypes.float64) * (-2 * math.log(base) / (width or 1)))
    angles = (converted(places, dtypes.float64) + as_integer(offset, "offset", name))[..., None] * rates
    cosines, sines = (converted(f(angles), dtypes.widened(x.dtype)) for f in (cos, sin))
    return _rotated(x, cosines, sines, switch(interleaved, "interleaved", name))


@listed("floats", "")
def alibi_slopes(
    num_heads: int, *, max_bias: float = 8.0, dtype: DTypeLike = dtypes.float32, device: DeviceLike | None = None
) -> Array:
    """ALiBi's slope for each head, for the argument of that name of `scaled_dot_product_attention`.

    For a power of two they fall geometrically to `2 ** -max_bias`. Any further heads take every other slope of the next
    power of two.

    >>> print(xp.nn.alibi_slopes(3))
    [0.0625     0.00390625 0.25      ]
    """
    name = "alibi_slopes"
    count, dtype = as_integer(num_heads, "num_heads", name), dtypes.as_dtype(dtype, name)
    if count < 1:
        raise ValueError(f"{name}: num_heads must be at least 1, got {count}")
    if dtype not in dtypes.FLOATS:
        raise TypeError(f"{name}: dtype must be a real floating-point dtype, got {dtype}")
    whole, head = 1 << count.bit_length() - 1, arange(count, dtype=dtypes.float64, device=device)
    steps = where(head < whole, head + 1, head - whole + 0.5)
    return converted(2.0 ** (steps * (-number(max_bias, "max_bias", name) / whole)), dtype)
