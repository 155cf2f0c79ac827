"""The reductions, scans, sorts and products of `lax`, against JAX."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from tests.against_jax import compare, not_emulated, on_cpu, strided
from tests.gradients import check_gradients
from tests.support import assert_close, assert_equal, launches, noise, put, widen

CUMULATIVE = ("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")


@on_cpu
@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.uint32, xp.bfloat16, xp.float64], ids=str)
def test_named_reductions(dtype, device):
    names = ["max", "min"] + ["sum", "prod"] * (dtype.kind != "b") + ["and", "or", "xor"] * (dtype.kind in "biu")

    def function(lax, x):
        cases = ((x, (0, 2)), (x, (1,)), (x[:, :0], (1,)))
        totals = {name: [getattr(lax, f"reduce_{name}")(*case) for case in cases] for name in names}
        return totals, lax.argmax(x, 1, xp.int32), lax.argmin(x, 2, xp.uint8)

    compare(function, noise((2, 7, 3), dtype), ulps=4, gradients=dtype == xp.float64, place=strided)


def largest_with_position(lax):
    def choose(a, b):
        first = (a["value"] > b["value"]) | ((a["value"] == b["value"]) & (a["at"] < b["at"]))
        return {key: lax.select(first, a[key], b[key]) for key in ("at", "value")}

    return choose


def test_any_computation(device):
    def function(lax, x, bits):
        pairs = {"value": x, "at": lax.broadcasted_iota(x.dtype, x.shape, 1) + 0 * x}
        best = lax.reduce(pairs, {"at": 0.0, "value": -np.inf}, largest_with_position(lax), (1,))
        return best, lax.reduce(x, 0.0, lambda a, b: a + b + a * b, (1, 0)), lax.reduce_xor(bits, (0,))

    compare(function, noise((3, 11), xp.float64).round(1), noise(13, xp.int16), ulps=64, gradients=True)


@on_cpu
def test_the_initial_value_counts_once_and_the_order_is_kept(device):
    for n in range(9):
        x = xp.arange(1, n + 1)
        for add in (lax.add, lambda a, b: a + b):
            assert_equal(lax.reduce(x, 100, add, (0,)), 100 + n * (n + 1) // 2, xp.int64)
        digits, _ = lax.reduce((x, xp.full(n, 10)), (9, 10), lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]), (0,))
        assert int(digits) == int("912345678"[: n + 1])
    check_gradients(
        lambda x, y: [lax.reduce(x, y, f, (0,)) for f in (lax.mul, lax.max, xp.hypot)], noise(5, float), 0.3
    )


def test_known_computations_take_one_launch(gpu):
    x = put(np.ones((3, 3000), xp.float16))
    for computation, wanted in ((lax.add, 3002), (xp.maximum, 2)):
        found, y = launches(lax.reduce, x, 2, computation, (1,))
        assert len(found) == 1
        assert_equal(y, np.full(3, wanted, xp.float16))


@not_emulated
@pytest.mark.parametrize("name", CUMULATIVE)
def test_cumulative(name, device):
    # Rounding makes ties and zeros.
    x = noise((5, 2), xp.float64).round() + (name == "cumlogsumexp") * 1000
    cases = ((0, False), (1, True)) if str(device) == "cpu" else ((0, True),)
    compare(lambda lax, x: [getattr(lax, name)(x, *case) for case in cases], x, ulps=1e4, gradients=True, place=strided)


@on_cpu
def test_cumulative_dtypes_and_second_derivatives(device):
    for x in (noise(40, xp.int8) * 9, noise((0, 2)), noise(5, xp.bfloat16)):
        names = CUMULATIVE[: 4 if x.dtype.kind == "i" else 5]
        compare(lambda lax, x, names=names: [getattr(lax, n)(x) for n in names], x, ulps=4, gradients=x.size == 5)
    check_gradients(lambda x: [getattr(lax, name)(x, 1) ** 2 for name in CUMULATIVE], noise((2, 7), xp.float64))


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "sku"),
    [
        ("cummax", xp.float32, (3, 4100), "rows.x4"),
        ("cummax", xp.int8, (70, 3), "columns.x1"),
        ("cummax", xp.bool, (3, 77), "rows.x1"),
        ("cummin", xp.uint64, (1, 40_000), "rows.x2"),
        ("cummin", xp.bfloat16, (4000, 32), "columns.x4"),
        ("cumlogsumexp", xp.float32, (1, 70_000), "rows.x4"),
        ("cumlogsumexp", xp.float16, (3, 515), "rows.x1"),
        ("cumlogsumexp", xp.float64, (4000, 6), "columns.x2"),
    ],
    ids=str,
)
def test_the_scan_kernel(name, dtype, shape, sku, gpu):
    axis, function = int(sku.startswith("rows")), getattr(lax, name)
    # With a drift the totals keep changing, and stay on the far side of zero from the op's neutral value.
    drift = np.linspace(60, 5, shape[axis]).reshape((1, -1) if axis else (-1, 1))
    data = (noise(shape, xp.float64) + drift) * (1 if name == "cummin" else -1)
    data = data > -20 if dtype == xp.bool else data.astype(dtype)
    if dtype.kind not in "biu":
        data[-1, -2] = np.nan
    plan = xp.plans.select(function, put(data), axis)
    assert plan.sku == f"scan.{sku}" + (".look_back" if sku in ("rows.x2", "rows.x4") else ".split") * (
        data.size > 20_000
    )
    step = {"cummax": np.maximum, "cummin": np.minimum, "cumlogsumexp": np.logaddexp}[name]
    with np.errstate(invalid="ignore"):
        wanted = step.accumulate(widen(data), axis)
    ulps = 0 if name != "cumlogsumexp" else 1 if dtype.itemsize == 2 else 32
    assert_close(function(put(data), axis), wanted, ulps, scale=5, dtype=dtype)


@not_emulated
def test_log_sums_of_infinities(device):
    x = np.array([-np.inf, -np.inf, 1, 2, np.inf, np.inf, np.nan])
    compare(lambda lax, x: lax.cumlogsumexp(x), x, ulps=4)
    gradient = xp.grad(lambda x: xp.sum(lax.cumlogsumexp(x)))(put(x[:4]))
    assert_close(gradient, [0, 0, 1 + 1 / (1 + np.e), 1 / (1 + 1 / np.e)], 16)


def recurrence(lax, a, b, **options):
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b), **options)


def test_associative_scan(device):
    compare(recurrence, noise((7, 1)), noise((7, 3), seed=1), ulps=32, gradients=str(device) == "cpu")


@on_cpu
def test_associative_scans_of_any_length_and_in_reverse(device):
    for n in (0, 1, 2, 3, 4, 10):
        a, b = noise((2, n), xp.int64), noise((2, n), xp.int64, 1)
        compare(lambda lax, a, b: recurrence(lax, a, b, reverse=True, axis=1), a, b, place=strided)
    compare(lambda lax, x: lax.associative_scan(lax.batch_matmul, x), noise((5, 2, 2)), ulps=32, gradients=True)


@not_emulated
def test_sorts(device):
    first, second, third = noise((3, 9), xp.int8) // 5, noise((3, 9)).round(), noise((3, 9), seed=2)
    second[0, ::4], second[1, :2] = np.nan, (0.0, -0.0)

    def function(lax, *arrays):
        several = [lax.sort(arrays, num_keys=count) for count in (1, 2)]
        return several, lax.sort(arrays[2], 0), lax.sort_key_val(arrays[1], arrays[2], dimension=0)

    compare(function, first, second, third, ulps=8, gradients=True, place=strided)


@on_cpu
def test_sorts_of_other_dtypes(device):
    for x in (noise(9, xp.complex64).round(), noise(9, xp.bool), noise((2, 0)), noise(9, xp.bfloat16)):
        compare(lambda lax, x: (lax.sort(x), lax.sort([x]), lax.sort((x, x), is_stable=False)), x)


def test_top_k(device):
    x = noise((4, 9)).round() + np.float32(0.5)
    x[1, 3] = np.nan
    cases = ((3, -1), (0, 1), (4, 0))
    compare(lambda lax, x: [tuple(lax.top_k(x, k, axis=axis)) for k, axis in cases], x, ulps=4, gradients=True)


@not_emulated
def test_dot_general(device):
    def function(lax, a, b):
        general = lax.dot_general(a, b, (((3, 0), (0, 2)), ((2,), (3,))), precision="highest")
        return general, lax.dot(a[0, :, 0], b[:, 0, 0, 0]), lax.dot(a[0, :, 0], b[..., 0, 0])

    compare(function, noise((2, 3, 4, 5)), noise((5, 6, 2, 4), seed=1), ulps=64, gradients=True, place=strided)


@on_cpu
def test_a_product_of_signed_and_unsigned_integers_is_signed(device):
    a, b = put(np.array([1, 2], np.uint32)), put(np.array([-3, 1], np.int32))
    assert lax.dot(a, b).item() == lax.dot(b, a).item() == -1


@on_cpu
def test_products_of_other_shapes(device):
    def function(lax, a, b):
        numbers = ((((), ()), ((), ())), (((), ()), ((1, 0), (0, 1))), (((0, 1), (1, 0)), ((), ())))
        empty = lax.dot(a[:, :0], b[:0]), lax.dot(a[:0], b, precision=(lax.Precision.HIGH, lax.Precision.DEFAULT))
        return [lax.dot_general(a, b, each) for each in numbers], empty, lax.batch_matmul(a[None], b[None])

    compare(function, noise((2, 3), xp.complex128), noise((3, 2), xp.complex128, 1), ulps=64, gradients=True)


@pytest.mark.parametrize(
    ("left", "right", "preferred"),
    [
        (xp.bfloat16, xp.bfloat16, xp.float32),
        (xp.float16, xp.float16, None),
        (xp.int8, xp.int8, xp.int32),
        (xp.int32, xp.float32, None),
        (xp.float32, xp.float64, None),
        (xp.float32, xp.float32, xp.float16),
        (xp.bool, xp.bool, None),
    ],
    ids=str,
)
def test_the_dtype_of_a_product(left, right, preferred, device):
    a, b = noise((4, 24), xp.int8).astype(left), noise((24, 3), xp.int8, 1).astype(right)
    compare(lambda lax, a, b: lax.dot(a, b, preferred_element_type=preferred), a, b)


def test_highest_precision_overrides_tf32(gpu):
    data = noise((64, 64))
    x, identity = put(data), put(np.eye(64, dtype=xp.float32))
    with xp.plans.prefer(tf32=True):
        assert xp.plans.select(lax.dot, x, identity).precision.math == "tf32"
        assert_equal(lax.dot(x, identity, precision="highest"), data)


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (TypeError, "reduce: .*one dtype", lambda x: lax.reduce(x, np.float32(0), lax.add, (0,))),
        (TypeError, "reduce: init_values", lambda x: lax.reduce((x, x), (0.0,), lax.add, (0,))),
        (TypeError, "reduce: each of init_values", lambda x: lax.reduce(x, x[0], lax.add, (0,))),
        (TypeError, "reduce: the result of computation", lambda x: lax.reduce(x, 0, lax.lt, (0,))),
        (TypeError, "reduce: computation", lambda x: lax.reduce(x, 0, "add", (0,))),
        (ValueError, "reduce_sum", lambda x: lax.reduce_sum(x, (0, 0))),
        (TypeError, "reduce_and: ", lambda x: lax.reduce_and(x, (0,))),
        (ValueError, "argmax: int8", lambda x: lax.argmax(xp.ones(200), 0, xp.int8)),
        (TypeError, "cumlogsumexp: ", lambda x: lax.cumlogsumexp(xp.arange(3))),
        (TypeError, "cummax: reverse", lambda x: lax.cummax(x, 0, "yes")),
        (ValueError, "associative_scan: elems", lambda x: lax.associative_scan(lax.add, (x, x[1:]))),
        (TypeError, "associative_scan: the result", lambda x: lax.associative_scan(lambda a, b: (a, b), x)),
        (ValueError, "sort: num_keys", lambda x: lax.sort(x, num_keys=2)),
        (TypeError, "sort_key_val: .*one shape", lambda x: lax.sort_key_val(x, x[0])),
        (ValueError, "top_k: k", lambda x: lax.top_k(x, 5)),
        (TypeError, "dot: the axes", lambda x: lax.dot(x, x)),
        (TypeError, "dot_general: the axes", lambda x: lax.dot_general(x, x[:1], (((1,), (1,)), ((0,), (0,))))),
        (TypeError, "dot_general: dimension_numbers", lambda x: lax.dot_general(x, x, (1, 1))),
        (ValueError, "dot_general: .*at most 52 axes", lambda x: lax.dot_general(x[*[None] * 49], x, [[(), ()]] * 2)),
        (ValueError, "batch_matmul: .*at most 52 axes", lambda x: lax.batch_matmul(x[*[None] * 60], x.T[*[None] * 60])),
        (ValueError, "dot: precision", lambda x: lax.dot(x, x.T, precision="exact")),
    ],
)
def test_bad_arguments(error, message, function, device):
    with pytest.raises(error, match=f"^{message}"):
        function(xp.ones((3, 4)))
