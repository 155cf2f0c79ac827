"""`baracuda_array.testing` gives the verdicts that `numpy.testing` gives on NumPy's arrays."""

import doctest
import inspect

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import testing
from tests.support import put

A = np.array([1.0, np.nan, -np.inf, 0.0])
PAIRS = [(A, A), (A, A + 1e-3), (A[:1], A[:1] + 2e-16), (A, A[:2]), (A, A.astype("f4")), (A[:1], 1.0), (A[3:], -A[3:])]
PAIRS += [(np.array([2**62]), np.array([2**62 + 1])), (A[:1] * 1j, A[:1] * 1j), (np.array(-0.0), 0.0)]


@pytest.fixture(autouse=True)
def _no_implicit_copies():
    with xp.on_host_copy("error"):
        yield


def verdict(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except (AssertionError, TypeError, ValueError, NotImplementedError) as error:
        return type(error), str(error)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", testing.__all__)
def test_the_verdicts_and_messages_are_numpys(name, device):
    ours, theirs = getattr(testing, name), getattr(np.testing, name)
    for options in [{}] + [{"strict": True}] * ("strict" in inspect.signature(theirs).parameters):
        for a, b in PAIRS:
            wanted = verdict(theirs, a, b, **options)
            assert verdict(ours, put(a), b, **options) == wanted
            if isinstance(b, np.ndarray):
                assert verdict(ours, put(a), xp.asarray(b, device="cpu"), **options) == wanted


def test_nests_scalars_and_keywords(device):
    x = put(A)
    testing.assert_equal({"a": [x, (x[0], "text")], "b": None}, {"a": [A, (1.0, "text")], "b": None})
    with pytest.raises(AssertionError, match=r"key='a'"):
        testing.assert_equal({"a": [x, x[0]]}, {"a": [A, 2.0]})
    with pytest.raises(AssertionError, match="not equal"):
        testing.assert_equal(x[3], -0.0)
    testing.assert_allclose(desired=[x[0], x[3]], actual=[1.5, 0], atol=x[0])
    with pytest.raises(AssertionError, match="my words"):
        testing.assert_allclose(x, A, equal_nan=False, err_msg="my words")


def test_bfloat16(device):
    host = np.array([1, np.nan, 3e38], xp.bfloat16)
    x = put(host)
    for check in (testing.assert_equal, testing.assert_array_equal, testing.assert_allclose):
        check(x, host, strict=True)
        check(x, host.astype("f4"))
        with pytest.raises(AssertionError, match="dtypes bfloat16, float32 mismatch"):
            check(x, desired=host.astype("f4"), strict=True)
        with pytest.raises(AssertionError):
            check(x, host / 2)
    with pytest.raises(AssertionError, match="mismatch"):
        testing.assert_equal({"a": [x]}, {"a": [host.astype("f4")]}, strict=True)


def test_an_ulp_of_bfloat16(device):
    host = np.array([1, -5, 3e38, 0], xp.bfloat16)
    x, y = put(host), put((host.view("u2") + 2).view(xp.bfloat16))
    assert testing.assert_array_max_ulp(x, y, 2).ravel().tolist() == [2] * 4
    assert testing.assert_array_max_ulp(x[:1], [1.001], 0, xp.bfloat16).max() == 0
    testing.assert_array_almost_equal_nulp(x, y, 2)
    for check in (testing.assert_array_max_ulp, testing.assert_array_almost_equal_nulp):
        with pytest.raises(AssertionError, match="bfloat16"):
            check(x, y, 1)


def test_an_assertion_inside_a_differentiated_function(device):
    def loss(x):
        testing.assert_array_less(x, 5)
        return xp.sum(x * x)

    assert xp.grad(loss)(put([1.0, 2.0])).tolist() == [2, 4]


def test_the_examples(device):
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for item in (testing, *(getattr(testing, name) for name in testing.__all__)):
        assert runner.run(parser.get_doctest(item.__doc__, {"xp": xp}, item.__name__, None, 0)) == (0, 1)
