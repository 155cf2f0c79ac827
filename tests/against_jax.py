"""Running one function with our `lax` and with JAX's, and comparing values and gradients."""

import types

import jax
import numpy as np
import pytest

import baracuda_array as xp

from .gradients import check_other_transforms
from .support import epsilon, noise, put, widen

#: `jax.lax` with the segment operators beside it.
JAX = types.SimpleNamespace(**(vars(jax.lax) | vars(jax.ops)))
#: For sweeps that exercise no further kernel code.
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)
#: For composites of kernels that the emulator runs elsewhere.
not_emulated = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)


def jitted(function):
    """`jax.jit` that spends no time on making small cases fast."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def _is_inexact(a):
    return np.dtype(a.dtype).kind not in "biu"


def assert_agrees(got, wanted, ulps):
    """Equal nesting, shapes and dtypes, and values within `ulps` of their own size plus one."""
    ours, theirs = (jax.tree.leaves_with_path(tree) for tree in (got, wanted))
    assert [path for path, _ in ours] == [path for path, _ in theirs]
    xp.evaluate(*(x for _, x in ours))
    for (path, x), (_, a) in zip(ours, theirs, strict=True):
        where, tolerance = jax.tree_util.keystr(path), ulps * epsilon(a.dtype)
        assert (x.shape, x.dtype) == (a.shape, a.dtype), where
        if tolerance:
            np.testing.assert_allclose(widen(x), widen(a), rtol=tolerance, atol=tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(widen(x), widen(a), err_msg=where)


def compare(function, *arrays, ulps=0, gradients=False, place=put):
    """Compares `function(lax, *arrays)`, which gives a nest, and if asked its gradients for the inexact arrays."""
    chosen = [i for i, a in enumerate(arrays) if _is_inexact(a)] if gradients else []

    def run(lax, vjp, convert, *inputs):
        if not chosen:
            return function(lax, *inputs)

        def of(*varied):
            result = function(lax, *(varied[chosen.index(i)] if i in chosen else x for i, x in enumerate(inputs)))
            return [y for y in jax.tree.leaves(result) if _is_inexact(y)], result

        outputs, pullback, result = vjp(of, *(inputs[i] for i in chosen), has_aux=True)
        return result, pullback([convert(noise(y.shape, y.dtype, 50 + i)) for i, y in enumerate(outputs)])

    wanted = jitted(lambda *inputs: run(JAX, jax.vjp, np.asarray, *inputs))(*arrays)
    assert_agrees(run(xp.lax, xp.vjp, put, *map(place, arrays)), wanted, ulps)
    if chosen and all(arrays[i].dtype in (xp.float64, xp.complex128) for i in chosen):

        def ours(*varied):
            return function(xp.lax, *(varied[chosen.index(i)] if i in chosen else put(a) for i, a in enumerate(arrays)))

        check_other_transforms(ours, *(arrays[i] for i in chosen))


def strided(a):
    """`put`, as a view that has gaps, runs backwards, and has its axes in the opposite order in memory."""
    return put(np.ascontiguousarray(np.repeat(a[::-1], 2, axis=-1).T)).T[::-1][..., ::2] if a.ndim else put(a)
