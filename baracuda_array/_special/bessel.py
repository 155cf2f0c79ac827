"""Bessel functions of real order and argument."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._array.array import Array
from .._core.scalar_ops import ZERO, Partial, to_inexact
from .declare import ITERATIVE, Binary, Unary, binary, scipy_special, unary
from .derivatives import bessel1_over_x, scaled_bessel_grad

__all__ = [
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jv", "k0", "k0e", "k1", "k1e", "kn", "kv", "kve", "y0", "y1",
    "yn", "yv",
]  # fmt: skip


def _declare_orders(name: str, summary: str, cuda: str, cost: int, *partials: Partial) -> Iterator[Unary]:
    """The functions of both orders, which take the place of `{}` in the strings."""
    for n, partial in enumerate(partials):
        yield unary(f"{name.format(n)}(x)", summary.format(n), "bessel", cost, partial, cuda=cuda.format(n))


def _i1e_grad(xp: Any, x: Array, y: Array) -> Any:
    near = xp.special.i0e(x) - bessel1_over_x(xp, x, y, 1, xp.exp(-abs(x))) - xp.sign(x) * y
    return scaled_bessel_grad(xp, 1, x, y, -1, near)


j0, j1 = _declare_orders(
    "j{}",
    "The Bessel function of the first kind, of order {}.",
    "special::bessel_j<{}>",
    150,
    Partial("a", lambda xp, a: -xp.special.j1(a)),
    Partial("ay", lambda xp, a, y: xp.special.j0(a) - bessel1_over_x(xp, a, y, -1)),
)
y0, y1 = _declare_orders(
    "y{}",
    "The Bessel function of the second kind, of order {}.",
    "special::bessel_y<{}>",
    150,
    Partial("a", lambda xp, a: -xp.special.y1(a)),
    Partial("ay", lambda xp, a, y: xp.where(a == 0, -y, xp.special.y0(a) - y / a)),
)
i0, i1 = _declare_orders(
    "i{}",
    "The modified Bessel function I of order {}.",
    "special::bessel_i<{}, false>",
    100,
    Partial("a", lambda xp, a: xp.special.i1(a)),
    Partial("ay", lambda xp, a, y: xp.special.i0(a) - bessel1_over_x(xp, a, y, 1)),
)
k0, k1 = _declare_orders(
    "k{}",
    "The modified Bessel function K of order {}.",
    "special::bessel_k<{}, false>",
    120,
    Partial("a", lambda xp, a: -xp.special.k1(a)),
    Partial("ay", lambda xp, a, y: -xp.special.k0(a) - y / a),
)
i0e, i1e = _declare_orders(
    "i{}e",
    "`exp(-abs(x)) * i{}(x)`, without overflow.",
    "special::bessel_i<{}, true>",
    100,
    Partial("ay", lambda xp, a, y: scaled_bessel_grad(xp, 0, a, y, -1, xp.special.i1e(a) - xp.sign(a) * y)),
    Partial("ay", _i1e_grad),
)
k0e, k1e = _declare_orders(
    "k{}e",
    "`exp(x) * k{}(x)`, without underflow.",
    "special::bessel_k<{}, true>",
    120,
    Partial("ay", lambda xp, a, y: scaled_bessel_grad(xp, 0, a, y, 1, y - xp.special.k1e(a))),
    Partial("ay", lambda xp, a, y: scaled_bessel_grad(xp, 1, a, y, 1, y - xp.special.k0e(a) - y / a)),
)


def _recurrence(function: Binary, order: Array, x: Array, sign: int) -> Array:
    """Half the sum or the difference of the next lower and higher orders, which gives a derivative with no division."""
    return (function(order - 1, x) + sign * function(order + 1, x)) / 2


def _declare_real_order(name: str, summary: str, cuda: str, partial: Partial) -> Binary:
    """A function of any real order, in which it has no derivative."""
    return binary(f"{name}(v, x)", summary, "bessel_order", ITERATIVE, None, partial, cuda=cuda)


def _declare_whole_order(name: str, general: str, cuda: str, partial: Partial) -> Binary:
    """The function named `general`, with its order truncated."""

    def cpu(n: Any, x: Any) -> Any:
        # SciPy's own yn and kn warn of a fractional order, and wrap one beyond 32 bits.
        return getattr(scipy_special(), general)(np.trunc(n), x)

    call, summary = f"{name}(n, x)", f"`{general}` of an order that is truncated to an integer."
    return binary(call, summary, "bessel_order", ITERATIVE, ZERO, partial, cuda=cuda, cpu=cpu, rule=to_inexact)


jv = _declare_real_order(
    "jv",
    "The Bessel function J.",
    "special::cylinder({0}, {1}, false)",
    Partial("ab", lambda xp, a, b: _recurrence(xp.special.jv, a, b, -1)),
)
yv = _declare_real_order(
    "yv",
    "The Bessel function Y.",
    "special::cylinder({0}, {1}, true)",
    Partial("ab", lambda xp, a, b: _recurrence(xp.special.yv, a, b, -1)),
)
iv = _declare_real_order(
    "iv",
    "The modified Bessel function I.",
    "special::bessel_iv<false>",
    Partial("ab", lambda xp, a, b: _recurrence(xp.special.iv, a, b, 1)),
)
kv = _declare_real_order(
    "kv",
    "The modified Bessel function K.",
    "special::bessel_kv<false>",
    Partial("ab", lambda xp, a, b: -_recurrence(xp.special.kv, a, b, 1)),
)
ive = _declare_real_order(
    "ive",
    "`exp(-abs(x)) * iv(v, x)`, without overflow.",
    "special::bessel_iv<true>",
    Partial(
        "aby",
        lambda xp, a, b, y: scaled_bessel_grad(xp, a, b, y, -1, _recurrence(xp.special.ive, a, b, 1) - xp.sign(b) * y),
    ),
)
kve = _declare_real_order(
    "kve",
    "`exp(x) * kv(v, x)`, without underflow.",
    "special::bessel_kv<true>",
    Partial("aby", lambda xp, a, b, y: scaled_bessel_grad(xp, a, b, y, 1, y - _recurrence(xp.special.kve, a, b, 1))),
)
yn = _declare_whole_order(
    "yn",
    "yv",
    "special::cylinder(trunc({0}), {1}, true)",
    Partial("ab", lambda xp, a, b: _recurrence(yv, xp.trunc(a), b, -1)),
)
kn = _declare_whole_order(
    "kn",
    "kv",
    "special::bessel_kv<false>(trunc({0}), {1})",
    Partial("ab", lambda xp, a, b: -_recurrence(kv, xp.trunc(a), b, 1)),
)
