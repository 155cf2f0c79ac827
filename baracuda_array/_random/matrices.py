"""Sums, products and factors with the same bits on every device.

A device chooses the order of a floating-point sum or a matmul, so here sums are spelled out and products are exact.
"""

from __future__ import annotations

from .._array.array import Array
from .._array.control import evaluate
from .._array.record import all_examples, cast, flatten
from .._array.tape import detach, requires_grad, straight_through
from .._primitives.gather_scatter.gather import take_slices
from .._standard import elementwise, statistical, utility
from .._standard.creation import zeros_like
from .._standard.linear_algebra import matmul
from .._standard.manipulation import concat, stack
from .._standard.matrices import diagonal, identity_mask
from .._standard.searching import argmax, where

#: In the square root of a covariance a deviation counts as at least this share of the largest, since `exact_product`
#: would lose a smaller one's variable.
_LEAST_SHARE = 2.0**-26
#: Rows count as far from orthonormal above the first error. From the second, two more steps reach full precision.
_FAR, _NEAR = 0.75, 2.0**-16
#: Enough for a singular value that `exact_product` can only just see.
_MOST_STEPS = 64


def pairwise_sums(x: Array) -> list[Array]:
    """`x`, the sums of its pairs along the last axis, and so on up to the total. All but that are padded to even."""
    levels = []
    while x.shape[-1] > 1:
        x = concat([x, zeros_like(x[..., :1])], axis=-1) if x.shape[-1] % 2 else x
        levels.append(x)
        x = x[..., ::2] + x[..., 1::2]
        evaluate(x)
    return [*levels, x]


def exact_product(left: Array, right: Array, bound: float = 1) -> Array:
    """`left @ right`, through products of integers so short that no sum rounds.

    The entries of `left` are at most `bound`, a power of two, and those of `right` at most 1.
    """
    unit = 2.0 ** ((53 - len(right).bit_length()) // 2)

    def split_digits(x: Array) -> tuple[Array, Array]:
        high = elementwise.round(x)
        return high, elementwise.round((x - high) * unit)

    (l0, l1), (r0, r1) = split_digits(left * (unit / bound)), split_digits(right * unit)
    product = (matmul(l0, r0) + (matmul(l0, r1) + matmul(l1, r0)) / unit) * (bound / unit / unit)
    return straight_through(matmul(left, right), product) if requires_grad(left, right) else product


def cholesky_rows(correlation: Array, *, pivoted: bool) -> tuple[Array, Array]:
    """`rows`, and what is left of the matrix after taking away `rows.T @ rows`.

    A negligible pivot gives a row of zeros. That suits a singular matrix only if it is `pivoted`.
    """
    rest, rows = correlation, []
    negligible = len(correlation) * 2.0**-51
    for step in range(len(correlation)):
        variances = diagonal(rest)
        if pivoted:
            place = argmax(variances)
            pivot = take_slices(variances, place, 0) if requires_grad(variances) else statistical.max(variances)
            row = take_slices(rest, place, 0)
        else:
            pivot, row = variances[step, ...], rest[step]
        row = row / elementwise.sqrt(pivot)
        bounded = straight_through(row, where(abs(row) > 1, elementwise.sign(row), row))
        row = where(pivot > negligible, bounded, pivot * 0)
        rest = rest - row[:, None] * row
        evaluate(row, rest)
        rows.append(row)
    return stack(rows), rest


def _polar_factor(matrix: Array) -> Array:
    """`u @ vh` of the singular value decomposition, by the Newton-Schulz iteration, which waits at each step.

    The rows must be independent, but for those that are zero and stay so. The squares must sum to at most 1.
    """
    eye = cast(identity_mask(matrix.shape, matrix), matrix.dtype)
    wanted, left = where(utility.any(matrix != 0, axis=1), eye, 0), _MOST_STEPS
    while left:
        gram = exact_product(matrix, matrix.T)
        error = statistical.max(all_examples(abs(gram - wanted), 0)).item()
        left = (left if error > _NEAR else min(left, 2)) - 1
        # Stretching first makes a small singular value grow by 2.25 and not 1.5, and still takes none past 1.
        stretch = 1.5 if error > _FAR and left else 1.0
        matrix = exact_product(1.5 * stretch * eye - 0.5 * stretch * stretch * stretch * gram, matrix, 4)
        evaluate(matrix)
    return matrix


def _rotate_rows(correlation: Array, deviations: Array) -> tuple[Array, Array]:
    rows, rest = cholesky_rows(correlation, pivoted=True)
    largest = statistical.max(deviations)
    largest = where(largest > 0, largest, 1.0)
    factor = rows * where(deviations > 0, elementwise.maximum(deviations / largest, _LEAST_SHARE), 1 / largest)
    size = detach(elementwise.sqrt(pairwise_sums(flatten(factor * factor))[-1]))
    return exact_product(_polar_factor(factor / where(size > 0, size, 1.0)).T, rows), rest


def square_root(correlation: Array, deviations: Array) -> tuple[Array, Array]:
    """`cholesky_rows`, rotated so that `rows * deviations` is the symmetric square root of the covariance.

    That root is unique, so it does not jump where the order of the pivots changes, or the rank. Waits for the device.
    """
    if utility.any_true((correlation != 0) & ~identity_mask(correlation.shape, correlation)):
        return _rotate_rows(correlation, deviations)
    rows, rest = cholesky_rows(correlation, pivoted=False)
    if requires_grad(correlation):
        rows = straight_through(_rotate_rows(correlation, deviations)[0], rows)
    return rows, rest
