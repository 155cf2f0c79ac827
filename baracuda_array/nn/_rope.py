"""Ways to tell attention where each token is: rotary embeddings and ALiBi."""

from __future__ import annotations

import math

from .._array.arguments import as_float_array, as_real_array, placement
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, clone, iota, join_pieces, reshape_to, to_compute_dtype
from .._array.replay import replay
from .._array.slicing import along, cut
from .._array.tape import open_tapes, requires_grad, with_custom_vjp
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.arguments import as_axis, as_bool, as_count, as_float, as_integer, check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import broadcasts_to
from .._layers.catalog import listed
from .._standard.elementwise import cos, exp, sin
from .._standard.searching import where

__all__ = ["alibi_slopes", "apply_rotary_embedding", "rotary_embedding"]


def _replace_start(start: Array, x: Array, axis: int) -> Array:
    """`x` with `start` in place of its first elements along `axis`."""
    if start.shape == x.shape:
        return start
    head, whole = start.shape[axis], [(0, n) for n in x.shape]
    boxes = [(*whole[:axis], span, *whole[axis + 1 :]) for span in ((0, head), (head, x.shape[axis]))]
    return join_pieces(x._layout.compact(), [(boxes[0], start), (boxes[1], cut(x, axis, head, None))])


def _rotate_pairs(interleaved: bool, x: Array, cosines: Array, sines: Array) -> Array:
    # Partners are a reversed view once the features are in runs. A join of whole runs fuses with what made them.
    pairs, rows = cosines.shape[-1], x.shape[:-1]
    run = 2 if interleaved else pairs
    runs = reshape_to(x[..., : x.shape[-1] // run * run], (*rows, x.shape[-1] // run, run))
    part, signs = to_compute_dtype(runs[..., : 2 * pairs // run, :]), cast(2 * arange_like(2, x) - 1, sines.dtype)
    if interleaved:
        part = part * cosines[..., None] + part[..., ::-1] * signs * sines[..., None]
    else:
        part = part * cosines[..., None, :] + part[..., ::-1, :] * signs[:, None] * sines[..., None, :]
    runs = _replace_start(cast(part, x.dtype), runs, len(rows))
    return _replace_start(reshape_to(runs, (*rows, runs.shape[-2] * run)), x, len(rows))


def _rotate(x: Array, cosines: Array, sines: Array, interleaved: bool) -> Array:
    """The tables are wide, and their last axis has an element for each pair."""
    if not x.size or not cosines.size:
        return clone(x)
    if requires_grad(cosines, sines):
        return _rotate_pairs(interleaved, x, cosines, sines)

    if not open_tapes():
        return replay(_rotate_pairs, (interleaved,), x, cosines, sines)

    def forward() -> tuple[list[Array], tuple[Array, Array]]:
        return [replay(_rotate_pairs, (interleaved,), x, cosines, sines)], (cosines, sines)

    def backward(tables: tuple[Array, Array], _: object, g: Array) -> list[Array]:
        return [_rotate_pairs(interleaved, g, tables[0], -tables[1])]

    return with_custom_vjp("rotary_embedding", [x], forward, backward)[0]


@listed("floats", "input, cos, sin")
def apply_rotary_embedding(input: ArrayLike, cos: ArrayLike, sin: ArrayLike, *, interleaved: bool = False) -> Array:
    """`rotary_embedding` by angles of the caller's own, given as their cosines and sines.

    `cos` and `sin` have one shape, (..., pairs), whose leading axes broadcast to those of `input`. The first
    `2 * pairs` features are turned, and the others kept.

    >>> print(xp.nn.apply_rotary_embedding(xp.asarray([1.0, 2.0, 3.0]), xp.zeros(1), xp.ones(1)))
    [-2.  1.  3.]
    """
    name = "apply_rotary_embedding"
    x = as_float_array(input, "input", name, placement(input, cos, sin))
    cosines, sines = as_float_array(cos, "cos", name, x), as_float_array(sin, "sin", name, x)
    shape, wide = cosines.shape, dtypes.compute_dtype(x.dtype)
    if shape != sines.shape or not (shape and x.ndim) or 2 * shape[-1] > x.shape[-1]:
        raise ValueError(
            f"{name}: cos and sin must have one shape, whose last axis is at most half of input's, "
            f"got {shape} and {sines.shape} for {x.shape}"
        )
    if not broadcasts_to(shape[:-1], x.shape[:-1]):
        raise ValueError(f"{name}: the leading axes of cos and sin must broadcast to {x.shape[:-1]}, got shape {shape}")
    return _rotate(x, cast(cosines, wide), cast(sines, wide), as_bool(interleaved, "interleaved", name))


@listed("floats", "input, positions")
def rotary_embedding(
    input: ArrayLike, positions: ArrayLike | None = None, *, offset: int = 0, base: float = 10000.0,
    rotary_dim: int | None = None, interleaved: bool = False, seq_dim: int = -2,
) -> Array:  # fmt: skip
    """Turns pair `i` of each token's features, in the last axis, by `position * base ** (-2 * i / rotary_dim)` radians.

    - `positions`: integers or floats, by default 0, 1, 2, ... along the axis `seq_dim`. A vector runs along that axis.
      With more axes they have one for each of `input.shape[:-1]`, such as (batch, 1, L) for (batch, heads, L, E).
    - `offset`: is added to each position; when decoding, it is the number of tokens in the cache.
    - `rotary_dim`: an even number of leading features to turn, by default all. The others are kept.
    - `interleaved`: pairs features `2 * i` and `2 * i + 1`, as GPT-J does, and not `i` and `i + rotary_dim / 2`, as
      GPT-NeoX does.

    The angles are computed in float64, so late positions are as accurate as early ones.

    >>> print(xp.round(xp.nn.rotary_embedding(xp.asarray([[1.0, 0.0], [1.0, 0.0]])), 3))
    [[1.    0.   ]
     [0.54  0.841]]
    """
    name = "rotary_embedding"
    x = as_float_array(input, "input", name, placement(input, positions))
    if x.ndim < 2 or (axis := as_axis(seq_dim, x.ndim, name)) == x.ndim - 1:
        raise ValueError(f"{name}: input needs an axis seq_dim before its last, got {seq_dim} for shape {x.shape}")
    width = x.shape[-1] if rotary_dim is None else as_integer(rotary_dim, "rotary_dim", name)
    if width % 2 or not 0 <= width <= x.shape[-1]:
        raise ValueError(f"{name}: rotary_dim must be even and from 0 to the width {x.shape[-1]}, got {width}")
    if not 0 < (base := as_float(base, "base", name)) < math.inf:
        raise ValueError(f"{name}: base must be positive and finite, got {base}")
    given = arange_like(x.shape[axis], x) if positions is None else as_real_array(positions, "positions", name, x)
    places = along(given, axis, x.ndim - 1) if given.ndim == 1 else given
    # Broadcasting from the right would take the samples of (batch, L) for heads, wherever those are as many.
    if places.ndim not in (0, x.ndim - 1) or not broadcasts_to(places.shape, x.shape[:-1]):
        raise ValueError(
            f"{name}: positions must be a vector along seq_dim, or have {x.ndim - 1} axes that broadcast to "
            f"{x.shape[:-1]}, got shape {given.shape}; an axis that they share, such as the heads, needs length one"
        )
    rates = exp(cast(arange_like(width // 2, x), dtypes.float64) * (-2 * math.log(base) / (width or 1)))
    offset = offset if offset.__class__ is int else as_integer(offset, "offset", name)  # A traced one stays so.
    angles = (cast(places, dtypes.float64) + offset)[..., None, None] * rates
    # As one array, both tables take one launch.
    tables = cast(where(arange_like(2, x)[:, None] == 0, cos(angles), sin(angles)), dtypes.compute_dtype(x.dtype))
    return _rotate(x, tables[..., 0, :], tables[..., 1, :], as_bool(interleaved, "interleaved", name))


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
    count, dtype = as_count(num_heads, "num_heads", name, 1), dtypes.as_dtype(dtype, name)
    check_kind(dtype, "f", "dtype", name, "choose a floating-point dtype")
    if not math.isfinite(max_bias := as_float(max_bias, "max_bias", name)):
        raise ValueError(f"{name}: max_bias must be finite, got {max_bias}")
    whole = 1 << (count.bit_length() - 1)  # The largest power of two that is at most `count`.
    head = cast(iota(count, backend_of(device, name)), dtypes.float64)
    steps = where(head < whole, head + 1, head - whole + 0.5)
    return cast(2.0 ** (steps * (-max_bias / whole)), dtype)
