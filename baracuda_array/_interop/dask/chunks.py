"""The functions that `dask.array` looks up by a chunk's type. It reaches all others through NumPy's protocols."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.array import dispatch, random
from dask.array.chunk_types import register_chunk_type  # With query planning, that of `dask.array` only raises.

from ..._array.array import Array
from ..._core.arguments import as_axes
from ..._core.dtypes import DTypeLike, float64
from ..._core.layout import Axes
from ..._core.spec import Kind
from ..._numpy.aliases import asnumpy
from ..._numpy.reduction_rows import reduced_shape
from ..._runtime import cuts, pending
from ..._standard.creation import empty, full_like
from ..._standard.manipulation import concat
from . import seeds


def _concatenate(pieces: Sequence[Any], axis: int = 0) -> Array:
    """`concat`, after launching each pending reduction among the pieces by itself.

    The chunks' reductions are alike, so one at a time they share a cached schedule. Joined, they would be planned
    afresh for each mix of launched and pending pieces that the threads happen to leave.
    """
    for piece in pieces:
        if isinstance(piece, Array):
            values = (piece._storage.value,)
            if any(recipe.spec.kind is Kind.REDUCE for recipe in cuts.ancestry(values)[0]):
                pending.evaluate(values)
    return concat(pieces, axis=axis)


def _numel(x: Array, axis: Axes | None = None, keepdims: bool = False, dtype: DTypeLike = float64) -> Array:
    """How many elements go into each result of a reduction. Dask's own would fill an array on the host."""
    axes = as_axes(axis, x.ndim, "numel")
    shape = reduced_shape(x.shape, axes, keepdims)
    return full_like(x, math.prod(x.shape[i] for i in axes), dtype=dtype, shape=shape)


register_chunk_type(Array)
dispatch.concatenate_lookup.register(Array, _concatenate)
dispatch.numel_lookup.register(Array, _numel)
dispatch.empty_lookup.register(Array, empty)
dispatch.percentile_lookup.register(Array, dispatch.percentile_lookup.dispatch(np.ndarray))
dispatch.to_numpy_dispatch.register(Array, asnumpy)
seeds.keep_keys_apart(random)
