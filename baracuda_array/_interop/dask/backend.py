"""The creation backend, which `dask.config.set({"array.backend": "baracuda"})` finds through an entry point."""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.base import tokenize

from ..._array.array import Array
from ..._backends.devices import Device, DeviceLike
from ..._standard.conversion import asarray
from ..._standard.creation import empty
from .seeds import BitGenerator, RandomState

_NUMPY = array_creation_dispatch.dispatch("numpy")


def _wrap_creation(name: str) -> Any:
    def create(*args: Any, meta: Any = None, **kwargs: Any) -> Any:
        # A model with no elements is tokenised and pickled without a word to the device.
        return getattr(_NUMPY, name)(*args, meta=empty(0) if meta is None else meta, **kwargs)

    create.__name__ = name
    return staticmethod(create)


class Backend(ArrayBackendEntrypoint):  # type: ignore[misc]
    """Makes chunks on the default device of whichever process runs the task."""

    RandomState = RandomState
    default_bit_generator = BitGenerator
    ones, zeros, empty, full = map(_wrap_creation, ("ones", "zeros", "empty", "full"))

    @staticmethod
    def arange(*args: Any, like: Any = None, **kwargs: Any) -> Any:
        """As `dask.array.arange`."""
        made = _NUMPY.arange(*args, like=empty(0) if like is None else like, **kwargs)
        if len(made.dask.layers) > 1:
            return made  # A shifted copy of another range, which has been through here.
        # Dask leaves `like` out of the keys, so a cluster that holds NumPy's chunks of this range would hand those out.
        name = f"arange-{tokenize(made.name, made._meta)}"
        graph = {(name, i): task.substitute({}, key=(name, i)) for (_, i), task in made.dask.items()}
        return da.Array(graph, name, made.chunks, meta=made._meta)

    @classmethod
    def to_backend_dispatch(cls) -> Callable[..., Array]:
        """The function that converts one chunk."""
        return asarray

    @classmethod
    def to_backend(cls, data: Any, device: DeviceLike | None = None) -> Any:
        """`data` with our arrays as its chunks. They go to `device`; without it host data goes to the default one."""
        if isinstance(data._meta, Array) and (device is None or data._meta.device == Device(device)):
            return data
        convert = functools.partial(asarray, device=device)
        return data.map_blocks(convert, meta=convert(data._meta))
