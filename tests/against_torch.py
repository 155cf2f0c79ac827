"""Comparing a layer's values and gradients with PyTorch's, which computes in double precision on the host."""

import numpy as np
import torch

import baracuda_array as xp

from .gradients import check_other_transforms
from .support import FLOATS, assert_close, assert_equal, noise, put, widen


def _is_float(a):
    return a.dtype in FLOATS


def _parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def _near(x, wanted, ulps, dtype):
    wanted = wanted.detach().numpy()
    if wanted.dtype.kind != "f":
        assert_equal(x, wanted)
    else:
        assert_close(x, wanted, ulps, np.abs(wanted[np.isfinite(wanted)]).max(initial=0), dtype)


def agrees_with_torch(call, *arrays, wrt=(0,), ulps=8, reference=None):
    """Checks `call(nn, *arrays)` for NumPy `arrays`, and its gradients for the positions `wrt`, within `ulps` of the
    largest wanted value. Float results must have the dtype of the first float array. `reference` takes tensors, and by
    default is `call` on `torch.nn.functional`."""
    tensors = [torch.tensor(widen(a), requires_grad=i in wrt) for i, a in enumerate(arrays)]
    wanted = _parts(reference(*tensors) if reference else call(torch.nn.functional, *tensors))
    ours, dtype = [put(a) for a in arrays], next((a.dtype for a in arrays if _is_float(a)), None)

    def of(*varied):
        replaced = dict(zip(wrt, varied, strict=True))
        return _parts(call(xp.nn, *(replaced.get(i, x) for i, x in enumerate(ours))))

    for got, value in zip(_parts(call(xp.nn, *ours)), wanted, strict=True):
        _near(got, value, ulps, dtype)
    if not wrt:
        return
    results, pullback = xp.vjp(of, *(ours[i] for i in wrt))
    for got, value in zip(results, wanted, strict=True):
        _near(got, value, ulps, dtype)
    seeds = [noise(y.shape, y.dtype, 50) if _is_float(y) else None for y in results]
    total = sum(
        (y * torch.tensor(widen(seed))).sum() for y, seed in zip(wanted, seeds, strict=True) if seed is not None
    )
    gradients = torch.autograd.grad(total, [tensors[i] for i in wrt], materialize_grads=True)
    for i, got, value in zip(wrt, pullback([s if s is None else put(s) for s in seeds]), gradients, strict=True):
        _near(got, value, ulps, arrays[i].dtype)
    if dtype in (xp.float32, xp.float64):
        ours = [put(widen(a)) if _is_float(a) else x for a, x in zip(arrays, ours, strict=True)]
        check_other_transforms(of, *(widen(arrays[i]) for i in wrt))
