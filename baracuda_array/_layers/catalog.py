"""What each function of `nn` and `lax` promises. The manual's table is generated from these entries."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._planning.op import Op

F = TypeVar("F", bound=Callable[..., Any])


class Entry(NamedTuple):
    """One row of the table."""

    #: Of the main operand: "floats", "complex", "inexact", "integers", "numbers", "signed", "real" or "all".
    dtypes: str
    #: The arguments that have a gradient, such as "input, weight"; empty for none.
    gradient: str
    #: The records whose algorithms can run it, beyond fused maps and reductions.
    ops: tuple[Op, ...]
    #: What adds with atomics, or lets any of several writes win, on a GPU unless `deterministic=True` is in force:
    #: "forward", "backward", "both" or "".
    atomics: str


entries: dict[Callable[..., Any], Entry] = {}


def listed(dtypes: str, gradient: str, ops: tuple[Op, ...] = (), atomics: str = "") -> Callable[[F], F]:
    """A decorator that notes a function's Entry, and leaves the function as it is."""

    def note(function: F) -> F:
        entries[function] = Entry(dtypes, gradient, ops, atomics)
        return function

    return note
