"""What the derivative rule of a scalar op is given."""

import functools

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._core import scalar_ops
from baracuda_array._core.scalar_ops import Partial, ScalarVjp
from baracuda_array._standard.elementwise import binary_function

pytestmark = [pytest.mark.parametrize("device", ["cpu"], indirect=True), pytest.mark.usefixtures("device")]


def divide_with(*derivatives):
    return binary_function(scalar_ops.divide.with_derivatives(*derivatives))


@pytest.mark.parametrize(
    "rule",
    [
        Partial("by", lambda xp, b, y: -xp.divide(y, b)),
        Partial("by", lambda g, y, b: -g.divide(b, y)),
        Partial("yb", lambda *given: -given[0].divide(*given[1:])),
        Partial("by", functools.partial(lambda sign, namespace, below, result: sign * result / below, -1)),
        ScalarVjp("by", lambda a, b, xp, g: -b * a.divide(g, xp)),
    ],
    ids=["usual", "misleading", "unnamed", "no code object", "vjp"],
)
def test_parameter_names_do_not_matter(rule):
    divide, top, bottom = divide_with(None, rule), xp.asarray([3.0, 8.0]), xp.asarray([2.0, 4.0])
    assert xp.grad(lambda x: 10 * xp.sum(divide(top, x)))(bottom).tolist() == [-7.5, -5.0]


@pytest.mark.parametrize(("saves", "expected"), [("", []), ("y", [1.5]), ("ba", [2, 3]), ("aby", [3, 2, 1.5])])
@pytest.mark.parametrize("kind", [Partial, ScalarVjp])
def test_a_rule_gets_just_what_it_saves(kind, saves, expected):
    calls = []
    divide = divide_with(kind(saves, lambda *given: calls.append(given) or xp.ones((), dtype=xp.float16)), None)
    xp.grad(lambda x: 7 * divide(x, 2))(xp.asarray(3, dtype=xp.float16))
    ((namespace, *arrays),) = calls
    assert namespace is xp
    assert [float(x) for x in arrays] == ([7] if kind is ScalarVjp else []) + expected
    assert all(x.dtype == (np.float32 if saves else np.float16) for x in arrays)


def test_an_unknown_letter_is_refused():
    with pytest.raises(ValueError, match="Partial: saves takes the letters abcdy, got 'ag'"):
        Partial("ag", lambda xp, a, g: a * g)
