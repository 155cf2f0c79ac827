"""A few rows times a large matrix."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from tests.support import assert_equal, launches, put, widen


def check(dtype, m, n, k, bias):
    rng = np.random.default_rng(0)
    x, w, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in ((m, 1, k + 8), (n, k + 16), n))
    operands = put(x)[..., 8:], put(w)[:, 16:], put(b) if bias else None
    with plans.prefer(algorithm="few_rows"):
        ran, y = launches(nn.linear, *operands)
    assert [launch.sku.split(".")[1] for launch in ran] == ["few_rows"]
    assert_equal(y, (widen(x)[..., 8:] @ widen(w)[:, 16:].T + widen(b) * bias).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "m", "bias"), [(xp.bfloat16, 5, True), (xp.float16, 11, False), (xp.float32, 3, True)]
)
def test_products(gpu, dtype, m, bias):
    check(dtype, m, 37, 1176, bias)
