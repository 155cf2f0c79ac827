"""Nested lists, tuples and dictionaries of arrays. None is an empty nest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """What the containers hold, depth first."""
    if isinstance(tree, list | tuple | dict):
        return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(part)]
    return [] if tree is None else [tree]


def rebuilt(tree: Any, items: Iterable[Any]) -> Any:
    """The containers of `tree` around other leaves."""
    return _rebuilt(tree, iter(items))


def _rebuilt(tree: Any, items: Iterator[Any]) -> Any:
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update({key: _rebuilt(part, items) for key, part in tree.items()})
        return copy
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([_rebuilt(part, items) for part in tree])
    return None if tree is None else next(items)


def skeleton(tree: Any) -> Any:
    """The containers of `tree`, without keeping its leaves alive."""
    return rebuilt(tree, [...] * len(leaves(tree)))


def matching_leaves(model: Any, tree: Any, name: str, caller: str) -> list[Any]:
    """What `tree` holds where `model` has its leaves. None in `tree` stands for None at every leaf below."""
    if tree is None or model is None:
        return [None] * len(leaves(model))
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        pairs = [(model[key], tree[key]) for key in model]
    elif isinstance(model, list | tuple) and isinstance(tree, list | tuple) and len(model) == len(tree):
        pairs = list(zip(model, tree, strict=True))
    elif isinstance(model, list | tuple | dict) or isinstance(tree, list | tuple | dict):
        raise TypeError(f"{caller}: {name} must be nested as {skeleton(model)}, got {skeleton(tree)}")
    else:
        return [tree]
    return [leaf for pair in pairs for leaf in matching_leaves(*pair, name, caller)]
