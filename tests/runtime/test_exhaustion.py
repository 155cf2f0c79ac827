"""Running out of memory loses nothing, wherever it happens."""

import gc
import itertools

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import memory
from tests.disturbances import STATEMENTS, State, assert_repeatable, lock_is_free, outcomes
from tests.support import assert_equal, put

SIZES = r"asked for [\d,]+ bytes, with [\d,]+ in use and [\d,]+ cached"


@pytest.mark.parametrize("name", STATEMENTS)
def test_each_allocation_of_a_statement_fails_in_turn(name, gpu, monkeypatch):
    statement, driver, stream = STATEMENTS[name], gpu._backend.driver, xp.Stream()
    allowed, allocate = outcomes(statement), driver.allocate
    monkeypatch.setattr(memory, "LISTED_BLOCK", 0)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # It takes long in a process that has imported PyTorch.

    for successes in itertools.count():
        state, calls = State(xp, stream), itertools.count()

        def scarce(nbytes, handle, successes=successes, calls=calls):
            if next(calls) >= successes:
                raise MemoryError
            return allocate(nbytes, handle)

        with monkeypatch.context() as patch:
            patch.setattr(driver, "allocate", scarce)
            try:
                state.run(statement)
            except MemoryError as error:
                pytest.ExceptionInfo.from_exception(error).match(SIZES)
            else:
                break
        assert lock_is_free()
        assert_repeatable(state, statement)
        # Of two statements, the first may have been done.
        assert state.outcome() in allowed[: 1 + statement.count(";")]
    assert state.outcome() == allowed[1]


def test_the_same_array_can_be_read_after_freeing_another(emulated, monkeypatch):
    driver, count = emulated._backend.driver, 1 << 18
    gc.collect()
    xp.free_cached_memory()
    monkeypatch.setattr(driver, "total_memory", driver.reserved() + 20 * count)
    x, hog = put(np.ones(count)), put(np.ones(count))
    y = x * 3
    with pytest.raises(MemoryError, match=SIZES):
        np.asarray(y)
    del hog
    assert_equal(y, np.full(count, 3.0))


def test_a_recipe_that_holds_memory_is_launched_to_make_room(emulated, monkeypatch):
    driver, count = emulated._backend.driver, 1 << 18
    gc.collect()
    xp.free_cached_memory()
    monkeypatch.setattr(driver, "total_memory", driver.reserved() + 12 * count)
    total = xp.sum(put(np.ones(count)))
    assert_equal(put(np.zeros(count)), np.zeros(count))
    assert float(total) == count


@pytest.mark.huge
def test_more_than_the_card_has_free(real_gpu):
    """The request is within the card's size, so the driver fills the card before it refuses. Nothing can run beside."""
    held = xp.empty(1 << 28, dtype=xp.uint8)
    waiting = xp.arange(4) + 1
    with pytest.raises(MemoryError, match=SIZES):
        xp.empty(real_gpu._backend.driver.total_memory - held.size // 2, dtype=xp.uint8)
    assert xp.memory_info().cached < 1 << 28
    assert_equal(waiting, [1, 2, 3, 4])
