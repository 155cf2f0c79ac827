"""Evaluating one line of the table with both libraries, and comparing all that a program could see."""

import io
import itertools
import re
import tempfile
import types
import warnings

import numpy as np
import scipy.fft
import scipy.linalg

import baracuda_array as xp
from tests.support import put

#: The refusals that docs/numpy.md and docs/guarantees.md list, by their messages.
_REFUSED = re.compile(
    "complex numbers have no order|would drop the imaginary part|it takes boolean, integer, real floating-point arrays"
    "|under the rule 'same_kind'"
)
_SCIPY = {
    "linalg": (scipy.linalg, "lu_factor lu_solve cho_factor cho_solve solve_triangular"),
    "fft": (scipy.fft, "dct dst dctn dstn idct idst idctn idstn"),
}
_NUMPY = types.SimpleNamespace(**vars(np) | {
    name: types.SimpleNamespace(**vars(getattr(np, name)) | {one: getattr(module, one) for one in extra.split()})
    for name, (module, extra) in _SCIPY.items()
})  # fmt: skip
_NUMPY.sliding_window_view = np.lib.stride_tricks.sliding_window_view
_NUMPY.asnumpy = np.array


def _evaluate(code, namespace, array, operands, names):
    """The value of the last statement, or the exception; and the operands as they are afterwards."""
    made = {name: operand.made(array) for name, operand in operands.items()}
    scope = {"ns": namespace, "np": np, "io": io, "tempfile": tempfile, "inf": np.inf, "nan": np.nan, **names, **made}
    scope["out"] = lambda *shape: array(np.zeros(shape, names["dtype"]))
    scope["wider"] = lambda x, *shape: array(np.zeros(shape, np.result_type(x.dtype, names["dtype"])))
    *statements, last = code.split("; ")
    try:
        with warnings.catch_warnings(action="ignore"):
            exec("\n".join(statements), scope)
            result = eval(last, scope)
            if array is put:
                xp.synchronize()
    except (AttributeError, TypeError, ValueError, IndexError, ArithmeticError, RuntimeError) as error:
        result = error
    return result, made


def _long(data):
    with np.errstate(invalid="ignore"):
        return np.array(data, np.result_type(data.dtype, np.longdouble))


def _in_long_double(code, operands, names):
    """What NumPy makes of the same numbers in a dtype that holds every 64-bit integer."""
    wide = {
        name: operand if name in ("mask", "i", "j") else operand._replace(
            data=_long(np.array(operand.data.tolist()) if operand.form == "list" else operand.data),
            form={"number": "NumPy scalar", "list": "vector"}.get(operand.form, operand.form),
        )
        for name, operand in operands.items()
    }  # fmt: skip
    return _evaluate(code, _NUMPY, np.array, wide, names | {"dtype": np.result_type(names["dtype"], np.longdouble)})[0]


def _leaves(result):
    return [leaf for part in result for leaf in _leaves(part)] if isinstance(result, list | tuple) else [result]


def _largest(data):
    sizes = np.abs(_long(np.asarray(data)))
    return sizes[np.isfinite(sizes)].max(initial=0)


def _matches(got, wanted, ulps, scale):
    """For each element, whether it is `wanted` to within rounding. Integers must be equal."""
    if got.dtype.kind in "biu":
        return _long(got) == _long(np.asarray(wanted))
    with np.errstate(all="ignore"):
        wanted = np.asarray(wanted)
        wanted = _long((wanted if got.dtype.kind == "c" else wanted.real).astype(got.dtype))
        close = np.isclose(_long(got), wanted, ulps, ulps * scale + np.finfo(got.dtype).tiny, equal_nan=True)
    # Whether a complex result has an infinite part or a NaN depends on the formula.
    return close | (~np.isfinite(got) & ~np.isfinite(wanted)) if got.dtype.kind == "c" else close


def _check_values(got, references, case, operands):
    # A result can be no more precise than the narrowest float that it was computed from.
    dtypes = [got.dtype, *(operand.data.dtype for operand in operands.values() if case.degree is not None)]
    ulps = case.ulps * max((float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind in "fc"), default=0)
    scale = 0
    if case.degree is not None:
        largest = max((_largest(operand.data) for operand in operands.values()), default=1)
        scale = max(largest**case.degree, _largest(references[0]))
    right = np.any([_matches(got, wanted, ulps, scale) for wanted in references], axis=0)
    assert right.all(), f"values: got {got!r}, wanted {' or '.join(map(repr, references))}"


def _check_memory(got, wanted, ours, theirs):
    assert xp.isscalar(got) == np.isscalar(wanted), f"scalar: NumPy gives {type(wanted).__name__}"
    if not wanted.size:
        return
    with warnings.catch_warnings(action="ignore"):
        can_write = isinstance(wanted, np.ndarray) and wanted.flags.writeable
    for name, source in theirs.items():
        # Where neither side can be written, no program can tell a view from a copy.
        if isinstance(ours[name], xp.Array) and (can_write or isinstance(source, np.ndarray)):
            shared = np.shares_memory(wanted, source)
            assert xp.shares_memory(got, ours[name]) == shared, f"memory: NumPy's shares with {name}: {shared}"
    if isinstance(wanted, np.ndarray):
        # NumPy lets one write to the repeated elements of `broadcast_arrays`, with a warning. We refuse.
        repeats = any(n > 1 and not stride for n, stride in zip(wanted.shape, wanted.strides, strict=True))
        writable = can_write and not repeats
        assert got.flags.writeable == writable, f"writable: NumPy's is {writable}"


def compare(case, code, operands, names, through_numpy):
    """Assert that `code` does here what it does in NumPy. With `through_numpy`, NumPy's functions get our arrays.

    Returns whether there were results to compare, and not an error.
    """
    wanted, theirs = _evaluate(code, _NUMPY, np.array, operands, names)
    got, ours = _evaluate(code, _NUMPY if through_numpy else xp, put, operands, names)
    if isinstance(got, Exception):
        refused = _REFUSED.search(str(got)) or (case.refuses and re.search(case.refuses, str(got)))
        assert isinstance(wanted, Exception) or refused, f"error: {got!r}, where NumPy gives {wanted!r}"
        return False
    if isinstance(wanted, Exception):
        # We take some types that NumPy's loops do not, but never a value that it refuses.
        lacking = isinstance(wanted, TypeError) or "too large to convert to C long" in str(wanted)
        assert lacking, f"no error: got {got!r}, where NumPy raises {wanted!r}"
        return False
    precise = _in_long_double(code, operands, names) if case.long_double else wanted
    if isinstance(precise, Exception):
        assert case.long_double != "only", f"there is no reference: {precise!r}"
        precise = wanted
    assert isinstance(got, list | tuple) == isinstance(wanted, list | tuple), f"type: got {got!r}, wanted {wanted!r}"
    for mine, plain, long in zip(_leaves(got), _leaves(wanted), _leaves(precise), strict=True):
        if not isinstance(mine, xp.Array):
            assert not isinstance(plain, np.ndarray) or type(mine) is np.ndarray, f"type: got {mine!r}"
            np.testing.assert_equal(mine, plain)
            continue
        plain = plain if isinstance(plain, np.ndarray | np.generic) else np.asarray(plain)[()]
        references = {"only": [long], "too": [plain, long], None: [plain]}[case.long_double]
        assert mine.shape == np.shape(references[0]), f"shape: got {mine.shape}, wanted {np.shape(references[0])}"
        assert mine.dtype == plain.dtype or not case.same_dtype, f"dtype: got {mine.dtype}, wanted {plain.dtype}"
        _check_values(xp.asnumpy(mine), references, case, operands)
        _check_memory(mine, plain, ours, theirs)
    pairs = [(a, b) for a, b in zip(_leaves(got), _leaves(wanted), strict=True) if isinstance(b, np.ndarray)]
    for (a, first), (b, second) in itertools.combinations(pairs, 2):
        assert xp.shares_memory(a, b) == np.shares_memory(first, second), "memory: between two of the results"
    for name, source in theirs.items():
        if isinstance(ours[name], xp.Array):
            assert xp.isscalar(ours[name]) == np.isscalar(source), f"scalar: the operand {name} has changed its kind"
            _check_values(xp.asnumpy(ours[name]), [source], case, operands)
    return True
