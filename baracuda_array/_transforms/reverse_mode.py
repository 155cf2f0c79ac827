"""The functions that differentiate other functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array
from .._array.record import constant, new_full
from .._array.tape import (
    Tape,
    alias,
    alias_for,
    open_tapes,
    requires_grad,
    use_tapes,
    with_custom_vjp,
)
from .._array.transfer import first_array
from .._core import trees
from .._core.arguments import as_integers, check_callable
from .._core.layout import Layout, Shape
from .recording import Recording, as_cotangent, is_numeric, leaf_arrays, with_replaced

__all__ = ["custom_vjp", "grad", "value_and_grad", "vjp"]


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and its pullback: a function from a cotangent of that value to a tuple of the primals'.

    Arguments and results are arrays, or nests of them as in `tree`. `fun` gets its own copies of the primals, and no
    later write changes what the pullback gives. That can be called again, and can be differentiated. Integers, booleans
    and other leaves of a primal that are not floating-point are passed through, and their cotangent is None.
    With `has_aux`, `fun` returns a pair whose second part is passed on as a third result.

    >>> y, pullback = xp.vjp(lambda x: x * x, xp.asarray([1.0, 3.0]))
    >>> print(*pullback(xp.ones(2)))
    [2. 6.]
    """
    call = Recording(fun, primals, has_aux, "vjp")
    value, aux = call.value, call.aux
    call.value = call.aux = None

    def pullback(cotangent: Any, /) -> tuple[Any, ...]:
        """The cotangent of each primal, given one that is nested and shaped like the value; None means zero."""
        return call.pull(cotangent)

    return (value, pullback, aux) if has_aux else (value, pullback)


def linear_transpose(linear: Callable[[Array], Array], shape: Shape, cotangent: Array) -> Array:
    """The gradient of a linear function of an array of `shape`, made of differentiable ops."""
    gradient: Array = vjp(linear, constant(0, shape, cotangent.dtype, cotangent))[1](cotangent)[0]
    return gradient


def with_argnums(
    transform: Callable[..., Any], fun: Callable[..., Any], argnums: int | Sequence[int], caller: str
) -> Callable[..., Any]:
    """A function of the arguments of `fun` that gives `transform(function, primals, several, like)`.

    `function` takes the primals, which are the arguments at `argnums`. `like` is an array among all arguments, if any.
    """
    numbers = as_integers(argnums, "argnums", caller)
    several = isinstance(argnums, Sequence) or getattr(argnums, "ndim", 0) > 0
    check_callable(caller, fun=fun)

    @functools.wraps(fun)
    def function(*args: Any, **kwargs: Any) -> Any:
        chosen = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
        if len(set(chosen)) < len(numbers):
            raise TypeError(f"{caller}: argnums {argnums} must name distinct ones of {len(args)} positional arguments")

        def of_chosen(*primals: Any) -> Any:
            replaced = dict(zip(chosen, primals, strict=True))
            return fun(*[replaced.get(number, arg) for number, arg in enumerate(args)], **kwargs)

        like = next(iter([x for x in args if type(x) is Array]), None)
        return transform(of_chosen, tuple([args[number] for number in chosen]), several, like)

    return function


def _gradient_function(
    fun: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, holomorphic: bool, caller: str
) -> Callable[..., Any]:
    def transform(function: Any, primals: tuple[Any, ...], several: bool, like: Array | None) -> Any:
        call = Recording(function, primals, has_aux, caller, like)
        gradients = call.gradients(bool(holomorphic))
        gradient = gradients if several else gradients[0]
        if caller == "grad":
            return (gradient, call.aux) if has_aux else gradient
        return (call.value, call.aux) if has_aux else call.value, gradient

    return with_argnums(transform, fun, argnums, caller)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the value of `fun` and its gradient, as in `grad`; with `has_aux`, `(value, aux)` first.

    >>> print(*xp.value_and_grad(lambda x: xp.sum(x**2))(xp.asarray([1.0, 3.0])))
    10.0 [2. 6.]
    """
    return _gradient_function(fun, argnums, has_aux, holomorphic, "value_and_grad")


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `fun`, whose value is a real 0-d array, or if `holomorphic` a complex one.

    The gradient is with respect to the positional argument `argnums`, and is nested and shaped like it; a sequence of
    numbers gives a tuple. It has None for each leaf that is not floating-point. With `has_aux`, `fun` returns a pair,
    and the result is `(gradient, aux)`.

    >>> float(xp.grad(xp.grad(lambda x: x**3))(2.0))
    12.0
    """
    return _gradient_function(fun, argnums, has_aux, holomorphic, "grad")


def _known_to(tapes: Sequence[Tape], tree: Any) -> Any:
    """`tree`, with copies of its arrays that are constants on all but these tapes."""
    return trees.tree_unflatten(tree, [alias_for(tapes, x) if requires_grad(x) else x for x in trees.tree_leaves(tree)])


class custom_vjp:
    """A function with a derivative of your own, which `defvjp` gives. Use it as a decorator.

    The arguments at `nondiff_argnums` can be anything. The function cannot close over an array that is being
    differentiated.

    >>> @xp.custom_vjp
    ... def clipped(x):
    ...     return x
    >>> clipped.defvjp(lambda x: (x, None), lambda _, g: (xp.clip(g, -1, 1),))
    >>> float(xp.grad(lambda x: 5 * clipped(x))(2.0))
    1.0
    """

    __module__ = "baracuda_array"

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        check_callable("custom_vjp", fun=fun)
        functools.update_wrapper(self, fun)
        self._function, self._name = fun, getattr(fun, "__name__", "custom_vjp")
        self._fixed = sorted(as_integers(nondiff_argnums, "nondiff_argnums", "custom_vjp"))
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the two halves of the derivative.

        `fwd` takes the function's arguments, and returns its value and any residuals. `bwd` takes the arguments at
        `nondiff_argnums`, the residuals and the value's cotangent, and returns a tuple with a cotangent, or None, for
        each other argument.
        """
        check_callable("defvjp", fwd=fwd, bwd=bwd)
        self._rules = fwd, bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The function's value."""
        if not requires_grad(*trees.tree_leaves((args, kwargs))):
            return self._function(*args, **kwargs)
        name, args = self._name, self._positional(args, kwargs)
        if self._rules is None:
            raise NotImplementedError(f"{name}: it has no derivative yet; give one with defvjp")
        fwd, bwd = self._rules
        fixed = [args[number] for number in self._fixed]
        if requires_grad(*trees.tree_leaves(fixed)):
            raise TypeError(f"{name}: an argument at nondiff_argnums depends on one that is being differentiated")
        varied = tuple(arg for number, arg in enumerate(args) if number not in self._fixed)
        inputs = [x if isinstance(x, Array) else None for x in trees.tree_leaves(varied)]
        layouts, arguments = [x if x is None else x._layout for x in inputs], trees.tree_structure(varied)
        value: Any = None
        results: list[Layout] = []
        #: The positions of the results among the leaves of the value, and the leaves that are passed through.
        numeric: list[int] = []
        others: list[Any] = []
        tapes = open_tapes()

        def forward() -> tuple[list[Array], Any]:
            nonlocal value
            # The tapes that this call is hidden from watch `fwd` all the same, for what it closes over.
            outer = open_tapes()
            hidden = tapes[len(outer) :]
            with use_tapes(tapes):
                pair = fwd(*[arg if n in self._fixed else _known_to(outer, arg) for n, arg in enumerate(args)])
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise TypeError(f"{name}: fwd must return the value and the residuals, got {type(pair).__name__}")
            if any(tape.tracks(x) for tape in hidden for x in trees.tree_leaves(pair[0]) if isinstance(x, Array)):
                raise NotImplementedError(
                    f"{name}: it closes over an array that depends on a differentiated argument, for which bwd gives "
                    "no derivative; pass that array as an argument, or use lax.stop_gradient"
                )
            leaves, value = trees.tree_flatten(pair[0])
            numeric.extend(position for position, leaf in enumerate(leaves) if is_numeric(leaf))
            others.extend(None if is_numeric(leaf) else leaf for leaf in leaves)
            outputs = [alias(x) for x in leaf_arrays([leaves[n] for n in numeric], name, first_array(inputs))]
            results.extend(x._layout for x in outputs)
            return outputs, [fixed, pair[1]]  # A list is saved as a nest, whatever containers it holds.

        def backward(kept: Any, wanted: tuple[bool, ...], *given: Array | None) -> list[Array | None]:
            seeds = [new_full(x, 0, name) if g is None else alias(g) for g, x in zip(given, results, strict=True)]
            cotangent = trees.tree_unflatten(value, with_replaced([None] * len(others), numeric, seeds))
            parts = bwd(*kept[0], kept[1], cotangent)
            if parts is None:
                raise TypeError(f"{name}: bwd must return a tuple with a cotangent or None for each argument, got None")
            found = trees.matching_leaves(arguments, parts, "the result of bwd", name)
            return [
                None if g is None or x is None or not need else alias(as_cotangent(g, x, "each result of bwd", name))
                for g, x, need in zip(found, layouts, wanted, strict=True)
            ]

        outputs = with_custom_vjp(name, inputs, forward, backward)
        return trees.tree_unflatten(value, with_replaced(others, numeric, outputs))

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"{self._name}: a custom_vjp function cannot take keyword-only {sorted(bound.kwargs)}")
        if self._fixed and not 0 <= self._fixed[0] <= self._fixed[-1] < len(bound.args):
            raise TypeError(f"{self._name}: nondiff_argnums {self._fixed} do not fit {len(bound.args)} arguments")
        return bound.args
