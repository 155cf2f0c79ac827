"""The views that NumPy makes read-only are so here, with all their parts."""

import numpy as np
import pytest

import baracuda_array as xp

VIEWS = {
    "broadcast": lambda m, x: m.broadcast_to(x, (2, 3, 3)),
    "broadcast to its own shape": lambda m, x: m.broadcast_to(x, (3, 3)),
    "windows": lambda m, x: m.lib.stride_tricks.sliding_window_view(x, 2, 1),
    "one window": lambda m, x: m.lib.stride_tricks.sliding_window_view(x, (3, 3)),
    "diagonal": lambda m, x: x.diagonal(),
    "diag": lambda m, x: m.diag(x),
    "linalg.diagonal": lambda m, x: m.linalg.diagonal(x),
    "imaginary part of reals": lambda m, x: x.imag,
}
PARTS = [
    lambda v: v,
    lambda v: v[0, ...],
    lambda v: v[..., 0].T,
    lambda v: v[(0,) * (v.ndim - 1)].reshape(-1, 1),
    lambda v: v[(0,) * (v.ndim - 1)].view(np.int64),
    lambda v: v[(0,) * v.ndim + (...,)].real,
]


@pytest.mark.parametrize("name", VIEWS)
def test_no_part_of_a_read_only_view_can_be_written(device, name):
    x = xp.arange(9.0).reshape(3, 3)
    for part in PARTS:
        assert not part(VIEWS[name](np, np.ones((3, 3)))).flags.writeable
        view = part(VIEWS[name](xp, x))
        assert not view.flags.writeable and view.copy().flags.writeable
        for write in (lambda v: v.fill(1), lambda v: v.__iadd__(1), lambda v: xp.negative(v, out=v)):
            with pytest.raises(ValueError, match="read-only"):
                write(view)
    assert x.ravel().tolist() == list(range(9))


def test_a_read_only_view_shows_later_writes(device):
    x = xp.zeros((2, 2))
    line = xp.diag(x)
    x[1, 1] = 5
    assert line.tolist() == [0, 5]


def test_only_the_arrays_that_broadcasting_repeats_are_read_only(device):
    row, table = xp.zeros(2), xp.zeros((2, 2))
    rows, same = xp.broadcast_arrays(row, table)
    same[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        rows[0][...] = 1
    assert (row.tolist(), table.tolist()) == ([0, 0], [[1, 1], [0, 0]])
