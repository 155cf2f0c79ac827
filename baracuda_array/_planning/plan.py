"""Algorithms, the plans that they build, and the choice between them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._core import dtypes
from .._core.backend import Backend
from .._core.cache import bounded_put
from .._core.dtypes import DType
from .._core.preferences import Preferences
from .._core.profile_events import Candidate

#: Takes a stream's handle and the descriptor's operands (addresses and encoded scalars), followed by the address of
#: the workspace if the plan has one. Callers hold the graph's lock, so a runner may reuse an argument buffer.
Runner: TypeAlias = Callable[[int, Sequence[Any]], None]
#: A workspace, and each part of one that a library gets, starts at a multiple of this many bytes.
BOUNDARY = 256


class Descriptor(Protocol):
    """Hashable data that says all about a piece of work but its addresses."""

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""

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
    #: The same algorithm's other plans for the descriptor, each with a sku of its own. The autotuner calls it once.
    variants: Callable[[], Iterable[Plan]] = tuple
    #: What was considered when this plan was chosen.
    candidates: tuple[Candidate, ...] = ()
    _executable: Executable | None = None

    @property
    def ready(self) -> bool:
        """Whether the executable has been prepared."""
        return self._executable is not None

    def compile(self) -> Executable:
        """The result of `prepare`. Call it first without the lock; threads may compile different plans at once."""
        self._executable = self._executable or self.prepare()
        return self._executable


class Algorithm(NamedTuple):
    """A way to run a family of descriptors."""

    name: str
    #: Whose code does the work: "bespoke" for our kernels, or a library.
    provider: str
    #: Builds a plan from (descriptor, preferences), or raises Declined.
    build: Callable[[Any, Preferences], Plan]
    #: Says why it would be a poor choice for (descriptor, preferences), or gives None.
    drawback: Callable[[Any, Preferences], str | None] = lambda descriptor, preferences: None

    @classmethod
    def of(cls, name: str, provider: str, build: Callable[..., Plan], *resources: object) -> Algorithm:
        """An algorithm whose `build` gets a device's `resources` first."""
        return cls(name, provider, functools.partial(build, *resources))

    def unless(self, drawback: Callable[[Any, Preferences], str | None]) -> Algorithm:
        """This algorithm with a `drawback`."""
        return self._replace(drawback=drawback)

    def is_forced(self, preferences: Preferences) -> bool:
        """Whether the user has asked for it, by its name or its provider's."""
        return self.name == preferences.algorithm or self.provider == preferences.backend

    def plan(self, descriptor: Descriptor, preferences: Preferences) -> Plan:
        """A new plan. Raises Declined if it cannot run `descriptor`, or is a poor choice and is not forced."""
        if not self.is_forced(preferences) and (reason := self.drawback(descriptor, preferences)):
            raise Declined(reason)
        return self.build(descriptor, preferences)


@dataclasses.dataclass(slots=True)
class Counters:
    """How often a plan has been selected by hand or launched, and how many plans had to be built."""

    uses: int = 0
    misses: int = 0


counters = Counters()
plans: dict[tuple[Backend, Descriptor, Preferences], Plan] = {}


def select(backend: Backend, descriptor: Descriptor, preferences: Preferences) -> Plan:
    """The cached plan for `descriptor`."""
    key = (backend, descriptor, preferences)
    plan = plans.get(key)
    if plan is None:
        try:
            plan = bounded_put(plans, key, build(*key))
        except Declined as reason:
            raise ValueError(f"{descriptor.family}: no algorithm can run this on {backend.name}: {reason}") from None
        counters.misses += 1
    return plan


def build(backend: Backend, descriptor: Descriptor, preferences: Preferences) -> Plan:
    """A plan from the algorithms that the preferences allow: the fastest, or the first that does not decline."""
    candidates: list[Algorithm] = list(backend.algorithms[descriptor.family])
    # A forced choice applies to the families that have it.
    by_provider = [a for a in candidates if a.provider == preferences.backend] or candidates
    by_name = [a for a in candidates if a.name == preferences.algorithm] or candidates
    if allowed := [a for a in by_provider if a in by_name]:
        tuned: Plan | None = backend.tuned(allowed, descriptor, preferences)
        return tuned or first_plan(allowed, descriptor, preferences)
    raise Declined(f"{preferences.algorithm} is not of the backend {preferences.backend}")


def first_plan(algorithms: Iterable[Algorithm], descriptor: Descriptor, preferences: Preferences) -> Plan:
    """A new plan from the first of `algorithms` that does not decline."""
    declined: list[Candidate] = []
    for algorithm in algorithms:
        try:
            plan = algorithm.plan(descriptor, preferences)
            check_workspace(plan, preferences)
        except Declined as reason:
            declined.append(Candidate(algorithm.name, reason=str(reason)))
        else:
            plan.candidates = (Candidate(algorithm.name, plan.sku, workspace_size=plan.workspace_size), *declined)
            return plan
    raise Declined("; ".join(f"{candidate.algorithm} declines, as {candidate.reason}" for candidate in declined))


def check_workspace(plan: Plan, preferences: Preferences) -> None:
    """Raise Declined if a plan needs more scratch memory than the user allows."""
    limit = preferences.max_workspace_bytes
    if limit is not None and plan.workspace_size > limit:
        raise Declined(f"it needs {plan.workspace_size} bytes of workspace, and max_workspace_bytes is {limit}")
