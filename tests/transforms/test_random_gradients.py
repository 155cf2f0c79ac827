"""Random programs of views and writes, whose gradients must match differences of the same programs in NumPy."""

import dataclasses

import numpy as np
import pytest

import baracuda_array as xp
from tests.gradients import as_one_vector, check_gradients
from tests.programs import assert_agree, running, writer
from tests.programs.writer import STYLES

HALF = dataclasses.replace(STYLES["common-gradient"], dtypes=[xp.float16])


@pytest.mark.parametrize(
    "style", [STYLES["whole-gradient"], STYLES["single-gradient"], HALF], ids=["double", "single", "half"]
)
def test_on_the_cpu(style, use_device):
    use_device("cpu")
    assert_agree(style, range(20), low_thresholds=False)


@pytest.mark.parametrize("style", ["common-gradient", "whole-gradient"])
@running.deferring()
def test_with_numpy_running_the_fused_groups(style):
    assert_agree(STYLES[style], range(20, 70))


@pytest.mark.parametrize(
    ("style", "count"),
    [(STYLES["common-gradient"], 10), (STYLES["single-gradient"], 1), (HALF, 1)],
    ids=["double", "single", "half"],
)
@pytest.mark.usefixtures("gpu")
def test_on_a_gpu(style, count):
    assert_agree(style, range(count))


class SecondOrder(running.Tools):
    def check_gradients(self, function, *arrays):
        check_gradients(as_one_vector(lambda *pool: function(*map(xp.copy, pool))), *map(np.array, arrays))


@pytest.mark.parametrize("seed", range(14))
def test_second_derivatives(seed, use_device):
    use_device("cpu")
    running.function_of(writer.write(seed, STYLES["whole-gradient"]).statements)(xp, SecondOrder(()))
