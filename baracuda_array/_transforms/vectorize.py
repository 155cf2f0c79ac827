"""`vmap`: mapping a function over an axis of its arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, get_storage, is_writable, permute, unpermute
from .._array.assign import assign
from .._array.batching import Batcher, batching
from .._array.record import clone, constant
from .._array.tape import alias, covers_storage, detach
from .._array.transfer import as_array, first_array
from .._core import trees
from .._core.arguments import as_axis, as_count, check_callable
from .._numpy.memory_overlap import shares_memory
from .recording import is_numeric

__all__ = ["vmap"]


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that applies `fun` to each slice of its arguments along an axis, and stacks the results.

    `fun` is called once, on arrays that have the shape of one example, and each of its ops runs once for all examples.
    As in a loop, each example gets random numbers of its own unless `fun` sets the seed, and a write to a mapped
    argument changes the caller's array. What differs between the examples cannot be read on the host or decide a
    shape, as a boolean index would, and cannot be written to an array from outside `fun`.

    Args:
        fun: A function of arrays, or of nests of them.
        in_axes: The axis to map over, or None for what all examples share. It is one for all positional arguments, a
            tuple with one for each, or is nested further as they are. Keyword arguments are mapped over axis 0.
        out_axes: Where the mapped axis goes in the results, given likewise. None is for a result that all share.
        axis_size: The number of examples. It is needed only if no argument is mapped.

    Returns:
        The mapped function.

    >>> norms = xp.vmap(lambda row: xp.sqrt(row @ row))
    >>> print(norms(xp.asarray([[3.0, 4.0], [5.0, 12.0]])))
    [ 5. 13.]
    """
    check_callable("vmap", fun=fun)
    size = None if axis_size is None else as_count(axis_size, "axis_size", "vmap")

    @functools.wraps(fun)
    def function(*args: Any, **kwargs: Any) -> Any:
        axes = trees.spread_over(in_axes, args, "in_axes", "vmap") + [0] * len(trees.tree_leaves(kwargs))
        return map_over(lambda a, k: fun(*a, **k), (args, kwargs), axes, out_axes, size, draws=object())

    return function


def _to_front(axis: Any, rank: int, name: str) -> tuple[int, ...]:
    """The order of axes that puts the mapped one first."""
    if not rank:
        raise ValueError(f"vmap: a mapped argument needs an axis, got a scalar; give None for it in {name}")
    axis = as_axis(axis, rank, f"vmap's {name}")
    return axis, *range(axis), *range(axis + 1, rank)


def _count_examples(stacks: Iterable[Array], size: int | None) -> int:
    lengths = [*map(len, stacks), *([] if size is None else [size])]
    if not lengths:
        raise ValueError("vmap: no argument is mapped; give an axis in in_axes, or give axis_size")
    if len(set(lengths)) > 1:
        raise ValueError(f"vmap: the mapped axes, and axis_size if it is given, must have one length, got {lengths}")
    return lengths[0]


def map_over(
    function: Callable[..., Any], args: tuple[Any, ...], axes: Sequence[Any], out_axes: Any, size: int | None, *,
    draws: object = None,
) -> Any:  # fmt: skip
    """`vmap`, with an axis for each leaf of `args`. Without `draws` all examples get the same random numbers."""
    given = trees.tree_leaves(args)
    like = first_array(given)
    arrays = {n: x for n, pair in enumerate(zip(given, axes, strict=True)) if (x := _mapped(*pair, like)) is not None}
    stacks = {n: permute(x, _to_front(axes[n], x.ndim, "in_axes")) for n, x in arrays.items()}
    size = _count_examples(stacks.values(), size)
    if not size:  # One example of zeros, which takes no step and raises no error, shows what the results are like.
        stacks = {n: constant(0, (1, *x.shape[1:]), x.dtype, x) for n, x in stacks.items()}
    with batching(size or 1, draws=draws) as batcher:
        if not size:
            batcher.active = batcher.unstack(as_array([False], "vmap", like))
        examples = {n: batcher.unstack(alias(x)) for n, x in stacks.items()}
        before = {n: (get_storage(x).value, get_storage(stacks[n]).value) for n, x in examples.items()}
        result = function(*trees.tree_unflatten(args, [examples.get(n, leaf) for n, leaf in enumerate(given)]))
        pairs = zip(trees.tree_leaves(result), trees.spread_over(out_axes, result, "out_axes", "vmap"), strict=True)
        taken: set[object] = set()
        outputs = [_output(batcher, y, axis, size, like, taken) for y, axis in pairs]
        written = [n for n, x in examples.items() if size and get_storage(x).value is not before[n][0]]
        for n in written:
            _check_written(given, n, get_storage(stacks[n]).value is not before[n][1])
        for n in written:
            assign(stacks[n], batcher.stack(examples[n]), "vmap")
            if isinstance(given[n], np.ndarray):
                given[n][...] = np.asarray(arrays[n])
    return trees.tree_unflatten(result, outputs)


def _mapped(leaf: Any, axis: Any, like: Array | None) -> Array | None:
    """The array of a leaf that is mapped. A name, or any other leaf that has no elements, is passed on."""
    if axis is not None and is_numeric(leaf):
        return as_array(leaf, "vmap", None if type(leaf) is Array else like)
    if axis is not None and isinstance(leaf, Collection) and not isinstance(leaf, str | bytes):
        raise TypeError(
            f"vmap: a {type(leaf).__name__} cannot be mapped; pass an array, or give None for it in in_axes"
        )
    return None


def _check_written(leaves: list[Any], number: int, has_changed: bool) -> None:
    """Raise unless the writes to the examples of one argument can be handed on to it with none lost."""
    x = leaves[number]
    if not (isinstance(x, Array | np.ndarray) and x.flags.writeable):
        raise ValueError("vmap: the function writes to a mapped argument that is read-only; write to a copy")
    others = [y for n, y in enumerate(leaves) if n != number and isinstance(y, Array | np.ndarray)]
    if has_changed or any(shares_memory(x, y) for y in others):
        raise ValueError(
            "vmap: the function writes to a mapped argument that it also gets as another argument, or writes by "
            "another name; pass a copy"
        )


def _output(batcher: Batcher, leaf: Any, axis: Any, size: int, like: Array | None, taken: set[object]) -> Any:
    """One result, in memory of its own. `taken` has the storages of the earlier ones."""
    if axis is None or not is_numeric(leaf):
        if type(leaf) is Array and batcher.varies(leaf):
            raise ValueError("vmap: a result differs between the examples, so its entry in out_axes cannot be None")
        return leaf
    y = as_array(leaf, "vmap", None if type(leaf) is Array else like)
    stack = batcher.stack(y)
    if not size:
        stack = detach(stack[:0])
    elif not (batcher.varies(y) and covers_storage(stack) and is_writable(stack)) or get_storage(stack) in taken:
        stack = clone(stack)
    taken.add(get_storage(stack))
    return unpermute(stack, _to_front(axis, stack.ndim, "out_axes"))
