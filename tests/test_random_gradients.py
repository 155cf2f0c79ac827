"""Random programs of views and writes, whose gradients must match differences of the same programs in NumPy."""

import contextlib
import random

import numpy as np
import pytest

import baracuda_array as xp

from .gradients import STEP, check_gradients
from .support import epsilon, noise, put, widen

SHAPE = (4, 4)
#: Keys that pick equally many elements. They overlap in every way.
KEYS = [
    [..., np.s_[::-1], np.s_[:, ::-1], [2, 0, 3, 1]],
    [np.s_[1:], np.s_[:-1], np.s_[:0:-1], [3, 0, 1]],
    [np.s_[::2, 1:3], np.s_[2:, ::-2], np.s_[:2, :2]],
    [1, np.s_[:, 2], np.s_[-1, ::-1], ([0, 3, 1, 1], [2, 2, 0, 3]), np.eye(4, dtype=bool)],
    [np.s_[1, 2, ...], np.s_[3, 0, ...]],
]
VIEWS = [lambda a: a.T, lambda a: a[::-1], lambda a: a[...], lambda a: a.T[:, ::-1]]
MAKERS = [
    lambda ns, a, b: ns.sin(a) * b,
    lambda ns, a, b: ns.tanh(a + b[1]),
    lambda ns, a, b: ns.tanh(a @ b / 4),
    lambda ns, a, b: a - ns.mean(b * b, axis=0) / 4,
    lambda ns, a, b: ns.cumsum(a, axis=1) / 2,
    lambda ns, a, b: ns.concat([a[:1], b[1:]]),
    lambda ns, a, b: ns.where(np.tri(4, dtype=bool), a, b),
    lambda ns, a, b: ns.reshape(a.T, (2, 8)).reshape(SHAPE) + 0,
    lambda ns, a, b: a[[0, 0, 3, 1]] * ns.cos(b),
    lambda ns, a, b: a.copy(),
    lambda ns, a, b: ns.zeros_like(a),
    lambda ns, a, b: np.cos(a) * b if ns is np else xp.grad(lambda c: xp.sum(xp.sin(c) * b))(a),
    lambda ns, a, b: a * b if ns is np else _product(a, b),
]


@xp.custom_vjp
def _product(a, b):
    return a * b


_product.defvjp(lambda a, b: (_product(a, b), (a, b)), lambda kept, g: (g * kept[1], g * kept[0]))


def _step(ns, rng, pool):
    a, b, c = (rng.choice(pool) for _ in range(3))
    keys = rng.choice(KEYS)
    here, there = rng.choice(keys), rng.choice(keys)
    match rng.randrange(14):
        case 0 | 1 | 2:
            pool.append(rng.choice(MAKERS)(ns, a, b))
        case 3:
            pool.append(rng.choice(VIEWS)(a))
        case 4:
            a[here] = b[there].copy() if ns is np else b[there]
        case 5:
            a[here] = ns.sin(b[there]) * c[here]
        case 6:
            a[here] *= ns.cos(b[there])
        case 7:
            a[here] -= b[there]
        case 8:
            a[here] = rng.choice([0.5, b[2, 2, ...].copy()])
        case 9:
            np.add.at(a, ([0, 2, 0], [1, 1, 1]), b[1, 1:] / 2)
        case 10:
            ns.multiply(b, ns.sin(c), out=a, where=np.tri(4, dtype=bool))
        case 11 if ns is xp:
            xp.evaluate(a)
        case 12 if len(pool) > 3:
            del pool[rng.randrange(len(pool))]
        case 13:
            waiting = ns.cos(a[:2])
            a[3] = 0.25
            b[1:3] *= waiting


def run(ns, seed, x, y, outside):
    """The same program for each seed, in either namespace. It writes to its arguments, and returns all its arrays."""
    rng, pool = random.Random(seed), [x, y, outside]
    for _ in range(16):
        setting = rng.randrange(10)
        blocks = [xp.Stream, lambda: xp.plans.prefer(fuse=False), lambda: xp.plans.prefer(deterministic=True)]
        with blocks[setting]() if ns is xp and setting < len(blocks) else contextlib.nullcontext():
            _step(ns, rng, pool)
    return pool


def check_program(seed, dtype):
    data = [noise(SHAPE, dtype, seed + i) for i in range(3)]
    # On the CPU the last of these shares its memory with NumPy.
    x, y, outside = put(data[0].T).T, put(data[1]) * 1, xp.asarray(data[2].copy())
    results, pullback = xp.vjp(lambda x, y: run(xp, seed, x, y, outside), x, y)
    weights = [noise(SHAPE, dtype, 50 + i) for i in range(len(results))]
    seeds = [put(weight) for weight in weights]

    def loss(*arrays):
        return sum(np.sum(a * widen(w)) for a, w in zip(run(np, seed, *arrays, widen(data[2])), weights, strict=True))

    steps = STEP * np.eye(32).reshape(32, 2, *SHAPE)
    wanted = np.reshape([loss(*(widen(data[:2]) + h)) - loss(*(widen(data[:2]) - h)) for h in steps], (2, *SHAPE))
    wanted /= 2 * STEP
    for later in (x, y, outside, *results):
        later[seed % 2 :] = 7
    for _ in range(2):
        gradients = pullback(seeds)
        tolerance = max(1e-7, 16 * epsilon(dtype)) * (1 + abs(wanted).max())
        np.testing.assert_allclose([widen(g) for g in gradients], wanted, rtol=0, atol=tolerance)
        for gradient in gradients:
            gradient[1:] = 7


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("seed", range(60))
def test_on_the_cpu(seed, device):
    check_program(seed, (xp.float64, xp.float64, xp.float32, xp.float16)[seed % 4])
    if seed % 3 == 0:
        arrays = [noise(SHAPE, xp.float64, seed + i) for i in range(3)]
        check_gradients(lambda *pool: run(xp, seed, *(a.copy() for a in pool)), *arrays)


@pytest.mark.parametrize(("seed", "dtype"), [(0, "float64"), (1, "float64"), (2, "float32"), (3, "float16")])
def test_on_a_gpu(seed, dtype, gpu):
    check_program(seed, np.dtype(dtype))
