"""Every algorithm with 64-bit offsets, on operands of every odd layout."""

import mmap

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import plans
from baracuda_array._array.transfer import adopt
from baracuda_array._backends.cuda.runtime import grid, kernel
from baracuda_array._core.host_memory import address_of
from baracuda_array._core.layout import layout_of
from baracuda_array._planning.op import all_algorithms
from tests.emulator import driver as emulation
from tests.samples import PERIOD, collect, on_the_cpu, results_of, tolerance
from tests.support import assert_equal, noise, put, widen

CALLS = collect("SAMPLES")
#: These have 32-bit offsets only, and decline what is beyond the limit.
NARROW_ONLY = {"cudnn", "implicit_gemm"}


@pytest.fixture
def wide(gpu, monkeypatch):
    """A function after which every kernel has 64-bit offsets."""
    if str(gpu) != "cuda:99":
        # Some algorithms take only what fills the GPU, and these calls fill the emulated one.
        monkeypatch.setattr(gpu._backend.driver, "multiprocessors", emulation.EmulatedDriver.multiprocessors)
        plans.clear()

    def switch():
        monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
        plans.clear()

    yield switch
    plans.clear()


def reversed_(a):
    return xp.flip(put(np.flip(a).copy()))


def misaligned(a):
    return xp.reshape(put(np.concatenate([a.ravel()[:1], a.ravel()]))[1:], a.shape)


def broadcast(a):
    return xp.broadcast_to(put(a[:1]), a.shape)


def far_apart(a):
    """Samples that span over 2^32 elements of the emulated GPU's memory, of which only their pages are ever touched."""
    step, backend = 2**32 // (len(a) - 2) // 16 * 16, put(0)._layout.backend
    memory = mmap.mmap(-1, len(a) * step * a.itemsize, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    host = np.ndarray(a.shape, a.dtype, memory, 0, (step * a.itemsize, *a.copy().strides[1:]))
    host[...] = a
    layout = layout_of(backend, a.dtype, a.shape, tuple(stride // a.itemsize for stride in host.strides))
    return adopt(layout, address_of(host), host, writable=False)


def check(call, hosts, operands, label):
    results, ran = results_of(call, operands)
    for result, wanted in zip(results, on_the_cpu(call, hosts), strict=True):
        assert result.shape == wanted.shape, label
        np.testing.assert_allclose(widen(result), wanted, 0, tolerance(result.dtype, wanted), False, label)
    return ran


def test_the_calls_reach_every_algorithm():
    reached = {algorithm for call in CALLS.values() for algorithm in call.algorithms.split()}
    assert reached == {algorithm.name for algorithm in all_algorithms()} - {"numpy"}


@pytest.mark.parametrize("name", CALLS)
def test_every_layout(name, gpu, wide):
    call = CALLS[name]
    if call.algorithms not in NARROW_ONLY:
        wide()
    hosts, shared = (*call.samples, *call.shared), [put(a) for a in call.shared]
    ran = check(call, hosts, [put(a) for a in hosts], "dense")
    for algorithm in call.algorithms.split():
        sources = [launch.source or "" for launch in ran[algorithm]]
        assert algorithm in NARROW_ONLY or not any("typedef i32 index_t" in text for text in sources)
    if name == "cudnn_attention":
        call = call._replace(preferences=None)  # It takes none of these layouts.
    for lay_out in (reversed_, misaligned):
        check(call, hosts, [lay_out(a) for a in hosts], lay_out.__name__)
    repeated = [a[[0] * PERIOD] for a in call.samples]
    check(call, (*repeated, *call.shared), [*map(broadcast, call.samples), *shared], "broadcast")
    if str(gpu) == "cuda:99":
        check(call, hosts, [*map(far_apart, call.samples), *shared], "far apart")
    if name != "correlate":  # NumPy refuses an empty signal too.
        empty = [a[:0] for a in call.samples]
        check(call, (*empty, *call.shared), [*map(put, empty), *shared], "empty")


@pytest.mark.parametrize("name", ["integer_matmul", "qr", "eigvalsh"])
def test_more_blocks_than_a_grid_has(name, gpu, wide, monkeypatch):
    monkeypatch.setattr(grid, "MOST_BLOCKS", PERIOD - 3)
    wide()
    call = CALLS[name]
    hosts = (*call.samples, *call.shared)
    check(call, hosts, [put(a) for a in hosts], "dense")


def test_more_long_rows_than_a_grid_has_blocks(gpu, wide, monkeypatch):
    monkeypatch.setattr(grid, "MOST_BLOCKS", 100)
    wide()
    a = noise((250, 4096), xp.int32)
    assert_equal(xp.sum(put(a), axis=1), a.sum(axis=1))


@pytest.mark.parametrize(
    "function", [np.sum, np.argmax, np.cumsum, np.flatnonzero, np.unique, lambda x: np.searchsorted(x[None], x)]
)
def test_no_axes(function, device):
    assert_equal(function(put(np.float32([3, 2]))[1, ...]), function(np.asarray(np.float32(2))))
