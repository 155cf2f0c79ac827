"""See and steer the plans that run each op.

Every function selects a plan on first use and caches it, keyed on shape, dtype and layout. Nothing here is needed to
get that; this module is for looking at a choice, forcing one, and running a plan by hand.
"""

import contextlib as _contextlib
import typing as _typing
from collections import abc as _abc

from ._array.bind import bindings as _bindings
from ._array.plan_handle import Plan
from ._array.tracing import trace as _trace
from ._backends.cuda import autotune as _autotune
from ._backends.cuda.runtime import kernel as _kernel
from ._core import background as _background
from ._core import scope as _context
from ._core.arguments import as_bool as _flag
from ._core.arguments import as_choice as _as_choice
from ._core.arguments import as_integer as _as_integer
from ._core.profiling import Candidate
from ._planning import selection as _selection
from ._planning.op import all_algorithms as _all_algorithms
from ._planning.plan import Precision
from ._runtime import launch as _launch
from ._runtime import tables as _tables
from ._runtime.dispatch import counts as _counts
from ._runtime.templates import families as _families

__all__ = ["CacheInfo", "Candidate", "Plan", "Precision", "cache_info", "clear", "prefer", "select"]


def _choices() -> dict[str, list[str]]:
    found = _all_algorithms()
    return {
        "backend": sorted({a.provider for a in found} | {"composite"}),
        "algorithm": sorted({a.name for a in found}),
    }


class CacheInfo(_typing.NamedTuple):
    """Since the last `clear`: launches that found their plan cached, plans that were built, and plans now held."""

    hits: int
    misses: int
    size: int


def select(fn: _abc.Callable[..., _typing.Any], /, *args: _typing.Any, **kwargs: _typing.Any) -> Plan:
    """The plan that `fn(*args, **kwargs)` would run under the present preferences.

    Nothing is run or compiled, unless the autotuner times its candidates, which it does in scratch memory.
    `fn` is a function of this namespace, or any expression of them that makes one launch. Raises ValueError if it
    makes none or several. `nn.scatter_add` and `nn.index_add` give the plan of the launch that adds; running it also
    makes the copy that is added to and any sort, in memory from the pool. A call that draws random numbers moves its
    generator on, and each run of its plan draws afresh.

    >>> x = xp.ones((64, 8))
    >>> plan = xp.plans.select(xp.sum, x, axis=0)
    >>> plan.precision.accumulator, plan.run(x).shape
    (dtype('float64'), (8,))
    """
    return Plan(_trace(fn, args, kwargs))


@_contextlib.contextmanager
def prefer(
    *,
    backend: str | None = None,
    algorithm: str | None = None,
    deterministic: bool | None = None,
    tf32: bool | None = None,
    max_workspace_bytes: int | None = None,
    autotune: bool | None = None,
    fuse: bool | None = None,
    interpret: bool | None = None,
) -> _abc.Iterator[None]:
    """Set preferences for the ops that this thread records inside the block. None keeps the enclosing setting.

    - `backend`: "bespoke" (our kernels), "numpy", "composite", or a vendor's library such as "cublas". It applies to
      the ops that have such an algorithm on their device; if that cannot run one, the op raises ValueError with the
      reason.
    - `algorithm`: likewise for one algorithm, such as "tiled_map" or "radix_sort". The manual lists them.
    - `deterministic`: give the same bits however the ops come to be grouped. Reductions then do not fuse.
    - `tf32`: let float32 matrix products and convolutions round their operands to TF32.
    - `max_workspace_bytes`: the most scratch memory that a plan may use.
    - `autotune`: True times the candidates for every convolution and matrix product, once for each bucket of sizes, and
      keeps the fastest on disk. False chooses by rule. By default only large convolutions are timed.
    - `fuse`: False launches every op at its call.
    - `interpret`: False compiles a kernel for each small group at once. By default one is interpreted, with the same
      results, until it recurs, and is then compiled in the background.

    >>> with xp.plans.prefer(fuse=False), xp.profile() as p:
    ...     y = xp.ones(4) + 1
    >>> len(p.launches)
    2
    """
    changes: dict[str, _typing.Any] = {}
    for name, choice in (("backend", backend), ("algorithm", algorithm)):
        if choice is not None:
            changes[name] = _as_choice(choice, _choices()[name], name, "prefer")
    switches = {
        "deterministic": deterministic,
        "tf32": tf32,
        "autotune": autotune,
        "fuse": fuse,
        "interpret": interpret,
    }
    for name, switch in switches.items():
        if switch is not None:
            changes[name] = _flag(switch, name, "prefer")
    if max_workspace_bytes is not None:
        changes["max_workspace_bytes"] = _as_integer(max_workspace_bytes, "max_workspace_bytes", "prefer")
        if max_workspace_bytes < 0:
            raise ValueError(f"prefer: max_workspace_bytes cannot be negative, got {max_workspace_bytes}")
    _context.enter_scope(changes, preferences=changes)
    try:
        yield
    finally:
        _context.leave_scope(changes)


def cache_info() -> CacheInfo:
    """The `hits`, `misses` and `size` of the plan cache."""
    counters = _selection.counters
    uses = counters.uses + _counts.launches
    return CacheInfo(max(0, uses - counters.misses), counters.misses, len(_selection.plans.values()))


def clear() -> None:
    """Forget every plan and loaded kernel, and reset the counts. Kernels and tuned choices on disk stay."""
    _background.finish()
    for cache in (
        _bindings,
        _launch.schedules,
        _families,
        _tables.entries,
        _tables.forms,
        _selection.plans,
        _kernel.modules,
    ):
        cache.clear()
    _autotune.forget()
    _selection.counters.uses = _selection.counters.misses = _counts.launches = 0
