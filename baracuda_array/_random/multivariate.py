"""Generator's distributions of vectors."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from .._array.array import Array, ArrayLike, broadcast_view
from .._array.control import evaluate
from .._array.record import clone, reshape_to
from .._core.arguments import as_choice, as_count
from .._core.dtypes import DTypeLike, float64
from .._standard import elementwise, statistical, utility
from .._standard.manipulation import concat, stack
from .._standard.matrices import diagonal
from .._standard.searching import where
from .discrete import MOST_ITEMS
from .draw import NOT_NEGATIVE, PROBABILITY, Draw, GeneratorBase, Parameter, Size, epsilon_of, shape_of
from .matrices import cholesky_rows, exact_product, pairwise_sums, square_root
from .samplers import BINOMIAL, HYPERGEOMETRIC, LOG_GAMMA, NORMAL, exp


def _split_counts(total: Array, weights: Array, split: Callable[[Array, Array, Array], Array]) -> Array:
    """Divide `total` by halves among the categories. `split(count, left weight, right weight)` gives the left share."""
    counts = total[..., None]
    for level in pairwise_sums(weights)[-2::-1]:
        counts = counts[..., : level.shape[-1] // 2]
        left = split(counts, level[..., ::2], level[..., 1::2])
        evaluate(left)
        counts = reshape_to(stack([left, counts - left], axis=-1), (*total.shape, level.shape[-1]))
    return clone(counts[..., : weights.shape[-1]], row_major=True)


def _as_vector(draw: Draw, value: Parameter, name: str) -> Array:
    if len(shape_of(value)) != 1:
        raise ValueError(f"{draw.caller}: {name} must have one axis, got shape {shape_of(value)}")
    return draw.as_array(value)


class MultivariateMixin(GeneratorBase):
    """See Generator."""

    def dirichlet(self, alpha: ArrayLike, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
        """Vectors that sum to 1, along a last axis as long as `alpha`. Their mean is proportional to `alpha`."""
        draw = Draw(self, "dirichlet", size, alpha).with_dtype(dtype)
        shapes = _as_vector(draw, draw.as_real(alpha, "alpha", NOT_NEGATIVE, broadcast=False), "alpha")
        logs = draw.sample(LOG_GAMMA, shapes, shape=(*draw.shape, shapes.size))
        if not logs.size:
            return draw.finish(logs)
        peak = statistical.max(logs, axis=-1, keepdims=True)
        weights = exp(logs - peak)
        return draw.finish(where(peak == -math.inf, 0.0, weights / pairwise_sums(weights)[-1]))

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Array:
        """How `n` trials fall among the categories of the last axis of `pvals`.

        As in NumPy, the last category takes whatever probability the others leave.
        """
        draw = Draw(self, "multinomial", size, n, pvals)
        trials, given = draw.as_count(n, "n"), draw.as_numbers(pvals, "pvals")
        if not shape_of(given) or not given.shape[-1]:
            raise ValueError(f"multinomial: pvals needs a last axis that is not empty, got shape {shape_of(given)}")
        draw.broadcast_with(given.shape[:-1], "pvals without its last axis")
        chances = draw.as_array(draw.as_real(given, "pvals", PROBABILITY, broadcast=False))
        others = chances[..., :-1]
        if others.shape[-1]:
            used = pairwise_sums(others)[-1]
            draw.refuse(used > 1 + max(1e-12, epsilon_of(given)), "sum(pvals[:-1]) cannot exceed 1", used)
            chances = concat([others, where(used < 1, 1 - used, 0.0)], axis=-1)

        def split(count: Array, left: Array, right: Array) -> Array:
            return draw.sample(BINOMIAL, count, where(left > 0, left / (left + right), 0.0), shape=count.shape)

        return _split_counts(broadcast_view(draw.as_array(trials), draw.shape), chances, split)

    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: int, size: Size = None, method: str = "marginals"
    ) -> Array:
        """The items of each colour among `nsample` taken without replacement, from fewer than `10**9` in all.

        NumPy's two methods, "marginals" and "count", give the same result here.
        """
        draw = Draw(self, "multivariate_hypergeometric", size, colors)
        as_choice(method, ("marginals", "count"), "method", draw.caller)
        items = _as_vector(draw, draw.as_count(colors, "colors", MOST_ITEMS, broadcast=False), "colors")
        taken, total = as_count(nsample, "nsample", draw.caller), int(statistical.sum(items))
        draw.refuse(total > MOST_ITEMS, "sum(colors) must be below 10**9", total)
        draw.refuse(taken > total, "nsample cannot exceed sum(colors)", taken, total)

        def split(count: Array, left: Array, right: Array) -> Array:
            return draw.sample(HYPERGEOMETRIC, left, right, count, shape=count.shape)

        return _split_counts(broadcast_view(draw.as_array(taken), draw.shape), items, split)

    def multivariate_normal(
        self, mean: ArrayLike, cov: ArrayLike, size: Size = None, check_valid: str = "warn", tol: float = 1e-8, *,
        method: str = "svd", dtype: DTypeLike = float64,
    ) -> Array:  # fmt: skip
        """Normal vectors with this mean and covariance, along a last axis.

        `check_valid` says whether to "warn", "raise" or "ignore" if `cov` is not symmetric and positive semidefinite
        to within `tol`, relative to its diagonal. The methods "svd" and "eigh" both multiply by the symmetric square
        root of `cov`, which can be singular. "cholesky" takes the triangular factor, which is quicker, and raises
        LinAlgError for a singular `cov`. At a fixed seed the draws are continuous in `cov`. Waits for the device.
        """
        draw = Draw(self, "multivariate_normal", size, mean, cov).with_dtype(dtype)
        as_choice(method, ("svd", "eigh", "cholesky"), "method", draw.caller)
        as_choice(check_valid, ("warn", "raise", "ignore"), "check_valid", draw.caller)
        centre = _as_vector(draw, draw.as_real(mean, "mean", broadcast=False), "mean")
        matrix, length = draw.as_array(draw.as_real(cov, "cov", broadcast=False)), centre.size
        if matrix.shape != (length, length) or not length:
            raise ValueError(
                f"{draw.caller}: cov must be square, not empty and as long as mean, got {matrix.shape} and {length}"
            )
        deviations = elementwise.sqrt(abs(diagonal(matrix)))
        scales = where(deviations > 0, deviations, 1.0)
        skew = (matrix - matrix.T) / 2
        correlation, skew = ((part / scales[:, None] / scales) for part in (matrix - skew, skew))
        triangular = method == "cholesky"
        rows, rest = cholesky_rows(correlation, pivoted=False) if triangular else square_root(correlation, deviations)
        if triangular and utility.any_true(~(diagonal(rows) > 0)):
            raise np.linalg.LinAlgError(f"{draw.caller}: cov is not positive definite; use method='svd'")
        if check_valid != "ignore" and utility.any_true(~(abs(rest) + 2 * abs(skew) <= tol)):
            problem = f"{draw.caller}: covariance is not symmetric positive-semidefinite."
            if check_valid == "raise":
                raise ValueError(problem)
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
        z = draw.sample(NORMAL[float64], shape=(math.prod(draw.shape), length))
        return draw.finish(reshape_to(exact_product(z, rows, 16) * scales + centre, (*draw.shape, length)))
