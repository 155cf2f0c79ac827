"""Finding devices, and the public Device."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import re
import threading
import warnings
from typing import TypeAlias, cast

from .._core import forking
from .._core.backend import Backend
from .cpu.backend import CpuBackend
from .cuda.backend import DLPACK_CUDA, CudaBackend
from .cuda.runtime import driver

INSTALL_HINT = 'in a checkout of baracuda_array, run: pip install ".[cuda13]"'
_NO_DRIVER = "no NVIDIA driver is installed; install release 580 or newer, and give a container the GPU (--gpus all)"
_DLPACK_CUDA_HOST, _DLPACK_CUDA_MANAGED = 3, 13

cpu = CpuBackend()
#: The devices that have been opened, by name.
opened: dict[str, Backend] = {"cpu": cpu}
_opening = forking.held_across_fork(threading.RLock())


class Device:
    """Where an array lives: `Device("cpu")`, `Device("cuda")` or `Device("cuda:1")`.

    Every `device` argument also takes these strings. With no argument this is the default device: the one that
    the environment variable `BARACUDA_DEVICE` names, else `cuda:0` if it is usable, else `cpu`.
    """

    __slots__ = ("_backend",)

    def __init__(self, name: DeviceLike | None = None, /) -> None:
        self._backend = backend_of(name, "Device")

    def __eq__(self, other: object) -> bool:
        return self._backend is other._backend if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._backend.name)

    def __str__(self) -> str:
        return self._backend.name

    def __repr__(self) -> str:
        return f"Device({self._backend.name!r})"


DeviceLike: TypeAlias = Device | str


def backend_of(device: DeviceLike | None, caller: str) -> Backend:
    """The backend for a `device` argument, opened if need be."""
    if device is None:
        return default_backend()
    if isinstance(device, Device):
        return device._backend
    if not isinstance(device, str):
        raise TypeError(f"{caller}: device must be a Device or a string such as 'cpu' or 'cuda:0', got {device!r}")
    if device in opened:
        return opened[device]
    match = re.fullmatch(r"cuda(?::([0-9]+))?", device)
    if match is None:
        raise ValueError(f"{caller}: unknown device {device!r}; use 'cpu', 'cuda' or 'cuda:<number>'")
    return _open_gpu(int(match[1] or 0), caller)


def _open_gpu(index: int, caller: str) -> Backend:
    name = f"cuda:{index}"
    with _opening:
        if name not in opened:
            try:
                count = driver.device_count()
                if index >= count:
                    raise ValueError(f"{caller}: there is no {name}; the number of visible GPUs is {count}")
                opened[name] = CudaBackend(driver.Driver(index))
            except (ImportError, OSError, RuntimeError) as error:
                advice = "" if isinstance(error, driver.CudaError) else f"; {INSTALL_HINT}"
                cause = f"{error}{advice}" if _has_driver() else _NO_DRIVER
                raise RuntimeError(f"{caller}: cannot use {name}: {cause}") from error
        return opened[name]


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def default_backend() -> Backend:
    """The device of arrays that are made without naming one."""
    if chosen := os.environ.get("BARACUDA_DEVICE"):
        return backend_of(chosen, "BARACUDA_DEVICE")
    if _has_driver():
        try:
            return _open_gpu(0, "baracuda_array")
        except RuntimeError as error:
            warnings.warn(f"{error}. Using the CPU.", RuntimeWarning, stacklevel=2)
        except ValueError:
            pass  # A driver with no visible GPU is a machine without one.
    return cpu


def backend_of_dlpack(device: tuple[int, int], caller: str) -> Backend:
    """The backend for a DLPack (device type, number)."""
    kind, index = device
    if kind in (cpu.dlpack_device[0], _DLPACK_CUDA_HOST):
        return cpu
    if kind in (DLPACK_CUDA, _DLPACK_CUDA_MANAGED):
        return backend_of(f"cuda:{int(index)}", caller)
    raise BufferError(f"{caller}: DLPack device type {int(kind)} is not supported, only the CPU and CUDA")


def any_gpu(caller: str) -> CudaBackend:
    """The default device if that is a GPU, and otherwise the first."""
    default = default_backend()
    return cast(CudaBackend, _open_gpu(0, caller) if default is cpu else default)


def backend_of_address(address: int, caller: str) -> Backend | None:
    """The GPU for which any library has allocated `address`, if there is one."""
    gpus = [backend for backend in list(opened.values()) if isinstance(backend, CudaBackend)]
    for gpu in gpus or [any_gpu(caller)]:
        if (index := gpu.driver.device_of(address)) is not None:
            return _open_gpu(index, caller)
    return None


def available() -> list[str]:
    """The names of the CPU and of every usable GPU."""
    with contextlib.suppress(ValueError, RuntimeError):
        for index in itertools.count():
            _open_gpu(index, "devices")
    return list(opened)
