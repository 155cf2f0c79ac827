"""The elementwise operators and conversions of `lax`, against JAX."""

import inspect
import itertools

import jax
import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from baracuda_array._layers.catalog import entries
from tests.against_jax import JAX, assert_agrees, compare, jitted, not_emulated, on_cpu, strided
from tests.gradients import check_gradients
from tests.support import FLOATS, INTEGERS, assert_equal, assert_identical, epsilon, launches, noise, put, widen

SMOOTH = (
    "abs acos acosh add asin asinh atan atanh conj cos cosh div exp expm1 log log1p mul neg pow reciprocal rsqrt sin "
    "sinh sqrt square sub tan tanh"
).split()
REAL_ONLY = "atan2 ceil complex floor max min round sign".split()
#: These are functions of `special` and of NumPy's conveniences.
SPECIAL = (
    "bessel_i0e bessel_i1e betainc cbrt digamma erf erf_inv erfc exp2 igamma igammac lgamma logistic polygamma rem zeta"
).split()
OWN = "abs complex conj round rsqrt sign".split()
TESTS = "eq ge gt le lt ne".split()
WHOLE = (
    "add bitwise_and bitwise_not bitwise_or bitwise_xor clz div max min mul mulhi neg population_count rem shift_left "
    "shift_right_arithmetic shift_right_logical sign square sub"
).split()
OTHERS = "clamp imag is_finite nextafter real".split()


def arity(name):
    return sum(p.default is p.empty for p in inspect.signature(getattr(JAX, name)).parameters.values())


def call(lax, name, *operands):
    """The operator on as many of the operands as it takes."""
    return getattr(lax, name)(*operands[: arity(name)])


def inside_domain(name, dtype=xp.float64):
    x, y, z = (np.random.default_rng(seed).uniform(0.1, 0.9, 12) for seed in range(3))
    x = {"acosh": x + 1, "zeta": x + 2, "polygamma": np.arange(12.0) % 3}.get(name, x)
    return [a.astype(dtype) for a in (x, y, z)[: arity(name)]]


def test_signatures_are_those_of_jax():
    left_out = {"accuracy", "out_sharding", "sharding", "_split_transpose", "reduction_order", "is_stable"}
    for name in set(lax.__all__) - {"segment_mean", "linalg"}:
        ours, theirs = getattr(lax, name), getattr(JAX, name)
        if inspect.isclass(ours):
            assert getattr(ours, "_fields", None) == getattr(theirs, "_fields", None)
            continue
        mine, wanted = (
            [(p.name, p.kind == p.KEYWORD_ONLY, type(p.default) is object or p.default) for p in parameters]
            for parameters in (inspect.signature(f).parameters.values() for f in (ours, theirs))
        )
        assert mine == [parameter for parameter in wanted if parameter in mine or parameter[0] not in left_out], name
        assert ours in entries
        assert ours.__name__ == name


@on_cpu
def test_the_same_kinds_of_dtype_are_refused(device):
    unordered = {"atan2", "clamp", "max", "min"}
    for name in {*SMOOTH, *REAL_ONLY, *SPECIAL, *TESTS, *WHOLE, *OTHERS}:
        for dtype in (xp.bool, xp.int32, xp.uint8, xp.float32, xp.complex64):
            operands = [np.ones(2, dtype)] * arity(name)
            try:
                wanted = jax.eval_shape(getattr(JAX, name), *operands).dtype
            except TypeError:
                wanted = None
            if wanted is None or (dtype.kind == "c" and name in unordered):
                with pytest.raises(TypeError, match=f"^{name}: "):
                    call(lax, name, *operands)
            else:
                assert call(lax, name, *operands).dtype == wanted, name


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(dtype, device):
    # The others only check their operands, and then call a function whose kernels have their own tests.
    names = SMOOTH + REAL_ONLY + SPECIAL if str(device) == "cpu" else OWN
    inputs = {name: inside_domain(name, dtype) for name in names}
    exact = jitted(lambda given: {name: call(JAX, name, *given[name]) for name in names})(jax.tree.map(widen, inputs))
    complex_dtype = xp.result_type(dtype, xp.complex64)
    wanted = {name: np.asarray(a).astype(complex_dtype if a.dtype.kind == "c" else dtype) for name, a in exact.items()}
    got = {name: call(lax, name, *map(put, inputs[name])) for name in names}
    assert_agrees(got, wanted, 1 if dtype.itemsize == 2 else 64)


@on_cpu
@pytest.mark.parametrize("dtype", [xp.float64, xp.complex128], ids=str)
def test_gradients(dtype, device):
    names = SMOOTH + (["real", "imag"] if dtype.kind == "c" else REAL_ONLY)
    x, y = (a + 0.3j if dtype.kind == "c" else a for a in inside_domain("add"))

    def function(lax, x, y):
        return {name: call(lax, name, x + (name == "acosh"), y) for name in names}

    compare(function, x, y, ulps=256, gradients=True)


@on_cpu
@pytest.mark.parametrize("name", SPECIAL)
def test_gradients_of_special_functions(name, device):
    fixed, operands = {"betainc": 2, "polygamma": 1}.get(name, 0), inside_domain(name)
    if name == "zeta":  # JAX has no derivative for it.
        return check_gradients(lambda q: lax.zeta(operands[0], q), operands[1], order=1)
    compare(lambda lax, *rest: call(lax, name, *operands[:fixed], *rest), *operands[fixed:], ulps=1e6, gradients=True)


@on_cpu
def test_gradients_of_special_functions_by_name(device):
    a, x = inside_domain("igamma")
    compare(lambda lax, a, x: lax.igamma_grad_a(a, x), a[:, None], x[None], ulps=1e6)


def test_gradients_at_corners(device):
    low, x, high = np.array([[0, 0, 0, 0, 3, 1, 0, 0], [0, 1, 0.5, -1, 1, 1, -0.0, 2], [1, 1, 1, 1, 2, 1, 1, 1]])

    def function(lax, low, x, high):
        return lax.clamp(low, x, high), lax.abs(x), lax.max(x, low), lax.min(x, high), lax.complex(x, low)

    compare(function, low, x, high, ulps=8, gradients=True)


@on_cpu
def test_second_derivatives(device):
    def function(x, y):
        return (
            lax.rsqrt(x),
            lax.complex(x * y, y * y),
            lax.integer_pow(x, -3),
            lax.clamp(y / 2, x, y) * lax.abs(y - 0.5),
        )

    check_gradients(function, *inside_domain("add"))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers(dtype, device):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = np.array([0, 1, -1, 2, 7, -7, info.bits - 1, info.bits, info.bits + 1]).astype(dtype)
    values = np.concatenate([edges, np.array([info.min, info.max], dtype), rng.integers(info.min, info.max, 5, dtype)])
    x, y = np.array(list(itertools.product(values, values))).T
    compare(lambda lax, x, y: {n: call(lax, n, x, y) for n in WHOLE + TESTS} | {"power": lax.integer_pow(x, 5)}, x, y)


@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float64], ids=str)
def test_special_values(dtype, device):
    values = np.array([0, -0.0, 0.5, -0.5, 1.5, -2.5, 0.5 - epsilon(dtype) / 4, 2**52 + 1, np.inf, -np.inf, np.nan])
    x = values.astype(dtype)
    for name in ("round", "sign", "floor", "is_finite"):
        assert_identical(getattr(lax, name)(put(x)), np.asarray(getattr(JAX, name)(x)))

    def function(lax, x, y):
        results = {name: call(lax, name, x, y) for name in [*TESTS, "max", "min", "rsqrt"]}
        return results | {"even": lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN), "next": lax.nextafter(y, x)}

    compare(function, x[:, None], x[None, 2:], ulps=2, place=strided)


def test_poles_and_infinite_parts(device):
    x = np.array([0.0, -1.0, np.inf])
    # The releases of JAX disagree on digamma at zero.
    compare(lambda lax, x: (lax.digamma(x[1:]), lax.lgamma(x)), x)
    assert_equal(lax.complex(put(x), put(x[::-1])), np.array([complex(a, b) for a, b in zip(x, x[::-1], strict=True)]))


@on_cpu
def test_powers_and_products(device):
    x, n = noise(7, xp.float32), np.arange(-3, 4, dtype=xp.int32)

    def function(lax, x, n):
        powers = [lax.integer_pow(x, k) for k in (-3, -1, 0, 1, 2, 6)]
        return powers, lax.pow(x, n), lax.pow(x, 3), lax.mul(n * 2**29, n, out_dtype=xp.int64)

    compare(function, x, n, ulps=16, gradients=True)


def test_selection(device):
    which, x, y, z = noise((3, 4), xp.int32) % 3, *(noise((3, 4), seed=seed) for seed in range(3))

    def function(lax, which, x, y, z):
        chosen = lax.select(which > 0, x, y), lax.select(which[0, 0] > 0, x, y), lax.select_n(which > 0, x, y)
        return chosen, lax.select_n(which, x, y, z), lax.select_n(which * 0, z), lax.clamp(x - 1, y, z)

    compare(function, which, x, y, z, ulps=8, gradients=True)
    assert_equal(lax.select_n(put(np.int8([-5, 1, 9])), 10, 20, 30), [10, 20, 30])


@pytest.mark.parametrize("source", [xp.float16, xp.float64], ids=str)
def test_floats_saturate_as_integers(source, device):
    x = np.array([np.nan, np.inf, -np.inf, 127.5, 128, -128.9, -129, 255.9, 256, -0.9, 2**31, 2**63, 2**64, -(2.0**63)])
    with np.errstate(over="ignore"):
        compare(lambda lax, x: [lax.convert_element_type(x, dtype) for dtype in INTEGERS], x.astype(source))


@on_cpu
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_conversions(device):
    targets = (xp.bool, xp.int8, xp.bfloat16, xp.float64, xp.complex64)
    for x in (noise(6, xp.int16) * 50, noise(6, xp.complex64), noise(6, xp.float32)):
        compare(lambda lax, x: [lax.convert_element_type(x, dtype) for dtype in targets], x, ulps=2, gradients=True)


def test_bitcasts(device):
    def function(lax, x):
        pending = lax.bitcast_convert_type(x + x, xp.int32) + 1
        return pending, [lax.bitcast_convert_type(x, dtype) for dtype in (xp.uint8, xp.int16, xp.uint64, xp.float32)]

    compare(function, noise((3, 2)), place=strided)
    assert lax.bitcast_convert_type(xp.zeros((0, 2), dtype=xp.int8), xp.float16).shape == (0,)
    assert_equal(xp.grad(lambda x: xp.sum(lax.bitcast_convert_type(x, xp.float64)))(xp.ones(2)), np.zeros(2))


@not_emulated
@pytest.mark.parametrize("dtype", [xp.float16, xp.float32, xp.float64], ids=str)
def test_reduced_precision(dtype, device):
    x = np.concatenate([noise(40) * 10.0 ** np.linspace(-7, 4, 40), np.arange(-24, 25) / 8, [np.nan, np.inf, 63e3]])
    formats = [(5, 2), (4, 3), (8, 7), (2, 60), (1, 1)]
    compare(lambda lax, x: [lax.reduce_precision(x, *bits) for bits in formats], x.astype(dtype))
    compare(lambda lax, x: lax.reduce_precision(x, 11, 0), x[~np.isnan(x)].astype(dtype))
    compare(lambda lax, x: lax.reduce_precision(x, 5, 2), x.astype(dtype), gradients=True)


def test_stop_gradient(device):
    def function(lax, x, y):
        held = lax.stop_gradient({"x": x, "rest": (y, None)})
        return held["x"] * x + held["rest"][0]

    compare(function, noise(3), noise(3, seed=1), ulps=4, gradients=True)


def test_python_numbers_take_the_dtype_of_arrays(device):
    x = xp.ones(2, dtype=xp.float16)
    assert_equal(lax.add(x, 1), [2, 2], xp.float16)
    assert_equal(lax.select(x < 0, x, 0.5), [0.5, 0.5], xp.float16)
    assert_equal(lax.div(7, 2), 3, xp.int64)
    assert_equal(lax.sub(x=1.5, y=1.0), 0.5, xp.float64)
    assert lax.sin(xp.ones((0, 3))).shape == (0, 3)


def test_operators_fuse(gpu):
    x = put(noise((4, 8)))
    found, _ = launches(lambda: lax.reduce_sum(lax.clamp(0, lax.rsqrt(lax.abs(lax.rev(x, (0,)))), 2.0), (1,)))
    assert len(found) == 1


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (TypeError, "add: .*float32 and float64", lambda x: lax.add(x, xp.ones(3))),
        (TypeError, "add: .*float32 and float64", lambda x: lax.add(x, np.float64(1))),
        (TypeError, "mul: .*int64 and a Python float", lambda x: lax.mul(xp.arange(3), 0.5)),
        (TypeError, "pow: .*one dtype", lambda x: lax.pow(x, xp.ones(3))),
        (TypeError, "sub: .*equally many axes", lambda x: lax.sub(x, x[None])),
        (ValueError, "sub: ", lambda x: lax.sub(x, x[:2])),
        (TypeError, "select: .*one shape", lambda x: lax.select(x > 0, x, x[:1])),
        (TypeError, "select: pred", lambda x: lax.select(x, x, x)),
        (TypeError, "select_n: booleans", lambda x: lax.select_n(x > 0, x, x, x)),
        (ValueError, "select_n: at least", lambda x: lax.select_n(0)),
        (TypeError, "clamp: .*one shape", lambda x: lax.clamp(x[:1], x, x)),
        (TypeError, "integer_pow: .*negative", lambda x: lax.integer_pow(xp.arange(3), -1)),
        (TypeError, "integer_pow: y", lambda x: lax.integer_pow(x, 0.5)),
        (ValueError, "round: rounding_method", lambda x: lax.round(x, "even")),
        (ValueError, "bitcast_convert_type: .*length 2", lambda x: lax.bitcast_convert_type(x, xp.int64)),
        (TypeError, "bitcast_convert_type: new_dtype", lambda x: lax.bitcast_convert_type(x, xp.bool)),
        (ValueError, "reduce_precision: exponent_bits", lambda x: lax.reduce_precision(x, 0, 3)),
        (TypeError, "stop_gradient: ", lambda x: lax.stop_gradient([x, "text"])),
    ],
)
def test_bad_arguments(error, message, function, device):
    with pytest.raises(error, match=f"^{message}"):
        function(xp.ones(3, dtype=xp.float32))
