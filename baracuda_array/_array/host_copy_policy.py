"""The setting that makes a warning or an error of a copy to the host that another library asks for."""

import contextlib
import os
import warnings
from typing import Literal

from .._core import profiling
from .array import Array
from .tape import check_no_grad, requires_grad


class HostCopyWarning(RuntimeWarning):
    """Another library copied a GPU array to the host, under `on_host_copy("warn")`."""

    __module__ = "baracuda_array"


class HostCopyError(RuntimeError):
    """Another library asked for a host copy of a GPU array, under `on_host_copy("error")`."""

    __module__ = "baracuda_array"


def _check_action(action: str, caller: str) -> str:
    if action not in ("allow", "warn", "error"):
        raise ValueError(f"{caller}: the action must be 'allow', 'warn' or 'error', got {action!r}")
    return action


_action = _check_action(os.environ.get("BARACUDA_HOST_COPIES") or "allow", "BARACUDA_HOST_COPIES")


class _Restorer(contextlib.AbstractContextManager[None]):
    def __init__(self, previous: str) -> None:
        self._previous = previous

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        global _action
        _action = self._previous


def on_host_copy(action: Literal["allow", "warn", "error"], /) -> contextlib.AbstractContextManager[None]:
    """Choose, for all threads, what happens when a GPU array is copied to the host implicitly.

    That is `np.asarray(x)`, DLPack to the CPU, and storing a result in a NumPy array. Explicit reads stay silent:
    `float(x)`, `bool(x)`, `item`, `tolist`, printing, `to_device`, `asnumpy` and pickling. The setting lasts until
    it is changed or, in a `with` statement, to the end of the block. BARACUDA_HOST_COPIES gives its first value.

    >>> with xp.on_host_copy("error"):
    ...     xp.arange(3).tolist()
    [0, 1, 2]
    """
    global _action
    previous, _action = _action, _check_action(action, "on_host_copy")
    return _Restorer(previous)


def check_host_copy(x: Array) -> None:
    """Warn or raise, if the user wants that or a gradient would be lost, before an implicit copy of `x` to the host."""
    if requires_grad(x):
        check_no_grad(x, "{} in {}".format(*profiling.request()))
    if _action == "allow" or x._layout.backend.host_memory or not x.size:
        return
    how, caller, depth = profiling.request()
    message = (
        f"{how}: {caller} copies a {x.dtype} array of shape {x.shape} from {x.device} to the host; "
        "use asnumpy where that is meant"
    )
    if _action == "error":
        raise HostCopyError(message)
    warnings.warn(message, HostCopyWarning, stacklevel=depth)
