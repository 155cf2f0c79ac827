"""Programs as NumPy users write them: Python loops over slices, rows and elements of small and middling arrays."""

from workloads import Input, script


def loop(*inputs, **options):
    return script(*inputs, suite="loops", **options)


def uniform(*shape, **options):
    return Input(shape, "float64", **options)


def normal(*shape):
    return Input(shape, "float64", normal=True)


def copy(xp, x):
    return xp.asarray(x, copy=True)


# The same slices at every step


@loop(normal(20_000))
def plucked_string(xp, start):
    u, v = copy(xp, start), xp.zeros_like(start)
    for _ in range(500):
        v[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[1:-1] += v[1:-1]
    return u


@loop(uniform(300, 400))
def shallow_water(xp, depth):
    h, u, v = copy(xp, depth), xp.zeros_like(depth), xp.zeros_like(depth)
    for _ in range(120):
        u[:, :-1] -= 0.05 * (h[:, 1:] - h[:, :-1])
        v[:-1, :] -= 0.05 * (h[1:, :] - h[:-1, :])
        u[:, -1] = 0
        v[-1, :] = 0
        h[1:, 1:] -= 0.05 * (u[1:, 1:] - u[1:, :-1] + v[1:, 1:] - v[:-1, 1:])
        h[0, :] = h[1, :]
        h[:, 0] = h[:, 1]
    return h


@loop(uniform(200, 600, 9))
def lattice_flow(xp, start):
    moves = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    f = copy(xp, start)
    for _ in range(12):
        for k, move in enumerate(moves):
            f[:, :, k] = xp.roll(f[:, :, k], move, axis=(0, 1))
        density = xp.sum(f, axis=2)
        uy = sum(dy * f[:, :, k] for k, (dy, _) in enumerate(moves) if dy) / density
        ux = sum(dx * f[:, :, k] for k, (_, dx) in enumerate(moves) if dx) / density
        for k, (dy, dx) in enumerate(moves):
            along = dy * uy + dx * ux
            weight = (4 / 9) / 4 ** (abs(dy) + abs(dx))
            settled = weight * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
            f[:, :, k] += (settled - f[:, :, k]) / 1.2
    return f


@loop(Input((16, 40, 40, 24), normal=True), Input((5, 5, 24), normal=True))
def patch_scores(xp, images, pattern):
    scores = xp.zeros_like(images[:, :36, :36, 0])
    for i in range(36):
        for j in range(36):
            scores[:, i, j] = xp.max(images[:, i : i + 5, j : j + 5] * pattern, axis=(1, 2, 3))
    return scores


@loop(uniform(400, 400, 40))
def water_columns(xp, heat):
    t, ratio = copy(xp, heat), xp.zeros_like(heat)
    for k in range(1, 40):
        pivot = 3 + heat[..., k] - ratio[..., k - 1]
        ratio[..., k] = 1 / pivot
        t[..., k] = (t[..., k] + t[..., k - 1]) / pivot
    for k in range(38, -1, -1):
        t[..., k] += ratio[..., k] * t[..., k + 1]
    return t


# A new shape at every step


@loop(uniform(600, 600, diagonal=600))
def elimination(xp, matrix):
    a = copy(xp, matrix)
    for k in range(599):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= factors[:, None] * a[k, k:]
    return a


@loop(uniform(1500, 1500, diagonal=1500), normal(1500))
def back_substitution(xp, upper, b):
    x = xp.zeros_like(b)
    for i in range(1499, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


@loop(normal(6000, 24))
def lagged_products(xp, series):
    out = xp.zeros_like(series[:2500])
    for lag in range(1, 2500):
        out[lag] = series[:-lag, 0] @ series[lag:] / (6000 - lag)
    return out


@loop(uniform(1500), normal(50_000))
def knapsack(xp, values, like):
    best = xp.zeros_like(like)
    for item in range(1500):
        weight = 1 + item * 7919 % 3001
        best[weight:] = xp.maximum(best[weight:], best[:-weight] + values[item])
    return best


# Single elements


@loop(uniform(40), uniform(40))
def time_warping(xp, a, b):
    cost = xp.abs(a[:, None] - b[None, :])
    for i in range(1, 40):
        for j in range(1, 40):
            cost[i, j] += xp.minimum(cost[i - 1, j - 1], xp.minimum(cost[i - 1, j], cost[i, j - 1]))
    return cost


@loop(normal(2000))
def running_estimate(xp, readings):
    level, smoothed = 0.0, xp.zeros_like(readings)
    for i in range(2000):
        level += 0.1 * (readings[i] - level)
        smoothed[i] = level
    return smoothed


# Values that the host needs


@loop(uniform(500, 500))
def power_iteration(xp, matrix):
    x, steps = xp.ones_like(matrix[0]), 0
    while steps < 400 and float(xp.max(xp.abs(x))) < 1e9:
        y = matrix @ x
        x, steps = y / xp.sqrt(xp.sum(y * y)), steps + 1
    return x


@loop(uniform(700, 700, low=1))
def masked_roots(xp, target):
    x, rounds = target * 1000, xp.zeros_like(target)
    for _ in range(60):
        active = xp.abs(x * x * x - target) > 1e-6
        x[active] = (2 * x[active] + target[active] / (x[active] * x[active])) / 3
        rounds[active] += 1
    return x


@loop(uniform(1_000_000), Input((1_000_000,), "int64", high=200))
def group_means(xp, values, labels):
    means = xp.zeros_like(values[:200])
    for k in range(200):
        means[k] = xp.mean(values[labels == k])
    return means


# Large arrays, where the grouping decides


@loop(*[uniform(4_000_000)] * 3, traffic=4)
def long_formula(xp, salt, heat, depth):
    def polynomial(seed):
        total = 0.0
        for i in range(5):
            for j in range(4):
                total = total + 1 / (seed + i + 2 * j) * heat ** float(i) * (salt + j * depth)
        return total

    top, bottom, slope = polynomial(1), polynomial(2), polynomial(3)
    return (top * slope - bottom) / (bottom * bottom) + xp.sqrt(top)


@loop(uniform(16_000, 16_000), uniform(16_000), traffic=1)
def both_products(xp, matrix, x):
    return x + matrix @ x, x - x @ matrix
