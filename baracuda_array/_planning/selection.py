"""Choosing a plan for an op's descriptor, and the cache of those choices."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from .._core.backend import Backend
from .._core.cache import Cache
from .._core.preferences import Preferences
from .._core.profiling import Candidate
from .op import Op
from .plan import Algorithm, Declined, Descriptor, Plan


@dataclasses.dataclass(slots=True)
class Counters:
    """How often a plan has been selected by hand, and how many plans had to be built."""

    uses: int = 0
    misses: int = 0


counters = Counters()
#: By op, device, descriptor and preferences.
plans = Cache()


@functools.lru_cache(maxsize=256)
def algorithms_on(op: Op, backend: Backend) -> Sequence[Algorithm]:
    """Those of an op that a device has."""
    return [a.on(*backend.resources) for a in op.algorithms if (a.provider == "numpy") == backend.runs_numpy]


def select(op: Op, backend: Backend, descriptor: Descriptor, preferences: Preferences) -> Plan:
    """The cached plan for `descriptor`."""
    key = (op, backend, descriptor, preferences)
    plan: Plan | None = plans.get(key)
    if plan is None:
        try:
            plan = plans.put(key, build(*key))
        except Declined as reason:
            raise ValueError(f"{op.name}: no algorithm can run this on {backend.name}: {reason}") from None
        counters.misses += 1
    return plan


def build(op: Op, backend: Backend, descriptor: Descriptor, preferences: Preferences) -> Plan:
    """A plan from the algorithms that the preferences allow: the fastest, or the first that does not decline."""
    candidates = algorithms_on(op, backend)
    # A forced choice applies to the ops that have it.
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
