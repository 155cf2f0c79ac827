"""A large matrix times a vector is one kernel, with the code that makes the vector and that which follows."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._backends.cuda.runtime import kernel
from tests.support import assert_close, assert_equal, launches, noise, put, widen


@pytest.fixture(autouse=True)
def _small_matrices_are_large(gpu, compiled, monkeypatch):
    monkeypatch.setattr("baracuda_array._primitives.matmul.op.LARGE_MATRIX", 1)


def height(gpu):
    """Enough rows for the kernel, of which the last block has only a few."""
    return 40 * gpu._backend.driver.multiprocessors + 51


def whole(shape, dtype, seed=0):
    """Small whole numbers, whose sums are the same in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def in_one_kernel(function, *args):
    ran, results = launches(function, *args)
    assert [launch.sku.split(".")[:2] for launch in ran] == [["reduce", "matvec"]]
    return results


def check_product(gpu, dtype, length):
    w, x = whole((height(gpu), length + 8), dtype), whole(length, dtype, 1)
    rows, vector, wanted = put(w)[:, 8:], put(x), (widen(w)[:, 8:] @ (widen(x) - 1)).astype(dtype)
    assert_equal(in_one_kernel(lambda: rows @ (vector - xp.max(vector) / 2)), wanted)
    assert_equal(nn.linear(put(vector - 1)[None, None], rows), wanted[None, None])


@pytest.mark.parametrize(("dtype", "length"), [(xp.bfloat16, 520), (xp.float32, 4100)], ids=str)
def test_products(gpu, dtype, length):
    check_product(gpu, dtype, length)


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32], ids=str)
@pytest.mark.parametrize("length", [512, 768, 2048, 4104, 8192, 11008, 16384])
@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_every_length(gpu, dtype, length):
    check_product(gpu, dtype, length)


def test_64_bit_offsets(gpu, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    plans.clear()
    check_product(gpu, xp.float16, 512)
    plans.clear()


def test_a_norm_before_and_a_residual_after(gpu):
    shapes = (height(gpu), 1024), (1, 1024), (1, 1024), 1024, height(gpu)
    w, x, update, scale, residual = (put(noise(shape, xp.bfloat16, seed)) for seed, shape in enumerate(shapes))

    def layer():
        normed = nn.rms_norm(x + update, (1024,), scale)
        return normed, residual + nn.linear(normed, w)

    normed, y = in_one_kernel(layer)
    total = widen(x + update)
    assert_close(normed, total / np.sqrt(np.mean(total**2)) * widen(scale), 1)
    assert_equal(y, np.asarray(residual + put(nn.linear(normed, w))))
    assert_close(y, widen(residual) + widen(normed) @ widen(w).T, 2, scale=32)


def test_a_gate_before(gpu):
    w, x = put(noise((height(gpu), 1024), xp.float16)), put(noise(2048, xp.float16, 1))
    y = in_one_kernel(lambda: nn.linear(nn.swiglu(x), w))
    assert_equal(y, np.asarray(nn.linear(put(nn.swiglu(x)), w)))


def test_two_matrices_share_a_vector_that_takes_two_passes(gpu):
    a, b, x = noise((height(gpu), 512)), noise((height(gpu), 512), seed=1), noise(512, seed=2)

    def gated(a, b, x):
        top = xp.max(x)
        weights = xp.exp(x - top) / xp.sum(xp.exp(x - top))
        return top, (a @ weights) * (b @ weights)

    top, y = in_one_kernel(gated, put(a), put(b), put(x))
    weights = np.exp(widen(x)) / np.exp(widen(x)).sum()
    assert_equal(top, x.max())
    assert_close(y, (widen(a) @ weights) * (widen(b) @ weights), 8, scale=0.1)


def test_a_vector_that_is_used_elsewhere_first(gpu):
    w, x = whole((height(gpu), 1024), xp.float32), whole(1024, xp.float32, 1)
    ours = put(x)
    centred = ours - xp.max(ours)
    ordered, y = xp.sum(xp.reshape(centred, (32, 32)) * xp.sum(centred), axis=0), put(w) @ centred
    xp.evaluate(ordered, y)
    assert_equal(ordered, ((x - 2).reshape(32, 32) * (x - 2).sum()).sum(0))
    assert_equal(y, w @ (x - 2))


def test_a_write_to_the_vector_itself(gpu):
    length = max(512, height(gpu) // 4 * 4)
    w, x = whole((length, length), xp.float32), whole(length + 4, xp.float32, 1)
    ours, matrix = put(x), put(w)
    ours[4:] = matrix @ (ours[4:] - xp.max(ours[4:]))
    assert_equal(ours[4:], w @ (x[4:] - 2))


def test_a_bad_index_in_the_vector_is_reported(gpu):
    w, x = whole((height(gpu), 1024), xp.float32), whole(9, xp.float32, 1)
    index = np.arange(1024) % 9
    matrix, table, good, bad = put(w), put(x), put(index), put(index + 1)

    def product(index):
        return matrix @ (table[index] - xp.max(table[index]))

    assert_equal(product(good), w @ (x[index] - x.max()))
    with pytest.raises(IndexError):
        np.asarray(product(bad))


def test_sizes_that_keep_changing(gpu):
    w, x = whole((height(gpu) + 12, 1100), xp.float32), whole(1100, xp.float32, 1)
    matrix, vector = put(w), put(x)
    for step in range(12):
        left = 4 * step
        assert_equal(matrix[step:, left:] @ (vector[left:] - xp.max(vector[left:])), w[step:, left:] @ (x[left:] - 2))


def test_a_chain_under_jit_waits_for_each_product(gpu):
    length = 512 if str(gpu) == "cuda:99" else 2048
    weights = [put(noise((length, length), xp.bfloat16, seed)) for seed in range(2)]
    scale = put(noise(length, xp.bfloat16))

    def chain(x):
        for w in weights * 2:
            x = nn.linear(nn.rms_norm(x, (length,), scale), w)
        return x

    replayed = xp.jit(chain)
    for seed in range(5):
        x = put(noise(length, xp.bfloat16, seed))
        assert_equal(replayed(x), np.asarray(chain(x)))


def test_a_stored_matrix_of_half_precision_goes_across_its_rows_in_the_library(gpu):
    w, x = whole((24, 40), xp.float16), whole(24, xp.float16, 1)
    matrix, vector = put(w), put(x)
    for function, plan in [(lambda: vector @ matrix, "matmul"), (lambda: vector @ (matrix * 1), "reduce")] * 2:
        ran, y = launches(function)
        assert [launch.sku.split(".")[0] for launch in ran] == [plan]
        assert_equal(y, x @ w)
