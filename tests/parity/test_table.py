"""Every line of the table, on operands that Hypothesis draws. BARACUDA_TEST_EXAMPLES sets how many."""

import os
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st

import baracuda_array as xp
from tests.parity import operands
from tests.parity.comparison import compare
from tests.parity.table import CASES

#: On a GPU, real or emulated, most examples compile a kernel.
EXAMPLES = {"cpu": 40, "cuda": 5, "emulated": 3}
#: Public names that are types or NumPy's own objects, or that compute nothing from an array's elements.
_NO_CALLS = """
    __array_namespace_info__ dtype ndarray generic number signedinteger unsignedinteger inexact floating complexfloating
    ndindex printoptions get_printoptions set_printoptions errstate LinAlgError finfo iinfo isdtype from_dlpack device
    stream to_device
""".split()
#: These follow PyTorch, and their own tests compare them with it.
_NOT_NUMPYS = "householder_product ldl_factor ldl_solve lu matrix_exp ormqr".split()
_CHOICE = re.compile(r"\{([^{}]*)\}")


def _dispatches(code):
    """Whether the line is one call that NumPy's own function would hand over to ours."""
    call = re.match(r"ns\.(\w+)\([xuvabcs],?(?!.*ns\.)[ )]", code)
    function = call and getattr(np, call[1], None)
    return isinstance(function, np.ufunc) or hasattr(function, "_implementation")


@st.composite
def _calls(draw, case):
    code = _CHOICE.sub(lambda choice: draw(st.sampled_from(choice[1].split("|"))), case.code)
    n, m = (draw(st.sampled_from([n for n in (3, 4, 2, 5, 1, 0) if n >= case.shortest])) for _ in "nm")
    used = sorted(operands.NAMES.intersection(re.findall(r"(?<![\w.'])\w+", code)))
    drawn = {name: draw(operands.operands(name, n, m, case.kinds, case.values)) for name in used}
    dtype = draw(operands.dtypes("biufc")) if re.search(r"\bdtype\b|(out|wider)\(", code) else np.dtype(float)
    return code, drawn, {"n": n, "m": m, "dtype": dtype}, _dispatches(code) and draw(st.booleans())


@pytest.mark.parametrize(
    ("case", "device"),
    [
        pytest.param(case, kind, id=f"{case.code}-{kind}")
        for case in CASES
        for kind in ["cpu", "cuda", *["emulated"] * case.emulated]
    ],
    indirect=["device"],
)
def test_a_call_does_what_numpys_does(case, device, request):
    if np.lib.NumpyVersion(np.__version__) < case.since:
        pytest.skip(f"the reference is NumPy {case.since} or later")

    examples = int(os.environ.get("BARACUDA_TEST_EXAMPLES", EXAMPLES[request.node.callspec.params["device"]]))
    compared = []

    @seed(zlib.crc32(case.code.encode()))
    @settings(max_examples=examples, phases=[Phase.generate, Phase.shrink], report_multiple_bugs=False)
    @given(_calls(case))
    def check(call):
        note(repr(call))
        compared.append(compare(case, *call))

    check()
    assert any(compared) or examples < EXAMPLES["cpu"], "every example raised, so the line tests nothing"


def test_the_table_has_every_function_and_method():
    called = {path.split(".")[-1] for case in CASES for path in re.findall(r"\bns\.([\w.]+)", case.code)}
    used = {name for case in CASES for name in re.findall(r"(?<!ns)\.(\w+)", case.code)}
    manual = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text()
    tables = manual[manual.index("## What is the same") : manual.index("### Which wait")]
    listed = {name for line in tables.splitlines() if line[:1] == "|" for name in re.findall(r"`(\w+)`", line)}
    functions = {name for name in xp.__all__ if (hasattr(np, name) or name in listed) and callable(getattr(xp, name))}
    functions |= {*xp.linalg.__all__, *xp.fft.__all__}
    methods = {name for name in dir(xp.Array) if not name.startswith("_")}
    assert len(functions & listed) > 200
    assert functions - called - {*_NO_CALLS, *_NOT_NUMPYS} == set()
    assert methods - used - set(_NO_CALLS) == set()
