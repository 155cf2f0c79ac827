"""Runs one test body on the CPU, on the emulated GPU, and on a real GPU where there is one."""

import contextlib
import functools
import gc
import os
import shutil

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is first imported.
# JAX would take most of a GPU's memory.
os.environ["JAX_PLATFORMS"] = os.environ.get("BARACUDA_TEST_JAX", "cpu")
os.environ["JAX_ENABLE_X64"] = "1"

import pytest
from hypothesis import HealthCheck, settings

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.fused import interpreter
from baracuda_array._backends.cuda.runtime import memory
from baracuda_array._core import background
from baracuda_array._fusion import schedule
from baracuda_array._runtime import launch, templates
from tests import emulator, entry_points

entry_points.expose()  # Dask reads them when it is first imported.
if emulator.driver.CHECKS_UNWRITTEN:
    memory.LISTED_BLOCK = 0  # A block from a free list would seem to be written.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_report_header():
    reason = xp._compiled.interpreted
    return f"baracuda_array's core: {f'interpreted, as {reason}' if reason else 'compiled'}"


def pytest_collection_finish():
    """Many tests collect garbage, and walking the modules of PyTorch and JAX each time would take a second."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(tmp_path_factory):
    """A cache that parallel workers share. It starts empty, unless BARACUDA_TEST_CACHE names one to keep."""
    base = tmp_path_factory.getbasetemp()
    fresh = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARACUDA_CACHE_DIR", os.environ.get("BARACUDA_TEST_CACHE", str(fresh)))
        yield


@functools.cache
def _real_gpu():
    """With a driver, a GPU that we cannot open is a failure and not a reason to skip."""
    try:
        return str(xp.Device("cuda")) if devices._has_driver() else None
    except ValueError:
        return None


def _as_default(kind, monkeypatch):
    if kind == "emulated" and not shutil.which("g++"):
        pytest.skip("the emulated GPU needs g++")
    name = emulator.device() if kind == "emulated" else _real_gpu() if kind == "cuda" else kind
    if name is None:
        pytest.skip("there is no GPU")
    monkeypatch.setenv("BARACUDA_DEVICE", name)
    devices.default_backend.cache_clear()
    if kind != "cpu" and not interpreter.is_ready(devices.opened[name].driver):
        background.finish()
        assert interpreter.is_ready(devices.opened[name].driver), "the interpreter does not compile"
    yield xp.Device(name)
    background.finish()
    devices.default_backend.cache_clear()
    devices.opened[name].synchronize()


@pytest.fixture(params=["cpu", "emulated", "cuda"])
def device(request, monkeypatch):
    """Each device in turn, as the default."""
    yield from _as_default(request.param, monkeypatch)


@pytest.fixture(params=["emulated", "cuda"])
def gpu(request, monkeypatch):
    """Each device that fuses."""
    yield from _as_default(request.param, monkeypatch)


@pytest.fixture(params=["cuda"])
def real_gpu(request, monkeypatch):
    yield from _as_default(request.param, monkeypatch)


@pytest.fixture(params=["emulated"])
def emulated(request, monkeypatch):
    yield from _as_default(request.param, monkeypatch)


@pytest.fixture
def use_device(monkeypatch):
    """A function that makes one kind of device the default for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda kind: stack.enter_context(contextlib.contextmanager(_as_default)(kind, monkeypatch))


@pytest.fixture
def compiled(monkeypatch):
    """Small groups run their own kernels from the first launch, and not the interpreter."""
    monkeypatch.setattr(schedule, "build", lambda *a, build=schedule.build, **k: build(*a, **k | {"final": True}))
    monkeypatch.setattr(interpreter, "TINY_WORK", 0)
    launch.schedules.clear()
    templates.families.clear()


@pytest.fixture
def cold(tmp_path, monkeypatch, compiled):
    """No plans, no kernels, no interpreter, and an empty disk cache, which is returned."""
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path / "cache"))
    xp.plans.clear()
    yield tmp_path / "cache"
    xp.plans.clear()
