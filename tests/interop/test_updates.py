"""`x.at[index]` gives what JAX's does."""

import jax.numpy as jnp
import numpy as np
import pytest

import baracuda_array as xp
from tests.against_jax import assert_agrees, jitted, on_cpu, strided
from tests.gradients import check_gradients, check_other_transforms
from tests.support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")

UPDATES = ["set", "add", "multiply", "min", "max"]
ROWS, FAR = np.array([3, 0, -1]), np.array([7, 1, -9])
KEYS = [
    np.s_[1],
    np.s_[-1, 2],
    np.s_[1:, ::-2],
    np.s_[None, ..., 0],
    np.s_[9],
    np.s_[1:3, -7],
    np.s_[ROWS],
    np.s_[:, ROWS[1:]],
    np.s_[ROWS[:, None], np.array([1, 2])],
    np.s_[FAR],
    np.s_[FAR, 1],
    np.s_[ROWS, FAR],
    np.s_[np.array(2)],
    np.s_[np.array(8)],
    np.s_[np.array([], int)],
    np.s_[np.array([True, False, True, True, False])],
]


def on_device(key):
    return tuple([put(k) if isinstance(k, np.ndarray) else k for k in (key if isinstance(key, tuple) else (key,))])


def compare(key, mode, dtype, names):
    def run(x, key):
        values = x.at[key].get(mode="clip") * 2 - 1
        return [x.at[key].get(mode=mode), *[getattr(x.at[key], name)(values, mode=mode) for name in names]]

    a = noise((5, 4), dtype)
    x = strided(a)
    assert_agrees(run(x, on_device(key)), jitted(lambda a: run(a, key))(a), 2)
    assert_equal(x, a)


@on_cpu
@pytest.mark.parametrize("mode", [None, "clip", "drop"])
@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_keys_and_modes(key, mode):
    compare(key, mode, xp.float32, UPDATES)


@pytest.mark.parametrize(("dtype", "mode"), [(xp.float32, "fill"), (xp.int32, "fill"), (xp.uint8, "clip")])
def test_indices_out_of_range(dtype, mode):
    compare(np.s_[FAR], mode, dtype, UPDATES)


@pytest.mark.parametrize("name", UPDATES)
def test_repeats(name):
    a, index, values = np.array([2.0, 3.0, 4.0]), np.array([0, 2, 0, 0]), np.array([5.0, 1.0, 0.5, 3.0])
    assert_equal(getattr(put(a).at[put(index)], name)(put(values)), getattr(jnp.asarray(a).at[index], name)(values))


@pytest.mark.parametrize("name", UPDATES)
def test_derivatives_beside_an_index_out_of_range(name):
    def function(x, values):
        return getattr(x.at[put([1, 1, 5, 1, 0])], name)(values), x.at[put([7, 2])].get(mode="fill", fill_value=0)

    arrays = noise((3,), xp.float64), noise((5,), xp.float64, 1)
    check_gradients(function, *arrays, order=1)
    check_other_transforms(function, *arrays)


def test_results_are_copies():
    x = xp.broadcast_to(put([1, 2]), (2, 2))
    updated, row = x.at[0, 0].set(5), put([1, 2])
    updated[1, 1] = 9
    row.at[:].get()[0] = 7
    assert (updated.tolist(), x.tolist(), row.tolist()) == ([[5, 2], [1, 9]], [[1, 2], [1, 2]], [1, 2])


def test_a_fill_value():
    assert put([1, 2]).at[5].get(mode=xp.lax.GatherScatterMode.FILL_OR_DROP, fill_value=0).tolist() == 0
    assert put([1, 2]).at[put([1, 2])].get(mode="fill", fill_value=-5).tolist() == [2, -5]
    assert put([1, 2])[:0].at[put([0])].get(mode="fill", fill_value=-5).tolist() == [-5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.at[0].set(1, mode="wrap"), ValueError, "at.set: mode"),
        (lambda x: x.at[0].get(fill_value=1), ValueError, "fill_value needs"),
        (lambda x: x.at[0].add(1, unique_indices="no"), TypeError, "unique_indices"),
        (lambda x: x.at[[0, 1]].add(xp.ones(3)), ValueError, "at.add"),
        (lambda x: x.at[0, 0].set(1), IndexError, "indices"),
        (lambda x: x.at[0.5].set(1), IndexError, "ind"),
        (lambda x: x[:0].at[put([0])].get().tolist(), IndexError, "ind"),
        (lambda x: list(x.at), TypeError, "not iterable"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones(4))
