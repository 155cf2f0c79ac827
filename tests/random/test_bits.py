"""The random streams: their layout, their sameness on every device and in every release, and how they fuse."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._random import direct, samplers
from baracuda_array.random import default_rng
from tests.support import FLOATS, LARGE, assert_close, assert_equal, assert_identical, launches, put

WORD = 2**32 - 1
#: Counter, key and result, from the known answers that Random123 publishes.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((WORD,) * 4, (WORD,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def joined(words):
    return sum(int(word) << 32 * n for n, word in enumerate(words))


def block(key, counter):
    """Philox as a function from 64 and 128 bits to 128."""
    low, high = direct.Stream(key, counter >> 64).block(np.array([counter % 2**64], np.uint64))
    return int(low[0]) | int(high[0]) << 64


@pytest.mark.parametrize(("counter", "key", "result"), KNOWN_ANSWERS)
def test_known_answers(counter, key, result):
    assert block(joined(key), joined(counter)) == joined(result)


def test_the_documented_layout(device):
    key, start = np.random.SeedSequence(5).generate_state(2, np.uint64).tolist()

    def bits(call, width, index):
        number, place = divmod(index, 128 // width)
        return block(key, (start + 256 * call) % 2**64 << 64 | number) >> width * place & 2**width - 1

    rng, far = default_rng(5), 2**47 + 1
    assert_equal(
        rng.random((3, 3), xp.float32),
        np.reshape([(bits(0, 32, i) >> 8) / 2**24 for i in range(9)], (3, 3)),
        xp.float32,
    )
    assert_equal(rng.random(9), [(bits(1, 64, i) >> 11) / 2**53 for i in range(9)])
    for call, (low, high) in enumerate([(-3, 4), (-(2**63), 2**63), (-5, 2**63 - 7)], 2):
        assert np.asarray(rng.integers(low, high, 99)).tolist() == [
            low + (bits(call, 128, i) * (high - low) >> 128) for i in range(99)
        ]
    assert rng.bytes(20) == b"".join(bits(5, 64, i).to_bytes(8, "little") for i in range(3))[:20]
    if device != xp.Device("cpu"):
        assert_equal(rng.random(2**48)[far : far + 5], [(bits(6, 64, far + i) >> 11) / 2**53 for i in range(5)])


def test_normals_are_those_of_box_and_muller():
    key, start = np.random.SeedSequence(5).generate_state(2, np.uint64).tolist()
    wanted = []
    for number in range(200):
        turn, length = divmod(block(key, start << 64 | number), 2**64)
        radius = math.sqrt(-2 * math.log((length | 1) / 2**64)) * (-1) ** (turn >> 63)
        angle = ((turn << 2) + 2**63) % 2**64 * math.pi / 2**65 - math.pi / 4
        wanted += [radius * math.cos(angle), radius * math.sin(angle)][:: (-1) ** (turn >> 62)]
    assert_close(default_rng(5, device="cpu").standard_normal(400), wanted, scale=1)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_extreme_bits_stay_inside_the_range(dtype):
    most = np.iinfo(dtype).max
    bits = np.array([0, 1, most // 4 + 1, most // 2, most // 2 + 1, most - 1, most], dtype)
    assert (direct.unit(bits) < 1).all()
    for x in (direct.open_unit(bits), 1 - direct.open_unit(bits), direct.exponential(bits)):
        assert (x > 0).all() and np.isfinite(x).all()
    z = direct.normal(*np.meshgrid(bits, bits), np.array([0, 1])[:, None, None])
    assert (z != 0).all() and (abs(z) < 9.5).all()


@pytest.mark.parametrize(
    ("name", "dtype"), [("log", xp.float32), *((name, xp.float64) for name in ("log", "log1p", "exp", "expm1"))]
)
def test_portable_functions(name, dtype, device):
    source, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.exp(source.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 0.01, 300))
    near = source.uniform(-1, 2, 600) + (name == "log")
    x = np.concatenate([sizes if "log" in name else source.uniform(-745, 709, 300), near, near * 1e-9]).astype(dtype)
    wanted = [getattr(math, name)(float(value)) for value in x]
    function = getattr(samplers, name)
    assert_close(function(put(x)), wanted, ulps=3, scale=info.tiny, dtype=dtype)
    assert_identical(function(put(x)), np.asarray(function(xp.asarray(x, device="cpu"))))
    special = np.array([0, np.inf, -np.inf, np.nan, *([-1, -2] if "log" in name else [800, -800])], dtype)
    with np.errstate(all="ignore"):
        assert_equal(function(put(special)), getattr(np, name)(special))


SHAPES = [1e-320, 1e-3, 0.3, 0.999, 1, 2.5, 1e3, 1e17, 1e300]
COLUMN = [[-2.0], [3.0]]
#: A call of each method with parameters on both sides of each switch of algorithm. `n` sets the size.
CALLS = {
    **{f"random {dtype}": lambda r, n, d=dtype: r.random(n, d) for dtype in FLOATS},
    **{
        f"{name} {dtype}": lambda r, n, m=name, d=dtype: getattr(r, m)(size=n, dtype=d)
        for name in ("standard_normal", "standard_exponential", "gumbel", "laplace", "logistic", "rayleigh")
        for dtype in (xp.float32, xp.float64)
    },
    "uniform": lambda r, n: r.uniform(COLUMN, 7.1, (2, n), dtype=xp.float32),
    "normal": lambda r, n: r.normal(COLUMN, 0.3, (2, n), dtype=xp.bfloat16),
    "exponential": lambda r, n: r.exponential(0.3, n, dtype=xp.float16),
    "lognormal": lambda r, n: r.lognormal(1, [0.1, 400], (n, 2)),
    "standard_cauchy": lambda r, n: r.standard_cauchy(n),
    **{
        name: lambda r, n, m=name: getattr(r, m)(SHAPES, size=(n, 9))
        for name in ("pareto", "power", "weibull", "gamma", "chisquare", "standard_t")
    },
    "standard_gamma": lambda r, n: r.standard_gamma(put([0, -1, np.nan, np.inf, *SHAPES]), (n, 13)),
    "beta": lambda r, n: r.beta(SHAPES, np.roll(SHAPES, 1), (n, 9)),
    "f": lambda r, n: r.f(SHAPES, 3, (n, 9)),
    "noncentral_chisquare": lambda r, n: r.noncentral_chisquare(0.7, [0, 3, 1e9], (n, 3)),
    "noncentral_f": lambda r, n: r.noncentral_f(3, 9, [0, 3, 1e9], (n, 3)),
    "triangular": lambda r, n: r.triangular(-1, [-1, 0.3, 2], 2, (n, 3)),
    "wald": lambda r, n: r.wald(2, [1e-9, 1, 1e9], (n, 3)),
    "vonmises": lambda r, n: r.vonmises(3, put([0, -1, np.nan, np.inf, *SHAPES]), (n, 13)),
    "integers": lambda r, n: r.integers([-(2**63), -4, 0], [2**63, 9, 3 * 2**61], (n, 3)),
    "integers uint8": lambda r, n: r.integers(256, size=n, dtype=xp.uint8),
    "poisson": lambda r, n: r.poisson([0, 1e-300, 0.5, 9.99, 10, 17.3, 1e6, 9e18], (n, 8)),
    "binomial": lambda r, n: r.binomial(
        [[0], [1], [19], [20], [999], [2**63 - 1]], [0, 1e-18, 0.3, 0.5, 0.9, 1], (n // 4, 6, 6)
    ),
    "negative_binomial": lambda r, n: r.negative_binomial(2.5, [1e-6, 0.4, 1], (n, 3)),
    "geometric": lambda r, n: r.geometric([1e-300, 1e-9, 0.3, 1], (n, 4)),
    "logseries": lambda r, n: r.logseries([0, 0.4, 1 - 1e-15], (n, 3)),
    "hypergeometric": lambda r, n: r.hypergeometric([0, 1, 9, 10**8], [5, 10**8, 7, 10**7], [5, 3, 8, 10**6], (n, 4)),
    "zipf": lambda r, n: r.zipf([1 + 1e-15, 1.1, 3, np.inf], (n, 4)),
    "dirichlet": lambda r, n: r.dirichlet([1e-3, 0, 2, 0.4, 30], n),
    "multinomial": lambda r, n: r.multinomial(99, [0.2, 0.5, 0.3], n),
    "multivariate_hypergeometric": lambda r, n: r.multivariate_hypergeometric([5, 0, 30, 9], 20, n),
    "multivariate_normal": lambda r, n: r.multivariate_normal([1, 2, 3], [[2, 1, 3], [1, 5, 6], [3, 6, 9]], n),
    "choice": lambda r, n: r.choice([3, 5, 7], n, p=[0.1, 0.6, 0.3]),
    "choice few": lambda r, n: r.choice(9 * n + 1024, n, replace=False),
    "choice weighted": lambda r, n: r.choice(n, n // 2, replace=False, p=np.arange(n) / (n * (n - 1) / 2)),
    "permutation": lambda r, n: r.permutation(n),
    "permuted": lambda r, n: r.permuted(np.arange(3 * n).reshape(3, n), axis=0),
}
#: Between them these use every function of the kernels' headers.
EMULATED = [
    *(name for name in CALLS if name.startswith(("random", "standard_normal"))),
    *"normal exponential standard_gamma beta vonmises integers poisson binomial hypergeometric zipf".split(),
    *"dirichlet choice".split(),
    "gumbel float32",
]


def assert_same_as_on_the_cpu(name, size, monkeypatch):
    got = CALLS[name](default_rng(11), size)
    assert got.device == xp.Device()
    monkeypatch.setitem(globals(), "put", lambda data: xp.asarray(data, device="cpu"))
    assert_identical(got, np.asarray(CALLS[name](default_rng(11, device="cpu"), size)))


@pytest.mark.parametrize("name", EMULATED)
def test_the_kernels_give_the_bits_of_the_cpu(name, emulated, monkeypatch):
    assert_same_as_on_the_cpu(name, 2001 if name.startswith(("random", "standard_normal")) else 300, monkeypatch)


@pytest.mark.parametrize("name", CALLS)
def test_a_gpu_gives_the_bits_of_the_cpu(name, real_gpu, monkeypatch):
    assert_same_as_on_the_cpu(name, 40_001, monkeypatch)


def digest(x):
    host = np.asarray(x)
    host = np.nan_to_num(host.astype("<f8"), nan=-7, posinf=np.inf, neginf=-np.inf) if x.dtype in FLOATS else host
    return hashlib.sha256(host.tobytes()).hexdigest()[:16]


def test_the_streams_never_change():
    """Users rely on these bits. The file records them; other tests show that they are right."""
    pinned = json.loads(Path(__file__).with_name("streams.json").read_text())
    assert {name: digest(call(default_rng(11, device="cpu"), 300)) for name, call in CALLS.items()} == pinned


def test_a_reduction_of_draws_stores_nothing(gpu):
    def moment(seed):
        return xp.sum(default_rng(seed).random(LARGE, xp.float32) ** 2)

    (launch,), total = launches(moment, 1)
    assert launch.bytes_read == 0 and launch.bytes_written == 4
    assert_close(total, np.sum(np.asarray(default_rng(1, device="cpu").random(LARGE, xp.float32), np.float64) ** 2), 16)
    with xp.profile() as profile:
        xp.evaluate(other := moment(2**200))
    assert not profile.compiles
    assert float(other) != float(total)


def test_new_parameters_compile_nothing(gpu):
    rng = default_rng(0)
    xp.evaluate(rng.gamma(0.5, 2, 10), rng.poisson(3, 10))
    with xp.profile() as profile:
        xp.evaluate(rng.gamma(7, 1, 10), rng.poisson(300, 10))
    assert profile.launches and not profile.compiles and not profile.host_copies


@pytest.mark.parametrize("columns", [256, 258])
def test_a_pending_draw_has_the_same_bits_through_every_view(columns, gpu):
    shape, bias = (300, columns), np.arange(columns, dtype=np.float32)
    wanted = np.asarray(default_rng(3, device="cpu").standard_normal(shape, xp.float32))
    for view in (lambda x: x + bias, lambda x: x[1:, 1:-3] * 2, lambda x: x[:, 4:][::-1] * 2, lambda x: x.T[::2] * 2):
        assert_equal(view(default_rng(3).standard_normal(shape, xp.float32)), view(wanted))


def test_draws_do_not_depend_on_fusion_or_size(gpu):
    with xp.plans.prefer(fuse=False):
        unfused = default_rng(3).normal(1, 2, 50)
    assert_equal(default_rng(3).normal(1, 2, 500)[:50], np.asarray(unfused))
