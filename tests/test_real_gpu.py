"""What only hardware can show: huge arrays, real exhaustion, and other libraries' memory and streams."""

import numpy as np
import pytest

import baracuda_array as xp

from .support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("real_gpu")


def test_more_than_2_to_the_32_elements():
    n = 2**32 + 9
    x = xp.zeros(n, dtype=xp.int8)
    x[n - 2] = 5
    assert int(xp.argmax(x)) == n - 2
    assert int(xp.sum(x + 1)) == n + 5
    assert int(xp.count_nonzero(x == 0)) == n - 1
    assert_equal(x[7 :: 2**31] + 1, [1, 1, 6])
    matrix = xp.reshape(x[9:], (2**16, 2**16))
    assert int(xp.argmax(xp.sum(matrix, axis=0))) == 2**16 - 2
    transposed = xp.reshape(matrix.T, (-1,))
    xp.evaluate(transposed)
    assert int(xp.argmax(transposed)) == 2**32 - 2**16 - 1
    del x, matrix, transposed
    xp.free_cached_memory()


def test_an_axis_of_more_than_65535_tiles():
    a = np.arange(2 * (65536 * 64 + 1), dtype=np.int32).reshape(-1, 2)
    assert_equal(xp.reshape(put(a).T, (-1,)), a.T.ravel())


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_exchange_with_another_library_on_its_own_stream(name):
    library = pytest.importorskip(name)
    a = noise((2048, 2048))
    stream = library.cuda.Stream() if name == "torch" else library.cuda.Stream(non_blocking=True)
    with xp.Stream():
        x = put(a) * 2
    with library.cuda.stream(stream) if name == "torch" else stream:
        theirs = library.from_dlpack(x.T)
        before = x + 0
        before.stream.synchronize()
        theirs += 1
        back = xp.from_dlpack(theirs * 3)
    assert_equal(before, a * 2)
    assert_equal(back, (a.T * 2 + 1) * 3)
    with xp.Stream.wrap(stream) as wrapped:
        y = x + 1
    assert y.stream == wrapped
    assert_equal(y, a * 2 + 1 + 1)


def test_bfloat16_reaches_pytorch():
    torch = pytest.importorskip("torch")
    tensor = torch.from_dlpack(xp.arange(4, dtype=xp.bfloat16))
    assert (tensor.dtype, tensor.tolist()) == (torch.bfloat16, [0, 1, 2, 3])
    assert_equal(xp.asarray(tensor * 2), [0, 2, 4, 6], xp.bfloat16)


def test_cupy_reads_the_cuda_array_interface():
    cupy = pytest.importorskip("cupy")
    with xp.Stream():
        x = xp.arange(12.0) * 2
    assert cupy.asarray(x[::-3]).tolist() == [22, 16, 10, 4]


def test_indexing_past_2_to_the_31():
    n = 2**31 + 9
    x = xp.zeros(n, dtype=xp.int8)
    x[put([n - 2])] = 5
    assert_equal(xp.nonzero(x)[0], [n - 2])
    assert_equal(xp.take(x, put([n - 2, 0])), [5, 0])
