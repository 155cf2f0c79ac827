"""NVTX ranges, which name our launches in NVIDIA's profilers. When they are off, nothing is wrapped."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
DOMAIN = "baracuda_array"
#: A range names at most this many different ops.
_MOST_NAMES = 8


def _wanted() -> bool:
    choice = os.environ.get("BARACUDA_NVTX", "")
    if choice not in ("", "0", "1"):
        raise ValueError(f"BARACUDA_NVTX must be 0 or 1, got {choice!r}")
    # A profiler that collects ranges says so in this variable.
    if choice == "0" or not (choice or os.environ.get("NVTX_INJECTION64_PATH")):
        return False
    installed = importlib.util.find_spec("nvtx") is not None
    if choice and not installed:
        raise ImportError("BARACUDA_NVTX=1 needs the package nvtx, which the extra cuda13 installs")
    return installed


enabled = _wanted()


def with_range(function: _Function, ops: Sequence[str], sku: str) -> _Function:
    """`function`, inside a range such as "multiply add sum [reduce.rows]" if ranges are on."""
    if not enabled:
        return function
    import nvtx

    names = list(dict.fromkeys(ops))
    shown = names if len(names) <= _MOST_NAMES else ["...", *names[-_MOST_NAMES:]]
    wrapped: _Function = nvtx.annotate(f"{' '.join(shown)} [{sku}]", domain=DOMAIN)(function)
    return wrapped
