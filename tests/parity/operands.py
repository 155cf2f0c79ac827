"""Hypothesis strategies for the operands that a line of the table names.

    x y       an array of shape (), (n,) or (m, n), or one of the library's scalars
    p q r     one of those, or a Python number, a NumPy scalar or a list
    u v w     a vector of length n          t      a vector of length m
    s         a vector in ascending order   sq pd  a square matrix far from singular; pd is positive definite
    a b       a matrix of shape (m, n)      c      an array of shape (2, m, n)
    k         a Python number               mask   n booleans
    i         indices below n               j      some indices from -n up to n, all different
    wt        n positive weights

Hypothesis draws each operand's form, dtype, kind of values and a seed, which is far quicker than drawing elements.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

NAMES = frozenset("x y p q r u v w t s sq pd a b c k mask i j wt".split())
#: A time in nanoseconds, where float64 values are 256 apart.
T = 1_800_000_000 * 10**9

#: Kinds of values. TAME ones suit a function that magnifies rounding errors. CASTABLE floats fit every integer dtype,
#: since the conversion of the others is unspecified.
ANY, FINITE = ("small", "large", "extreme"), ("small", "large", "extreme integers")
TAME, CASTABLE = ("small",), ("positive", "extreme integers")

_DTYPES = [np.dtype(code) for code in "i8 f8 u8 f4 i1 u1 ? i4 u4 f2 i2 u2 c16 c8".split()]
_SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, 0.1, -2.5]
_ARRAYS = ("vector", "matrix", "0-d", "scalar")
_FORMS = {
    **dict.fromkeys("xy", _ARRAYS),
    **dict.fromkeys("pqr", ("vector", "number", "number", "NumPy scalar", "list", *_ARRAYS)),
    **dict.fromkeys(["u", "v", "w", "s", "mask", "i", "wt"], ("vector",)),
    **dict.fromkeys("ab", ("matrix",)),
    **dict.fromkeys(["sq", "pd"], ("square",)),
    **dict.fromkeys("tj", ("other vector",)),
    "c": ("cube",),
    "k": ("number",),
}
_LAYOUTS = st.sampled_from(["plain", "strided", "read-only"])
_KINDS = {"mask": "b", "i": "iu", "j": "i", "wt": "iuf", "s": "biuf", "sq": "ifc", "pd": "ifc"}


class Operand(NamedTuple):
    data: Any
    form: str
    #: "plain", "read-only", or "strided" for a view with gaps and with its axes in the other order in memory.
    layout: str

    def __repr__(self):
        return f"{self.layout} {self.form} {self.data!r}"

    def made(self, array):
        """The operand, for a library that makes its arrays with the function `array`."""
        if self.form == "number":
            return self.data.item()
        if self.form == "list":
            return self.data.tolist()
        if self.form == "NumPy scalar":
            return self.data[()]
        if self.form == "scalar":
            return array(self.data)[()]
        if self.layout == "strided" and self.data.ndim:
            return array(np.repeat(self.data.T, 2, axis=-1))[..., ::2].T
        return np.broadcast_to(array(self.data), self.data.shape) if self.layout == "read-only" else array(self.data)


def _integers(rng, dtype, shape, values):
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if values in ("small", "positive"):
        return rng.integers(max(least, -4), 7, shape).astype(dtype)
    if values == "large":
        return (min(T, most - 60) + rng.integers(0, 60, shape)).astype(dtype)
    pool = [least, least + 1, most, most - 1, most // 2 + 1, 0, 1, max(least, -1), min(most, 2**53 + 1), min(most, 300)]
    return np.array(pool, dtype)[rng.integers(0, len(pool), shape)]


def _elements(rng, dtype, shape, values):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return _integers(rng, dtype, shape, values)
    # Quarters give ties and equal elements, and tenths are rounded differently by each dtype.
    numbers = rng.integers(-12, 25, shape) / (10 if values == "large" else 4)
    if dtype.kind == "c":
        return numbers + 1j * rng.integers(-4, 5, shape) / 2
    if values in CASTABLE:
        return abs(numbers)
    return np.where(rng.random(shape) < 0.4, rng.choice(_SPECIAL, shape), numbers) if values == "extreme" else numbers


def _operand(name, n, m, form, dtype, values, layout, seed):
    rng = np.random.default_rng(seed)
    shapes = {"vector": n, "list": n, "other vector": m, "matrix": (m, n), "square": (n, n), "cube": (2, m, n)}
    data = _elements(rng, dtype, shapes.get(form, ()), "small" if form == "square" else values)
    if name in ("i", "wt"):
        data = rng.integers(0, max(n, 1), n) + (name == "wt")
    elif name == "j":
        data = rng.permutation(n)[:m] - n * rng.integers(0, 2)
    elif form == "square":
        data = (data + data.conj().T if name == "pd" else data) + np.diag(60 + 10 * np.arange(n))
    return Operand(np.asarray(np.sort(data) if name == "s" else data).astype(dtype), form, layout)


def dtypes(kinds):
    return st.sampled_from([dtype for dtype in _DTYPES if dtype.kind in kinds])


@functools.cache
def operands(name, n, m, kinds, values):
    """The operand `name`, with one of the dtype kinds `kinds` and one of the kinds of `values`."""
    allowed = _KINDS.get(name, kinds)
    if name in ("s", "sq", "pd"):
        allowed = "".join(set(allowed) & set(kinds))
    parts = st.tuples(
        st.sampled_from(_FORMS[name]), dtypes(allowed), st.sampled_from(values), _LAYOUTS, st.integers(0, 2**16)
    )
    return parts.map(lambda drawn: _operand(name, n, m, *drawn))
