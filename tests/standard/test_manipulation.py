import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device", "compiled")

CALLS = {
    "broadcast_to": lambda ns, x: ns.broadcast_to(x[:, :1], (2, 4, 3, 6)),
    "broadcast_arrays": lambda ns, x: ns.broadcast_arrays(x[:1], x[:, :1])[1],
    "expand_dims": lambda ns, x: ns.expand_dims(x, axis=(0, -2)),
    "squeeze": lambda ns, x: ns.squeeze(x[:1, :, :1], axis=-1),
    "flip": lambda ns, x: ns.flip(x),
    "flip one": lambda ns, x: ns.flip(x, axis=-2),
    "moveaxis": lambda ns, x: ns.moveaxis(x, (0, 1), (-1, 0)),
    "permute_dims": lambda ns, x: ns.permute_dims(x, (1, -1, 0)),
    "matrix_transpose": lambda ns, x: ns.matrix_transpose(x),
    "reshape": lambda ns, x: ns.reshape(x, (3, -1, 2)),
    "reshape transposed": lambda ns, x: ns.reshape(x.T, (-1,)),
    "reshape sliced": lambda ns, x: ns.reshape(x[::2, :, ::-1], (2, 5, 2, 3)),
    "unstack": lambda ns, x: ns.unstack(x, axis=1)[3],
    "concat": lambda ns, x: ns.concat([x[:, :2], x[:, :0], x * 2], axis=1),
    "concat promotes": lambda ns, x: ns.concat([x > 0, ns.astype(x, ns.float64)], axis=-1),
    "concat flat": lambda ns, x: ns.concat([x.T, x[0]], axis=None),
    "concat many": lambda ns, x: ns.concat([x[i % 4] + i for i in range(12)]),
    "concat sliced": lambda ns, x: ns.concat([x, -x, x])[9:2:-2],
    "concat flattened": lambda ns, x: ns.reshape(ns.concat([x, -x], axis=1), (-1,))[7:200:3] + 1,
    "stack": lambda ns, x: ns.stack([x, x + 1, -x], axis=-1),
    "roll": lambda ns, x: ns.roll(x, (1, -2), axis=(0, 2)),
    "roll flat": lambda ns, x: ns.roll(x, 127),
    "roll twice": lambda ns, x: ns.roll(ns.roll(x, 2, axis=(1, 1)), 1, axis=1),
    "roll nowhere": lambda ns, x: ns.roll(x, 4, axis=0),
    "tile": lambda ns, x: ns.tile(x[0], (2, 1, 3)),
    "tile short": lambda ns, x: ns.tile(x, (2,)),
    "empty": lambda ns, x: ns.roll(ns.tile(ns.concat([x[:0], x[:0]]), (2, 0, 1)), 1, axis=1),
    "scalar": lambda ns, x: ns.stack([x[0, 0, 0], x[1, 1, 1]]),
}


@pytest.mark.parametrize("name", CALLS)
def test_against_numpy_on_stored_and_pending_values(name):
    a = noise((4, 5, 6))
    assert_equal(CALLS[name](xp, put(a)), CALLS[name](np, a))
    assert_equal(CALLS[name](xp, put(a) * put(a[0, :, :1])), CALLS[name](np, a * a[0, :, :1]))


@pytest.mark.parametrize("name", ["roll", "concat", "stack", "tile short", "reshape transposed", "permute_dims"])
@pytest.mark.parametrize("shape", [(44, 40, 48), (41, 37, 47)], ids=str)
def test_large_arrays(name, shape):
    a = noise(shape)
    assert_equal(CALLS[name](xp, put(a)) + 1, CALLS[name](np, a) + 1)


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16, xp.float32, xp.complex128], ids=str)
@pytest.mark.parametrize("shape", [(256, 256), (301, 203), (30001, 3), (3, 30001), (9, 8000)], ids=str)
def test_transposing_copies(shape, dtype):
    a = noise(shape, dtype)
    assert_equal(xp.reshape(put(a).T, (-1,)), a.T.ravel())


@pytest.mark.parametrize("shape", [(300, 16, 16), (80, 30, 31), (40, 20, 100)], ids=str)
def test_transposing_a_stack_of_small_matrices(shape):
    a = noise(shape)
    assert_equal(xp.reshape(put(a).mT, (-1,)), a.mT.ravel())


def test_views_alias_and_copies_do_not():
    x = xp.reshape(xp.arange(6), (2, 3))
    views = [xp.reshape(x, (6,)), xp.flip(x), xp.expand_dims(x, axis=0), x.mT, xp.unstack(x)[0]]
    copies = [xp.reshape(x, (6,), copy=True), xp.roll(x, 0), xp.tile(x, (1,)), xp.concat([x]), xp.stack([x])]
    x[...] = 9
    assert [int(xp.min(y)) for y in views + copies] == [9] * 5 + [0] * 5


def test_broadcast_shapes():
    assert xp.broadcast_shapes((3, 1), (4,), ()) == (3, 4)
    assert xp.broadcast_shapes() == ()


@pytest.mark.parametrize(
    ("repeats", "axis"), [(2, None), (0, 1), (3, -2), (np.int8([2]), 0), (np.uint8([2, 0, 3]), 1), ([0, 0], 0)], ids=str
)
def test_repeat(repeats, axis):
    a = noise((2, 3))
    assert_equal(
        xp.repeat(put(a), repeats if np.isscalar(repeats) else put(repeats), axis=axis), a.repeat(repeats, axis)
    )


@pytest.mark.parametrize(
    ("repeats", "error"),
    [(-1, ValueError), ([1, -1], ValueError), ([2**62] * 2, ValueError), ([1] * 3, ValueError), (1.5, TypeError)],
)
def test_bad_repeats(repeats, error):
    with pytest.raises(error, match="repeat"):
        xp.repeat(xp.ones(2), repeats)
