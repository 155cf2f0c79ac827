"""A GPU that runs nothing, as the default device of a test."""

import contextlib
import shutil

import pytest

from baracuda_array._backends import devices
from baracuda_array._backends.cuda.backend import CudaBackend

from .dry import DryDriver


@contextlib.contextmanager
def dry_device(monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("the emulated GPU needs g++")
    backend = CudaBackend(DryDriver())
    monkeypatch.setitem(devices.opened, backend.name, backend)
    monkeypatch.setenv("BARACUDA_DEVICE", backend.name)
    devices.default_backend.cache_clear()
    yield backend
    devices.default_backend.cache_clear()
