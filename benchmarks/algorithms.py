"""Single calls on tall matrices, stacks of small ones, and order statistics, and a few that are bound by the memory."""

import functools

from workloads import Input, add

row = functools.partial(add, "algorithms")
tall, vector = Input((2_000_000, 32), "float64", normal=True), Input(((1 << 26) + 1,))


def svd(xp, a):
    """The signs of the vectors are free, so some rows of the product are compared."""
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return s, (u[:1000] * s) @ vh


def qr(xp, a):
    q, r = xp.linalg.qr(a)
    return xp.abs(r), q[:1000] @ r


def svdvals(xp, a):
    return xp.linalg.svdvals(a)


def symmetric():
    import torch

    return (a := torch.randn(1 << 20, 3, 3, device="cuda")) + a.mT


row("svd 2000000x32 float64", svd, tall, traffic=3)
row("qr 2000000x32 float64", qr, tall, traffic=3)
row("lstsq 2000000x31 float64", lambda xp, a: xp.linalg.lstsq(a[:, 1:], a[:, :1])[0], tall, traffic=1, tolerance=1e-7)
row("a.T @ a, 2000000x32 float64", lambda xp, a: a.T @ a, tall, traffic=1)
row("svdvals 4000000x16", svdvals, Input((4_000_000, 16), normal=True), traffic=1, tolerance=1e-4)
row("svdvals, 200 of 48x48", svdvals, Input((200, 48, 48), normal=True), tolerance=1e-4)
row("eigvalsh, 2^20 of 3x3", lambda xp, a: xp.linalg.eigvalsh(a), symmetric, traffic=4 / 3, tolerance=1e-4)
row("matmul, 2^22 of 3x3", lambda xp, a: a @ a, Input((1 << 22, 3, 3), normal=True), traffic=2)
systems = Input((1 << 20, 4, 4), diagonal=9)
row("solve, 2^20 of 4x4", lambda xp, a: xp.linalg.solve(a, a[..., :1] * 2 + 1), systems, traffic=1.25)
row("median of 2^26", lambda xp, a: xp.median(a), vector, traffic=1)
row(
    "median of 101 frames", lambda xp, a: xp.median(a, axis=0), Input((101, 1024, 1024)), traffic=1,
    in_torch=lambda xp, a: a.median(0).values,
)  # fmt: skip
row("quantiles of 256 rows", lambda xp, a: xp.quantile(a, 0.9, axis=1), Input((256, 60_001)), traffic=1)
row(
    "partition of 2^26", lambda xp, a: xp.partition(a, 1000)[1000], vector, traffic=2,
    in_torch=lambda xp, a: a.topk(1001, largest=False).values[-1],
)  # fmt: skip
row("sort 2^25 float64", lambda xp, a: xp.sort(a), Input((1 << 25,), "float64", normal=True))
row("cumsum 2^26 int64", lambda xp, a: xp.cumulative_sum(a), Input((1 << 26,), "int64", high=100), traffic=2)
picks = Input((2000, 30_000), "int64", high=100_000)
row("gather and mean", lambda xp, a, i: xp.mean(a[i], axis=1), Input((100_000,)), picks)
