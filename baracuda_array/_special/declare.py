"""From a row of a table to a scalar op and its public function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from .._array import ufuncs
from .._array.array import Array, ArrayLike
from .._array.transfer import as_array
from .._core import dtypes
from .._core.dtypes import DType
from .._core.scalar_ops import Derivative, DTypeRule, ScalarOp

F = TypeVar("F", bound=Callable[..., Array])
Unary: TypeAlias = Callable[[ArrayLike], Array]
Binary: TypeAlias = Callable[[ArrayLike, ArrayLike], Array]
Ternary: TypeAlias = Callable[[ArrayLike, ArrayLike, ArrayLike], Array]

#: The cost of an op that iterates: enough that it is stored and not redone, and that a thread takes one element.
ITERATIVE = 1000


def to_smallest_float(dtype: DType) -> tuple[DType, DType]:
    """SciPy's usual rule: an integer dtype becomes float32 if that holds all its values, and else float64."""
    result = dtype if dtypes.kind(dtype) in "fc" else dtypes.promote((dtype, dtypes.float32))
    return result, result


def scipy_special() -> Any:
    """The module, which is slow to import. It is only ever given NumPy arrays, so it never dispatches back to us."""
    import scipy.special

    return scipy.special


def scalar_op(
    call: str,
    summary: str,
    header: str | None,
    cost: int,
    *derivative: Derivative | None,
    cuda: str | None = None,
    cpu: Callable[..., Any] | None = None,
    kinds: str = "f",
    rule: DTypeRule = to_smallest_float,
) -> ScalarOp:
    """The op that is called as in "betainc(a, b, x)", with a derivative or None for each operand.

    By default its CUDA form is the function of that name in kernels/special/<header>.cuh, or CUDA's own if there is
    no header, and its CPU form is SciPy's. `cuda` is another function's name, or a whole expression.
    """
    name, parameters = _parse_call(call)
    cuda = cuda or (f"special::{name}" if header else name)
    if "(" not in cuda:
        cuda += f"({', '.join(f'{{{n}}}' for n in range(len(parameters)))})"
    cpu = cpu or (lambda *operands: getattr(scipy_special(), name)(*operands))
    return ScalarOp(name, summary, rule, {kinds: cuda}, cpu, cost, header and f"special/{header}.cuh", derivative)


def _parse_call(call: str) -> tuple[str, list[str]]:
    name, parameters = call.removesuffix(")").split("(")
    return name, parameters.split(", ")


def _publish(function: F, op: ScalarOp, call: str) -> F:
    names = _parse_call(call)[1]
    operands = "Works on each element." if len(names) == 1 else "The arguments are broadcast, and may be scalars."
    function.__name__ = function.__qualname__ = op.name
    function.__module__ = "baracuda_array.special"
    function.__doc__ = f"{op.summary}\n\n{operands} Takes {ufuncs.describe_kinds(op)} arrays."
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def unary(call: str, *row: Any, **options: Any) -> Unary:
    """The public function of one argument; the arguments are those of `scalar_op`."""
    op = scalar_op(call, *row, **options)
    return _publish(ufuncs.make_unary(op), op, call)


def binary(call: str, *row: Any, **options: Any) -> Binary:
    """`unary` for two arguments."""
    op = scalar_op(call, *row, **options)
    return _publish(ufuncs.make_binary(op), op, call)


def ternary(call: str, *row: Any, **options: Any) -> Ternary:
    """`unary` for three arguments."""
    op = scalar_op(call, *row, **options)

    def function(x1: ArrayLike, x2: ArrayLike, x3: ArrayLike, /) -> Array:
        return ufuncs.apply(op, x1, x2, x3)

    return _publish(function, op, call)


def as_real_operand(x: ArrayLike, caller: str, like: Array | None = None) -> Array:
    """An operand of a composite that has no complex form."""
    x = as_array(x, caller, like)
    if dtypes.kind(x.dtype) == "c":
        raise TypeError(f"{caller}: got {x.dtype}, but it takes real arrays; use real or abs first")
    return x


def promoted_dtype(given: Sequence[ArrayLike], arrays: Sequence[Array]) -> DType:
    """The common dtype of a composite's operands, as they were `given` and as `arrays`. Python's scalars stay weak."""
    pairs = zip(given, arrays, strict=True)
    return ufuncs.common_dtype([x if ufuncs.scalar_type(item) is None else item for item, x in pairs])
