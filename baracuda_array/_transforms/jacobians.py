"""Whole Jacobians and Hessians, from one call of the function for all their rows or columns."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._array.array import Array, permute
from .._array.record import arange_like, cast, reshape_to
from .._core import trees
from .forward_mode import push_forward
from .recording import Recording, is_differentiable, leaf_arrays
from .reverse_mode import with_argnums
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


def _differentiable(
    tree: Any, what: str, holomorphic: bool, may_be_complex: bool, like: Any, caller: str
) -> list[Array]:
    """The floating-point leaves, checked."""
    arrays = leaf_arrays([leaf for leaf in trees.tree_leaves(tree) if is_differentiable(leaf)], caller, like)
    if not arrays:
        raise TypeError(f"{caller}: there is no floating-point array among the function's {what}")
    for x in arrays:
        if holomorphic and x.dtype.kind != "c":
            raise TypeError(f"{caller}: with holomorphic the {what} must be complex, got {x.dtype}")
        if x.dtype.kind == "c" and not (holomorphic or may_be_complex):
            raise TypeError(f"{caller}: the {what} must be real unless holomorphic is set, got {x.dtype}")
    return arrays


def _nested_like(tree: Any, items: Iterable[Any]) -> Any:
    """A nest with `items` for the floating-point leaves of `tree`, and None for the others."""
    given = iter(items)
    return trees.tree_unflatten(tree, [next(given) if is_differentiable(x) else None for x in trees.tree_leaves(tree)])


def _forward(function: Any, primals: tuple[Any, ...], has_aux: bool, holomorphic: bool, like: Any, caller: str) -> Any:
    """The value, a block for each pair of a result and an argument, and any auxiliary result."""
    inputs = _differentiable(primals, "arguments", holomorphic, False, like, caller)
    (basis, parts), given = _basis(inputs), iter(inputs)
    primals = trees.tree_unflatten(
        primals, [next(given) if is_differentiable(x) else x for x in trees.tree_leaves(primals)]
    )

    def column(*tangents: Array) -> tuple[Any, ...]:
        value, tangent, aux = push_forward(function, primals, _nested_like(primals, tangents), has_aux, caller)
        _differentiable(value, "results", holomorphic, True, like, caller)
        return value, trees.tree_leaves(tangent), aux

    value, columns, aux = map_over(column, tuple(basis), [0] * len(basis), (None, 0, None), None)

    def block(stack: Array, x: Array, part: slice) -> Array:
        last = permute(stack[part], (*range(1, stack.ndim), 0))
        return reshape_to(last, (*stack.shape[1:], *x.shape))

    return value, [[block(stack, *pair) for pair in zip(inputs, parts, strict=True)] for stack in columns], aux


def _reverse(function: Any, primals: tuple[Any, ...], has_aux: bool, holomorphic: bool, like: Any, caller: str) -> Any:
    """See `_forward`."""
    _differentiable(primals, "arguments", holomorphic, True, like, caller)
    call = Recording(function, primals, has_aux, caller, like)
    outputs = _differentiable(call.value, "results", holomorphic, False, like, caller)
    basis, parts = _basis(outputs)

    def row(*cotangents: Array) -> list[Array]:
        return trees.tree_leaves(call.pull(_nested_like(call.value, cotangents), False))

    rows = map_over(row, tuple(basis), [0] * len(basis), 0, None)
    blocks = [
        [reshape_to(stack[part], (*y.shape, *stack.shape[1:])) for stack in rows]
        for y, part in zip(outputs, parts, strict=True)
    ]
    return call.value, blocks, call.aux


def _jacobian(
    mode: Callable[..., Any], fun: Callable[..., Any], argnums: Any, has_aux: bool, holomorphic: bool, caller: str
) -> Callable[..., Any]:
    def transform(function: Any, primals: tuple[Any, ...], several: bool, like: Array | None) -> Any:
        value, blocks, aux = mode(function, primals, has_aux, bool(holomorphic), like, caller)
        nests = [_nested_like(primals, row) for row in blocks]
        jacobian = _nested_like(value, nests if several else [nest[0] for nest in nests])
        return (jacobian, aux) if has_aux else jacobian

    return with_argnums(transform, fun, argnums, caller)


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
