"""Nested lists, tuples and dictionaries of arrays. None is an empty nest."""

from collections.abc import Iterable, Iterator
from typing import Any


def tree_leaves(tree: Any) -> list[Any]:
    """What the containers hold, depth first."""
    if isinstance(tree, list | tuple | dict):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in tree_leaves(part)]
    return [] if tree is None else [tree]


def tree_unflatten(tree: Any, items: Iterable[Any]) -> Any:
    """The containers of `tree` around other leaves."""
    return _unflatten(tree, iter(items))


def _unflatten(tree: Any, items: Iterator[Any]) -> Any:
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update({key: _unflatten(part, items) for key, part in tree.items()})
        return copy
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([_unflatten(part, items) for part in tree])
    return None if tree is None else next(items)


def tree_structure(tree: Any) -> Any:
    """The containers of `tree`, without keeping its leaves alive."""
    return tree_unflatten(tree, [...] * len(tree_leaves(tree)))


def matching_leaves(model: Any, tree: Any, name: str, caller: str) -> list[Any]:
    """What `tree` holds where `model` has its leaves. None in `tree` stands for None at every leaf below."""
    if tree is None or model is None:
        return [None] * len(tree_leaves(model))
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        pairs = [(model[key], tree[key]) for key in model]
    elif isinstance(model, list | tuple) and isinstance(tree, list | tuple) and len(model) == len(tree):
        pairs = list(zip(model, tree, strict=True))
    elif isinstance(model, list | tuple | dict) or isinstance(tree, list | tuple | dict):
        raise TypeError(f"{caller}: {name} must be nested as {tree_structure(model)}, got {tree_structure(tree)}")
    else:
        return [tree]
    return [leaf for pair in pairs for leaf in matching_leaves(*pair, name, caller)]
