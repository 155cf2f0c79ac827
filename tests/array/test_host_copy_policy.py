import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import put

IMPLICIT = [
    ("np.asarray(x)", "__array__"),
    ("np.testing.assert_allclose(x, [1, 2])", "__array__"),
    ("np.from_dlpack(x, device='cpu')", "__dlpack__"),
    ("np.ones(2).__iadd__(x)", "__array_ufunc__"),
]
EXPLICIT = [
    ("float(x[0])", "__float__"),
    ("bool(x[0])", "__bool__"),
    ("x.item(0)", "item"),
    ("x.tolist()", "tolist"),
    ("repr(x)", "__repr__"),
    ("x.to_device('cpu')", "to_device"),
    ("xp.asnumpy([x])", "asnumpy"),
    ("pickle.dumps(x)", "__reduce__"),
    ("np.nonzero(x)", "nonzero"),
    ("xp.arange(x[1])", "arange"),
]


def run(expression):
    return eval(
        compile("\n" + expression, "script.py", "eval"), {"x": put([1, 2]), "np": np, "xp": xp, "pickle": pickle}
    )


@pytest.mark.parametrize(("expression", "how"), IMPLICIT + EXPLICIT)
def test_a_profile_names_the_caller(expression, how, gpu):
    with xp.profile() as profile:
        run(expression)
    assert {(entry.how, entry.caller) for entry in profile.host_copies} == {(how, ("script.py", 2, "<module>"))}


def test_a_printed_profile_lists_each_place_once(gpu):
    x = put([1, 2])
    with xp.profile() as profile:
        line = inspect.currentframe().f_lineno + 2
        for _ in range(3):
            np.asarray(x)
    (row,) = (row for row in str(profile).splitlines() if "__array__" in row)
    assert row.split(maxsplit=3) == ["__array__", "3", "48", f"{__file__}:{line} in {inspect.stack()[0].function}"]


@pytest.mark.parametrize(("expression", "how"), IMPLICIT)
def test_implicit_copies_warn_or_raise(expression, how, gpu):
    with xp.on_host_copy("warn"), pytest.warns(xp.HostCopyWarning, match=how) as caught:
        run(expression)
    assert (caught[0].filename, caught[0].lineno) == ("script.py", 2)
    with pytest.raises(xp.HostCopyError, match=r"script.py:2.*shape \(2,\).*asnumpy"), xp.on_host_copy("error"):
        run(expression)
    run(expression)


def test_explicit_reads_and_cpu_arrays_stay_silent(gpu):
    with xp.on_host_copy("error"):
        for expression, _ in EXPLICIT:
            run(expression)
        assert np.asarray(xp.ones(1, device="cpu")) == 1
        with pytest.raises(xp.linalg.LinAlgError):
            xp.linalg.inv(xp.zeros((2, 2, 2)))


def test_the_setting_lasts_without_a_block(gpu):
    with xp.on_host_copy("allow"):
        xp.on_host_copy("error")
        with pytest.raises(ValueError, match="'allow', 'warn' or 'error'"):
            xp.on_host_copy("ignore")
        with pytest.raises(xp.HostCopyError):
            np.asarray(put([1, 2]))


def test_the_environment_variable(emulated):
    code = "import numpy, baracuda_array as xp, tests.emulator as e; numpy.asarray(xp.empty(2, device=e.device()))"
    environment = os.environ | {"BARACUDA_HOST_COPIES": "error"}
    root = Path(__file__).parents[2]
    assert (
        b"HostCopyError"
        in subprocess.run([sys.executable, "-c", code], env=environment, cwd=root, capture_output=True).stderr
    )
