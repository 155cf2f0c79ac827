"""What the benchmarks share: the clock, the copy rate, errors, memory, and the way from tensors to our arrays."""

import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import baracuda_array as ba


def launch(result):
    """Start the work for a result of ours. The peers have started theirs."""
    if type(result) is ba.Array:
        ba.evaluate(result)
    elif isinstance(result, tuple) and type(result[0]) is ba.Array:
        ba.evaluate(*result)


def load(tensor):
    """Our own copy of a tensor, with its order of axes. Sharing its memory would turn fusion off."""
    order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))
    copy = ba.from_dlpack(tensor.permute(order), copy=True)
    return ba.permute_dims(copy, [order.index(axis) for axis in range(tensor.ndim)])


def seconds(call, finish, repeats):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        finish(call())
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def host_seconds(call, finish):
    """The time in which the host launches one call on an idle GPU."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    finish(call())
    return time.perf_counter() - start


def error_in_norm(got, exact):
    return float((got - exact).norm() / exact.norm().clamp(min=1e-300))


def free_memory():
    torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):  # Not every benchmark needs it.
        cupy.get_default_memory_pool().free_all_blocks()
    ba.free_cached_memory()


def copy_rate():
    """Bytes read and written in a second by a large copy."""
    source = torch.rand(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / min(seconds(lambda: target.copy_(source), id, 5) for _ in range(3))
