"""Choosing among the algorithms for a compute-bound problem by timing them, once for each bucket of sizes."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from ..._core.backend import StreamImpl
from ..._core.cache import Cache
from ..._core.dtypes import DType
from ..._core.layout import layout_of
from ..._core.preferences import Preferences
from ..._core.profiling import Candidate
from ..._planning.operands import Tensor
from ..._planning.plan import Algorithm, Declined, Descriptor, Plan, round_to_boundary
from ..._planning.selection import check_workspace
from .fused.copier import clear
from .runtime import compiler, disk_cache
from .runtime.driver import Driver

#: A problem of fewer products takes about as long as its launch, whichever algorithm runs it.
FEWEST_PRODUCTS = 1 << 28
#: A candidate whose second run takes this many times the best time so far is not run again.
HOPELESS = 3
#: The others get this many rounds, each of about so many seconds and at most so many runs.
ROUNDS, ROUND_SECONDS, MOST_RUNS = 2, 1e-3, 10

_NO_ROOM = "there was not enough memory to time it"


@runtime_checkable
class Tunable(Descriptor, Protocol):
    """A descriptor whose plans can be timed on any data."""

    @property
    def dtype(self) -> DType:
        """Of all its operands."""

    @property
    def views(self) -> list[Tensor]:
        """What lies at each address that a plan gets."""

    @property
    def products_at_stake(self) -> int:
        """The multiplications that a choice by rule may do slowly."""

    def bucket(self) -> object:
        """What problems have in common that share a choice."""


def applies(problem: object, preferences: Preferences) -> bool:
    """Whether to choose by timing."""
    if preferences.deterministic or not isinstance(problem, Tunable):
        return False
    if preferences.autotune is None:
        return problem.products_at_stake >= FEWEST_PRODUCTS
    return preferences.autotune


class Autotuner:
    """Times plans on `stream`, in scratch memory, and keeps the times on disk."""

    def __init__(self, driver: Driver, stream: StreamImpl, versions: Callable[[bool], object]) -> None:
        self._driver, self._stream = driver, stream
        #: Gives the hardware and libraries that the times depend on, with or without cuDNN.
        self._versions = versions
        self._one_at_a_time = threading.Lock()

    def choose(self, algorithms: Sequence[Algorithm], problem: Tunable, preferences: Preferences) -> Plan | None:
        """The fastest plan; or None, for a choice by rule, if none could be timed or can run this problem."""
        path = self._path(algorithms, problem, preferences)
        with self._one_at_a_time:
            stored = _known.get(path) or _read(path)
            if stored:
                return _rebuild_fastest(_known.put(path, stored), algorithms, problem, preferences)
            try:
                best, candidates = self._race(algorithms, problem, preferences)
            except MemoryError:
                return None
            if best is not None:
                best.candidates = _known.put(path, candidates)
                # With more memory free, another process may find a faster one.
                if all(candidate.reason != _NO_ROOM for candidate in candidates):
                    disk_cache.write(path, json.dumps(candidates).encode())
            return best

    def _path(self, algorithms: Sequence[Algorithm], problem: Tunable, preferences: Preferences) -> Path:
        settings = [algorithm.name for algorithm in algorithms], preferences.tf32, preferences.max_workspace_bytes
        versions = self._versions(any(algorithm.provider == "cudnn" for algorithm in algorithms))
        key = repr((problem.bucket(), settings, versions, _code_digest(Path(inspect.getfile(type(problem))).parent)))
        return disk_cache.path_of(key, self._driver.compiler.identity).with_suffix(".times")

    def _race(
        self, algorithms: Sequence[Algorithm], problem: Tunable, preferences: Preferences
    ) -> tuple[Plan | None, tuple[Candidate, ...]]:
        buffers, addresses = [], []
        for shape, strides, alignment in problem.views:
            low, high = layout_of(self._stream.backend, problem.dtype, shape, strides).reach
            start = round_to_boundary(-low) + alignment
            buffers.append(self._stream.allocate(round_to_boundary(start + high)))
            # Whatever the memory held before could change the times, and a checker reports every read of it.
            clear(self._driver, self._stream.handle, buffers[-1].address, round_to_boundary(start + high))
            addresses.append(buffers[-1].address + start)
        best, least, candidates = None, math.inf, []
        for algorithm in algorithms:
            try:
                for plan in _plans(algorithm, problem, preferences):
                    candidate = Candidate(algorithm.name, plan.sku, workspace_size=plan.workspace_size)
                    try:
                        check_workspace(plan, preferences)
                        seconds = self._seconds(plan, addresses, least)
                    except (Declined, MemoryError) as error:
                        candidates.append(candidate._replace(reason=_reason(error)))
                        continue
                    candidates.append(candidate._replace(seconds=seconds))
                    if seconds < least:
                        best, least = plan, seconds
            except (Declined, MemoryError) as error:
                candidates.append(Candidate(algorithm.name, reason=_reason(error)))
        return best, tuple(sorted(candidates, key=lambda c: math.inf if c.seconds is None else c.seconds))

    def _seconds(self, plan: Plan, addresses: list[int], least: float) -> float:
        stream, run = self._stream, plan.compile().run
        workspace = [stream.allocate(plan.workspace_size)] if plan.workspace_size else []
        operands = addresses + [buffer.address for buffer in workspace]

        def repeat(runs: int) -> None:
            for _ in range(runs):
                run(stream.handle, operands)

        def time_runs(runs: int) -> float:
            # With a run already under way, the clock does not count the host's time to launch the first.
            repeat(1)
            return stream.timed(functools.partial(repeat, runs)).seconds() / runs

        once = time_runs(1)
        if once > HOPELESS * least:
            return once
        return min(time_runs(math.ceil(ROUND_SECONDS / max(once, ROUND_SECONDS / MOST_RUNS))) for _ in range(ROUNDS))


#: What this process has timed or read, which also serves where the disk cannot be written.
_known = Cache()
forget = _known.clear


def _plans(algorithm: Algorithm, problem: Tunable, preferences: Preferences) -> Iterator[Plan]:
    plan = algorithm.plan(problem, preferences)
    return itertools.chain([plan], plan.variants())


def _reason(error: Exception) -> str:
    return _NO_ROOM if isinstance(error, MemoryError) else str(error)


def _read(path: Path) -> tuple[Candidate, ...]:
    return tuple(Candidate(*fields) for fields in json.loads(disk_cache.read(path) or "[]"))


def _rebuild_fastest(
    candidates: tuple[Candidate, ...], algorithms: Sequence[Algorithm], problem: Tunable, preferences: Preferences
) -> Plan | None:
    """The plan of the fastest candidate. Another size of the bucket may lack that variant, or be declined."""
    by_name = {algorithm.name: algorithm for algorithm in algorithms}
    for candidate in (c for c in candidates if c.seconds is not None):
        with contextlib.suppress(Declined):
            plans = _plans(by_name[candidate.algorithm], problem, preferences)
            usual = next(plans)
            plan = usual if usual.sku == candidate.sku else next((p for p in plans if p.sku == candidate.sku), usual)
            check_workspace(plan, preferences)
            plan.candidates = candidates
            return plan
    return None


@functools.lru_cache
def _code_digest(family: Path) -> str:
    """Of the Python that shapes a family's kernels, and of the headers."""
    paths = sorted([*family.rglob("*.py"), *Path(__file__).parent.rglob("*.py")])
    return hashlib.sha256(b"".join([*map(Path.read_bytes, paths), *compiler.headers().values()])).hexdigest()
