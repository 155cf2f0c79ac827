"""Making, seeding and copying generators."""

from __future__ import annotations

import builtins
import contextlib
import copy
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.transfer import check_may_read, host_view
from .._backends.devices import DeviceLike, backend_of, cpu
from .._core.arguments import as_count
from .._core.scope import jitted_call, uncapturable
from .._core.traced import is_traced, value_of
from .._transforms.watching import once
from .continuous import ContinuousMixin
from .discrete import DiscreteMixin
from .draw import Draw, State
from .multivariate import MultivariateMixin
from .samplers import BITS
from .selection import SelectionMixin


def make_state(seed: Any, device: DeviceLike | None, caller: str) -> State:
    """The state for a user's seed."""
    backend = None if device is None else backend_of(device, caller)
    fixed, numbers = seed is not None, list(seed) if isinstance(seed, list | tuple) else [seed]
    if not any(map(is_traced, numbers)):
        numbers = []
    seed = list(map(value_of, numbers)) if numbers and not is_traced(seed) else value_of(seed)
    if seed is None and jitted_call() is not None:
        raise uncapturable("makes a generator with no seed", "make it outside the function")
    if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        source = np.random.Generator(seed) if isinstance(seed, np.random.BitGenerator) else seed
        seed, fixed = int.from_bytes(source.bytes(16), "little"), False
    elif isinstance(seed, Array | np.ndarray):
        seed = np.asarray(seed).tolist()
    try:
        seeds = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
        return State(seeds, backend, fixed=fixed, numbers=numbers)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{caller}: seed must be None, a SeedSequence, or one or more integers of at least 0, got {seed!r}"
        ) from None


class Generator(ContinuousMixin, DiscreteMixin, MultivariateMixin, SelectionMixin):
    """Random arrays, with the methods of `numpy.random.Generator`. The arguments are those of `default_rng`.

    A seed gives the same bits on every device, though not NumPy's. Parameters broadcast with each other, and to `size`
    if it is given; a single draw is a 0-d array. An invalid parameter raises ValueError, except that one in an array
    of ours gives NaN in a continuous distribution. Threads can share a generator, and a copy or pickle of one
    continues from the same place.
    """

    __module__ = "baracuda_array.random"

    def __init__(self, seed: Any = None, *, device: DeviceLike | None = None) -> None:
        self._state = make_state(seed, device, "Generator")

    def __repr__(self) -> str:
        backend = self._state.backend
        return f"Generator(Philox4x32{'' if backend is None else f', device={backend.name!r}'})"

    def __getstate__(self) -> dict[str, Any]:
        state = self._state
        if not state.is_inside_jit():
            raise uncapturable("copies a generator")
        with state.lock:
            seeds, position = copy.deepcopy(state.pinned_seeds()), value_of(state.position)
        return {"seeds": seeds, "position": position, "device": state.backend and state.backend.name}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._state = State(saved["seeds"], None, fixed=True)
        self._state.position = saved["position"]
        # On a machine without that device, the default one gives the same numbers.
        with contextlib.suppress(RuntimeError, ValueError):
            self._state.backend = saved["device"] and backend_of(saved["device"], "Generator")

    def spawn(self, n_children: int) -> list[Generator]:
        """New generators for the same device, independent of this one and of all its other children."""
        count, state = as_count(n_children, "n_children", "spawn"), self._state
        if not state.is_inside_jit():
            raise uncapturable("spawns generators")
        with state.lock:
            children = once("spawn", lambda: state.pinned_seeds().spawn(count))
        device = None if state.backend is None else state.backend.name
        spawned = [type(self)(seeds, device=device) for seeds in children]
        for child in spawned:
            child._state.seeded_in = state.seeded_in
        return spawned

    def bytes(self, length: int) -> builtins.bytes:
        """`length` random bytes, made on the host. They are not fit for cryptography."""
        draw, count = Draw(self, "bytes", None), as_count(length, "length", "bytes")
        check_may_read()
        draw.home = cpu.default_context
        return host_view(draw.sample(BITS, shape=(-(-count // 8),))).astype("<u8").tobytes()[:count]


def default_rng(seed: Any = None, *, device: DeviceLike | None = None) -> Generator:
    """A Generator, which draws on `device` or else the default device, unless an argument of the draw is an array.

    `seed` is an integer of any size, a sequence of them, a `numpy.random.SeedSequence`, or None for fresh entropy. A
    Generator is returned as it is, and one of NumPy's gives 128 of its bits as the seed.

    >>> rng = xp.random.default_rng(7)
    >>> round(float(xp.mean(rng.random(10_000) ** 2)), 1)
    0.3
    """
    if not isinstance(seed, Generator):
        generator = Generator.__new__(Generator)
        generator._state = make_state(seed, device, "default_rng")
        return generator
    if device is not None and backend_of(device, "default_rng") is not seed._state.backend:
        raise ValueError(f"default_rng: {seed!r} cannot be moved to {device}; pass a seed, or leave out device")
    return seed
