"""Aliases, functional updates that reuse memory, and tapes of loops that write."""

import contextlib
import functools
import gc
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from baracuda_array._runtime import sharing
from tests.against_jax import on_cpu
from tests.support import assert_equal, noise, put

WIDTH = 256


def moved(work):
    with xp.profile() as profile:
        xp.evaluate(work())
    return sum(launch.bytes_read + launch.bytes_written for launch in profile.launches)


def in_a_branch(table, row, i):
    def write(table):
        table[i] = row
        table[i, 0] = 1
        return table

    return lax.cond(True, write, lambda table: table, table)


UPDATES = {
    "dynamic_update_slice": lambda table, row, i: lax.dynamic_update_slice(table, row[None], (i, 0)),
    "at a place on the device": lambda table, row, i: lax.dynamic_update_index_in_dim(table, row, put(i), 0),
    "at": lambda table, row, i: table.at[i].set(row),
    "from the last row": lambda table, row, i: table.at[i].set(table[i - 1] + row),
    "twice": lambda table, row, i: table.at[i].set(row).at[i, 0].set(5),
    "16 times": lambda table, row, i: functools.reduce(lambda table, j: table.at[i, j].set(1), range(16), table),
    "at.add": lambda table, row, i: table.at[put([i, i])].add(row),
    "in a branch": in_a_branch,
}
LOOPS = {
    "fori_loop": lambda step, table: lax.fori_loop(0, len(table), lambda i, table: step(table, i), table),
    "scan": lambda step, table: lax.scan(lambda c, _: ((step(*c), c[1] + 1), None), (table, 0), None, len(table))[0][0],
    "vmap": lambda step, table: xp.vmap(lambda table: LOOPS["fori_loop"](step, table))(table[None])[0],
    "jvp": lambda step, table: xp.jvp(lambda table: LOOPS["fori_loop"](step, table), (table,), (table,))[1],
    "grad": lambda step, table: xp.grad(lambda table: xp.sum(LOOPS["fori_loop"](step, table)))(table),
}
CASES = [(update, "fori_loop") for update in UPDATES] + [("from the last row", loop) for loop in list(LOOPS)[1:]]
CASES += [("at a place on the device", "grad")]


@pytest.mark.parametrize(("update", "loop"), CASES)
def test_a_loop_of_updates_moves_bytes_in_proportion(update, loop, device):
    row = put(noise(WIDTH, xp.float64))
    for rows in (20, 200):
        table = put(np.zeros((rows, WIDTH)))
        work = lambda table=table: LOOPS[loop](lambda table, i: UPDATES[update](table, row, i), table)  # noqa: E731
        assert moved(work) < 40 * table.nbytes
        assert not xp.any(table)


def test_a_python_loop_of_updates_keeps_one_buffer(device):
    table = put(np.zeros((200, WIDTH)))

    def work():
        nonlocal table
        for i in range(len(table)):
            table = table.at[i].set(i)
        return table

    assert moved(work) < 4 * table.nbytes
    assert_equal(table, np.broadcast_to(np.arange(200.0)[:, None], (200, WIDTH)))


STEPS = {
    "saves a view": lambda last: last + 0.01 * xp.sin(last),
    "saves a recipe": lambda last: xp.tanh(xp.sin(0.5 * last + 1)),
}


@pytest.mark.parametrize("step", STEPS)
def test_the_tape_of_a_trajectory_is_in_proportion(step, device):
    def simulate(start, steps):
        u = xp.zeros((steps, WIDTH))
        u[0] = start
        for i in range(1, steps):
            u[i] = STEPS[step](u[i - 1])
        return xp.sum(u)

    def without_writes(last, steps):
        total = xp.sum(last)
        for _ in range(1, steps):
            last = STEPS[step](last)
            total += xp.sum(last)
            xp.evaluate(last, total)
        return total

    start = put(noise(WIDTH, xp.float64))
    for steps in (20, 200):
        xp.synchronize()
        before = xp.memory_info().in_use
        value, pullback = xp.vjp(lambda start, steps=steps: simulate(start, steps), start)
        xp.evaluate(value)
        assert xp.memory_info().in_use - before < 6 * steps * start.nbytes
        assert moved(lambda pullback=pullback: pullback(1.0)[0]) < 40 * steps * start.nbytes
        del value, pullback
    np.testing.assert_allclose(*(np.asarray(xp.grad(f)(start, 20)) for f in (simulate, without_writes)), rtol=1e-12)


def test_a_write_after_its_alias_has_gone_is_in_place(device):
    x = put(np.ones((64, WIDTH)))
    xp.evaluate(xp.grad(xp.sum)(x))
    assert moved(lambda: (x.__setitem__(3, 2.0), x)[1]) < x.nbytes / 8


def test_a_bad_index_is_an_error_of_the_postponed_write(device):
    def write(table):
        table[put([1, 64])] = 1.0
        return table

    table = put(np.zeros((64, WIDTH)))
    with pytest.raises(IndexError, match="64"):
        result = lax.cond(True, write, write, table)
        assert str(device) != "cpu"
        np.asarray(result)
    assert not xp.any(table)


def test_a_recipe_can_read_the_elements_before_and_after(device):
    before = put(np.ones((64, WIDTH)))
    after = before.at[3].set(5).at[4].set(6)
    change = after - before
    del before
    xp.evaluate(after)
    assert_equal(xp.sum(change, axis=1)[2:6], np.array([0, 4, 5, 0.0]) * WIDTH)


def test_threads_update_one_array_each_for_itself(device):
    shared = put(np.zeros((64, WIDTH)))

    def fill(number):
        table = shared
        for i in range(40):
            table = table.at[i].add(number)
        return float(xp.sum(table))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fill, range(8))) == [40.0 * WIDTH * number for number in range(8)]
    assert not xp.any(shared)


@on_cpu
def test_threads_write_one_array_while_others_alias_it(device):
    def write(x, first):
        for i in range(first, 64, 2):
            x[i] = 1.0

    with ThreadPoolExecutor(2) as pool:
        for _ in range(40):
            x = put(np.zeros((64, 16384)))
            writers, twins = [pool.submit(write, x, first) for first in (0, 1)], []
            while not all(writer.done() for writer in writers):
                twins = [lax.cond(True, lambda x: x, lambda x: x, x)]
            for writer in writers:
                writer.result()
            for twin in twins:
                twin[1, 1] = 7
            assert xp.all(x == 1)


def test_a_postponed_write_that_is_dropped_frees_its_memory(device):
    xp.synchronize()
    before = xp.memory_info().in_use
    gc.disable()
    try:
        put(np.zeros((64, WIDTH))).at[1].set(1).at[2].set(2)
        xp.synchronize()
        assert xp.memory_info().in_use - before < 1024
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(6))
def test_random_updates_among_aliases(seed, device, monkeypatch):
    """Each array is paired with a NumPy array that shares nothing."""
    monkeypatch.setattr(sharing, "LEAST_BYTES", 0)
    chance, start = random.Random(seed), noise((16, 4), xp.int64, seed)
    pairs, reads, stream = [(put(start), start)], [], xp.Stream()
    for _ in range(400):
        (x, a), (y, b) = chance.choice(pairs[-3:]), chance.choice(pairs)
        i, j, step = chance.randrange(16), chance.randrange(16), chance.randrange(12)
        with stream if seed % 2 and chance.random() < 0.2 else contextlib.nullcontext():
            if step < 4:
                a = a.copy()
                if step < 2:
                    x, a[i] = x.at[i].set(y[j] + 1), b[j] + 1
                elif step == 2:
                    x = x.at[put([i, j])].add(y[j] % 7)
                    np.add.at(a, [i, j], b[j] % 7)
                else:
                    x = lax.cond(True, lambda x: x, lambda x: x, x)
                pairs.append((x, a))
            elif step == 4:
                x[i], a[i] = y[j], b[j]
            elif step == 5:
                x[put([i])], a[[i]] = j, j
            elif step == 6:
                x[i] -= y[j] % 5
                a[i] -= b[j] % 5
            elif step == 7:
                reads.append((x - y, a - b))
            elif step == 8:
                assert_equal(*chance.choice(pairs + reads))
            elif step == 9 and chance.random() < 0.2:
                x += 1
                a += 1
        del x, y
        while len(pairs) > 1 and chance.random() < 0.3:
            pairs.pop(chance.randrange(len(pairs) - 1))
    for pair in pairs + reads:
        assert_equal(*pair)
