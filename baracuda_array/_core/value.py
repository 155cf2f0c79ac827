"""Values, which are buffers or recipes for them, and the storage cells that hold them."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

from .backend import Buffer
from .cache import remember
from .context import Context
from .dtypes import DType, quick_encoder
from .faults import Faults, in_doubt, merged
from .layout import Layout

#: A weight beyond every limit: an op that has it, or reads a value that has it, launches at its call.
AT_ONCE = 1 << 40


class Kind(enum.Enum):
    """The kinds of recipe, with the meaning of a Spec's `op` and `params` for each."""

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
    #: Any other op. `op` is a Primitive.
    CALL = enum.auto()

    # Enum's own is written in Python, and every look-up of a Spec calls it.
    __hash__ = object.__hash__


class Primitive(NamedTuple):
    """An op that launches at its call, unless it `fuses`."""

    name: str
    #: Gives the descriptor for a Spec, and the address modulo 16 of each operand.
    describe: Callable[[Spec, tuple[Any, ...]], Any]
    #: Whether this is a scan that fused kernels compute. Its Spec's parameters are a `Running` of _ops/scan.py.
    fuses: bool = False


class Spec:
    """Everything about one recorded op except its data. Interned by `spec_of`, and hashed by identity."""

    __slots__ = ("dtypes", "encoders", "inputs", "kind", "layout", "op", "params", "weight")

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
        self.weight = AT_ONCE if kind is Kind.CALL and not op.fuses else 1
        #: For each scalar operand, the quick way to encode it.
        self.encoders: list[Any] = [
            None if view else quick_encoder(dtype) for view, dtype in zip(inputs, dtypes, strict=True)
        ]

    @property
    def name(self) -> str:
        """Of the op, for profiles and errors."""
        return self.kind.name.lower() if self.op is None else str(self.op.name)


_specs: dict[tuple[Any, ...], Spec] = {}


def spec_of(
    kind: Kind, op: Hashable, layout: Layout, inputs: tuple[Layout | None, ...], dtypes: tuple[DType, ...],
    params: Hashable = None,
) -> Spec:  # fmt: skip
    """The interned Spec."""
    key = (kind, op, layout, inputs, dtypes, params)
    return _specs.get(key) or remember(_specs, key, Spec(*key))


#: (value, byte offset of the view) for an array, and (encoded element, None) for a Python scalar.
Operand: TypeAlias = "tuple[Value, int] | tuple[bytes, None]"


class Value:
    """The immutable contents of a block of memory: a buffer, or until it is launched a recipe.

    There is no `__init__`, because the host path fills the slots faster itself.
    """

    __slots__ = (
        "buffer",
        "context",
        "demands",
        "faults",
        "marks",
        "operands",
        "owner",
        "shared",
        "spec",
        "unread_until",
        "weight",
    )

    buffer: Buffer | None
    #: The recipe; both are meaningless once there is a buffer.
    spec: Spec
    operands: tuple[Any, ...]
    context: Context
    #: What this value adds to the weight of a recipe that reads it.
    weight: int
    #: Gives the Storage that holds this value, or None. It decides what is worth storing, never what is right.
    owner: Callable[[], Storage | None]
    #: How often this recipe has been computed and not kept.
    demands: int
    #: The checks on the device that this value depends on.
    faults: Faults | None
    #: Set only after a write in place; see `pending.unread_mark`.
    unread_until: tuple[int, int]
    #: Set only by a tape: for each tape's number, where on it this value comes from, and the bytes of its storage.
    marks: dict[int, tuple[tuple[int, int], int]]
    #: Set only where more than its storage relies on the buffer, so that a write must go to a copy.
    shared: bool

    @property
    def pinned(self) -> bool:
        """Whether another library can see this value's memory."""
        return self.buffer is not None and self.weight >= AT_ONCE


def nobody() -> None:
    """The `owner` of a value that no storage holds."""


def faults_of(operands: Iterable[Any]) -> Faults | None:
    """The checks that these operands depend on."""
    faults = None
    for source, offset in operands:
        if offset is not None and (more := source.faults) is not None and more is not faults:
            faults = more if faults is None else merged(faults, more)
    return faults


def recipe(spec: Spec, operands: tuple[Operand, ...], context: Context) -> Value:
    """A value that is yet to be computed."""
    value = Value()
    value.buffer, value.spec, value.operands, value.context = None, spec, operands, context
    value.owner, value.demands, value.faults = nobody, 0, faults_of(operands) if in_doubt else None
    value.weight = spec.weight + sum([source.weight for source, _ in operands if isinstance(source, Value)])
    return value


def stored(buffer: Buffer, context: Context, *, pinned: bool = False, faults: Faults | None = None) -> Value:
    """A value that is in `buffer`."""
    value = Value()
    value.buffer, value.operands, value.context, value.owner, value.demands = buffer, (), context, nobody, 0
    value.faults = faults
    value.weight = AT_ONCE if pinned else buffer.nbytes // context.queue.backend.weight_unit
    return value


class Storage:
    """The mutable cell that an array and all its views share."""

    __slots__ = ("__weakref__", "nbytes", "value")

    nbytes: int
    value: Value

    def hold(self, value: Value) -> None:
        """Make `value` the contents."""
        value.owner = weakref.ref(self)
        previous = getattr(self, "value", None)
        self.value = value
        if previous is not None and previous is not value and previous.owner() is self:
            previous.owner = nobody
