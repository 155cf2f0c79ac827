"""The distributions against scipy.stats. Every device gives the same bits, so these run on the CPU."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

import baracuda_array as xp
from tests.support import widen

N = 50_000
#: The seeds are fixed. With a few hundred tests, a sound generator fails one at this level for 1 seed in 50.
LEVEL = 1e-4


@pytest.fixture
def rng(request):
    return xp.random.default_rng(list(request.node.name.encode()), device="cpu")


def assert_frequencies(counts, chances):
    counts, chances = np.asarray(counts), np.asarray(chances)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] / chances.sum() * counts.sum()).pvalue > LEVEL


def assert_follows(x, cdf):
    """For integers, by chi-square between the quantiles of the first tenth of the sample."""
    x = np.asarray(x)
    assert x.dtype == np.int64
    guide, x = np.split(x, [x.size // 10])
    edges = np.unique(np.quantile(guide, [0.001, *np.arange(1, 50) / 50, 0.999], method="lower"))
    counts = np.bincount(np.searchsorted(edges, x), minlength=edges.size + 1)
    assert_frequencies(counts, np.diff([0, *cdf(edges), 1]))


SINGLE = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("standard_normal", (), stats.norm()),
    ("normal", (3, 0.5), stats.norm(3, 0.5)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(0, 3)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
]
DOUBLE = [
    ("lognormal", (1, 2), stats.lognorm(2, 0, math.e)),
    ("standard_cauchy", (), stats.cauchy()),
    ("gamma", (2, 3), stats.gamma(2, 0, 3)),
    *(("standard_gamma", (a,), stats.gamma(a)) for a in (0.02, 0.5, 0.999, 1, 1.5, 30, 1e5)),
    *(("standard_gamma", (a,), stats.norm(a, a**0.5)) for a in (1e12, 1e22)),
    *(("beta", ab, stats.beta(*ab)) for ab in [(0.02, 0.5), (0.5, 0.5), (1, 1), (2, 0.7), (3, 1e9), (1e6, 2e6)]),
    *(("chisquare", (df,), stats.chi2(df)) for df in (0.1, 7)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.1, 1, 5, 1e8, np.inf)),
    *(("f", dfs, stats.f(*dfs)) for dfs in [(0.5, 0.7), (4, 30)]),
    *(("noncentral_chisquare", a, stats.ncx2(*a)) for a in [(0.5, 1), (3, 100)]),
    ("noncentral_f", (3, 9, 2), stats.ncf(3, 9, 2)),
    *(("pareto", (a,), stats.lomax(a)) for a in (0.1, 3, 1e20)),
    *(("power", (a,), stats.powerlaw(a)) for a in (0.1, 3)),
    *(("weibull", (a,), stats.weibull_min(a)) for a in (0.1, 3)),
    *(("triangular", (1, 1 + 4 * c, 5), stats.triang(c, 1, 4)) for c in (0, 0.3, 1)),
    *(("wald", (2, s), stats.invgauss(2 / s, 0, s)) for s in (1e-9, 1, 1e3)),
    *(("vonmises", (0, k), stats.vonmises(k)) for k in (1e-9, 0.99, 1, 4, 1e8)),
]


@pytest.mark.parametrize(
    ("name", "arguments", "law", "dtype"),
    [
        pytest.param(*case, dtype, id=f"{case[0]}{case[1]} {dtype}")
        for cases, dtype in [(SINGLE, xp.float32), (SINGLE + DOUBLE, xp.float64)]
        for case in cases
    ],
)
def test_continuous(name, arguments, law, dtype, rng):
    x = getattr(rng, name)(*arguments, size=N, dtype=dtype)
    assert x.dtype == dtype
    assert stats.kstest(widen(x), law.cdf).pvalue > LEVEL


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
def test_normal_moments_and_tails(dtype, rng):
    x = widen(rng.standard_normal(2_000_000, dtype))
    for power, mean, variance in [(x, 0, 1), (x * x, 1, 2), (x * x * x, 0, 15), (x * x * x * x, 3, 96)]:
        assert abs(power.mean() - mean) < 4 * math.sqrt(variance / x.size)
    edges = [-np.inf, *np.linspace(-4.25, 4.25, 35), np.inf]
    assert_frequencies(np.histogram(x, edges)[0], np.diff(special.ndtr(edges)))


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16], ids=str)
def test_half_precision_uniforms_are_rounded_down(dtype):
    single, half = (widen(xp.random.default_rng(0, device="cpu").random(N, d)) for d in (xp.float32, dtype))
    assert (half <= single).all()
    assert (single < widen(np.nextafter(half.astype(dtype), dtype.type(2)))).all()


def test_tiny_shapes_do_not_underflow_to_nan(rng):
    x = np.asarray(rng.beta(1e-200, 3e-200, N))
    assert_frequencies([np.sum(x == 0), np.sum(x == 1)], [3, 1])
    assert np.isin(x, [0, 1]).all()
    assert_frequencies(np.asarray(rng.dirichlet([1e-9, 2e-9, 0, 5e-9], N)).sum(0).round(), [1, 2, 0, 5])


def test_vonmises_wraps(rng):
    x = np.asarray(rng.vonmises(3 + 10 * math.pi, 2, N))
    assert (abs(x) <= math.pi).all()
    assert stats.kstest((x - 3 + math.pi) % math.tau - math.pi, stats.vonmises(2).cdf).pvalue > LEVEL


def summed(law, most):
    return lambda k: np.cumsum(law.pmf(np.arange(most)))[k]


DISCRETE = [
    *(("poisson", (m,), stats.poisson(m).cdf) for m in (0.01, 1, 9.99, 10, 15.5, 100, 1e6)),
    *(("poisson", (m,), stats.norm(m, m**0.5).cdf) for m in (1e13, 9e18)),
    *(
        ("binomial", a, stats.binom(*a).cdf)
        for a in [(1, 0.3), (19, 0.5), (20, 0.5), (99, 0.1), (101, 0.1), (99, 0.9), (101, 0.9), (10**6, 0.37)]
    ),
    *(("binomial", (10**18, m / 1e18), stats.poisson(m).cdf) for m in (3, 30)),
    ("binomial", (2**62, 0.25), stats.norm(2.0**60, math.sqrt(3 * 2**58)).cdf),
    *(("negative_binomial", a, stats.nbinom(*a).cdf) for a in [(0.4, 0.3), (20, 0.01)]),
    *(("geometric", (p,), stats.geom(p).cdf) for p in (1e-12, 0.2, 0.9)),
    *(("logseries", (p,), summed(stats.logser(p), 20_000)) for p in (0.05, 0.6, 0.999)),
    *(
        ("hypergeometric", (g, b, n), summed(stats.hypergeom(g + b, g, n), min(g, n) + 1))
        for g, b, n in [(1, 1, 1), (1, 50, 2), (9, 7, 8), (50, 3, 51), (300, 900, 500)]
    ),
    ("hypergeometric", (9 * 10**8, 9 * 10**8, 9 * 10**8), stats.norm(4.5e8 - 0.5, math.sqrt(9e8 / 8)).cdf),
    *(("zipf", (a,), lambda k, a=a: 1 - special.zeta(a, k + 1) / special.zeta(a)) for a in (1.5, 2, 6)),
    (
        "zipf",
        (1.01,),
        lambda k: (special.zeta(1.01) - special.zeta(1.01, k + 1)) / (special.zeta(1.01) - special.zeta(1.01, 2.0**63)),
    ),
    *(("integers", a, stats.randint(*a).cdf) for a in [(0, 2), (-3, 4), (0, 3 * 2**61)]),
    ("integers", (-(2**63), 2**63), stats.uniform(-(2.0**63), 2.0**64).cdf),
]


@pytest.mark.parametrize(("name", "arguments", "cdf"), [pytest.param(*c, id=f"{c[0]}{c[1]}") for c in DISCRETE])
def test_discrete(name, arguments, cdf, rng):
    assert_follows(getattr(rng, name)(*arguments, size=2 * N), cdf)


def test_huge_counts_keep_their_last_digits(rng):
    for x in (rng.poisson(9e18, N), rng.binomial(2**63 - 1, 0.4, N), rng.integers(0, 3 * 2**62, N, xp.uint64)):
        assert_frequencies(np.bincount((np.asarray(x) % 12).astype(int), minlength=12), np.ones(12))


@pytest.mark.filterwarnings("ignore:invalid value")  # SciPy finds the kurtosis too.
def test_the_hat_covers_every_count():
    """The ratio of uniforms is exact only if the mass stays under this curve, which a sample shows poorly."""
    laws = [stats.poisson(m) for m in np.arange(10, 30, 0.37)]
    laws += [stats.binom(n, p) for n in (20, 21, 33, 500) for p in np.linspace(10 / n, 0.5, 9)]
    laws += [
        stats.hypergeom(total, g, n)
        for total in (2, 3, 7, 60)
        for g in range(1, total, 1 + total // 9)
        for n in range(1, total, 1 + total // 7)
    ]
    k = np.arange(400)
    for law in laws:
        mass, centre = law.pmf(k), law.mean() + 0.5
        reach = np.maximum(abs(k - centre), abs(k + 1 - centre)) * np.sqrt(mass / mass.max())
        assert reach.max() <= math.sqrt(2 / math.e * (law.var() + 0.5)) + 1.5 - math.sqrt(3 / math.e)


def test_certain_outcomes(rng):
    for x, wanted in [
        (rng.poisson(0, 9), 0),
        (rng.binomial([0, 7, 7], [0.5, 0, 1]), [0, 0, 7]),
        (rng.geometric(1, 9), 1),
        (rng.geometric(1e-300, 9), 2**63 - 1),
        (rng.logseries(0, 9), 1),
        (rng.negative_binomial(3, 1, 9), 0),
        (rng.hypergeometric([0, 4, 4, 4], [5, 0, 5, 5], [3, 3, 0, 9]), [0, 3, 0, 4]),
        (rng.zipf(np.inf, 9), 1),
        (rng.gamma([0, np.inf]), [0, np.inf]),
        (rng.weibull(0, 9), 0),
        (rng.normal(3, 0, 9), 3),
        (rng.dirichlet([0, 0]), 0),
        (rng.multinomial(5, [1.0]), 5),
    ]:
        assert (np.asarray(x) == wanted).all()


def assert_independent(x, y):
    cells = np.histogram2d(stats.rankdata(x), stats.rankdata(y), 12)[0]
    assert stats.chi2_contingency(cells).pvalue > LEVEL


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
@pytest.mark.parametrize("name", ["random", "standard_normal", "standard_cauchy"])
def test_independence_of_neighbours_calls_children_and_seeds(name, dtype, rng):
    sources = [rng, rng, *rng.spawn(2), *(xp.random.default_rng(seed, device="cpu") for seed in (0, 1))]
    samples = [np.asarray(getattr(source, name)(N, dtype=dtype)) for source in sources]
    for x, y in [*itertools.pairwise(samples), *((samples[0][::8], samples[0][lag::8]) for lag in (1, 2, 4))]:
        assert_independent(x, y)


def test_dirichlet(rng):
    alpha = np.array([0.3, 1, 2, 9, 4])
    x = np.asarray(rng.dirichlet(alpha, N))
    np.testing.assert_allclose(x.sum(1), 1, rtol=1e-15)
    for a, column in [*zip(alpha, x.T, strict=True), (alpha[1] + alpha[4], x[:, 1] + x[:, 4])]:
        assert stats.kstest(column, stats.beta(a, alpha.sum() - a).cdf).pvalue > LEVEL


def test_counts_in_categories(rng):
    colors = np.array([3, 40, 0, 11, 25, 21])
    for x, law in [
        (rng.multinomial(60, colors / 100, N), lambda part: stats.binom(60, part / 100)),
        (rng.multivariate_hypergeometric(colors, 60, N), lambda part: stats.hypergeom(100, part, 60)),
    ]:
        x = np.asarray(x)
        assert (x.sum(1) == 60).all() and not x[:, 2].any()
        for chosen in ([0], [1], [3], [4], [5], [1, 4]):
            assert_follows(x[:, chosen].sum(1), law(colors[chosen].sum()).cdf)


def test_multivariate_normal(rng):
    factor = np.random.default_rng(0).normal(size=(5, 5)) * np.logspace(-8, 8, 5)[:, None]
    mean = factor[:, 0] * 3
    x = np.asarray(rng.multivariate_normal(mean, factor @ factor.T, N, "raise", method="cholesky"))
    white = np.linalg.solve(factor, (x - mean).T)
    assert abs(np.cov(white) - np.eye(5)).max() < 5 * math.sqrt(2 / N)
    assert stats.kstest((white**2).sum(0), stats.chi2(5).cdf).pvalue > LEVEL


def test_singular_covariances(rng):
    x = np.asarray(
        rng.multivariate_normal([0, 0, 7, 0], [[2, 1, 0, 3], [1, 5, 0, 6], [0] * 4, [3, 6, 0, 9]], 99, "raise")
    )
    np.testing.assert_allclose(x[:, 0] + x[:, 1], x[:, 3], atol=1e-12)
    assert (x[:, 2] == 7).all()
    points = np.linspace(0, 5, 80)
    smooth = np.exp(-((points - points[:, None]) ** 2))
    x = np.asarray(rng.multivariate_normal(points, smooth, 10_000, "raise"))
    assert abs(np.cov(x.T) - smooth).max() < 5 * math.sqrt(2 / 10_000)


def frequencies(rows, outcomes):
    found = [tuple(row) for row in np.asarray(rows).tolist()]
    assert set(found) <= set(outcomes)
    return [found.count(outcome) for outcome in outcomes]


def test_every_order_is_as_likely(rng):
    orders = list(itertools.permutations(range(4)))
    assert_frequencies(frequencies(rng.permuted(np.tile(np.arange(4), (N, 1)), axis=1), orders), np.ones(24))
    assert_frequencies(frequencies([np.asarray(rng.permutation(4)) for _ in range(600)], orders), np.ones(24))


def test_choice(rng):
    p = np.array([0, 0.1, 0.6, 0, 0.3, 0])
    assert_frequencies(np.bincount(np.asarray(rng.choice(6, N, p=p)), minlength=6), p)
    assert_frequencies(np.bincount(np.asarray(rng.choice(6, N))), np.ones(6))
    pairs = list(itertools.permutations([1, 2, 4], 2))
    drawn = [np.asarray(rng.choice(6, 2, replace=False, p=p)) for _ in range(600)]
    assert_frequencies(frequencies(drawn, pairs), [p[a] * p[b] / (1 - p[a]) for a, b in pairs])


@pytest.mark.parametrize("length", [N, 8 * N + 1023, 8 * N + 1024, 2**63 - 1])
def test_choice_without_replacement(length, rng):
    x = np.asarray(rng.choice(length, N, replace=False))
    assert np.unique(x).size == N and x.min() >= 0 and x.max() < length
    assert stats.kstest(x / length, "uniform").pvalue > LEVEL
    assert_independent(x, np.arange(N))
