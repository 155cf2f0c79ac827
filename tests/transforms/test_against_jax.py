"""The transforms, nested in pairs, give what JAX's do."""

import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import baracuda_array as xp
from tests.against_jax import assert_agrees, jitted, not_emulated, on_cpu
from tests.support import noise, put

OURS = types.SimpleNamespace(t=xp, np=xp, nn=xp.nn, lax=xp.lax, put=put)
THEIRS = types.SimpleNamespace(t=jax, np=jnp, nn=jax.nn, lax=jax.lax, put=jnp.asarray)


def constant(lib, shape, seed):
    return lib.put(noise(shape, xp.float64, seed))


def with_vmap(lib, f):
    return lambda x: lib.t.vmap(f, in_axes=1, out_axes=-1)(lib.np.stack([x, x * x], axis=1))


def with_grad(lib, f):
    return lib.t.grad(lambda x: lib.np.sum(lib.np.sin(f(x))))


def with_jvp(lib, f):
    return lambda x: lib.t.jvp(f, (x,), (lib.np.cos(x),))[1]


def with_linearize(lib, f):
    return lambda x: lib.t.linearize(f, x)[1](lib.np.cos(x))


#: Each makes a function of a vector from another.
TRANSFORMS = {
    "vmap": with_vmap,
    "grad": with_grad,
    "jvp": with_jvp,
    "linearize": with_linearize,
    "jacfwd": lambda lib, f: lib.t.jacfwd(f),
    "jacrev": lambda lib, f: lib.t.jacrev(f),
    "hessian": lambda lib, f: lib.t.hessian(f),
    "checkpoint": lambda lib, f: lib.t.checkpoint(f),
}


def small(lib, x):
    """A product, a view, a write and a reduction."""
    return lib.np.tanh(constant(lib, (3, 3), 1) @ x).at[1:].multiply(x[::-1][1:]) / lib.np.sum(x * x)


def wide(lib, x):
    """Most kinds of op."""
    square = lib.np.eye(3) * 4 + x[:, None] * lib.np.cumsum(x)
    solved = lib.np.linalg.solve(square, lib.nn.softmax(x, 0))
    placed = lib.np.sort(x).at[lib.put(np.array([0, 2, 0]))].add(solved * x[lib.np.argmax(x)])
    carry, steps = lib.lax.scan(lambda c, a: (lib.np.sin(c) * a, c + a), x[0], placed)
    return lib.lax.cond(x[1] > 0, lambda y: y * carry, lambda y: lib.np.fft.fft(y).imag + y * y, steps)


def compare(function, outer, inner):
    def nested(lib):
        return TRANSFORMS[outer](lib, TRANSFORMS[inner](lib, lambda x: function(lib, x)))

    x = np.array([0.7, -0.4, 1.1])
    assert_agrees(nested(OURS)(put(x)), jitted(nested(THEIRS))(x), 1e5)


PAIRS = list(itertools.product(TRANSFORMS, repeat=2))


@pytest.mark.parametrize(("outer", "inner"), [pair for pair in PAIRS if "hessian" not in pair])
def test_pairs(outer, inner, device):
    compare(small, outer, inner)


@not_emulated
@pytest.mark.parametrize(("outer", "inner"), [pair for pair in PAIRS if "hessian" in pair])
def test_pairs_with_a_hessian(outer, inner, device):
    compare(small, outer, inner)


@on_cpu
@pytest.mark.parametrize(("outer", "inner"), [pair for pair in PAIRS if "hessian" not in pair])
def test_pairs_over_most_kinds_of_op(outer, inner, device):
    compare(wide, outer, inner)


@on_cpu
@pytest.mark.parametrize("name", ["jacfwd", "jacrev", "hessian"])
@pytest.mark.parametrize("argnums", [0, 1, (1, 0)])
def test_jacobians_are_nested_as_in_jax(name, argnums, device):
    def run(lib):
        def f(p, y):
            return {"b": p["w"] @ y * p["s"], "a": (lib.np.sum(y**3), p["w"][:0])}, y + 1

        p = {"w": constant(lib, (2, 3), 1), "s": constant(lib, (), 2)}
        return getattr(lib.t, name)(f, argnums, has_aux=True)(p, constant(lib, (3,), 3))

    assert_agrees(run(OURS), jitted(lambda: run(THEIRS))(), 100)


@on_cpu
@pytest.mark.parametrize(
    ("name", "dtype", "holomorphic", "function"),
    [
        ("jacfwd", xp.complex128, True, lambda np, z: np.exp(z) * z[::-1]),
        ("jacrev", xp.complex128, True, lambda np, z: np.exp(z) * z[::-1]),
        ("hessian", xp.complex128, True, lambda np, z: np.sum(np.exp(z) * z[::-1])),
        ("jacfwd", xp.float64, False, lambda np, x: np.fft.fft(x * x)),
        ("jacrev", xp.complex128, False, lambda np, z: np.abs(z) * z.imag),
    ],
)
def test_complex_jacobians(name, dtype, holomorphic, function, device):
    def run(lib, x):
        return getattr(lib.t, name)(lambda x: function(lib.np, x), holomorphic=holomorphic)(x)

    x = noise((3,), dtype)
    assert_agrees(run(OURS, put(x)), jitted(lambda x: run(THEIRS, x))(x), 100)
