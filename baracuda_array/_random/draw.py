"""A generator's state, and one call of its methods: checking the arguments, and recording the samplers."""

from __future__ import annotations

import functools
import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._array.array import Array, as_mutable, operand
from .._array.assign import assign, check_writable
from .._array.batching import Batcher, draw_indices, drawing
from .._array.record import batcher_of, cast, context_of, defer, new_empty
from .._array.tracing import RandomKey
from .._array.transfer import from_host, host_array
from .._backends.devices import default_backend
from .._core import dtypes
from .._core.arguments import as_shape
from .._core.backend import Backend
from .._core.dtypes import DType, DTypeLike, float64, int64, uint64
from .._core.layout import Axes, Layout, Shape, broadcast_shapes, broadcasts_to, layout_of
from .._core.scope import jitted_call, open_capture, resolve_context
from .._core.spec import Kind, Spec, make_spec
from .._core.traced import Source, derive, encoded, pinned, value_of
from .._runtime.value import lazy_value
from .._standard import utility
from .._standard.data_types import finfo
from .._standard.searching import where
from .._transforms.watching import once
from .samplers import Sampler

#: A checked parameter: a Python number, a NumPy array or an Array. Host data moves to the device when it is used.
Parameter: TypeAlias = Any
Size: TypeAlias = Axes | None

#: Each call moves a generator this many positions on, and its samplers take them in turn.
POSITIONS_PER_CALL = 256
#: The counter has 48 bits for the number of a block.
MOST_ELEMENTS = 1 << 48
INT64_MAX = 2**63 - 1


class Constraint(NamedTuple):
    """What a parameter must be, and the test for a value that is not. As in NumPy, some let NaN through."""

    description: str
    is_violated: Callable[[Any], Any]


POSITIVE = Constraint("positive", lambda x: x <= 0)
NOT_NEGATIVE = Constraint("at least 0", lambda x: x < 0)
PROBABILITY = Constraint("from 0 to 1", lambda x: (x < 0) | (x > 1) | (x != x))


class State:
    """Where a generator is in its stream, and where it draws."""

    def __init__(
        self, seeds: np.random.SeedSequence, backend: Backend | None, *, fixed: bool, numbers: Sequence[Any] = ()
    ) -> None:
        """`numbers` are those of the seed, if one is traced."""
        self.seeds, self.backend, self.lock = seeds, backend, threading.Lock()
        key, self.position = seeds.generate_state(2, np.uint64).tolist()
        self.key: bytes = RandomKey(_encode(key))
        self._numbers = numbers
        if numbers:
            start = derive(_start_of, *numbers)
            self.key, self.position = encoded(operator.getitem, start, 0), derive(operator.getitem, start, 1)
        #: The calls of `vmap` in which it got a `fixed` seed. As in a loop, their examples all draw the same numbers.
        self.seeded_in = [batcher.draws for batcher in drawing()] if fixed else []
        #: The call under `jit` that made it, whose replays all draw the same numbers from it.
        self.jitted = weakref.ref(jitted) if (jitted := jitted_call()) else None

    def pinned_seeds(self) -> np.random.SeedSequence:
        """Its seeds, which all replays must then share."""
        for number in self._numbers:
            pinned(number)
        return self.seeds

    def is_inside_jit(self) -> bool:
        """Whether no call under `jit` is open, other than one that made it."""
        return jitted_call() in (None, self.jitted and self.jitted())

    def advance(self) -> tuple[bytes, int, int]:
        """The encoded key, the first of the positions that one call takes, and how many `drawing` calls share them."""
        shared = sum(batcher.draws in self.seeded_in for batcher in drawing()) if self.seeded_in else 0
        with self.lock:
            position = self.position
            self.position = (position + POSITIONS_PER_CALL) % 2**64
        return self.key, position, shared


class GeneratorBase(Source):
    """The base of the classes that each hold one family of Generator's methods."""

    _state: State

    @property
    def _backend(self) -> Backend | None:
        return self._state.backend


_encode = dtypes.QUICK_ENCODERS[uint64]


def _start_of(*seed: int) -> tuple[bytes, int]:
    key, position = np.random.SeedSequence(seed).generate_state(2, np.uint64).tolist()
    return _encode(key), position


def _advance(generator: GeneratorBase) -> tuple[bytes, int, int]:
    """`State.advance`, which each replay of a capture does again."""
    state, capture = generator._state, open_capture()
    if capture is None or state.is_inside_jit():
        return state.advance()
    drawn = capture.draws.traced(capture.draws.step(_next_of, generator, again=True))
    return encoded(operator.getitem, drawn, 0), derive(operator.getitem, drawn, 1), value_of(drawn)[2]


def _next_of(generator: GeneratorBase) -> tuple[bytes, int, int]:
    return generator._state.advance()


@functools.lru_cache(maxsize=1024)
def _make_specs(sampler: Sampler, backend: Backend, shape: Shape, *parameters: Layout | None) -> tuple[Spec, Spec]:
    index, result = layout_of(backend, int64, shape), layout_of(backend, sampler.dtype, shape)
    views = (index, None, None, *(layout and layout.broadcast(shape) for layout in parameters))
    types = (int64, uint64, uint64, *sampler.parameters)
    return make_spec(Kind.IOTA, None, index, (), ()), make_spec(Kind.MAP, sampler.op, result, views, types)


class Draw:
    """One call. Give it every parameter to check before the first `sample`, so that an error leaves the state alone."""

    __slots__ = ("_generator", "_invalid", "_next", "_out", "_sized", "caller", "dtype", "home", "shape", "work")

    def __init__(self, generator: GeneratorBase, caller: str, size: Size, *arguments: Any) -> None:
        """The first array among `arguments` decides the device and the stream."""
        self._generator, self.caller, self._sized = generator, caller, size is not None
        self.shape: Shape = () if size is None else as_shape(size, caller)
        #: The dtype of a continuous result, and that in which parameters are given and results computed.
        self.dtype: DType | None = None
        self.work = float64
        self._invalid: Array | None = None
        self._out: Array | None = None
        self._next: tuple[bytes, int, int] | None = None
        home = None
        for item in arguments:
            if isinstance(item, Array):
                home = home or context_of(item)
                if item._layout.backend is not home.stream.backend:
                    raise ValueError(
                        f"{caller}: the arrays are on {home.stream.backend.name} and {item.device}; "
                        "move one of them with to_device"
                    )
        self.home = home or (generator._state.backend or default_backend()).default_context

    def with_dtype(self, dtype: DTypeLike | None, out: Array | None = None, *, single: bool = False) -> Draw:
        """Make this a draw of floats. With `single` a narrow dtype computes in float32, and otherwise in float64."""
        self.dtype = result = float64 if dtype is None else dtypes.as_dtype(dtype, self.caller)
        if result not in dtypes.FLOATS:
            raise TypeError(f"{self.caller}: dtype must be float16, bfloat16, float32 or float64, got {result}")
        if single:
            self.work = dtypes.compute_dtype(result)
        if out is not None:
            check_out(out, result, self.shape if self._sized else None, self.caller)
            self._out, self.shape, self._sized = out, out.shape, True
        return self

    # Parameters

    def as_numbers(self, value: Any, name: str) -> Parameter:
        """A real argument as a Python number, a NumPy array or an Array."""
        if value.__class__ in (float, int):
            return value
        if not isinstance(value, Array):
            value = host_array(value, None, f"{self.caller}: {name}")
        if dtypes.kind(value.dtype) == "c":
            raise TypeError(f"{self.caller}: {name} must be real, got {value.dtype}")
        return value if value.ndim or isinstance(value, Array) else value.item()

    def broadcast_with(self, shape: Shape, name: str) -> None:
        """Broadcast the result with a parameter."""
        if not self._sized:
            self.shape = broadcast_shapes([self.shape, shape], self.caller)
        elif not broadcasts_to(shape, self.shape):
            raise ValueError(f"{self.caller}: {name} of shape {shape} cannot be broadcast to the size {self.shape}")

    def as_real(self, value: Any, name: str, rule: Constraint | None = None, *, broadcast: bool = True) -> Parameter:
        """A parameter in the working dtype."""
        value = self.as_numbers(value, name)
        if rule is not None and (broken := rule.is_violated(self._widen(value))) is not False:
            self.refuse(broken, f"{name} must be {rule.description}", value)
        if isinstance(value, int | float):
            return float(value)
        if broadcast:
            self.broadcast_with(value.shape, name)
        return cast(value, self.work) if isinstance(value, Array) else host_array(value, self.work, self.caller)

    @staticmethod
    def _widen(value: Parameter) -> Parameter:
        """A bound need not fit in the dtype of the array that is compared with it."""
        if isinstance(value, Array):
            return cast(value, float64)
        return value.astype(float64) if isinstance(value, np.ndarray) else value

    def as_count(self, value: Any, name: str, most: int = INT64_MAX, *, broadcast: bool = True) -> Parameter:
        """An integer parameter, as int64. As in NumPy, a single float is truncated and an array of them refused."""
        value = self.as_numbers(value, name)
        scalar = isinstance(value, int | float)
        if not scalar and dtypes.kind(value.dtype) == "f" and value.size:
            raise TypeError(f"{self.caller}: {name} must hold integers, got {value.dtype}; convert with astype")
        self.refuse((value < 0) | (value > most) | (value != value), f"{name} must be from 0 to {most}", value)
        if scalar:
            return int(value)
        if broadcast:
            self.broadcast_with(value.shape, name)
        return cast(value, int64) if isinstance(value, Array) else value.astype(int64)

    def refuse(self, broken: Any, problem: str, *values: Parameter, error: type[Exception] = ValueError) -> None:
        """Raise if `broken` is true anywhere. For a continuous draw, an Array instead makes those results NaN."""
        if isinstance(broken, Array) and self.dtype is not None:
            self._invalid = broken if self._invalid is None else self._invalid | broken
        elif broken is not False and utility.any_true(broken):
            if batcher_of((broken, *values)) is not None:
                raise error(f"{self.caller}: {problem}")
            host = np.asarray(broken)
            shown = " and ".join(str(np.broadcast_to(np.asarray(value), host.shape)[host][0]) for value in values)
            raise error(f"{self.caller}: {problem}{', got ' if values else ''}{shown}")

    def as_array(self, value: Parameter) -> Array:
        """A parameter as an Array, so that arithmetic on it neither warns nor raises."""
        if isinstance(value, Array):
            return value
        host = np.asarray(value, self.work if isinstance(value, float) else None)
        return from_host(host, self.home.stream.backend, self.home)

    # Results

    def sample(self, sampler: Sampler, *parameters: Parameter, shape: Shape | None = None) -> Array:
        """Record a sampler at the call's next position."""
        home = self.home
        key: list[Any] = [sampler, home.stream.backend, self.shape if shape is None else shape]
        operands: list[Any] = []
        for n, item in enumerate(parameters):
            if isinstance(item, int | float):
                key.append(None)
                operands.append((dtypes.encode(item, sampler.parameters[n], self.caller), None))
            else:
                item = self.as_array(item)
                key.append(item._layout)
                operands.append(operand(item))
        iota, spec = _make_specs(*key)
        if spec.layout.size > MOST_ELEMENTS:
            raise ValueError(f"{self.caller}: one call draws at most 2**48 numbers, got shape {spec.layout.shape}")
        key_bytes, position, batchers = self.stream()
        if not spec.layout.size:
            return new_empty(spec.layout, home)
        if batchers:
            index = operand(draw_indices(iota.layout, home, batchers))[0]
        else:
            index = lazy_value(iota, (), resolve_context(home))
        return defer(spec, ((index, 0), (key_bytes, None), (position, None), *operands), home)

    def stream(self) -> tuple[bytes, bytes, list[Batcher]]:
        """The encoded key, the call's next position, and the calls of `vmap` whose examples draw their own numbers."""
        key, position, shared = self._next or once(self.caller, functools.partial(_advance, self._generator))
        self._next = key, (position + 1) % 2**64, shared
        return key, dtypes.encode(position, uint64, self.caller), drawing()[shared:]

    def variates(self, samplers: dict[DType, Sampler]) -> Array:
        """Record a sampler without parameters, in the working dtype."""
        return self.sample(samplers[self.work])

    def wrap_result(self, result: Array) -> Array:
        """A result, which with `size=()` is a 0-d array and no scalar."""
        return as_mutable(result) if self._sized else result

    def finish(self, result: Array) -> Array:
        """A continuous result as the caller asked for it."""
        assert self.dtype is not None
        if self._invalid is not None:
            result = where(self._invalid, np.nan, result)
        result = cast(result, self.dtype)
        if self._out is None:
            return self.wrap_result(result)
        assign(self._out, result, self.caller)
        return self._out


def check_out(out: Any, dtype: DType, shape: Shape | None, caller: str) -> None:
    """Raise unless `out` can take a result as it is."""
    if not isinstance(out, Array):
        raise TypeError(f"{caller}: out must be an array of baracuda_array, got {type(out).__name__}")
    if out.dtype is not dtype:
        raise TypeError(f"{caller}: out must have the result's dtype, {dtype}, got {out.dtype}")
    if shape is not None and out.shape != shape:
        raise ValueError(f"{caller}: out must have the result's shape, {shape}, got {out.shape}")
    check_writable(out, caller)


def shape_of(value: Parameter) -> Shape:
    """The shape of a parameter."""
    return getattr(value, "shape", ())


def epsilon_of(probabilities: Parameter) -> float:
    """The relative spacing of the dtype in which probabilities were given."""
    return float(finfo(probabilities.dtype if probabilities.dtype in dtypes.FLOATS else float64).eps)
