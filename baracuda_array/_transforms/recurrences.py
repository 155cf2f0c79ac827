"""The backward pass of a loop such as `h = f(h, x[i])`, which launches once for each row of `x`.

Each of those launches would compute a chain of earlier steps again. The chains differ in length, so each would need its
own kernel. Storing their ops one by one takes a few kernels in all.
"""

from collections.abc import Sequence
from typing import Any

from .._array.tape import Tape
from .._core.spec import Spec
from .._runtime import pending
from .._runtime.cuts import ancestry
from .._runtime.value import Value

#: What is added in place to one total is taken to come from a recurrence, once its recipes have had more than this many
#: depths, and one of them was that long.
MOST_DEPTHS, LONG_CHAIN = 2, 16


def store_steps(value: Value) -> None:
    """Store, one by one, the recipes behind `value`, so that no later launch computes them again.

    Those that a broadcast has made larger than anything they are made from are left to fuse.
    """
    sizes: dict[Value, int] = {}
    steps: list[Value] = []
    for recipe in ancestry([value])[0]:
        spec, size = recipe.spec, 0
        for (item, _), seen in zip(recipe.operands, spec.inputs, strict=False):
            if seen is not None:
                size = max(size, min(sizes.get(item, seen.distinct), seen.distinct))
        sizes[recipe] = size = size or spec.layout.size
        if spec.layout.size <= size:
            steps.append(recipe)
    sizes.clear()
    steps.reverse()
    while steps:  # What no tape has saved is freed on the way.
        pending.evaluate([steps.pop()], True)


class Stepwise(Tape):
    """A tape that tracks nothing, and stores each long chain that an op reads before the runtime would cut there."""

    def watches(self) -> bool:
        """See Tape."""
        return True

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """See Tape."""
        for item, offset in operands:
            if offset is not None and item.buffer is None and item.depth > LONG_CHAIN:
                store_steps(item)

    def assigning(self, *_: Any) -> None:
        """See Tape."""

    def scattering(self, *_: Any) -> None:
        """See Tape."""
