"""Every call that has a gradient also runs under `vmap` and `jvp`, and under pairs of transforms."""

import numpy as np
import pytest

import baracuda_array as xp
from tests import gradient_calls as calls
from tests.gradients import as_one_vector, check_forward_mode, check_vmap
from tests.support import assert_close

from .test_gradient_sweep import ROWS, function_named

#: In these calls a value that differs between the examples decides a shape or a dtype, or is read on the host.
UNMAPPABLE = {
    *"real_if_close histogram histogram_bin_edges histogram2d histogramdd unique unique_all unique_counts".split(),
    *"unique_inverse unique_values intersect1d setdiff1d setxor1d union1d r_ c_ mgrid ogrid piecewise arange".split(),
    *"roots fft.fftfreq fft.rfftfreq".split(),
}


def as_function(name, call):
    return as_one_vector(lambda x, y: call(function_named(name), x, y))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(("name", "call"), ROWS, ids=[name for name, _ in ROWS])
def test_forward_mode(name, call, device):
    check_forward_mode(as_function(name, call), calls.X, calls.Y)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(("name", "call"), ROWS, ids=[name for name, _ in ROWS])
def test_vmap(name, call, device):
    function = as_function(name, call)
    if name.startswith("random."):
        x, y = (xp.asarray(np.stack([a, a])) for a in (calls.X, calls.Y))
        alone = np.asarray(function(x[0], y[0]))
        assert_close(xp.vmap(function)(x, y), np.stack([alone, alone]))  # It seeds its own generator.
        method = getattr(xp.random.default_rng(1), name.removeprefix("random."))
        first, second = np.asarray(xp.vmap(as_one_vector(lambda x, y: call(method, x, y)))(x, y))
        assert first.shape == alone.shape and np.any(first != second)
    elif name in UNMAPPABLE:
        with pytest.raises(TypeError, match="differs between the examples"):
            check_vmap(function, calls.X, calls.Y)
    else:
        check_vmap(function, calls.X, calls.Y)
