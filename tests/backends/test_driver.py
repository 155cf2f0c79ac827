"""What a machine lacks is named, with the way to get it. The real Driver runs here on a stand-in for libcuda."""

import concurrent.futures
import ctypes
import os
import struct
import types
import warnings

import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._core import native

bindings = pytest.importorskip("cuda.bindings")
cu = pytest.importorskip("cuda.bindings.driver")
OK = cu.CUresult.CUDA_SUCCESS


class StandIn:
    """Every call succeeds, unless `answers` says otherwise. The types and constants are the real ones."""

    def __init__(self):
        self.attributes = {"COMPUTE_CAPABILITY_MAJOR": 8, "COMPUTE_CAPABILITY_MINOR": 0, "MULTIPROCESSOR_COUNT": 108}
        self.attributes |= {"MEMORY_POOLS_SUPPORTED": 1}
        self.answers = {"cuDriverGetVersion": (OK, 13000), "cuDeviceGetName": (OK, b"Some GPU\0")}
        self.launches = []
        self._entry = native._LAUNCH(self._launch)
        self.answers["cuGetProcAddress"] = OK, ctypes.cast(self._entry, ctypes.c_void_p).value, 0
        self.answers |= {"cuDeviceGetCount": (OK, 1), "cuDeviceTotalMem": (OK, 1 << 34)}

    def cuDeviceGetAttribute(self, attribute, device):
        return OK, self.attributes.get(attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_"), 0)

    def _launch(self, *arguments):
        *rest, table, _ = arguments
        self.launches.append((*rest, ctypes.string_at(ctypes.c_void_p.from_address(table).value, 16)))
        return int(self.answers.get("cuLaunchKernel", (OK,))[0])

    def fail(self, function, status):
        self.answers[function] = (getattr(cu.CUresult, f"CUDA_ERROR_{status}"), None)

    def __getattr__(self, name):
        is_call = name.startswith("cu") and name[2].isupper()
        return (lambda *args: self.answers.get(name, (OK, 4096))) if is_call else getattr(cu, name)


@pytest.fixture
def libcuda(monkeypatch):
    monkeypatch.setattr(bindings, "driver", stand_in := StandIn())
    monkeypatch.setattr(devices, "opened", {"cpu": devices.cpu})
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.delenv("BARACUDA_DEVICE", raising=False)
    devices.default_backend.cache_clear()
    yield stand_in
    devices.default_backend.cache_clear()


def assert_refused(message):
    """Asking for the GPU raises, and the default falls to the CPU with one warning."""
    with pytest.raises(RuntimeError, match=message):
        xp.ones(1, device="cuda")
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert xp.ones(1).device == xp.ones(1).device == xp.Device("cpu")
    assert len(caught) == 1


def test_an_old_driver(libcuda):
    libcuda.answers["cuDriverGetVersion"] = (OK, 12080)
    assert_refused("supports CUDA 12.*install release 580")


def test_an_old_gpu(libcuda):
    libcuda.attributes |= {"COMPUTE_CAPABILITY_MAJOR": 7, "COMPUTE_CAPABILITY_MINOR": 5}
    assert_refused(r"Some GPU has compute capability 7\.5, and 8\.0 or newer")


def test_a_gpu_that_is_newer_than_the_compiler(libcuda):
    libcuda.attributes["COMPUTE_CAPABILITY_MAJOR"] = 99
    assert_refused("sm_990.*pip install --upgrade nvidia-cuda-nvrtc")


def test_a_gpu_without_memory_pools(libcuda):
    libcuda.attributes["MEMORY_POOLS_SUPPORTED"] = 0
    assert_refused("no memory pools")


@pytest.mark.parametrize(
    ("status", "advice"),
    [("STUB_LIBRARY", "LD_LIBRARY_PATH"), ("SYSTEM_DRIVER_MISMATCH", "reboot"), ("NOT_INITIALIZED", "spawn")],
)
def test_a_driver_that_does_not_start(status, advice, libcuda):
    libcuda.fail("cuInit", status)
    assert_refused(f"{status}.*{advice}")


def test_a_default_stream_for_each_thread(libcuda, monkeypatch):
    monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    assert_refused("unset it")


@pytest.mark.filterwarnings("error")
def test_a_driver_with_no_gpu_is_no_fault(libcuda):
    libcuda.fail("cuInit", "NO_DEVICE")
    assert xp.Device() == xp.Device("cpu")
    with pytest.raises(ValueError, match="visible GPUs is 0"):
        xp.Device("cuda")


@pytest.mark.parametrize(("answer", "blocks"), [(16, 8), (8, 8), (7, 4), (2, 2), (0, 1), (None, 1)])
def test_the_driver_is_asked_for_the_largest_cluster(answer, blocks, libcuda):
    libcuda.attributes |= {"CLUSTER_LAUNCH": answer is not None, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 99 << 10}
    libcuda.answers["cuOccupancyMaxPotentialClusterSize"] = (OK, answer)
    assert xp.Device()._backend.driver.largest_cluster == blocks


def test_foreign_memory_goes_to_the_gpu_that_holds_it(libcuda):
    libcuda.answers |= {"cuDeviceGetCount": (OK, 2), "cuPointerGetAttributes": (OK, [2, 1])}
    interface = {"version": 3, "shape": (4,), "typestr": "<f4", "data": (4096, False)}
    assert str(xp.asarray(types.SimpleNamespace(__cuda_array_interface__=interface)).device) == "cuda:1"


@pytest.mark.parametrize(
    "status", ["ILLEGAL_ADDRESS", "CONTAINED", "MPS_CLIENT_TERMINATED", "EXTERNAL_DEVICE", "TENSOR_MEMORY_LEAK"]
)
def test_after_a_kernel_has_failed_arrays_can_be_dropped_quietly(status, libcuda):
    x = xp.empty(1 << 20)
    for function in ("cuMemcpyDtoH", "cuMemFreeAsync", "cuCtxSynchronize"):
        libcuda.fail(function, status)
    with pytest.raises(RuntimeError, match=f"{status}.*restarted"):
        x.tolist()
    del x


def test_no_room_for_a_module_is_a_memory_error_with_the_sizes(libcuda, cold):
    x = xp.empty(1000)
    libcuda.fail("cuModuleLoadData", "OUT_OF_MEMORY")
    with pytest.raises(MemoryError, match=r"cuda:0.*8,192 in use and [\d,]+ cached"):
        xp.evaluate(x + 1)


def test_a_forked_child_is_told_to_spawn_and_keeps_the_cpu(libcuda, cold):
    x = xp.empty(1000)
    waiting = [x + i for i in range(200)]

    def child():
        for use in (x.tolist, waiting[0].tolist, xp.Stream, xp.ones(3).tolist):
            with pytest.raises(RuntimeError, match="spawn"):
                use()
        assert sum(int(xp.ones(1, device="cpu")[0] + 1) for _ in range(300)) == 600

    with warnings.catch_warnings(action="ignore"):  # Of forking in a process that has threads.
        process = os.fork()
    if not process:
        try:
            child()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(process, 0)[1] == 0


def test_a_kernel_is_launched_through_the_drivers_function_pointer(libcuda, cold):
    xp.evaluate(xp.full(1000, 1.5))
    assert libcuda.launches == [(4096, 4, 1, 1, 256, 1, 1, 0, None, struct.pack("dQ", 1.5, 4096))]
    libcuda.fail("cuLaunchKernel", "INVALID_VALUE")
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        xp.evaluate(xp.full(1000, 2.5))


def test_a_finaliser_can_call_the_driver_while_its_thread_is_set_up(libcuda):
    driver, found = xp.Device()._backend.driver, []
    libcuda.cuCtxSetCurrent = lambda context: found.append(driver.create_stream()) or (OK,)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(driver.create_stream).result() == found[0]
