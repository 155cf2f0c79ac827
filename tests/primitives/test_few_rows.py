"""A few rows times a large matrix."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from tests import samples
from tests.support import assert_equal, launches, noise, put, widen


def check(dtype, m, n, k, bias):
    """On small whole numbers, whose sums are the same in any order."""
    rng = np.random.default_rng(0)
    x, w, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in ((m, 1, k + 8), (n, k + 16), n))
    ran, y = launches(nn.linear, put(x)[..., 8:], put(w)[:, 16:], put(b) if bias else None)
    assert [launch.sku.split(".")[1] for launch in ran] == ["few_rows"]
    assert_equal(y, (widen(x)[..., 8:] @ widen(w)[:, 16:].T + widen(b) * bias).astype(dtype))


@pytest.mark.parametrize(("dtype", "m", "bias"), [(xp.float16, 5, False), (xp.float32, 3, True)], ids=str)
def test_products(gpu, dtype, m, bias):
    check(dtype, m, 16 * gpu._backend.driver.multiprocessors + 5, 1176, bias)


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32], ids=str)
@pytest.mark.parametrize("m", [1, 2, 7, 8])
def test_every_size(real_gpu, dtype, m):
    for n, k in (4099, 256), (577, 584), (1801, 8200):
        check(dtype, m, n, k, bias=True)


def test_what_it_leaves_to_the_library(gpu):
    n = 16 * gpu._backend.driver.multiprocessors
    x, w = put(noise((9, 520), xp.float16)), put(noise((n, 520), xp.float16))
    for a, b in [(x, w), (x[:4, 1:513], w[:, :512]), (x[:4, :516], w[:, :516]), (x[:4], w[:2])]:
        assert plans.select(nn.linear, a, b).sku.startswith("matmul.cublaslt")
    stacks = xp.reshape(x[:4], (2, 2, 520)), xp.reshape(w, (2, -1, 520)).mT
    assert plans.select(xp.matmul, *stacks).sku.startswith("matmul.cublaslt")


SAMPLES = {
    "few_rows": samples.Call(
        "few_rows",
        lambda w, x: nn.linear(x, xp.reshape(w, (3 * len(w), 256))).T,
        (samples.period(3, 256),),
        (noise((2, 256), xp.bfloat16),),
    )
}
