"""The assertions of `numpy.testing`, for arrays on any device.

They take our arrays, NumPy's and numbers in any mix, also inside lists, tuples and dictionaries. Reading an array is
their purpose, so `on_host_copy` does not object. bfloat16 is compared as NumPy compares its own floats: NaN equals NaN,
and an ULP is one of bfloat16.

>>> xp.testing.assert_equal({"total": xp.sum(xp.arange(4))}, {"total": 6})
"""

from ._numpy.assertions import (
    assert_allclose,
    assert_almost_equal,
    assert_approx_equal,
    assert_array_almost_equal,
    assert_array_almost_equal_nulp,
    assert_array_equal,
    assert_array_less,
    assert_array_max_ulp,
    assert_equal,
)

__all__ = [
    "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_almost_equal_nulp", "assert_array_equal", "assert_array_less", "assert_array_max_ulp", "assert_equal",
]  # fmt: skip
