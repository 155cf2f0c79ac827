"""Python numbers that can differ between the replays of a captured call.

A *traced* number passes for its value. Arithmetic on it is noted in a Formula, which a replay works out for its own
arguments. A comparison becomes a guard. Any other use *pins* the number to its value, so code that knows nothing of
this costs a capture for each value, and never a wrong result.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_NUMBERS = (int, float, complex, np.generic)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
#: These attributes of a NumPy scalar follow from its type.
_OF_THE_TYPE = frozenset({"dtype", "shape", "ndim", "size", "itemsize", "nbytes", "__array_priority__"})


class Late(bytes):
    """An encoded scalar that a replay takes from a slot of a Formula."""

    formula: Formula
    slot: int


class Source:
    """A generator of random numbers. One that a call can see is an argument of the Formula of its draws."""

    @property
    def _backend(self) -> object:
        """Where it draws, which is all that a capture depends on."""
        raise NotImplementedError


class Formula:
    """Values in numbered slots: the arguments, then constants and the results of steps."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.values, self.is_open = list(arguments), True
        #: Each has the slot of its result, a function, the slots of its operands, and whether it is a guard.
        self._steps: list[tuple[int, Callable[..., Any], list[int], bool]] = []
        self._known: dict[Any, int] = {id(x): slot for slot, x in enumerate(arguments) if isinstance(x, Source)}

    def traced(self, slot: int) -> Any:
        """The value of a slot, traced."""
        kind: type = type(self.values[slot])
        return _class_for(kind)(self, slot)

    def _slot_of(self, item: Any) -> int:
        if issubclass(type(item), Traced) and item._formula is self:
            return item._slot  # type: ignore[no-any-return]
        item = pinned(item)
        key = (type(item), repr(item)) if isinstance(item, _NUMBERS) else id(item)
        if key not in self._known:
            self._known[key] = len(self.values)
            self.values.append(item)
        return self._known[key]

    def step(self, function: Callable[..., Any], *operands: Any, guards: bool = False, again: bool = False) -> int:
        """The slot of `function(*operands)`. It is called once for equal operands, unless it is wanted `again`."""
        slots = [self._slot_of(item) for item in operands]
        key = function, guards, *slots
        if again or key not in self._known:
            self.values.append(function(*[self.values[slot] for slot in slots]))
            self._known[key] = len(self.values) - 1
            self._steps.append((len(self.values) - 1, function, slots, guards))
        return self._known[key]

    def evaluate(self, arguments: Sequence[Any]) -> list[Any] | None:
        """All the values for other arguments; None if a step fails, a guard differs or a result has another type."""
        first = self.values
        values = [*arguments, *first[len(arguments) :]]
        try:
            for slot, function, operands, guards in self._steps:
                values[slot] = result = function(*[values[n] for n in operands])
                if type(result) is not type(first[slot]) or (guards and result != first[slot]):
                    return None
        except (ArithmeticError, ValueError):
            return None
        return values


def is_traced(item: Any) -> bool:
    """Whether `item` is a number of a capture that is under way."""
    return issubclass(type(item), Traced) and item._formula.is_open


def value_of(item: Any) -> Any:
    """`item`, or the present value of a traced number, which is not pinned to it."""
    return item._formula.values[item._slot] if issubclass(type(item), Traced) else item


def pinned(item: Any) -> Any:
    """`item`, or the value of a traced number, which all replays must then share."""
    if is_traced(item):
        item._formula.step(repr, item, guards=True)  # The text tells the two zeros apart, and NaN equals itself.
    return value_of(item)


def _formula_of(operands: Sequence[Any]) -> Formula | None:
    return next((item._formula for item in operands if is_traced(item)), None)


def derive(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, traced if an operand is. The function has no effects, and gives one number."""
    if (formula := _formula_of(operands)) is None:
        return function(*map(value_of, operands))
    return formula.traced(formula.step(function, *operands))


def decide(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, which all replays must share."""
    if (formula := _formula_of(operands)) is None:
        return function(*map(value_of, operands))
    return formula.values[formula.step(function, *operands, guards=True)]


def encoded(function: Callable[..., bytes], *operands: Any) -> bytes:
    """`derive` for a function that encodes a scalar."""
    if (formula := _formula_of(operands)) is None:
        return function(*map(value_of, operands))
    slot = formula.step(function, *operands)
    late = Late(formula.values[slot])
    late.formula, late.slot = formula, slot
    return late


class Traced:
    """A slot of a Formula. Each type of number has a subclass, which `isinstance` takes for that type.

    It does not derive from the type, since C code would then read the value unnoticed.
    """

    __slots__ = ("_formula", "_slot")

    def __init__(self, formula: Formula, slot: int) -> None:
        self._formula, self._slot = formula, slot

    def __getattr__(self, name: str) -> Any:
        found = getattr(value_of(self), name)
        if name == "item":
            return functools.partial(derive, type(value_of(self)).item, self)
        return found if name in _OF_THE_TYPE else getattr(pinned(self), name)

    def __bool__(self) -> bool:
        return decide(bool, self)  # type: ignore[no-any-return]

    def __round__(self, digits: int | None = None) -> Any:
        return derive(round, self, digits)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((pinned(self),), 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout > 1 or not all(isinstance(x, _NUMBERS) for x in operands):
            return getattr(ufunc, method)(*map(pinned, operands), **options)
        return derive(ufunc, *operands)


def _binary(function: Callable[..., Any], how: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Traced, other: Any, *more: Any) -> Any:
        operands = (other, self) if reflected else (self, other, *more)
        if isinstance(other, _NUMBERS):
            return how(function, *operands)
        if hasattr(other, "__array_namespace__") and not isinstance(other, np.ndarray):
            return NotImplemented
        return function(*map(pinned, operands))

    return method


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(pinned, operands))


def _deriving(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: derive(function, self)


@functools.lru_cache(maxsize=64)
def _class_for(kind: type) -> type[Traced]:
    methods: dict[str, Any] = {"__slots__": (), "__class__": kind}
    for name in _ARITHMETIC:
        function = pow if name == "pow" else getattr(operator, f"__{name}__")
        methods |= {f"__{name}__": _binary(function, derive), f"__r{name}__": _binary(function, derive, True)}
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        methods[f"__{name}__"] = _binary(getattr(operator, name), decide)
    for function in (operator.neg, operator.pos, abs, operator.invert, math.floor, math.ceil, math.trunc):
        methods[f"__{function.__name__}__"] = _deriving(function)
    for function in (int, float, complex, hash, str, repr, format, *[operator.index] * hasattr(kind, "__index__")):
        methods[f"__{function.__name__}__"] = _pinning(function)
    methods["__divmod__"] = lambda self, other: (self // other, self % other)
    methods["__rdivmod__"] = lambda self, other: (other // self, other % self)
    return type(kind.__name__, (Traced,), methods)
