"""Many independent groups that run one program share a launch."""

import gc
import weakref

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._runtime import pending, tables
from tests.emulator.dry_device import dry_device
from tests.support import (
    assert_close,
    assert_equal,
    assert_identical,
    caches,
    launches,
    noise,
    put,
    set_cost_unit,
    widen,
)

#: On both sides of a pack, of a block of a map and of a block of a sum.
SHAPES = [(2,), (3, 1), (1023,), (4, 256), (5, 5, 41), (16384,), (16385,), (70, 1001)]
#: Those of SmolLM2-135M.
LAYER = [(576,), (576, 576), (192, 576), (192, 576), (576, 576), (576,), (1536, 576), (1536, 576), (576, 1536)]
MODEL = [(49152, 576), (576,), *LAYER * 30]


def noises(shapes, dtype=xp.float32, seed=0):
    return [noise(shape, dtype, seed + n) for n, shape in enumerate(shapes)]


def skus(ran):
    return [launch.sku.split(".w")[0] for launch in ran]


def adam_in_place(ns, state, gradients):
    for p, m, v, g in zip(*state, gradients, strict=True):
        m *= 0.5
        m += g
        v *= 0.75
        v += g * g
        p -= 0.125 * m / (ns.sqrt(v) + 0.25)


def adam_by_state(ns, state, gradients):
    state[1] = xp.tree.map(lambda m, g: m * 0.5 + g, state[1], gradients)
    state[2] = xp.tree.map(lambda v, g: v * 0.75 + g * g, state[2], gradients)
    state[0] = xp.tree.map(lambda p, m, v: p - 0.125 * m / (ns.sqrt(v) + 0.25), *state)


def norm_by_sum(arrays):
    return xp.sqrt(sum(xp.sum(x * x) for x in arrays))


def norm_by_stack(arrays):
    return xp.linalg.vector_norm(xp.stack([xp.linalg.vector_norm(x) for x in arrays]))


@pytest.mark.parametrize(("update", "dtype"), [(adam_in_place, xp.float32), (adam_by_state, xp.float16)])
def test_updates_have_the_bits_of_numpy(gpu, update, dtype):
    wanted = [[abs(a) for a in noises(SHAPES, dtype, seed)] for seed in range(3)]
    state, gradients = xp.tree.map(put, wanted), noises(SHAPES, dtype, 3)
    stored = xp.tree.map(put, gradients)
    for _ in range(2):
        update(np, wanted, gradients)
        ran, _ = launches(lambda: update(xp, state, stored) or tuple(xp.tree.leaves(state)))
        assert skus(ran) == ["map.table"]
        assert (ran[0].bytes_read, ran[0].bytes_written) == tuple(n * sum(g.nbytes for g in gradients) for n in (4, 3))
    xp.tree.map(assert_identical, state, wanted)


def test_each_entry_has_its_own_scalars_and_there_can_be_several_tables(gpu):
    arrays = noises([(n % 7 + 2,) for n in range(300)])
    ran, got = launches(lambda stored: tuple(x * n for n, x in enumerate(stored)), [put(a) for a in arrays])
    assert skus(ran) == ["map.table"] * 3
    for n, (x, a) in enumerate(zip(got, arrays, strict=True)):
        assert_identical(x, a * n)


def test_only_arrays_that_lie_alike_in_memory_join(gpu):
    first, second = noises([(150, 150)] * 5), noises([(150, 150)] * 5, seed=5)
    views = [(np.s_[...], np.s_[...])] * 4 + [(np.s_[::-1], np.s_[...]), (np.s_[...], np.s_[0])]

    def program(first, second):
        results = [first[n % 5][i].T - second[n % 5][j].T for n, (i, j) in enumerate(views[:4])]
        results += [first[4][i] - second[4][j] for i, j in views[4:]]
        return (*results, first[4].T - second[4])

    ran, got = launches(program, *xp.tree.map(put, (first, second)))
    assert [launch.reason for launch in ran if ".table" in launch.sku] == ["4 alike were needed"]
    xp.tree.map(assert_identical, got, program(first, second))


@pytest.mark.parametrize(("norm", "count"), [(norm_by_sum, 4), (norm_by_stack, 5)])
def test_clipping_by_the_global_norm(gpu, norm, count):
    arrays = noises(SHAPES * 4)

    def clip(stored):
        total = norm(stored)
        return total, *[x * (1 / total) for x in stored]

    ran, (total, *got) = launches(clip, [put(a) for a in arrays])
    assert skus(ran)[0] == "reduce.table" and skus(ran)[-1] == "map.table" and len(ran) == count
    assert_close(total, np.sqrt(sum(np.sum(widen(a) ** 2) for a in arrays)))
    for x, a in zip(got, arrays, strict=True):
        assert_identical(x, a * (1 / np.float32(total.item())))


def test_a_sum_has_the_same_bits_in_any_table(gpu):
    stored = [put(a) for a in noises(SHAPES)]
    ran, together = launches(lambda: tuple(xp.sum(x * x) for x in stored))
    _, fewer = launches(lambda: tuple(xp.sum(x * x) for x in stored[:2:-1]))
    _, short = launches(lambda: tuple(xp.sum(x * x) for x in stored[:6]))
    assert skus(ran) == ["reduce.table"]
    assert [x.item() for x in (*short[:3], *fewer[::-1])] == [x.item() for x in together]
    for got, a in zip(together, noises(SHAPES), strict=True):
        assert_close(got, np.sum(widen(a) ** 2))


def test_many_pieces_are_joined_at_once(gpu):
    arrays = noises([(4 * n,) for n in range(1, 41)])
    pieces = [put(a) for a in arrays]
    ran, joined = launches(xp.concat, pieces)
    assert skus(ran) == ["map.table"]
    assert_equal(joined, np.concat(arrays))
    pieces[7] = pieces[7][put(np.full(32, 99))]
    xp.evaluate(pieces[7])
    with pytest.raises(IndexError):
        xp.concat(pieces)[0].item()


def test_a_table_that_fails_loses_nothing(gpu, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    arrays = noises(SHAPES)
    monkeypatch.setattr(xp._runtime.dispatch, "_profile", fail)
    results = [put(a) * 3 for a in arrays]
    with xp.profile(), pytest.raises(MemoryError):
        xp.evaluate(*results)
    xp.evaluate(*results)
    xp.tree.map(assert_identical, results, [a * 3 for a in arrays])


@pytest.mark.parametrize("dtype", [xp.int8, xp.bfloat16, xp.float32, xp.float64, xp.complex128], ids=str)
@pytest.mark.parametrize("start", [0, 1])
def test_dtypes_alignments_and_reductions(real_gpu, dtype, start):
    arrays = noises([(n + start,) for n in (2, 17, 4096, 4099, 65537, 5_000_001)], dtype)
    stored, arrays = [put(a)[start:] for a in arrays], [a[start:] for a in arrays]
    for function in (lambda ns, x: x + x + 1, lambda ns, x: ns.max(ns.real(x) + 1), lambda ns, x: ns.any(x == 3)):
        got = [function(xp, x) for x in stored]
        xp.evaluate(*got)
        for x, a in zip(got, arrays, strict=True):
            assert_equal(x, function(np, a), x.dtype)
    means = [xp.mean(xp.abs(x)) for x in stored]
    xp.evaluate(*means)
    for x, a in zip(means, arrays, strict=True):
        assert_close(x, np.mean(abs(widen(a))), 8)


@pytest.fixture
def dry(monkeypatch):
    """An H100 that runs nothing, as the default device."""
    with dry_device(monkeypatch) as backend:
        yield backend
        gc.collect()


def empties(shapes):
    return [xp.empty(shape, dtype=xp.float32) for shape in shapes]


@pytest.mark.parametrize("evaluates", [True, False])
@pytest.mark.parametrize("update", [adam_in_place, adam_by_state])
@pytest.mark.parametrize(("norm", "most"), [(None, 9), (norm_by_sum, 20), (norm_by_stack, 15)])
def test_a_model_is_updated_in_a_few_launches_and_little_memory(dry, norm, most, update, evaluates):
    state, gradients = [empties(MODEL) for _ in range(3)], empties(MODEL)
    nbytes, start = sum(g.nbytes for g in gradients), xp.memory_info().in_use
    with xp.profile() as profile:
        scale = norm and xp.minimum(1 / norm(gradients), 1.0)
        update(xp, state, [g * scale for g in gradients] if norm else gradients)
        if evaluates:
            xp.evaluate(*xp.tree.leaves(state))
        else:
            state[0][1][0].item()
        assert len(pending.live_recipes()) <= 1
    assert len(profile.launches) <= most + (not evaluates)
    assert sum(launch.bytes_read + launch.bytes_written for launch in profile.launches) < (7.01 + bool(norm)) * nbytes
    assert xp.memory_info().peak - start < 3.01 * gradients[0].nbytes


def test_updates_that_hold_much_of_the_memory_still_wait_for_each_other(dry, monkeypatch):
    set_cost_unit(monkeypatch, xp.Device(dry.name), 1 << 20)
    state, gradients = [empties(MODEL[1:]) for _ in range(3)], empties(MODEL[1:])
    start = xp.memory_info().in_use
    ran, _ = launches(lambda: adam_by_state(xp, state, gradients) or tuple(xp.tree.leaves(state)))
    assert sum(launch.bytes_read for launch in ran) == 4 * sum(g.nbytes for g in gradients)
    assert xp.memory_info().peak - start <= 17 << 20


@pytest.mark.parametrize("preferences", [{"deterministic": True}, {"max_workspace_bytes": 0}], ids=str)
def test_sums_stay_apart_where_the_preferences_ask(dry, preferences):
    with xp.plans.prefer(**preferences):
        ran, _ = launches(lambda: tuple(map(xp.sum, empties(SHAPES))))
    assert len(ran) == len(SHAPES)


def test_a_few_small_maps_compile_no_table_until_they_recur(dry):
    counts = [len(launches(lambda: tuple(-x for x in empties(SHAPES[:5])))[0]) for _ in range(6)]
    assert counts == [5, 5, 5, 1, 1, 1]


def test_the_recipes_that_wait_are_bounded(dry):
    inputs = empties([(8,)] * 100)
    results = [inputs[n % 100] * n for n in range(20_000)]
    assert len(pending.live_recipes()) <= 8192 < len(results)
    for n in range(300):
        # Each of these writes looks through them all.
        reader = results[0] * 2
        results[0][n % 8] = 1
    assert len(pending.live_recipes()) <= 2 * pending.MAX_WAITING and reader.shape == (8,)


def test_a_crowd_in_a_cycle_is_freed(dry):
    start, cycle = xp.memory_info().in_use, [x * 2 + 1 for x in empties([(8,)] * 1000)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert xp.memory_info().in_use == start and not pending.live_recipes()


def test_a_users_op_that_holds_the_end_of_a_long_formula_is_freed(gpu):
    def make():
        y = xp.ElementwiseOp("same", "x", cuda="x", numpy=lambda x: kept and x)(put(noise(64)))
        crowd = [y + n for n in range(400)]
        y = crowd[-1] + 1
        kept = [y]
        return weakref.ref(y._storage)

    storage = make()
    xp.plans.clear()
    for cache in caches():
        cache.clear()
    gc.collect()
    assert storage() is None


def test_more_lengths_than_the_cache_holds(dry, monkeypatch):
    monkeypatch.setattr(tables.entries, "capacity", 512)
    monkeypatch.setattr(tables.entries, "most", 0)
    ran, _ = launches(lambda: tuple(x * 2 for x in empties(range(2, 1302))))
    assert set(skus(ran)) == {"map.table"} and len(ran) < 15


@pytest.mark.parametrize("length", [1 << 16, 1 << 20])
def test_many_small_results_do_not_hoard_their_operands(dry, monkeypatch, length):
    set_cost_unit(monkeypatch, xp.Device(dry.name), 1 << 20 if length > 1 << 16 else 1 << 19)
    start = xp.memory_info().in_use
    results = [xp.max(xp.empty(length, dtype=xp.float32)) for _ in range(2000)]
    assert xp.memory_info().peak - start < 3 * 128 * dry.cost_unit and len(results) == 2000
