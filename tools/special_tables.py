"""Prints kernels/special/tables.cuh: `python tools/special_tables.py > kernels/special/tables.cuh`."""

import textwrap
from fractions import Fraction

import mpmath as mp

mp.mp.dps = 50
#: A Chebyshev series is cut where its terms fall below this share of the function's least value.
TOLERANCE = 2e-17
NODES = 48
DEBYE_TERMS = 14


def fit(function):
    """The coefficients, lowest power first, of a polynomial close to `function` on [-1, 1]."""
    angles = [mp.pi * (j + 0.5) / NODES for j in range(NODES)]
    values = [function(mp.cos(angle)) for angle in angles]
    series = [mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES for k in range(NODES)]
    length = 1 + max(k for k, c in enumerate(series) if abs(c) > TOLERANCE * min(map(abs, values)))
    if length > NODES - 8:
        raise ValueError("the series converges too slowly; split the interval")
    powers, before, chebyshev = [0] * length, [0, 1], [1]
    for c in series[:length]:
        for k, whole in enumerate(chebyshev):
            powers[k] += c * whole
        before, chebyshev = chebyshev, [2 * a - b for a, b in zip([0, *chebyshev], [*before, 0, 0], strict=False)]
    return powers


def debye():
    """The polynomials u_k of DLMF 10.41.9, each as the coefficients of u_k(p) / p**k in p**2."""
    row = [Fraction(1)]
    for k in range(DEBYE_TERMS):
        yield from row
        following = [Fraction(0)] * (k + 2)
        for j, c in enumerate(row):
            n = k + 2 * j
            following[j] += c * (Fraction(n, 2) + Fraction(1, 8 * (n + 1)))
            following[j + 1] -= c * (Fraction(n, 2) + Fraction(5, 8 * (n + 3)))
        row = following


def dawson(x):
    """Dawson's integral."""
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def over(function, argument):
    """`fit` of `function` at `argument(t)`."""
    return fit(lambda t: function(argument(t)))


def bessel_tables(n):
    """The rows of `tables` for the Bessel functions of order `n`."""

    def hankel(x):
        return mp.hankel1(n, x) * mp.sqrt(mp.pi * x / 2) * mp.expj(mp.pi * (2 * n + 1) / 4 - x)

    def beyond_8(t):
        return mp.sqrt(128 / (t + 1))

    def scaled_i(x):
        return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

    def scaled_k(x):
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    def regular_k(x):
        return x**n * (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x))

    yield f"HANKEL_P{n}", f"Hankel's P({n}, x) in 128 / x^2 - 1", over(lambda x: hankel(x).real, beyond_8)
    yield f"HANKEL_Q{n}", f"x Q({n}, x) in 128 / x^2 - 1", over(lambda x: x * hankel(x).imag, beyond_8)
    yield f"I{n}_FAR", f"sqrt(x) exp(-x) I{n}(x) in 40 / x - 1", over(scaled_i, lambda t: 40 / (t + 1))
    near = ("K0(x) + log(x) I0(x)", "x (K1(x) - log(x) I1(x))")[n]
    yield f"K{n}_NEAR", f"{near} in 2 x^2 - 1", over(regular_k, lambda t: mp.sqrt((t + 1) / 2))
    yield f"K{n}_FAR", f"sqrt(x) exp(x) K{n}(x) in 4 / (x + 1) - 1", over(scaled_k, lambda t: 4 / (t + 1) - 1)


def tables():
    """Each table's name, meaning and numbers."""
    bernoulli = {n: mp.bernoulli(n) for n in range(2, 26, 2)}
    root = mp.findroot(mp.digamma, 1.5)
    yield "STIRLING", "B(2k) / (2k (2k - 1)) from k = 1", [b / (n * (n - 1)) for n, b in bernoulli.items()][:9]
    yield "PSI_FAR", "B(2k) / 2k from k = 1", [b / n for n, b in bernoulli.items()][:9]
    yield "EULER_MACLAURIN", "B(2k) / (2k)! from k = 1", [b / mp.factorial(n) for n, b in bernoulli.items()]
    yield "RGAMMA_SLOPE", "(1 / gamma(1 + x) - 1) / (x (1 - x))", fit(lambda x: (mp.rgamma(1 + x) - 1) / (x - x * x))
    yield (
        "PSI_NEAR",
        "psi(x) / (x - root) in 2 x - 3",
        over(lambda x: mp.digamma(x) / (x - root), lambda t: (t + 3) / 2),
    )
    yield "DAWSON_NEAR", "dawsn(x) / x in x^2 / 2 - 1", over(lambda x: dawson(x) / x, lambda t: mp.sqrt(2 * t + 2))
    yield "DAWSON_MIDDLE", "x dawsn(x) in 6 - 14 / x", over(lambda x: x * dawson(x), lambda t: 14 / (6 - t))
    yield "DAWSON_OUTER", "x dawsn(x) in 3 - 11.2 / x", over(lambda x: x * dawson(x), lambda t: 11.2 / (3 - t))
    yield (
        "DAWSON_FAR",
        "x dawsn(x) in 62.72 / x^2 - 1",
        over(lambda x: x * dawson(x), lambda t: (62.72 / (t + 1)) ** 0.5),
    )
    yield from bessel_tables(0)
    yield from bessel_tables(1)
    yield "DEBYE", f"Debye's u_k(p) / p^k in p^2, for each k below {DEBYE_TERMS} in turn", list(debye())


if __name__ == "__main__":
    print("// Written by tools/special_tables.py. Polynomials start at the lowest power; fitted ones hold on [-1, 1].")
    print('#pragma once\n#include "types.cuh"\n\nnamespace special {')
    for name, meaning, numbers in tables():
        body = textwrap.fill(", ".join(repr(float(c)) for c in numbers), 118)
        print(f"\n// {meaning}\nstatic __device__ const f64 {name}[] = {{\n{textwrap.indent(body, '  ')}\n}};")
    print("\n}  // namespace special")
