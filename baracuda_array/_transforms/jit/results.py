"""What a captured call returns and assigns, in a form from which each replay makes its own."""

from __future__ import annotations

import collections
import copy
import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ..._array.array import Array, make_view
from ..._core import trees
from ..._core.traced import is_traced, value_of
from ..._primitives.gather_scatter.moving_views import MovingViews
from ..._runtime.value import Storage
from .kinds import NUMBER, RECORD, SEQUENCE, kind_of
from .signature import Signature
from .variables import Change, Variables, apply_change


def is_repeatable(leaf: Any) -> bool:
    """Whether a leaf is of a kind that a replay can make."""
    return isinstance(leaf, Array | np.ndarray) or kind_of(leaf) <= NUMBER


def _repeated(nest: Any, known: dict[int, int]) -> list[Any]:
    """The new containers that can be changed and that `nest` holds more than once, the inner ones first."""
    found, counts = {}, collections.Counter[int]()

    def is_leaf(item: Any) -> bool:
        if SEQUENCE <= kind_of(item) <= RECORD and not isinstance(item, tuple) and id(item) not in known:
            found[id(item)] = item
            counts[id(item)] += 1
        return id(item) in known or counts[id(item)] > 1

    trees.tree_flatten(nest, is_leaf)
    repeated = [item for identity, item in found.items() if counts[identity] > 1]
    return sorted(repeated, key=lambda item: trees.tree_flatten(item, lambda part: id(part) in known)[1].num_nodes)


class Results:
    """The leaves of the result, then those of the values that were assigned, and then those of repeated containers."""

    def __init__(self, result: Any, variables: Variables) -> None:
        self._changes: Sequence[Change]
        self._changes, values, grown = variables.changes()
        #: What the call did that would, if every call did it, leave nothing to replay; each with what it was done to.
        self.drifts: set[tuple[Any, str]] = {(identity, "adds to a list") for identity in grown}
        self._known = {id(item): number for number, item in enumerate(variables.objects)}
        trees.tree_flatten((result, values), lambda item: id(item) in self._known)  # This registers their classes.
        repeated = _repeated((result, values), self._known)
        ends = {*self._known, *map(id, repeated)}
        self._leaves, self._structure = trees.tree_flatten((result, values), lambda item: id(item) in ends)
        parts = [trees.tree_flatten(copy.copy(item), lambda item: id(item) in ends) for item in repeated]
        starts = list(itertools.accumulate([len(leaves) for leaves, _ in parts], initial=len(self._leaves)))
        self._leaves += [leaf for leaves, _ in parts for leaf in leaves]
        #: Each repeated container's first leaf, its structure, and the leaves that stand for it.
        self._repeated = [
            (start, structure, [n for n, leaf in enumerate(self._leaves) if leaf is item])
            for item, start, (_, structure) in zip(repeated, starts, parts, strict=False)
        ]
        self._leaves = [None if id(leaf) in ends and id(leaf) not in self._known else leaf for leaf in self._leaves]
        #: The traced offsets of some leaves.
        self._offsets: dict[int, Any] = {}
        #: The leaves that are objects of the signature, by their places and their numbers there.
        self._objects = [(n, self._known[id(leaf)]) for n, leaf in enumerate(self._leaves) if id(leaf) in self._known]
        new = [n for n, leaf in enumerate(self._leaves) if id(leaf) not in self._known and not is_repeatable(leaf)]
        own = self._structure.child(0).num_leaves
        #: A new object in the result that no replay could make; and whether one was assigned.
        self.foreign = next((type(self._leaves[n]) for n in new if n < own), None)
        self.assigns_foreign = any(n >= own for n in new)
        self.arrays = [leaf for leaf in self._leaves if type(leaf) is Array]

    def settle(self, views: MovingViews, epoch: int) -> None:
        """Give true views in place of the gathered ones, if anyone can still reach what they are parts of."""
        returned = {x._storage for x in self.arrays}
        for n, x in enumerate(self._leaves):
            root = views.root(x._storage) if type(x) is Array else None
            if root is not None and (root.born < epoch or root in returned):
                self._leaves[n], self._offsets[n] = views.true_view(x)
        views.forget()
        self.arrays = [leaf for leaf in self._leaves if type(leaf) is Array]

    def first(self, signature: Signature) -> Any:
        """The result of the captured call itself."""
        return self._finish([value_of(leaf) for leaf in self._leaves], signature)

    def generalize(self, signature: Signature, places: dict[Storage, int]) -> None:
        """Forget the captured call's arrays. `places` numbers their storages."""
        # This pins the numbers that are no leaves.
        repr((self._structure, self._repeated, [leaf for leaf in self._leaves if type(leaf) is slice]))
        leaves, given = self._leaves, {id(x): number for number, x in enumerate(signature.arrays)}
        self._given = [(n, given[id(leaf)]) for n, leaf in enumerate(leaves) if id(leaf) in given]
        self._views = [
            (n, places[x._storage], x._layout, 0 if is_traced(self._offsets.get(n)) else x._offset, x._access)
            for n, x in enumerate(leaves)
            if type(x) is Array and id(x) not in given
        ]
        self._moves = [(n, offset._slot) for n, offset in self._offsets.items() if is_traced(offset)]
        self._numbers = [(n, leaf._slot) for n, leaf in enumerate(leaves) if is_traced(leaf)]
        self._leaves = [None if type(leaf) is Array or id(leaf) in self._known else value_of(leaf) for leaf in leaves]
        self._hosts = [(n, leaf.copy()) for n, leaf in enumerate(self._leaves) if isinstance(leaf, np.ndarray)]
        self.arrays = []

    def again(self, signature: Signature, storages: list[Storage], shifts: list[int], numbers: list[Any]) -> Any:
        """The result of a replay."""
        leaves = self._leaves[:]
        for n, number, layout, offset, access in self._views:
            leaves[n] = make_view(storages[number], layout, offset + shifts[number] if layout.size else 0, access)
        for n, slot in self._moves:
            leaves[n]._offset += int(numbers[slot])
        for n, number in self._given:
            leaves[n] = signature.arrays[number]
        for n, slot in self._numbers:
            leaves[n] = numbers[slot]
        for n, host in self._hosts:
            leaves[n] = host.copy()
        return self._finish(leaves, signature)

    def _finish(self, leaves: list[Any], signature: Signature) -> Any:
        for n, number in self._objects:
            leaves[n] = signature.objects[number]
        for start, structure, places in self._repeated:
            container = structure.unflatten(leaves[start : start + structure.num_leaves])
            for n in places:
                leaves[n] = container
        if self._repeated:
            del leaves[self._structure.num_leaves :]
        result, values = cast(Any, self._structure.unflatten(leaves))
        for change, assigned in zip(self._changes, values, strict=True):
            apply_change(signature.objects[change.number], change, assigned)
        return result
