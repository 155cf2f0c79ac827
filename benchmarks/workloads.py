"""What the benchmark runs. Every library gets the same function body, with its own namespace as `xp`."""

import dataclasses
from collections.abc import Callable

from scipy import special, stats
from sklearn import decomposition, linear_model, metrics, mixture, naive_bayes, preprocessing

N = 1 << 26


@dataclasses.dataclass(frozen=True)
class Input:
    """Random numbers: uniform in [low, low + 1), or normal to a `power`; for an integer dtype, from 0 up to `high`."""

    shape: tuple
    dtype: str = "float32"
    normal: bool = False
    high: int = 2
    power: int = 1
    channels_last: bool = False
    low: float = 0.5
    #: Added to the diagonal of each matrix.
    diagonal: float = 0


@dataclasses.dataclass(frozen=True)
class Workload:
    suite: str
    name: str
    function: Callable
    #: Each is an Input, or a function that makes a tensor.
    inputs: tuple
    #: The fewest bytes moved, in multiples of the first input; 0 where there is no such floor.
    traffic: float = 0
    #: The allowed error in norm, where the dtype's is too strict.
    tolerance: float | None = None
    #: If not 0, what is timed is the pullback to this many of the first inputs.
    varied: int = 0
    #: PyTorch's best way to the same result, where its interface differs.
    in_torch: Callable | None = None


WORKLOADS = []
#: The allowed error in norm. Other dtypes must be exact.
TOLERANCES = {"float64": 1e-9, "float32": 1e-5, "complex64": 1e-5, "float16": 5e-3, "bfloat16": 3e-2}


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def add(suite, name, function, *inputs, **options):
    WORKLOADS.append(Workload(suite, name, function, inputs, **options))


def script(*inputs, suite="scripts", **options):
    return lambda function: add(suite, function.__name__, function, *inputs, **options)


vector, grid, table, small = Input((N,)), Input((8192, 8192)), Input((1 << 20, 64), normal=True), Input((1000,))

# scripts: NumPy-style code with no decorator


@script(vector, vector, traffic=3)
def haversine(xp, lat, lon):
    h = xp.sin((lat - 0.7) / 2) ** 2 + xp.cos(lat) * 0.76 * xp.sin((lon - 0.1) / 2) ** 2
    return 12742 * xp.asin(xp.sqrt(h))


@script(vector, vector, vector, traffic=5)
def black_scholes(xp, spot, strike, years):
    def cdf(d):
        return 0.5 * (1 + xp.tanh(0.7978845608 * (d + 0.044715 * d * d * d)))

    spread = 0.3 * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + 0.065 * years) / spread
    discounted = strike * xp.exp(-0.02 * years)
    call = spot * cdf(d1) - discounted * cdf(d1 - spread)
    return call, call - spot + discounted


@script(grid, traffic=20)
def heat_10_steps(xp, start):
    u = start * 1
    for _ in range(10):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


@script(Input((8192, 3)), tolerance=1e-4)
def nbody(xp, position):
    offset = position[:, None, :] - position[None, :, :]
    return xp.sum(offset * (xp.sum(offset * offset, axis=-1, keepdims=True) + 0.01) ** -1.5, axis=1)


@script(vector, vector, traffic=2)
def rmse(xp, a, b):
    return xp.sqrt(xp.mean((a - b) ** 2))


@script(Input((1 << 19, 16), normal=True), Input((32, 16), normal=True), tolerance=1e-2)
def nearest_centre(xp, points, centres):
    distance = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1)
    return xp.argmin(distance, axis=1), xp.mean(distance)


@script(vector, vector, vector, vector, traffic=7)
def adam(xp, weight, gradient, m, v):
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient * gradient
    return weight - 1e-3 * (m / 0.1) / (xp.sqrt(v / 0.001) + 1e-8), m, v


@script(Input((32768, 2048), normal=True), traffic=2)
def standardise_rows(xp, x):
    centred = x - xp.mean(x, axis=1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=1, keepdims=True) + 1e-5)


# host: small arrays, where the cost of a call decides

add("host", "one op", lambda xp, a, b: a + b, small, small)
add("host", "nine ops", lambda xp, a, b: xp.exp(-(a * b + 1.5) * 0.5) / (a + b) - b * 2.0, small, small)
add("host", "sum to float", lambda xp, a: float(xp.sum(a)), small)
add("host", "matmul 32", lambda xp, a: a @ a, Input((32, 32)))

# kernels: one function at a time

add("kernels", "add", lambda xp, a, b: a + b, vector, vector, traffic=3)
add("kernels", "transpose", lambda xp, a: xp.reshape(a.T, (-1,)), grid, traffic=2)
add("kernels", "sum all", lambda xp, a: xp.sum(a), vector, traffic=1)
add("kernels", "sum columns", lambda xp, a: xp.sum(a, axis=0), table, traffic=1)
add("kernels", "sum short rows", lambda xp, a: xp.sum(a, axis=1), table, traffic=1)
add("kernels", "var columns", lambda xp, a: xp.var(a, axis=0), table, traffic=1)
add("kernels", "argmax short rows", lambda xp, a: xp.argmax(a, axis=1), table, traffic=1)
add("kernels", "cumsum", lambda xp, a: xp.cumulative_sum(a), vector, traffic=2)
add("kernels", "cumsum columns", lambda xp, a: xp.cumulative_sum(a, axis=0), grid, traffic=2)
add("kernels", "cumsum rows", lambda xp, a: xp.cumulative_sum(a, axis=1), grid, traffic=2)
add("kernels", "sort", lambda xp, a: xp.sort(a), vector)
add("kernels", "sort short rows", lambda xp, a: xp.sort(a, axis=1), table, traffic=2)
add("kernels", "mask select", lambda xp, a: a[a > 1], vector, traffic=1.5)
rows = Input((1 << 20,), "int64", high=1 << 20)
add("kernels", "take rows", lambda xp, a, i: xp.take(a, i, axis=0), table, rows, traffic=2)

# vendor: the vendor's libraries, where we should add nothing

add("vendor", "matmul 4096", lambda xp, a, b: a @ b.T, Input((4096, 4096)), Input((4096, 4096)))
add("vendor", "matmul batched float16", lambda xp, a, b: a @ b, *[Input((64, 1024, 1024), "float16")] * 2)
signals = Input((4096, 4096), "complex64")
add("vendor", "fft rows", lambda xp, a: xp.fft.fft(a), signals)
add("vendor", "ifft columns", lambda xp, a: xp.fft.ifft(a, axis=0), signals)
add("vendor", "fftn", lambda xp, a: xp.fft.fftn(a), signals)
add("vendor", "rfft", lambda xp, a: xp.fft.rfft(a), vector)
add("vendor", "rfftn and back", lambda xp, a: xp.fft.irfftn(xp.fft.rfftn(a)), grid)


def dominant(xp, a):
    """Symmetric, positive definite and well conditioned, from normal numbers."""
    n = a.shape[-1]
    return a + xp.matrix_transpose(a) + 8 * n**0.5 * xp.eye(n, dtype=a.dtype, device=a.device)


square, stack = Input((4096, 4096), normal=True), Input((1 << 16, 16, 16), normal=True)
add("vendor", "solve 4096", lambda xp, a, b: xp.linalg.solve(dominant(xp, a), b), square, Input((4096, 64)))
add("vendor", "cholesky 4096", lambda xp, a: xp.linalg.cholesky(dominant(xp, a)), square)
add("vendor", "inv batched 16", lambda xp, a: xp.linalg.inv(dominant(xp, a)), stack)
add("vendor", "eigvalsh 2048", lambda xp, a: xp.linalg.eigvalsh(dominant(xp, a)), Input((2048, 2048), "float64", True))

# scipy and sklearn: their code, unmodified

squares = dataclasses.replace(table, power=2)
add("scipy", "zscore", lambda xp, x: stats.zscore(x, axis=0), table)
add("scipy", "skew", lambda xp, x: stats.skew(x, axis=0), squares, tolerance=1e-4)
add("scipy", "describe", lambda xp, x: stats.describe(x, axis=0)[2:], squares, tolerance=1e-4)
add("scipy", "pearsonr", lambda xp, a, b: tuple(stats.pearsonr(a, a + b)), vector, vector, tolerance=1e-4)
add("scipy", "ttest_ind", lambda xp, a, b: tuple(stats.ttest_ind(a, b + 0.1)), vector, vector, tolerance=1e-4)
add("scipy", "entropy", lambda xp, x: stats.entropy(x, axis=1), grid)
add("scipy", "logsumexp", lambda xp, x: special.logsumexp(x, axis=1), grid)
add("scipy", "softmax", lambda xp, x: special.softmax(x, axis=1), grid)


def labels(xp, x):
    return xp.astype(x[:, 0] + x[:, 1] > x[:, 2] ** 3, xp.int64)


def estimator(make, use, **options):
    add("sklearn", type(make()).__name__, lambda xp, x: use(make(), xp, x), table, **options)


estimator(preprocessing.StandardScaler, lambda model, xp, x: model.fit_transform(x))
estimator(preprocessing.MinMaxScaler, lambda model, xp, x: model.fit_transform(x))
estimator(
    lambda: decomposition.PCA(8, svd_solver="covariance_eigh"),
    lambda model, xp, x: model.fit(x).explained_variance_,
    tolerance=1e-4,
)
estimator(
    lambda: linear_model.Ridge(solver="svd"), lambda model, xp, x: model.fit(x, x[:, 0] + 1).coef_, tolerance=1e-4
)
estimator(
    lambda: linear_model.LogisticRegression(max_iter=20),
    lambda model, xp, x: model.fit(x, labels(xp, x)).coef_,
    tolerance=2e-2,
)
estimator(
    lambda: mixture.GaussianMixture(8, max_iter=3, tol=0, init_params="random_from_data", random_state=0),
    lambda model, xp, x: model.fit(x).weights_,
    tolerance=2e-2,
)
estimator(naive_bayes.GaussianNB, lambda model, xp, x: model.fit(x, labels(xp, x)).predict_proba(x), tolerance=1e-4)
add("sklearn", "rbf_kernel", lambda xp, x, y: metrics.pairwise.rbf_kernel(x, y), *[Input((16384, 64), normal=True)] * 2)
add("sklearn", "r2_score", lambda xp, a, b: metrics.r2_score(a, b), vector, vector)

# shapes: the same kinds of work at odd sizes, on other axes, dtypes and layouts


def reduction(name, shape, axis, dtype="float32", **options):
    label = f"{name} {'x'.join(map(str, shape))} axis {axis}" + ("" if dtype == "float32" else f" {dtype}")
    add("shapes", label, lambda xp, a: getattr(xp, name)(a, axis=axis), Input(shape, dtype), traffic=1, **options)


reduction("sum", (N + 3,), 0)
reduction("sum", (8192, 8192), 0)
reduction("sum", (8192, 8192), 1)
reduction("sum", (8191, 8191), 0)
reduction("sum", (8191, 8191), 1)
reduction("sum", (64, 1 << 20), 0)
reduction("sum", (64, 1 << 20), 1)
reduction("sum", (1 << 24, 3), 0)
reduction("sum", (1 << 24, 3), 1)
reduction("sum", (1 << 23, 7), 1)
reduction("sum", (1_000_003, 67), 0)
reduction("sum", (1_000_003, 67), 1)
reduction("sum", (512, 300, 400), 1)
reduction("sum", (1 << 16, 100, 10), 1)
reduction("sum", (64, 256, 4096), (0, 2))
reduction("sum", (1 << 21, 64), 1, "float16")
reduction("sum", (1 << 28,), 0, "int8")
reduction("var", (1 << 19, 64), 0, "float64")
reduction("var", (1 << 20, 64), 1)
reduction("var", (N,), 0)
reduction("max", (1 << 19, 64), 1, "float64")
reduction("argmax", (1 << 20, 64), 0)
reduction("argmax", (N,), 0)
add("shapes", "add misaligned", lambda xp, a, b: a[1:] + b[:-1], vector, vector, traffic=3)
add("shapes", "add float16", lambda xp, a, b: a + b, *[Input((2 * N,), "float16")] * 2, traffic=3)
add("shapes", "add int8 misaligned", lambda xp, a, b: a[1:-2] + b[3:], *[Input((4 * N,), "int8")] * 2, traffic=3)
add("shapes", "add a row, odd", lambda xp, a: a + a[0], Input((8191, 8191)), traffic=2)
add("shapes", "add a transpose", lambda xp, a, b: a + b.T, grid, grid, traffic=3)
add("shapes", "transpose odd float64", lambda xp, a: xp.reshape(a.T, (-1,)), Input((5001, 7003), "float64"), traffic=2)
add("shapes", "transpose float16", lambda xp, a: xp.reshape(a.T, (-1,)), Input((8192, 16384), "float16"), traffic=2)
add("shapes", "transpose 3 columns", lambda xp, a: xp.reshape(a.T, (-1,)), Input((1 << 24, 3)), traffic=2)
add("shapes", "transpose 3 rows", lambda xp, a: xp.reshape(a.T, (-1,)), Input((3, 1 << 24)), traffic=2)
add("shapes", "concat", lambda xp, a, b: xp.concat([a, b], axis=1), grid, grid, traffic=4)


def softmax(xp, x, axis):
    shifted = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return shifted / xp.sum(shifted, axis=axis, keepdims=True)


for shape, axis in (((8192, 8192), 1), ((65537, 1001), 1), ((1 << 22, 10), 1), ((64, 21, 50176), 1), ((8192, 8192), 0)):
    name = f"softmax {'x'.join(map(str, shape))} axis {axis}"
    add("shapes", name, lambda xp, x, axis=axis: softmax(xp, x, axis), Input(shape), traffic=2)


@script(Input((8192, 8192), "int32"), suite="shapes", traffic=2)
def game_of_life(xp, board):
    neighbours = sum(xp.roll(board, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return xp.astype((neighbours == 3) | ((board == 1) & (neighbours == 2)), board.dtype)


@script(Input((321, 321, 321), "float64"), suite="shapes", traffic=2)
def laplacian_3d(xp, u):
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 5 * u[1:-1, 1:-1, 1:-1]


@script(Input((4096, 100)), Input((2000, 100)), suite="shapes")
def pairwise_distances(xp, a, b):
    return xp.sqrt(xp.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=-1))
