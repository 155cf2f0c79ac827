"""Algorithms, and the plans that they build."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._core import dtypes
from .._core.device_errors import Checking
from .._core.dtypes import DType
from .._core.preferences import Preferences
from .._core.profiling import Candidate

#: Takes a stream's handle and the descriptor's operands (addresses and encoded scalars), followed by the address of
#: the workspace if the plan has one. Only a `Starter` can leave its launch to the queue.
Runner: TypeAlias = Callable[[int, Sequence[Any]], None]
#: A workspace, and each part of one that a library gets, starts at a multiple of this many bytes.
BOUNDARY = 256


class Descriptor(Protocol):
    """Hashable data that says all about a piece of work but its addresses."""

    def traffic(self) -> tuple[int, int]:
        """The fewest bytes that must be read and written."""

    def __hash__(self) -> int: ...


class Declined(Exception):
    """An algorithm cannot run a descriptor; the message says why."""


class Precision(NamedTuple):
    """How a plan computes."""

    #: The type of the arithmetic: a dtype's name, or "tf32".
    math: str
    #: The dtype of running sums; None where there are none.
    accumulator: DType | None
    #: Whether running the plan again on the same input gives the same bits.
    deterministic: bool
    #: Whether the bits are also the same under any other grouping, layout or launch geometry.
    bit_stable: bool

    @classmethod
    @functools.lru_cache(maxsize=256)
    def exact(cls, dtype: DType) -> Precision:
        """Of a plan that only moves or compares elements, and so has one right answer."""
        return cls(dtype.name, None, deterministic=True, bit_stable=True)

    @classmethod
    @functools.lru_cache(maxsize=256)
    def of_sums(cls, dtype: DType, *, deterministic: bool = True) -> Precision:
        """Of a plan that computes and adds in float32 or wider. It is `deterministic` if it adds in a fixed order."""
        wide = dtypes.compute_dtype(dtype)
        return cls(wide.name, wide, deterministic, bit_stable=dtypes.kind(dtype) in "biu")

    @classmethod
    @functools.lru_cache(maxsize=256)
    def of_products(cls, dtype: DType, *, tf32: bool = False, deterministic: bool = True) -> Precision:
        """Likewise, but its factors stay in `dtype`, or are rounded to TF32."""
        return cls.of_sums(dtype, deterministic=deterministic)._replace(math="tf32" if tf32 else dtype.name)


def is_tf32(dtype: DType, preferences: Preferences) -> bool:
    """Whether products of `dtype` may round their operands to TF32."""
    return preferences.tf32 and dtypes.real_part(dtype) is dtypes.float32


def is_bespoke_forced(name: str, preferences: Preferences) -> bool:
    """Whether the user has asked for our algorithm `name`, or for all of ours. It then runs where it is slow too."""
    return preferences.algorithm == name or preferences.backend == "bespoke"


def round_to_boundary(nbytes: int) -> int:
    """The room that a part of a workspace takes."""
    return nbytes + -nbytes % BOUNDARY


class Executable(NamedTuple):
    """A plan that is ready to launch."""

    run: Runner
    source: str | None = None


@dataclasses.dataclass(eq=False)
class Plan:
    """One algorithm's way to run one descriptor. Building it is cheap; `compile` is not."""

    sku: str
    precision: Precision
    prepare: Callable[[], Executable]
    workspace_size: int = 0
    #: May give a runner with the same results that needs no compiling, for as long as the plan is little used.
    fallback_runner: Callable[[], Runner | None] = lambda: None
    #: May give one that leaves the work in its device's batch, for a launch that nobody is waiting for.
    batched_runner: Callable[[], Runner | None] = lambda: None
    #: May give a way to run the same program, if it has one axis, for many arrays of any lengths at once.
    table: Callable[[], Table | None] = lambda: None
    #: The same algorithm's other plans for the descriptor, each with a sku of its own. The autotuner calls it once.
    variants: Callable[[], Iterable[Plan]] = tuple
    #: What was considered when this plan was chosen.
    candidates: tuple[Candidate, ...] = ()
    _executable: Executable | None = None

    @classmethod
    def of_runner(cls, sku: str, precision: Precision, run: Runner, workspace_size: int = 0) -> Plan:
        """A plan that has nothing to compile."""
        return cls(sku, precision, functools.partial(Executable, run), workspace_size)

    def checking(self, flags: Sequence[int]) -> Plan:
        """This plan, whose runners now note that they make the checks of the operands at the positions `flags`."""
        prepare, fallback_runner = self.prepare, self.fallback_runner

        if flags:
            self.prepare = lambda: Executable(Checking((made := prepare()).run, flags), made.source)
            self.fallback_runner = lambda: (run := fallback_runner()) and Checking(run, flags)
        return self

    @property
    def ready(self) -> bool:
        """Whether the executable has been prepared."""
        return self._executable is not None

    def compile(self) -> Executable:
        """The result of `prepare`. Call it first without the lock; threads may compile different plans at once."""
        self._executable = self._executable or self.prepare()
        return self._executable


@dataclasses.dataclass(eq=False)
class Table:
    """A plan for many *entries*. Its runner takes the operands of each and then its length, as an encoded int32."""

    plan: Plan
    #: The most entries of one launch.
    capacity: int
    #: An entry needs `block_bytes` of the workspace for each `span` of its elements, or part of one.
    span: int
    block_bytes: int
    #: How often it has been wanted before it was compiled.
    requests: int = 0


class Algorithm(NamedTuple):
    """A way to run an op's descriptors."""

    name: str
    #: Whose code does the work: "bespoke" for our kernels, "numpy" on the CPU, or a vendor's library.
    provider: str
    #: Builds a plan from (*the device's resources, *options, descriptor, preferences), or raises Declined.
    build: Callable[..., Plan]
    #: What it does and what it is used for, as the manual says it.
    summary: str
    options: tuple[object, ...] = ()
    #: Says why it would be a poor choice for (descriptor, preferences), or gives None.
    drawback: Callable[[Any, Preferences], str | None] = lambda descriptor, preferences: None

    @classmethod
    def on_cpu(cls, build: Callable[..., Plan]) -> Algorithm:
        """The one algorithm of a primitive on the CPU."""
        return cls("numpy", "numpy", build, "Everything on the CPU, one op at a time, with NumPy and SciPy's LAPACK.")

    def on(self, *resources: object) -> Algorithm:
        """This algorithm with a device's resources filled in, ready to `plan`."""
        return self._replace(build=functools.partial(self.build, *resources, *self.options))

    def is_forced(self, preferences: Preferences) -> bool:
        """Whether the user has asked for it, by its name or its provider's."""
        return self.name == preferences.algorithm or self.provider == preferences.backend

    def plan(self, descriptor: Descriptor, preferences: Preferences) -> Plan:
        """A new plan. Raises Declined if it cannot run `descriptor`, or is a poor choice and is not forced."""
        if not self.is_forced(preferences) and (reason := self.drawback(descriptor, preferences)):
            raise Declined(reason)
        return self.build(descriptor, preferences)
