"""Everything about a recorded op but its data."""

import enum
from collections.abc import Hashable
from typing import Any, cast

from . import native, scalar_ops
from .cache import Cache, Recent
from .dtypes import DType
from .layout import Layout


class Kind(enum.Enum):
    """The kinds of recipe, with the meaning of a Spec's `op` and `params` for each."""

    #: No op: data that was uploaded, adopted or written.
    INPUT = enum.auto()
    #: The ScalarOp `op`, applied to operands of the result's shape.
    MAP = enum.auto()
    #: The ReduceOp `op` over the axes `params` of one operand.
    REDUCE = enum.auto()
    #: The position of each element.
    IOTA = enum.auto()
    #: Each operand fills its box in `params`; where boxes overlap, the earlier wins.
    JOIN = enum.auto()
    #: Stores the second operand into the first, in place, and has no result. `params` is true if that is for a read.
    WRITE = enum.auto()
    #: A running sum or product that fuses. `op` is an Op, and `params` a `FusedScan` of _primitives/scan/op.py.
    SCAN = enum.auto()
    #: A gather that fuses. `op` is an Op and `params` its descriptor; it reads the source, the index and a flag.
    GATHER = enum.auto()
    #: Whether each index is among `params` places. A bad one sets the second operand, a flag.
    CHECK = enum.auto()
    #: Any other Op, with its descriptor in `params`.
    CALL = enum.auto()

    # Enum's own is written in Python, and every look-up of a Spec calls it.
    __hash__ = object.__hash__


_CALL = Kind.CALL
#: Empty until a user's op has been recorded.
user_specs: list[bool] = []


class Spec:
    """Everything about one recorded op except its data. It is hashed by identity, and found in `specs`."""

    __slots__ = ("dtypes", "eager", "inputs", "kind", "layout", "op", "params", "sizes", "structure")

    #: Of the result, always dense.
    layout: Layout
    #: The view through which each operand is read; None for a Python scalar.
    inputs: tuple[Layout | None, ...]
    #: The dtype to which each operand is converted first.
    dtypes: tuple[DType, ...]
    #: Whether the op launches at its call.
    eager: bool
    #: Once it is known, the token that this shares with the Specs that differ from it only in their sizes.
    structure: object
    #: Once they are known, those sizes.
    sizes: tuple[int, ...] | None

    def __init__(
        self, kind: Kind, op: Any, layout: Layout, inputs: tuple[Layout | None, ...], dtypes: tuple[DType, ...],
        params: Any = None,
    ) -> None:  # fmt: skip
        self.kind, self.op, self.layout, self.inputs, self.dtypes = kind, op, layout, inputs, dtypes
        self.params, self.eager, self.structure, self.sizes = params, kind is _CALL, None, None
        # A user's op can refer to the arrays that it has made.
        if type(op) is not scalar_ops.ScalarOp or not op.user_code:
            native.untrack(self)
        elif not user_specs:
            user_specs.append(True)
        if inputs:
            native.untrack(inputs)

    @property
    def name(self) -> str:
        """Of the op, for profiles and errors."""
        return self.kind.name.lower() if self.op is None else str(self.op.name)


#: The Spec of a value that no recorded op has made. It has no layout.
INPUT = Spec(Kind.INPUT, None, cast(Layout, None), (), (), None)
#: By all their fields, or by the arguments of a call that would work those out.
specs: Cache = Cache(1 << 14)
#: In front of that: a map's by its op and signatures, and others by their layouts.
recent_specs: Recent = Recent()


def make_spec(
    kind: Kind, op: Hashable, layout: Layout, inputs: tuple[Layout | None, ...], dtypes: tuple[DType, ...],
    params: Hashable = None,
) -> Spec:  # fmt: skip
    """The interned Spec."""
    key = (kind, op, layout, inputs, dtypes, params)
    spec: Spec | None = specs.get(key)
    return specs.put(key, Spec(kind, op, layout, inputs, dtypes, params)) if spec is None else spec


def copy_spec(view: Layout | None, layout: Layout) -> Spec:
    """That of a copy of `view`, or of a scalar, in a dense layout."""
    spec: Spec | None = recent_specs.get(view, layout, None, -2)
    if spec is None:
        spec = make_spec(Kind.MAP, scalar_ops.copy, layout, (view,), (layout.dtype,))
        recent_specs.put(view, layout, None, -2, spec)
    return spec


def write_spec(target: Layout, view: Layout | None, for_read: bool | None = None) -> Spec:
    """That of a write of `view`, or of a scalar, into `target`. One `for_read` sends the elements to the host."""
    spec: Spec | None = recent_specs.get(target, view, for_read, -1)
    if spec is None:
        spec = make_spec(Kind.WRITE, None, target.compact(), (target, view), (target.dtype, target.dtype), for_read)
        recent_specs.put(target, view, for_read, -1, spec)
    return spec
