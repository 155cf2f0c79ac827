"""`ElementwiseOp`: a user's op behaves as a built-in one does, and its mistakes stay its own."""

import gc
import pickle
import weakref

import cloudpickle
import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._core import background
from tests.support import LARGE, assert_close, assert_equal, caches, launches, noise, put


def blend(**changes):
    definition = {
        "cuda": "mix(x, y, t)",
        "source": "__device__ T mix(T a, T b, T t) { return a + t * (b - a); }",
        "numpy": lambda x, y, t: x + t * (y - x),
        "derivative": [lambda x, y, t: 1 - t, lambda x, y, t: t, lambda x, y, t: y - x],
    }
    return xp.ElementwiseOp("blend", "x, y, t", **definition | changes)


def of_x(cuda, numpy=np.positive, **options):
    return xp.ElementwiseOp("mine", "x", cuda=cuda, numpy=numpy, **options)


def test_it_broadcasts_promotes_and_takes_scalars(device):
    a, b, op = noise((5, 1)), noise(7, xp.int8), blend()
    assert_equal(op(put(a), put(b), 0.3), a + 0.3 * (b - a))
    assert_equal(op(1, 3, 0.25), 1.5, xp.float64)
    assert_equal(op(xp.arange(3), [2, 3, 4], np.float32(0.5)), [1, 2, 3], xp.float64)
    assert_equal(op(xp.ones((0, 2), dtype=xp.float32), 1, 2), np.ones((0, 2), np.float32))


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16], ids=str)
def test_half_precision_is_rounded_once(device, dtype):
    a, b, t = (noise(300, dtype, seed) for seed in range(3))
    x, y, s = (item.astype(np.float32) for item in (a, b, t))
    wanted = (x + s * (y - x)).astype(dtype)
    assert (wanted != a + t * (b - a)).any()
    assert_equal(blend()(put(a), put(b), put(t)), wanted)


def test_dtypes_and_result_dtype(device):
    odd = of_x("x & 1", lambda x: x & 1, dtypes=["int64", xp.uint8], result_dtype=bool)
    assert_equal(odd(put([1, 2, -3], xp.int16)), [True, False, True], xp.bool)
    with pytest.raises(TypeError, match="mine: got float64, but it takes uint8, int64; convert"):
        odd(xp.ones(2))
    z = noise(6, xp.complex64)
    power = of_x("(x * conj(x)).re", lambda x: (x * x.conj()).real, dtypes=[xp.complex64], result_dtype=xp.float32)
    turned = of_x("Result{0, x}", lambda x: 1j * x, result_dtype=xp.complex64)
    assert_close(turned(power(put(z))), 1j * np.abs(z.astype(complex)) ** 2, dtype=xp.complex64)


def test_it_fuses_with_maps_and_reductions_and_a_new_scalar_compiles_nothing(gpu):
    a, op = noise((LARGE // 100, 100)), blend()
    x = put(a)
    for t in (0.25, 0.75):
        with xp.profile() as profile:
            ran, total = launches(lambda t=t: xp.sum(op(x * 2, x, t) + 1, axis=1))
        assert [launch.ops for launch in ran] == [("multiply", "blend", "add", "sum")]
        assert_close(total, (a.astype(float) * (2 - t) + 1).sum(axis=1), scale=200)
    assert not profile.compiles


def test_the_interpreter_leaves_it_alone_whatever_its_name(gpu):
    x, op = put([1.0, 2.0]), xp.ElementwiseOp("add", ["a", "b"], cuda="a - b", numpy=np.subtract)
    (launch,), y = launches(lambda: op(x, 5) + 1)
    assert not launch.interpreted
    assert_equal(y, [-3, -2])


def test_names_collide_neither_with_ours_nor_with_each_other(gpu):
    def scaling(factor):
        source = f"""
            #define WIDTH {factor}
            #define THREADS oops
            #define INLINE inline
            struct Args {{ T v0; }};
            constexpr int RANK = 1, EACH = 1;
            INLINE __device__ T widen(Args a) {{ return a.v0 * WIDTH * RANK * EACH; }}
        """
        return xp.ElementwiseOp("map", "a, T", cuda="widen(Args{a}) + T // {0}", numpy=np.add, source=source)

    x, twice, thrice = put([1.0, 2.0]), scaling(2), scaling(3)
    assert_equal(twice(x, 1), [3, 5])
    assert_equal(thrice(x, 1), [4, 7])
    ran, y = launches(lambda: twice(x, 0) + 10 * thrice(x, 0) + 100 * twice(xp.astype(x, xp.float32), 0))
    assert len(ran) == 1
    assert_equal(y, [232, 464])


def test_gradients_fuse_and_follow_broadcasting(device):
    a, b, op = noise((4, 3), xp.float64), noise(3, xp.float32, 1), blend()
    x, y, t = put(a), put(b), put(0.25)
    dx, dy, dt = xp.grad(lambda *operands: xp.sum(op(*operands) ** 2), argnums=(0, 1, 2))(x, y, t)
    g = 2 * (a + 0.25 * (b - a))
    assert_close(dx, 0.75 * g)
    assert_close(dy, 0.25 * g.sum(axis=0), scale=1, dtype=xp.float32)
    assert_close(dt, (g * (b - a)).sum(), scale=50)
    ran, dx = launches(xp.grad(lambda x: xp.sum(op(x, 1, 0.25) ** 2)), x)
    assert_close(dx, 1.5 * (0.75 * a + 0.25), scale=1)
    assert len(ran) == 1 or device == xp.Device("cpu")


def growth():
    op = of_x("exp(2 * x)", lambda x: np.exp(2 * x), derivative=lambda x: 2 * op(x))
    return op


def test_second_derivatives_see_the_operand_as_it_was(device):
    op = growth()

    def f(x):
        x = x * 1
        y = op(x)
        x[...] = 0
        return y

    assert_close(xp.grad(xp.grad(f))(put(0.5)), 4 * np.e)


@pytest.mark.parametrize(
    ("derivative", "error", "message"),
    [
        (None, NotImplementedError, "blend: it has no derivative"),
        ([lambda *_: 1, None, None], NotImplementedError, "blend: it has no derivative with respect to y"),
        ([None, lambda *_: None, None], TypeError, "with respect to y must give an array"),
        ([None, lambda *_: xp.ones((2, 3)), None], ValueError, r"result's shape \(3,\), got \(2, 3\)"),
    ],
)
def test_a_missing_or_wrong_derivative(derivative, error, message):
    op, x = blend(derivative=derivative), xp.ones(3, device="cpu")
    with pytest.raises(error, match=message):
        xp.grad(lambda y: xp.sum(op(x, y, 0.5)))(x)


def test_a_compile_error_comes_from_the_call_and_harms_nothing(gpu):
    source = "// line 1\n__device__ T low(T x) {\n  return x & 1;\n}"
    op, x = of_x("low(x)", source=source, dtypes=[xp.int64, xp.float64]), put([1, 2])
    waiting = op(x) * 2
    for _ in range(2):
        with pytest.raises(xp.CompileError, match=r"(?s)mine: .* for float64.*mine\.source\(3\).*x & 1;") as raised:
            op(waiting / 2)
    assert len(str(raised.value).splitlines()) < 8
    assert not hasattr(raised.value, "__notes__")
    with pytest.raises(xp.CompileError, match=r'mine\.cuda\(2\): error: identifier "y" is undefined'):
        of_x("x +\ny")(x)
    xp.synchronize()
    background.finish()
    assert_equal(waiting, [2, 0])


def test_the_numpy_form_cannot_harm_its_operands_or_give_nonsense():
    def clearing(x, y):
        x[y > 0] = 0
        return x

    x = xp.ones((2, 2), device="cpu")
    assert_equal(xp.ElementwiseOp("clear", "x y", cuda="0", numpy=clearing)(x, [0, 1]), [[1, 0], [1, 0]])
    assert_equal(x, np.ones((2, 2)))
    for numpy, error in [(lambda x: None, TypeError), (lambda x: x * 1j, TypeError), (np.sum, ValueError)]:
        with pytest.raises(error, match="mine: numpy must give"):
            of_x("x", numpy)(x)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"name": 'a"b'}, ValueError, "C identifier"),
        ({"arguments": "x, x"}, ValueError, "different names"),
        ({"arguments": []}, ValueError, "one or more"),
        ({"arguments": {"x"}}, TypeError, "sequence of names"),
        ({"cuda": None}, TypeError, "cuda must be a string"),
        ({"cuda": "x\0"}, ValueError, "null"),
        ({"source": " # include <cmath>"}, ValueError, "cannot use # include"),
        ({"source": 'extern "C" __device__ int f();'}, ValueError, "cannot use extern"),
        ({"source": "#define __noinline__"}, ValueError, "cannot use #define __noinline__"),
        ({"numpy": "x"}, TypeError, "numpy must be callable"),
        ({"derivative": [abs, abs]}, ValueError, "one entry for each"),
        ({"derivative": "1"}, TypeError, "functions or None"),
        ({"dtypes": "f"}, TypeError, "sequence"),
        ({"result_dtype": object}, TypeError, "not a supported dtype"),
    ],
)
def test_bad_definitions(changes, error, message):
    with pytest.raises(error, match=message):
        xp.ElementwiseOp(**{"name": "f", "arguments": "x", "cuda": "x", "numpy": abs} | changes)


def test_the_wrong_number_of_operands():
    with pytest.raises(TypeError, match=r"blend: it takes the operands \(x, y, t\), got 2"):
        blend()(1, 2)


def test_a_pickled_op_compiles_nothing_again(device):
    op, x = growth(), put(0.5)
    float(xp.grad(op)(x))
    with xp.profile() as profile:
        assert_close(xp.grad(pickle.loads(cloudpickle.dumps(op)))(x), 2 * np.e)
    assert not profile.compiles

    def used():
        op = growth()
        float(xp.grad(op)(put(0.5)))
        return weakref.ref(op), weakref.ref(op._op)

    references = used()
    xp.plans.clear()
    for cache in caches():
        cache.clear()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
