"""The operators of `lax` that move elements, against JAX."""

import jax
import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from tests.against_jax import JAX, compare, jitted, not_emulated, on_cpu, strided
from tests.gradients import check_gradients
from tests.support import DTYPES, assert_close, assert_equal, noise, put, widen

#: The operand's shape, the indices' leading axes, the dimension numbers and the slice sizes.
LAYOUTS = {
    "rows": ((6, 4), (7,), ((1,), (0,), (0,)), (1, 4)),
    "columns": ((3, 5), (2, 3), ((1,), (1,), (1,)), (3, 1)),
    "points": ((4, 5), (9,), ((), (0, 1), (1, 0)), (1, 1)),
    "overlapping": ((6, 5, 2), (8,), ((1, 2, 3), (), (0, 1)), (3, 2, 1)),
    "batched": ((5, 3, 2, 4), (2, 4, 3), ((3,), (0,), (3, 0), (1, 2), (2, 0)), (1, 1, 1, 2)),
    "one": ((5, 4), (), ((0, 1), (), (1, 0)), (5, 2)),
    "unindexed": ((3, 2), (2,), ((1, 2), (), ()), (2, 2)),
    "none": ((3, 2), (0,), ((1,), (0,), (0,)), (1, 2)),
}
SCATTERS = ("scatter", "scatter_add", "scatter_sub", "scatter_mul", "scatter_min", "scatter_max")
each_layout = pytest.mark.parametrize(
    ("name", "device"),
    [*((name, "cpu") for name in LAYOUTS), ("overlapping", "emulated"), ("overlapping", "cuda"), ("batched", "cuda")],
    indirect=["device"],
)


def problem(name, dtype=xp.float64):
    """An operand, indices of which some are out of range, and updates."""
    shape, outer, numbers, sizes = LAYOUTS[name]
    ends = [shape[axis] - sizes[axis] + 2 for axis in numbers[2]]
    indices = np.random.default_rng(3).integers(-1, np.array(ends, int), (*outer, len(ends))).astype(xp.int32)
    x = noise(shape, dtype)
    result = jax.eval_shape(lambda: JAX.gather(x, indices, JAX.GatherDimensionNumbers(*numbers), sizes))
    return x, indices, noise(result.shape, dtype, 1), numbers, sizes


@each_layout
def test_gather(name, device):
    x, indices, _, numbers, sizes = problem(name)

    def function(lax, x, indices):
        options = ({"mode": "clip"}, {"mode": "fill"}, {"mode": lax.GatherScatterMode.FILL_OR_DROP, "fill_value": 7})
        return [lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, **each) for each in options]

    compare(function, x, indices, ulps=16, gradients=True, place=strided)


@each_layout
@pytest.mark.parametrize("deterministic", [False, True])
def test_scatters(name, deterministic, device):
    x, indices, updates, numbers, _ = problem(name)
    # Which of several updates stays is fixed only on request.
    names = SCATTERS if deterministic else SCATTERS[1:]

    def function(names):
        return lambda lax, *arrays: {
            (name, mode): getattr(lax, name)(*arrays, lax.ScatterDimensionNumbers(*numbers), mode=mode)
            for name in names
            for mode in (("clip", "drop") if name in SCATTERS[:2] else ("drop",))
        }

    with xp.plans.prefer(deterministic=deterministic):
        compare(function(names), x, indices, updates, ulps=16, place=strided)
        if deterministic:
            compare(function(("scatter", "scatter_add", "scatter_max")), x, indices, updates, ulps=16, gradients=True)


@on_cpu
def test_second_derivatives_and_repeated_factors(device):
    x, indices, updates, numbers, sizes = problem("overlapping")

    def function(x, updates):
        scattered = [
            getattr(lax, name)(x, indices, updates, lax.ScatterDimensionNumbers(*numbers)) for name in SCATTERS
        ]
        read = lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode="fill", fill_value=x[0, 0, 0])
        return [y * y for y in (*scattered, read)]

    check_gradients(function, x, updates)


@on_cpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, device):
    x, indices, updates, numbers, sizes = problem("rows", dtype)
    names = ["scatter", "scatter_max" if dtype == xp.bool else "scatter_add"]

    def function(lax, x, indices, updates):
        read = lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode="fill")
        return read, [getattr(lax, name)(x, indices, updates, lax.ScatterDimensionNumbers(*numbers)) for name in names]

    compare(function, x, indices, updates, ulps=2)


@pytest.mark.parametrize("dtype", [xp.int8, xp.int64, xp.uint64], ids=str)
def test_wild_indices_touch_nothing_else(dtype, device):
    info, x = np.iinfo(dtype), put(np.arange(600.0).reshape(300, 2))
    indices, ones = put(np.array([[info.max], [info.min or info.max - 1], [1]], dtype)), xp.ones((3, 2))
    read, written = lax.GatherDimensionNumbers((1,), (0,), (0,)), lax.ScatterDimensionNumbers((1,), (0,), (0,))
    wanted = np.array(x)
    rows = [min(info.max, 299), 0 if info.min else 299, 1]
    assert_equal(lax.gather(x, indices, read, (1, 2), mode="clip"), wanted[rows])
    assert_equal(lax.gather(x, indices, read, (1, 2))[2], wanted[1])
    wanted[[1, 127] if dtype == xp.int8 else 1] = 1
    assert_equal(lax.scatter(x, indices, ones, written, mode="promise_in_bounds"), wanted)
    assert float(xp.sum(lax.scatter_add(x * 0, indices, ones, written))) == (4 if dtype == xp.int8 else 2)
    assert_equal(lax.dynamic_index_in_dim(x, indices[0, 0], keepdims=False), np.array(x)[rows[0]])


def test_an_overwrite_takes_one_of_the_updates_and_its_gradient_goes_there(device):
    numbers, indices = lax.ScatterDimensionNumbers((), (0,), (0,)), put(np.array([[1], [1], [5], [1]]))
    y, pullback = xp.vjp(lambda u: lax.scatter(xp.zeros(3), indices, u, numbers), xp.arange(1.0, 5.0))
    assert float(y[1]) in (1, 2, 4)
    assert_equal(pullback(xp.ones(3))[0], (np.arange(1, 5) == float(y[1])) * 1.0)


@not_emulated
def test_segments(device):
    data, ids = noise((9, 3), xp.float32), np.array([0, 3, 3, -1, 0, 7, 1, 3, 0], xp.int32)

    def function(lax, data, ids):
        sums = [lax.segment_sum(data, ids, 5, **options) for options in ({}, {"mode": "clip"}, {"bucket_size": 4})]
        return sums, lax.segment_max(data, ids, 5), lax.segment_min(data, ids, 5)

    compare(function, data, ids, ulps=16, gradients=True, place=strided)
    compare(lambda lax, data, ids: lax.segment_prod(data, ids, 5), data, ids, ulps=16)


@on_cpu
def test_segments_of_other_dtypes_and_shapes(device):
    ids = np.array([0, 2, 2, 0, 4], xp.uint8)
    for data in (noise(5, xp.int8), noise((5, 2, 2), xp.bfloat16), noise((5, 0)), np.array(2.0)):
        names = ("segment_sum", "segment_prod", "segment_max", "segment_min")
        compare(lambda lax, data, ids, names=names: [getattr(lax, n)(data, ids, 4) for n in names], data, ids, ulps=1)
    assert_equal(lax.segment_max(put(ids > 0), ids), [False, False, True, False, True], xp.bool)
    assert lax.segment_sum(xp.ones((0, 2)), ids[:0]).shape == lax.segment_mean(xp.ones((5, 2)), ids, 0).shape == (0, 2)
    check_gradients(lambda x: (lax.segment_prod(x, ids, 3), lax.segment_mean(x * x, ids)), noise((5, 2), xp.float64))


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16], ids=str)
def test_segment_means_do_not_overflow(dtype, device):
    data, ids = (100 + noise((3000, 2), xp.int8)).astype(dtype), np.arange(3000) % 4 - 1
    wanted = np.array([widen(data)[ids == i].mean(axis=0) for i in range(3)] + [[0, 0]])
    assert_close(lax.segment_mean(put(data), put(ids), 4), wanted, 1, dtype=xp.float64 if dtype.kind == "i" else dtype)


@not_emulated
def test_dynamic_slices(device):
    def function(lax, x, update, starts):
        results = []
        for pair in starts:
            i, j = pair
            results += [lax.dynamic_slice(x, pair, (2, 3)), lax.dynamic_update_slice(x, update, (i, j))]
            results += [lax.dynamic_slice(x, (i, j), (2, 3), allow_negative_indices=(False, True))]
            results += [lax.dynamic_slice(x, (-4, j), (2, 3)), lax.dynamic_update_slice(x, update, (i, 9))]
        return results

    starts = np.array([[1, 2], [-2, -4], [7, -9]])
    compare(function, noise((5, 6)), noise((2, 3), seed=1), starts, ulps=16, gradients=True, place=strided)


def test_dynamic_starts_stay_on_the_device(gpu):
    x, i = put(noise((5, 6))), put(np.int32(9))
    with xp.profile() as profile:
        xp.evaluate(lax.dynamic_update_index_in_dim(x, lax.dynamic_index_in_dim(x, i), i - 9, 0))
    assert profile.launches
    assert not profile.host_copies


def rearrangements(lax, x, i):
    """Everything that could be a view of `x`, which has the shape (4, 1, 6)."""
    return {
        "slice": [lax.slice(x, (0, 0, 0), x.shape), lax.slice(x, (1, 0, 1), (4, 1, 6), (2, 1, 3))],
        "slice_in_dim": [lax.slice_in_dim(x, -3, None, 2, axis=-1), lax.slice_in_dim(x, 2, 2)],
        "index_in_dim": [lax.index_in_dim(x, -1), lax.index_in_dim(x, 2, 2, keepdims=False)],
        "dynamic": [lax.dynamic_slice_in_dim(x, at, 3, 2) for at in (i, 5, -4)],
        "dynamic_index": [lax.dynamic_index_in_dim(x, at, keepdims=False) for at in (i, 1)],
        "update": [lax.dynamic_update_slice_in_dim(x, x[:n], at, 0) for at in (i, 0) for n in (0, 2, 4)],
        "update_index": [lax.dynamic_update_index_in_dim(x, x[..., 0], i, 2)],
        "broadcast": [lax.broadcast(x, ()), lax.broadcast(x, (2, 1)), lax.broadcast_to_rank(x, 5)],
        "broadcast_in_dim": [lax.broadcast_in_dim(x, (4, 2, 3, 6), (0, 2, 3))],
        "reshape": [
            lax.reshape(x, (3, 8)),
            lax.reshape(x, (24,), (2, 0, 1)),
            lax.collapse(x, 1),
            lax.collapse(x, 0, 2),
        ],
        "axes": [lax.transpose(x, (2, 0, 1)), lax.squeeze(x, (1,)), lax.expand_dims(x, (0, -1)), lax.rev(x, (0, 2))],
        "join": [lax.concatenate([x], 0), lax.concatenate([x, x[:1]], 0), list(lax.split(x, (1, 0, 5), 2))],
        "pad": [lax.pad(x, x[0, 0, 0], [(0, 0, 0)] * 3)],
        "full": [lax.full((2,), x[0, 0, 0]), lax.full_like(x, 2), lax.full_like(x, 2.5, xp.int8, (3,))],
        "same": [lax.convert_element_type(x, x.dtype), lax.stop_gradient(x), lax.integer_pow(x, 1), lax.select_n(0, x)],
        "reduced": [lax.reduce_sum(x, ()), lax.reduce_max(x, (1,)), lax.cummax(x, 1), lax.sort(x, 1)],
        "product": [lax.dot_general(x, x[0, 0, 0], (((), ()), ((), ())))],
        "scanned": [lax.associative_scan(lax.add, x, axis=1), lax.reduce_precision(x, 11, 52)],
        "control": [lax.cond(True, lambda: x, lambda: x), lax.fori_loop(0, 0, lambda _, y: y, x)],
    }


@on_cpu
def test_rearrangements(device):
    compare(rearrangements, noise((4, 1, 6), xp.float64), np.array(3), ulps=64, gradients=True, place=strided)


@not_emulated
def test_results_share_nothing_with_their_operands(device):
    data = noise((4, 1, 6), xp.float32)
    wanted = jax.tree.leaves(jitted(lambda x: rearrangements(JAX, x, 3))(data))
    x, i = put(data), put(3)
    results = jax.tree.leaves(rearrangements(lax, x, i))
    x[1:3], i[...] = 100, 0
    xp.evaluate(*results)
    for result, a in zip(results, wanted, strict=True):
        assert_equal(result, np.asarray(a))
    if str(device) == "cpu":
        for result in jax.tree.leaves(rearrangements(lax, x, i)):
            result[...] = 0
        assert_equal(x[::3], data[::3])


@on_cpu
def test_every_small_padding(device):
    configs = [(low, high, interior) for low in (-7, -3, -1, 0, 2) for high in (-4, -1, 0, 5) for interior in (0, 1, 2)]
    for n in (0, 1, 4):
        fitting = [row for row in configs if row[0] + row[1] + n + max(n - 1, 0) * row[2] >= 0]
        compare(lambda lax, x, fitting=fitting: [lax.pad(x, -1, [row]) for row in fitting], np.arange(n))
    assert_equal(lax.pad(3.0, 0.0, []), 3.0)


def test_padding(device):
    configs = ([(1, 2, 0), (-1, 3, 0)], [(-2, 1, 2), (1, -1, 1)])
    compare(lambda lax, *a: [lax.pad(*a, c) for c in configs], noise((3, 4)), noise(()), ulps=32, gradients=True)


def test_iotas(device):
    compare(lambda lax: [lax.iota(xp.bfloat16, 5), lax.iota(xp.int8, 0), lax.broadcasted_iota(xp.uint8, (2, 3, 2), 1)])
    assert_equal(lax.full((2,), 1), np.ones(2, xp.int64))


def test_channels_last_stays(device):
    x = xp.permute_dims(xp.ones((2, 4, 5, 3)), (0, 3, 1, 2))
    pads = [lax.pad(x, 0, [(0, 0, 0), (0, 0, 0), (1, 1, interior), (0, 0, 0)]) for interior in (0, 1)]
    for y in (*pads, lax.rev(x, (2,)), lax.cummax(x, 2, True), lax.associative_scan(lax.add, x, axis=2)):
        assert y.strides[1] == 8


ROWS, INTO_ROWS = lax.GatherDimensionNumbers((1,), (0,), (0,)), lax.ScatterDimensionNumbers((1,), (0,), (0,))


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (TypeError, "gather: start_indices", lambda x, i: lax.gather(x, i * 1.0, ROWS, (1, 4))),
        (TypeError, "gather: the last axis", lambda x, i: lax.gather(x, i[:, 0], ROWS, (1, 4))),
        (TypeError, "gather: slice_sizes", lambda x, i: lax.gather(x, i, ROWS, (1, 5))),
        (TypeError, "gather: slice_sizes", lambda x, i: lax.gather(x, i, ROWS, (2, 4))),
        (TypeError, "gather: slice_sizes", lambda x, i: lax.gather(x[:0], i, ROWS, (1, 4))),
        (TypeError, "gather: dimension_numbers", lambda x, i: lax.gather(x, i, INTO_ROWS, (1, 4))),
        (TypeError, "gather: offset_dims", lambda x, i: lax.gather(x, i, ROWS._replace(offset_dims=(2,)), (1, 4))),
        (TypeError, "gather: .*together", lambda x, i: lax.gather(x, i, ROWS._replace(offset_dims=()), (1, 4))),
        (
            TypeError,
            "gather: the batching",
            lambda x, i: lax.gather(x, i, type(ROWS)((), (0,), (0,), (1,), (0,)), (1, 1)),
        ),
        (ValueError, "gather: mode", lambda x, i: lax.gather(x, i, ROWS, (1, 4), mode="wrap")),
        (ValueError, "gather: fill_value", lambda x, i: lax.gather(x, i, ROWS, (1, 4), fill_value=0)),
        (TypeError, "scatter: updates", lambda x, i: lax.scatter(x, i, x, INTO_ROWS)),
        (TypeError, "scatter_add: updates", lambda x, i: lax.scatter_add(x, i, xp.ones((2, 5)), INTO_ROWS)),
        (TypeError, "scatter_max: .*one dtype", lambda x, i: lax.scatter_max(x, i, i, INTO_ROWS)),
        (ValueError, "segment_sum: segment_ids", lambda x, i: lax.segment_sum(x, i[:, 0])),
        (ValueError, "segment_min: num_segments", lambda x, i: lax.segment_min(x, [0, 0, 0], -1)),
        (TypeError, "slice: each axis", lambda x, i: lax.slice(x, (0, 0), (4, 4))),
        (TypeError, "slice_in_dim: ", lambda x, i: lax.slice_in_dim(x, 2, 1)),
        (IndexError, "index_in_dim: ", lambda x, i: lax.index_in_dim(x, 3)),
        (TypeError, "dynamic_slice: a slice", lambda x, i: lax.dynamic_slice(x, (0, 0), (4, 1))),
        (ValueError, "dynamic_slice: start_indices", lambda x, i: lax.dynamic_slice(x, (0,), (1, 1))),
        (TypeError, "dynamic_slice: each start", lambda x, i: lax.dynamic_slice(x, (i[0], 0), (1, 1))),
        (TypeError, "dynamic_slice: .*one dtype", lambda x, i: lax.dynamic_slice(x, (i[0, 0], np.int8(0)), (1, 1))),
        (TypeError, "dynamic_update_slice: a slice", lambda x, i: lax.dynamic_update_slice(x, x[0], (0, 0))),
        (ValueError, "pad: padding_config", lambda x, i: lax.pad(x, 0, [(0, 0, -1), (0, 0, 0)])),
        (ValueError, "pad: .*cuts more", lambda x, i: lax.pad(x, 0, [(-4, 0, 0), (0, 0, 0)])),
        (TypeError, "pad: padding_value", lambda x, i: lax.pad(x, x, [(0, 0, 0)] * 2)),
        (TypeError, "broadcast_in_dim: shape", lambda x, i: lax.broadcast_in_dim(x, (3, 5, 4), (0, 1))),
        (TypeError, "reshape: ", lambda x, i: lax.reshape(x, (5,))),
        (TypeError, "concatenate: .*one dtype", lambda x, i: lax.concatenate([x, i], 0)),
        (ValueError, "split: ", lambda x, i: lax.split(x, (1, 1))),
        (TypeError, "full: fill_value", lambda x, i: lax.full((3, 4), x)),
    ],
)
def test_bad_arguments(error, message, function, device):
    with pytest.raises(error, match=f"^{message}"):
        function(xp.ones((3, 4)), xp.zeros((2, 1), dtype=xp.int64))
