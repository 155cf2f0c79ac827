import copy
import operator

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")


def test_repr_is_like_numpys_and_names_the_device(device):
    assert repr(put(np.float32([1, 2.5]))) == f"Array([1. , 2.5], dtype=float32, device='{device}')"
    assert repr(put([[1], [2]])) == f"Array([[1],\n       [2]], dtype=int64, device='{device}')"
    assert repr(xp.ones((0, 3), dtype=xp.bfloat16)) == f"Array([], shape=(0, 3), dtype=bfloat16, device='{device}')"
    assert (str(put(1.5)), f"{put(1.25):.1f}") == ("1.5", "1.2")


def test_printing_a_large_array_copies_only_what_it_shows():
    a = np.arange(9 * 7 * 300).reshape(9, 7, 300)
    with xp.profile() as profile:
        assert str(put(a) + 0) == str(a)
    assert sum(entry.nbytes for entry in profile.host_copies) <= 8 * 7 * 8 * 8


def test_python_scalars():
    values = (
        bool(put([2])),
        int(put(-2.7)),
        float(put(np.float16(0.5))),
        complex(put(1j)),
        operator.index(put(np.uint8(3))),
    )
    assert values == (True, -2, 0.5, 1j, 3)
    assert int(put(2**64 - 1, xp.uint64)) == 2**64 - 1
    assert float(put(1.5, xp.bfloat16)) == 1.5


def test_numpy_gets_a_read_only_copy_of_a_gpu_array(device):
    x = put([1, 2])
    np.array(x)[0] = 5
    assert_equal(x, [1, 2])
    assert np.asarray(x, dtype=np.float32).dtype == np.float32
    if device == xp.Device("cpu"):
        np.asarray(x, copy=False)[0] = 7
        assert_equal(x, [7, 2])
    else:
        assert not np.asarray(x).flags.writeable
        assert not np.asarray(x, x.dtype).flags.writeable
        assert np.asarray(xp.sum(x)).flags.writeable
        with pytest.raises(ValueError, match="copy=False"):
            np.asarray(x, copy=False)


def test_to_device(device):
    a = noise((3, 4))
    x = put(a).T[::-1]
    there = x.to_device("cpu")
    assert there.device == xp.Device("cpu")
    assert x.to_device(device) is x
    assert_equal(there.to_device(device), a.T[::-1])
    stream = xp.Stream()
    assert there.to_device(device, stream=stream).stream == stream
    assert_equal(xp.astype(x, xp.float64, device="cpu"), a.T[::-1], xp.float64)
    if device != there.device:
        with pytest.raises(ValueError, match=f"add: .*{device} and cpu"):
            x + there


def test_copies_are_independent():
    x = put([1, 2])
    copies = copy.copy(x), copy.deepcopy(x)
    x += 1
    for one in copies:
        assert_equal(one, [1, 2])


def test_protocols():
    x = put([1])
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2025.12") is xp
    assert (1 in x[None], 2 in x, "a" in x) == (True, False, False)
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError):
        hash(x)


def test_inspection(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() == device
    assert {device, xp.Device("cpu")} <= set(info.devices())
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert info.default_dtypes(device=device)["real floating"] == xp.ones(1).dtype
    assert info.capabilities()["max dimensions"] == xp.ones((1,) * 64).ndim


def test_cuda_array_interface(device):
    x = (put(noise((4, 6))) + 1)[1:, ::2]
    if device == xp.Device("cpu"):
        assert not hasattr(x, "__cuda_array_interface__")
        return
    interface = x.__cuda_array_interface__
    assert [interface[key] for key in ("shape", "strides", "typestr", "stream")] == [(3, 3), (24, 8), "<f4", 1]
    assert x[1].__cuda_array_interface__["data"] == (interface["data"][0] + 24, False)


def test_the_class_names_itself_plainly():
    with pytest.raises(TypeError, match="make an array with asarray"):
        xp.Array([1, 2])
    with pytest.raises(TypeError, match="'Array' and 'str'"):
        xp.ones(2) + "a"


def test_keepdims_can_be_any_truth():
    assert xp.sum(xp.ones((2, 3)), keepdims=np.array(1)).shape == (1, 1)
