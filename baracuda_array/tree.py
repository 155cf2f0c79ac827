"""Nests of arrays, such as a model's parameters, which the transforms and the control flow of `lax` take.

A nest is a list, a tuple, a dictionary, a named tuple, a deque, a dataclass instance or an instance of a registered
class, whose parts are nests. None is an empty nest, and anything else is a leaf. A dictionary's leaves are in the order
of its sorted keys, and a new one has its keys in the order of the old.

A dataclass field with `metadata={"static": True}` is part of the structure, and not a leaf. New instances are made
without calling `__init__` or `__post_init__`, so attributes that those have set count as fields.
"""

import collections.abc as _abc
import typing as _typing

import optree as _optree

from ._core import arguments as _arguments
from ._core import trees as _trees

__all__ = ["flatten", "leaves", "map", "register", "structure", "unflatten"]

_IsLeaf: _typing.TypeAlias = _abc.Callable[[_typing.Any], bool] | None


def _flatten(tree: _typing.Any, is_leaf: _IsLeaf, caller: str) -> tuple[list[_typing.Any], _optree.PyTreeSpec]:
    if is_leaf is not None:
        _arguments.check_callable(caller, is_leaf=is_leaf)
    return _trees.tree_flatten(tree, is_leaf)


def flatten(tree: _typing.Any, is_leaf: _IsLeaf = None) -> tuple[list[_typing.Any], _optree.PyTreeSpec]:
    """Take a nest apart.

    Args:
        tree: The nest.
        is_leaf: A function that is true of any parts to be kept whole, as leaves.

    Returns:
        The list of its `leaves`, and its `structure`.

    >>> xp.tree.flatten({"b": (1, 2), "a": 3})[0]
    [3, 1, 2]
    """
    return _flatten(tree, is_leaf, "flatten")


def leaves(tree: _typing.Any, is_leaf: _IsLeaf = None) -> list[_typing.Any]:
    """What a nest holds.

    Args:
        tree: The nest.
        is_leaf: A function that is true of any parts to be kept whole, as leaves.

    Returns:
        A list of the leaves, depth first.

    >>> sum(x.size for x in xp.tree.leaves({"weight": xp.ones((2, 3)), "bias": [xp.ones(3), None]}))
    9
    """
    return _flatten(tree, is_leaf, "leaves")[0]


def structure(tree: _typing.Any, is_leaf: _IsLeaf = None) -> _optree.PyTreeSpec:
    """The containers of a nest, without its leaves.

    Args:
        tree: The nest.
        is_leaf: A function that is true of any parts to be kept whole, as leaves.

    Returns:
        An `optree.PyTreeSpec`. Those of nests that differ only in their leaves are equal.

    >>> xp.tree.structure([1, (2, 3)]) == xp.tree.structure(["a", ("b", "c")])
    True
    """
    return _flatten(tree, is_leaf, "structure")[1]


def unflatten(structure: _optree.PyTreeSpec, leaves: _abc.Iterable[_typing.Any]) -> _typing.Any:
    """Put a nest together.

    Args:
        structure: What `flatten` or `structure` gave.
        leaves: One item for each leaf, in the order of `flatten`.

    Returns:
        A nest of new containers.

    >>> xp.tree.unflatten(xp.tree.structure({"b": (0, 0), "a": 0}), [1, 2, 3])
    {'b': (2, 3), 'a': 1}
    """
    if not isinstance(structure, _optree.PyTreeSpec):
        raise TypeError(f"unflatten: structure must come from flatten or structure, got {type(structure).__name__}")
    if not isinstance(leaves, _abc.Iterable):
        raise TypeError(f"unflatten: leaves must be iterable, got {type(leaves).__name__}")
    if len(items := list(leaves)) != structure.num_leaves:
        raise ValueError(f"unflatten: the structure has {structure.num_leaves} leaves, got {len(items)}")
    return structure.unflatten(items)


def map(
    f: _abc.Callable[..., _typing.Any], tree: _typing.Any, *rest: _typing.Any, is_leaf: _IsLeaf = None
) -> _typing.Any:
    """Apply a function to each leaf of a nest.

    Args:
        f: Takes a leaf of `tree`, and what each of `rest` has in the same place.
        tree: The nest.
        rest: Nests with the containers of `tree`. Where that has a leaf they can have anything, such as the None that
            is an integer's gradient.
        is_leaf: A function that is true of any parts of `tree` to be kept whole, as leaves.

    Returns:
        A nest like `tree`, of the results of `f`.

    >>> xp.tree.map(lambda p, g: p if g is None else p - g, {"w": 3.0, "step": 7}, {"w": 0.5, "step": None})
    {'w': 2.5, 'step': 7}
    """
    _arguments.check_callable("map", f=f)
    items, model = _flatten(tree, is_leaf, "map")
    try:
        others = [model.flatten_up_to(other) for other in rest]
    except ValueError as error:
        raise ValueError(f"map: each nest must have the containers of the first. {error}") from None
    return model.unflatten([f(*group) for group in zip(items, *others, strict=True)])


def register(
    cls: type,
    flatten: _abc.Callable[[_typing.Any], tuple[_abc.Iterable[_typing.Any], _typing.Any]],
    unflatten: _abc.Callable[[_typing.Any, tuple[_typing.Any, ...]], _typing.Any],
) -> None:
    """Make the instances of a class nests, for this library alone. A dataclass needs this only to be split otherwise.

    Args:
        cls: The class, which can be registered once. Its subclasses are not included.
        flatten: Takes an instance, and returns its parts and any static data, which `==` can compare.
        unflatten: Takes the static data and a tuple of parts, and returns an instance. The parts can be of any type.

    Returns:
        None.

    >>> class Layer:
    ...     def __init__(self, weight, name):
    ...         self.weight, self.name = weight, name
    >>> xp.tree.register(Layer, lambda layer: ([layer.weight], layer.name), lambda name, parts: Layer(*parts, name))
    >>> float(xp.grad(lambda layer: layer.weight**2)(Layer(3.0, "first")).weight)
    6.0
    """
    if not isinstance(cls, type):
        raise TypeError(f"register: cls must be a class, got {type(cls).__name__}")
    _arguments.check_callable("register", flatten=flatten, unflatten=unflatten)
    _trees.register(cls, flatten, unflatten)
