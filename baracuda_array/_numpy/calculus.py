"""Interpolation, differentiation and integration of sampled functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.arguments import require_real
from .._array.array import Array, ArrayLike
from .._array.assign import as_assignable
from .._array.record import batcher_of, cast, constant, flatten, reshape_to, to_compute_dtype
from .._array.slicing import cut
from .._array.tape import requires_grad
from .._array.transfer import as_array, first_array
from .._array.ufuncs import apply, common_dtype, scalar_type
from .._core import dtypes
from .._core.arguments import as_axes, as_axis, check_kind
from .._core.casting import check_cast
from .._core.layout import Axes
from .._core.scalar_ops import IDENTITY, ScalarOp, ScalarVjp
from .._primitives.gather_scatter.gather import take_slices
from .._standard import statistical
from .._standard.elementwise import imag, isnan, maximum, real
from .._standard.integers import are_long, exact_difference, exact_sum
from .._standard.manipulation import concat, moveaxis, stack
from .._standard.matrices import to_working_dtype
from .._standard.searching import searchsorted, where
from .._standard.sorting import argsort
from .._standard.utility import all as all_of
from .._standard.utility import any_true

__all__ = ["ediff1d", "gradient", "interp", "trapezoid"]

_COMPLEX = ScalarOp(
    "complex",
    "`x1 + 1j * x2`, without the NaN that the product makes of an infinite `x2`.",
    lambda _: (dtypes.float64, dtypes.complex128),
    {"f": "(c128{{{0}, {1}}})"},
    lambda x1, x2: np.stack(np.broadcast_arrays(x1, x2), axis=-1).copy().view(np.complex128)[..., 0],
).with_derivatives(IDENTITY, ScalarVjp("", lambda xp, g: g * 1j))


def _interpolate_line(x: Array, x0: Array, x1: Array, y0: Array, y1: Array) -> Array:
    """The line through two points. If one is infinite it is drawn from the other."""
    if dtypes.kind(y0.dtype) == "c":
        return apply(_COMPLEX, *(_interpolate_line(x, x0, x1, part(y0), part(y1)) for part in (real, imag)))
    slope = (y1 - y0) / exact_difference(x1, x0)
    forwards, backwards = slope * exact_difference(x, x0) + y0, slope * exact_difference(x, x1) + y1
    return where(isnan(forwards), where(isnan(backwards) & (y0 == y1), y0, backwards), forwards)


def _remove_periods(x: Array, period: Any) -> Array:
    """Long integers less the multiples of a whole period, which rounding would turn into a shift of phase."""
    whole = scalar_type(period) is not None and 0 < abs(period) < 2**63 and period % 1 == 0
    return x % abs(int(period)) if whole and are_long(x) else x


def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike | None = None, right: ArrayLike | None = None,
    period: float | Array | None = None,
) -> Array:  # fmt: skip
    """The piecewise linear function through the points (`xp`, `fp`) at `x`, in double precision.

    `xp` must ascend, which is not checked. Beyond its ends the result is `left` or `right`, by default the value at
    that end. With a `period` the function repeats, so that `xp` can be in any order and there are no ends. If
    `x` and `xp` are integers, they are compared and subtracted before any rounding.

    >>> print(xp.interp(xp.asarray([0.5, 3.0]), [0, 1, 2], [0, 10, 0], right=-1))
    [ 5. -1.]
    """
    like = first_array((x, xp, fp))
    at, knots = (require_real(item, "interp", like) for item in (x, xp))
    if period is not None or not are_long(at, knots):
        at, knots = (cast(_remove_periods(item, period), dtypes.float64) for item in (at, knots))
    values = as_array(fp, "interp", at)
    values = cast(values, dtypes.promote((values.dtype, dtypes.float64)))
    if knots.ndim != 1 or knots.shape != values.shape or (at.size and not knots.size):
        raise ValueError(
            f"interp: xp and fp must be vectors of one length above 0, got {knots.shape} and {values.shape}"
        )
    if period is not None and any_true(period == 0):
        raise ValueError("interp: period cannot be zero")
    if not at.size:
        return constant(0, at.shape, values.dtype, at)
    if period is not None:
        period = (
            abs(period)
            if isinstance(period, Array) and (requires_grad(period) or batcher_of((period,)))
            else abs(float(period))
        )
        left = right = None
        at, knots = at % period, knots % period
        order = argsort(knots)
        knots, values = take_slices(knots, order, 0), take_slices(values, order, 0)
        knots = concat([knots[-1:] - period, knots, knots[:1] + period])
        values = concat([values[-1:], values, values[:1]])
    before, after = (
        default if end is None else cast(as_assignable(end, values, "interp"), values.dtype)
        for end, default in ((left, values[0]), (right, values[-1]))
    )
    if before.ndim or after.ndim:
        raise ValueError(f"interp: left and right must be scalars, got shapes {before.shape} and {after.shape}")
    result = values[0]
    if knots.size > 1:
        index = maximum(searchsorted(knots, at, side="right") - 1, 0)
        # One gather fetches both ends of each element's interval.
        xs, ys = (take_slices(stack([v, concat([v[1:], v[-1:]])], axis=1), flatten(index), 0) for v in (knots, values))
        x0, x1, y0, y1 = (reshape_to(pairs[:, end], at.shape) for pairs in (xs, ys) for end in (0, 1))
        line = _interpolate_line(at, x0, x1, y0, y1)
        on_knot = at == x0
        # Where the line is exact at its knot, it also gives the slope there.
        on_knot = on_knot & (line != y0) if requires_grad(at, knots) else on_knot
        result = where(isnan(at), at, where(on_knot, y0, line))
    return where(at < knots[0], before, where(at > knots[-1], after, result))


def _steps(x: Array, axis: int) -> Array:
    """The differences of neighbours, as floats."""
    x = to_compute_dtype(x)
    return exact_difference(cut(x, axis, 1, None), cut(x, axis, -1))


def _center_samples(*parts: Array) -> Sequence[Array]:
    """The values for a formula whose weights add up to zero. Long integers are measured from the second."""
    return [exact_difference(part, parts[1]) for part in parts] if are_long(*parts) else parts


def _uniform_derivatives(f: Array, step: Array, edge_order: int) -> list[Array]:
    """The first, inner and last derivatives along the last axis."""
    inner = exact_difference(f[..., 2:], f[..., :-2]) / (2 * step)
    if edge_order == 1:
        return [_steps(f[..., :2], f.ndim - 1) / step, inner, _steps(f[..., -2:], f.ndim - 1) / step]
    a, b, c = _center_samples(f[..., :1], f[..., 1:2], f[..., 2:3])
    x, y, z = _center_samples(f[..., -3:-2], f[..., -2:-1], f[..., -1:])
    return [-1.5 / step * a + 2 / step * b + -0.5 / step * c, inner, 0.5 / step * x + -2 / step * y + 1.5 / step * z]


def _edge_derivative(f: Array, steps: Array, edge_order: int) -> Array:
    """The derivative at the start of the last axis, of the line or parabola through the first points."""
    near, far = steps[:1], steps[1:2]
    if edge_order == 1:
        return _steps(f[..., :2], f.ndim - 1) / near
    both, (a, b, c) = near + far, _center_samples(f[..., :1], f[..., 1:2], f[..., 2:3])
    return -(near + both) / (near * both) * a + both / (near * far) * b - near / (far * both) * c


def _nonuniform_derivatives(f: Array, steps: Array, edge_order: int) -> list[Array]:
    back, on = steps[:-1], steps[1:]
    both, (a, b, c) = back + on, _center_samples(f[..., :-2], f[..., 1:-1], f[..., 2:])
    inner = -on / (back * both) * a + (on - back) / (back * on) * b + back / (on * both) * c
    # With equal steps a point has no part in its own derivative, even if it is NaN. But it has in the slope
    # with respect to the steps.
    even = all_of(steps == steps[0])
    inner = where(even & isnan(inner) if requires_grad(steps) else even, (c - a) / both, inner)
    return [_edge_derivative(f, steps, edge_order), inner, _edge_derivative(f[..., ::-1], -steps[::-1], edge_order)]


def _derivative(f: Array, spacing: ArrayLike, axis: int, edge_order: int) -> Array:
    if f.shape[axis] <= edge_order:
        raise ValueError(f"gradient: axis {axis} needs more than {edge_order} elements, got shape {f.shape}")
    rows = moveaxis(f if are_long(f) else to_working_dtype(f), axis, -1)
    given = require_real(spacing, "gradient", f)
    if not given.ndim:
        pieces = _uniform_derivatives(rows, cast(given, dtypes.real_part(dtypes.working_dtype(f.dtype))), edge_order)
    elif given.shape == rows.shape[-1:]:
        pieces = _nonuniform_derivatives(rows, _steps(given, 0), edge_order)
    else:
        raise ValueError(f"gradient: the spacing of axis {axis} must be a scalar or {f.shape[axis]} coordinates")
    return concat([cast(moveaxis(piece, -1, axis), dtypes.inexact_dtype(f.dtype)) for piece in pieces], axis=axis)


def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes | None = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    """The derivative along each of `axis`, by default all axes: one array for one axis, and otherwise a tuple.

    Differences are central, and at the ends one-sided, of `edge_order` 1 or 2. `varargs` is one step for all axes, or
    a step or a vector of coordinates for each. Integers are subtracted before they are rounded to floats.

    >>> print(xp.gradient(xp.asarray([0, 1, 4, 9])))
    [1. 2. 4. 5.]
    """
    x = as_array(f, "gradient", first_array((f, *varargs)))
    axes = as_axes(axis, x.ndim, "gradient")
    check_kind(x.dtype, "iufc", "f", "gradient")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, got {edge_order!r}")
    spacings = [as_array(spacing, "gradient", x) for spacing in varargs or (1.0,)]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: give one step, or a spacing for each of {len(axes)} axes, got {len(spacings)}")
    results = tuple(_derivative(x, spacing, one, edge_order) for spacing, one in zip(spacings, axes, strict=True))
    return results[0] if len(results) == 1 else results


def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral of `y` along `axis` by the trapezoidal rule, at the coordinates `x` or else at steps of `dx`.

    >>> float(xp.trapezoid(xp.asarray([1, 2, 3]), dx=2))
    8.0
    """
    heights = as_array(y, "trapezoid", first_array((y, x, dx)))
    axis = as_axis(axis, heights.ndim, "trapezoid") - heights.ndim
    after = (slice(None),) * (-1 - axis)
    given = dx if x is None else x
    steps: Any = given if x is None and scalar_type(dx) is not None else as_array(given, "trapezoid", heights)
    dtype = dtypes.inexact_dtype(common_dtype((heights, steps)))
    wide = dtypes.compute_dtype(dtype)
    heights = heights if are_long(heights) else cast(heights, wide)
    if x is not None:
        steps = steps[:, *[None] * len(after)] if steps.ndim == 1 else steps
        steps = cast(_steps(steps, as_axis(axis, steps.ndim, "trapezoid")), wide)
    areas = steps * exact_sum(heights[..., 1:, *after], heights[..., :-1, *after]) / 2
    return cast(statistical.sum(areas, axis=axis), dtype)


def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> Array:
    """The differences of neighbours in the flattened array, after `to_begin` and before `to_end`, in its dtype."""
    x = flatten(as_array(ary, "ediff1d", first_array((ary, to_end, to_begin))))
    first, last = (x[:0] if end is None else flatten(as_array(end, "ediff1d", x)) for end in (to_begin, to_end))
    for end in (first, last):
        check_cast(end.dtype, x.dtype, "same_kind", "ediff1d")
    return concat([first, x[1:] - x[:-1], last], dtype=x.dtype)
