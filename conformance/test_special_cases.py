"""The standard's special cases, on every device."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.standard.test_elementwise import ROUNDED, call, names, pairs, results
from tests.support import COMPLEX, assert_close, assert_identical, put

pytestmark = [pytest.mark.usefixtures("device", "compiled"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64], ids=str)
def test_real_special_cases(dtype):
    a, b = pairs([0.0, -0.0, 1, -1, 0.5, 2, -2, 3, -3, np.inf, -np.inf, np.nan], dtype)
    for name, got in results(names(ROUNDED, dtype), a, b):
        wanted = call(np, name, a, b)
        special = ~np.isfinite(wanted) | (wanted == 0)
        assert_close(got, wanted, scale=1)
        assert_identical(put(np.asarray(got)[special]), wanted[special])


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_special_cases(dtype):
    """NumPy follows C99 here, as the standard does, but for the functions in the next test."""
    re, im = pairs([0.0, -0.0, 1, -1, 2, np.inf, -np.inf, np.nan], xp.finfo(dtype).dtype)
    z = re.astype(dtype)
    z.imag = im
    for name, got in results("sqrt exp log sin cos sinh cosh asin acos atan asinh atanh abs".split(), z, z):
        wanted, got = call(np, name, z, None), np.asarray(got)
        for part, other in ((np.real, np.imag), (np.imag, np.real)):
            # Beside a NaN, the sign of an infinity or a zero is unspecified.
            unsigned = np.isnan(other(wanted)) | np.isnan(z) | (np.isinf(re) & np.isinf(im) & (name == "exp"))
            ours, theirs = (np.where(unsigned, np.abs(part(v)), part(v)) for v in (got, wanted))
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, err_msg=name)
            np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]), name)


INF, NAN = np.inf, np.nan
WHERE_THE_STANDARD_DIFFERS = {
    "expm1": [
        ((-0.0, 0), (0, 0)),
        ((INF, 0), (INF, 0)),
        ((-INF, 1), (-1, 0)),
        ((NAN, 0), (NAN, 0)),
        ((1, INF), (NAN, NAN)),
    ],
    "tanh": [
        ((INF, 2), (1, 0)),
        ((0, INF), (0, NAN)),
        ((0, NAN), (0, NAN)),
        ((NAN, 0), (NAN, 0)),
        ((1, INF), (NAN, NAN)),
    ],
    "log1p": [((-1, 0), (-INF, 0)), ((INF, NAN), (INF, NAN)), ((INF, 1), (INF, 0))],
    "sign": [((0, 0), (0, 0)), ((NAN, 1), (NAN, NAN)), ((INF, NAN), (NAN, NAN))],
    "acosh": [((INF, 1), (INF, 0)), ((NAN, INF), (INF, NAN)), ((0, NAN), (NAN, np.pi / 2)), ((1, NAN), (NAN, NAN))],
}


@pytest.mark.parametrize("name", WHERE_THE_STANDARD_DIFFERS)
def test_complex_special_cases_of_the_standard(name):
    z, wanted = (np.array([complex(*case[i]) for case in WHERE_THE_STANDARD_DIFFERS[name]]) for i in (0, 1))
    got = getattr(xp, name)(put(z))
    assert_identical(xp.real(got), wanted.real)
    assert_identical(xp.imag(got), wanted.imag)
