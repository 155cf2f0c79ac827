"""The driver's status codes as exceptions that say what to do."""

from typing import Any

FORKED = (
    "CUDA cannot be used in a process that was forked after its parent had used it; start processes with "
    "multiprocessing.get_context('spawn')"
)
OUT_OF_MEMORY = "CUDA_ERROR_OUT_OF_MEMORY"
#: After these, every call of the process on that GPU fails.
FATAL = frozenset(
    f"CUDA_ERROR_{name}"
    for name in (
        "ILLEGAL_ADDRESS ILLEGAL_INSTRUCTION MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE INVALID_PC HARDWARE_STACK_ERROR "
        "ASSERT LAUNCH_FAILED LAUNCH_TIMEOUT ECC_UNCORRECTABLE CONTAINED MPS_CLIENT_TERMINATED EXTERNAL_DEVICE "
        "TENSOR_MEMORY_LEAK"
    ).split()
)
_ADVICE = {
    "CUDA_ERROR_NOT_INITIALIZED": FORKED,
    "CUDA_ERROR_STUB_LIBRARY": "the toolkit's stub of libcuda was loaded; take its folder off LD_LIBRARY_PATH",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "the driver's library and its kernel module differ; reboot after an upgrade",
    "CUDA_ERROR_DEVICE_UNAVAILABLE": "another process has this GPU to itself; see the compute mode in nvidia-smi",
} | dict.fromkeys(FATAL, "work on the GPU has failed, and it cannot be used again until the process is restarted")


class CudaError(RuntimeError):
    """A call of the driver failed."""


def check_status(result: tuple[Any, ...]) -> Any:
    """The last item of what a driver call returned, if the first says that it succeeded."""
    if not result[0]:
        return result[-1]
    name = result[0].name
    if name == OUT_OF_MEMORY:
        raise MemoryError(f"{name}: there is no room to start on this GPU; nvidia-smi shows what holds its memory")
    raise CudaError(f"{name}: {_ADVICE[name]}" if name in _ADVICE else name)
