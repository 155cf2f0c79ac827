"""The tiled kernels of attention against the CPU's composite in double precision."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._core.layout import dense_strides
from baracuda_array._core.preferences import DEFAULT_PREFERENCES
from baracuda_array._layers.attention.cuda import attention_tiling, decoding
from baracuda_array._layers.attention.cuda import tiled as attention_tiled
from baracuda_array._layers.attention.cuda.attention_tiling import Tiles
from baracuda_array._layers.attention.descriptor import AttentionDescriptor
from baracuda_array._planning.operands import Tensor
from tests.support import FLOATS, LIGHT, assert_close, assert_equal, noise, put, widen

attention = nn.scaled_dot_product_attention


@pytest.fixture
def tiled(gpu, monkeypatch):
    """Forces the algorithm, and gives a function that forces its tiles, and whether they are split."""

    def force(*tiles, split=False):
        for name in ("TENSOR_TILES", "SCALAR_TILES"):
            monkeypatch.setattr(attention_tiling, name, [Tiles(*tiles)])
        monkeypatch.setattr(attention_tiling, "MOST_SPLITS", 3 if split else 1)
        monkeypatch.setattr(attention_tiling, "FEWEST_STEPS", 1)
        monkeypatch.setattr(decoding, "FEW_QUERIES", 0)
        monkeypatch.setattr(attention_tiling, "LAUNCH_PRODUCTS", 0)
        monkeypatch.setattr(attention_tiling, "BAND_BYTES", 1 << 17)

    with xp.plans.prefer(algorithm="tiled_attention"):
        yield force


def check(dtype, heads, lengths, widths, mask=None, slopes=None, backward=True, view=lambda x: x, **options):
    """`heads` is (samples, query heads, key heads). Gives the names of the plans."""
    (batch, count, shared), (queries, keys), (depth, breadth) = heads, lengths, widths
    shapes = (count, queries, depth), (shared, keys, depth), (shared, keys, breadth), (count, queries, breadth)
    arrays = [noise((batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]

    def results(place):
        *primals, g = map(place, arrays)
        bias, rates = (None if a is None else place(a) for a in (mask, slopes))

        def function(*inputs):
            rng = xp.random.default_rng(1)
            return attention(*map(view, inputs), bias, enable_gqa=True, alibi_slopes=rates, rng=rng, **options)

        if not backward:
            return [function(*primals)]
        y, pullback = xp.vjp(function, *primals)
        return [y, *pullback(g)]

    with xp.profile() as profile:
        found = results(put)
    for got, wanted in zip(found, map(widen, results(lambda a: xp.asarray(widen(a), device="cpu"))), strict=True):
        assert_close(got, wanted, 2 if dtype.itemsize == 2 else 24, np.abs(wanted).max(), dtype)
    return [launch.sku.removeprefix("tiled_attention.") for launch in profile.launches if "attention" in launch.sku]


def seen(shape):
    """A boolean mask that hides all keys from the first query, and the early ones from the second."""
    mask = noise(shape, seed=7) > -0.7
    mask[..., 0, :], mask[..., 1, : shape[-1] - 3] = False, False
    return mask


def test_tensor_cores_on_both_sides_of_each_tile(tiled):
    tiled(4, 32, 32)
    for lengths in [(128, 128), (129, 33), (31, 161), (260, 257)]:
        for causal in (False, True):
            plans = check(xp.bfloat16, (1, 4, 2), lengths, (32, 24), is_causal=causal)
            assert plans == ["tensor.out128x32", "tensor.q128x32.kv128x32"]


def test_register_tiles_on_both_sides_of_each_tile(tiled):
    tiled(4, 16, 64)
    for lengths in [(64, 64), (65, 130), (140, 63)]:
        for causal in (False, True):
            plans = check(xp.float32, (3, 1, 1), lengths, (20, 32), is_causal=causal)
            assert plans == ["scalar.out64x64", "scalar.q64x64.kv64x64"]


def test_odd_widths_with_a_boolean_mask_and_dropout(tiled):
    tiled(4, 16, 32)
    plans = check(xp.float16, (2, 2, 1), (70, 45), (13, 7), seen((2, 1, 70, 45)), dropout_p=0.3)
    assert plans == ["tensor.staged.out64x32", "tensor.staged.q64x32.kv64x32"]


def test_double_precision_with_everything_and_wide_offsets(tiled, monkeypatch):
    tiled(4, 4, 16)
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    mask = np.where(seen((4, 21, 35)), noise((4, 21, 35), xp.float64), -np.inf)
    options = {"dropout_p": 0.2, "is_causal": True, "view": lambda x: x[..., ::-1]}
    plans = check(xp.float64, (2, 4, 2), (21, 35), (5, 9), mask, abs(noise((2, 4), xp.float64)), **options)
    assert plans == ["scalar.staged.out16x16", "scalar.staged.q16x16.kv16x16"]


def test_few_keys_split_the_queries_and_wide_heads_take_three_passes(tiled, monkeypatch):
    tiled(1, 16, 32, split=True)
    monkeypatch.setattr(attention_tiling, "SUM_REGISTERS", 16)
    mask, slopes = noise((1, 16), seed=5), np.float32([0.02, 0.01])
    plans = check(xp.bfloat16, (1, 2, 1), (150, 16), (32, 16), mask, slopes)
    assert plans[1] == "tensor.q16x32.k16x32.split.v16x32.split"


def test_warp_groups_on_both_sides_of_each_tile(tiled, gpu):
    if devices.opened[str(gpu)].driver.architecture != "sm_90a":
        pytest.skip("this GPU has no wgmma")
    tiled(8, 16, 64, 2, True)
    for lengths, causal in [((128, 128), False), ((129, 65), True), ((31, 200), False), ((260, 257), True)]:
        plans = check(xp.bfloat16, (1, 2, 1), lengths, (128, 56), is_causal=causal, backward=False)
        assert plans == ["tensor.out128x64.wgmma"]
    tiled(4, 16, 64, 2, True)
    plans = check(xp.float16, (1, 2, 1), (70, 131), (64, 128), noise(131) > -0.5)
    assert plans == ["tensor.staged.out64x64.wgmma", "tensor.staged.q64x64.wgmma.kv64x64.wgmma"]


@pytest.fixture
def roomy(gpu, monkeypatch):
    """A GPU with many more multiprocessors than these problems have heads."""
    driver = devices.opened[str(gpu)].driver
    monkeypatch.setattr(driver, "multiprocessors", 32)
    with xp.plans.prefer(algorithm="tiled_attention"):
        yield driver


@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float32], ids=str)
def test_decoding_takes_one_launch_and_one_kernel_for_any_length(roomy, dtype):
    with xp.profile() as profile:
        for keys in (545, 560, 799):
            mask = np.arange(keys) < keys - 50
            (plan,) = check(dtype, (1, 8, 2), (1, keys), (16, 24), mask, backward=False)
            assert plan.endswith(".by_warp" + ".cluster" * (roomy.largest_cluster > 1))
            assert "staged" not in plan
    assert len({launch.source for launch in profile.launches if "attention" in launch.sku}) == 1


def test_a_few_queries_of_grouped_heads_with_a_mask_of_any_layout(roomy):
    def positions_first(x):
        return xp.permute_dims(xp.asarray(xp.permute_dims(x, (0, 2, 1, 3)), copy=True, order="C"), (0, 2, 1, 3))

    for heads, queries, keys, shape in [
        ((2, 12, 2), 3, 77, (2, 12, 3, 77)),
        ((1, 10, 2), 7, 300, (7, 300)),
        ((1, 20, 1), 1, 5, (20, 1, 5)),
        ((3, 4, 2), 16, 33, (3, 1, 16, 1)),
    ]:
        mask = (noise(shape[::-1], seed=7) > -0.7).T
        plans = check(xp.float16, heads, (queries, keys), (16, 16), mask, backward=False, view=positions_first)
        assert plans == ["tensor.out32x32.by_warp"]


def test_decoding_with_more_heads_than_the_gpu_holds(roomy, monkeypatch):
    monkeypatch.setattr(roomy, "multiprocessors", 1)
    mask = noise((16, 1, 70), seed=7) > -0.7
    assert check(xp.float16, (40, 16, 1), (2, 70), (16, 16), mask, backward=False) == ["tensor.out32x32.by_warp"]


def test_decoding_splits_very_many_keys_between_launches(roomy, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_CLUSTER_STEPS", 0)
    monkeypatch.setattr(roomy, "largest_cluster", 1)
    mask = np.where(seen((2, 2, 1000)), noise((2, 2, 1000)), -np.inf).astype(np.float32)
    assert check(xp.float32, (1, 2, 1), (2, 1000), (8, 5), mask)[0].endswith("by_warp.split")


def test_the_statistic_of_split_keys_and_a_negative_scale(tiled):
    tiled(4, 4, 16, split=True)
    assert check(xp.float32, (1, 1, 1), (2, 400), (8, 8), scale=-0.4)[0] == "scalar.out16x16.split"


@pytest.mark.parametrize(("dtype", "width"), [(xp.bfloat16, 128), (xp.float16, 256), (xp.float32, 64)], ids=str)
def test_the_tiles_that_large_problems_get(real_gpu, dtype, width, monkeypatch):
    if LIGHT:  # As much work for each multiprocessor gives the same tiles.
        monkeypatch.setattr(devices.opened[str(real_gpu)].driver, "multiprocessors", 1)
    q, k, v, g = (put(noise((1, 1, 250, width) if LIGHT else (4, 8, 1100, width), dtype, seed)) for seed in range(4))
    found = []
    for choice, wide in [({"algorithm": "tiled_attention"}, dtype), ({"backend": "composite"}, xp.float32)]:
        with xp.plans.prefer(**choice):
            y, pullback = xp.vjp(lambda *x: attention(*x, is_causal=True), *(xp.astype(x, wide) for x in (q, k, v)))
            found.append([widen(x[-1, -2:]) for x in (y, *pullback(xp.astype(g, wide)))])
    for got, wanted in zip(*found, strict=True):
        assert (
            np.abs(got - wanted).max()
            <= (2 if dtype.itemsize == 2 else 64) * xp.finfo(dtype).eps * np.abs(wanted).max()
        )


def test_packed_projections_are_read_in_place_and_results_repeat(tiled):
    tiled(4, 32, 32)
    packed = put(noise((2, 40, 3, 2, 32), xp.bfloat16))
    q, k, v = (xp.permute_dims(x, (0, 2, 1, 3)) for x in xp.unstack(packed, axis=2))
    with xp.profile() as profile:
        y = attention(q, k, v, is_causal=True)
        xp.evaluate(xp.reshape(xp.permute_dims(y, (0, 2, 1, 3)), (2, 40, 64), copy=False))
    plan = xp.plans.select(attention, q, k, v, is_causal=True)
    assert [launch.sku for launch in profile.launches] == [plan.sku]
    assert plan.workspace_size == 0 and plan.precision.deterministic
    assert_equal(plan.run(q, k, v), np.asarray(y))
    assert_close(y, widen(attention(*(xp.asarray(widen(x), device="cpu") for x in (q, k, v)), is_causal=True)), 2, 1)


def test_a_derivative_with_respect_to_the_cotangent(tiled):
    tiled(4, 16, 64)
    q, k, v, g = (put(noise((1, 1, 6, 4), seed=seed)) for seed in range(4))
    _, pullback = xp.vjp(lambda v: attention(q, k, v), v)
    assert_close(xp.grad(lambda g: xp.sum(pullback(g)[0] * v))(g), widen(attention(q, k, v)), 16, 1)


def test_what_the_kernels_decline(tiled):
    x, wide = xp.ones((3, 8)), xp.ones((3, 2000))
    with pytest.raises(ValueError, match="width 2000 and 2000 do not fit"):
        attention(wide, wide, wide)
    tiled(4, 16, 64)
    with pytest.raises(ValueError, match="repeats its elements"):
        attention(x, x, x, xp.ones((3, 1), dtype=xp.bool))


def test_heads_too_wide_for_the_kernels(gpu):
    wide = xp.ones((3, 2000))
    assert_close(attention(wide, wide, wide), np.ones(wide.shape))


@pytest.mark.parametrize("shared", [99 << 10, 163 << 10, 227 << 10])
def test_widths_up_to_256_have_a_plan_on_gpus_with_less_shared_memory(emulated, monkeypatch, shared):
    driver = devices.default_backend().driver
    monkeypatch.setattr(driver, "shared_memory", shared)
    for dtype in FLOATS:
        for width in (1, 63, 129, 256) if dtype is not xp.float64 or shared > 99 << 10 else (128,):
            x = Tensor(shape := (2, 8, 2000, width), dense_strides(shape))
            for backward in (False, True):
                problem = AttentionDescriptor(dtype, x, x, x, 1.0, statistic=True, backward=backward)
                assert attention_tiled.build(driver, problem, DEFAULT_PREFERENCES).sku.startswith("tiled_attention")


def test_single_precision_heads_of_64_get_small_tiles(emulated, monkeypatch):
    driver, x = devices.default_backend().driver, Tensor(shape := (8, 12, 1024, 64), dense_strides(shape))
    monkeypatch.setattr(driver, "shared_memory", 227 << 10)
    monkeypatch.setattr(driver, "multiprocessors", 132)
    for backward, tiles in [(False, "out64x64"), (True, "q64x64.kv64x64")]:
        problem = AttentionDescriptor(xp.float32, x, x, x, 1.0, causal=True, statistic=True, backward=backward)
        assert attention_tiled.build(driver, problem, DEFAULT_PREFERENCES).sku == f"tiled_attention.scalar.{tiles}"


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_with_the_tiles_that_they_get(real_gpu, seed):
    rng = np.random.default_rng(seed)
    dtype, few = FLOATS[seed % len(FLOATS)], seed % 3 > 0
    batch, shared, group = (int(rng.choice(options)) for options in ([1, 2, 5], [1, 2], [1, 3, 4, 8]))
    queries, keys = int(rng.integers(1, 17) if few else rng.integers(17, 300)), int(rng.integers(1, 700 * (1 + few)))
    widths = [(64, 64), (128, 128), (64, 128), (128, 192), (40, 13)][rng.integers(5)]
    shape = [None, (keys,), (batch, 1, 1, keys), (queries, keys), (shared * group, queries, keys)][rng.integers(5)]
    mask = None if shape is None else noise(shape, dtype, 7) if rng.integers(2) else noise(shape, seed=7) > -0.7
    options = [{}, {}, {}, {"is_causal": True}, {"dropout_p": 0.2}, {"slopes": np.float32([0.01])}][rng.integers(6)]
    with xp.plans.prefer(algorithm="tiled_attention"):
        check(dtype, (batch, shared * group, shared), (queries, keys), widths, mask, backward=seed % 5 == 0, **options)
