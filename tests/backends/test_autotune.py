"""Choosing plans by timing them."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._backends import devices
from baracuda_array._backends.cuda import autotune
from baracuda_array._backends.cuda.vendor import cublas
from tests.against_torch import agrees_with_torch
from tests.support import assert_equal, noise, put


@pytest.fixture
def races(gpu, monkeypatch, tmp_path):
    """The problems that are timed, from an empty store of choices. Kernels stay cached."""
    timed, race, path = [], autotune.Autotuner._race, autotune.Autotuner._path
    monkeypatch.setattr(autotune.Autotuner, "_race", lambda *args: timed.append(args[2]) or race(*args))
    monkeypatch.setattr(autotune.Autotuner, "_path", lambda *args: tmp_path / path(*args).name)
    plans.clear()
    yield timed
    plans.clear()


def operands(batch=2, groups=1):
    return put(noise((batch, 8, 6, 6))), put(noise((8, 8 // groups, 3, 3), seed=1))


def tuned(*arrays, **preferences):
    with plans.prefer(autotune=True, **preferences):
        return plans.select(nn.conv2d, *arrays, groups=8 // arrays[1].shape[1])


def test_the_fastest_wins_and_every_candidate_can_be_seen(races):
    x, w = operands(groups=2)
    before = np.array(x), np.array(w)
    plan = tuned(x, w)
    times = [c.seconds for c in plan.candidates if c.reason is None]
    assert plan.sku == plan.candidates[0].sku and len(times) > 1 and times == sorted(times) and times[0] > 0
    assert {c.algorithm for c in plan.candidates} == {"cudnn", "implicit_gemm", "im2col", "direct_conv"}
    assert all(c.reason and c.seconds is None for c in plan.candidates if c.algorithm == "implicit_gemm")
    assert_equal(x, before[0])
    assert_equal(w, before[1])


def test_tuned_gradients_are_right_and_show_in_a_profile(races):
    x, w = noise((2, 8, 6, 6)), noise((8, 8, 3, 3), seed=1)
    with plans.prefer(autotune=True), xp.profile() as profile:
        agrees_with_torch(lambda nn, x, w: nn.conv2d(x[:, :, ::-1] if nn is xp.nn else x.flip(2), w), x, w, wrt=(0, 1))
    assert {problem.role for problem in races} == {"forward", "input_gradient", "weight_gradient"}
    assert sum(launch.candidates[0].seconds is not None for launch in profile.launches) >= 3


def test_a_bucket_is_timed_once_and_kept_on_disk(races):
    first = tuned(*operands(4))
    assert tuned(*operands(7)).candidates == first.candidates
    plans.clear()
    again = tuned(*operands(4))
    assert (again.sku, again.candidates, len(races)) == (first.sku, first.candidates, 1)
    tuned(*operands(8))
    assert len(races) == 2


@pytest.mark.parametrize("change", ["gpu", "library", "kernel", "file"])
def test_a_choice_is_dropped_when_its_grounds_change(races, gpu, monkeypatch, tmp_path, change):
    driver = devices.opened[str(gpu)].driver
    tuned(*operands())
    if change == "gpu":
        monkeypatch.setattr(driver, "describe", lambda: {"GPU": "another"})
    elif change == "library":
        monkeypatch.setattr(cublas.library(driver), "version", "0")
    elif change == "kernel":
        monkeypatch.setattr(autotune, "_code_digest", lambda family: "0")
    else:
        (file,) = tmp_path.glob("*.times")
        file.write_bytes(file.read_bytes()[:-9])
    plans.clear()
    tuned(*operands())
    assert len(races) == 2


def test_the_limit_on_workspace_holds(races):
    plan = tuned(*operands(), max_workspace_bytes=0)
    assert plan.workspace_size == 0
    assert all(c.seconds is None for c in plan.candidates if c.workspace_size)


def test_what_is_timed_by_default(races, monkeypatch):
    x, w = operands()
    matrix = put(noise((16, 16)))
    plans.select(nn.conv2d, x, w)
    monkeypatch.setattr(autotune, "FEWEST_PRODUCTS", 1)
    plans.select(xp.matmul, matrix, matrix)
    for preferences in ({"autotune": False}, {"deterministic": True, "autotune": True}):
        with plans.prefer(**preferences):
            assert plans.select(nn.conv2d, x, w).candidates[0].seconds is None
    assert not races
    assert plans.select(nn.conv2d, x, w, padding=1).candidates[0].seconds > 0
    with plans.prefer(autotune=True):
        assert plans.select(nn.linear, matrix, matrix, matrix[0]).candidates[0].seconds > 0


def test_without_memory_for_the_timing_the_rule_chooses(races, monkeypatch):
    def fail(*args):
        raise MemoryError

    monkeypatch.setattr(autotune.Autotuner, "_seconds", fail)
    assert tuned(*operands()).candidates[0].seconds is None


@pytest.mark.parametrize("stage", ["timing", "planning"])
def test_a_candidate_without_memory_is_left_out_and_the_choice_is_not_stored(races, monkeypatch, tmp_path, stage):
    def failing(function, is_victim):
        def call(*args):
            if is_victim(*args):
                raise MemoryError
            return function(*args)

        return call

    x, w = operands()
    with monkeypatch.context() as patch:
        if stage == "timing":
            seconds = failing(autotune.Autotuner._seconds, lambda _, plan, *rest: "im2col" in plan.sku)
            patch.setattr(autotune.Autotuner, "_seconds", seconds)
        else:
            patch.setattr(autotune, "_plans", failing(autotune._plans, lambda first, *rest: first.name == "im2col"))
        candidates = {c.algorithm: c for c in tuned(x, w).candidates}
    assert "memory" in candidates["im2col"].reason and candidates["direct_conv"].seconds > 0
    assert not list(tmp_path.glob("*.times"))
    plans.clear()
    assert all(c.seconds for c in tuned(x, w).candidates if c.algorithm == "im2col")
    assert len(list(tmp_path.glob("*.times"))) == 1
