"""Nests of arrays, on optree. None is an empty nest, and a dictionary's leaves are in the order of its sorted keys.

optree knows a container by its exact class. So a dataclass, or a subclass of a built-in container, is registered in our
own namespace when it first turns up as a leaf.
"""

import collections
import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import optree
from optree import PyTreeSpec

from . import forking

_NAMESPACE = "baracuda_array"
_BUILT_IN = (list, tuple, dict)
#: The classes in that namespace, and whether it was the user who put each there.
_registered: dict[type, bool] = {}
_registering = forking.held_across_fork(threading.RLock())


def register(
    cls: Any, flatten: Callable[[Any], Any], unflatten: Callable[[Any, Any], Any], *, by_user: bool = True
) -> None:
    """Make instances of `cls` nests. The user's functions replace ours."""
    with _registering:
        if cls in _registered:
            if not by_user:
                return
            if _registered[cls]:
                raise ValueError(f"register: {cls.__name__} is registered already")
            optree.unregister_pytree_node(cls, namespace=_NAMESPACE)
        optree.register_pytree_node(cls, flatten, unflatten, namespace=_NAMESPACE)
        _registered[cls] = by_user


def is_nest(item: Any) -> bool:
    """Whether the class of `item` has been registered."""
    return type(item) in _registered


def _register_by_default(cls: Any) -> None:
    if issubclass(cls, dict):
        register(cls, _split_mapping, functools.partial(_join_mapping, cls), by_user=False)
    elif issubclass(cls, list | tuple):
        register(cls, lambda tree: (tuple(tree), None), lambda _, parts: cls(parts), by_user=False)
    else:
        fields = dataclasses.fields(cls)
        static = frozenset(field.name for field in fields if field.metadata.get("static"))
        cached = {name for base in cls.__mro__ for name, item in vars(base).items() if _is_cached(item)}
        split = functools.partial(_split_dataclass, dict.fromkeys(field.name for field in fields), static, cached)
        register(cls, split, functools.partial(_join_dataclass, cls), by_user=False)


def _is_cached(attribute: object) -> bool:
    return isinstance(attribute, functools.cached_property)


def _split_dataclass(fields: dict[str, None], static: frozenset[str], cached: set[str], tree: Any) -> tuple[Any, ...]:
    """Other attributes count as fields, since `__post_init__` may have made them and is not called again."""
    others = getattr(tree, "__dict__", {}).keys() - fields.keys() - cached - {"__orig_class__"}
    present = [name for name in (*fields, *sorted(others)) if hasattr(tree, name)]
    names = tuple([name for name in present if name not in static])
    fixed = tuple([(name, getattr(tree, name)) for name in present if name in static])
    return [getattr(tree, name) for name in names], (names, fixed), names


def _join_dataclass(cls: type, metadata: Any, parts: Iterable[Any]) -> Any:
    """This does not call `__init__`, whose checks a nest of gradients or of shapes need not pass."""
    tree: Any = object.__new__(cls)
    for name, part in (*zip(metadata[0], parts, strict=True), *metadata[1]):
        object.__setattr__(tree, name, part)
    return tree


def _split_mapping(tree: dict[Any, Any]) -> tuple[Any, ...]:
    """Some subclasses show their items as attributes too, by sharing their `__dict__` or by writing to both."""
    keys, attributes = tree_structure(dict.fromkeys(tree)).entries(), getattr(tree, "__dict__", {})
    mirrored = [name for name in attributes if name in tree]
    fixed = {name: item for name, item in attributes.items() if name not in tree}
    if isinstance(tree, collections.defaultdict):
        fixed["default_factory"] = tree.default_factory
    return [tree[key] for key in keys], (list(tree), keys, attributes is tree or mirrored, fixed), keys


def _join_mapping(cls: Any, metadata: Any, parts: Iterable[Any]) -> Any:
    order, keys, mirrored, fixed = metadata
    tree, items = cls.__new__(cls), dict(zip(keys, parts, strict=True))
    base: Any = collections.OrderedDict if isinstance(tree, collections.OrderedDict) else dict
    for key in order:
        base.__setitem__(tree, key, items[key])
    attributes = {"__dict__": tree} if mirrored is True else fixed | {name: items[name] for name in mirrored}
    for name, item in attributes.items():
        object.__setattr__(tree, name, item)
    return tree


def tree_flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], PyTreeSpec]:
    """What the containers hold, depth first, and their structure. A structure stands for a nest of Ellipses."""
    if type(tree) is PyTreeSpec:
        return [...] * tree.num_leaves, tree
    while True:
        known = len(_registered)
        leaves, structure = optree.tree_flatten(tree, is_leaf, namespace=_NAMESPACE)
        for cls in set(map(type, leaves)):
            is_container = hasattr(cls, "__dataclass_fields__") or issubclass(cls, _BUILT_IN)
            # The latter is a container that `is_leaf` has stopped at.
            if is_container and not optree.register_pytree_node.get(cls, namespace=_NAMESPACE):
                _register_by_default(cls)
        if len(_registered) == known:
            return leaves, structure


def tree_leaves(tree: Any) -> list[Any]:
    """What the containers hold, depth first."""
    return tree_flatten(tree)[0]


def tree_structure(tree: Any) -> PyTreeSpec:
    """The containers of `tree`, without keeping its leaves alive."""
    return tree if type(tree) is PyTreeSpec else tree_flatten(tree)[1]


def tree_unflatten(tree: Any, items: Iterable[Any]) -> Any:
    """The containers of a nest or a structure, around as many of `items` as they hold."""
    structure = tree_structure(tree)
    return structure.unflatten(itertools.islice(items, structure.num_leaves))


def matching_leaves(model: Any, tree: Any, name: str, caller: str) -> list[Any]:
    """What `tree` holds where `model` has its leaves. None in `tree` stands for None at every leaf below.

    A list can stand for a tuple, and one kind of dictionary for another.
    """
    wanted, (leaves, found) = tree_structure(model), tree_flatten(tree)
    if found == wanted:
        return leaves
    if tree is None or wanted.type is type(None):
        return [None] * wanted.num_leaves
    if not _are_alike(wanted, found):
        raise TypeError(f"{caller}: {name} must be nested as {wanted}, got {found}")
    items = iter(leaves)
    parts = {key: tree_unflatten(part, items) for key, part in _children(found)}
    return [leaf for key, part in _children(wanted) for leaf in matching_leaves(part, parts[key], name, caller)]


def spread_over(prefix: Any, tree: Any, name: str, caller: str) -> list[Any]:
    """For each leaf of `tree`, the leaf or None of `prefix` that stands for a part which holds it."""
    wanted, (leaves, found) = tree_structure(tree), tree_flatten(prefix)
    if prefix is None or found.type is None:
        return [prefix] * wanted.num_leaves
    if not _are_alike(wanted, found):
        raise ValueError(f"{caller}: {name} must be nested as the outer part of {wanted}, got {prefix}")
    items = iter(leaves)
    parts = {key: tree_unflatten(part, items) for key, part in _children(found)}
    return [leaf for key, part in _children(wanted) for leaf in spread_over(parts[key], part, name, caller)]


def _children(structure: PyTreeSpec) -> Sequence[tuple[Any, PyTreeSpec]]:
    return list(zip(structure.entries(), structure.children(), strict=True))


def _are_alike(first: PyTreeSpec, second: PyTreeSpec) -> bool:
    """Whether the outermost containers can stand for each other."""
    if first.type is None or second.type is None or set(first.entries()) != set(second.entries()):
        return False
    is_related = any(issubclass(first.type, kind) and issubclass(second.type, kind) for kind in (dict, (list, tuple)))
    return is_related or first.one_level() == second.one_level()
