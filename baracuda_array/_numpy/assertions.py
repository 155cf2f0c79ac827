"""NumPy's assertions, run on host copies. `np.testing` is slow to import, so it is reached only in a call."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._array.array import Array, is_scalar
from .._array.transfer import to_host
from .._core.dtypes import DTypeLike, HostArray, bfloat16

#: pytest leaves this module's frames out of a failure's traceback.
__tracebackhide__ = True
#: bfloat16 is float32 without this many steps between neighbours.
_FLOAT32_ULPS = 1 << 16
_DOCSTRING_SECTIONS = """

    Args:
        {operands}: Arrays on any device, numbers, or nests of them.
        args, kwargs: The other arguments of NumPy's function, such as {options}.

    Raises:
        AssertionError: With NumPy's message, if the assertion does not hold.

    >>> xp.testing.{name}({example})
    """


def _map_leaves(function: Callable[[Any], Any], data: Any) -> Any:
    """A nest of the containers that NumPy looks into, with `function` of each leaf."""
    if isinstance(data, dict):
        return {key: _map_leaves(function, item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        items = [_map_leaves(function, item) for item in data]
        return items if isinstance(data, list) else tuple(items)
    return function(data)


def _leaf_to_host(leaf: Any) -> Any:
    if not isinstance(leaf, Array):
        return leaf
    return to_host(leaf)[()] if is_scalar(leaf) else to_host(leaf)


def _is_bfloat16(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.dtype == bfloat16


def _widen_bfloat16(leaf: Any) -> Any:
    """NumPy does not take bfloat16 for a float. float32 holds each of its values."""
    return leaf.astype(np.float32) if _is_bfloat16(leaf) else leaf


def _check_bfloat16_matches(actual: Any, desired: Any) -> None:
    """The part of `strict=True` that NumPy cannot see once bfloat16 has been widened."""
    if isinstance(actual, dict) and isinstance(desired, dict):
        for key in actual.keys() & desired.keys():
            _check_bfloat16_matches(actual[key], desired[key])
    elif isinstance(actual, list | tuple) and isinstance(desired, list | tuple):
        for pair in zip(actual, desired, strict=False):
            _check_bfloat16_matches(*pair)
    else:
        first, second = np.asarray(actual).dtype, np.asarray(desired).dtype
        if first != second and bfloat16 in (first, second):
            raise AssertionError(f"\n(dtypes {first}, {second} mismatch)\n ACTUAL: {actual!r}\n DESIRED: {desired!r}")


def _make_assertion(
    name: str, summary: str, options: str, example: str, operands: tuple[str, str] = ("actual", "desired")
) -> Callable[..., None]:
    def function(*args: Any, **kwargs: Any) -> None:
        args, kwargs = _map_leaves(_leaf_to_host, (args, kwargs))
        wide_args, wide_kwargs = _map_leaves(_widen_bfloat16, (args, kwargs))
        getattr(np.testing, name)(*wide_args, **wide_kwargs)
        if kwargs.get("strict"):
            _check_bfloat16_matches(*args[:2], *(kwargs[operand] for operand in operands[len(args) :]))

    details = _DOCSTRING_SECTIONS.format(name=name, operands=", ".join(operands), options=options, example=example)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary}, as `numpy.testing.{name}` does." + details
    return function


assert_equal = _make_assertion(
    "assert_equal", "Assert that two objects are equal, item by item", "`strict`", "[xp.arange(2), 3], [[0, 1], 3]"
)
assert_array_equal = _make_assertion(
    "assert_array_equal", "Assert that two arrays have equal shapes and elements", "`strict`", "xp.arange(2), [0, 1]"
)
assert_allclose = _make_assertion(
    "assert_allclose", "Assert that two arrays are close", "`rtol` and `atol`", "xp.ones(2) / 3, 0.333, rtol=0.01"
)
assert_almost_equal = _make_assertion(
    "assert_almost_equal", "Assert that two items agree to some decimals", "`decimal`", "xp.sqrt(2.0), 1.414, 3"
)
assert_array_almost_equal = _make_assertion(
    "assert_array_almost_equal", "Assert that two arrays agree to some decimals", "`decimal`", "xp.ones(2), 1.001, 2"
)
assert_approx_equal = _make_assertion(
    "assert_approx_equal", "Assert that two numbers share some digits", "`significant`", "xp.exp(9.0), 8103, 4"
)
assert_array_less = _make_assertion(
    "assert_array_less", "Assert that `x < y` everywhere", "`strict`", "xp.arange(3), 3", ("x", "y")
)


@contextlib.contextmanager
def _ulp_operands(*operands: Any) -> Iterator[tuple[Any, Any, int]]:
    """Two operands for NumPy, and how many of its ULPs make one of theirs."""
    hosts = [
        np.asanyarray(host) if isinstance(host, list | tuple) else host for host in _map_leaves(_leaf_to_host, operands)
    ]
    first, second = map(_widen_bfloat16, hosts)
    scale = _FLOAT32_ULPS if all(map(_is_bfloat16, hosts)) else 1
    try:
        yield first, second, scale
    except AssertionError as error:
        if scale > 1:
            error.add_note(f"These are ULPs of float32; {scale} of them make one of bfloat16.")
        raise


def assert_array_almost_equal_nulp(x: Any, y: Any, nulp: float = 1) -> None:
    """Assert that `abs(x - y) <= nulp * spacing(maximum(abs(x), abs(y)))`, as NumPy's function of this name does.

    Args:
        x, y: Arrays on any device, or numbers.
        nulp: The units in the last place that are allowed.

    Raises:
        AssertionError: If two elements are further apart.

    >>> xp.testing.assert_array_almost_equal_nulp(xp.asarray([0.1]) * 3, [0.3])
    """
    with _ulp_operands(x, y) as (first, second, scale):
        np.testing.assert_array_almost_equal_nulp(first, second, _leaf_to_host(nulp) * scale)


def assert_array_max_ulp(a: Any, b: Any, maxulp: float = 1, dtype: DTypeLike | None = None) -> HostArray:
    """Assert that few floats lie between the elements of two arrays, as `numpy.testing.assert_array_max_ulp` does.

    Args:
        a, b: Arrays of one shape on any device, or numbers.
        maxulp: The units in the last place that are allowed.
        dtype: Converts both first.

    Returns:
        A NumPy array with the distance of each pair, in those units.

    Raises:
        AssertionError: If two elements are further apart.

    >>> float(xp.testing.assert_array_max_ulp(xp.asarray([0.1]) * 3, [0.3]).max())
    1.0
    """
    if dtype is not None:
        a, b = (np.asarray(host, dtype) for host in _map_leaves(_leaf_to_host, (a, b)))
    with _ulp_operands(a, b) as (first, second, scale):
        distances: HostArray = np.testing.assert_array_max_ulp(first, second, _leaf_to_host(maxulp) * scale)
    return distances / scale if scale > 1 else distances
