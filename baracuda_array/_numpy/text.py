"""Arrays from text. NumPy parses it on the host."""

import codecs
import inspect
import itertools
import locale
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._backends.devices import DeviceLike
from .._core import dtypes
from .._standard.conversion import asarray

__all__ = ["genfromtxt", "loadtxt"]


class _LinesWithoutBom:
    """The lines of an open file or of any iterable, less a byte-order mark, which would spoil the first number."""

    def __init__(self, lines: Iterable[Any]) -> None:
        self._lines = lines

    def __iter__(self) -> Iterator[Any]:
        lines = iter(self._lines)
        return itertools.chain(map(self._strip_bom, itertools.islice(lines, 1)), lines)

    @staticmethod
    def _strip_bom(line: Any) -> Any:
        if isinstance(line, bytes):
            return line.removeprefix(codecs.BOM_UTF8)
        return line.removeprefix("\ufeff") if isinstance(line, str) else line

    # NumPy asks a file for its encoding, and names it in warnings.
    def __getattr__(self, name: str) -> Any:
        return getattr(self._lines, name)

    def __str__(self) -> str:
        return str(self._lines)


def _read(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], device: DeviceLike | None) -> Any:
    parse = getattr(np, name)
    try:
        given = inspect.signature(parse).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    source, encoding = given["fname"], given.get("encoding")
    if not isinstance(source, str | os.PathLike):
        given["fname"] = _LinesWithoutBom(source) if isinstance(source, Iterable) else source
    elif encoding != "bytes" and codecs.lookup(encoding or locale.getpreferredencoding(False)).name == "utf-8":
        given["encoding"] = "utf-8-sig"
    found = parse(**given)
    return (
        [_to_device(host, name, device) for host in found]
        if isinstance(found, list)
        else _to_device(found, name, device)
    )


def _to_device(host: Any, caller: str, device: DeviceLike | None) -> Any:
    """Our array; or NumPy's own if it holds records, strings, dates, a mask or anything else that ours cannot."""
    if not isinstance(host, np.ndarray | np.generic):  # A column of one row, of dtype object.
        return host
    masked = isinstance(host, np.ma.MaskedArray)
    if not masked and (
        host.dtype in dtypes.ALL or (not host.dtype.isnative and host.dtype.newbyteorder() in dtypes.ALL)
    ):
        return asarray(host, device=device)
    if device is not None:
        raise TypeError(
            f"{caller}: {'masked ' * masked}data of dtype {host.dtype} cannot go to a device; "
            "leave out device to get NumPy's array, or choose the columns of numbers with usecols and unpack=True"
        )
    return host


def loadtxt(*args: Any, device: DeviceLike | None = None, **kwargs: Any) -> Any:
    """A table of text in which no value is missing, as `numpy.loadtxt` reads it. A UTF-8 byte-order mark is skipped.

    Args:
        args, kwargs: NumPy's, starting with a path, an open file, or any iterable of lines.
        device: Where the result goes; by default the default device.

    Returns:
        An array, or with `unpack=True` and a structured dtype a list with one for each column. Records, strings and
        dates, for which we have no dtype, come as NumPy's arrays.

    >>> xp.loadtxt(["1,2", "3,4"], delimiter=",").tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    return _read("loadtxt", args, kwargs, device)


def genfromtxt(*args: Any, device: DeviceLike | None = None, **kwargs: Any) -> Any:
    """A table of text that can lack values, as `numpy.genfromtxt` reads it. A UTF-8 byte-order mark is skipped.

    Args:
        args, kwargs: NumPy's, starting with a path, an open file, or any iterable of lines.
        device: Where the result goes; by default the default device.

    Returns:
        What `loadtxt` does; with `usemask=True`, NumPy's masked array.

    >>> x, y = xp.genfromtxt(["x,y", "1,", "3,4"], delimiter=",", names=True, filling_values=0, unpack=True)
    >>> y.tolist()
    [0.0, 4.0]
    """
    return _read("genfromtxt", args, kwargs, device)
