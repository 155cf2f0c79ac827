"""Integers that record what is done with them, so that work planned for some sizes can be adapted to others.

Arithmetic on a Symbol adds an instruction to its trace. A comparison adds a guard, which holds for all the sizes at
which the code would have gone the same way. Any other use pins the symbol, with a guard that it has just this value.
Floats are not traced, and so may only steer heuristics.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from typing import Any


class Do(enum.IntEnum):
    """An instruction on two registers. Those up to DIFFERENT are guards, and the rest have a result."""

    EQUAL = 0
    LESS = 1
    AT_MOST = 2
    DIFFERENT = 3
    ADD = 4
    SUBTRACT = 5
    MULTIPLY = 6
    DIVIDE = 7
    REMAINDER = 8
    SHIFT = 9
    BIT_LENGTH = 10


class Trace:
    """Straight-line code over registers, the first of which are its inputs."""

    def __init__(self, inputs: list[int]) -> None:
        #: What each register held when it was traced.
        self.registers = list(inputs)
        #: The register of each instruction's result, in order.
        self.code: dict[tuple[Do, int, int], int] = {}
        #: (sequence, index, register) for each place that is to get a result.
        self.outputs: list[tuple[Any, int, int]] = []
        self.closed = False
        self._constants: dict[int, int] = {}
        #: The tightest guards against constants: by register, its least value and its greatest.
        self._least: dict[int, int] = {}
        self._greatest: dict[int, int] = {}

    def _register(self, item: Symbol | int) -> int:
        if isinstance(item, Symbol):
            return item.register
        if item not in self._constants:
            self._constants[item] = len(self.registers)
            self.registers.append(int(item))
        return self._constants[item]

    def add(self, do: Do, a: Symbol | int, b: Symbol | int, result: int = 0) -> Symbol:
        """Append an instruction, unless it is there already."""
        if self.closed or any(isinstance(item, Symbol) and item.trace is not self for item in (a, b)):
            raise RuntimeError("a traced size is used after its plan was built; pass it through symbols.store")
        key = do, self._register(a), self._register(b)
        if key not in self.code:
            self.code[key] = len(self.registers)
            self.registers.append(result)
        return Symbol(self, self.code[key])

    def guard(self, do: Do, a: Symbol | int, b: Symbol | int) -> None:
        """Append a guard that holds. Of those that bound a symbol on one side, the tightest takes the first's place."""
        if do is Do.DIFFERENT and any(isinstance(n, int) and 0 <= n <= 1 for n in (a, b)):
            do, (a, b) = Do.LESS, sorted((a, b), key=value_of)
        if do in (Do.EQUAL, Do.DIFFERENT) or isinstance(a, Symbol) == isinstance(b, Symbol):
            self.add(do, a, b)
        elif isinstance(a, Symbol):
            bound = value_of(b) - (do is Do.LESS)
            self._greatest[a.register] = min(bound, self._greatest.get(a.register, bound))
            self.add(Do.AT_MOST, a, a)
        elif isinstance(b, Symbol):
            bound = value_of(a) + (do is Do.LESS)
            self._least[b.register] = max(bound, self._least.get(b.register, bound))
            self.add(Do.AT_MOST, b, b)

    def needed(self) -> list[int]:
        """(instruction, result, operand, operand) of the guards and of all that they and the outputs depend on."""
        wanted = {register for _, _, register in self.outputs}
        kept: list[int] = []
        for (do, a, b), result in reversed(self.code.items()):
            if do is Do.AT_MOST and a == b:
                bounds = [(self._register(self._least[a]), a)] if a in self._least else []
                bounds += [(a, self._register(self._greatest[a]))] if a in self._greatest else []
                for low, high in bounds:
                    wanted.add(a)
                    kept += (high, low, result, do)
            elif (do <= Do.DIFFERENT and a != b) or result in wanted:
                wanted.update((a, b))
                kept += (b, a, result, do)
        return kept[::-1]


def value_of(item: Any) -> Any:
    """What a symbol is at the traced sizes, with no guard; anything else as it is."""
    return item.trace.registers[item.register] if isinstance(item, Symbol) else item


def store(target: Any, index: int, item: Any) -> None:
    """`target[index] = item`. For a symbol that is done again at other sizes."""
    target[index] = value_of(item)
    if isinstance(item, Symbol):
        item.trace.outputs.append((target, index, item.register))


def stored_list(*items: Any) -> list[int]:
    """A list into which `items` have been stored."""
    target = [0] * len(items)
    for index, item in enumerate(items):
        store(target, index, item)
    return target


_Method = Callable[["Symbol", Any], Any]


def _both_ways(combine: Callable[[Trace, Any, Any], Any]) -> tuple[_Method, _Method]:
    """An operator and its reflection."""

    def operator_for(step: int) -> _Method:
        return lambda x, y: combine(x.trace, *(x, y)[::step]) if isinstance(y, Symbol | int | float) else NotImplemented

    return operator_for(1), operator_for(-1)


def _arithmetic(do: Do, function: Callable[[Any, Any], Any], neutral: int | None) -> tuple[_Method, _Method]:
    def combine(trace: Trace, a: Any, b: Any) -> Any:
        result = function(value_of(a), value_of(b))
        if type(result) is float or (do is Do.MULTIPLY and any(isinstance(n, int) and not n for n in (a, b))):
            return result
        if do in (Do.ADD, Do.MULTIPLY) and isinstance(a, int):
            a, b = b, a
        return a if isinstance(b, int) and b == neutral else trace.add(do, a, b, result)

    return _both_ways(combine)


def _comparison(test: Callable[[Any, Any], bool], holds: Do, fails: Do) -> tuple[_Method, _Method]:
    def combine(trace: Trace, a: Any, b: Any) -> bool:
        outcome = test(value_of(a), value_of(b))
        if not (isinstance(a, float) or isinstance(b, float)):
            trace.guard(*((holds, a, b) if outcome else (fails, b, a)))
        return outcome

    return _both_ways(combine)


def _pinning(function: Callable[[int, int], Any]) -> tuple[_Method, _Method]:
    return _both_ways(lambda _, a, b: function(*(int(n) if isinstance(n, Symbol) else n for n in (a, b))))


class Symbol:
    """An integer in a register of a trace. It is no `int`, so code in C has to ask for its value, which pins it."""

    __slots__ = ("register", "trace")

    def __init__(self, trace: Trace, register: int) -> None:
        self.trace, self.register = trace, register

    __add__, __radd__ = _arithmetic(Do.ADD, operator.add, 0)
    __sub__, __rsub__ = _arithmetic(Do.SUBTRACT, operator.sub, 0)
    __mul__, __rmul__ = _arithmetic(Do.MULTIPLY, operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic(Do.DIVIDE, operator.floordiv, 1)
    __mod__, __rmod__ = _arithmetic(Do.REMAINDER, operator.mod, None)
    __lshift__, __rlshift__ = _arithmetic(Do.SHIFT, operator.lshift, 0)
    __truediv__, __rtruediv__ = _both_ways(lambda _, a, b: value_of(a) / value_of(b))
    __lt__, __gt__ = _comparison(operator.lt, Do.LESS, Do.AT_MOST)
    __le__, __ge__ = _comparison(operator.le, Do.AT_MOST, Do.LESS)
    __eq__ = _comparison(operator.eq, Do.EQUAL, Do.DIFFERENT)[0]
    __pow__, __rpow__ = _pinning(operator.pow)
    __rshift__, __rrshift__ = _pinning(operator.rshift)
    __and__, __rand__ = _pinning(operator.and_)
    __or__, __ror__ = _pinning(operator.or_)
    __divmod__, __rdivmod__ = _both_ways(lambda _, a, b: (a // b, a % b))

    def __hash__(self) -> int:
        # A table that finds an entry has compared it. One that finds none only repeats some work.
        return hash(value_of(self))

    def __index__(self) -> int:
        value: int = value_of(self)
        self.trace.add(Do.EQUAL, self, value)
        return value

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __format__(self, form: str) -> str:
        return format(int(self), form)

    def __repr__(self) -> str:
        return repr(int(self))

    def bit_length(self) -> Symbol:
        """As for an `int`."""
        return self.trace.add(Do.BIT_LENGTH, abs(self), 0, value_of(self).bit_length())
