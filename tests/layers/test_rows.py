"""The kernels of softmax and the norms against their composites, on both sides of each change of plan."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from tests.support import assert_close, assert_equal, launches, noise, put, widen


def softmax(x):
    return nn.softmax(x, -1)


def logsumexp(x):
    return nn.logsumexp(x, -1)


def layer_norm(x, weight, bias):
    return nn.layer_norm(x, weight.shape, weight, bias)


def group_norm(x, weight, bias):
    return nn.group_norm(x, 2, weight, bias)


def batch_norm(x, weight, bias):
    return nn.batch_norm(x, None, None, weight, bias, training=True)


def check(layer, shape, dtype=xp.float32, view=lambda x: x):
    """Compares values and gradients with the CPU's in double precision, and gives the names of the two plans."""
    seen = view(np.empty(shape)).shape
    parameter = {layer_norm: seen[-1:], group_norm: seen[1:2], batch_norm: seen[1:2]}
    arrays = [noise(s, dtype, seed) for seed, s in enumerate([shape, *[parameter.get(layer)] * 2]) if s]

    def function(x, *rest):
        return layer(view(x), *rest)

    wanted, oracle = xp.vjp(function, *(xp.asarray(widen(a), device="cpu") for a in arrays))
    g, ours = noise(wanted.shape, dtype, 9), [put(a) for a in arrays]
    seed = put(g)
    with xp.profile() as profile:
        y, pullback = xp.vjp(function, *ours)
        gradients = pullback(seed)
    for got, value in zip((y, *gradients), (wanted, *oracle(xp.asarray(widen(g), device="cpu"))), strict=True):
        assert_close(got, widen(value), 2 if dtype.itemsize == 2 else 16, np.abs(widen(value)).max(), dtype)
    return [launch.sku for launch in profile.launches if "_rows." in launch.sku or "_columns." in launch.sku]


def scopes(skus):
    return " ".join(sku.split("_")[0] for sku in skus)


@pytest.fixture
def clusters(gpu):
    if devices.opened[str(gpu)].driver.largest_cluster < 8:
        pytest.skip("this GPU has no clusters")


@pytest.fixture
def older_gpu(gpu, monkeypatch):
    """One with no clusters and less shared memory."""
    driver = devices.opened[str(gpu)].driver
    monkeypatch.setattr(driver, "largest_cluster", 1)
    monkeypatch.setattr(driver, "shared_memory", 99 << 10)
    xp.plans.clear()
    yield
    xp.plans.clear()


def test_a_slice_of_a_gpu_gets_the_clusters_that_it_has_room_for(gpu, clusters, monkeypatch):
    monkeypatch.setattr(devices.opened[str(gpu)].driver, "largest_cluster", 2)
    xp.plans.clear()
    with xp.plans.prefer(algorithm="cluster_rows"):
        assert scopes(check(softmax, (1, 40000), xp.float32)) == "cluster cluster"
    xp.plans.clear()


@pytest.mark.parametrize("layer", [softmax, layer_norm])
def test_teams_of_every_size(gpu, layer):
    for length in (8, 16, 24, 64, 72, 256, 264, 520, 1000, 2048, 2056, 5120):
        assert scopes(check(layer, (1 + 12000 // length % 150, length), xp.bfloat16)) == "held held"


@pytest.mark.parametrize("layer", [softmax, layer_norm])
def test_rows_that_start_and_end_inside_a_pack(gpu, layer):
    for length in (1, 3, 7, 9, 15, 17, 63, 100, 1001, 2053):
        assert all("ragged" in sku for sku in check(layer, (19, length), xp.float16))


@pytest.mark.parametrize(
    ("length", "plans"),
    [
        (9216, "held held"),
        (9220, "held cluster"),
        (18432, "held cluster"),
        (18436, "cluster cluster"),
        (32772, "cluster cluster"),
        (229376, "cluster cluster"),
        (229380, "cluster split"),
        (458752, "cluster split"),
        (458756, "split split"),
    ],
)
def test_long_rows_of_softmax(clusters, length, plans):
    assert scopes(check(softmax, (1 + (length < 1e5), length))) == plans


@pytest.mark.parametrize(
    ("length", "plans"),
    [
        (4096, "held held"),
        (4100, "held held"),
        (8192, "held held"),
        (8196, "held cluster"),
        (65536, "cluster cluster"),
        (65540, "cluster"),
    ],
)
def test_long_rows_of_layer_norm(clusters, length, plans):
    assert scopes(check(layer_norm, (5 if length < 1e4 else 2, length))) == plans


def test_long_ragged_rows(clusters):
    assert scopes(check(softmax, (3, 50257), xp.bfloat16)) == "cluster cluster"
    assert scopes(check(layer_norm, (5, 18433))) == "cluster cluster"


def test_blocks_walk_down_many_rows(gpu):
    """More rows than the blocks take in one turn round their stages."""
    count = 40 * devices.opened[str(gpu)].driver.multiprocessors + 3
    check(layer_norm, (count, 1000), xp.bfloat16)
    check(layer_norm, (count, 1001), xp.float16)


@pytest.mark.parametrize("layer", [group_norm, batch_norm])
def test_rows_of_several_planes(gpu, layer):
    for shape in ((3, 2, 8), (2, 6, 64), (3, 20, 200), (2, 6, 1032), (40, 4, 48), (1, 2, 9000)):
        assert scopes(check(layer, shape, xp.bfloat16)) == "held held"
    for shape in ((3, 10, 49), (2, 6, 3), (3, 4, 1025)):
        assert scopes(check(layer, shape)) == "held held"


def test_long_groups(clusters):
    assert scopes(check(group_norm, (1, 20, 4096), xp.bfloat16)) == "cluster cluster"
    assert scopes(check(batch_norm, (10, 2, 4096), xp.bfloat16)) == "cluster cluster"


@pytest.mark.parametrize("algorithm", ["cluster_rows", "split_rows"])
@pytest.mark.parametrize("layer", [logsumexp, group_norm, batch_norm])
def test_a_forced_plan_serves_short_rows(clusters, algorithm, layer):
    with xp.plans.prefer(algorithm=algorithm):
        for shape in ((3, 6, 5), (2, 6, 1501)):
            skus = check(layer, shape)
            assert skus and all(sku.startswith(algorithm) for sku in skus)


def test_rows_across_memory(clusters):
    def along_the_middle(x):
        return nn.softmax(x, 1)

    assert not check(along_the_middle, (2, 32, 8))
    for shape in ((3, 33, 4), (2, 100, 44), (1, 256, 32), (2, 257, 40), (1, 4608, 36), (1, 4609, 20)):
        assert [sku.split(".")[0] for sku in check(along_the_middle, shape)] == ["held_columns"] * 2
    assert len(check(along_the_middle, (1, 18432, 8))) == 1
    assert not check(along_the_middle, (1, 18433, 8))


@pytest.mark.parametrize("name", ["log_softmax", "logsumexp"])
def test_the_rest_of_the_family_across_memory(gpu, name):
    assert "held_columns" in check(lambda x: getattr(nn, name)(x, 1), (2, 70, 3, 24), xp.bfloat16)[0]


def test_an_older_gpu_falls_back(older_gpu):
    assert scopes(check(softmax, (2, 24576))) == "held split"
    assert scopes(check(softmax, (2, 24580))) == "split split"
    assert scopes(check(group_norm, (1, 6, 9001))) == "split split"
    assert scopes(check(layer_norm, (3, 4096))) == "held held"
    with xp.plans.prefer(algorithm="cluster_rows"), pytest.raises(ValueError, match="no clusters"):
        softmax(xp.ones((2, 8)))


def test_views_that_are_not_aligned(gpu):
    for view in (lambda x: x[:, 1:, 1:], lambda x: x[..., :-1:2]):
        assert "gathered" in check(softmax, (2, 3, 1004), xp.float16, view)[0]
    assert "gathered" not in check(softmax, (2, 3, 1008), xp.bfloat16, lambda x: x[:, :2, :1000])[0]


def test_64_bit_offsets(gpu, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    xp.plans.clear()
    check(layer_norm, (9, 301))
    with xp.plans.prefer(algorithm="split_rows"):
        check(group_norm, (2, 6, 301))
    xp.plans.clear()


def test_sizes_and_eps_compile_nothing(gpu):
    nn.layer_norm(put(noise((3, 64))), 64)
    x = put(noise((5, 1000)))
    with xp.profile() as profile:
        nn.layer_norm(x, 1000, eps=0.5)
    assert len(profile.launches) == 1 and not profile.compiles


def test_results_repeat(gpu):
    x, weight = put(noise((300, 256))), put(noise(256))
    y, pullback = xp.vjp(layer_norm, x, weight, weight)
    for first, second in zip(pullback(y), pullback(y), strict=True):
        assert_equal(first, np.asarray(second))


def test_preferences(gpu):
    x = put(noise((4, 64)))
    with xp.plans.prefer(backend="composite"):
        assert launches(softmax, x)[0][0].sku.startswith("reduce")
    with xp.plans.prefer(algorithm="held_rows"), pytest.raises(ValueError, match="do not lie along memory"):
        nn.softmax(x, 0)
    with xp.plans.prefer(max_workspace_bytes=0):
        assert scopes(check(layer_norm, (4, 64))) == "held"


@pytest.mark.parametrize(
    ("layer", "shape", "dtype"),
    [
        (group_norm, (3, 7, 6), xp.float32),
        (group_norm, (3, 8, 6), xp.float32),
        (group_norm, (2, 150, 264), xp.bfloat16),
        (batch_norm, (5, 131, 33), xp.float32),
        (batch_norm, (2, 2500, 4), xp.float64),
    ],
)
def test_channels_last(gpu, layer, shape, dtype):
    skus = check(layer, shape, dtype, lambda x: x.swapaxes(1, 2))
    assert [sku.split(".")[0] for sku in skus] == ["split_columns"] * 2 * (shape[1] >= 8)


def test_channels_last_with_running_statistics_and_a_large_mean(gpu):
    a = noise((300, 12)) + np.float32(1000)
    mean, variance = put(np.zeros(12, "f")), put(np.ones(12, "f"))
    ran, y = launches(lambda: nn.batch_norm(put(a), mean, variance, training=True, momentum=0.5))
    assert [entry.sku.split(".")[0] for entry in ran] == ["split_columns"]
    np.testing.assert_allclose(y, (a - widen(a).mean(0)) / widen(a).std(0), atol=1e-3)
    assert_close(mean, widen(a).mean(0) / 2, 8)
    np.testing.assert_allclose(variance, (1 + widen(a).var(0, ddof=1)) / 2, rtol=1e-3)
