"""An op is one record: these tests declare a new one, which nothing else in the package knows of."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import plans
from baracuda_array._array.bind import bind
from baracuda_array._array.tape import save_for_backward
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._backends.cuda.runtime.driver import Geometry
from baracuda_array._backends.cuda.runtime.memory import _EventTimer
from baracuda_array._planning import op as records
from baracuda_array._planning.op import KernelCall, Op, Vjp
from baracuda_array._planning.operands import in_order, read, scalar, written
from baracuda_array._planning.plan import Algorithm, Declined, Plan, Precision
from tests import samples
from tests.gradients import check_gradients
from tests.support import assert_close, assert_equal, launches, noise, put

SOURCE = """
extern "C" __global__ void __launch_bounds__(32) powers(const Args a) {
  const index_t i = blockIdx.x * 32 + threadIdx.x;
  if (i >= a.count) return;
  a.square[i] = a.gain * a.x[i] * a.x[i];
  a.cube[i] = a.square[i] * a.x[i];
#if TOTAL
  a.total[i] += a.x[i];
#endif
}
"""
MOST = 100


class Powers(NamedTuple):
    dtype: object
    count: int
    total: bool

    @property
    def operands(self):
        t = self.dtype
        return in_order(cube=written(t), gain=scalar(t), total=written(t, self.total), x=read(t), square=written(t))

    def traffic(self):
        return self.count * self.dtype.itemsize, 2 * self.count * self.dtype.itemsize


def build(driver, problem, preferences):
    if problem.count > MOST:
        raise Declined("it is too long")
    arguments = kernel.Arguments.of(problem.operands)
    arguments.index("count", problem.count)
    head = f'#include "types.cuh"\n#define TOTAL {int(problem.total)}\ntypedef i32 index_t;\n'
    source, geometry = head + arguments.declaration() + SOURCE, Geometry("powers", (-(-problem.count // 32), 1), 32)
    precision = Precision(problem.dtype.name, None, True, True)
    return Plan("powers", precision, lambda: kernel.executable(driver, "powers", source, arguments, [geometry]))


def describe(x, total):
    dense = x.layout.compact()
    return KernelCall(Powers(dense.dtype, dense.size, total is not None), (dense, dense), {"x": dense})


def composite(x, total, *, gain):
    if total is not None:
        total += x
    return gain * x * x, gain * x * x * x


def rule(wanted, results, x, total, *, gain):
    x = save_for_backward(x)
    return lambda g, h: [(0 if g is None else 2 * gain * x * g) + (0 if h is None else 3 * gain * x * x * h)]


@pytest.fixture
def powers(monkeypatch):
    monkeypatch.setattr(records, "ops", list(records.ops))
    return Op(
        "powers", [Algorithm("toy", "bespoke", build, "A thread for each element.")], describe, inputs=("x", "total"),
        results=("square", "cube"), scalars=("gain",), mutates=("total",), composite=composite,
        vjp=Vjp(rule, differentiable=2),
    )  # fmt: skip


def skus(launched):
    return [launch.sku for launch in launched]


def test_several_results_come_from_one_launch(powers, gpu):
    a = noise(70, xp.float64)
    launched, (square, cube) = launches(lambda x: tuple(bind(powers, x, None, gain=2.0)), put(a))
    assert skus(launched) == ["powers"]
    assert_close(square, 2 * a**2)
    assert_close(cube, 2 * a**3)


def test_a_scalar_needs_no_other_plan_and_an_input_is_given_its_layout(powers, gpu):
    a = noise(70, xp.float64)
    x = put(a)[::-2]
    bind(powers, x, None, gain=2.0)
    misses = plans.cache_info().misses
    assert_close(bind(powers, x, None, gain=3.0)[0], 3 * a[::-2] ** 2)
    assert plans.cache_info().misses == misses


@pytest.mark.parametrize("length", [MOST, MOST + 1])
def test_a_declared_write_comes_after_its_readers(powers, length, device):
    a = noise(length, xp.float64)
    total = put(np.ones(length))
    before = total * 2
    bind(powers, put(a), total, gain=1.0)
    assert_equal(before, np.full(length, 2.0))
    assert_close(total, 1 + a)


def test_the_composite_runs_where_no_algorithm_does_unless_one_is_forced(powers, gpu):
    long, short = put(noise(MOST + 1)), put(noise(5))
    assert "powers" not in skus(launches(lambda: bind(powers, long, None, gain=1.0))[0])
    with plans.prefer(backend="composite"):
        assert "powers" not in skus(launches(lambda: bind(powers, short, None, gain=1.0))[0])
    with plans.prefer(algorithm="toy"), pytest.raises(ValueError, match=r"powers: no algorithm.*too long"):
        bind(powers, long, None, gain=1.0)


@pytest.mark.parametrize("has_rule", [True, False])
@pytest.mark.parametrize("used", [slice(None), slice(1), slice(1, None)], ids=["both", "first", "second"])
def test_derivatives_of_two_orders(powers, has_rule, used, device):
    op = powers if has_rule else dataclasses.replace(powers, vjp=None)
    check_gradients(lambda x: xp.concat(bind(op, x, None, gain=0.5)[used]), noise(6, xp.float64))


def test_a_rule_keeps_the_kernel_under_a_tape(powers, gpu):
    gradient = xp.grad(lambda x: xp.sum(bind(powers, x, None, gain=1.0)[1]))
    assert "powers" in skus(launches(gradient, put(noise(6)))[0])


def test_a_primitive_without_a_rule_refuses_a_gradient(powers, gpu):
    op = dataclasses.replace(powers, composite=None, vjp=None)
    with pytest.raises(NotImplementedError, match="powers: it has no derivative"):
        xp.grad(lambda x: xp.sum(bind(op, x, None, gain=1.0)[1]))(put(noise(6)))


def test_an_error_on_the_device_reaches_every_result_and_write(powers, gpu):
    total = put(np.zeros(2, np.float32))
    results = bind(powers, put(noise(4))[put([0, 9])], total, gain=1.0)
    for x in (*results, total):
        with pytest.raises(IndexError, match="index 9"):
            x.tolist()


def test_every_launch_goes_through_dispatch(emulated, monkeypatch, request):
    """So a profile, which `dispatch` feeds, has every kernel launched inside one of its timers."""
    driver, strays, timing = emulated._backend.driver, [], []
    timed, launch = _EventTimer.__init__, driver.launch_packed
    monkeypatch.setattr(_EventTimer, "__init__", lambda *given: (timing.append(1), timed(*given), timing.pop())[1])
    monkeypatch.setattr(driver, "launch_packed", lambda *given: strays.append(not timing) or launch(*given))
    xp.synchronize()
    strays.clear()
    request.addfinalizer((stack := contextlib.ExitStack()).close)
    stack.enter_context(xp.profile())
    x, calls = put(noise(8)), samples.collect("SAMPLES")
    for name in ("scatter", "scatter_add", "qr", "max_pool"):
        samples.results_of(calls[name], [put(a) for a in calls[name].samples])
    x[3] = 1
    plans.select(xp.exp, x).run(x)
    xp.Kernel("__global__ void clear(float* x) { x[0] = 0; }", "clear")(x, grid=1, block=1)
    for _ in range(100):
        xp.evaluate(x + 1)
    assert len(strays) > 100
    assert not any(strays)
