"""cuDNN's algorithms, forced, and what happens without the library."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._backends.cuda.vendor import cudnn
from tests.against_torch import agrees_with_torch
from tests.primitives.test_conv import channels_last
from tests.support import noise, put

HALVES = [xp.float16, xp.bfloat16]


@pytest.fixture
def forced(gpu):
    dnn = cudnn.load(devices.opened[str(gpu)].driver)
    if isinstance(dnn, ImportError):
        pytest.skip("cuDNN is not installed")
    with plans.prefer(backend="cudnn"), xp.profile() as profile:
        yield
    assert any(".cudnn." in launch.sku for launch in profile.launches)


@pytest.mark.parametrize("dtype", [*HALVES, xp.float32], ids=str)
@pytest.mark.parametrize("arrange", [np.asarray, channels_last])
def test_convolutions(forced, dtype, arrange):
    x, w, b = noise((2, 5, 9, 8), dtype), noise((12, 5, 3, 2), dtype, 1), noise(12, dtype, 2)
    agrees_with_torch(lambda nn, *a: nn.conv2d(*a, (2, 1), 1, (1, 2)), arrange(x), arrange(w), b, wrt=(0, 1, 2))


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv1d", [(3, 8, 17), (16, 8, 4)], {"padding": "same"}),
        ("conv1d", [(1, 1, 17), (1, 1, 3)], {"stride": 4}),
        ("conv2d", [(2, 16, 7, 7), (16, 1, 3, 3)], {"groups": 16, "padding": 1}),
        ("conv2d", [(2, 16, 7, 7), (32, 8, 1, 1)], {"groups": 2, "stride": 2}),
        ("conv3d", [(1, 8, 5, 4, 6), (8, 8, 2, 3, 3)], {"padding": (0, 1, 2)}),
        ("conv_transpose2d", [(2, 8, 4, 5), (8, 3, 3, 3), 3], {"stride": 2, "padding": 1, "output_padding": 1}),
    ],
)
@pytest.mark.parametrize("dtype", [xp.float16, xp.float32], ids=str)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_kinds_of_convolution(forced, name, shapes, options, dtype):
    arrays = [noise(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    agrees_with_torch(lambda nn, *a: getattr(nn, name)(*a, **options), *arrays, wrt=(0, 1))


def test_float32_keeps_its_bits_unless_tf32_is_asked_for(forced):
    x, w = put(np.full((4, 32, 8, 8), 1 + 2.0**-15, "f")), put(np.ones((32, 32, 2, 2), "f"))
    assert (np.asarray(nn.conv2d(x, w)) == 128 + 2.0**-8).all()
    with plans.prefer(tf32=True):
        assert plans.select(nn.conv2d, x, w).precision.math == "tf32"
        np.testing.assert_allclose(np.asarray(nn.conv2d(x, w)), 128, rtol=1e-3)


def test_a_convolution_runs_on_its_stream(forced):
    a, w = noise((2, 8, 6, 6)), put(noise((8, 8, 3, 3)))
    wanted = np.asarray(nn.conv2d(put(a) + 1, w))
    with xp.Stream():
        y = nn.conv2d(put(a) + 1, w)
    np.testing.assert_array_equal(np.asarray(y), wanted)


@pytest.mark.parametrize(
    ("dtype", "batch", "key_heads", "keys", "causal"),
    [(xp.bfloat16, 2, 4, 80, True), (xp.float16, 1, 2, 131, False), (xp.float16, 2, 1, 131, True)],
    ids=str,
)
def test_attention(forced, dtype, batch, key_heads, keys, causal):
    def attend(nn, q, packed):
        k, v = (packed[:, :, part].swapaxes(1, 2) for part in range(2))
        return nn.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    q, packed = noise((batch, 4, 80, 64), dtype), noise((batch, keys, 2, key_heads, 64), dtype, 1)
    agrees_with_torch(attend, q, packed, wrt=(0, 1))


@pytest.mark.parametrize("causal", [False, True])
def test_attention_of_changing_lengths(forced, causal):
    def attend(nn, q, k, v):
        return nn.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    for batch, queries, keys in [(1, 70, 70), (1, 201, 201), (3, 65, 256), (2, 128, 31)]:
        shapes = (batch, 4, queries, 96), (batch, 2, keys, 96), (batch, 2, keys, 96)
        agrees_with_torch(attend, *(noise(shape, xp.float16, n) for n, shape in enumerate(shapes)), wrt=(0, 1, 2))


def test_it_declines_with_a_reason(gpu):
    q = xp.ones((1, 2, 64, 64), dtype=xp.float16)
    with plans.prefer(backend="cudnn"):
        with pytest.raises(ValueError, match="cudnn declines, as it takes float16, bfloat16 and float32"):
            nn.conv2d(*[q.astype(xp.float64)] * 2)
        with pytest.raises(ValueError, match="cudnn declines, as it takes half precision only"):
            nn.scaled_dot_product_attention(*[q.astype(xp.float32)] * 3)
        with pytest.raises(ValueError, match="multiple of 16 aligned bytes"):
            nn.scaled_dot_product_attention(*[q[..., :60]] * 3)
        with pytest.raises(ValueError, match="masks"):
            nn.scaled_dot_product_attention(q, q, q, attn_mask=q > 0)
        for keys, scale in ((q, 0.0), (q, -1.0), (q[:, :, :1], None)):
            with pytest.raises(ValueError, match="positive scale and more than one key"):
                nn.scaled_dot_product_attention(q, keys, keys, scale=scale)


def test_padded_channels_count_towards_its_32_bit_offsets(gpu, monkeypatch):
    if isinstance(cudnn.load(devices.opened[str(gpu)].driver), ImportError):
        pytest.skip("cuDNN is not installed")
    x, w = (put(channels_last(noise(shape, xp.float16))) for shape in ((1, 3, 10, 10), (2, 3, 3, 3)))
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 2 * x.size)
    with plans.prefer(backend="cudnn"), pytest.raises(ValueError, match="32-bit offsets"):
        plans.select(nn.conv2d, x, w)


def test_everything_works_without_the_library(gpu, monkeypatch):
    monkeypatch.setitem(devices.opened[str(gpu)].driver.libraries, cudnn.CuDnn, ImportError("No module named 'cudnn'"))
    x, w = noise((1, 4, 6, 7), xp.float16), noise((2, 4, 3, 3), xp.float16)
    with plans.prefer(autotune=True):
        agrees_with_torch(lambda nn, x, w: nn.conv2d(x, w), x, w, wrt=())
    with plans.prefer(backend="cudnn"), pytest.raises(ValueError, match=r"No module named 'cudnn'.* extra `cudnn`"):
        nn.conv2d(put(x), put(w))
