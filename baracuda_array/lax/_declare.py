"""From a row of a table to a public operator."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from .._array import ufuncs
from .._array.array import Array, ArrayLike
from .._core.layout import broadcast_shapes
from .._core.scalar_ops import ScalarOp
from .._layers.catalog import listed
from ._arguments import ALL, BITS, FLOATS, INEXACT, INTEGERS, NUMBERS, REAL, as_operand, as_operands, require_same_rank

F = TypeVar("F", bound=Callable[..., Array])
Unary: TypeAlias = Callable[[ArrayLike], Array]
Binary: TypeAlias = Callable[[ArrayLike, ArrayLike], Array]
Work: TypeAlias = ScalarOp | Callable[..., Array]

_LISTED = {
    ALL: "all", NUMBERS: "numbers", "ifc": "signed", REAL: "real", "iuf": "real", INEXACT: "inexact", FLOATS: "floats",
    "c": "complex", BITS: "integers", INTEGERS: "integers",
}  # fmt: skip


def as_broadcastable(kinds: str, caller: str, *items: Any) -> list[Array]:
    """The operands of an elementwise operator. Each is a scalar, or has as many axes as the others and broadcasts."""
    arrays = as_operands(items, kinds, caller)
    if len(shapes := {x._layout.shape for x in arrays} - {()}) > 1:
        require_same_rank(arrays, caller)
        broadcast_shapes(list(shapes), caller)
    return arrays


def publish(function: F, name: str, summary: str | None, kinds: str, gradient: str, atomics: str = "") -> F:
    """A function that a factory made, with its name, its docstring and its entry in the catalog."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "baracuda_array.lax", summary
    differentiable = "f" in kinds or "c" in kinds
    return listed(_LISTED[kinds], gradient if differentiable else "", atomics=atomics)(function)


def _summary(work: Work) -> str | None:
    """That of `work`, with JAX's names for the operands."""
    text = work.summary if isinstance(work, ScalarOp) else work.__doc__
    return text and text.replace("x1", "x").replace("x2", "y")


def unary(name: str, kinds: str, work: Work, summary: str | None = None, *, gradient: str = "x") -> Unary:
    """The operator that checks its operand and does `work`, which by default also gives the summary."""
    run = ufuncs.make_unary(work) if isinstance(work, ScalarOp) else work

    def function(x: ArrayLike) -> Array:
        return run(as_operand(x, kinds, "x", name))

    return publish(function, name, summary or _summary(work), kinds, gradient)


def binary(name: str, kinds: str, work: Work, summary: str | None = None, *, gradient: str = "x, y") -> Binary:
    """`unary` for two operands."""
    run = ufuncs.make_binary(work) if isinstance(work, ScalarOp) else work

    def function(x: ArrayLike, y: ArrayLike) -> Array:
        return run(*as_broadcastable(kinds, name, x, y))

    return publish(function, name, summary or _summary(work), kinds, gradient)
