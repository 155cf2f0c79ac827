"""Under `vmap`, a write to `x[i]` reaches `x` as it does in a loop, also where `i` differs between the examples."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.gradients import looped
from tests.support import assert_close, assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("device")

ROWS, COLUMNS = np.array([2, 0, -1, 1]), np.array([1, 1, 0, 2])


def chained(x, i, j):
    x[i][1] = 5 * x[0, 1]


def twice_picked(x, i, j):
    x[i][j][::2] *= x[j, i, 0]


def named(x, i, j):
    row = x[i]
    row **= 2
    row[j, 1] = row[0, 0]
    row.T[0] -= 1


def augmented(x, i, j):
    x[i] += x[j] ** 2
    x[:, j] *= 3


def one_element(x, i, j):
    element = x[i, j, 0, ...]
    element *= 4


def copies(x, i, j):
    for part in (x[i].copy(), x[i] + 0, x[i, j, 0], x[i[None]], x.take(i, axis=0)):
        part += 1


def masked(x, i, j):
    row = x[i]
    row[row > 0] = 0


def moved(x, i, j):
    row = x[i]
    x[j] = row


WRITES = [chained, twice_picked, named, augmented, one_element, copies, masked, moved]


def on_copy(write):
    def function(x, i, j):
        x = x.copy()
        write(x, i, j)
        return x

    return function


@pytest.mark.parametrize("write", WRITES)
def test_writes_reach_a_mapped_argument_and_a_local_array(write):
    host = noise((4, 3, 3, 4), xp.float64)
    x, function = put(host), on_copy(write)
    xp.vmap(write)(x, put(ROWS), put(COLUMNS))
    assert_close(x, np.stack(list(map(function, host, ROWS, COLUMNS))))
    found = xp.vmap(function, (None, 0, 0))(put(host[0]), put(ROWS), put(COLUMNS))
    assert_close(found, np.stack([function(host[0], i, j) for i, j in zip(ROWS, COLUMNS, strict=True)]))


@pytest.mark.parametrize("write", WRITES)
def test_nested_calls(write):
    host, function = noise((3, 3, 4), xp.float64), on_copy(write)
    inner = xp.vmap(function, (None, None, 0))
    found = xp.vmap(inner, (None, 0, None))(put(host), put(ROWS), put(COLUMNS))
    assert_close(found, np.array([[function(host, i, j) for j in COLUMNS] for i in ROWS]))


@pytest.mark.parametrize("write", WRITES)
def test_gradients_inside_and_around(write):
    def loss(x, i, j):
        return xp.sum(xp.sin(on_copy(write)(x, i, j)))

    x, rows, columns = put(noise((4, 3, 3, 4), xp.float64)), put(ROWS), put(COLUMNS)
    wanted = np.stack([np.asarray(xp.grad(loss)(*example)) for example in zip(x, rows, columns, strict=True)])
    assert_close(xp.vmap(xp.grad(loss))(x, rows, columns), wanted, 100, 1)
    assert_close(xp.grad(lambda x: xp.sum(xp.vmap(loss)(x, rows, columns)))(x), wanted, 100, 1)


def test_an_augmented_assignment_scatters_once():
    def in_place(x, i):
        x[i] += 1

    def spelled_out(x, i):
        x[i] = x[i] + 1

    def scatters(function):
        x, rows = xp.ones((4, 3, 5)), put(ROWS)
        with xp.profile() as report:
            xp.vmap(function)(x, rows)
            assert float(xp.sum(x)) == 80
        return sum("scatter" in str(launch) for launch in report.launches)

    assert scatters(in_place) == scatters(spelled_out) == 1


@pytest.mark.parametrize("shared", [False, True])
def test_a_write_that_would_undo_another_is_refused(shared):
    def function(x, i):
        x = x + 0
        xp.evaluate(x)
        row = x[i]
        x[0, 0] = 7
        row[1] = 1

    with pytest.raises(ValueError, match=r"take x\[i\] again"):
        xp.vmap(function, (None if shared else 0, 0))(xp.zeros((3, 2) if shared else (4, 3, 2)), put(ROWS))


def test_a_row_of_an_outer_array_is_not_written():
    table = xp.zeros((3, 2))

    def function(i):
        row = table[i]
        row += 1
        return row

    with pytest.raises(ValueError, match="write to a copy"):
        xp.vmap(function)(put(ROWS))
    assert_equal(table, np.zeros(table.shape, table.dtype))


@pytest.mark.parametrize("write", [chained, named])
def test_branches_loops_and_other_transforms(write):
    step = on_copy(write)

    def function(x, i, j):
        x = xp.lax.cond(i > 0, step, lambda x, i, j: x, x, i, j)
        x = xp.lax.fori_loop(0, j, lambda _, x: xp.sin(step(x, i, j)), x)
        return xp.jvp(xp.checkpoint(lambda x: step(x, i, j)), (x,), (x,))

    arguments = put(noise((4, 3, 3, 4), xp.float64)), put(ROWS), put(COLUMNS)
    for found, wanted in zip(xp.vmap(function)(*arguments), looped(function, (0, 0, 0))(*arguments), strict=True):
        assert_close(found, np.asarray(wanted), 100, 1)
