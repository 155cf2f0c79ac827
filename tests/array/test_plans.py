import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import plans
from baracuda_array._core.scope import current_scope
from baracuda_array._planning.op import all_algorithms
from tests.support import LARGE, assert_close, assert_equal, assert_identical, launches, noise, put, widen


def test_plans_are_cached_by_shape_dtype_and_layout(device, cold, monkeypatch):
    monkeypatch.setattr("baracuda_array._runtime.templates.PATIENCE", 9)
    x = put(noise((8, 8)))

    def misses(y):
        before = plans.cache_info()
        xp.evaluate(xp.sort(y) if device == xp.Device("cpu") else y + 1.5)  # The CPU's maps take no plan.
        after = plans.cache_info()
        assert after.hits + after.misses == before.hits + before.misses + 1
        return after.misses - before.misses

    others = x, x[:4], put(noise((8, 8), xp.float64)), x[:, ::2]
    assert [misses(y) for y in (*others, *others)] == [1] * 4 + [0] * 4
    assert plans.cache_info().size == 4
    plans.clear()
    assert plans.cache_info() == (0, 0, 0)


def test_select_runs_nothing_and_names_what_a_call_runs(device, cold):
    a = noise((LARGE, 4), xp.float16)
    x = put(a)
    with xp.profile() as profile:
        plan = plans.select(xp.sum, x, axis=0)
    assert not profile.launches
    assert not profile.compiles
    assert plan.precision == ("float32", xp.float32, True, False)
    assert plans.select(xp.add, x, 1).precision == ("float32", None, True, True)
    assert plan.sku == launches(lambda: xp.sum(x, axis=0))[0][0].sku
    assert_close(plan.run(put(-a)), -widen(a).sum(0), scale=1, dtype=xp.float16)


def test_select_takes_pending_arguments_scalars_and_expressions(device):
    a = noise((6, 6))
    x = put(a)
    assert_equal(plans.select(xp.subtract, 2.0, x + 1).run(x * 3), 2 - a * 3)
    assert_equal(plans.select(xp.subtract, x, x).run(x, x * 3), a - a * 3)
    assert_equal(plans.select(lambda p: (p[1:] * p[:-1]).T, x).run(x), (a[1:] * a[:-1]).T)
    assert_equal(plans.select(xp.concat, [x, x]).run(x, -x), np.concatenate([a, -a]))
    assert_close(plans.select(xp.var, x, axis=1).run(x), a.var(1), scale=1)
    assert_close(plans.select(xp.matmul, x, x.T).run(x, x.T), a @ a.T, scale=6)


def test_select_refuses_what_is_not_one_launch(device):
    x = put(noise((6, 6)))
    for function, words in (
        (lambda p: (p[None] + 1) @ p, "composite of 2"),
        (lambda p: p.T, "launches nothing"),
        (lambda p: p + float(p[0, 0]), "reads"),
        (lambda p: p.__iadd__(1), "writes"),
        (lambda p: p + x, "not among its arguments"),
    ):
        with pytest.raises(ValueError, match=words):
            plans.select(function, x)


def test_run_with_out_stream_and_workspace(device):
    a = noise((LARGE, 4))
    x, stream, wanted = put(a), xp.Stream(), widen(a).sum(0)
    plan = plans.select(xp.sum, x, axis=0)
    workspace = xp.empty(plan.workspace_size, dtype=xp.uint8)
    assert plan.run(x, stream=stream).stream == stream
    for out in (xp.zeros(4, dtype=xp.float32), xp.zeros(8, dtype=xp.float32)[::2], x[0]):
        before, earlier = np.array(out), out + 0
        assert plan.run(x, out=out, stream=stream, workspace=workspace) is out
        assert_close(out, wanted, scale=LARGE)
        assert_equal(earlier, before)


def test_run_refuses_other_arrays(gpu):
    x = put(noise((LARGE, 4)))
    plan = plans.select(xp.sum, x[1:], axis=0)
    assert plan.workspace_size > 0
    for args, options, error in (
        ((), {}, TypeError),
        ((x,), {}, ValueError),
        ((xp.astype(x[1:], xp.float64),), {}, ValueError),
        ((x[1:].to_device("cpu"),), {}, ValueError),
        ((x[1:],), {"out": xp.zeros(4)}, ValueError),
        ((x[1:],), {"stream": 0}, TypeError),
        ((x[1:],), {"workspace": xp.empty(1)}, ValueError),
        ((x[1:],), {"workspace": x}, ValueError),
        ((x[1:],), {"workspace": xp.empty(plan.workspace_size + 16, dtype=xp.uint8)[16:]}, ValueError),
    ):
        with pytest.raises(error, match=r"Plan\.run"):
            plan.run(*args, **options)


def test_forcing_a_backend_or_an_algorithm(gpu):
    x, i = put(noise((8, 8))), put(noise((8, 8), xp.int32))
    assert plans.select(xp.matmul, x[None], x).sku.startswith("matmul.cublaslt")
    with plans.prefer(backend="bespoke"):
        assert plans.select(xp.matmul, x, x).sku == "matmul.small_stacks"
    with plans.prefer(backend="cublas"):
        assert_equal(i + 1, np.asarray(i) + 1)
        with pytest.raises(ValueError, match="cublaslt declines, as it has no int32 products"):
            i @ i
    with plans.prefer(algorithm="tiled_map"):
        assert_equal(x + x.T, np.asarray(x) + np.asarray(x).T)
        with pytest.raises(ValueError, match="no large operand is transposed"):
            x + 1


def test_workspace_limit_tf32_and_autotune(gpu):
    a = noise((LARGE, 4))
    x, m = put(a), put(a[:512].reshape(-1, 32))
    with plans.prefer(max_workspace_bytes=0):
        assert plans.select(xp.sum, x, axis=0).workspace_size == plans.select(xp.matmul, x.T, x).workspace_size == 0
        assert_equal(xp.max(x, axis=0), a.max(0))
        with plans.prefer(tf32=True):
            assert plans.select(xp.matmul, m, m.T).precision.math == "tf32"
            assert plans.select(xp.sum, x).workspace_size == 0
    assert plans.select(xp.matmul, m, m.T).precision.math == "float32"
    with plans.prefer(autotune=True):
        assert_close(m @ m.T, widen(m) @ widen(m).T, scale=32)


def test_an_op_keeps_the_preferences_of_its_call(gpu):
    x = put(noise(LARGE))
    with plans.prefer(max_workspace_bytes=0):
        total = xp.sum(x * 2)
    assert [launch.sku.split(".")[0] for launch in launches(lambda: total + 1)[0]] == ["reduce", "map"]
    with plans.prefer(fuse=False):
        assert len(launches(lambda: xp.sum(x * 2 + 1))[0]) == 3


def test_deterministic_results_do_not_depend_on_what_is_looked_at(device):
    x = put(noise((300, 256)))

    def program(look):
        y = x * x[0] + 1
        look(y)
        mean = xp.mean(y, axis=1, keepdims=True)
        look(mean)
        return xp.sum(xp.sum((y - mean) ** 2, axis=0)[1:])

    with plans.prefer(deterministic=True):
        assert_identical(program(id), np.asarray(program(np.asarray)))


@pytest.mark.parametrize(
    "options", [{"backend": "cudn"}, {"algorithm": "x"}, {"tf32": "yes"}, {"max_workspace_bytes": -1}]
)
def test_bad_preferences(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))), plans.prefer(**options):
        pass


def test_what_a_traced_function_keeps_is_an_ordinary_array(device):
    x, kept = put(np.ones(4)), []

    def function(p):
        kept.append(x * 2)
        return p + 1

    plans.select(function, x)
    x[0] = 100
    assert_equal(kept[0], np.full(4, 2.0))
    with pytest.raises(ValueError, match="more than one plan can hold"):
        plans.select(lambda p: sum([p] * 2000), x)


def test_every_algorithm_can_be_asked_for():
    for algorithm in all_algorithms():
        with plans.prefer(algorithm=algorithm.name, backend=algorithm.provider):
            assert algorithm.is_forced(current_scope().preferences)


@pytest.mark.parametrize("op", ["dropout", "attention"])
def test_each_run_draws_afresh(gpu, op):
    def call(x, rng):
        if op == "dropout":
            return xp.nn.dropout(x, rng=rng)
        return xp.nn.scaled_dot_product_attention(x, x, x, dropout_p=0.5, rng=rng)

    x, (ours, twin) = put(noise((1, 1, 8, 8))), (xp.random.default_rng(3) for _ in range(2))
    plan = plans.select(call, x, ours)
    _, first, second = (np.asarray(call(x, twin)) for _ in range(3))
    assert (first != second).any()
    assert_equal(plan.run(x), first)
    assert_equal(plan.run(x, out=xp.empty_like(x)), second)
