import itertools
import operator

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    LARGE,
    assert_close,
    assert_equal,
    assert_identical,
    noise,
    put,
    widen,
)

pytestmark = [pytest.mark.usefixtures("device", "compiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# The kinds of dtype that each function takes. NumPy has every name.
EXACT = {
    "biufc": "add multiply equal not_equal isnan isinf isfinite real imag "
    "logical_and logical_or logical_xor logical_not",
    "iufc": "subtract negative positive conj round",
    "biuf": "abs maximum minimum less less_equal greater greater_equal signbit",
    "iuf": "square sign floor_divide remainder ceil floor trunc",
    "biu": "bitwise_and bitwise_or bitwise_xor bitwise_invert",
    "iu": "bitwise_left_shift bitwise_right_shift",
    "f": "divide reciprocal sqrt copysign nextafter",
}
TRANSCENDENTAL = "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh pow"
ROUNDED = {
    "f": f"{TRANSCENDENTAL} atan2 hypot logaddexp",
    "c": f"{TRANSCENDENTAL} multiply square divide reciprocal sqrt abs sign",
}


def kind(dtype):
    return "f" if dtype == xp.bfloat16 else dtype.kind


def names(table, dtype):
    return [name for kinds, group in table.items() if kind(dtype) in kinds for name in group.split()]


def call(namespace, name, a, b):
    function = getattr(namespace, name)
    return function(a, b) if getattr(getattr(np, name), "nin", 1) == 2 else function(a)


def results(functions, a, b):
    """Launched together, which takes few kernels."""
    x, y = put(a), put(b)
    found = {name: call(xp, name, x, y) for name in functions}
    xp.evaluate(*found.values())
    return found.items()


def pairs(values, dtype):
    a, b = np.array(list(itertools.product(values, values)), dtype).T
    return a, b


def edge_values(dtype):
    if dtype == xp.bool:
        return [False, True]
    if dtype in INTEGERS:
        info = xp.iinfo(dtype)
        return [
            v for v in (0, 1, 2, 3, 7, 77, info.bits, -1, -2, -7, info.min, info.max - 1, info.max) if v >= info.min
        ]
    info = xp.finfo(dtype)
    sizes = [0.0, info.smallest_normal * info.eps, info.smallest_normal, 0.1, 0.5, 1, 1.5, 2.5, 7, info.max, np.inf]
    return [*sizes, *(-float(size) for size in sizes), np.nan]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_functions_match_numpy_to_the_bit(dtype):
    a, b = pairs(edge_values(dtype), dtype)
    if dtype in COMPLEX:
        a.imag, b.imag = b.real[::-1], a.real
    for name, got in results([n for n in names(EXACT, dtype) if n not in names(ROUNDED, dtype)], a, b):
        if dtype == xp.bfloat16 and name != "nextafter":
            wanted = call(np, name, a.astype(np.float32), b.astype(np.float32))
            wanted = wanted if wanted.dtype == bool else wanted.astype(dtype)
        else:
            wanted = call(np, name, a, b)
        if name == "floor_divide" and dtype in FLOATS:
            wanted = np.where(np.isinf(a) | np.isinf(b), a / b, wanted)  # the standard's special cases
        unspecified_zero = name in ("maximum", "minimum", "sign", "nextafter")
        (assert_equal if unspecified_zero else assert_identical)(got, wanted)


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
def test_rounded_functions_are_near_double_precision(dtype):
    a, b = noise(500, dtype), noise(500, dtype, seed=1)
    for name, got in results(names(ROUNDED, dtype), a, b):
        wanted = call(np, name, widen(a), widen(b))
        assert got.dtype == (a.real.dtype if name == "abs" else dtype), name
        if dtype in COMPLEX:
            error = np.abs(widen(got) - wanted) / np.maximum(np.abs(wanted), name == "log1p")
            assert error.max() <= (16 if name == "pow" else 6) * xp.finfo(dtype).eps, name
        else:
            wanted = np.where(np.abs(wanted) > xp.finfo(dtype).max, wanted * np.inf, wanted)
            assert_close(got, wanted, scale=1 if name == "logaddexp" else xp.finfo(dtype).smallest_normal)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_functions_far_from_one_and_on_branch_cuts(dtype):
    info = xp.finfo(dtype)
    sizes = [0.0, info.smallest_normal * 4, 1e-12, 0.999, 2, 30, 1e12, info.max / 2]
    re, im = pairs([*sizes, *(-size for size in sizes)], info.dtype)
    z = re.astype(dtype)
    z.imag = im
    for name, got in results("sqrt log asin acos atan asinh acosh atanh abs".split(), z, z):
        wanted = call(np, name, widen(z), None)
        finite = np.isfinite(wanted)
        error = np.abs(widen(got) - wanted)[finite]
        assert np.all(error <= 6 * info.eps * (np.abs(wanted[finite]) + info.smallest_normal)), name
    tiny = np.array([1e-10 + 1e-12j, -1e-20j], dtype)
    assert_close(xp.log1p(put(tiny)), tiny - widen(tiny) ** 2 / 2)
    assert_close(xp.expm1(put(tiny)), tiny + widen(tiny) ** 2 / 2)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
def test_scalar_exponents_keep_the_special_cases_and_accuracy_of_pow(dtype):
    special, a = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1], dtype), np.exp(noise(2000, dtype) * 5)
    x, y = put(special), put(np.concatenate([a, -a]))
    for exponent in (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 2.5):
        assert_identical(x**exponent, np.power(special, np.full(6, exponent, dtype)))
        assert_close(y**exponent, np.power(np.asarray(y).astype(np.longdouble), np.full(4000, exponent)), ulps=3)


def test_integer_powers_wrap_and_refuse_a_negative_scalar():
    base, exponent = pairs([0, 1, -1, 2, -3, 7, 40], np.int32)
    assert_equal(put(base) ** put(abs(exponent)), base ** abs(exponent))
    with pytest.raises(ValueError, match=r"pow.*-1"):
        put(base) ** -1


def test_large_angles_and_subnormals_are_exact_enough():
    a = np.float32([1e4, 105615, 1e7, 3e15, 1e38])
    for name in ("sin", "cos", "tan"):
        assert_close(getattr(xp, name)(put(a)), getattr(np, name)(widen(a)))
    assert_equal(put(np.float32([1e-45])) > 0, [True])


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_astype_to_every_dtype(source):
    a = np.abs(noise(64, xp.float64) * 20).astype(source)
    targets = [t for t in DTYPES if source not in COMPLEX or t in (*COMPLEX, xp.bool)]
    x = put(a)
    converted = [xp.astype(x, target) for target in targets]
    xp.evaluate(*converted)
    for got, target in zip(converted, targets, strict=True):
        assert_equal(got, widen(a).astype(target))


def test_promotion_is_numpys():
    plain = [dtype for dtype in DTYPES if dtype != xp.bfloat16]
    for a, b in itertools.product(plain, plain):
        assert xp.result_type(a, b) == (xp.empty(0, dtype=a) + xp.empty(0, dtype=b)).dtype == np.result_type(a, b)
        assert xp.can_cast(a, b) == np.can_cast(a, b)
    for a, scalar in itertools.product(plain, (True, 1, 1.0, 1j, np.float32(1), np.int16(1))):
        assert (scalar * xp.empty(0, dtype=a)).dtype == xp.result_type(a, scalar) == np.result_type(a, scalar)
    partners = (xp.int8, 1.5, xp.float16, xp.int32, 1j)
    assert [xp.result_type(xp.bfloat16, p) for p in partners] == [xp.bfloat16] * 2 + [
        xp.float32,
        xp.float64,
        xp.complex64,
    ]


def test_integers_in_float_functions_and_mixed_comparisons():
    i, u = np.int64([-1, 2**63 - 1, 5]), np.uint64([2**64 - 1, 2**63, 5])
    for compare in (operator.lt, operator.ge, operator.eq):
        assert_equal(compare(put(i), put(u)), compare(i, u))
        assert_equal(compare(put(u), -1), compare(u, -1))
        assert_equal(compare(2**70, put(i)), compare(2**70, i))
    assert_equal(put(np.int8([1, 3])) / 300, np.int8([1, 3]) / 300)
    assert_equal(xp.sqrt(put(np.int16([4]))), np.float32([2]))
    assert_equal(xp.sqrt(4), np.float64(2))


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne".split()


@pytest.mark.parametrize("name", BINARY)
def test_operators_forward_reflected_and_in_place(name):
    apply = getattr(operator, name)
    a = np.arange(1, 7, dtype=np.float64 if name == "truediv" else np.int64)
    x = put(a)
    for _ in range(2):  # The second time takes the cached path.
        got = [apply(x, x[::-1]), apply(x, 3), apply(3, x), apply(a[::-1], x), apply(np.int64(3), x)]
        xp.evaluate(*got)
        for result, operands in zip(got, [(a, a[::-1]), (a, 3), (3, a), (a[::-1], a), (3, a)], strict=True):
            assert_equal(result, apply(*operands))
    if in_place := getattr(operator, "i" + name.rstrip("_"), None):
        alias = x[:]
        assert in_place(x, 2) is x
        assert_equal(alias, in_place(a, 2))


def test_scalars_take_the_arrays_dtype_first():
    f = put(np.float32([0.1, 3]))
    for _ in range(2):
        assert_equal(f == 0.1, [True, False])
        assert_equal(f * 1e300, np.float32([np.inf, np.inf]))
        assert_equal(put(np.float16([1])) * 0.1, np.float16([0.1]))
        with pytest.raises(OverflowError, match="add: 300 is out of bounds for uint8"):
            put(np.uint8([1])) + 1 + 300


def test_where_and_clip():
    a, b = noise((3, 1)), noise(4, seed=1)
    x, y = put(a), put(b)
    assert_equal(xp.where(x > 0, x, y), np.where(a > 0, a, b))
    assert_equal(xp.where(y > 0, 1, 2.5), np.where(b > 0, 1, 2.5))
    assert_equal(xp.clip(x, y, 0.5), np.clip(a, b, 0.5))
    assert_equal(xp.clip(x), a)
    assert_equal(xp.clip(put([np.nan, 1.0]), put([0, np.nan]), 2), [np.nan, np.nan])
    assert_equal(xp.clip(put([0, 9]), 0.5), np.float64([0.5, 9]))


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16, xp.float32, xp.complex64, xp.complex128], ids=str)
def test_misaligned_views_load_and_store_only_their_elements(dtype):
    a = (np.arange(LARGE + 20) % 23).astype(dtype)
    for start in (0, 1, 2, 16):
        x, part, wanted = put(a), slice(start, start + LARGE + 3), a.copy()
        assert_equal(x[part] + x[16 : LARGE + 19], a[part] + a[16 : LARGE + 19])
        x[part] += 1
        wanted[part] += 1
        assert_equal(x, wanted)


def test_one_shape_in_six_layouts():
    a = noise((600, 600))
    x = put(a)
    for pick in (
        lambda ns, v: ns.reshape(ns.reshape(v, (-1,))[:90000], (300, 300)),
        lambda ns, v: ns.reshape(ns.reshape(v, (-1,))[1:90001], (300, 300)),
        lambda ns, v: v[:300, :300].T,
        lambda ns, v: v[::2, ::2],
        lambda ns, v: v[::-2, ::-2],
        lambda ns, v: ns.broadcast_to(v[3, :300], (300, 300)),
    ):
        assert_equal(pick(xp, x) * 2 + x[:300, :300], pick(np, a) * 2 + a[:300, :300])
        assert_equal(xp.max(pick(xp, x), axis=0), pick(np, a).max(0))


def test_results_keep_their_operands_order_of_axes():
    x = xp.permute_dims(put(noise((2, 5, 6, 3))), (0, 3, 1, 2))
    for result in (x * 2, x + xp.ones((3, 1, 1)), xp.zeros_like(x), xp.concat([x, x], axis=1), xp.roll(x, 1, axis=2)):
        flat = xp.reshape(xp.permute_dims(result, (0, 2, 3, 1)), (-1,), copy=False)
        assert flat.size == result.size
