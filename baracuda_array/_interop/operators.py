"""Supplies Array's operators and protocols."""

from __future__ import annotations

import cmath
import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._array import dlpack, printing
from .._array.array import Array, is_scalar, match_scalarness
from .._array.assign import apply_in_place, assign, check_result_fits
from .._array.record import clone
from .._array.reduce import reduce
from .._array.streams import Stream
from .._array.tape import requires_grad
from .._array.to_numpy import to_numpy
from .._array.transfer import OPERANDS, copy_to_device, to_host
from .._array.ufuncs import binary, reflected, unary
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes, reduce_ops
from .._core import scalar_ops as ops
from .._primitives.gather_scatter import indexing
from .._primitives.matmul.op import matmul

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_UNARY = {"neg": ops.negative, "pos": ops.positive, "abs": ops.abs, "invert": ops.bitwise_invert}
_COMPARISONS = {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": ops.greater,
    "ge": ops.greater_equal,
}
_ARITHMETIC = {
    "add": ops.add,
    "sub": ops.subtract,
    "mul": ops.multiply,
    "truediv": ops.divide,
    "floordiv": ops.floor_divide,
    "mod": ops.remainder,
    "pow": ops.pow,
    "and": ops.bitwise_and,
    "or": ops.bitwise_or,
    "xor": ops.bitwise_xor,
    "lshift": ops.bitwise_left_shift,
    "rshift": ops.bitwise_right_shift,
}


def _in_place(op: ops.ScalarOp, plain: Callable[[Array, Any], Array]) -> Callable[[Array, Any], Array]:
    """The operator `x <op>= other`, which for a scalar is `x = plain(x, other)`."""
    return lambda x, other, /: plain(x, other) if is_scalar(x) else apply_in_place(op, x, other)


def _hash(x: Array, /) -> int:
    """A scalar hashes as the number that it holds, which waits for the device."""
    if not is_scalar(x):
        raise TypeError(f"unhashable type: 'Array' of shape {x.shape}; only a scalar, such as an element, has a hash")
    if requires_grad(x):
        raise TypeError("unhashable type: a scalar that is being differentiated, whose equals have other gradients")
    number = to_host(x).item()
    return object.__hash__(x) if cmath.isnan(number) else hash(number)


def _is_integer(x: Array, /) -> bool:
    """Whether a real scalar is a whole number. Takes no arguments, and waits for the device.

    >>> xp.asarray([1.5, 2.5]).sum().is_integer()
    True
    """
    if x.ndim or dtypes.kind(x.dtype) not in "iuf":
        raise TypeError(f"is_integer: expected a real scalar, got an array of {x.dtype} with shape {x.shape}")
    return float(to_host(x).item()).is_integer()


def _matmul(x: Array, other: Any, /) -> Any:
    return matmul(x, other) if isinstance(other, OPERANDS) else NotImplemented


def _rmatmul(x: Array, other: Any, /) -> Any:
    return matmul(other, x) if isinstance(other, OPERANDS) else NotImplemented


def _imatmul(x: Array, other: Any, /) -> Any:
    product = _matmul(x, other)
    if product is NotImplemented:
        return product
    check_result_fits(x, product.dtype, product.shape, "matmul")
    assign(x, product, "matmul")
    return x


def _conversion(convert: Callable[[Any], Any], kinds: str) -> Callable[[Array], Any]:
    accepted = frozenset(dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in kinds)
    # `math.exp(x)` and its like convert without a word.
    smooth = convert in (float, complex)

    def method(x: Array, /) -> Any:
        layout = x._layout
        if layout.shape:
            raise TypeError(f"{convert.__name__}: only a 0-d array converts to a Python scalar, got shape {x.shape}")
        if layout.dtype not in accepted:
            raise TypeError(f"{convert.__name__}: cannot convert an array of {x.dtype}")
        if smooth and requires_grad(x):
            raise NotImplementedError(
                f"{convert.__name__}: a Python number has no gradient, and this array depends on an argument that is "
                "being differentiated; use our functions in place of math's, or item() where a constant is meant"
            )
        return convert(to_host(x).item())

    return method


def _truth(x: Array, /) -> bool:
    if x.size != 1:
        raise ValueError(f"bool: the truth of an array of shape {x.shape} is ambiguous; use any or all")
    return bool(to_host(x).item())


def _contains(x: Array, item: Any, /) -> bool:
    found = x == item
    return isinstance(found, Array) and bool(reduce(reduce_ops.any, found, None, False, found.dtype, found.dtype, "in"))


def _to_device(x: Array, device: DeviceLike, /, *, stream: Stream | None = None) -> Array:
    """This array on `device`: itself if it is there already and no `stream` is given, else a copy.

    With `stream`, which must be on `device`, the copy is made on that stream and belongs to it.
    """
    backend = backend_of(device, "to_device")
    if stream is None:
        return x if backend is x._layout.backend else match_scalarness(copy_to_device(x, backend), x)
    if not isinstance(stream, Stream):
        raise TypeError(f"to_device: stream must be a Stream, got {type(stream).__name__}; Stream.wrap converts one")
    if stream._impl.backend is not backend:
        raise ValueError(f"to_device: the stream is on {stream.device}, not on {backend.name}")
    with stream:
        return match_scalarness(clone(x if backend is x._layout.backend else copy_to_device(x, backend)), x)


def _namespace(x: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `baracuda_array`."""
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"__array_namespace__: api_version must be one of {API_VERSIONS}, got {api_version!r}")
    return sys.modules[__name__.partition(".")[0]]


def supply(name: str, function: Any) -> None:
    """Make `function`, which serves nothing else, a method of Array. Tracebacks and profiles show it by `name`."""
    function.__name__, function.__qualname__ = name, f"Array.{name}"
    function.__code__ = function.__code__.replace(co_name=name)
    setattr(Array, name, function)


def install() -> None:
    """Add the methods to Array."""
    special: dict[str, Callable[..., Any]] = {
        "matmul": _matmul,
        "rmatmul": _rmatmul,
        "imatmul": _imatmul,
        "getitem": indexing.get_item,
        "setitem": indexing.set_item,
        "bool": _truth,
        "hash": _hash,
        "contains": _contains,
        "index": _conversion(operator.index, "iu"),
        "int": _conversion(int, "biuf"),
        "float": _conversion(float, "biuf"),
        "complex": _conversion(complex, "biufc"),
        "repr": printing.to_repr,
        "str": printing.to_str,
        "format": printing.to_format,
        "copy": lambda x: match_scalarness(clone(x), x),
        "deepcopy": lambda x, memo: match_scalarness(clone(x), x),
        "array": to_numpy,
        "array_namespace": _namespace,
        "dlpack": dlpack.export,
        "dlpack_device": lambda x: x._layout.backend.dlpack_device,
    }
    named: dict[str, Callable[..., Any]] = {"to_device": _to_device, "is_integer": _is_integer}
    for name, method in {**named, **{f"__{name}__": f for name, f in special.items()}}.items():
        supply(name, method)
    operators: dict[str, Callable[..., Any]] = {name: unary(op) for name, op in _UNARY.items()}
    operators |= {name: binary(op, operator=True) for name, op in (_COMPARISONS | _ARITHMETIC).items()}
    operators |= {f"r{name}": reflected(op) for name, op in _ARITHMETIC.items()}
    operators |= {f"i{name}": _in_place(op, getattr(operator, f"__{name}__")) for name, op in _ARITHMETIC.items()}
    for name, method in operators.items():
        setattr(Array, f"__{name}__", method)
    Array.__cuda_array_interface__ = property(dlpack.cuda_array_interface)  # type: ignore[attr-defined]
