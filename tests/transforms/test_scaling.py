"""Gradients whose kernels and memory must not grow with a loop's steps or a window's length."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._transforms import cotangents
from tests.gradients import check_against_cpu, check_gradients
from tests.support import assert_close, noise, put, set_cost_unit

windows = xp.lib.stride_tricks.sliding_window_view


def separate_rows(x):
    return sum(xp.sum(xp.sin(row) ** 2) for row in x)


def trajectory(x):
    u = xp.zeros_like(x)
    for i in range(1, len(x)):
        u[i] = xp.tanh(u[i - 1]) + x[i]
    return xp.sum(u * u)


def recurrence(x):
    h = x[0]
    for row in x[1:]:
        h = xp.tanh(0.5 * h + row)
    return xp.sum(h)


@pytest.mark.usefixtures("gpu", "compiled")
@pytest.mark.parametrize(("function", "most"), [(separate_rows, 6), (trajectory, 14), (recurrence, 24)])
def test_a_loop_over_rows_needs_few_kernels(function, most):
    for rows in (60, 600):
        x = put(noise((rows, 8), xp.float64))
        with xp.profile() as profile:
            xp.evaluate(xp.grad(function)(x))
        assert len({launch.source for launch in profile.launches}) <= most
    check_against_cpu(function, noise((60, 8), xp.float64))


def taps(*shape):
    return put(noise(shape, xp.float64, 3))


#: Functions of an array with 100 columns.
WINDOWED = {
    "mean": lambda x: windows(xp.ravel(x), 1000).mean(-1),
    "taps": lambda x: (windows(xp.ravel(x), 100) * taps(100)).sum(-1),
    "mean of boxes": lambda x: windows(x, (20, 20)).mean((-1, -2)),
    "small boxes": lambda x: (xp.tanh(windows(x, (6, 5)) * taps(6, 5)) ** 2).sum((-1, -2)),
    "large boxes": lambda x: (windows(x, (17, 18)) * taps(17, 18)).sum((-1, -2)),
}


@pytest.mark.parametrize("name", WINDOWED)
def test_the_gradient_of_windows_takes_memory_like_their_array(device, name, monkeypatch):
    if str(device) == "cpu" and "mean" not in name:
        pytest.skip("the CPU stores each product")
    monkeypatch.setattr(cotangents, "MOST_SCATTERED", 1000)
    backend = devices.default_backend()
    usage = getattr(backend, "_allocator", backend).usage
    for rows in (80, 800):
        x = put(noise((rows, 100), xp.float64))
        monkeypatch.setattr(usage, "peak", start := usage.in_use)
        xp.evaluate(xp.grad(lambda x: xp.sum(WINDOWED[name](x) ** 2))(x))
        assert usage.peak - start < 10 * x.nbytes


def test_so_it_does_for_an_array_that_is_large_for_its_device(gpu, monkeypatch):
    monkeypatch.setattr(cotangents, "MOST_SCATTERED", 1000)
    set_cost_unit(monkeypatch, gpu, 1280)
    x = put(noise((80, 100), xp.float64))
    with xp.profile() as profile:
        xp.evaluate(xp.grad(lambda x: xp.sum(WINDOWED["taps"](x) ** 2))(x))
    assert max(launch.bytes_written for launch in profile.launches) <= 2 * x.nbytes


VIEWS = {
    "long": lambda x: windows(xp.ravel(x), 37),
    "strided": lambda x: windows(xp.ravel(x)[5:], 40)[::3, ::2],
    "reversed": lambda x: windows(xp.ravel(x)[::-1], 20),
    "few": lambda x: windows(xp.ravel(x), 420),
    "boxes": lambda x: windows(x[1:, 1:], (18, 3)),
    "columns": lambda x: xp.broadcast_to(windows(x[:, ::7], 17, axis=0), (2, 24, 2, 17)),
    "complex": lambda x: windows(xp.ravel(x * (1 + 2j)).imag, 33),
}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("most", [1, 2000, 1 << 20])
@pytest.mark.parametrize("name", VIEWS)
def test_each_way_of_adding_up_windows(name, most, device, monkeypatch):
    def function(x):
        return xp.sin(VIEWS[name](x)).sum(-1), VIEWS[name](x).mean(-1) ** 2, VIEWS[name](x).sum(0) ** 2

    monkeypatch.setattr(cotangents, "MOST_SCATTERED", most)
    check_gradients(function, noise((40, 11), xp.float64), order=1 + (name == "long"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", ["long", "boxes"])
def test_fused_runs_of_windows(name, monkeypatch):
    monkeypatch.setattr(cotangents, "MOST_SCATTERED", 1)
    check_against_cpu(lambda x: (VIEWS[name](x) ** 2, VIEWS[name](x).mean(-2)), noise((40, 11), xp.float64))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("function", [xp.sum, lambda w: xp.sum(w * xp.ones_like(w), dtype=xp.float32)])
def test_windows_of_half_precision_add_up_in_single(function, device, monkeypatch):
    monkeypatch.setattr(cotangents, "MOST_SCATTERED", 1)
    gradient = xp.grad(lambda x: function(windows(x, 1000)))(xp.ones(2100, dtype=xp.bfloat16))
    assert_close(gradient, np.convolve(np.ones(1101), np.ones(1000)), 1, dtype=xp.bfloat16)
