"""`lax.reduce_window` against JAX."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_jax import compare, not_emulated, on_cpu, strided
from tests.gradients import check_gradients
from tests.images import channels_last, is_channels_last
from tests.support import assert_equal, launches, noise, put

#: For an operand of shape (3, 6, 5, 4).
GEOMETRIES = [
    ((1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
    ((1, 1, 2, 2), (1, 1, 1, 2), "SAME_LOWER"),
    ((2, 2, 3, 2), (1, 2, 1, 1), "VALID"),
    ((2, 1, 3, 1), (1, 3, 1, 2), [(0, 0), (-1, 2), (4, -1), (1, 0)]),
    ((1, 1, 1, 1), (1, 1, 1, 1), "VALID"),
    ((1, 7, 1, 1), (1, 1, 1, 1), "VALID"),
]
DILATED = [
    ((1, 2, 3, 1), (1, 1, 2, 1), [(0, 0), (1, 2), (0, 1), (0, 0)], (1, 3, 1, 2), (1, 2, 2, 1)),
    ((1, 2, 2, 2), (1, 2, 1, 1), "SAME", (1, 2, 1, 1), (1, 1, 3, 1)),
    ((1, 2, 2, 1), (1, 1, 2, 1), "VALID", None, (1, 3, 2, 1)),
]
STARTS = {"add": 0.0, "max": -np.inf, "min": np.inf, "mul": 1.0}


def windows(names, geometry, starts=STARTS):
    return lambda lax, x: [lax.reduce_window(x, starts[name], getattr(lax, name), *geometry) for name in names]


@on_cpu
@pytest.mark.parametrize("geometry", GEOMETRIES + DILATED, ids=str)
def test_known_functions(device, geometry):
    a = noise((3, 6, 5, 4), xp.float64).round()
    # JAX has no gradient for products, nor for dilated or cut extremes.
    plain = len(geometry) == 3 and isinstance(geometry[2], str)
    compare(windows(["add", "max", "min"][: 1 + 2 * plain], geometry), a, ulps=16, gradients=True, place=strided)
    compare(windows(STARTS, geometry, dict.fromkeys(STARTS, 0.5)), a, ulps=16)


def largest(lax, x, place, geometry):
    def better(a, b):
        # JAX promises no order, so it is told to keep the first.
        wins = (b[0] > a[0]) | (lax is not xp.lax and (b[0] == a[0]) & (b[1] < a[1]))
        return tuple(lax.select(wins, q, p) for p, q in zip(a, b, strict=True))

    return lax.reduce_window((x, place), (np.float64(-1), np.int32(-1)), better, *geometry)


@on_cpu
@pytest.mark.parametrize("geometry", GEOMETRIES + DILATED, ids=str)
def test_several_operands_keep_their_order(device, geometry):
    a = noise((3, 6, 5, 4), xp.float64).round()
    compare(lambda lax, x, i: largest(lax, x, i, geometry), a, np.arange(a.size, dtype=np.int32).reshape(a.shape))


def test_any_function_starts_once_and_passes_over_padding(device):
    y = xp.lax.reduce_window(put([1.0, 2.0, 3.0]), 10.0, lambda a, b: a + b, (3,), None, [(3, 0)], (2,))
    assert_equal(y, [10, 11, 11, 13, 12, 15])


@not_emulated
def test_other_dtypes(device):
    geometry = ((2, 3), (1, 2), "SAME")
    starts = {"add": 0, "max": -128, "min": 3, "bitwise_xor": 0, "bitwise_and": -1}
    compare(windows(starts, geometry, {k: np.int8(v) for k, v in starts.items()}), noise((4, 5), xp.int8))
    starts = {"bitwise_or": False, "bitwise_and": True}
    compare(windows(starts, geometry, starts), noise((4, 5), xp.bool))
    compare(windows(["add"], geometry, {"add": 0j}), noise((4, 5), xp.complex64), ulps=8)
    y = xp.lax.reduce_window(put(np.array([2048, 1, 0], np.float16)), 1.0, xp.lax.add, (2,))
    assert_equal(y, np.array([2050, 2], np.float16))


@on_cpu
@pytest.mark.parametrize("function", [xp.lax.add, xp.lax.max, xp.lax.min, xp.lax.mul, xp.logaddexp])
def test_gradients(device, function):
    def call(x, start):
        return xp.lax.reduce_window(x, start, function, (2, 3), (1, 2), [(1, 0), (-1, 2)], (2, 1), (1, 2))

    check_gradients(call, noise((3, 7), xp.float64), np.float64(0.25))


@on_cpu
def test_empty_and_scalar_operands(device):
    assert_equal(xp.lax.reduce_window(xp.ones((0, 1)), 7.0, xp.lax.max, (2, 1), None, [(2, 1), (0, 0)]), [[7], [7]])
    assert_equal(xp.lax.reduce_window(2.0, 1.0, xp.lax.add, ()), 3)
    x = xp.ones(2)
    xp.lax.reduce_window(x, 0.0, xp.lax.add, (1,))[...] = 0
    assert_equal(x, [1, 1])


def test_one_tap_has_no_dilation(gpu):
    a = np.arange(12, dtype=np.float32).reshape(3, 4)
    y = xp.lax.reduce_window(xp.asarray(a), 0.0, xp.lax.add, (1, 1), (1, 2), window_dilation=(1, 2**40))
    assert y.tolist() == a[:, ::2].tolist()


def test_images_take_one_pooling_kernel(gpu):
    a = noise((2, 8, 6, 8))
    ran, y = launches(xp.lax.reduce_window, put(a), -np.inf, xp.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    assert [one.sku.split(".w")[0] for one in ran] == ["pool_tiles.max.channels"]
    assert y.flags.c_contiguous
    ran, y = launches(xp.lax.reduce_window, channels_last(a), 0.0, xp.lax.add, (1, 1, 2, 2), (1, 1, 2, 2))
    assert len(ran) == 1
    assert is_channels_last(y)
    compare(windows(["max", "add"], GEOMETRIES[0]), a.round(), ulps=8, gradients=True)
    compare(windows(["add"], DILATED[2]), a, ulps=8, gradients=True)


@on_cpu
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0.0, xp.lax.add, (2,)), ValueError, "window_dimensions"),
        ((0.0, xp.lax.add, (2, 0)), ValueError, "window_dimensions"),
        ((0.0, xp.lax.add, (2, 2), (1, 0)), ValueError, "window_strides"),
        ((0.0, xp.lax.add, (2, 2), None, "FULL"), ValueError, "padding"),
        ((0.0, xp.lax.add, (2, 2), None, [(1, 1)]), ValueError, "padding"),
        ((0.0, xp.lax.add, (2, 2), None, "SAME", (0, 1)), ValueError, "base_dilation"),
        ((np.zeros(2), xp.lax.add, (2, 2)), TypeError, "scalar"),
        ((0.0, "add", (2, 2)), TypeError, "callable"),
        ((0.0, xp.less, (2, 2)), TypeError, "shape and dtype"),
    ],
)
def test_bad_arguments(device, arguments, error, message):
    with pytest.raises(error, match=f"reduce_window: .*{message}"):
        xp.lax.reduce_window(xp.ones((3, 4)), *arguments)
