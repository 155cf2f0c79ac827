"""Named ops: composites that also offer kernels. The op asks for a plan, and without one runs its composite."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .._core.backend import Backend
from .._core.dtypes import uint8
from .._core.layout import Layout
from .._core.preferences import Preferences
from .._core.scope import current_scope
from .._core.spec import Kind, Primitive, Spec, make_spec
from .._planning import plan as planning
from .array import Array
from .record import depends_on, record


def _given(spec: Spec, alignments: tuple[int, ...]) -> planning.Descriptor:
    return spec.params  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=4096)
def _accepted(backend: Backend, descriptor: planning.Descriptor, preferences: Preferences, optional: bool) -> bool:
    algorithms = backend.algorithms.get(descriptor.family, ())
    if not algorithms or preferences.backend == "composite":
        return False
    try:
        planning.select(backend, descriptor, preferences)
    except ValueError:
        if not optional and any(algorithm.is_forced(preferences) for algorithm in algorithms):
            raise
        return False
    return True


def has_kernel(descriptor: planning.Descriptor, like: Array, optional: bool = False) -> bool:
    """Whether the device of `like` will run `descriptor`. Raises ValueError if a forced choice cannot, unless the
    kernel is `optional`: the composite then runs under the same choice."""
    return _accepted(like._layout.backend, descriptor, current_scope().preferences, optional)


def run_kernel(
    descriptor: planning.Descriptor,
    operands: Sequence[Array | bytes],
    result: Layout,
    writes: Sequence[Array | None] = (),
) -> Array:
    """Launch a descriptor that `has_kernel`, and return its result, which has a dense layout and is not empty.

    The plan gets the address of the first element of each array and the bytes of each encoded scalar, then the address
    of the result, then that of any workspace. Pending operands are stored first; `alignment` tells beforehand where
    they will be. For more results than one, pass new arrays that nothing has read yet among the operands, and
    name them in `writes`.
    """
    views = tuple([x._layout if isinstance(x, Array) else None for x in operands])
    types = tuple([uint8 if layout is None else layout.dtype for layout in views])
    made = record(
        make_spec(Kind.CALL, Primitive(descriptor.family, _given), result, views, types, descriptor), operands
    )
    for x in writes:
        if x is not None:
            depends_on(x, made)
    return made
