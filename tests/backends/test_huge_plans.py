"""The plans for billions of elements fit a driver's limits, on a GPU that runs nothing."""

import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from tests.emulator.dry_device import dry_device
from tests.samples import collect, results_of, tiled
from tests.support import put

CALLS = collect("SAMPLES")
ALL = CALLS | collect("LONG_SAMPLES")
MANY = 2**31 + 5


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    with dry_device(monkeypatch) as opened, plans.prefer(interpret=False):
        yield opened


@pytest.mark.parametrize("elements", [2**31, 2**32])
@pytest.mark.parametrize("name", ALL)
def test_every_algorithm(name, elements):
    call = ALL[name]
    _, ran = results_of(call, tiled(call, elements)[0])
    assert xp.memory_info().peak < 50e9
    # With a count of zero from the device there is nothing to compact.
    for algorithm in set(call.algorithms.split()) - {"compact"}:
        sources = [launch.source for launch in ran[algorithm] if launch.source]
        if call.most >= 2**31:
            assert not sources or any("typedef i64 index_t" in source for source in sources)


def far_apart(a):
    """A view of a few samples whose offsets pass 2^31, though no stride does."""
    whole = xp.empty((len(a), 2**29), dtype=a.dtype)
    return xp.reshape(whole[:, : a[0].size], a.shape, copy=False)


#: A library reads these, or a copy within the plan, whose source a profile does not show.
UNSEEN = {"cudnn", "cublaslt", "implicit_gemm"}


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.algorithms not in UNSEEN])
def test_a_small_view_with_far_offsets_is_read_with_64_bits(name):
    call = CALLS[name]
    _, ran = results_of(call, [far_apart(call.samples[0]), *map(put, call.samples[1:] + call.shared)])
    assert any("typedef i64 index_t" in (launch.source or "") for launches in ran.values() for launch in launches)


def repeated(*shape, dtype=xp.float16):
    """MANY samples that take no memory."""
    return xp.broadcast_to(xp.empty(shape, dtype=dtype), (MANY, *shape))


def lengths():
    return repeated(dtype=xp.int32)


SMALL_SAMPLES = {
    "sums": lambda: xp.sum(repeated(8192), axis=1),
    "distances": lambda: xp.sum((xp.empty((50_000, 1, 4096), "f4") - xp.empty((50_000, 4096), "f4")) ** 2, axis=2),
    "integer_matmul": lambda: repeated(1, 2, dtype=xp.int8) @ repeated(2, 2, dtype=xp.int8),
    "matmul": lambda: xp.empty((MANY, 1, 2), dtype=xp.float16) @ xp.empty((MANY, 2, 2), dtype=xp.float16),
    "qr": lambda: xp.linalg.qr(repeated(1, 1, dtype=xp.float32))[1],
    "scan": lambda: xp.cumulative_sum(xp.empty((MANY, 2), dtype=xp.float16), axis=1),
    "sort": lambda: xp.sort(repeated(2)),
    "softmax": lambda: nn.softmax(xp.empty((MANY, 2), dtype=xp.float16), 1),
    "pool": lambda: nn.max_pool2d(repeated(1, 1, 2), (1, 2)),
    "conv": lambda: nn.conv1d(repeated(1, 2), xp.empty((2, 1, 2), dtype=xp.float16)),
    "interpolate": lambda: nn.interpolate(repeated(1, 2), 3, mode="linear"),
    "grid_sample": lambda: nn.grid_sample(repeated(1, 1, 1), repeated(1, 1, 2), "nearest"),
    "attention": lambda: nn.scaled_dot_product_attention(repeated(1, 1, 1), repeated(1, 1, 1), repeated(1, 1, 1)),
    "ctc": lambda: nn.ctc_loss(
        xp.permute_dims(repeated(1, 2), (1, 0, 2)), repeated(0, dtype=xp.int64), lengths(), lengths(), reduction="none"
    ),
}


@pytest.mark.parametrize("name", SMALL_SAMPLES)
def test_more_samples_than_a_grid_has_blocks(name, backend, monkeypatch):
    monkeypatch.setattr(backend.driver, "total_memory", 1 << 40)
    with plans.prefer(autotune=False), xp.profile() as profile:
        result = SMALL_SAMPLES[name]()
        xp.evaluate(result)
    assert result.size >= MANY and profile.launches


@pytest.mark.parametrize(("samples", "heads"), [(70_000, 1), (1, 70_000)])
def test_cudnn_is_given_no_attention_beyond_a_grids_short_axes(samples, heads):
    x = xp.empty((samples, heads, 64, 32), dtype=xp.float16)
    assert plans.select(nn.scaled_dot_product_attention, x, x, x).sku.startswith("tiled_attention")
    x = x[:65_000, :65_000]
    assert plans.select(nn.scaled_dot_product_attention, x, x, x).sku.startswith("attention.cudnn")


@pytest.mark.parametrize(
    ("length", "width", "causal", "names"),
    [
        (2047, 64, True, ("wgmma", "wgmma")),
        (2047, 128, True, ("wgmma", "cudnn")),
        (2048, 128, True, ("cudnn", "cudnn")),
        (2047, 64, False, ("wgmma", "cudnn")),
        (2048, 64, False, ("cudnn", "cudnn")),
        (2047, 96, True, ("cudnn", "cudnn")),
    ],
)
def test_on_hopper_cudnn_gets_only_the_attention_that_repays_a_plan(length, width, causal, names):
    x = xp.empty((1, 32, length, width), dtype=xp.bfloat16)
    with xp.profile() as profile:
        y, pullback = xp.vjp(lambda q: nn.scaled_dot_product_attention(q, x, x, is_causal=causal), x)
        pullback(y)
    skus = [launch.sku for launch in profile.launches if "attention" in launch.sku]
    assert all(name in sku for name, sku in zip(names, skus, strict=True))


@pytest.mark.parametrize("algorithm", ["cudnn", "implicit_gemm"])
def test_the_convolutions_with_32_bit_offsets_decline(algorithm):
    x, w = xp.empty((2**20, 8, 16, 16), dtype=xp.float16), xp.empty((8, 8, 3, 3), dtype=xp.float16)
    with plans.prefer(algorithm=algorithm, autotune=False), pytest.raises(ValueError, match=r"32.bit"):
        nn.conv2d(x, w)
