"""`householder_product` and `ormqr`, against PyTorch."""

import itertools

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._numpy import reflectors
from tests.support import assert_close, noise, put

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)


def factors(shape, dtype, count=None):
    a, tau = torch.geqrf(torch.tensor(noise(shape, dtype)))
    return a, tau[..., :count].contiguous()


def ours(*tensors):
    return [put(x.detach().resolve_conj().numpy()) for x in tensors]


@pytest.mark.parametrize("dtype", [xp.float32, xp.complex128])
def test_householder_product(dtype, device):
    for shape, count in [
        ((5, 5), 5),
        ((2, 3, 9, 4), 4),
        ((3, 40, 40), 7),
        ((300, 20), 20),
        ((4, 3), 0),
        ((0, 3, 2), 2),
    ]:
        a, tau = factors(shape, dtype, count)
        wanted = torch.linalg.householder_product(a, tau).numpy()
        assert_close(xp.linalg.householder_product(*ours(a, tau)), wanted, 32, 1, dtype)


@pytest.mark.parametrize("dtype", [xp.float32, xp.complex128])
@pytest.mark.parametrize("block", [3, reflectors.BLOCK])
def test_ormqr(dtype, block, device, monkeypatch):
    monkeypatch.setattr(reflectors, "BLOCK", block)
    for shape, left, transpose in itertools.product([(2, 9, 4), (4, 7), (8, 8), (3, 0)], *[(True, False)] * 2):
        a, tau = factors(shape, dtype)
        c = torch.tensor(noise((*shape[:-2], *(shape[-2], 5)[:: 1 if left else -1]), dtype, 1))
        wanted = torch.ormqr(a, tau, c, left, transpose) if tau.numel() else c
        assert_close(xp.linalg.ormqr(*ours(a, tau, c), left, transpose), wanted.numpy(), 64, 1, dtype)


def test_a_huge_q_is_not_formed(device):
    a, tau = factors((300_000, 2), xp.float64)
    r = xp.linalg.ormqr(*ours(a, tau), put(noise((300_000, 2), xp.float64)), transpose=True)
    assert_close(r, a.triu().numpy(), 1000, 500)


@pytest.mark.parametrize("name", ["householder_product", "ormqr"])
def test_gradients_are_pytorchs(name, device):
    c = [torch.tensor(noise((2, 5, 3), xp.complex128, 1))] * (name == "ormqr")
    operands, g = (*factors((2, 5, 3), xp.complex128), *c), torch.tensor(noise((2, 5, 3), xp.complex128, 2))
    _, wanted = torch.autograd.functional.vjp(getattr(torch.linalg, name, torch.ormqr), operands, g)
    function = getattr(xp.linalg, name)
    jitted = xp.jit(lambda g, *operands: xp.vjp(function, *operands)[1](g))
    for got, theirs in zip(jitted(*ours(g.conj(), *operands)), wanted, strict=True):
        assert_close(got, np.conj(theirs.resolve_conj().numpy()), 1000, 1)
