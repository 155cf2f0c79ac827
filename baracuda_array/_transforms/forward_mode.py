"""Derivatives in forward mode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, as_mutable, as_scalar, get_layout, is_scalar
from .._array.record import clone, constant
from .._array.tape import alias_for
from .._array.transfer import as_array, first_array
from .._core import trees
from .._core.arguments import check_callable
from .._core.scope import open_tapes
from .forward_tape import PROBE, ForwardTape, record_pullback
from .recording import Recording, as_cotangent, call_on_tape, is_differentiable, own_copy

__all__ = ["jvp", "linearize"]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative along `tangents`.

    Each op's derivative is computed with the op, so nothing is saved and a long loop takes no more memory than a
    short one.

    Args:
        fun: A function of arrays, or of nests of them. It gets its own copies of the primals.
        primals: A tuple or list of its arguments.
        tangents: A direction for each, nested and shaped like it. None means zero, and stands for an integer array.
        has_aux: Whether `fun` returns a pair, whose second part is passed on as a third result.

    Returns:
        The value, and its tangent, which is nested and shaped like it and has None for an integer array.

    >>> print(*xp.jvp(lambda x: x**3, (2.0,), (1.0,)))
    8.0 12.0
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError(
            f"jvp: primals and tangents must be tuples or lists, got {type(primals).__name__} and "
            f"{type(tangents).__name__}; put a single array in a tuple"
        )
    value, tangent, aux = push_forward(fun, tuple(primals), tuple(tangents), has_aux, "jvp")
    return (value, tangent, aux) if has_aux else (value, tangent)


def push_forward(
    fun: Callable[..., Any], primals: tuple[Any, ...], tangents: tuple[Any, ...], has_aux: bool, caller: str
) -> tuple[Any, Any, Any]:
    """The value, its tangent and any auxiliary result."""
    check_callable(caller, fun=fun)
    (leaves, arguments), tape = trees.tree_flatten(primals), ForwardTape()
    like = first_array(leaves)
    for number, t in enumerate(trees.matching_leaves(arguments, tangents, "the tangents", caller)):
        x = leaves[number]
        if t is None:
            leaves[number] = own_copy(x)
        elif is_differentiable(x):
            x = leaves[number] = alias_for(open_tapes(), as_array(x, caller, None if type(x) is Array else like))
            tape.seed(x, as_cotangent(t, get_layout(x), "each tangent", caller))
        else:
            found = getattr(x, "dtype", type(x).__name__)
            raise TypeError(
                f"{caller}: only floating-point arguments can have a tangent, got {found}; give None for it"
            )
    with contextlib.closing(tape):
        leaves, results, aux = call_on_tape(
            tape, fun, arguments.unflatten(leaves), has_aux, caller, first_array(leaves)
        )
        pushed = [_own_tangent(tape.tangent_of(y), y) if is_differentiable(y) else None for y in leaves]
    return results.unflatten(leaves), results.unflatten(pushed), aux


def _own_tangent(tangent: Array | None, y: Array) -> Array:
    own = constant(0, y.shape, y.dtype, y) if tangent is None else clone(tangent)
    return as_scalar(own) if is_scalar(y) else as_mutable(own)


def linearize(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and the linear function from tangents of the primals to that of the value.

    That function gives what `jvp` would, without calling `fun` again. It keeps what a pullback of `vjp` keeps.

    Args:
        fun: A function of arrays, or of nests of them.
        primals: Its arguments.
        has_aux: Whether `fun` returns a pair, whose second part is passed on as a third result.

    Returns:
        The value and the linear function.

    >>> y, slope = xp.linearize(xp.sin, 0.0)
    >>> float(slope(3.0))
    3.0
    """
    check_callable("linearize", fun=fun)
    call = Recording(lambda args: fun(*args), (primals,), has_aux, "linearize")
    probes = trees.tree_unflatten(call.value, [_probe(y) for y in trees.tree_leaves(call.value)])
    back = record_pullback(lambda g: trees.tree_leaves(call.pull(g)), (probes,), "linearize")
    leaves, arguments = trees.tree_flatten(primals)
    gradients, back.value = iter([get_layout(g) for g in back.value]), None
    layouts = [next(gradients) if is_differentiable(x) else None for x in leaves]

    def linear(*tangents: Any) -> Any:
        """The tangent of the value, given one for each primal; None means zero."""
        seeds = []
        for t, layout in zip(
            trees.matching_leaves(arguments, tangents, "the tangents", "linearize"), layouts, strict=True
        ):
            if layout is not None:
                seeds.append(None if t is None else as_cotangent(t, layout, "each tangent", "linearize"))
            elif t is not None:
                raise TypeError("linearize: only floating-point arguments can have a tangent; give None for the others")
        return back.pull(seeds)[0]

    return (call.value, linear, call.aux) if has_aux else (call.value, linear)


def _probe(y: Any) -> Array | None:
    """A made-up cotangent for a result."""
    if not is_differentiable(y):
        return None
    probe = constant(PROBE, y.shape, y.dtype, y)
    return probe if is_scalar(y) else as_mutable(probe)
