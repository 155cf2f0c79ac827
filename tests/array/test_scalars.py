"""Elements and the results of reductions behave as NumPy's scalars, and 0-d arrays as NumPy's 0-d arrays."""

import copy
import inspect
import operator
import pickle

import numpy as np
import pytest

import baracuda_array as xp

pytestmark = pytest.mark.usefixtures("device")

SCALARS = {
    "element": lambda m: m.asarray([[1.0, 2.0]])[0, 1],
    "iterated": lambda m: next(iter(m.asarray([2.0]))),
    "unstacked": lambda m: m.unstack(m.asarray([2.0]))[0],
    "flat": lambda m: m.asarray([[2.0]]).flat[0],
    "picked": lambda m: (x := m.asarray([1.0, 2.0]))[x.argmax()],
    "reduced": lambda m: m.ones(2).sum(),
    "computed": lambda m: m.sqrt(m.ones(4).sum()),
    "from 0-d arrays": lambda m: m.asarray(1.0) + m.ones(()),
    "empty key": lambda m: m.asarray(2.0)[()],
    "converted": lambda m: m.ones(2, m.int32).sum().astype(m.float64),
    "copied": lambda m: copy.deepcopy(m.ones(2).sum().copy()),
    "pickled": lambda m: pickle.loads(pickle.dumps(m.ones(2).sum())),
    "real part": lambda m: m.asarray([2 + 1j])[0].real,
    "product": lambda m: m.ones(2) @ m.ones(2),
}
ARRAYS = {
    "asarray": lambda m: m.asarray(2.0),
    "asarray of a scalar": lambda m: m.asarray(m.ones(2).sum()),
    "array of a scalar": lambda m: m.array(m.ones(2).sum(), m.float32),
    "full": lambda m: m.full((), 2.0),
    "like a scalar": lambda m: m.full_like(m.ones(2).sum(), 2.0),
    "ellipsis": lambda m: m.asarray([1.0, 2.0])[1, ...],
    "reshaped": lambda m: m.asarray([2.0]).reshape(()),
    "squeezed": lambda m: m.asarray([[2.0]]).squeeze(),
    "converted": lambda m: m.asarray(2).astype(m.float64),
    "copied": lambda m: copy.copy(m.asarray(2.0).copy()),
    "pickled": lambda m: pickle.loads(pickle.dumps(m.asarray(2.0))),
    "real part": lambda m: m.asarray(2 + 1j).real,
}


@pytest.mark.parametrize("m", [np, xp], ids=["numpy", "ours"])
def test_augmented_assignment_rebinds_a_scalar_and_writes_an_array(m):
    for makers, earlier in ((SCALARS, 2), (ARRAYS, 3)):
        for name, make in makers.items():
            first = second = make(m)
            assert m.isscalar(first) == (makers is SCALARS), name
            second += 1
            assert (float(first), float(second)) == (earlier, 3), name


@pytest.mark.parametrize(
    "name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor", "ilshift"]
)
def test_augmented_assignment_promotes_and_broadcasts(name):
    def program(m):
        return getattr(operator, name)(m.asarray([100], m.int8)[0], m.asarray([3, 4]))

    np.testing.assert_array_equal(xp.asnumpy(program(xp)), program(np), strict=True)


def test_a_running_time_keeps_its_history():
    u, t, times = xp.asarray([1.0, 2.0]), 0.0, []
    for _ in range(3):
        t += 1 / u.max()
        times.append(t)
    assert [float(t) for t in times] == [0.5, 1.0, 1.5]


def test_updating_an_element_converts_the_promoted_result():
    x = xp.asarray([1, 2])
    x[0] += 1.75
    x[1] /= 4
    assert x.tolist() == [2, 0]


def test_scalars_say_whether_they_are_whole():
    for values in (np.array([2.0, -0.0, 2.5, 1e300, np.inf, np.nan]), np.float16([1, 0.5]), np.uint64([2**64 - 1])):
        assert [s.is_integer() for s in xp.asarray(values)] == [s.is_integer() for s in values]
    for refused in (xp.ones(1), xp.ones(1, xp.complex64)[0], xp.ones(1, xp.bool)[0]):
        with pytest.raises(TypeError, match="real scalar"):
            refused.is_integer()


def test_scalars_hash_by_value():
    labels = xp.asarray([3, 1, 3, 3])
    counts = {}
    for label in labels:
        counts[label] = counts.get(label, 0) + 1
    assert (counts[3], counts[1.0], len(set(labels))) == (3, 1, 2)
    assert pickle.loads(pickle.dumps(counts)) == {3: 3, 1: 1}
    for dtype in (xp.bool, xp.uint64, xp.bfloat16, xp.float32, xp.complex64):
        assert hash(xp.ones(1, dtype)[0]) == hash(1)
    nan = xp.asarray([np.nan])[0]
    assert nan in {nan} and hash(nan) == hash(nan)
    for array in (labels, labels[0, ...], xp.zeros(())):
        with pytest.raises(TypeError, match="unhashable"):
            hash(array)


def test_an_integer_scalar_repeats_a_sequence():
    count = xp.arange(3).sum()
    assert [0] * count == [0, 0, 0] and count * (1,) == (1, 1, 1) and "a" * count == "aaa"
    assert np.multiply([1, 2], count).tolist() == xp.multiply(count, [1, 2]).tolist() == [3, 6]
    assert ([1, 2] * xp.asarray(3)).tolist() == [3, 6]
    count *= [7]
    assert count == [7, 7, 7]


@pytest.mark.parametrize(
    "key", [lambda k: k, lambda k: (k, ...), lambda k: (slice(None), k), lambda k: (k, k, ...), lambda k: (None, k, 1)]
)
def test_a_scalar_index_gives_a_view(key):
    def program(m):
        a = m.arange(9.0).reshape(3, 3)
        part = a[key(m.argmax(a[:, 0]))]
        part *= -1
        return a

    assert program(xp).tolist() == program(np).tolist()


def test_an_index_that_is_an_array_gives_a_copy():
    a = xp.zeros((2, 2))
    for key in (xp.asarray(1), (xp.arange(2).sum(), xp.asarray([0]))):
        a[key][...] = 1
    assert not a.any()


def test_a_scalar_index_waits_only_for_a_view(device):
    a = xp.arange(9.0).reshape(3, 3)
    k = xp.argmax(a[:, 0])
    with xp.profile() as p:
        element = a[k, 1]
        a[k] = 0
        a[0, k] += element
    assert not p.host_copies
    assert a.tolist() == [[0, 1, 9], [3, 4, 5], [0, 0, 0]]
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        a[k + 1]


@pytest.mark.parametrize(
    "make",
    [xp.asarray, xp.atleast_1d, xp.ravel, lambda s: s[...], lambda s: s[None], lambda s: s.reshape(1),
     lambda s: xp.expand_dims(s, 0)],
)  # fmt: skip
def test_an_array_made_from_a_scalar_has_its_own_memory(make):
    scalar = xp.ones(2).sum()
    array = make(scalar)
    array += 1
    assert (scalar.item(), array.item()) == (2, 3)


def test_a_scalar_can_be_assigned_to_as_the_standard_requires():
    for key in (..., (), xp.asarray(True)):
        total = xp.ones(2).sum()
        total[key] = 5
        assert float(total) == 5 and not xp.isscalar(total)


def test_special_functions_of_scalars_are_scalars(device):
    if device != xp.Device("cpu"):
        pytest.skip("the kind of a result does not depend on the device")
    two = xp.ones(2).sum()
    for name in xp.special.__all__:
        function = getattr(xp.special, name)
        required = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
        operands = (two, 1) if name == "multigammaln" else [two] * len(required)
        assert xp.isscalar(function(*operands)), name
    assert xp.isscalar(xp.special.logsumexp(xp.ones(3)))


def test_a_differentiated_argument_keeps_its_kind():
    def doubled(w):
        earlier = w
        w *= 2
        return earlier * 1

    assert float(xp.grad(doubled)(xp.asarray(1.0))) == 2
    assert float(xp.grad(doubled)(xp.ones(1)[0])) == float(xp.grad(doubled)(1.0)) == 1


def test_a_gradient_a_carry_and_a_sized_draw_are_arrays_where_their_models_are():
    of_array, of_scalar = xp.grad(lambda a, b: a * b, (0, 1))(xp.asarray(1.0), 2.0)
    carry = xp.lax.fori_loop(0, 2, lambda i, c: c, [xp.asarray(0.0), xp.ones(1)[0]])
    assert list(map(xp.isscalar, (of_array, of_scalar, *carry))) == [False, True, False, True]
    rng = xp.random.default_rng(0)
    for draw in (rng.normal, rng.poisson, rng.integers, rng.choice, rng.zipf):
        assert xp.isscalar(draw(3)) and not xp.isscalar(draw(3, size=()))


def test_a_scalar_that_is_being_differentiated_has_no_hash():
    with pytest.raises(TypeError, match="unhashable"):
        xp.grad(lambda w: {w[0]: w[0]}[w[0]])(xp.ones(1))


def test_a_scalar_index_takes_one_launch(gpu):
    x = xp.arange(4.0)
    k = xp.argmax(x)
    assert xp.plans.select(lambda x, k: x[k], x, k).sku.startswith("gather")
