import numpy as np
import pytest

import baracuda_array as xp
from tests.support import LARGE, assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")

s = np.s_
KEYS = [
    (),
    ...,
    1,
    s[-1, 2],
    s[1, 2, 3],
    s[1:],
    s[::-1],
    s[5:1],
    s[..., ::-2],
    s[None, 1:99:2, ..., None],
    s[:, np.int8(2)],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_get_and_set(key):
    a = noise((3, 4, 5))
    x = put(a)
    assert_equal(x[key], a[key])
    for value in (2.5, noise(np.shape(a[key]), xp.float64), noise(np.shape(a[key])[-1:], xp.int8)):
        x[key] = value if np.isscalar(value) else put(value)
        a[key] = value
        assert_equal(x, a)


def test_a_single_element_is_a_copy_as_in_numpy():
    x = put([1, 2, 3])
    x[0], x[2] = x[2], x[0]
    element, view = x[1], x[1, ...]
    element += 10
    view += 100
    assert_equal(x, [3, 102, 1])
    assert_equal(x[put(2)], 1)
    assert [int(item) for item in x] == [3, 102, 1]


def test_assigned_values_are_converted():
    x = xp.zeros((2, 2), dtype=xp.int8)
    x[0], x[1, 0], x[1, 1:] = [1, 2], 3.9, np.ones((1, 1, 1))
    assert_equal(x, np.int8([[1, 2], [3, 1]]))


OVERLAPS = {
    "shift": "x[1:] = x[:-1]",
    "shift and add": "x[1:] += x[:-1] * 2",
    "reverse": "x[...] = x[::-1]",
    "small shift": "x[10:50] = x[5:45] + 1",
    "strided": "x[::2] = x[1::2] - x[::2]",
    "transpose": "x -= x.T",
    "row": "x -= x[1, :]",
    "reduction": "x[1:] -= ns.max(x, axis=0)",
    "stencil": "x[1:-1, 1:-1] += x[2:, 1:-1] - x[1:-1, :-2]",
    "transposed box": "x.T[1:, :-1] = x[:-1, 1:]",
    "same elements": "x[3:9] = x[3:9] * 2",
}


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("name", OVERLAPS)
def test_the_right_side_is_read_before_anything_is_written(name, fuse):
    a = np.arange(268 * 268).reshape(268, 268)
    assert a.size > LARGE
    x = put(a)
    with xp.plans.prefer(fuse=fuse):
        exec(OVERLAPS[name], {"x": x, "ns": xp})
    exec(OVERLAPS[name], {"x": a, "ns": np})
    assert_equal(x, a)


def test_in_place_operators_keep_dtype_and_views():
    x = put(np.float32([1, 2, 3]))
    view = x[1:]
    x += put([0.1, 0.1, 0.1])
    assert_equal(view, np.float32([2.1, 3.1]))
    m = put(np.eye(2) * 2)
    row = m[0]
    m @= m
    assert_equal(row, [4, 0])
