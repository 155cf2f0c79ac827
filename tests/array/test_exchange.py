"""Sharing memory with PyTorch, CuPy and JAX. On a GPU, the side that should be waited for is slow."""

import contextlib
import gc
import operator
import os
import subprocess
import sys

import numpy as np
import pytest

import baracuda_array as xp
from tests import peers
from tests.support import DTYPES, assert_equal, noise, put

N = 1 << 16
#: The first turn compiles and loads kernels, which waits for the device and would hide a missing event.
TURNS = [np.arange(N, dtype=np.float32) + turn for turn in (1, 2, 3)]
#: JAX takes a GPU only in a process that was started for it.
JAX_ON_GPU = os.environ["JAX_PLATFORMS"] == "cuda"
PAIRS = ["jax-cuda"] if JAX_ON_GPU else ["torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda"]


@pytest.fixture(params=PAIRS)
def peer(request, use_device):
    name, kind = request.param.split("-")
    use_device(kind)
    pytest.importorskip(name)
    return {"torch": peers.Torch, "cupy": peers.CuPy, "jax": peers.Jax}[name]()


@pytest.fixture(params=["default", "side"])
def our_stream(request, peer):
    with xp.Stream() if request.param == "side" else contextlib.nullcontext():
        yield


@pytest.fixture(params=["default", "side"])
def their_stream(request, peer):
    with peer.new_stream() if request.param == "side" else contextlib.nullcontext():
        yield


def address(x):
    return x._storage.value.buffer.address + x._offset


def test_every_dtype_goes_both_ways_without_a_copy(peer):
    for dtype in DTYPES:
        host = noise((3, 4), dtype)
        ours, theirs = put(host), peer.make(host)
        taken, given = xp.asarray(theirs), peer.take(ours)
        assert_equal(taken, host)
        np.testing.assert_array_equal(peer.read(given), host, strict=True)
        assert (address(taken), peer.address(given)) == (peer.address(theirs), address(ours))


def test_transposed_empty_and_0d_arrays(peer):
    for host in (noise((3, 5)), noise((0, 3)), noise(()), noise((1, 4))):
        np.testing.assert_array_equal(peer.read(peer.take((put(host) + 0).T)), host.T, strict=True)
        theirs = peer.make(host)
        assert_equal(xp.asarray(theirs.T if host.ndim else theirs), host.T)


def test_asarray_honours_its_arguments(peer):
    host = noise(5)
    theirs = peer.make(host)
    assert address(xp.asarray(theirs, copy=False)) == peer.address(theirs)
    private = xp.asarray(theirs, copy=True)
    private += 1
    assert_equal(private, host + 1)
    assert_equal(xp.asarray(theirs, dtype=xp.float64), host.astype(np.float64))
    assert_equal(on_host := xp.asarray(theirs, device="cpu"), host)
    assert on_host.device == xp.Device("cpu")
    with pytest.raises(ValueError, match="copy=False"):
        xp.asarray(theirs, dtype=xp.float64, copy=False)


def test_writes_are_shared_in_program_order_or_refused(peer):
    host = TURNS[0]
    theirs = peer.make(host)
    x = xp.asarray(theirs)
    if not peer.writable:
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        np.testing.assert_array_equal(peer.read(peer.take(xp.reshape(x, (2, -1)))), host.reshape(2, -1))
        return
    own = put(host)
    recorded_before_sharing = own * 2
    for mine, other in ((x, theirs), (own, peer.take(own))):
        before, total = mine * 2, xp.max(mine)
        other += 1
        mine[::2] *= 3
        assert_equal(before, host * 2)
        assert_equal(total, host.max())
        np.testing.assert_array_equal(peer.read(other), (host + 1) * np.resize([3, 1], N))
    assert_equal(recorded_before_sharing, host * 2)


@pytest.mark.usefixtures("our_stream", "their_stream")
def test_we_wait_for_a_slow_producer(peer):
    for host in TURNS:
        assert_equal(xp.asarray(peer.late(peer.make(host))) * 2, host * 2)


@pytest.mark.usefixtures("our_stream", "their_stream")
def test_a_consumer_waits_for_us(peer):
    for host in TURNS:
        x = put(host)
        peers.delay_ours()
        np.testing.assert_array_equal(peer.read(peer.take(x * 2) + 1), host * 2 + 1)


@pytest.mark.usefixtures("our_stream", "their_stream")
def test_their_memory_outlasts_our_slow_kernel(peer):
    for host in TURNS:
        x = xp.asarray(peer.make(host))
        peers.delay_ours()
        y = x * 2
        del x
        reusers = [peer.library.zeros_like(each) for each in [peer.make(-host)] * 4]
        assert_equal(y, host * 2)
        del reusers


@pytest.mark.usefixtures("our_stream", "their_stream")
def test_our_memory_outlasts_their_slow_kernel(peer):
    for host in TURNS:
        result = peer.late(peer.take(put(host)))
        reusers = [put(-host) for _ in range(4)]
        np.testing.assert_array_equal(peer.read(result), host)
        del reusers


def test_our_memory_outlasts_their_slow_kernel_after_we_changed_streams(peer):
    side = xp.Stream()
    for host in TURNS:
        x = put(host)
        theirs = peer.take(x)
        with side:
            x += 1
        side.synchronize()
        result = peer.late(theirs)
        del x, theirs
        with side:
            reusers = [put(-host) for _ in range(4)]
        np.testing.assert_array_equal(peer.read(result), host + 1)
        del reusers


def test_their_arrays_are_not_compared_by_identity(peer):
    ours, theirs = put(TURNS[0]), peer.make(TURNS[0])
    for compare in (operator.eq, operator.ne):
        for pair in ((ours, theirs), (theirs, ours)):
            try:
                result = compare(*pair)
            except TypeError as error:
                assert "convert it with asarray" in str(error) or peer.module == "cupy"
            else:  # The other library has taken our array.
                assert peer.read(result).tolist() == [compare(0, 0)] * N


def test_our_memory_is_freed_when_they_drop_it(peer):
    gc.collect()
    start = xp.memory_info().in_use
    theirs = peer.take(xp.ones(N, dtype=xp.float32))
    assert xp.memory_info().in_use == start + 4 * N
    del theirs
    gc.collect()
    assert xp.memory_info().in_use == start


@pytest.mark.skipif(JAX_ON_GPU, reason="this is that process")
def test_jax_on_the_gpu(real_gpu):
    pytest.importorskip("jax_plugins")
    environment = os.environ | {"BARACUDA_TEST_JAX": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "jax-cuda"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not done.returncode and "skipped" not in done.stdout, done.stdout


def test_what_pytorch_would_get_wrong_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(BufferError, match="resolve_neg"):
        xp.asarray(torch.tensor([1 + 2j]).conj().imag)
    reversed_view = xp.flip(xp.arange(3, device="cpu"))
    with pytest.raises(BufferError, match="reversed view"):
        torch.from_dlpack(reversed_view)
    assert torch.from_dlpack(reversed_view.copy()).tolist() == np.from_dlpack(reversed_view).tolist() == [2, 1, 0]


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_our_ops_run_on_their_stream(name, real_gpu):
    library = pytest.importorskip(name)
    stream = library.cuda.Stream() if name == "torch" else library.cuda.Stream(non_blocking=True)
    x = put(TURNS[0])
    with xp.Stream.wrap(stream) as wrapped:
        peers.delay_ours()
        y = x + 1
    assert y.stream == wrapped
    assert_equal(x + y, TURNS[0] * 2 + 1)


def test_cupy_reads_the_cuda_array_interface(real_gpu):
    cupy = pytest.importorskip("cupy")
    for turn in range(3):
        with xp.Stream():
            peers.delay_ours()
            x = xp.arange(12.0) * 2 + turn
        assert (cupy.asarray(x[::-3]) - turn).tolist() == [22, 16, 10, 4]
