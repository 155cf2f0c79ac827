"""Branches and loops, which run at once as Python's own would.

Code written for JAX may say `x += y` and mean a new array, so the functions that are called get arrays of their own.
Python numbers are passed on as they are: they take the dtype of what they meet, and testing them waits for nothing.
Booleans become arrays, since `~True` is -2.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._array.array import Array, ArrayLike
from .._array.control import evaluate
from .._array.postponing import is_postponed
from .._array.record import all_examples, batcher_of, constant
from .._array.tape import alias, detach, requires_grad
from .._array.transfer import as_array, first_array, host_array, stack_arrays
from .._core import dtypes
from .._core.arguments import as_bool, as_count, check_callable, check_kind
from .._core.trees import tree_leaves, tree_unflatten
from .._layers.catalog import listed
from .._standard.searching import where
from .._standard.utility import any_true
from ._arguments import ALL, CONVERT, INTEGERS, REAL, as_operands, check_matches, flatten_like, is_weak, require_scalar
from ._divergence import run_for, select

__all__ = ["cond", "fori_loop", "map", "scan", "switch", "while_loop"]

_ABSENT: Any = object()
_VERDICT = "b", "the result of cond_fun", "while_loop"


def _check_unroll(unroll: Any, caller: str) -> None:
    if unroll is not None and not isinstance(unroll, bool):
        as_count(unroll, "unroll", caller)


def _item(value: Any, kinds: str, name: str, caller: str) -> Any:
    """A scalar as a Python number. For one on a device this waits."""
    if is_weak(value):
        check_kind(dtypes.DEFAULTS[value.__class__], kinds, name, caller, CONVERT)
        return value
    x: Any = value if isinstance(value, Array) else host_array(value, None, caller)
    check_kind(require_scalar(x, name, caller).dtype, kinds, name, caller, CONVERT)
    return int(x) if dtypes.kind(x.dtype) in INTEGERS else bool(x)


def _varying(value: Any, kinds: str, name: str, caller: str) -> Array | None:
    """A checked scalar, if it differs between the examples of `vmap`."""
    if batcher_of((value,)) is None:
        return None
    x = require_scalar(value, name, caller)
    check_kind(x.dtype, kinds, name, caller, CONVERT)
    return x


def _copy_leaf(leaf: Any, caller: str, like: Array | None) -> Any:
    """A leaf that no write to the given one changes, and the other way round."""
    if isinstance(leaf, Array):
        return alias(leaf)
    return leaf if is_weak(leaf) and not isinstance(leaf, bool) else as_array(leaf, caller, like)


def _copy_tree(tree: Any, caller: str, like: Array | None) -> Any:
    return tree_unflatten(tree, [_copy_leaf(leaf, caller, like) for leaf in tree_leaves(tree)])


def _as_arrays(tree: Any, caller: str, like: Array | None) -> Any:
    items = tree_leaves(tree)
    like = first_array((*items, like))
    return tree_unflatten(tree, [as_array(leaf, caller, like) if is_weak(leaf) else leaf for leaf in items])


def _next_carry(old: Any, new: Any, caller: str, like: Array | None) -> Any:
    """`new`, checked to be like `old`."""
    items = []
    for before, after in zip(tree_leaves(old), flatten_like(old, new, "the carry", caller), strict=True):
        after = after if after is before else _copy_leaf(after, caller, like)
        if not is_weak(before):
            after = as_operands((before, after), ALL, caller)[1] if is_weak(after) else after
            check_matches(after, before, "the carry", caller)
        elif not is_weak(after):
            require_scalar(after, "a carry that starts as a Python number", caller)
        items.append(after)
    if requires_grad(*items):  # The backward pass would otherwise redo a chain of another length for each step.
        evaluate(*[leaf for leaf in items if not is_weak(leaf) and not is_postponed(leaf)])
    return tree_unflatten(old, items)


def _steps(steps: Iterable[Callable[[Any], Any]], carry: Any, caller: str, like: Array | None) -> Any:
    """The last carry, from a copy of the first."""
    carry = _copy_tree(carry, caller, like)
    for step in steps:
        carry = _next_carry(carry, step(_copy_containers(carry)), caller, like)
    return carry


def _operands(operands: tuple[Any, ...], operand: Any, caller: str) -> tuple[Any, ...]:
    if operand is not _ABSENT and operands:
        raise TypeError(f"{caller}: give the operands by position or as operand=, not both")
    return operands if operand is _ABSENT else (operand,)


def _call_branches(choices: Sequence[tuple[Array, Any]], operands: tuple[Any, ...], caller: str) -> Any:
    """For each example of `vmap`, the result of the function whose flag is true. One that none takes is not called."""
    taken = [choice for choice in choices if any_true(choice[0])] or choices[:1]
    model: Any = None
    found: list[Any] = []
    for number, (chosen, function) in enumerate(taken):
        result = run_for(chosen, functools.partial(_call_branch, function, chosen, operands, caller), caller)
        if not number:
            model, found = result, tree_leaves(result)
        for place, leaf in enumerate(flatten_like(model, result, "each branch's result", caller) if number else ()):
            check_matches(leaf, found[place], "each branch's result", caller)
            found[place] = where(chosen, leaf, found[place])
    return tree_unflatten(model, found)


def _call_branch(function: Any, chooser: Any, operands: tuple[Any, ...], caller: str) -> Any:
    like = first_array((*tree_leaves(operands), chooser))
    return _as_arrays(_copy_tree(function(*_copy_tree(operands, caller, like)), caller, like), caller, like)


@listed("all", "operands")
def cond(
    pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any, operand: Any = _ABSENT
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is not zero, else `false_fun(*operands)`. Only that one is called.

    Operands and results are arrays, or nested lists, tuples and dictionaries of them. A `pred` on a GPU is waited for.

    >>> float(xp.lax.cond(xp.asarray(False), xp.sin, xp.cos, xp.asarray(0.0)))
    1.0
    """
    check_callable("cond", true_fun=true_fun, false_fun=false_fun)
    operands = _operands(operands, operand, "cond")
    if (flag := _varying(pred, REAL, "pred", "cond")) is not None:
        return _call_branches([(flag != 0, true_fun), (flag == 0, false_fun)], operands, "cond")
    return _call_branch(true_fun if _item(pred, REAL, "pred", "cond") else false_fun, pred, operands, "cond")


@listed("all", "operands")
def switch(index: ArrayLike, branches: Sequence[Callable[..., Any]], *operands: Any, operand: Any = _ABSENT) -> Any:
    """`branches[index](*operands)`, where an index out of range takes the nearest branch. See `cond`."""
    if not isinstance(branches, Iterable) or not (branches := tuple(branches)):
        raise ValueError(f"switch: branches must be a sequence of at least one function, got {branches!r}")
    check_callable("switch", **{f"branches[{i}]": branch for i, branch in enumerate(branches)})
    operands = _operands(operands, operand, "switch")
    if (given := _varying(index, INTEGERS, "index", "switch")) is not None:
        last = len(branches) - 1
        flags = [((given >= i) | (i == 0)) & ((given <= i) | (i == last)) for i in range(len(branches))]
        return _call_branches(list(zip(flags, branches, strict=True)), operands, "switch")
    number = min(max(_item(index, INTEGERS, "index", "switch"), 0), len(branches) - 1)
    return _call_branch(branches[number], index, operands, "switch")


@listed("all", "init_val")
def while_loop(cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any) -> Any:
    """Apply `body_fun` to a value for as long as `cond_fun` of it is true, and give the last one.

    The value is an array or a nest of them, and keeps its nesting, shapes and dtypes. A condition on a GPU is waited
    for at every step. Unlike JAX's, this loop has a gradient.

    >>> int(xp.lax.while_loop(lambda x: x < 100, lambda x: x * 3, xp.asarray(1)))
    243
    """
    check_callable("while_loop", cond_fun=cond_fun, body_fun=body_fun)
    like = first_array(tree_leaves(init_val))
    carry = _copy_tree(init_val, "while_loop", like)
    while True:
        verdict = cond_fun(_copy_containers(carry))
        if (chosen := _varying(verdict, *_VERDICT)) is not None:
            return _as_arrays(_while_some(chosen, cond_fun, body_fun, carry, like), "while_loop", like)
        if not _item(verdict, *_VERDICT):
            return _as_arrays(carry, "while_loop", like)
        carry = _next_carry(carry, body_fun(_copy_containers(carry)), "while_loop", like)


def _while_some(chosen: Array, cond_fun: Any, body_fun: Any, carry: Any, like: Array | None) -> Any:
    """The rest of a loop whose condition differs between the examples of `vmap`. Each is noted as it leaves."""
    result = carry
    going = any_true(chosen)
    while going:
        carry = run_for(chosen, functools.partial(_steps, [body_fun], carry, "while_loop", like), "while_loop")
        verdict = run_for(chosen, functools.partial(cond_fun, _copy_containers(carry)), "while_loop")
        stays = chosen & (_item(verdict, *_VERDICT) if _varying(verdict, *_VERDICT) is None else verdict)
        if any_true(leaves := chosen & ~stays):
            result, going = select(leaves, carry, result), any_true(stays)
        chosen = stays
    return result


def _copy_containers(tree: Any) -> Any:
    """The same leaves in new containers, which the callee is free to change."""
    return tree_unflatten(tree, tree_leaves(tree))


@listed("all", "init_val")
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Callable[[Any, Any], Any], init_val: Any, *,
    unroll: int | bool | None = None,
) -> Any:  # fmt: skip
    """`value = body_fun(i, value)` for each Python integer i from `lower` up to `upper`. See `while_loop`.

    Bounds on a GPU are waited for. `unroll` has no bearing on the result.

    >>> int(xp.lax.fori_loop(1, 5, lambda i, x: x * i, xp.asarray(1)))
    24
    """
    check_callable("fori_loop", body_fun=body_fun)
    _check_unroll(unroll, "fori_loop")
    like = first_array((*tree_leaves(init_val), lower, upper))
    if batcher_of((lower, upper)) is not None:
        return _as_arrays(_fori_some(lower, upper, body_fun, init_val, like), "fori_loop", like)
    turns = range(_item(lower, INTEGERS, "lower", "fori_loop"), _item(upper, INTEGERS, "upper", "fori_loop"))
    return _as_arrays(_turns(turns, body_fun, init_val, like), "fori_loop", like)


def _turns(turns: range, body_fun: Any, carry: Any, like: Array | None) -> Any:
    return _steps((functools.partial(body_fun, i) for i in turns), carry, "fori_loop", like)


def _fori_some(lower: Any, upper: Any, body_fun: Any, start: Any, like: Array | None) -> Any:
    """A loop whose bounds differ between the examples of `vmap`, in stretches where none joins or leaves."""
    (lower, firsts), (upper, lasts) = _bound(lower, "lower"), _bound(upper, "upper")
    carry = result = start = _copy_tree(start, "fori_loop", like)
    for low, high in itertools.pairwise(sorted(firsts | lasts)):
        if not any_true(chosen := (lower <= low) & (upper > low)):
            continue
        if low in firsts:
            carry = select(lower == low, start, carry) if any_true(chosen & (lower < low)) else start
        carry = run_for(chosen, functools.partial(_turns, range(low, high), body_fun, carry, like), "fori_loop")
        result = select(chosen & (upper == high), carry, result) if high in lasts else result
    return result


def _bound(value: Any, name: str) -> tuple[Any, set[int]]:
    """A checked bound, and the values that it has in the examples."""
    if (varying := _varying(value, INTEGERS, name, "fori_loop")) is not None:
        return varying, set(all_examples(varying).ravel().tolist())
    return (number := _item(value, INTEGERS, name, "fori_loop")), {number}


def _scan(f: Callable[[Any, Any], Any], init: Any, xs: Any, length: Any, reverse: bool, caller: str) -> tuple[Any, Any]:
    like = first_array(tree_leaves((xs, init)))
    carry, rows = _copy_tree(init, caller, like), tree_leaves(_as_arrays(_copy_tree(xs, caller, like), caller, like))
    lengths = {x.shape[:1] for x in rows} | (set() if length is None else {(as_count(length, "length", caller),)})
    if len(lengths) != 1 or () in lengths:
        raise ValueError(
            f"{caller}: the arrays of xs, and length if it is given, must agree on the length of a first axis, "
            f"got shapes {[x.shape for x in rows]} and length {length}"
        )
    (count,) = lengths.pop()
    # With no steps to take, one on zeros shows what the results are like.
    rows = rows if count else [constant(0, (1, *x.shape[1:]), x.dtype, x) for x in rows]
    start = None if count else _copy_tree(carry, caller, like)
    model = None  # The first result, which shows how the others must be nested.
    steps: list[list[Any]] = []
    for i in range(count or 1)[:: -1 if reverse else 1]:
        pair = f(_copy_containers(carry), tree_unflatten(xs, [x[i, ...] for x in rows]))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{caller}: f must return a pair of the carry and a result, got {type(pair).__name__}")
        model = model if steps else _copy_containers(pair[1])
        steps.append([_copy_leaf(y, caller, like) for y in flatten_like(model, pair[1], "each result", caller)])
        carry = _next_carry(carry, pair[0], caller, like)
        del pair
        if steps[-1]:  # Results left waiting would each hold a chain of another length, and need a kernel for it.
            evaluate(*[leaf for leaf in (*tree_leaves(carry), *steps[-1]) if not is_weak(leaf)])
    columns = zip(*(steps[::-1] if reverse else steps), strict=True)
    results = [
        stack_arrays(as_operands(column, ALL, caller, first_array((*column, like))), caller) for column in columns
    ]
    if not count:
        typed_start = [
            as_operands((a, b), ALL, caller)[0] if is_weak(a) else a
            for a, b in zip(tree_leaves(start), tree_leaves(carry), strict=True)
        ]
        carry, results = tree_unflatten(start, typed_start), [detach(y[:0]) for y in results]
    return _as_arrays(carry, caller, like), tree_unflatten(model, results)


@listed("all", "init, xs")
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: int | None = None,
    reverse: bool = False, unroll: int | bool = 1,
) -> tuple[Any, Any]:  # fmt: skip
    """`carry, y = f(carry, x)` for each slice `x` along the first axis of `xs`. Gives the carry and each `y`, stacked.

    All of these are arrays or nests of them, and None is an empty nest; with no arrays in `xs` there are `length`
    steps. With `reverse` they start from the last slice. The call does not wait. `unroll` is as for `fori_loop`.

    >>> print(*xp.lax.scan(lambda total, x: (total + x, total), 0, xp.arange(1, 5)))
    10 [0 1 3 6]
    """
    check_callable("scan", f=f)
    _check_unroll(unroll, "scan")
    return _scan(f, init, xs, length, as_bool(reverse, "reverse", "scan"), "scan")


@listed("all", "xs")
def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """`f` of each slice along the first axis of `xs`, stacked. See `scan`.

    `batch_size` is the most slices that may be worked on at once. They are always taken one at a time.
    """
    check_callable("map", f=f)
    if batch_size is not None:
        as_count(batch_size, "batch_size", "map")
    return _scan(lambda _, x: (None, f(x)), None, xs, None, False, "map")[1]
