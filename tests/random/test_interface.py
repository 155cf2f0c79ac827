"""Generator's arguments, errors and state, against NumPy's."""

import copy
import doctest
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array.random import Generator, default_rng
from tests.support import FLOATS, INTEGERS, assert_equal, put

METHODS = [name for name in dir(Generator) if not name.startswith("_")]
#: Valid parameters for each distribution of single numbers.
PARAMETERS = {
    **dict.fromkeys("random standard_normal standard_exponential standard_cauchy".split(), ()),
    **dict.fromkeys(
        "exponential rayleigh pareto power weibull standard_gamma chisquare standard_t poisson zipf".split(), (2.0,)
    ),
    **dict.fromkeys("uniform normal gumbel laplace logistic lognormal wald vonmises gamma beta f".split(), (1.0, 2.0)),
    **dict.fromkeys(["geometric", "logseries"], (0.5,)),
    **dict.fromkeys(["binomial", "negative_binomial"], (5, 0.5)),
    **dict.fromkeys(["triangular", "noncentral_f"], (1.0, 2.0, 3.0)),
    "noncentral_chisquare": (1.0, 2.0),
    "integers": (1, 5),
    "hypergeometric": (5, 6, 7),
}


def on_cpu(seed=0):
    return default_rng(seed, device="cpu")


def test_numpys_methods_and_signatures():
    assert set(dir(np.random.Generator)) - set(dir(Generator)) <= {"bit_generator"} | {
        name for name in dir(np.random.Generator) if name.startswith("_")
    }
    for name in METHODS:
        try:
            theirs = list(inspect.signature(getattr(np.random.Generator, name)).parameters.values())[1:]
        except ValueError:  # Older NumPy has no signatures.
            continue
        ours = list(inspect.signature(getattr(Generator, name)).parameters.values())[1:]
        assert [(p.name, p.kind, p.default) for p in ours[: len(theirs)]] == [
            (p.name, p.kind, p.default) for p in theirs
        ]
        assert all(p.kind is p.KEYWORD_ONLY for p in ours[len(theirs) :])


def test_docstring_examples(device):
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for name in METHODS:
        runner.run(parser.get_doctest(getattr(Generator, name).__doc__, {"xp": xp}, name, None, 0))
    assert runner.tries > 4 and not runner.failures


def outcome(rng, name, *args, **kwargs):
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(getattr(rng, name)(*args, **kwargs))
    except (ValueError, TypeError, OverflowError) as error:
        assert not isinstance(rng, Generator) or str(error).startswith(name)
        return next(kind for kind in (ValueError, TypeError, OverflowError) if isinstance(error, kind))
    return result.shape, result.dtype


def assert_as_numpy(name, *args, **kwargs):
    wanted, rng = outcome(np.random.default_rng(0), name, *args, **kwargs), on_cpu()
    assert outcome(rng, name, *args, **kwargs) == wanted, (args, kwargs)
    if isinstance(wanted, type):
        assert float(rng.random()) == float(on_cpu().random())


@pytest.mark.parametrize("name", PARAMETERS)
def test_shapes_dtypes_and_errors_are_numpys(name):
    given = PARAMETERS[name]
    for size in (None, (), 0, 3, (2, 0), [2, np.int8(3)], -1, 2.5):
        assert_as_numpy(name, *given, size=size)
    for n, value in enumerate(given):
        for size in (None, (4, 2, 3), (3, 2)):
            assert_as_numpy(
                name, *given[:n], np.full((2, 1), value), *(np.full(3, v) for v in given[n + 1 :]), size=size
            )
        for other in (-1, 0, 1, 20, [value, -1], np.asarray(value), *[np.nan, 0.5] * isinstance(value, float)):
            assert_as_numpy(name, *given[:n], other, *given[n + 1 :])
        assert outcome(on_cpu(), name, *given[:n], 1j, *given[n + 1 :]) is TypeError
        assert outcome(on_cpu(), name, *given[:n], "1", *given[n + 1 :]) is TypeError


@pytest.mark.parametrize("name", [name for name in PARAMETERS if PARAMETERS[name]])
def test_every_kind_of_parameter_gives_the_same_numbers(name):
    given = PARAMETERS[name]
    wanted = np.asarray(getattr(on_cpu(), name)(*given, size=4))
    kinds = [lambda v: v, lambda v: [v] * 4, lambda v: np.full(4, v), lambda v: xp.full(8, v, device="cpu")[::2]]
    kinds.append(lambda v: xp.asarray(v, dtype=xp.uint8 if isinstance(v, int) else xp.bfloat16, device="cpu"))
    for first in kinds:
        for rest in kinds:
            assert_equal(getattr(on_cpu(), name)(first(given[0]), *map(rest, given[1:]), size=4), wanted)


@pytest.mark.parametrize("name", [name for name in PARAMETERS if name != "integers"])
def test_continuous_dtypes(name):
    method = getattr(on_cpu(), name)
    if method(*PARAMETERS[name]).dtype == xp.float64:
        assert [method(*PARAMETERS[name], size=3, dtype=dtype).dtype for dtype in FLOATS] == FLOATS
        assert outcome(on_cpu(), name, *PARAMETERS[name], dtype=xp.int32) is TypeError
    else:
        assert "dtype" not in inspect.signature(method).parameters


def test_half_precision_rounds_once():
    for dtype in (xp.float16, xp.bfloat16):
        single = on_cpu().normal(0.1, [3, 7], (99, 2), dtype=xp.float32)
        assert_equal(on_cpu().normal(0.1, [3, 7], (99, 2), dtype=dtype), np.asarray(single).astype(dtype))


def test_other_calls_are_as_in_numpy():
    table, p = np.arange(24).reshape(2, 3, 4), [0.5, 0.5, 0]
    for args in [
        (5,),
        (0,),
        (0, 0),
        (-1,),
        ([], 0),
        ([],),
        (range(4), 2),
        (table,),
        (table, (5, 1), True, p, 1),
        (table, 2, False, None, -1),
        (3, 4, False),
        (3, 3, False, p),
        (3, 0, False, p),
        (3, 2, True, [0.5, 0.6, -0.1]),
        (3, 2, True, [0.5, 0.4, 0]),
        (3, 2, True, [np.nan, 1, 0]),
        (2, 2, True, p),
        (3, 2, True, np.float32([1 / 3] * 3)),
        (3, 2, True, [p]),
        (np.array(3), ()),
        (10**12, 3, False),
    ]:
        assert_as_numpy("choice", *args)
    assert outcome(on_cpu(), "choice", 2.5) is TypeError
    assert outcome(on_cpu(), "choice", table, axis=3) is ValueError
    for args in [(0,), (5,), ([1.5, 2],), (table, 2), (table, 3), (np.zeros((0, 2)),), (2.5,)]:
        assert_as_numpy("permutation", *args)
    for axis in (None, 0, -1, 3):
        assert_as_numpy("permuted", table.T, axis=axis)
    for args in [
        (3, p),
        (3, p, (2, 0)),
        ([[1], [2]], [p] * 3),
        ([1, 2], p, (3, 2)),
        ([1, 2], p, 3),
        (-1, p),
        (3, []),
        (3, [0.7, 0.7, 0]),
        (3, [-0.1, 1]),
        (3, [0.1, 0.1]),
    ]:
        assert_as_numpy("multinomial", *args)
    for args in [([1, 2],), ([1, 2], (3, 0)), ([1],), ([1, -1],), ([[1, 2]],), ([], 2)]:
        assert_as_numpy("dirichlet", *args)
    for args in [([1, 2], 3), ([1, 2], 4), ([1, -2], 0), ([4], 2, (2, 3)), ([], 0), ([1, 2], 1, 2, "x"), ([10**9], 1)]:
        assert_as_numpy("multivariate_hypergeometric", *args)
    eye, bad = np.eye(2), [[1, 2], [2, 1]]
    for args in [
        ([0, 0], eye),
        ([0, 0], eye, (3, 0)),
        ([0], eye),
        (eye, eye),
        ([0, 0], bad, 1, "raise"),
        ([0], [[4]], 3),
        ([0, 0], [[1, 0.5], [0, 1]], 1, "raise"),
        ([0, 0], bad, 1, "ignore"),
        ([0, 0], eye, 1, "x"),
    ]:
        assert_as_numpy("multivariate_normal", *args)
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        on_cpu().multivariate_normal([0, 0], bad)
    with pytest.raises(np.linalg.LinAlgError):
        on_cpu().multivariate_normal([0, 0], np.ones((2, 2)), method="cholesky")
    assert_as_numpy("uniform", -1e308, 1e308)
    assert_as_numpy("poisson", 1e19)
    assert_as_numpy("negative_binomial", 1e10, 1e-10)
    assert outcome(on_cpu(), "random", 2**48 + 1) is ValueError


@pytest.mark.parametrize("dtype", [xp.bool, *INTEGERS], ids=str)
def test_the_bounds_of_integers(dtype):
    least, most = (0, 1) if dtype == xp.bool else (xp.iinfo(dtype).min, xp.iinfo(dtype).max)
    for low, high in [
        (least, most),
        (least, most + 1),
        (least, most + 2),
        (least - 1, most),
        (most, most),
        (least, least),
    ]:
        for endpoint in (False, True):
            assert_as_numpy("integers", low, high, 3, dtype, endpoint)
            wanted = outcome(on_cpu(), "integers", low, high, 3, dtype, endpoint)
            assert outcome(on_cpu(), "integers", [low] * 3, [high], None, dtype, endpoint) == wanted
    for bound in (least, most):
        for kind in (int, lambda v: np.array([v], dtype), lambda v: xp.asarray([v], dtype=dtype, device="cpu")):
            assert_equal(on_cpu().integers(kind(bound), kind(bound), 1, dtype, True), np.array([bound], dtype))
    assert np.unique(np.asarray(on_cpu().integers(most - 1, most + 1, 99, dtype))).tolist() == [most - 1, most]
    assert_as_numpy("integers", 0, size=0, dtype=dtype)


def test_invalid_parameters_in_our_arrays(device):
    rng, scale = default_rng(0), put([1.0, -1.0])
    with xp.profile() as profile:
        results = [rng.normal(0, scale), rng.uniform(0, scale)]
    assert not profile.host_copies
    assert all(np.isnan(np.asarray(x)).tolist() == [False, True] for x in results)
    with pytest.raises(ValueError, match=r"poisson: lam must be from 0 to .*, got -1\.0"):
        rng.poisson(scale)
    with pytest.raises(ValueError, match="integers: low must be below high, got 5 and 5"):
        rng.integers(put([1, 5]), 5)
    with pytest.raises(ValueError, match=r"choice: p must sum to 1, got 0\.5"):
        rng.choice(2, p=put([0.25, 0.25]))


def test_out(device):
    x = put(np.zeros((4, 6), np.float32))
    part = x[:, ::2]
    assert default_rng(1).standard_normal(dtype=xp.float32, out=part) is part
    assert_equal(x[:, ::2], np.asarray(on_cpu(1).standard_normal((4, 3), xp.float32)))
    assert not np.asarray(x)[:, 1::2].any()
    rng = default_rng(1)
    for error, options in [
        (TypeError, {"out": x}),
        (TypeError, {"out": np.zeros(3)}),
        (ValueError, {"out": x, "dtype": xp.float32, "size": 24}),
        (ValueError, {"out": xp.broadcast_to(xp.zeros(1), (3,))}),
    ]:
        with pytest.raises(error, match="random: "):
            rng.random(**options)


def test_rearranging(device):
    table = np.arange(60).reshape(6, 10)
    order = np.asarray(on_cpu().permutation(10))
    assert sorted(order) == list(range(10)) != order.tolist()
    assert_equal(default_rng(0).permutation(put(table), 1), table[:, order])
    x, host, items = put(table), table.copy(), list("abcdefghij")
    for target, axis in [(x[::2], 1), (host[::2], 1), (items, 0)]:
        assert default_rng(0).shuffle(target, axis) is None
    assert_equal(x, host)
    assert (host[::2] == table[::2, order]).all() and (host[1::2] == table[1::2]).all()
    assert items == ["abcdefghij"[i] for i in order]
    x = put(table)
    assert default_rng(0).permuted(x, axis=1, out=x) is x
    assert (np.sort(np.asarray(x)) == table).all() and len({tuple(row % 10) for row in np.asarray(x)}) == 6
    assert_equal(default_rng(0).choice(put(table), 4, axis=1), table[:, np.asarray(on_cpu().choice(10, 4))])
    with pytest.raises(TypeError, match="shuffle: x must be an array or a list"):
        default_rng(0).shuffle((1, 2))


def test_a_single_draw_can_be_the_length_of_a_permutation(device):
    length = default_rng(1).integers(5, 9)
    assert_equal(default_rng(0).permutation(length), np.asarray(on_cpu(0).permutation(int(length))))
    with pytest.raises(np.exceptions.AxisError, match="permutation: "):
        default_rng(0).permutation(put(3.0))


def test_a_range_to_choose_from_has_one_axis():
    assert_equal(on_cpu().choice(5, 4, axis=-1), np.asarray(on_cpu().choice(5, 4)))
    with pytest.raises(np.exceptions.AxisError, match="choice: axis 1"):
        on_cpu().choice(5, axis=1)


@pytest.mark.parametrize(
    ("high", "error"),
    [([np.nan], ValueError), ([np.inf], OverflowError), ([None], TypeError), ([[1, 2], [3]], TypeError)],
)
def test_a_bad_list_of_bounds_is_named(high, error):
    with pytest.raises(error, match="integers: high must hold integers"):
        on_cpu().integers(0, high)


def test_empty_and_single_draws(device):
    assert_equal(default_rng(0).normal(size=(0, 3)), np.empty((0, 3)))
    assert_equal(default_rng(0).permutation(0), np.empty(0, np.int64))
    assert_equal(default_rng(0).normal(), np.asarray(on_cpu().normal()))
    assert_equal(default_rng(0).choice([4, 5, 6]), np.asarray(on_cpu().choice([4, 5, 6])))


def test_arrays_choose_the_device_and_stream(gpu):
    stream, rng = xp.Stream(), on_cpu()
    with stream:
        x = put([1.0, 2.0])
        assert default_rng(0).random(2).stream == stream
    for result in (rng.random(2, like=x), rng.normal([0, 1], x), rng.poisson(x)):
        assert result.device == gpu and result.stream == stream
    assert rng.random(2).device == rng.spawn(1)[0].random().device == xp.Device("cpu")
    with pytest.raises(ValueError, match="normal: the arrays are on"):
        rng.normal(x, xp.ones(2, device="cpu"))


def test_seeds():
    def first(seed):
        return on_cpu(seed).bytes(16)

    assert (
        first(7)
        == first(np.uint8(7))
        == first([7])
        == first(np.random.SeedSequence(7))
        == first(xp.asarray([7], device="cpu"))
    )
    assert first(np.random.default_rng(1)) == first(np.random.PCG64(1))
    seeds = [0, 1, 2**64, 2**64 + 1, 2**999, [1, 2], [2, 1], None, None, np.random.RandomState(0)]
    assert len({first(seed) for seed in seeds}) == len(seeds)
    rng = on_cpu()
    assert default_rng(rng) is rng
    for seed, error in [(-1, ValueError), (1.5, TypeError), ([1, -1], ValueError), ("a", TypeError)]:
        with pytest.raises(error, match="default_rng: seed must be"):
            default_rng(seed)
    children = [child.bytes(16) for child in rng.spawn(2) + rng.spawn(1)]
    assert children == [first(seeds) for seeds in np.random.SeedSequence(0).spawn(3)]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_a_copy_continues_from_the_same_place(duplicate):
    rng = on_cpu(None)
    rng.random(), rng.spawn(1)
    other = duplicate(rng)
    assert repr(other) == repr(rng) == "Generator(Philox4x32, device='cpu')"
    assert other.bytes(16) == rng.bytes(16)
    assert other.spawn(1)[0].bytes(16) == rng.spawn(1)[0].bytes(16)


def test_a_pickle_loads_without_its_device(emulated, monkeypatch):
    saved = pickle.dumps(default_rng(4, device=emulated))
    with monkeypatch.context() as patch:
        patch.setattr(devices, "opened", {"cpu": devices.cpu})
        rng = pickle.loads(saved)
    assert repr(rng) == "Generator(Philox4x32)"
    assert rng.bytes(16) == on_cpu(4).bytes(16)


def test_threads_share_a_generator():
    shared, alone = on_cpu(), on_cpu()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: float(shared.standard_cauchy()), range(200)))
    assert sorted(found) == sorted(float(alone.standard_cauchy()) for _ in range(200))


def test_module_functions(device):
    xp.random.seed(9)
    rng = on_cpu(9)
    for got, wanted in [
        (xp.random.rand(2, 3), rng.random((2, 3))),
        (xp.random.randn(4), rng.standard_normal(4)),
        (xp.random.randint(3, 9, 4), rng.integers(3, 9, 4)),
        (xp.random.random_sample(4), rng.random(4)),
        (xp.random.normal(1, 2, 4), rng.normal(1, 2, 4)),
        (xp.random.uniform(1, 0, 4), 1 - rng.random(4)),
    ]:
        assert got.device == device
        assert_equal(got, np.asarray(wanted))
