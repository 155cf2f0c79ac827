"""Scaled dot-product attention."""

import functools
import math
from typing import NamedTuple

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import cast, constant, reshape_to
from .._array.tape import unbroadcast
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_bool, as_float, check_kind
from .._core.layout import Shape, broadcast_shapes, broadcasts_to
from .._layers.attention.op import ATTENTION, attend
from .._layers.catalog import listed
from .._random.draw import Draw
from .._random.generator import Generator
from .._random.legacy import as_generator
from .._standard.manipulation import squeezed_view

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


class _Form(NamedTuple):
    """The axes before the last two, after broadcasting."""

    batch: Shape
    heads: int
    key_heads: int
    result: Shape
    #: Whether q, k and v have the descriptor's shapes already.
    ready: bool


@functools.lru_cache(maxsize=1024)
def _form(q: Shape, k: Shape, v: Shape, mask: Shape | None, slopes: Shape | None, grouped: bool) -> _Form:
    got = f"got shapes {q}, {k} and {v}"
    if min(len(q), len(k), len(v)) < 2 + grouped:
        axes = "heads, positions and width with enable_gqa" if grouped else "positions and width"
        raise ValueError(f"{_NAME}: query, key and value must end in axes for {axes}, {got}")
    if q[-1] != k[-1]:
        raise ValueError(f"{_NAME}: query and key must have the same width, {got}; their last axes must match")
    if k[-2] != v[-2]:
        raise ValueError(f"{_NAME}: key and value must have as many positions, {got}; their axes -2 must match")
    batch = broadcast_shapes([q[:-3], k[:-3], v[:-3]], _NAME)
    counts = [shape[-3] if len(shape) > 2 else 1 for shape in (q, k, v)]
    heads = counts[0] if grouped else next((n for n in counts if n != 1), 1)
    if any(n not in (1, heads) and (not grouped or not n or heads % n) for n in counts):
        rule = "divide that of query" if grouped else "equal that of query, unless enable_gqa is set"
        raise ValueError(f"{_NAME}: the numbers of heads of key and value, in axis -3, must {rule}; {got}")
    leading = (*batch, heads)[: max(len(q), len(k), len(v)) - 2]
    for name, shape, target in (
        ("attn_mask", mask, (*leading, q[-2], k[-2])),
        ("alibi_slopes", slopes, leading or (1,)),
    ):
        if shape is not None and not broadcasts_to(shape, target):
            raise ValueError(f"{_NAME}: {name} must broadcast to {target}, got shape {shape}")
    key_heads = math.lcm(*counts[1:])
    ready = len(batch) == 1 and (q[:-2], k[:-2], v[:-2]) == (leading, (*batch, key_heads), (*batch, key_heads))
    return _Form(batch, heads, key_heads, (*leading, q[-2], v[-1]), ready)


def _fold_batch(x: Array, batch: Shape, heads: int | None = None) -> Array:
    """`x` with one axis for `batch`, and each head repeated to make `heads`. Without those it may still broadcast."""
    x = reshape_to(x, (1,) * (len(batch) + 3 - x.ndim) + x.shape)
    *own, count, rows, columns = x.shape
    if heads is None and math.prod(own) == 1:
        return reshape_to(x, (1, count, rows, columns))
    repeats = 1 if heads is None else heads // count
    *outer, row, column = x._layout.broadcast((*batch, count, rows, columns)).strides
    x = squeezed_view(x, (*batch, count, repeats, rows, columns), (*outer, 0, row, column))
    return reshape_to(x, (math.prod(batch), count * repeats, rows, columns))


def _mask(mask: Array, q: Array) -> Array:
    # A copy or a cotangent of a mask that was broadcast over the queries would not be linear in size.
    if mask._layout.distinct < mask._layout.size:
        mask = unbroadcast(mask)
    if mask.dtype is dtypes.bool_ or mask.dtype is q.dtype:
        return mask
    check_kind(mask.dtype, "bf", "attn_mask", _NAME)
    return cast(mask, dtypes.compute_dtype(q.dtype))


@listed("floats", "query, key, value, attn_mask, alibi_slopes", (ATTENTION,), "backward")
def scaled_dot_product_attention(
    query: ArrayLike, key: ArrayLike, value: ArrayLike, attn_mask: ArrayLike | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False, *,
    alibi_slopes: ArrayLike | None = None, rng: Generator | None = None,
) -> Array:  # fmt: skip
    """`softmax(scale * query @ key.mT + bias) @ value`, in memory linear in the lengths, as is its first derivative.

    `query` is (..., heads, L, E), `key` (..., heads, S, E) and `value` (..., heads, S, Ev), of one dtype. The axes
    before the last two broadcast, and may be absent. The result is (..., heads, L, Ev), and with four axes lies in
    memory in the order of `query`'s. A query that sees no key gives zeros.

    - `attn_mask`: broadcasts to (..., heads, L, S). True lets a query see a key; floats are added to the scores.
    - `dropout_p`: the probability that a weight is dropped, whether training or not. The numbers come from `rng`.
    - `is_causal`: query `i` sees only the keys up to `i`, both counted from the first. It combines with `attn_mask`.
    - `scale`: by default `E ** -0.5`.
    - `enable_gqa`: `key` and `value` may have fewer heads, each of which serves a run of neighbouring query heads.
    - `alibi_slopes`: broadcasts to (..., heads). A score loses its head's slope times the distance from query to key.
      The queries are at the last L of the keys' positions, as when decoding, or with `is_causal` at the first.

    >>> q = xp.zeros((3, 4))
    >>> print(xp.nn.scaled_dot_product_attention(q, q, xp.asarray([[2.0], [4.0], [9.0]]), is_causal=True))
    [[2.]
     [3.]
     [5.]]
    """
    q = as_float_array(query, "query", _NAME, placement(query, key, value, attn_mask, alibi_slopes))
    k, v = as_float_array(key, "key", _NAME, q), as_float_array(value, "value", _NAME, q)
    if not q._layout.dtype is k._layout.dtype is v._layout.dtype:
        raise TypeError(
            f"{_NAME}: query, key and value must have one dtype, got {q.dtype}, {k.dtype} and {v.dtype}; "
            "convert with astype"
        )
    if isinstance(attn_mask, int | float):
        raise TypeError(f"{_NAME}: attn_mask must be an array, got {attn_mask}; pass dropout_p and is_causal by name")
    given = None if attn_mask is None else as_array(attn_mask, _NAME, q)
    mask = None if given is None else _mask(given, q)
    slopes = None if alibi_slopes is None else as_float_array(alibi_slopes, "alibi_slopes", _NAME, q)
    p, causal = as_float(dropout_p, "dropout_p", _NAME), as_bool(is_causal, "is_causal", _NAME)
    rng = as_generator(rng, _NAME)
    if not 0 <= p <= 1:
        raise ValueError(f"{_NAME}: dropout_p must lie from 0 to 1, got {p}")
    shapes = [None if x is None else x._layout.shape for x in (q, k, v, given, slopes)]
    form = _form(*shapes, as_bool(enable_gqa, "enable_gqa", _NAME))
    scale = (q.shape[-1] or 1) ** -0.5 if scale is None else as_float(scale, "scale", _NAME)
    if not math.isfinite(scale):
        raise ValueError(f"{_NAME}: scale must be finite, got {scale}")
    bits, position, batchers = Draw(rng, _NAME, None, q).stream() if p else (None, None, [])
    if 0 in form.result or not v._layout.size:
        return constant(0, form.result, q.dtype, q)
    if not form.ready:
        q = _fold_batch(q, form.batch, form.heads)
        k, v = (_fold_batch(x, form.batch, form.key_heads) for x in (k, v))
    if mask is not None and not (form.ready and mask.ndim == 4):
        mask = _fold_batch(mask, form.batch)
    if slopes is not None:
        slopes = broadcast_view(cast(slopes, dtypes.compute_dtype(q.dtype)), (*form.batch, form.heads))
        slopes = reshape_to(slopes, q.shape[:2])
    out = attend(batchers, q, k, v, mask, slopes, scale=scale, causal=causal, dropout=p, key=bits, position=position)
    return out if form.ready else reshape_to(out, form.result)
