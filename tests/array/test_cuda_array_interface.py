"""`asarray` of an object that offers nothing but `__cuda_array_interface__`."""

import gc
import weakref

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from tests.support import DTYPES, assert_equal, noise, put

A = noise((4, 6))


class Producer:
    def __init__(self, owner, without=(), **changes):
        self.owner, self.__cuda_array_interface__ = owner, owner.__cuda_array_interface__ | changes
        for key in without:
            del self.__cuda_array_interface__[key]

    def __array__(self, *args, **kwargs):
        pytest.fail("it went through the host")


def address(x):
    return x.__cuda_array_interface__["data"][0]


def test_every_dtype_is_shared(gpu):
    for dtype in set(DTYPES) - {xp.bfloat16}:
        source = put(host := noise((2, 3), dtype))
        x = xp.asarray(Producer(source), copy=False)
        assert (x.device, address(x)) == (gpu, address(source))
        assert_equal(x, host)


@pytest.mark.parametrize("key", [np.s_[1:, ::2], np.s_[::-1, ::-2], np.s_[2, 3, ...], np.s_[:, None, 1]], ids=str)
def test_strides_and_writes_both_ways(key, gpu):
    source, wanted = put(A), A.copy()
    x = xp.asarray(Producer(source.T.T[key]))
    x += 1
    source *= 2
    wanted[key] += 1
    assert_equal(source, wanted * 2)
    assert_equal(x, wanted[key] * 2)


def test_copies_dtypes_devices_and_lists(gpu):
    source = put(A)
    copy, listed = xp.array(Producer(source)), xp.asarray([[Producer(row) for row in source]] * 2)
    assert_equal(xp.asarray(Producer(source), xp.float64), A.astype("f8"))
    assert xp.asarray(Producer(source), device="cpu").device == xp.Device("cpu")
    assert xp.asarray(Producer(source), order="F").flags.f_contiguous
    with pytest.raises(ValueError, match="copy=False"):
        xp.asarray(Producer(source), xp.float64, copy=False)
    source[...] = 0
    assert_equal(copy, A)
    assert_equal(listed, np.stack([A, A]))


def test_it_stays_on_its_gpu_whatever_the_default(gpu, monkeypatch):
    producer = Producer(put(A))
    monkeypatch.setenv("BARACUDA_DEVICE", "cpu")
    devices.default_backend.cache_clear()
    assert xp.asarray(producer).device == xp.asarray([producer]).device == gpu


def test_read_only(gpu):
    source = put(A)
    producer = Producer(source, data=(address(source), True))
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(producer)[0][1] = 0
    xp.asarray(producer, copy=True)[0] = 0
    assert_equal(source, A)


@pytest.mark.parametrize("pointer", [0, None])
def test_empty(pointer, gpu):
    x = xp.asarray(Producer(put(A), shape=(0, 3), data=(pointer, False)))
    assert x.device == gpu
    assert_equal(x, A[:0, :3])


def test_the_owner_lives_as_long_as_a_view(gpu):
    producer = Producer(put(A))
    alive, row = weakref.ref(producer), xp.asarray(producer)[1]
    del producer
    gc.collect()
    assert alive() is not None
    assert row.tolist() == A[1].tolist()
    del row
    xp.synchronize()
    assert alive() is None


@pytest.mark.parametrize("kind", ["side", "legacy", "version 2"])
def test_the_producers_stream_is_waited_for(kind, gpu):
    theirs, ours = xp.Stream() if kind == "side" else xp.zeros(1).stream, xp.Stream()
    for turn in (1.0, 2.0):
        with theirs:
            source = xp.zeros(1 << 12)
            producer = Producer(source, ["stream"], version=2) if kind == "version 2" else Producer(source)
            source += turn
        with ours:
            assert_equal(xp.asarray(producer), np.full(1 << 12, turn))


@pytest.mark.parametrize("stream", [None, 2])
def test_no_stream_and_that_of_the_thread(stream, gpu):
    producer = Producer(put(A), stream=stream)
    xp.synchronize()
    assert_equal(xp.asarray(producer), A)


MALFORMED = [
    ({"without": ["shape", "data"]}, ValueError, "lacks 'shape' and 'data'"),
    ({"version": 4}, ValueError, "version 4"),
    ({"mask": object()}, TypeError, "mask"),
    ({"shape": 24}, TypeError, "integers as 'shape'"),
    ({"shape": (2.0, 3)}, TypeError, "integers as 'shape'"),
    ({"shape": (-1, 6)}, ValueError, "impossible shape"),
    ({"shape": (1,) * 65}, ValueError, "impossible shape"),
    ({"shape": (1 << 55,)}, ValueError, "outside the memory"),
    ({"strides": (4,)}, ValueError, "strides .* for the shape"),
    ({"strides": (24, 3)}, BufferError, "whole elements"),
    ({"strides": (-(1 << 60), 4)}, ValueError, "outside the memory"),
    *(({"typestr": typestr}, TypeError, "typestr") for typestr in (">f4", "|V4", "|O", "<M8[s]", "what", None)),
    ({"data": 4096}, TypeError, "pair"),
    ({"data": (0, False)}, ValueError, "not memory of any GPU"),
    ({"data": (A.ctypes.data, False)}, ValueError, "not memory of any GPU"),
    ({"data": (4097, False)}, BufferError, "not aligned"),
    *(({"stream": stream}, ValueError, "'stream'") for stream in (0, -1, True, "1")),
]


def test_malformed_interfaces(gpu):
    source = put(A)
    for changes, error, words in MALFORMED:
        with pytest.raises(error, match=f"asarray: __cuda_array_interface__ .*{words}"):
            xp.asarray(Producer(source, **changes))
    producer = Producer(source)
    producer.__cuda_array_interface__ = [1]
    with pytest.raises(TypeError, match="dictionary"):
        xp.asarray(producer)


def test_an_unknown_stream(emulated):
    with pytest.raises(ValueError, match="0x77, which is not a stream"):
        xp.asarray(Producer(put(A), stream=0x77))


def test_cupys_memory_of_each_kind(real_gpu):
    cupy = pytest.importorskip("cupy")
    for allocate in (cupy.cuda.alloc, cupy.cuda.malloc_managed, cupy.cuda.malloc_async):
        with cupy.cuda.Stream(non_blocking=True):
            theirs = cupy.ndarray(A.shape, A.dtype, allocate(A.nbytes))
            theirs.set(A)
            assert_equal(xp.asarray(Producer(theirs[::-1, 1:])) * 2, A[::-1, 1:] * 2)
            assert_equal(xp.asarray(list(theirs)), A)
