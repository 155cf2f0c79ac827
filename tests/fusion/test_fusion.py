"""What fusion achieves: how many launches, and how many bytes they store."""

import numpy as np
import pytest
import scipy.special

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._fusion import materialize
from tests import samples
from tests.support import assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("gpu", "compiled")


def check(function, *hosts, count, extra_bytes=0):
    """`function` gives NumPy's results in `count` launches, and stores little but those results."""
    found, results = launches(function, xp, *map(put, hosts))
    results, wanted = (r if isinstance(r, tuple) else (r,) for r in (results, function(np, *map(widen, hosts))))
    for got, want in zip(results, wanted, strict=True):
        assert_close(got, want, ulps=64, scale=np.max(np.abs(want)))
    assert len(found) == count, [launch.reason for launch in found]
    assert (
        sum(launch.bytes_written for launch in found) <= sum(r.size * r.dtype.itemsize for r in results) + extra_bytes
    )
    return found


A, B = noise((300, 256)), noise((300, 256), seed=1)


def test_a_map_with_several_outputs():
    def adam(ns, weight, gradient):
        m = 0.9 * weight + 0.1 * gradient
        v = 0.001 * gradient * gradient + 1
        return weight - m / ns.sqrt(v), m, v

    (launch,) = check(adam, A, B, count=1)
    assert launch.bytes_read == A.nbytes + B.nbytes
    assert launch.sku.startswith("map.w4")


@pytest.mark.parametrize("shape", [(300, 256), (7, 1, 5), (6, 10, 4)])
def test_a_value_shares_a_kernel_with_a_map_of_its_transpose(shape):
    def weighted(ns, x, weights):
        gap = x - 0.5
        return gap, weights * gap.T

    host = noise(shape)
    (launch,) = check(weighted, host, noise(shape[:1], seed=1), count=1)
    assert launch.bytes_read < 2 * host.nbytes


def test_a_reduction_with_prologue_and_epilogue():
    check(lambda ns, a, b: ns.sum(a * b + 1, axis=-1), A, B, count=1)
    check(lambda ns, a, b: ns.sqrt(ns.mean((a - b) ** 2)), A, B, count=1, extra_bytes=4)


def test_a_costly_epilogue_leaves_the_loads_wide():
    x = put(A)
    (plain,), _ = launches(xp.mean, x)
    (costly,), result = launches(lambda x: xp.special.stdtr(9.0, xp.mean(x)), x)
    assert costly.sku == plain.sku
    assert_close(result, scipy.special.stdtr(9.0, np.mean(widen(A))), ulps=64)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_sibling_reductions_read_once(axis):
    (launch,) = check(
        lambda ns, a: (ns.min(a, axis=axis), ns.std(a, axis=axis), ns.argmax(a * a, axis=axis)),
        A,
        count=1,
        extra_bytes=1200,
    )
    assert launch.bytes_read == A.nbytes


def test_a_map_and_a_reduction_of_it():
    check(lambda ns, a, b: (new := a * 0.5 + b, ns.max(ns.abs(new - a))), A, B, count=1)


def softmax(ns, x, axis):
    shifted = ns.exp(x - ns.max(x, axis=axis, keepdims=True))
    return shifted / ns.sum(shifted, axis=axis, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300, 256), 1),
        ((7001, 10), 1),
        ((71, 1001), 1),
        ((3, 32768), 1),
        ((40, 21, 100), 1),
        ((200, 401), 0),
        ((9,), 0),
    ],
    ids=str,
)
def test_a_row_is_held_on_chip(shape, axis):
    a = noise(shape)
    (launch,) = check(lambda ns, x: softmax(ns, x, axis), a, count=1, extra_bytes=3 * a.nbytes // shape[axis])
    assert ".held." in launch.sku


def test_a_row_that_does_not_fit_stores_only_its_statistics():
    check(lambda ns, x: softmax(ns, x, 1), noise((2, 40000)), count=3, extra_bytes=16)


def test_reshapes_on_both_sides_of_a_row():
    def group_norm(ns, x, weight):
        groups = ns.reshape(x, (6, 4, -1))
        normal = (groups - ns.mean(groups, axis=-1, keepdims=True)) / ns.std(groups, axis=-1, keepdims=True)
        return ns.reshape(normal, x.shape) * weight[:, None, None]

    check(group_norm, noise((6, 12, 32, 32)), noise(12), count=1, extra_bytes=400)


def test_views_are_pushed_through_pending_values():
    check(lambda ns, a, b: (a * b).T[::-2, 5:] + ns.reshape(a + b[0], (256, 300))[:1, :1], A, B, count=1)
    check(lambda ns, a, b: ns.sum(ns.reshape(a * b[0], (-1,))), A, B, count=1)
    check(lambda ns, a: ns.tril(a, k=3) + ns.arange(256, dtype=ns.float32), A, count=1)


def test_rolls_and_concatenations_are_loads():
    (launch,) = check(lambda ns, a: ns.roll(a, 1, axis=0) + ns.roll(a, (-1, 1), axis=(0, 1)) - a, A, count=1)
    assert ".edged." in launch.sku
    check(lambda ns, a, b: ns.sum(ns.concat([a, b * 2], axis=1), axis=1), A, B, count=1)
    check(lambda ns, a, b: ns.sum(ns.concat([a[1:], b * 2]), axis=0), A, B, count=1)


def test_transposed_operands_go_through_tiles():
    (launch,) = check(lambda ns, a, b: a + b.T, A, B.reshape(256, 300), count=1)
    assert launch.sku.startswith("tiled_map")


def test_in_place_updates_fuse():
    def update(ns, a, b):
        a *= 2
        a += b
        a.T[...] = a.T * a.T
        return a

    check(update, A, B, count=1)


def test_a_small_write_is_done_in_place():
    x, y = put(A), put(B)
    with xp.profile() as profile:
        x[3] += y[3] * 2
    assert [launch.bytes_written for launch in profile.launches] == [A[3].nbytes]


def test_a_stencil_takes_one_launch_a_step(cold):
    def heat(ns, start):
        u = start * 1
        for _ in range(30):
            u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        return u

    with xp.profile() as profile:
        check(heat, A, count=30, extra_bytes=29 * A.nbytes)
    assert len(profile.compiles) <= 2


def test_nbody_never_stores_its_pairs():
    def nbody(ns, position):
        offset = position[:, None, :] - position[None, :, :]
        return ns.sum(offset * (ns.sum(offset * offset, axis=-1, keepdims=True) + 0.01) ** -1.5, axis=1)

    check(nbody, noise((300, 3)), count=1)


def test_nearest_centre_stores_distances_and_not_differences():
    def nearest(ns, points, centres):
        distance = ns.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
        return ns.argmin(distance, axis=1), ns.mean(distance)

    check(nearest, noise((500, 16)), noise((32, 16), seed=1), count=3, extra_bytes=500 * 32 * 4 + 4)


def test_a_named_broadcast_stays_a_recipe_however_often_it_is_used():
    x = put(noise(300))
    pairs = x[:, None] - x
    for function in (xp.sum, xp.max, xp.min):
        assert [launch.bytes_written for launch in launches(function, pairs)[0]] == [4]


def test_a_named_temporary_is_stored_when_demanded_again_or_costly():
    x, y = put(A), put(B)
    cheap, costly = x * y, xp.sin(x) * xp.log(xp.abs(y)) + xp.tan(x)
    written = [
        sum(launch.bytes_written for launch in launches(xp.sum, t)[0]) for t in (cheap, cheap, cheap, costly, costly)
    ]
    assert written == [4, A.nbytes + 4, 4, A.nbytes + 4, 4]


def test_costly_work_is_not_redone_under_a_broadcast():
    found = check(lambda ns, a, b: a * ns.sin(ns.exp(b[0])), A, B, count=2, extra_bytes=1024)
    assert "broadcast" in found[0].reason


def test_probing_one_element_computes_one_element():
    y = xp.exp(put(A)) * put(B[0])
    with xp.profile() as profile:
        assert bool(xp.any(xp.reshape(y, (-1,))[0]))
        assert float(y[5, 7, ...]) == pytest.approx(np.exp(A[5, 7]) * B[0, 7], rel=1e-5)
    assert all(launch.bytes_read <= 8 for launch in profile.launches)


def test_evaluate_and_synchronize_launch_what_they_say():
    x = put(A)
    xp.synchronize()
    wanted, other = x + 1, x + 2
    with xp.profile() as profile:
        xp.evaluate()
        x + 3
        assert not profile.launches
        xp.evaluate(wanted, wanted[0], x)
        assert len(profile.launches) == 1
        xp.synchronize()
        assert len(profile.launches) == 2
        assert_equal(other, A + 2)
    assert len(profile.launches) == 2
    assert [entry.nbytes for entry in profile.host_copies] == [A.nbytes]


def test_a_profile_shows_plans_reasons_and_source(cold):
    x = put(A)
    with xp.profile() as profile:
        xp.evaluate(xp.sum(xp.tanh(x), axis=0))
    (launch,), (compiled,) = profile.launches, profile.compiles
    assert launch.ops == ("tanh", "sum")
    assert launch.seconds > 0
    assert "tanh(" in launch.source
    assert compiled.source == launch.source
    assert all(text in str(profile) for text in (launch.sku, "its value was needed", "compiles: 1"))


def test_64_bit_offsets_at_small_sizes(cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    found = check(lambda ns, a, b: ns.roll(a, 1, axis=1)[::-1] + b[0], A, B, count=1)
    found += check(lambda ns, a, b: a + b.T, A, B.reshape(256, 300), count=1)
    found += check(lambda ns, a: ns.argmax(a[:, 1:]), A, count=1)
    found += check(lambda ns, a: ns.var(a, axis=0), A, count=1, extra_bytes=1024)
    found += check(lambda ns, a: softmax(ns, a, 1), A, count=1, extra_bytes=2400)
    found += check(lambda ns, a: a @ a.mT, noise((2, 5, 9), xp.int32), count=1)
    assert all("typedef i64 index_t" in launch.source for launch in found)


def test_a_temporary_that_is_as_cheap_to_redo_as_to_load_is_stored_only_after_many_demands():
    centred = put(noise(materialize.LARGE)) - 1
    stored = [launches(xp.sum, centred)[0][0].bytes_written > 4 for _ in range(10)]
    assert stored == [False] * 8 + [True, False]


SAMPLES = {
    "map": samples.Call("map", lambda x: x[:, ::-1] + x, (samples.BYTES,)),
    "transpose": samples.Call("tiled_map", lambda x: xp.reshape(x.mT, (len(x), 960)), (samples.BYTES,)),
    "sums": samples.Call("reduce", lambda x: (xp.argmax(x, axis=2), xp.sum(x, axis=0)), (samples.BYTES,)),
}
LONG_SAMPLES = {
    "long_flip": samples.Call("map", samples.flat(lambda x: xp.flip(x) + x), (samples.BYTES,)),
    "long_sum": samples.Call("reduce", samples.flat(xp.sum), (samples.BYTES,)),
    "long_dot": samples.Call("reduce", samples.flat(lambda x: x @ x), (samples.ROWS,)),
}
