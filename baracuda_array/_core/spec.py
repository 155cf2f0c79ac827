"""Everything about a recorded op but its data."""

import enum
from collections.abc import Hashable
from typing import Any, cast

from .cache import bounded_put
from .dtypes import DType, quick_encoder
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
    #: Stores the second operand into the first, in place, and has no result.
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


class Spec:
    """Everything about one recorded op except its data. Interned by `make_spec`, and hashed by identity."""

    __slots__ = ("dtypes", "eager", "encoders", "inputs", "kind", "layout", "op", "params")

    def __init__(
        self, kind: Kind, op: Any, layout: Layout, inputs: tuple[Layout | None, ...], dtypes: tuple[DType, ...],
        params: Any,
    ) -> None:  # fmt: skip
        self.kind, self.op, self.params = kind, op, params
        #: Of the result, always dense.
        self.layout = layout
        #: The view through which each operand is read; None for a Python scalar.
        self.inputs = inputs
        #: The dtype to which each operand is converted first.
        self.dtypes = dtypes
        #: Whether the op launches at its call.
        self.eager = kind is Kind.CALL
        #: For each scalar operand, the quick way to encode it.
        self.encoders: list[Any] = [
            None if view else quick_encoder(dtype) for view, dtype in zip(inputs, dtypes, strict=True)
        ]

    @property
    def name(self) -> str:
        """Of the op, for profiles and errors."""
        return self.kind.name.lower() if self.op is None else str(self.op.name)


#: The Spec of a value that no recorded op has made. It has no layout.
INPUT = Spec(Kind.INPUT, None, cast(Layout, None), (), (), None)
_specs: dict[tuple[Any, ...], Spec] = {}


def make_spec(
    kind: Kind, op: Hashable, layout: Layout, inputs: tuple[Layout | None, ...], dtypes: tuple[DType, ...],
    params: Hashable = None,
) -> Spec:  # fmt: skip
    """The interned Spec."""
    key = (kind, op, layout, inputs, dtypes, params)
    return _specs.get(key) or bounded_put(_specs, key, Spec(*key))
