"""The backend that keeps `scipy.fft.dct` and its kin on the device. SciPy finds our other transforms by itself."""

import contextlib
from typing import Any

from .._array.array import Array
from .._numpy import dct

#: `overwrite_x` and `workers` permit things that a GPU has no use for. They come after this many arguments.
_BEFORE_HINTS = 5


class Backend:
    """Takes calls whose `x` is our array, and leaves all others to the next backend."""

    __ua_domain__ = "numpy.scipy.fft"

    @staticmethod
    def __ua_function__(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(args[0] if args else kwargs.get("x")) is not Array or method.__name__ not in dct.__all__:
            return NotImplemented
        options = dict(zip(("orthogonalize",), args[_BEFORE_HINTS + 2 :], strict=False))
        options |= {name: value for name, value in kwargs.items() if name not in ("overwrite_x", "workers")}
        return getattr(dct, method.__name__)(*args[:_BEFORE_HINTS], **options)


def register() -> None:
    """Register the backend.

    This is what `scipy.fft.register_backend` calls. Importing that would load much of SciPy, and would make it read
    SCIPY_ARRAY_API before a script has set it. Should the private module move, SciPy computes on the host instead.
    """
    with contextlib.suppress(ImportError):
        from scipy._lib.uarray import register_backend

        register_backend(Backend)
