"""Gathers, scatters, embeddings and selections with PyTorch's arguments."""

import types

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._numpy.order_statistics import composite
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import DTYPES, FLOATS, assert_close, assert_equal, launches, noise, put

ON_CPU = pytest.mark.parametrize("device", ["cpu"], indirect=True)
TORCH = types.SimpleNamespace(**(vars(torch) | vars(torch.nn.functional)))


def agrees(call, *arrays, wrt=(0,)):
    def reference(*tensors):
        return call(TORCH, *(t if t.is_floating_point() or t.dtype == torch.bool else t.long() for t in tensors))

    agrees_with_torch(call, *arrays, wrt=wrt, reference=reference)


def indices(length, *shape, dtype=np.int64):
    return np.random.default_rng(2).integers(0, length, shape).astype(dtype)


def check_the_family(dtype, index_dtype, dim):
    x, source = noise((4, 5, 6), dtype), noise((5, 5, 7), dtype, 1)
    length = x.shape[dim]
    index, vector = indices(length, 3, 4, 5, dtype=index_dtype), indices(length, 7, dtype=index_dtype)
    distinct = np.argsort(noise((4, 4, 4)), axis=dim).astype(index_dtype)
    slices = noise(np.take(x, vector, dim).shape, dtype, 3)
    agrees(lambda f, x, i: f.gather(x, dim, i), x, index)
    agrees(lambda f, x, i: f.index_select(x, dim, i), x, vector)
    agrees(lambda f, x, i: f.scatter(x, dim, i, 2.5), x, index)
    agrees(lambda f, x, i, s: f.scatter(x, dim, i, s), x, distinct, source[:4, :4, :4], wrt=(0, 2))
    agrees(lambda f, x, i, s: f.scatter_add(x, dim, i, s), x, index, source[:3, :4, :5], wrt=(0, 2))
    agrees(lambda f, x, i, s: f.scatter_add(x, dim, i, s), x, index, source, wrt=())
    agrees(lambda f, x, i, s: f.index_add(x, dim, i, s, alpha=-0.5), x, vector, slices, wrt=(0, 2))


@ON_CPU
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_against_torch(dtype, index_dtype, dim, device):
    check_the_family(dtype, index_dtype, dim)


@pytest.mark.parametrize(
    ("dtype", "index_dtype", "deterministic"), [(xp.bfloat16, np.int32, False), (xp.float32, np.int64, True)], ids=str
)
def test_against_torch_on_a_gpu(dtype, index_dtype, deterministic, gpu):
    with plans.prefer(deterministic=deterministic):
        check_the_family(dtype, index_dtype, 1)


@ON_CPU
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_strides(dtype, device):
    a, index = noise((3, 4), dtype), indices(3, 2, 4)
    x, places = put(a.T[::-1].copy())[::-1].T, put(index.T.copy()).T
    assert_equal(nn.gather(x, 0, places), np.take_along_axis(a, index, 0))
    wanted = a.copy()
    np.add.at(wanted, [1, 2], a[:2])
    assert_equal(nn.index_add(x, 0, [1, 2], x[:2]), wanted)
    assert_equal(nn.masked_fill(x, put(index[0] > 0), 1), np.where(index[0] > 0, np.ones((), dtype), a))
    assert_equal(x, a)


@pytest.mark.filterwarnings("ignore:The reduce argument")
@pytest.mark.parametrize("reduce", ["add", "multiply"])
def test_reducing_scatters(reduce, device):
    x, index, source = noise((3, 4)), indices(4, 3, 6), noise((3, 6), seed=1)
    agrees(lambda f, x, i, s: f.scatter(x, 1, i, s, reduce=reduce), x, index, source, wrt=())
    agrees(lambda f, x, i: f.scatter(x, 1, i, value=2, reduce=reduce), x, index, wrt=())


def test_the_last_value_wins_when_deterministic(device):
    index = indices(3, 2, 700)
    last = np.array([[np.flatnonzero(row == i)[-1] for i in range(3)] for row in index])
    with plans.prefer(deterministic=True):
        y, pullback = xp.vjp(
            lambda s: nn.scatter(xp.zeros((2, 3)), 1, put(index), s), put(np.indices((2, 700))[1] * 1.0)
        )
    assert_equal(y, last * 1.0)
    assert_equal(pullback(xp.ones_like(y))[0], (np.arange(700) == last[..., None]).sum(1) * 1.0)


def test_half_precision_is_rounded_once(device):
    ones = xp.ones(5000, dtype=xp.bfloat16)
    assert_equal(nn.scatter_add(ones[:1], 0, xp.zeros(5000, dtype=xp.int32), ones), np.array([5001], xp.bfloat16))


def test_empty_and_0d(device):
    x, none, one, zero = put(noise((2, 3))), xp.zeros(0, dtype=xp.int64), put(np.float32(3)), put(0)
    assert nn.gather(x, 1, xp.reshape(none, (2, 0))).shape == nn.index_select(x, 1, []).shape == (2, 0)
    for y in (nn.scatter(x, 0, none, 1), nn.scatter_add(x, 0, none, x), nn.index_add(x, 0, none, x[:0])):
        assert_equal(y, np.asarray(x))
    assert_equal(nn.gather(one, 0, zero), 3)
    assert_equal(nn.index_select(one, -1, zero), 3)
    assert_equal(nn.scatter(one, 0, zero, one + 1), 4)
    assert_equal(nn.index_add(one, 0, zero, one), 6)
    assert [v.shape for v in (*nn.topk(one, 1), *nn.kthvalue(one, 1), *nn.topk(x, 0))] == [()] * 4 + [(2, 0)] * 2
    assert nn.topk(x[:0], 2).values.shape == (0, 2)
    assert nn.embedding(none, x).shape == nn.one_hot(none, 3).shape == nn.embedding_bag(none, x, none).shape == (0, 3)
    assert_equal(nn.embedding_bag(none, x, put([0, 0])), np.zeros((2, 3), np.float32))


def test_results_are_new_and_keep_the_layout(device):
    x = xp.permute_dims(put(noise((2, 3, 4, 5))), (0, 3, 1, 2))
    index, before = xp.zeros(x.shape, dtype=xp.int64), np.array(x)
    for y in (nn.scatter(x, 1, index, 1), nn.scatter_add(x, 1, index, x), nn.masked_fill(x, index > 0, 0)):
        assert y._layout.strides == x._layout.strides
        y[...] = 0
    assert_equal(x, before)


USES = {
    "gather": lambda x, i: nn.gather(x, 0, i[:, None]),
    "index_select": lambda x, i: nn.index_select(x, 0, i),
    "scatter": lambda x, i: nn.scatter(x, 0, i[:, None], x),
    "scatter_add": lambda x, i: nn.scatter_add(x, 0, i[:, None], x),
    "index_add": lambda x, i: nn.index_add(x, 0, i, x[:2]),
    "one_hot": lambda x, i: nn.one_hot(i, 3),
    "embedding": lambda x, i: nn.embedding(i, x),
    "embedding_bag": lambda x, i: nn.embedding_bag(i[None], x),
}


@pytest.mark.parametrize("name", USES)
def test_bad_indices(name, device):
    x = put(noise((3, 2)))
    for bad, dtype, deterministic in ((3, np.int64, False), (-1, np.int64, True), (-2, np.int32, False)):
        with plans.prefer(deterministic=deterministic), pytest.raises(IndexError, match=f"{bad}.* in {name}"):
            np.asarray(USES[name](x, put(np.array([0, bad], dtype))))
    assert np.isfinite(np.asarray(USES[name](x, put([0, 2])))).all()


def test_bad_indices_do_not_wait(gpu):
    x, index = put(noise((3, 2))), put([0, -1])
    results = [use(x, index) for use in USES.values()]
    for result in results:
        with pytest.raises(IndexError, match="earlier op"):
            np.asarray(result)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("name", ["scatter_add", "index_add"])
def test_plans_say_whether_they_are_deterministic(name, deterministic, device):
    a, source, vector = noise((3, 2)), noise((40, 2), seed=1), indices(3, 40)
    index = put(vector if name == "index_add" else vector[:, None].repeat(2, 1))
    options = {"alpha": 1} if name == "index_add" else {}
    with plans.prefer(deterministic=deterministic), xp.profile() as profile:
        plan = plans.select(getattr(nn, name), put(a * 0), 0, index, put(source * 0), **options)
    assert not any("accumulate" in launch.sku for launch in profile.launches)
    assert plan.precision.deterministic == (deterministic or str(device) == "cpu")
    wanted, out = a.astype(float), xp.empty((3, 2), dtype=xp.float32)
    np.add.at(wanted, vector, source)
    ran, got = launches(plan.run, put(a), index, put(source))
    assert plan.sku in [launch.sku for launch in ran]
    assert_close(got, wanted, 16, 4)
    assert plan.run(put(a), index, put(source), out=out, stream=index.stream) is out
    assert_close(out, wanted, 16, 4)
    with pytest.raises(IndexError, match=name):
        np.asarray(plan.run(put(a), index - 1, put(source)))
    with pytest.raises(ValueError, match="composite of 2"):
        plans.select(lambda x, i, s: getattr(nn, name)(x, 0, i, s) + 1, put(a), index, put(source))


def test_masked_fill_and_one_hot(device):
    x, mask = noise((3, 1, 4), xp.float16), noise((2, 4), xp.bool)
    agrees(lambda f, x, m: f.masked_fill(x, m, -np.inf), x, mask)
    agrees(lambda f, x, m, v: f.masked_fill(x, m, v), x, mask, np.array(2, xp.float16), wrt=(0, 2))
    for count in (-1, 6):
        agrees(lambda f, i, count=count: f.one_hot(i, count), indices(4, 2, 5, dtype=np.int32), wrt=())


@pytest.mark.parametrize(
    "options", [{}, {"padding_idx": -2, "scale_grad_by_freq": True}, {"max_norm": 3.0, "norm_type": 1}], ids=str
)
def test_embedding(options, device):
    table, index = noise((6, 4)), indices(6, 3, 5, dtype=np.int32)
    agrees(lambda f, w, i: f.embedding(i, w * 1, **options), table, index)
    weight = put(table)
    xp.evaluate(nn.embedding(put(index), weight, **options))
    assert_equal(weight, table)


def check_bags(mode, dtype, **options):
    table, index, offsets = noise((6, 4), dtype), indices(6, 12), np.array([0, 0, 3, 4, 4, 12])
    agrees(lambda f, w, i: f.embedding_bag(i, w * 1, mode=mode, **options), table, index.reshape(3, 4))
    for last in (False, True):
        settings = options | {"mode": mode, "include_last_offset": last}
        agrees(lambda f, w, i, o, s=settings: f.embedding_bag(i, w * 1, o, **s), table, index, offsets)
    if mode == "sum":
        arrays = (table, noise(12, dtype), index, offsets)
        agrees(
            lambda f, w, p, i, o: f.embedding_bag(i, w * 1, o, mode=mode, per_sample_weights=p, **options),
            *arrays,
            wrt=(0, 1),
        )


@ON_CPU
@pytest.mark.parametrize("options", [{}, {"padding_idx": 1}, {"max_norm": 1.5}], ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags(mode, dtype, options, device):
    check_bags(mode, dtype, **options)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_on_a_gpu(mode, gpu):
    check_bags(mode, xp.float32, padding_idx=1)


def test_bags_scale_gradients_by_frequency(device):
    def total(w):
        return xp.sum(nn.embedding_bag([2, 0, 2, 2], w, [0, 1], scale_grad_by_freq=True, mode="sum"))

    assert_equal(xp.grad(total)(xp.ones((3, 1))), [[1], [0], [1]])


@pytest.mark.parametrize("offsets", [[1, 2], [0, 2, 1], [0, 4], [0, -1]], ids=str)
def test_bad_offsets(offsets, device):
    with pytest.raises(IndexError, match="offsets must start at 0"):
        np.asarray(nn.embedding_bag(put([0, 1, 1]), put(noise((2, 2))), put(offsets)))


@ON_CPU
def test_second_derivatives(device):
    x, index = noise((4, 3), xp.float64), put(indices(4, 4, 3))
    for function in (
        lambda x: nn.scatter_add(x, 0, index, nn.gather(x * x, 0, index)),
        lambda x: nn.index_add(x, 0, index[:, 0], x * x, alpha=2),
        lambda x: nn.embedding_bag(index[0], x * x, [0, 2], mode="max"),
        lambda x: nn.topk(x * x, 2).values,
    ):
        check_gradients(function, x)
    slope = xp.grad(lambda w: xp.sum(nn.embedding([0, 1], w, padding_idx=1) ** 3))
    assert_equal(xp.grad(lambda w: xp.sum(slope(w)))(xp.ones((2, 1))), [[6], [0]])


def test_selections_against_torch(device):
    x = noise((3, 9, 4))
    agrees(lambda f, x: tuple(f.topk(x, 4, 1)), x)
    agrees(lambda f, x: tuple(f.topk(x, 1, largest=False)), x)
    agrees(lambda f, x: tuple(f.kthvalue(x, 2, 1)), x)
    agrees(lambda f, x: tuple(f.kthvalue(x, 8, -2, True)), x)


def check_selection(a, k, largest):
    wide = a.astype(np.float64)
    order = np.lexsort((-wide, ~np.isnan(wide)) if largest else (wide,))[:, :k]
    values, positions = nn.topk(put(a), k, largest=largest)
    assert_equal(positions, order)
    assert_equal(values, np.take_along_axis(a, order, 1))
    rank = a.shape[1] - k + 1 if largest else k
    assert_equal(nn.kthvalue(put(a.T), rank, 0).indices, np.argsort(wide, kind="stable")[:, rank - 1])


def with_ties(length, dtype):
    a = noise((3, length), xp.int8).astype(dtype)
    if dtype in FLOATS:
        a[0, 5::700], a[1, : length - 3], a[1, 70] = np.nan, np.nan, np.inf
    return a


@ON_CPU
@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", [xp.bool, xp.int64, xp.bfloat16, xp.float64], ids=str)
def test_long_rows(dtype, largest, device, monkeypatch):
    for length, k in ((4096, 5), (4097, 1), (4097, 5), (5000, 625), (5000, 626)):
        check_selection(with_ties(length, dtype), k, largest)
    monkeypatch.setattr(composite, "FEW_ELEMENTS", 0)
    check_selection(with_ties(70_001, dtype), 40, largest)


@pytest.mark.parametrize("largest", [False, True])
def test_long_rows_are_not_sorted(largest, gpu):
    a = with_ties(5003, xp.float32)
    with xp.profile() as profile:
        check_selection(a, 7, largest)
    assert all(launch.sku != "sort.radix" for launch in profile.launches)


@ON_CPU
def test_bad_arguments(device):
    x, i = xp.ones((2, 3)), xp.zeros((2, 3), dtype=xp.int64)
    for error, name, arguments, options in [
        (TypeError, "gather", (x, 0, x), {}),
        (ValueError, "gather", (x, 0, i[0]), {}),
        (ValueError, "gather", (x, 1, i.T), {}),
        (IndexError, "gather", (x, 2, i), {}),
        (IndexError, "gather", (x[:0], 0, i), {}),
        (NotImplementedError, "gather", (x, 0, i), {"sparse_grad": True}),
        (TypeError, "scatter", (x, 0, i), {}),
        (TypeError, "scatter", (x, 0, i, i), {}),
        (ValueError, "scatter", (x, 0, i, x[:1]), {}),
        (ValueError, "scatter", (x, 0, i, x), {"reduce": "mean"}),
        (ValueError, "scatter_add", (x, 0, i, x[0]), {}),
        (ValueError, "index_select", (x, 0, i), {}),
        (ValueError, "index_add", (x, 0, i[0], x), {}),
        (TypeError, "index_add", (i, 1, i[0], i), {"alpha": 0.5}),
        (TypeError, "masked_fill", (x, i, 0), {}),
        (ValueError, "masked_fill", (x, x > 0, x), {}),
        (ValueError, "one_hot", (i[:0],), {}),
        (ValueError, "one_hot", (i, 0), {}),
        (ValueError, "topk", (x, 4), {}),
        (TypeError, "topk", (x * 1j, 1), {}),
        (ValueError, "kthvalue", (x, 0), {}),
        (ValueError, "embedding", (i, x[0]), {}),
        (ValueError, "embedding", (i, x, 2), {}),
        (NotImplementedError, "embedding", (i, x), {"sparse": True}),
        (ValueError, "embedding_bag", (i[0], x), {}),
        (ValueError, "embedding_bag", (i, x, i[0]), {}),
        (ValueError, "embedding_bag", (i, x), {"per_sample_weights": x}),
        (ValueError, "embedding_bag", (i, x), {"mode": "max", "scale_grad_by_freq": True}),
    ]:
        with pytest.raises(error, match=name):
            getattr(nn, name)(*arguments, **options)


@ON_CPU
def test_one_hot_takes_the_keywords_of_torch(device):
    agrees(lambda nn, classes: nn.one_hot(input=classes, num_classes=4), np.array([2, 0]), wrt=())
