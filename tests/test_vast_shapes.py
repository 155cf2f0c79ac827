"""A shape that cannot be addressed is a ValueError before any work, and one that is merely too large a MemoryError."""

import gc

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.devices import backend_of

from .support import assert_equal, put

#: Each makes about `n` elements. `x` is a small matrix of floats, `v` a vector of integers, and `image` has four axes.
LENGTHS = """
    zeros(n); ones(n, order="F"); empty(n); full(n, 1); full((n, 3), v); zeros_like(x, shape=n); ones_like(x, shape=n)
    empty_like(x, shape=n); full_like(x, 1, shape=n); arange(n); arange(0.0, n); linspace(0, 1, n); logspace(0, 1, n)
    geomspace(1, 2, n); eye(2, n); tri(2, n); indices((n,)); fromfunction(negative, (n,)); mgrid[:n]; ogrid[:n]; r_[:n]
    diag_indices(n); bartlett(n); blackman(n); hamming(n); hanning(n); vander(v, n); broadcast_to(1, n).copy()
    tile(x, n); repeat(x, n); repeat(x, n, 1); resize(x, n); pad(v, n); pad(v, n, "wrap"); pad(v, n, "edge")
    pad(v, n, "reflect"); pad(v, n, "linear_ramp"); pad(v, n, "mean"); bincount(v, minlength=n); histogram(x, n)
    histogram_bin_edges(x, n); polyfit(v, v, n); fft.fft(x, n); fft.rfft(x, n); fft.irfft(x, n); fft.dct(x, n=n)
    fft.fftfreq(n); fft.rfftfreq(n); rng.random(n); rng.normal(size=n); rng.integers(5, size=n); rng.choice(v, n)
    rng.permutation(n); rng.bytes(8 * n); rng.multinomial(3, [0.5, 0.5], n); rng.dirichlet([1, 1], n); random.rand(n)
    nn.one_hot(v, n); nn.pad(x, (0, n)); nn.alibi_slopes(n); nn.interpolate(image, (2, n)); lax.iota(int64, n)
    lax.full((n,), 1.0); lax.broadcast(x, (n,)).copy(); lax.pad(v, 0, [(0, 0, n)]); lax.segment_sum(v, v, n)
"""
#: Each makes about `n * n` elements, and must not start on a side of `n` before it has seen that.
AREAS = """
    zeros((n, n)); zeros((0, n, n)); stack([broadcast_to(1, n * 2**27)] * 2); reshape(x[:0], (0, n, n))
    eye(n); identity(n); tri(n); indices((n, n)); fromfunction(add, (n, n)); mgrid[:n, :n]
    diag(v, n); diagflat(v, n); tril_indices(n); triu_indices(n); tile(x, (n, n)); resize(x, (n, n)); pad(x, n)
    pad(x, n, "wrap"); pad(x, n, "edge"); pad(x, n, "mean"); histogram2d(v, v, n); histogramdd(x.T, n)
    fft.fft2(x, (n, n)); fft.rfftn(x, (n, n), (0, 1)); fft.irfft2(x, (n, n)); fft.dctn(x, s=(n, n)); rng.random((n, n))
    line + line[:, None]; outer(line, line); kron(line, line); meshgrid(line, line); diag(line); vander(line)
    line[:, None] @ line[None]; einsum("i,j", line, line); tile(line, n); repeat(line, n); subtract.outer(line, line)
    nn.interpolate(image, (n, n)); nn.interpolate(image, (n, n), mode="bilinear"); nn.pad(image, (n,) * 4, "replicate")
    nn.adaptive_avg_pool2d(image, n); nn.adaptive_max_pool2d(image, n); nn.affine_grid(x[None], (1, 1, n, n), False)
    nn.conv2d(image, image, padding=n); nn.conv_transpose2d(image, image, stride=n); nn.unfold(image, 1, padding=n)
    nn.roi_align(image, ones((1, 5)), n); nn.roi_pool(image, ones((1, 5)), n); lax.broadcasted_iota(int64, (n, n), 0)
"""


def calls(table):
    return [call.strip() for line in table.strip().splitlines() for call in line.split(";")]


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Running out of memory collects garbage, which takes a second if it walks all that earlier tests have loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def run(device, monkeypatch):
    """Runs a call, and fails at a request for gigabytes, which a machine might grant and then die of."""
    stream = backend_of(device, "test").default_context.stream
    kind, name = (type(stream), "allocate") if stream.backend.host_memory else (type(stream.allocator), "take")
    allocate = getattr(kind, name)

    def watched(owner, nbytes, *rest):
        assert not 2**28 < nbytes < 2**45, f"asked for {nbytes:,} bytes"
        return allocate(owner, nbytes, *rest)

    monkeypatch.setattr(kind, name, watched)
    x = put([[1.0, 2, 3], [4, 5, 6]])
    names = {**vars(xp), "x": x, "v": put([0, 1, 1]), "image": x[None, None], "rng": xp.random.default_rng(0)}

    def run(call, n):
        result = eval(call, {**names, "n": n, "line": xp.broadcast_to(x[0, 0], min(n, 2**32))})
        xp.evaluate(*(result if isinstance(result, tuple) else [result]))

    return run


@pytest.mark.parametrize("call", calls(LENGTHS))
def test_lengths_that_overflow(call, run):
    for n in (2**62, 2**64, 2**70):
        with pytest.raises(ValueError, match="too big"):
            run(call, n)


@pytest.mark.parametrize("call", calls(AREAS))
def test_products_that_overflow(call, run):
    with pytest.raises(ValueError, match="too big"):
        run(call, 2**32)


def check_merely_too_large(call, run):
    with pytest.raises(MemoryError, match=r"asked for [\d,]+ bytes|Unable to allocate \d"):
        run(call, 3 * 2**45)
    assert_equal(put([1, 2]) + 1, np.array([2, 3]))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("call", calls(LENGTHS))
def test_lengths_that_are_merely_too_large(call, run):
    check_merely_too_large(call, run)


@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
@pytest.mark.parametrize("call", ["empty(n)", "zeros(n)", "arange(n)", "tile(x, n)"])
def test_lengths_that_no_gpu_holds(call, run):
    """A kernel is compiled before its result is allocated, so a few calls stand for the rest."""
    check_merely_too_large(call, run)
