import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.float32, xp.complex128], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (7, 9), (5000,)], ids=str)
def test_unique(shape, dtype):
    a = np.asarray(np.round(noise(shape, dtype))).astype(dtype)
    wanted = dict(zip(("values", "indices", "inverse_indices", "counts"), np.unique(a, True, True, True), strict=True))
    assert_equal(xp.unique_values(put(a)), wanted["values"])
    for function in (xp.unique_all, xp.unique_counts, xp.unique_inverse):
        for name, got in function(put(a))._asdict().items():
            assert_equal(got, wanted[name])


def test_each_nan_is_unique_and_the_zeros_are_one():
    values, counts = xp.unique_counts(put(np.float32([np.nan, -0.0, 1, np.nan, 0.0])))
    assert_equal(values, [0, 1, np.nan, np.nan])
    assert_equal(counts, [2, 1, 1, 1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.int8([[1, 5], [-3, 9]]), np.int64([9, 300, 1, 1])),
        (np.float32([np.nan, 0.0, 7]), np.float32([[-0.0], [np.nan]])),
        (np.array([1j, 1 + 1j, 1]), np.array([1, 1j])),
        (np.int64([-1, 2**63 - 1, 4]), np.uint64([2**64 - 1, 2**63, 4])),
        (np.uint64([2**64 - 1, 2**63, 4]), np.int64([-1, 2**63 - 1, 4])),
        (np.int8([1, 2]), np.int8([])),
    ],
    ids=["integers", "floats", "complex", "signed in unsigned", "unsigned in signed", "empty"],
)
def test_isin(first, second):
    wanted = (first[..., None] == second.ravel()).any(-1)
    assert_equal(xp.isin(put(first), put(second)), wanted)
    assert_equal(xp.isin(put(first), put(second), invert=True), ~wanted)


def test_isin_with_scalars():
    x = put([1, 2])
    assert_equal(xp.isin(x, 2), [False, True])
    assert_equal(xp.isin(2, x), np.True_)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_small_labels_and_their_neighbours(dtype):
    limits = np.iinfo(dtype)
    for extra in (0, 61, 62, 63, 64, limits.max, limits.min, max(limits.min, -1), max(limits.min, -2)):
        a = np.array([[3, extra, 1], [1, 3, 3]], dtype)
        assert_equal(xp.unique_values(put(a).T), np.unique(a))
