"""What we add to the work itself. It needs scikit-learn, and neither PyTorch nor CuPy.

    python benchmarks/overheads.py cpu [--only WORD]            the CPU device against NumPy, on `loops` and `scripts`
    python benchmarks/overheads.py shapes                       a statement at 10,000 shapes against one shape
    python benchmarks/overheads.py first-calls [--workers N]    each row of `loops`, from an empty disk cache

The last two run on the default device.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import loops  # noqa: F401
import numpy as np
from workloads import TOLERANCES, WORKLOADS, parts

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import baracuda_array as ba

ROUNDS, SHAPES = 3, 10_000


def rows(suite, word):
    return [work for work in WORKLOADS if work.suite == suite and word in work.name]


def header(*columns):
    print("\n|", " | ".join(columns), "|\n|" + "---|" * len(columns))


def draw(description, random):
    shape, dtype = description.shape, np.dtype(description.dtype)
    if dtype.kind != "f":
        return random.integers(description.high, size=shape, dtype=dtype)
    if description.normal:
        return random.standard_normal(shape, dtype) ** description.power
    array = random.random(shape, dtype) + description.low
    if description.diagonal:
        np.fill_diagonal(array, array.diagonal() + description.diagonal)
    return array


def inputs(work):
    random = np.random.default_rng(0)
    return [draw(description, random) for description in work.inputs]


def seconds(call):
    ba.synchronize()
    start = time.perf_counter()
    call()
    ba.synchronize()
    return time.perf_counter() - start


def check(work, got, wanted):
    for ours, theirs in zip(map(np.asarray, parts(got)), parts(wanted), strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise SystemExit(f"{work.name}: wrong result, {ours.dtype} of shape {ours.shape}")
        exact = theirs.astype(np.float64)
        error = np.linalg.norm(ours - exact) / max(np.linalg.norm(exact), 1e-300)
        if not error <= (work.tolerance or TOLERANCES.get(theirs.dtype.name, 0)):
            raise SystemExit(f"{work.name}: wrong result, with a relative error of {error:.1e}")


def against_numpy(work):
    """One row of the table. The two take turns, and each time is the median of the rounds."""
    hosts = inputs(work)
    arrays = [ba.asarray(host, copy=True) for host in hosts]
    check(work, work.function(ba, *arrays), work.function(np, *hosts))
    calls = [lambda: ba.evaluate(*parts(work.function(ba, *arrays))), lambda: work.function(np, *hosts)]
    rounds = [[seconds(call) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = np.median(rounds, axis=0)
    print(f"| {work.name} | {ours * 1e3:.4g} | {theirs * 1e3:.4g} | {theirs / ours:.2f}x |", flush=True)
    return theirs / ours


def cpu(options):
    os.environ["BARACUDA_DEVICE"] = "cpu"
    for suite in ("loops", "scripts"):
        if works := rows(suite, options.only):
            header(suite, "ours, ms", "NumPy, ms", "speed-up")
            ratios = [against_numpy(work) for work in works]
            print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


def shapes(options):
    """Each round has lengths that no earlier one had, against the middle one of them."""
    x = ba.asarray(np.arange(SHAPES * (ROUNDS + 1), dtype=np.float64))

    def microseconds(lengths):
        def call():
            for k in lengths:
                ba.evaluate(x[:k] * 2 + 1)

        return seconds(call) / SHAPES * 1e6

    header(f"`x[:k] * 2 + 1` on {x.device}", "new `k`, us", "one `k`, us", "ratio")
    for first in range(0, x.size, SHAPES):
        one = [first + SHAPES // 2] * SHAPES
        microseconds(one)
        same, new = microseconds(one), microseconds(range(first, first + SHAPES))
        print(f"| from {first:,} | {new:.1f} | {same:.1f} | {new / same:.2f} |", flush=True)


def first_call(name, cache):
    """The seconds of the first call and of a warm one, in a process that has done nothing else."""
    os.environ["BARACUDA_CACHE_DIR"] = os.environ["CUDA_CACHE_PATH"] = tempfile.mkdtemp(dir=cache)
    work = next(work for work in WORKLOADS if (work.suite, work.name) == ("loops", name))
    arrays = [ba.asarray(host, copy=True) for host in inputs(work)]
    first, *later = (seconds(lambda: ba.evaluate(*parts(work.function(ba, *arrays)))) for _ in range(2 + ROUNDS))
    return first, min(later)


def first_calls(options):
    names = [work.name for work in rows("loops", options.only)]
    header("loops", "first call, ms", "warm, ms", "beyond a warm call")
    pool = ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as cache, pool:
        for name, (first, warm) in zip(names, pool.map(first_call, names, [cache] * len(names)), strict=True):
            print(f"| {name} | {first * 1e3:.0f} | {warm * 1e3:.3g} | {(first - warm) * 1e3:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command in (cpu, shapes, first_calls):
        one = commands.add_parser(command.__name__.replace("_", "-"))
        one.set_defaults(command=command)
        if command is not shapes:
            one.add_argument("--only", default="", help="run the rows whose name holds this word")
        if command is first_calls:
            one.add_argument("--workers", type=int, default=1, help="rows at a time, which then share the device")
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
