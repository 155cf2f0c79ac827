"""Bessel functions of real order and argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array
from .._core.scalar_ops import ZERO
from .declare import ITERATIVE, Binary, binary, double_for_integers, scipy_special, unary
from .derivatives import first_order_over, of_scaled_bessel

j0 = unary(
    "j0(x)",
    "The Bessel function of the first kind, of order 0.",
    "bessel",
    150,
    cuda="special::bessel_j<0>",
    derivative=[lambda xp, a: -xp.special.j1(a)],
)
j1 = unary(
    "j1(x)",
    "The Bessel function of the first kind, of order 1.",
    "bessel",
    150,
    cuda="special::bessel_j<1>",
    derivative=[lambda xp, a, y: j0(a) - first_order_over(xp, a, y, -1)],
)
y0 = unary(
    "y0(x)",
    "The Bessel function of the second kind, of order 0.",
    "bessel",
    150,
    cuda="special::bessel_y<0>",
    derivative=[lambda xp, a: -xp.special.y1(a)],
)
y1 = unary(
    "y1(x)",
    "The Bessel function of the second kind, of order 1.",
    "bessel",
    150,
    cuda="special::bessel_y<1>",
    derivative=[lambda xp, a, y: xp.where(a == 0, -y, y0(a) - y / a)],
)
i0 = unary(
    "i0(x)",
    "The modified Bessel function I of order 0.",
    "bessel",
    100,
    cuda="special::bessel_i<0, false>",
    derivative=[lambda xp, a: xp.special.i1(a)],
)
i1 = unary(
    "i1(x)",
    "The modified Bessel function I of order 1.",
    "bessel",
    100,
    cuda="special::bessel_i<1, false>",
    derivative=[lambda xp, a, y: i0(a) - first_order_over(xp, a, y, 1)],
)
k0 = unary(
    "k0(x)",
    "The modified Bessel function K of order 0.",
    "bessel",
    120,
    cuda="special::bessel_k<0, false>",
    derivative=[lambda xp, a: -xp.special.k1(a)],
)
k1 = unary(
    "k1(x)",
    "The modified Bessel function K of order 1.",
    "bessel",
    120,
    cuda="special::bessel_k<1, false>",
    derivative=[lambda a, y: -k0(a) - y / a],
)
i0e = unary(
    "i0e(x)",
    "`exp(-abs(x)) * i0(x)`, without overflow.",
    "bessel",
    100,
    cuda="special::bessel_i<0, true>",
    derivative=[lambda xp, a, y: of_scaled_bessel(xp, 0, a, y, -1, xp.special.i1e(a) - xp.sign(a) * y)],
)
i1e = unary(
    "i1e(x)",
    "`exp(-abs(x)) * i1(x)`, without overflow.",
    "bessel",
    100,
    cuda="special::bessel_i<1, true>",
    derivative=[
        lambda xp, a, y: of_scaled_bessel(
            xp, 1, a, y, -1, i0e(a) - first_order_over(xp, a, y, 1, xp.exp(-abs(a))) - xp.sign(a) * y
        )
    ],
)
k0e = unary(
    "k0e(x)",
    "`exp(x) * k0(x)`, without underflow.",
    "bessel",
    120,
    cuda="special::bessel_k<0, true>",
    derivative=[lambda xp, a, y: of_scaled_bessel(xp, 0, a, y, 1, y - xp.special.k1e(a))],
)
k1e = unary(
    "k1e(x)",
    "`exp(x) * k1(x)`, without underflow.",
    "bessel",
    120,
    cuda="special::bessel_k<1, true>",
    derivative=[lambda xp, a, y: of_scaled_bessel(xp, 1, a, y, 1, y - k0e(a) - y / a)],
)

_ANY_ORDER = ("bessel_order", ITERATIVE)


def _neighbours(function: Binary, order: Array, x: Array, sign: int) -> Array:
    """Half the sum or the difference of the next lower and higher orders, which gives a slope with no division."""
    return (function(order - 1, x) + sign * function(order + 1, x)) / 2


jv = binary(
    "jv(v, x)",
    "The Bessel function J.",
    *_ANY_ORDER,
    cuda="special::cylinder({0}, {1}, false)",
    derivative=[None, lambda xp, a, b: _neighbours(xp.special.jv, a, b, -1)],
)
yv = binary(
    "yv(v, x)",
    "The Bessel function Y.",
    *_ANY_ORDER,
    cuda="special::cylinder({0}, {1}, true)",
    derivative=[None, lambda xp, a, b: _neighbours(xp.special.yv, a, b, -1)],
)
iv = binary(
    "iv(v, x)",
    "The modified Bessel function I.",
    *_ANY_ORDER,
    cuda="special::bessel_iv<false>",
    derivative=[None, lambda xp, a, b: _neighbours(xp.special.iv, a, b, 1)],
)
kv = binary(
    "kv(v, x)",
    "The modified Bessel function K.",
    *_ANY_ORDER,
    cuda="special::bessel_kv<false>",
    derivative=[None, lambda xp, a, b: -_neighbours(xp.special.kv, a, b, 1)],
)
ive = binary(
    "ive(v, x)",
    "`exp(-abs(x)) * iv(v, x)`, without overflow.",
    *_ANY_ORDER,
    cuda="special::bessel_iv<true>",
    derivative=[
        None,
        lambda xp, a, b, y: of_scaled_bessel(xp, a, b, y, -1, _neighbours(xp.special.ive, a, b, 1) - xp.sign(b) * y),
    ],
)
kve = binary(
    "kve(v, x)",
    "`exp(x) * kv(v, x)`, without underflow.",
    *_ANY_ORDER,
    cuda="special::bessel_kv<true>",
    derivative=[None, lambda xp, a, b, y: of_scaled_bessel(xp, a, b, y, 1, y - _neighbours(xp.special.kve, a, b, 1))],
)


def _at_whole_order(name: str) -> Callable[..., Any]:
    # SciPy's own yn and kn warn of a fractional order, and wrap one beyond 32 bits.
    return lambda n, x: getattr(scipy_special(), name)(np.trunc(n), x)


yn = binary(
    "yn(n, x)",
    "`yv` of an order that is truncated to an integer.",
    *_ANY_ORDER,
    cuda="special::cylinder(trunc({0}), {1}, true)",
    cpu=_at_whole_order("yv"),
    rule=double_for_integers,
    derivative=[ZERO, lambda xp, a, b: _neighbours(yv, xp.trunc(a), b, -1)],
)
kn = binary(
    "kn(n, x)",
    "`kv` of an order that is truncated to an integer.",
    *_ANY_ORDER,
    cuda="special::bessel_kv<false>(trunc({0}), {1})",
    cpu=_at_whole_order("kv"),
    rule=double_for_integers,
    derivative=[ZERO, lambda xp, a, b: -_neighbours(kv, xp.trunc(a), b, 1)],
)
