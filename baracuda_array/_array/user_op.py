"""The public ElementwiseOp: a scalar op that the user defines."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core import dtypes as types
from .._core import scalar_ops, trees
from .._core.arguments import check_callable
from .._core.backend import Backend
from .._core.dtypes import DType, DTypeLike, HostArray
from .._core.layout import broadcasts_to, layout_of
from .._core.scalar_ops import ScalarOp, UserCode
from .._core.spec import Spec
from .array import Array, ArrayLike, broadcast_view
from .record import cast, context_of, new_full, record_operands, to_compute_dtype
from .tape import requires_grad, with_custom_vjp
from .transfer import OPERANDS
from .ufuncs import apply, as_arrays_or_scalars, prepare

Derivative: TypeAlias = Callable[..., ArrayLike]

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
#: What a namespace does not contain, and cannot be undone after it.
_ESCAPING = re.compile(r'^\s*#\s*(include\b|(define|undef)\s+__\w*)|\bextern\s*"C"', re.MULTILINE)
#: Guesses at the instructions of a call, and of code that loops, which is then stored and not computed twice.
_CALL_COST, _LOOP_COST = 15, 1000


def as_source_text(text: Any, what: str, caller: str) -> str:
    """Text for the compiler, as a plain string."""
    if not isinstance(text, str):
        raise TypeError(f"{caller}: {what} must be a string, got {type(text).__name__}")
    if "\0" in text:
        raise ValueError(f"{caller}: {what} has a null character, at which the compiler would stop reading")
    return str.__str__(text)


class ElementwiseOp:
    """An elementwise function of your own. It broadcasts, promotes, fuses and differentiates as a built-in one does.

    `arguments` names the operands, as "x, y" or a sequence. `cuda` is a C++ expression of them, in which they have the
    type `T`, and `source` defines whatever it calls. `numpy` is the same function of NumPy arrays, for the CPU.
    `derivative` has a function for each argument, or None: it gets all the operands as arrays, and gives the partial
    derivative. Operands are converted to the smallest of `dtypes` that holds them all, by default a real float, and the
    result has that dtype or `result_dtype`. Half precision is computed in float32.

    The first call on a GPU with each dtype raises `CompileError` if the CUDA is wrong.

    >>> import numpy as np
    >>> leaky = xp.ElementwiseOp(
    ...     "leaky",
    ...     "x, slope",
    ...     cuda="x < 0 ? slope * x : x",
    ...     numpy=lambda x, slope: np.where(x < 0, slope * x, x),
    ...     derivative=[lambda x, slope: xp.where(x < 0, slope, 1), lambda x, slope: xp.minimum(x, 0)],
    ... )
    >>> float(xp.sum(leaky(xp.asarray([-4.0, 3.0]), 0.25)))
    2.0
    """

    __module__ = "baracuda_array"

    def __init__(
        self,
        name: str,
        arguments: str | Sequence[str],
        *,
        cuda: str,
        numpy: Callable[..., Any],
        source: str = "",
        derivative: Derivative | Sequence[Derivative | None] | None = None,
        dtypes: Sequence[DTypeLike] | None = None,
        result_dtype: DTypeLike | None = None,
    ) -> None:
        self.__name__ = name = _as_identifier(name, "name", "ElementwiseOp")
        code = _as_user_code(name, arguments, cuda, source)
        check_callable(name, numpy=numpy)
        self._partials = _as_partials(name, derivative, len(code.arguments))
        accepted = _accepted_dtypes(name, dtypes)
        result = None if result_dtype is None else types.as_dtype(result_dtype, name)
        #: What a pickle holds: the arguments of this method.
        self._definition = {
            "name": name,
            "arguments": code.arguments,
            "cuda": code.expression,
            "numpy": numpy,
            "source": code.source,
            "derivative": self._partials,
            "dtypes": accepted,
            "result_dtype": result,
        }
        self._arguments = code.arguments
        rule = functools.partial(_resolve_dtypes, name, accepted, result)
        on_host = functools.partial(_run_on_host, name, numpy, result)
        self._op = ScalarOp(name, "", rule, {"biufc": code.expression}, on_host, _estimate_cost(code), user_code=code)
        self._checked: set[tuple[Backend, DType]] = set()

    def __getstate__(self) -> dict[str, Any]:
        return self._definition

    def __setstate__(self, definition: dict[str, Any]) -> None:
        ElementwiseOp.__init__(self, **definition)

    def __repr__(self) -> str:
        return f"<ElementwiseOp {self.__name__}({', '.join(self._arguments)})>"

    def __call__(self, *operands: ArrayLike) -> Array:
        """The op of each element of the broadcast operands, which may be scalars."""
        name, arguments = self.__name__, self._arguments
        if len(operands) != len(arguments):
            raise TypeError(f"{name}: it takes the operands ({', '.join(arguments)}), got {len(operands)}")
        spec, prepared = prepare(self._op, operands, name)
        if (use := (spec.layout.backend, spec.dtypes[0])) not in self._checked:
            spec.layout.backend.check_user_op(self._op, spec.dtypes[0])
            self._checked.add(use)
        is_inexact = spec.layout.size > 0 and types.kind(spec.layout.dtype) in "fc"
        if self._partials and is_inexact and requires_grad(*trees.tree_leaves(operands)):
            return self._record_with_vjp(spec, operands)
        return record_operands(spec, prepared)

    def _record_with_vjp(self, spec: Spec, given: Sequence[Any]) -> Array:
        shape, dtype, given = spec.layout.shape, spec.dtypes[0], as_arrays_or_scalars(given, self.__name__)
        home = next(context_of(item) for item in given if isinstance(item, Array))
        single = layout_of(spec.layout.backend, dtype, ())
        operands = [cast(x, dtype) if isinstance(x, Array) else new_full(single, x, self.__name__, home) for x in given]
        inputs = [broadcast_view(x, shape) for x in operands]
        return with_custom_vjp(self.__name__, inputs, lambda: ([self(*operands)], operands), self._backward)[0]

    def _backward(self, operands: Sequence[Array], wanted: Sequence[bool], g: Array) -> list[Array | None]:
        wide = [broadcast_view(to_compute_dtype(x), g.shape) for x in operands]
        return [self._cotangent(n, wide, to_compute_dtype(g)) if needed else None for n, needed in enumerate(wanted)]

    def _cotangent(self, number: int, operands: Sequence[Array], g: Array) -> Array:
        assert self._partials is not None
        partial, which = self._partials[number], f"derivative with respect to {self._arguments[number]}"
        if partial is None:
            raise NotImplementedError(
                f"{self.__name__}: it has no {which}, which depends on a differentiated argument; "
                "use lax.stop_gradient if none is wanted, or give one in `derivative`"
            )
        value = partial(*operands)
        if not isinstance(value, OPERANDS) or isinstance(value, list | tuple):
            raise TypeError(f"{self.__name__}: the {which} must give an array or a number, got {type(value).__name__}")
        if not broadcasts_to(shape := getattr(value, "shape", ()), g.shape):
            raise ValueError(f"{self.__name__}: the {which} must have the result's shape {g.shape}, got {shape}")
        return apply(scalar_ops.mul_no_nan, g, value, caller=self.__name__)


def _as_identifier(text: Any, what: str, caller: str) -> str:
    name = as_source_text(text, what, caller)
    if not _IDENTIFIER.fullmatch(name):
        raise ValueError(f"{caller}: {what} must be a C identifier, got {name!r}")
    return name


def _as_user_code(name: str, arguments: Any, cuda: Any, source: Any) -> UserCode:
    if isinstance(arguments, str):
        arguments = arguments.replace(",", " ").split()
    if not isinstance(arguments, Sequence):
        raise TypeError(f"{name}: arguments must be a string or a sequence of names, got {type(arguments).__name__}")
    names = tuple(_as_identifier(item, "each argument", name) for item in arguments)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"{name}: it needs one or more arguments with different names, got {names}")
    code = UserCode(names, as_source_text(cuda, "cuda", name), as_source_text(source, "source", name))
    if found := _ESCAPING.search(f"{code.expression}\n{code.source}"):
        raise ValueError(
            f"{name}: an op cannot use {found[0].strip()}, which would reach the other ops of its kernel; "
            "CUDA's math functions need no header"
        )
    return code


def _as_partials(name: str, derivative: Any, count: int) -> tuple[Derivative | None, ...] | None:
    if derivative is None:
        return None
    partials = tuple(derivative) if isinstance(derivative, Sequence) else (derivative,)
    if not all(partial is None or callable(partial) for partial in partials):
        raise TypeError(f"{name}: derivative must hold functions or None, got {derivative!r}")
    if len(partials) != count:
        raise ValueError(f"{name}: derivative needs one entry for each of {count} arguments, got {len(partials)}")
    return partials


def _accepted_dtypes(name: str, dtypes: Any) -> tuple[DType, ...]:
    """The dtypes, from the smallest up."""
    if dtypes is not None and (isinstance(dtypes, str) or not isinstance(dtypes, Sequence) or not dtypes):
        raise TypeError(f"{name}: dtypes must be a sequence of one or more dtypes, got {dtypes!r}")
    given = types.FLOATS if dtypes is None else {types.as_dtype(dtype, name) for dtype in dtypes}
    ordered = [dtype for dtype in types.ALL if dtype in given]
    return tuple(sorted(ordered, key=lambda dtype: (types.kind(dtype) in "fc", dtype.itemsize)))


def _resolve_dtypes(name: str, accepted: Sequence[DType], result: DType | None, promoted: DType) -> tuple[DType, DType]:
    for dtype in accepted:
        if types.promote((promoted, dtype)) is dtype:
            return dtype, dtype if result is None else result
    raise TypeError(f"{name}: got {promoted}, but it takes {', '.join(map(str, accepted))}; convert with astype")


def _run_on_host(name: str, function: Callable[..., Any], result: DType | None, *operands: HostArray) -> HostArray:
    """The operands are views of memory that is soon freed, and a traceback can keep them, so the user gets copies."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    given = np.asarray(function(*(np.broadcast_to(x, shape).copy() for x in operands)))
    wanted = operands[0].dtype if result is None else result
    if types.kind(given.dtype) not in ("biufc" if types.kind(wanted) == "c" else "biuf"):
        raise TypeError(f"{name}: numpy must give numbers that convert to {wanted}, got {given.dtype}")
    if given.shape != shape:
        raise ValueError(f"{name}: numpy must give an array of its operands' shape {shape}, got {given.shape}")
    return given


def _estimate_cost(code: UserCode) -> int:
    text = f"{code.expression}\n{code.source}"
    if re.search(r"\b(for|while)\s*\(", text):
        return _LOOP_COST
    return 1 + len(re.findall(r"[-+*/?]", text)) + _CALL_COST * len(re.findall(r"\w\w\(", text))
