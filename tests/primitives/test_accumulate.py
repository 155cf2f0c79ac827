"""The accumulating scatter, against NumPy's `ufunc.at`."""

import math

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._array.array import view
from baracuda_array._array.index_spec import IndexSpec
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._core import scalar_ops
from baracuda_array._planning.selection import plans
from baracuda_array._primitives.gather_scatter.accumulate import accumulate
from baracuda_array._primitives.gather_scatter.advanced_indexing import accumulate_at
from tests import samples
from tests.against_numpy import not_emulated
from tests.support import DTYPES, assert_equal, assert_identical, launches, noise, put

OPS = ["add", "multiply", "minimum", "maximum"]


def places(shape, length, seed=0):
    return np.random.default_rng(seed).integers(-length, length, shape)


def exact(shape, dtype, op="add"):
    """Values whose sums and products do not round, in any order."""
    whole = np.asarray(noise(shape, xp.int8, 1) if op != "multiply" else noise(shape, xp.int8, 1) % 2 * 2 - 1)
    return np.asarray(whole * 1j if np.dtype(dtype).kind == "c" else whole).astype(dtype)


def check(op, start, key, values, part=...):
    """Returns the kinds of plan that accumulated."""
    x, wide = put(start), np.float64 if start.dtype in (xp.float16, xp.bfloat16) else start.dtype
    wanted = start.astype(wide)
    with np.errstate(all="ignore"):
        shape = np.shape(wanted[part][key])
        getattr(np, op).at(wanted[part], key, np.broadcast_to(values.astype(wide), shape).copy())
    ours = tuple(put(k) if isinstance(k, np.ndarray) else k for k in (key if isinstance(key, tuple) else (key,)))
    ran, _ = launches(lambda: accumulate_at(getattr(scalar_ops, op), x[part], ours, put(values), "at") or x)
    assert_equal(x, wanted.astype(start.dtype))
    return [launch.sku.split(".")[1] for launch in ran if launch.sku.startswith("accumulate")]


@not_emulated
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op_and_dtype(device, dtype):
    for op in OPS[: 2 if dtype.kind == "c" else 4]:
        for count in (40, 5000):
            check(op, exact(37, dtype), places(count, 30), exact(count, dtype, op))


@pytest.mark.parametrize(
    ("op", "dtype", "count", "kind"),
    [
        ("add", xp.float32, 300, "atomic"),
        ("add", xp.complex128, 9001, "private"),
        ("add", xp.bfloat16, 5001, "private"),
        ("add", xp.bool, 20, "atomic"),
        ("multiply", xp.int64, 5000, "private"),
        ("multiply", xp.complex64, 300, "runs"),
        ("minimum", xp.int8, 50, "atomic"),
        ("maximum", xp.float64, 5000, "private"),
    ],
)
def test_plans(gpu, op, dtype, count, kind):
    assert check(op, exact(37, dtype), places(count, 30), exact(count, dtype, op)) == [kind]


@pytest.mark.parametrize("bins", [1, 1000, 12288, 12289])
def test_counters_take_as_many_bins_as_shared_memory_holds(gpu, bins):
    index = places(max(8 * bins, 5000) + 3, bins).astype(np.int16)
    assert check("add", exact(bins, xp.int64), index, np.asarray(-3)) == ["counters" if bins <= 12288 else "atomic"]


KEYS = [
    (places(600, 6), slice(None, None, -2)),
    (places((20, 1), 6), slice(1, 4), places(30, 4)),
    (..., None, places((3, 5), 4)),
    (1, [0, 0, 4]),
    (noise((6, 5), xp.bool),),
    (np.asarray(2),),
    (places(0, 6),),
    (slice(1, 3), 2),
    (1, 2, 3),
]


def check_key(key, deterministic):
    start, part = exact((6, 11, 4), xp.float32), (slice(None, None, -1), slice(1, None, 2))
    shape = np.shape(start[part][key])
    with xp.plans.prefer(deterministic=deterministic):
        return [check("add", start, key, exact(s, xp.float32), part) for s in (shape, shape[-1:])]


@pytest.mark.parametrize("deterministic", [False, True])
def test_keys_into_a_strided_array(device, deterministic):
    kinds = ["numpy"] if device == xp.Device("cpu") else ["runs"] if deterministic else ["private"]
    assert check_key(KEYS[0], deterministic) == [kinds] * 2


@not_emulated
@pytest.mark.parametrize("deterministic", [False, True])
def test_more_keys(device, deterministic):
    for key in KEYS[1:]:
        check_key(key, deterministic)


@pytest.mark.parametrize("deterministic", [False, True])
def test_picks_along_an_axis_that_drop_bad_indices(device, deterministic):
    index, values = places((3, 50), 9), exact((3, 50), xp.float32)
    x, wanted, good = put(np.zeros((3, 7), np.float32)), np.zeros((3, 7), np.float32), (index >= -7) & (index < 7)
    np.add.at(wanted, (np.nonzero(good)[0], index[good]), values[good])
    with xp.plans.prefer(deterministic=deterministic):
        accumulate(
            scalar_ops.add, IndexSpec(x, view(x, (3, 50), (7, 0)), put(index), 7, 1, None), put(values), drop=True
        )
    assert_equal(x, wanted)
    assert_equal(x[put([0])], wanted[:1])  # No fault was left for the next check to find.


def test_sorted_runs_repeat_and_keep_small_sums_beside_large_ones(gpu):
    index = np.random.default_rng(0).permutation(np.repeat(np.arange(7), [1, 15, 16, 17, 255, 4500, 300]))
    values = np.where(index % 2, 1e30, 1e-30) * (1 + noise(index.size, xp.float64) ** 2)
    results = [xp.zeros(7) for _ in range(2)]
    xp.plans.clear()
    with xp.plans.prefer(deterministic=True):
        for x in results:
            accumulate_at(scalar_ops.add, x, put(index), put(values), "at")
    assert_equal(results[0], np.asarray(results[1]))
    np.testing.assert_allclose(np.asarray(results[0]), [math.fsum(values[index == i]) for i in range(7)], rtol=2e-15)
    accumulate_at(scalar_ops.add, xp.zeros(7), put(index), put(values), "at")
    accumulate_at(scalar_ops.maximum, xp.zeros(7), put(index), put(values), "at")
    assert {p.sku: p.precision.deterministic for p in plans.values() if p.sku.startswith("accumulate")} == {
        "accumulate.runs.add": True,
        "accumulate.private.add": False,
        "accumulate.private.maximum": True,
    }


def test_subnormals_nan_and_zeros(device):
    tiny = np.float32(1e-45)
    check("add", np.array([0, tiny, 1], np.float32), np.array([0, 0, 1, 2]), np.array([tiny, tiny, 0, tiny]))
    start, values = np.array([np.nan, 1, 0, 5.0]), np.array([9, np.nan, 7, -np.inf, 2])
    check("maximum", start, np.array([0, 1, 1, 2, 3]), values)


def test_the_sign_of_an_extreme_zero_does_not_depend_on_order(gpu):
    x = put([0.0, -0.0])
    accumulate_at(scalar_ops.maximum, x, put([0, 1]), put([-0.0, 0.0]), "at")
    assert_identical(x, np.zeros(2))


@not_emulated
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_float32_sum_does_not_stall(device, deterministic):
    x, count = xp.zeros(20_000, dtype=xp.float32), 2**24 + 2**20
    with xp.plans.prefer(deterministic=deterministic):
        accumulate_at(scalar_ops.add, x, xp.zeros(count, dtype=xp.uint8), 1, "at")
    assert float(x[0]) == float(xp.sum(x)) == count


def test_earlier_readers_and_overlapping_operands(device):
    x = put(np.array([1, 2, 0, 1]))
    doubled = x * 2
    accumulate_at(scalar_ops.add, x, x, x, "at")
    assert_equal(x, [1, 4, 2, 1])
    assert_equal(doubled, [2, 4, 0, 2])


def test_wide_offsets(gpu, monkeypatch, cold):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    assert check("add", exact(9, xp.int32), places(5000, 9), exact(5000, xp.int32)) == ["private"]


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_bad_index(device, deterministic):
    x = put(np.zeros(5))
    with xp.plans.prefer(deterministic=deterministic), pytest.raises(IndexError, match="index 3 is out of bounds"):
        accumulate_at(scalar_ops.add, x[1:4], put([0, 3]), put([1.0, 1.0]), "at")
        xp.synchronize()
    xp.clear_errors(x)
    assert_equal(x[::4], [0, 0])


@not_emulated
def test_values_are_converted_or_refused(device):
    x = put(np.array([5, 5], np.int8))
    accumulate_at(scalar_ops.minimum, x, [0, 1], [256, 2], "at")
    assert_equal(x, [5, 2])
    for error, op, target, key, values in [
        (TypeError, scalar_ops.add, x, [0], 1.5),
        (OverflowError, scalar_ops.add, x, [0], 300),
        (TypeError, scalar_ops.subtract, x, [0], 1),
        (TypeError, scalar_ops.maximum, put([1j]), [0], 1),
        (ValueError, scalar_ops.add, x, [0], [1, 2]),
        (ValueError, scalar_ops.add, xp.broadcast_to(x, (2, 2)), [0], 1),
        (IndexError, scalar_ops.add, x, [2], 1),
    ]:
        with pytest.raises(error):
            accumulate_at(op, target, key, values, "at")
    assert_equal(x, [5, 2])


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("float64", np.array([1, 2, 3], np.uint8)),
        ("float64", np.array([True, False, True])),
        ("int64", np.array([-128, 1, 1], np.int8)),
        ("uint32", np.uint8(3)),
        ("uint8", 1),
        ("int8", -128),
    ],
)
def test_subtracting_at_values_that_have_no_negative_in_their_dtype(dtype, values, device):
    wanted = np.array([10, 20], dtype)
    x = put(wanted.copy())
    np.subtract.at(x, [0, 0, 1], values)
    np.subtract.at(wanted, [0, 0, 1], values)
    assert_equal(x, wanted)


def test_the_at_method_of_ufuncs(device):
    x = put([1.0, 2.0, 3.0])
    np.add.at(x, [0, 0, 2], 1)
    xp.subtract.at(x, put([1, 1]), put([0.5, 0.25]))
    np.maximum.at(x, [2, 2], [9, 7])
    assert_equal(x, [3, 1.25, 9])
    for refused in (lambda: np.divide.at(x, [0], 2), lambda: np.add.at(np.ones(3), put([0]), 1)):
        with pytest.raises(TypeError, match=r"\.at"):
            refused()


SAMPLES = {
    "bincount": samples.Call(
        "private_bins", lambda x: xp.bincount(xp.reshape(x, (-1,)), minlength=10), (abs(samples.BYTES),)
    ),
    "scatter_add": samples.Call(
        "atomic", lambda x, i: nn.scatter_add(x, 1, i, x[:, :4]), (samples.WORDS, samples.picks(4, 8) // 2)
    ),
    "ordered_scatter_add": samples.Call(
        "sorted_runs",
        lambda x, i: nn.scatter_add(x, 1, i, x[:, :4]),
        (samples.WORDS, samples.picks(4, 8) // 2),
        preferences={"deterministic": True},
    ),
}
