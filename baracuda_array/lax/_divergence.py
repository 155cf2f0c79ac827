"""Branches and steps that only some examples of `vmap` take. All run them, and the others' results are dropped."""

from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, get_storage
from .._array.batching import only_for
from .._array.index_spec import IndexSpec
from .._array.tape import Tape, open_tapes, use_tapes
from .._core.trees import tree_leaves, tree_unflatten
from .._standard.searching import where
from ._arguments import is_weak


class _Fence(Tape):
    """Refuses writes to arrays that are older than it, which would reach every example."""

    __slots__ = ("_caller",)

    def __init__(self, caller: str) -> None:
        super().__init__()
        self._caller = caller

    def watches(self) -> bool:
        """See Tape."""
        return True

    def recorded(self, spec: Any, operands: Sequence[Any], result: Any) -> None:
        """See Tape."""

    def assigning(self, target: Array, source: Array | None) -> None:
        """See Tape."""
        if get_storage(target).born < self.number:
            raise ValueError(
                f"{self._caller}: only some examples of vmap take this step, so it cannot write to an array that it "
                "closes over; pass that array in, and return it"
            )

    def scattering(self, op: Any, picks: IndexSpec, values: Array) -> None:
        """See Tape."""
        self.assigning(picks.origin, values)


def run_for(chosen: Array, function: Callable[[], Any], caller: str) -> Any:
    """The result of `function`, in which a bad index or value is no error where the scalar `chosen` is false."""
    with only_for(chosen), use_tapes((*open_tapes(), _Fence(caller))):
        return function()


def select(flag: Array, first: Any, second: Any) -> Any:
    """For each example, the nest `first` if its `flag` is true, and else `second`. A shared Python number stays one."""
    pairs = zip(tree_leaves(first), tree_leaves(second), strict=True)
    return tree_unflatten(first, [a if is_weak(a) and a is b else where(flag, a, b) for a, b in pairs])
