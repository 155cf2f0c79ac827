"""Ten whole programs of the kind that people write with NumPy. Every library runs the same function body."""

import math

from workloads import Input, script


def program(*inputs, **options):
    return script(*inputs, suite="programs", **options)


@program(Input((8192, 8192), "uint8", high=14))
def cyclic_automaton(xp, cells):
    """A cell takes the next of 14 colours if a neighbour has it."""
    for _ in range(8):
        successor = (cells + 1) % 14
        eaten = (xp.roll(cells, 1, axis=0) == successor) | (xp.roll(cells, -1, axis=0) == successor)
        eaten = eaten | (xp.roll(cells, 1, axis=1) == successor) | (xp.roll(cells, -1, axis=1) == successor)
        cells = xp.where(eaten, successor, cells)
    return cells


@program(Input((1 << 22, 3), "float64"))
def lorenz_ensemble(xp, state):
    """Runge-Kutta steps of many trajectories, with a row for each."""

    def slope(state):
        x, y, z = state[:, 0], state[:, 1], state[:, 2]
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    dt = 0.01
    for _ in range(4):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


@program(Input((258, 258, 258), "float64", normal=True))
def poisson_3d(xp, charge):
    """Jacobi's iteration, until the largest change is small."""
    u, inner = xp.zeros_like(charge), (slice(1, -1),) * 3

    def step():  # torch.compile gives up on a loop that reads a value back, but not on a function that it calls.
        around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
        new = (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] + charge[inner]) / 6
        change = xp.max(xp.abs(new - u[inner]))
        u[inner] = new
        return change

    for _ in range(12):
        if step() < 1e-3:
            break
    return u


@program(Input((1 << 19, 252), normal=True), tolerance=1e-4)
def asian_option(xp, shocks):
    """A Monte Carlo price and its standard error, from a year of daily shocks for each path."""
    dt = 1 / shocks.shape[1]
    paths = 100 * xp.exp(xp.cumulative_sum(0.03 * dt + 0.2 * math.sqrt(dt) * shocks, axis=1))
    payoff = math.exp(-0.05) * xp.clip(xp.mean(paths, axis=1) - 100, 0, None)
    return xp.mean(payoff), xp.std(payoff) / math.sqrt(shocks.shape[0])


@program(Input((8, 2160, 3840, 3), "uint8", high=256))
def edge_pipeline(xp, frames):
    """Grey, blur, Sobel's gradient, and a stretch of each frame's contrast."""
    colour = xp.astype(frames, xp.float32) / 255
    grey = 0.299 * colour[..., 0] + 0.587 * colour[..., 1] + 0.114 * colour[..., 2]
    blurred = (grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]) / 4
    blurred = (blurred[..., :-2] + 2 * blurred[..., 1:-1] + blurred[..., 2:]) / 4
    across, down = blurred[..., 2:] - blurred[..., :-2], blurred[:, 2:] - blurred[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    strength = xp.sqrt(across * across + down * down)
    return strength / xp.max(strength, axis=(1, 2), keepdims=True)


@program(Input((8192,), normal=True), Input((8192,), normal=True), tolerance=1e-3)
def distance_correlation(xp, x, noise):
    """From the doubly centred matrices of all pairs' distances."""

    def centred(v):
        gaps = xp.abs(v[:, None] - v[None, :])
        return gaps - xp.mean(gaps, axis=0, keepdims=True) - xp.mean(gaps, axis=1, keepdims=True) + xp.mean(gaps)

    a, b = centred(x), centred(x * x + noise)
    return xp.sqrt(xp.mean(a * b) / xp.sqrt(xp.mean(a * a) * xp.mean(b * b)))


@program(Input((4096,)), Input((4096,)), tolerance=1e-2)
def mandelbrot(xp, across, down):
    """Steps until each point escapes."""
    cr, ci = 3 * across[None, :] - 3.5, 2.4 * (down[:, None] - 1)
    zr = zi = xp.zeros_like(cr + ci)
    steps = xp.zeros_like(zr, dtype=xp.int32)
    for _ in range(24):
        inside = zr * zr + zi * zi < 4
        zr, zi = xp.where(inside, zr * zr - zi * zi + cr, zr), xp.where(inside, 2 * zr * zi + ci, zi)
        steps = steps + xp.astype(inside, xp.int32)
    return steps


@program(Input((4096, 4096)), Input((4096, 4096)))
def gray_scott(xp, u, v):
    """Reaction and diffusion of two substances on a torus."""

    def laplacian(a):
        return xp.roll(a, 1, axis=0) + xp.roll(a, -1, axis=0) + xp.roll(a, 1, axis=1) + xp.roll(a, -1, axis=1) - 4 * a

    v = v / 4
    for _ in range(8):
        reaction = u * v * v
        u, v = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.1 * v
    return u, v


@program(Input((1 << 22,), normal=True), Input((12,), normal=True), tolerance=1e-3)
def mixture_em(xp, x, means):
    """Expectation and maximisation for a mixture of normal distributions."""
    variances, weights = xp.ones_like(means), xp.ones_like(means) / means.shape[0]
    for _ in range(4):
        log_density = xp.log(weights) - 0.5 * (xp.log(variances) + (x[:, None] - means) ** 2 / variances)
        shares = xp.exp(log_density - xp.max(log_density, axis=1, keepdims=True))
        shares = shares / xp.sum(shares, axis=1, keepdims=True)
        mass = xp.sum(shares, axis=0)
        means = xp.sum(shares * x[:, None], axis=0) / mass
        variances = xp.sum(shares * (x[:, None] - means) ** 2, axis=0) / mass
        weights = mass / x.shape[0]
    return means, variances, weights


@program(Input((1 << 16,), "float64"), Input((1000, 1 << 16), "int64", high=1 << 16))
def bootstrap(xp, sample, picks):
    """A confidence interval for a coefficient of variation."""
    resampled = sample[picks]
    ratios = xp.sort(xp.std(resampled, axis=1) / xp.mean(resampled, axis=1))
    return ratios[25], ratios[-26]
