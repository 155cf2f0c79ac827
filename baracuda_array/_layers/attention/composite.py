"""Attention's composite and its derivative. Both work through blocks of queries, so their memory is linear.

The arrays have the four axes of the descriptor in _layers/attention/descriptor.py.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._array.array import Array
from ..._array.record import (
    arange_like,
    cast,
    constant,
    context_of,
    copy_to_layout,
    new_empty,
    record,
    reshape_to,
    to_compute_dtype,
)
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes
from ..._core.layout import Layout, layout_of
from ..._core.spec import Kind, make_spec
from ..._random.samplers import UNIFORM
from ..._runtime import pending
from ..._standard.elementwise import exp
from ..._standard.searching import where
from ..._standard.statistical import sum
from ..softmax.composite import peak_of
from .descriptor import AttentionDescriptor

#: A block has about this many scores, unless that would leave its matrix products fewer queries than FEWEST_QUERIES.
BLOCK_SCORES = 1 << 20
FEWEST_QUERIES = 64


class Inputs(NamedTuple):
    """The arrays of one call, in the descriptor's order."""

    q: Array
    k: Array
    v: Array
    mask: Array | None
    slopes: Array | None


def _draws(problem: AttentionDescriptor, rows: Array, columns: Array, stream: Sequence[Any]) -> Array:
    """A uniform number for each score. kernels/attention/scores.cuh explains their order."""
    batch, heads, queries, _ = problem.q.shape
    down, across = (8 * -(-n // 16) for n in (queries, problem.k.shape[2]))
    head = reshape_to(stream[2] if stream[2:] else arange_like(batch * heads, rows), (batch, heads, 1, 1))
    row, column = ((i >> 4) * 8 + (i & 7) for i in (rows, columns))
    index = ((head * down + row) * (4 * across) + (rows >> 3 & 1) * 2) + (column * 4 + (columns >> 3 & 1))
    result = layout_of(index._layout.backend, dtypes.float32, index.shape)
    types = (dtypes.int64, dtypes.uint64, dtypes.uint64)
    spec = make_spec(Kind.MAP, UNIFORM[dtypes.float32].op, result, (index._layout, None, None), types)
    return record(spec, [index, *stream[:2]])


class _Block:
    """Some queries, the keys that they may see, and the weights between them. Its arrays of q, k and v are wide."""

    def __init__(
        self, problem: AttentionDescriptor, inputs: Inputs, stream: Sequence[Any], start: int, stop: int
    ) -> None:
        q, k, v, mask, slopes = inputs
        seen = min(stop, k.shape[2]) if problem.causal else k.shape[2]
        self.queries, self.keys = (..., slice(start, stop), slice(None)), (..., slice(seen), slice(None))
        self._shape = (*q.shape[:2], stop - start)
        self._grouped_shape = (*k.shape[:2], problem.group * (stop - start))
        self.q, self.k, self.v = self.by_group(to_compute_dtype(q[self.queries])), k[self.keys], v[self.keys]
        rows, columns = arange_like(stop - start, q)[:, None] + start, arange_like(seen, q)
        scores = self.by_head(self.q @ self.k.mT) * problem.scale
        if slopes is not None:
            self.distances = cast(abs(rows + problem.shift - columns), scores.dtype)
            scores = scores - slopes[..., None, None] * self.distances
        if mask is not None:
            self.of_mask = (..., slice(start, stop) if mask.shape[2] > 1 else slice(None), slice(seen))
            part = mask[self.of_mask]
            scores = where(part, scores, -math.inf) if part.dtype is dtypes.bool_ else scores + to_compute_dtype(part)
        if problem.causal:
            scores = where(columns <= rows, scores, -math.inf)
        peak = peak_of(scores, (3,))
        terms = exp(scores - where(peak == -math.inf, 0, peak))
        total = sum(terms, 3, keepdims=True)
        self.weights = terms / where(total == 0, 1, total)
        self._p = problem.dropout
        self._kept = _draws(problem, rows, columns, stream) >= self._p if self._p else None

    def by_group(self, x: Array) -> Array:
        """With the queries of the heads that share keys as the rows of one matrix."""
        return reshape_to(x, (*self._grouped_shape, x.shape[3]))

    def by_head(self, x: Array) -> Array:
        """The inverse of `by_group`."""
        return reshape_to(x, (*self._shape, x.shape[3]))

    def drop(self, x: Array) -> Array:
        """Weights, or their cotangents, after dropout."""
        return x if self._kept is None else where(self._kept, x * (1 / (1 - self._p) if self._p < 1 else 0), 0)


def _blocks(problem: AttentionDescriptor, inputs: Inputs, stream: Sequence[Any]) -> Iterator[_Block]:
    batch, heads, queries, _ = problem.q.shape
    step = max(FEWEST_QUERIES, BLOCK_SCORES // (batch * heads * problem.k.shape[2]))
    inputs = inputs._replace(k=to_compute_dtype(inputs.k), v=to_compute_dtype(inputs.v))
    for start in range(0, queries, step):
        yield _Block(problem, inputs, stream, start, min(start + step, queries))


def attend(problem: AttentionDescriptor, inputs: Inputs, stream: Sequence[Any], layout: Layout) -> Array:
    """The result, in a dense `layout`. `stream` is dropout's key and position, and perhaps a number for each head."""
    out = None
    for block in _blocks(problem, inputs, stream):
        part = block.by_head(block.by_group(block.drop(block.weights)) @ block.v)
        if part.shape == layout.shape:
            return part if part._layout.matches(layout) else copy_to_layout(part, layout)
        out = new_empty(layout, context_of(part)) if out is None else out
        out[block.queries] = part
    assert out is not None
    return out


def _sum_to(x: Array, like: Array) -> Array:
    axes = [axis for axis, n in enumerate(like.shape) if n != x.shape[axis]]
    return sum(x, axes, keepdims=True) if axes else x


def gradients(
    problem: AttentionDescriptor, inputs: Inputs, stream: Sequence[Any], wanted: Sequence[bool], g: Array
) -> list[Array | None]:
    """The `wanted` cotangents of the inputs, in the dtype of the arithmetic."""
    wide = dtypes.compute_dtype(problem.dtype)
    totals = [
        constant(0, x.shape, wide, g) if need and x is not None else None
        for x, need in zip(inputs, wanted, strict=True)
    ]
    dq, dk, dv, dmask, dslopes = totals
    for block in _blocks(problem, inputs, stream):
        seed = block.by_group(to_compute_dtype(g[block.queries]))
        if dv is not None:
            dv[block.keys] += block.by_group(block.drop(block.weights)).mT @ seed
        dweights = block.drop(block.by_head(seed @ block.v.mT))
        dscores = mul_no_nan(block.weights, dweights - sum(mul_no_nan(block.weights, dweights), 3, keepdims=True))
        if dq is not None:
            dq[block.queries] = block.by_head(block.by_group(dscores) @ block.k) * problem.scale
        if dk is not None:
            dk[block.keys] += (block.by_group(dscores).mT @ block.q) * problem.scale
        if dmask is not None:
            dmask[block.of_mask] += _sum_to(dscores, dmask[block.of_mask])
        if dslopes is not None:
            dslopes -= sum(dscores * block.distances, (2, 3))
        # A sum that waited would keep the scores of every block.
        pending.evaluate([total._storage.value for total in totals if total is not None])
    return totals
