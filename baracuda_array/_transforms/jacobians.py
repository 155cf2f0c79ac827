"""Whole Jacobians and Hessians, from one call of the function for all their rows or columns."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, permute
from .._array.record import arange_like, cast, reshape_to
from .._array.tape import is_inexact
from .._core import trees
from .forward_mode import push_forward
from .recording import Recording, leaf_arrays
from .vectorize import map_over

__all__ = ["hessian", "jacfwd", "jacrev"]


def _basis(arrays: Sequence[Array]) -> tuple[list[Array], list[slice]]:
    """Stacks in which each example has a one at another element of the arrays; and the examples of each array."""
    ends = [0, *itertools.accumulate(x.size for x in arrays)]
    stacks = []
    for x, start in zip(arrays, ends, strict=False):
        ones = arange_like(ends[-1], x)[:, None] == arange_like(x.size, x) + start
        stacks.append(reshape_to(cast(ones, x.dtype), (ends[-1], *x.shape)))
    return stacks, [slice(*pair) for pair in itertools.pairwise(ends)]


def _check_dtypes(arrays: Sequence[Array], what: str, holomorphic: bool, may_be_complex: bool, caller: str) -> None:
    if not arrays:
        raise TypeError(f"{caller}: there is no array among the function's {what}")
    for x in arrays:
        is_complex = x.dtype.kind == "c"
        if holomorphic and not is_complex:
            raise TypeError(f"{caller}: with holomorphic the {what} must be complex, got {x.dtype}")
        if not is_inexact(x) or (is_complex and not (holomorphic or may_be_complex)):
            wanted = "floating-point" if may_be_complex else "real floats, unless holomorphic is set"
            raise TypeError(f"{caller}: the {what} must be {wanted}, got {x.dtype}")


def _forward(function: Any, primals: tuple[Any, ...], has_aux: bool, holomorphic: bool, like: Any, caller: str) -> Any:
    inputs = leaf_arrays(primals, caller, like)
    _check_dtypes(inputs, "arguments", holomorphic, False, caller)
    primals, (basis, parts) = trees.tree_unflatten(primals, inputs), _basis(inputs)

    def column(*tangents: Array) -> tuple[Any, Any]:
        value, tangent, aux = push_forward(function, primals, trees.tree_unflatten(primals, tangents), has_aux, caller)
        _check_dtypes(trees.tree_leaves(value), "results", holomorphic, True, caller)
        return tangent, aux

    columns, aux = map_over(column, tuple(basis), [0] * len(basis), (0, None), None, draws=False)

    def block(stack: Array, x: Array, part: slice) -> Array:
        last = permute(stack[part], (*range(1, stack.ndim), 0))
        return reshape_to(last, (*stack.shape[1:], *x.shape))

    pairs = list(zip(inputs, parts, strict=True))
    return columns, [[block(stack, *pair) for pair in pairs] for stack in trees.tree_leaves(columns)], aux


def _reverse(function: Any, primals: tuple[Any, ...], has_aux: bool, holomorphic: bool, like: Any, caller: str) -> Any:
    _check_dtypes(leaf_arrays(primals, caller, like), "arguments", holomorphic, True, caller)
    call = Recording(function, primals, has_aux, caller, like)
    outputs = trees.tree_leaves(call.value)
    _check_dtypes(outputs, "results", holomorphic, False, caller)
    basis, parts = _basis(outputs)

    def row(*cotangents: Array) -> list[Array]:
        return trees.tree_leaves(call.pull(trees.tree_unflatten(call.value, cotangents), False))

    rows = map_over(row, tuple(basis), [0] * len(basis), 0, None, draws=False)
    blocks = [
        [reshape_to(stack[part], (*y.shape, *stack.shape[1:])) for stack in rows]
        for y, part in zip(outputs, parts, strict=True)
    ]
    return call.value, blocks, call.aux


def _jacobian(
    mode: Callable[..., Any], fun: Callable[..., Any], argnums: Any, has_aux: bool, holomorphic: bool, caller: str
) -> Callable[..., Any]:
    def compute(function: Any, primals: tuple[Any, ...], several: bool, like: Array | None) -> Any:
        model, blocks, aux = mode(function, primals, has_aux, bool(holomorphic), like, caller)
        nests = [trees.tree_unflatten(primals, row) for row in blocks]
        jacobian = trees.tree_unflatten(model, nests if several else [nest[0] for nest in nests])
        return (jacobian, aux) if has_aux else jacobian

    return functools.wraps(fun)(with_argnums(compute, fun, argnums, caller))


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun` in forward mode, which suits few inputs and many outputs.

    Args:
        fun: A function of arrays, or of nests of them.
        argnums: The positional argument to differentiate, which must be real; a sequence of numbers gives a tuple.
        has_aux: Whether `fun` returns a pair, whose second part is passed on beside the Jacobian.
        holomorphic: Whether `fun` is holomorphic. Its arguments and results must then be complex.

    Returns:
        A function of the arguments of `fun`. Its result is nested like the value, and each part of that like the
        argument. Each array has the axes of a result and then those of an argument.

    >>> print(xp.jacfwd(lambda x: x * xp.sum(x))(xp.asarray([1.0, 2.0])))
    [[4. 1.]
     [2. 5.]]
    """
    return _jacobian(_forward, fun, argnums, has_aux, holomorphic, "jacfwd")


def jacrev(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun` in reverse mode, which suits many inputs and few outputs.

    Args:
        fun: A function of arrays, or of nests of them, with real results.
        argnums: The positional argument to differentiate; a sequence of numbers gives a tuple.
        has_aux: Whether `fun` returns a pair, whose second part is passed on beside the Jacobian.
        holomorphic: Whether `fun` is holomorphic. Its arguments and results must then be complex.

    Returns:
        A function of the arguments of `fun`, whose result is laid out as that of `jacfwd`.

    >>> print(xp.jacrev(lambda x: x[:1] * x[1:])(xp.asarray([2.0, 3.0])))
    [[3. 2.]]
    """
    return _jacobian(_reverse, fun, argnums, has_aux, holomorphic, "jacrev")


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `fun`, as `jacfwd` of `jacrev`.

    Args:
        fun: A function of real arrays, or of nests of them.
        argnums: The positional argument to differentiate; a sequence of numbers gives a tuple of tuples.
        has_aux: Whether `fun` returns a pair, whose second part is passed on beside the Hessian.
        holomorphic: Whether `fun` is holomorphic. Its arguments and results must then be complex.

    Returns:
        A function of the arguments of `fun`. Each array of its result has the axes of a result of `fun`, and then
        those of two arguments.

    >>> print(xp.hessian(lambda x: x[0] * x[1] ** 2)(xp.asarray([2.0, 3.0])))
    [[0. 6.]
     [6. 4.]]
    """
    first = _jacobian(_reverse, fun, argnums, has_aux, holomorphic, "hessian")
    return _jacobian(_forward, first, argnums, has_aux, holomorphic, "hessian")


def with_argnums(compute, fun, argnums, caller):
    several = isinstance(argnums, Sequence)
    chosen = list(argnums) if several else [argnums]

    def evaluate(*args, **kwargs):
        def of_chosen(*primals):
            replaced = dict(zip(chosen, primals, strict=True))
            return fun(*[replaced.get(number, arg) for number, arg in enumerate(args)], **kwargs)

        return compute(of_chosen, tuple(args[n] for n in chosen), several, None)

    return evaluate
