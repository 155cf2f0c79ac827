"""NumPy's .npy and .npz files, through `numpy.lib.format`. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import io
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from .._array.array import Array
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.arguments import as_choice, as_shape
from .._core.dtypes import HostArray
from .._core.layout import check_size
from .._standard.conversion import asarray
from .files import atomic_write, to_host_data

__all__ = ["load", "save", "savez", "savez_compressed"]

#: Version 3 differs from 2 only in the encoding of the names of fields, which no array of numbers has.
_HEADER_READERS = {
    (1, 0): npy.read_array_header_1_0,
    (2, 0): npy.read_array_header_2_0,
    (3, 0): npy.read_array_header_2_0,
}
#: What NumPy's parser of headers, and the modules beneath an archive, raise for damaged bytes.
_BAD_HEADER = (ValueError, TypeError, SyntaxError, IndexError, RecursionError, tokenize.TokenError)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
#: The flag of a member of an archive that needs a password.
_ENCRYPTION_FLAG = 1


@contextlib.contextmanager
def _open_for_writing(file: Any, suffix: str) -> Iterator[IO[bytes]]:
    if hasattr(file, "write"):
        yield file
        return
    with atomic_write(os.fsdecode(file).removesuffix(suffix) + suffix) as path, open(path, "wb") as stream:
        yield stream


def _write(stream: IO[bytes], host: HostArray, allow_pickle: bool) -> None:
    if host.dtype != dtypes.bfloat16:
        npy.write_array(stream, host, allow_pickle=allow_pickle)
        return
    # NumPy would describe the elements as raw bytes. It reads this name wherever ml_dtypes has been imported.
    npy.write_array_header_1_0(stream, {**npy.header_data_from_array_1_0(host), "descr": "bfloat16"})
    stream.write(host.ravel("A").view(np.uint8).data)


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write an array on any device, or any data that `numpy.save` takes, to a path or a binary file object.

    A path gets the suffix ".npy" if it lacks it. If saving fails, a file that was there is left as it was.
    `allow_pickle` lets NumPy pickle Python objects, which `load` never reads; no array of ours is pickled.

    >>> import io
    >>> file = io.BytesIO()
    >>> xp.save(file, xp.arange(3))
    >>> print(xp.load(io.BytesIO(file.getvalue())))
    [0 1 2]
    """
    with _open_for_writing(file, ".npy") as stream:
        _write(stream, to_host_data(arr, "save"), allow_pickle)


def _write_archive(
    file: Any, unnamed: tuple[Any, ...], named: dict[str, Any], compression: int, allow_pickle: bool, caller: str
) -> None:
    numbered = {f"arr_{i}": data for i, data in enumerate(unnamed)}
    if taken := numbered.keys() & named:
        raise ValueError(f"{caller}: the name {min(taken)} is that of a positional argument; choose another")
    with _open_for_writing(file, ".npz") as stream, zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in (named | numbered).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write(member, to_host_data(data, caller), allow_pickle)


def savez(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """`save` for several arrays, in one .npz file. They are named by their keywords, or "arr_0", "arr_1" and so on."""
    _write_archive(file, args, kwds, zipfile.ZIP_STORED, allow_pickle, "savez")


def savez_compressed(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """`savez`, with compression."""
    _write_archive(file, args, kwds, zipfile.ZIP_DEFLATED, allow_pickle, "savez_compressed")


def _check_header(stream: IO[bytes], end: int, title: str, header_limit: int) -> None:
    """Raise unless a whole array of numbers lies between the stream's position, which is kept, and `end`.

    NumPy would first allocate whatever the header claims, and for a writable map would fill up a short file.
    """
    start = stream.tell()
    try:
        version = npy.read_magic(stream)
        if version not in _HEADER_READERS:
            raise ValueError(f"the format's version is {version[0]}.{version[1]}, and only 1.0 to 3.0 are known")
        shape, _, dtype = _HEADER_READERS[version](stream, max_header_size=header_limit)
    except _BAD_HEADER as error:
        raise ValueError(f"load: the header of {title} is truncated, damaged or foreign: {error}") from None
    if dtype.hasobject:
        raise ValueError(f"load: {title} holds pickled Python objects, which are never loaded; save numbers instead")
    if dtype.newbyteorder("=") not in dtypes.ALL:
        advice = "; if NumPy saved bfloat16 there, view it as that" if dtype == np.dtype("V2") else ""
        raise TypeError(f"load: {title} has the unsupported dtype {dtype}; read it with numpy.load{advice}")
    try:
        check_size(as_shape(shape, "load"), dtype)
    except (ValueError, TypeError):
        raise ValueError(f"load: the header of {title} is damaged: it claims the impossible shape {shape}") from None
    needed, present = math.prod(shape) * dtype.itemsize, end - stream.tell()
    if needed > present:
        raise ValueError(
            f"load: {title} is truncated, or its header is damaged: {dtype} of shape {shape} takes {needed:,} bytes, "
            f"and there are {present:,}"
        )
    stream.seek(start)


class _Archive(dict[str, Array]):
    """The arrays of a .npz file by name. The file is closed already, but scripts expect to close it."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        self.clear()

    def __enter__(self) -> _Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _read_members(stream: IO[bytes], title: str, header_limit: int) -> Iterator[tuple[str, HostArray]]:
    """The name and the elements of each array of a .npz file."""
    try:
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                if member.header_offset < 0 or member.flag_bits & _ENCRYPTION_FLAG:
                    raise ValueError(f"load: {name!r} in {title} is damaged or encrypted")
                with archive.open(member) as part:
                    _check_header(part, member.file_size, f"{name!r} in {title}", header_limit)
                    yield name, npy.read_array(part, allow_pickle=False, max_header_size=header_limit)
    except _BAD_ARCHIVE as error:
        raise ValueError(f"load: {title} is truncated or damaged: {error}") from None


def load(
    file: Any, mmap_mode: Literal["r", "r+", "c"] | None = None, allow_pickle: bool = False, fix_imports: bool = True,
    encoding: str = "ASCII", *, max_header_size: int = 10_000, device: DeviceLike | None = None,
) -> Any:  # fmt: skip
    """The array of a .npy file, or a dict of all those of a .npz file, on `device`.

    `file` is a path, or a binary file object that can seek. With `mmap_mode` and the path of a .npy file, a CPU array
    stays mapped and a GPU array is read from the map; "r+" is for the CPU alone. As in NumPy, the arrays of a .npz
    file are never mapped. A file of Python objects is refused whatever `allow_pickle`, `fix_imports` and `encoding`
    say, since arrays hold only numbers. A header of more than `max_header_size` bytes is refused too.
    """
    backend, is_path = backend_of(device, "load"), not hasattr(file, "read")
    as_choice(mmap_mode, (None, "r", "r+", "c"), "mmap_mode", "load")
    if mmap_mode == "r+" and not backend.host_memory:
        raise ValueError(f"load: writes on {backend.name} cannot reach the file, but mmap_mode='r+'; pass device='cpu'")
    file = os.fsdecode(file) if is_path else file
    title = repr(file) if is_path else "the file"
    with open(file, "rb") if is_path else contextlib.nullcontext(file) as stream:
        if isinstance(stream, io.TextIOBase):
            raise TypeError("load: the file is open as text; open it with the mode 'rb'")
        start, magic = stream.tell(), stream.read(len(npy.MAGIC_PREFIX))
        if not magic:
            raise EOFError(f"load: {title} is empty, or has been read to its end")
        is_archive = magic.startswith(b"PK")
        if not is_archive and not npy.MAGIC_PREFIX.startswith(magic):
            raise ValueError(
                f"load: {title} is neither a .npy nor a .npz file, since it starts with {magic!r}; "
                "loadtxt reads text, and pickles are never loaded"
            )
        # An archive is read whole, which only "r+" could tell from a map.
        unmappable = mmap_mode == "r+" if is_archive else mmap_mode is not None and not is_path
        if unmappable:
            raise ValueError(f"load: only the path of a .npy file can be mapped, but mmap_mode={mmap_mode!r}")
        if is_archive:
            members = _read_members(stream, title, max_header_size)
            return _Archive((name, asarray(host, device=backend.name)) for name, host in members)
        stream.seek(0, os.SEEK_END)
        end = stream.tell()
        stream.seek(start)
        _check_header(stream, end, title, max_header_size)
        if mmap_mode:
            host: HostArray = npy.open_memmap(file, mmap_mode, max_header_size=max_header_size)
        else:
            host = npy.read_array(stream, allow_pickle=False, max_header_size=max_header_size)
    return asarray(host, device=backend.name, copy=False if mmap_mode == "r+" else None)
