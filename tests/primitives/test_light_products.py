"""Products with a vector, and of tiny matrices, are sums of products that fuse."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.gradients import check_gradients
from tests.support import assert_close, launches, noise, put, widen

SHAPES = [((7,), (7,)), ((9, 7), (7,)), ((7,), (7, 9)), ((9, 7), (7, 5)), ((1, 7), (7, 1)), ((9, 1), (1, 5))]


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_values_and_layout(shapes, order, device):
    a, b = (np.asarray(noise(shape, xp.float64, seed), order=order) for seed, shape in enumerate(shapes))
    ran, product = launches(lambda x, y: (x + 1) @ y * 2, put(a), put(b))
    assert_close(product, (widen(a) + 1) @ widen(b) * 2, scale=40)
    assert (put(a) @ put(b)).flags.c_contiguous
    assert str(device) == "cpu" or len(ran) == 1


@pytest.mark.parametrize("shapes", SHAPES[:4], ids=str)
def test_gradients(shapes, device):
    check_gradients(xp.matmul, *(noise(shape, xp.float64, seed) for seed, shape in enumerate(shapes)))


def test_lengths_that_differ_are_refused(device):
    for shapes in (((3,), (1,)), ((2, 1), (3,)), ((1,), (3, 2))):
        with pytest.raises(ValueError, match="inner dimensions differ"):
            xp.ones(shapes[0]) @ xp.ones(shapes[1])
