"""Arrays from raw bytes and iterators, and to text files. NumPy does the work on the host."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.transfer import screen_host_data, to_host
from .._backends.devices import DeviceLike
from .._core.dtypes import HostArray
from .._standard.conversion import asarray
from .aliases import asnumpy

__all__ = ["frombuffer", "fromfile", "fromiter", "savetxt"]


def _make_reader(name: str) -> Callable[..., Array]:
    def function(*args: Any, device: DeviceLike | None = None, **kwargs: Any) -> Array:
        return asarray(getattr(np, name)(*args, **kwargs), device=device)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"What `numpy.{name}` gives for these arguments, on `device`."
    return function


frombuffer, fromfile, fromiter = _make_reader("frombuffer"), _make_reader("fromfile"), _make_reader("fromiter")


def to_host_data(data: Any, caller: str) -> HostArray:
    """What is to be saved, as a NumPy array."""
    if isinstance(data, Array):
        return to_host(data)
    return np.asarray(data) if screen_host_data(data, caller) is None else asnumpy(data)


@contextlib.contextmanager
def atomic_write(path: str) -> Iterator[str]:
    """A path to write to, whose file takes the place of that at `path` only if the block ends without an error."""
    target, exists = os.path.realpath(path), os.path.exists(path)
    if exists and not os.path.isfile(path):
        yield path  # A pipe or a device has no contents to lose, and must stay what it is.
        return
    if exists:
        open(path, "r+b").close()  # A rename would get round the file's permissions.
    try:
        folder = tempfile.TemporaryDirectory(prefix=".saving-", dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.path.dirname(target)) from None
    with folder:
        # The name is kept, since NumPy chooses a compression by it.
        draft = os.path.join(folder.name, os.path.basename(path))
        yield draft
        if exists:
            shutil.copymode(target, draft)
        os.replace(draft, target)


def savetxt(fname: Any, X: Any, *args: Any, **kwargs: Any) -> None:
    """`numpy.savetxt` of an array on any device. If it fails, a file that was at the path is left as it was."""
    host = to_host_data(X, "savetxt")
    with contextlib.nullcontext(fname) if hasattr(fname, "write") else atomic_write(os.fsdecode(fname)) as target:
        np.savetxt(target, host, *args, **kwargs)
