"""No string of the user's reaches kernel source, except through `ElementwiseOp` and `Kernel`."""

import pytest

import baracuda_array as xp
from baracuda_array import lax, nn
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._planning.plan import Executable


class Marked(str):
    """Passes every check as the string that it equals, and shows wherever it is then spelt out or added to."""

    def _shown(self, *_):
        return "MARKED"

    def upper(self):
        return Marked(super().upper())

    __str__ = __repr__ = __format__ = __add__ = __radd__ = _shown


def ones(*shape, dtype=xp.float32):
    return xp.ones(shape, dtype=dtype)


def image():
    return ones(1, 2, 4, 4)


def labels():
    return ones(2, dtype=xp.int64)


def preferring(**choice):
    with xp.plans.prefer(**choice):
        return ones(3, 3) @ ones(3, 3)


CALLS = {
    "dtype": ("float16", lambda s: xp.astype(ones(3), s)),
    "einsum": ("ij,kj->k", lambda s: xp.einsum(s, ones(2, 3), ones(2, 3))),
    "searchsorted": ("right", lambda s: xp.searchsorted(ones(3), ones(2), side=s)),
    "pad": ("reflect", lambda s: xp.pad(ones(4), 2, mode=s)),
    "convolve": ("same", lambda s: xp.convolve(ones(40), ones(12), mode=s)),
    "quantile": ("nearest", lambda s: xp.quantile(ones(9), 0.3, method=s)),
    "fft": ("ortho", lambda s: xp.fft.fft(ones(8), norm=s)),
    "qr": ("complete", lambda s: xp.linalg.qr(ones(3, 2), mode=s)[0]),
    "gelu": ("tanh", lambda s: nn.gelu(ones(3), approximate=s)),
    "cross_entropy": ("sum", lambda s: nn.cross_entropy(ones(2, 5), labels(), reduction=s)),
    "ctc_loss": ("sum", lambda s: nn.ctc_loss(ones(4, 2, 3), labels()[:, None], [4, 4], [1, 1], reduction=s)),
    "interpolate": ("bicubic", lambda s: nn.interpolate(image(), size=(5, 7), mode=s)),
    "grid_sample": ("nearest", lambda s: nn.grid_sample(image(), ones(1, 2, 2, 2), s, align_corners=True)),
    "padding_mode": ("border", lambda s: nn.grid_sample(image(), ones(1, 2, 2, 2), "bilinear", s, True)),
    "activation": ("silu", lambda s: nn.conv2d(image(), ones(2, 2, 3, 3), activation=s)),
    "lax.conv": ("SAME", lambda s: lax.conv(image(), ones(2, 2, 3, 3), (1, 1), s)),
    "algorithm": ("tiled_matmul", lambda s: preferring(algorithm=s)),
}


@pytest.fixture
def sources(emulated, compiled, monkeypatch):
    """The source of each kernel that is asked for. None is compiled or run."""
    found = []

    def executable(driver, sku, source, *_):
        found.append(source)
        return Executable(lambda *_: None, source)

    xp.synchronize()
    xp.plans.clear()
    monkeypatch.setattr(kernel, "executable", executable)
    yield found
    xp.plans.clear()


@pytest.mark.parametrize("name", CALLS)
def test_a_string_only_chooses_among_our_own_texts(sources, name):
    valid, call = CALLS[name]
    xp.evaluate(call(Marked(valid)))
    assert sources
    assert not any("MARKED" in source for source in sources)
    with pytest.raises((ValueError, TypeError)):
        xp.evaluate(call(f"{valid}; int x"))
