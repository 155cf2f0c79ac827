import array

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import DTYPES, assert_close, assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_fills_and_round_trips(dtype, device):
    a = noise((2, 3), dtype)
    x = put(a)
    assert (x.device, x.ndim, x.size) == (device, 2, 6)
    assert_equal(x, a)
    assert_equal(put(a[0, 0]), a[0, 0])
    assert_equal(xp.zeros((np.int64(2), 3), dtype=dtype), np.zeros_like(a))
    assert_equal(xp.ones_like(x), np.ones_like(a))
    assert_equal(xp.full_like(x, 3), np.full_like(a, 3))
    assert (xp.empty_like(x).dtype, xp.empty(4, dtype=dtype).shape) == (dtype, (4,))


def test_default_dtypes():
    for value in (True, 1, 1.5, 1j, np.float32(2)):
        assert_equal(xp.asarray(value), np.asarray(value))
        assert_equal(xp.asarray([[value], [value]]), np.asarray([[value], [value]]))
        assert_equal(xp.full(2, value), np.full(2, value))
    assert_equal(xp.full(2, put(np.int8(7))), np.int8([7, 7]))
    assert_equal(xp.ones(2, dtype=int), np.ones(2, np.int64))
    assert_equal(xp.asarray([]), np.zeros(0))


@pytest.mark.parametrize(
    "args", [(5,), (0,), (2, 11, 3), (10, 0, -3), (3, 1), (0.5, 2, 0.25), (1, 2, 0.3), (2**62, 2**62 + 3)]
)
def test_arange(args):
    assert_close(xp.arange(*args), np.arange(*args), dtype=np.arange(*args).dtype)


def test_arange_dtypes():
    assert_equal(xp.arange(2**64 - 3, 2**64, dtype=xp.uint64), np.uint64([2**64 - 3, 2**64 - 2, 2**64 - 1]))
    assert_equal(xp.arange(3, dtype=xp.float16), np.float16([0, 1, 2]))
    assert_equal(xp.arange(-3, 3, 1.5, dtype=xp.int32), np.arange(-3, 3, 1.5, dtype=np.int32))


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize("args", [(0, 1, 7), (2, -3.5, 1), (0, 1, 0), (1j, 2, 3), (4, 4, 3)])
def test_linspace(args, endpoint):
    assert_equal(xp.linspace(*args, endpoint=endpoint), np.linspace(*args, endpoint=endpoint))


def test_linspace_spans_the_whole_range():
    assert_equal(xp.linspace(-1.5e308, 1.5e308, 3), [-1.5e308, 0, 1.5e308])
    assert_equal(xp.linspace(-1, 2, 3, dtype=xp.int8), np.int8([-1, 0, 2]))


@pytest.mark.parametrize("k", [-9, -1, 0, 2, 2**70])
def test_eye_and_triangles(k):
    a, near = noise((2, 3, 4)), min(k, 99)
    assert_equal(xp.eye(3, 4, k=k, dtype=xp.int8), np.eye(3, 4, near, np.int8))
    assert_equal(xp.tril(put(a), k=k), np.tril(a, near))
    assert_equal(xp.triu(put(a > 0), k=k), np.triu(a > 0, near))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_meshgrid(count, indexing):
    vectors = [noise(n + 2) for n in range(count)]
    grids = xp.meshgrid(*map(put, vectors), indexing=indexing)
    assert isinstance(grids, tuple)
    for got, wanted in zip(grids, np.meshgrid(*vectors, indexing=indexing), strict=True):
        got += 1
        assert_equal(got, wanted + 1)


def test_odd_host_data_arrives_by_value():
    a = np.arange(12.0).reshape(3, 4)
    records = np.zeros((3, 4), [("tag", "u1"), ("value", "f8")])
    records["value"] = a
    for source in (
        np.asfortranarray(a),
        a[::-1, ::-2],
        np.broadcast_to(a[0], (3, 4)),
        records["value"],
        a.astype(">f8"),
    ):
        assert_equal(xp.asarray(source) + 0, source, xp.float64)
    assert_equal(xp.asarray(array.array("h", [1, 2])), np.int16([1, 2]))
    assert_equal(xp.asarray(range(3)), np.arange(3))


def test_asarray_of_nested_arrays_stays_on_the_device():
    x = put([1.0, 2.0])
    with xp.profile() as profile:
        nested = xp.asarray([[x[1], 5], x])
    assert not profile.host_copies
    assert_equal(nested, np.array([[2.0, 5], [1, 2]]))


def test_copy_argument(device):
    host = np.ones(3)
    x = xp.asarray(host, copy=True)
    host[0] = 5
    same, copy = xp.asarray(x, copy=False), xp.asarray(x, copy=True)
    x[1] = 7
    assert_equal(same, [1, 7, 1])
    assert_equal(copy, [1, 1, 1])
    assert xp.astype(x, x.dtype, copy=False) is x
    for needs_copy in ({"obj": x, "dtype": xp.float32}, {"obj": [1]}):
        with pytest.raises(ValueError, match="copy=False"):
            xp.asarray(needs_copy.pop("obj"), copy=False, **needs_copy)
    if device == xp.Device("cpu"):
        xp.asarray(host, copy=False)[2] = 9
        assert host[2] == 9
    else:
        with pytest.raises(ValueError, match="copy=False"):
            xp.asarray(host, copy=False)


def test_host_buffer_can_be_reused_at_once():
    buffer, results = np.empty(300_000, np.float32), []
    for i in range(3):
        buffer[:] = i
        results.append(xp.asarray(buffer, copy=True) + 1)
    buffer[:] = -1
    for i, result in enumerate(results):
        assert_equal(result, np.full_like(buffer, i + 1))


def test_dtype_information():
    assert xp.finfo(xp.complex64)[:2] == (32, 2.0**-23)
    assert xp.finfo(xp.bfloat16).eps == 2.0**-7
    assert xp.iinfo(put(np.int8([1]))) == (8, 127, -128, xp.int8)
    assert xp.isdtype(xp.bfloat16, "real floating")
    assert xp.isdtype(xp.uint8, ("bool", xp.uint8))
    assert not xp.isdtype(xp.bool, "numeric")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", "complex64"])
def test_a_number_converts_as_in_numpy_and_is_read_back(dtype, device):
    for number in (True, 0, -1, 300, 2**62 + 1, 2**63, -2.75, 0.1, 1e300, np.inf, np.float32(3), np.int8(5)):
        try:
            with np.errstate(all="ignore"):
                want = np.asarray(number, dtype).item()
        except (OverflowError, ValueError) as error:
            with pytest.raises(type(error), match="asarray"):
                xp.asarray(number, dtype)
        else:
            got = xp.asarray(number, dtype)
            assert (got.shape, got.dtype, type(want)(got)) == ((), np.dtype(dtype), want)
