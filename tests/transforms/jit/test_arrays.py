"""What a replay reads, writes and returns."""

import functools
import gc
import threading

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax, nn
from baracuda_array._runtime import arena, player
from baracuda_array._transforms.jit import function

from ...support import assert_equal, noise, put
from .replays import assert_captures, assert_same, check, counted, replay_of


def seeds(make, count=3):
    return [functools.partial(make, seed) for seed in range(count)]


def vector(seed, n=8):
    return put(noise((n,), np.int8, seed), xp.float32)


def stages(x, count=4):
    """A launch for each stage."""
    for _ in range(count):
        xp.evaluate(x := x + 1)
    return x


def test_results_belong_to_the_caller(device):
    check(
        lambda x, y: {"sum": stages(x) + y, "parts": (x[::2], y, None, "text")},
        seeds(lambda s: (vector(s), vector(s + 9)), 12),
    )


def test_a_replay_is_one_launch_of_a_profile(gpu):
    f, x = xp.jit(stages), vector(0)
    f(x)
    assert replay_of(f, x) == "a replay of 4 launches, 4 of them in graphs"
    assert replay_of(f, vector(1)) == "a replay of 4 launches, 4 of them in graphs"


def test_a_large_array_that_moves_is_not_copied_and_can_settle(gpu, monkeypatch):
    monkeypatch.setattr(player, "MOST_STAGED", 0)
    f, (x, y) = xp.jit(lambda x: stages(x, 6)), (vector(0), vector(1))
    f(x)
    assert replay_of(f, x).endswith("5 of them in graphs")
    assert replay_of(f, y).endswith("4 of them in graphs")
    results = [f(y) for _ in range(player.REVIEW)]
    assert replay_of(f, y).endswith("5 of them in graphs")
    assert_equal(results[-1], np.asarray(y) + 6)
    assert_equal(f(x), np.asarray(x) + 6)


def part(x, y):
    x[1:3] = stages(y[:2])


def whole(x, y):
    x += stages(y)
    return x


def part_then_whole(x, y):
    x[0] = 5
    xp.evaluate(x)
    x += y


def through_an_alias(x, y):
    kept = lax.stop_gradient(x.at[0].set(1))
    x[...] = y
    return kept, lax.fori_loop(0, 0, max, y)


@pytest.mark.parametrize("f", [part, whole, part_then_whole, through_an_alias])
@pytest.mark.parametrize("staged", [0, 1 << 20])
def test_writes_to_arguments_happen_at_each_call(device, f, staged, monkeypatch):
    monkeypatch.setattr(player, "MOST_STAGED", staged)
    check(f, seeds(lambda s: (vector(s), vector(s + 9))))


def test_a_write_spares_recipes_and_aliases_of_its_target(device):
    f, x, y = xp.jit(part), vector(0), vector(1)
    for seed in range(3):
        x[...] = vector(seed)
        xp.evaluate(x)
        recipe, alias = x + 1, lax.fori_loop(0, 0, max, x)
        f(x, y)
        assert_equal(recipe, np.asarray(vector(seed)) + 1)
        assert_equal(alias, np.asarray(vector(seed)))
        assert_equal(x[1:3], np.asarray(y)[:2] + 4)


def test_arguments_that_share_memory(device):
    def pairs(offsets):
        x = vector(0, 32)
        return x, *[x[start : start + 8] for start in offsets]

    def f(x, a, b):
        a += 1
        return b + 1

    check(f, [functools.partial(pairs, offsets) for offsets in [(0, 0), (0, 4), (0, 8), (0, 4)]], captures=3)


@pytest.mark.parametrize("writes", [False, True])
def test_a_view_can_move_through_its_array(device, writes):
    def f(rows):
        if writes:
            rows[1:3] = 7
        return stages(rows), rows[2:]

    jitted, runs = counted(f)
    ours, theirs = vector(0, 64), vector(0, 64)
    for start in range(0, 64, 8):
        got, wanted = jitted(ours[start : start + 8]), f(theirs[start : start + 8])
        got[1][0] = wanted[1][0] = start
        assert_same((got, ours), (wanted, theirs))
    assert_captures(runs, 1)


def test_elements_of_an_array_as_arguments(device):
    x, f = vector(0), xp.jit(lambda a, b: a + b)
    assert [float(f(x[i], x[0])) for i in range(4)] == [float(x[i] + x[0]) for i in range(4)]


def test_an_index_can_repeat_in_a_later_call(device):
    def f(x, index, values):
        x[index] = values

    indices = [lambda: xp.arange(8), lambda: xp.zeros(8, dtype=xp.int64)]
    check(f, [lambda index=index: (vector(0), index(), vector(1)) for index in indices])


def test_host_data_inside_and_as_an_argument(device):
    def f(x):
        table = xp.asarray([1.0, 2.0, 3.0], dtype=xp.float32)
        table[0] = x[0]
        return table

    jitted, runs = counted(f)
    for seed in range(3):
        host = noise((8,), np.float32, seed)
        result = jitted(host)
        assert_equal(result, [host[0], 2, 3], xp.float32)
        result[...] = 0
    assert_captures(runs, 1)
    with pytest.raises(ValueError, match="read-only"):
        xp.jit(whole)(host, vector(0))


def test_exported_memory_is_written_in_place(device):
    f, x, y = xp.jit(whole), vector(0), vector(1)
    other = xp.from_dlpack(x)
    for calls in range(1, 4):
        f(x, y)
        assert_equal(other, np.asarray(vector(0)) + calls * (np.asarray(y) + 4))


def test_imported_arrays_that_overlap(device):
    def make(start):
        x = vector(0, 32)
        return xp.from_dlpack(x[:8]), xp.from_dlpack(x[start : start + 8])

    check(whole, [functools.partial(make, start) for start in (16, 4, 16, 0)], captures=3)


def test_masks_that_need_no_count(device):
    def f(x):
        mask = x > 0
        x[mask] = x[mask] + 1
        return xp.sum(x[mask])

    check(f, seeds(lambda s: (vector(s),)))


def test_vendor_calls(device):
    def f(a, b):
        product = a @ a.T + 40 * xp.eye(20, dtype=xp.float32)
        return xp.fft.rfft(product), xp.linalg.solve(product, b), xp.linalg.cholesky(product)

    check(f, seeds(lambda s: (put(noise((20, 20), np.float32, s)), vector(s, 20))), exact=False)


def test_a_users_kernel(gpu):
    kernel = xp.Kernel("__global__ void add(float* x, float a) { x[threadIdx.x] += a; }", "add")

    def f(x, a):
        for _ in range(3):
            kernel(x, 1.0, grid=1, block=8)
        kernel(x, a, grid=1, block=8)

    check(f, seeds(lambda s: (vector(s), s + 0.5)))


def test_a_bad_index_raises_in_its_own_call(gpu):
    f, x = xp.jit(lambda x, index: stages(stages(x)[index])), vector(0)
    results = [f(x, xp.asarray([0, index])) for index in (1, 2, 8, 3)]
    with pytest.raises(IndexError, match="index 8"):
        results[2].tolist()
    for result, index in [(results[1], 2), (results[3], 3)]:
        assert_equal(result, np.asarray(x)[[0, index]] + 8)
    with pytest.raises(IndexError, match="index 8"):
        f(x, xp.astype(results[2] * 0, xp.int64)).tolist()


def test_a_singular_matrix_raises(device):
    f = xp.jit(xp.linalg.inv)
    for scale in (1.0, 0.0, 2.0):
        if scale:
            assert_equal(f(xp.eye(3) * scale), np.eye(3) / scale)
        else:
            with pytest.raises(np.linalg.LinAlgError, match="singular"):
                f(xp.eye(3) * scale).tolist()


def loss(w, x):
    return xp.sum((w * x + 1) * x * w)


NESTED = {
    "grad inside": lambda jit: jit(xp.value_and_grad(loss)),
    "grad around": lambda jit: xp.grad(jit(loss)),
    "vmap inside": lambda jit: jit(xp.vmap(xp.grad(loss))),
    "vmap around": lambda jit: xp.vmap(jit(loss)),
    "jvp inside": lambda jit: jit(lambda w, x: xp.jvp(loss, (w, x), (x, w))),
    "checkpoint inside": lambda jit: jit(xp.grad(xp.checkpoint(loss))),
    "jit inside": lambda jit: jit(lambda w, x: jit(loss)(w, x) + 1),
}


@pytest.mark.parametrize("name", NESTED)
def test_with_other_transforms(device, name):
    ours, theirs = NESTED[name](xp.jit), NESTED[name](lambda f: f)
    for seed in range(3):
        assert_same(ours(vector(seed), vector(9)), theirs(vector(seed), vector(9)))


def test_an_older_pullback_keeps_what_it_saved(device):
    w, x = vector(0), vector(1)
    xp.evaluate(w, x)
    _, pullback = xp.vjp(lambda w: w * x, w)
    f = xp.jit(pullback)
    for seed in range(3):
        assert_same(f(vector(seed)), pullback(vector(seed)))
        x += 1


def test_random_draws_are_those_of_eager_calls(device):
    def noisy(rng, x):
        return xp.grad(lambda x: xp.sum(nn.dropout(x, 0.5, rng=rng)))(stages(x)), xp.random.rand(8)

    results = []
    for wrap in (xp.jit, lambda f: f):
        f, rng = wrap(noisy), xp.random.default_rng(0)
        for seed in (1, 2):
            xp.random.seed(seed)
            results.append([(f(rng, vector(0)), rng.random(8)) for _ in range(2)])
    assert_same(results[:2], results[2:])
    assert not xp.all(results[0][0][0][1] == results[0][1][0][1])
    check(lambda: xp.random.default_rng(3).random(8), [tuple] * 3)


def test_streams_and_threads(gpu):
    f, results = xp.jit(whole), {}

    def work(seed):
        with xp.Stream() if seed % 2 else xp.plans.prefer():
            x = vector(seed)
            results[seed] = [f(x, y) + 0 for _ in range(4)][-1]

    y = vector(9)
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for seed in range(4):
        assert_equal(results[seed], np.asarray(vector(seed)) + 4 * (np.asarray(y) + 4))


def in_use():
    xp.synchronize()
    gc.collect()
    return xp.memory_info().in_use


def test_memory_is_shared_bounded_and_given_back(gpu, monkeypatch):
    monkeypatch.setattr(function, "MOST_CAPTURES", 3)
    monkeypatch.setattr(player, "MOST_STAGED", 0)
    x = xp.ones(1 << 14, dtype=xp.float32)
    xp.free_cached_memory()
    before, (f, runs) = in_use(), counted(lambda x, count: stages(x, count))
    for count in (20, 20, 21, 21, 22, 22, 23, 23, 21):
        assert float(f(x, count)[0]) == count + 1
    assert len(runs) == 4
    assert in_use() - before <= 2 * x.nbytes
    f(x, 20)
    assert len(runs) == 5
    xp.free_cached_memory()
    assert in_use() == before
    assert float(f(x, 21)[0]) == 22
    del f
    assert in_use() == before


def test_temporaries_that_are_alive_together_do_not_overlap():
    rng = np.random.default_rng(0)
    firsts = rng.integers(100, size=300)
    lives = list(
        zip(
            firsts.tolist(),
            (firsts + rng.integers(9, size=300)).tolist(),
            rng.integers(1, 9000, 300).tolist(),
            strict=True,
        )
    )
    offsets, total = arena.lay_out(lives)
    most = 0
    for launch in range(110):
        spans = sorted(
            (at, at + n) for at, (first, last, n) in zip(offsets, lives, strict=True) if first <= launch <= last
        )
        edges = [0, *np.ravel(spans), total]
        assert edges == sorted(edges)
        most = max(most, sum(end - start for start, end in spans))
    assert total <= 1.5 * most
