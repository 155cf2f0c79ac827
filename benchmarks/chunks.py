"""Time Dask arrays with our chunks on one GPU: a reduction over more than it holds, and a chain beside CuPy's chunks.

    python benchmarks/chunks.py [SUITE ...] [--scale FRACTION] [--no-cupy]

It needs Dask and CuPy, checks every result, and prints a Markdown table for each suite.
"""

import argparse
import functools
import importlib
import math
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests import entry_points

if __name__ == "__main__":  # Workers inherit the path.
    entry_points.expose()

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import baracuda_array as ba

SUITES = ("large", "chain", "cluster")
LARGE_BYTES, LARGE_CHUNK_BYTES = 200e9, 500e6
#: Of each of a chain's two inputs. 128 MiB is Dask's default for a chunk.
CHAIN_BYTES, CHAIN_CHUNK_BYTES = 4 << 30, (128 << 20, 512 << 20)
#: Chunks of this share of the size take the GPU no time, which leaves the scheduler's.
IDLE_SCALE = 2**-17
THREADS = 16
SCHEDULERS = {f"{count} thread{'s' * (count > 1)}": {"num_workers": count} for count in (1, 4, THREADS)}
ROUNDS = 5


def header(*columns):
    print("\n|", " | ".join(columns), "|\n|" + "---|" * len(columns))


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def stored(chunk):
    ba.evaluate(chunk)
    return chunk


def large(scale):
    """The mean square of uniform numbers, which is 1/3 with a variance of 4/45 for each."""
    length, count = int(LARGE_CHUNK_BYTES * scale) // 8, round(LARGE_BYTES / LARGE_CHUNK_BYTES)
    header(f"{8 * length * count / 1e9:.3g} GB in {count} chunks, {THREADS} threads", "s", "peak GB", "error in sigmas")
    # The peak only ever rises, so the smaller comes first.
    for title, materialise in (("left to fuse", False), ("each chunk stored in GPU memory", True)):
        for chunks in (THREADS, count):  # The first run compiles.
            start = time.perf_counter()
            with dask.config.set({"array.backend": "baracuda"}):
                x = da.random.default_rng(0).random(length * chunks, chunks=length)
            x = x.map_blocks(stored, meta=x._meta) if materialise else x
            mean = float((x * x).mean().compute(scheduler="threads", num_workers=THREADS))
            seconds = time.perf_counter() - start
        sigmas = (mean - 1 / 3) / math.sqrt(4 / 45 / x.size)
        if not abs(sigmas) < 5:
            raise SystemExit(f"{title}: wrong result, {mean}")
        row(title, f"{seconds:.2f}", f"{ba.memory_info().peak / 1e9:.3g}", f"{sigmas:.2f}")


def expression(x, y):
    gap = x - y
    return (da.exp(-0.5 * gap * gap) * da.sqrt(x * x + y * y) + 0.1 * x).sum()


def to_peer(peer, chunk):
    """The peer's own copy of a chunk. Sharing ours would pin it."""
    return peer.from_dlpack(chunk.copy()).copy()


def inputs(peer, scale, chunk_bytes):
    """For us and for the peer, the same two arrays, stored in each library's own memory."""
    with dask.config.set({"array.backend": "baracuda"}):
        rng, length = da.random.default_rng(0), int(chunk_bytes * scale) // 4
        ours = [rng.random(length * (CHAIN_BYTES // chunk_bytes), np.float32, chunks=length) for _ in range(2)]
    ours = dask.persist(*[x.map_blocks(stored, meta=x._meta) for x in ours])
    convert, meta = functools.partial(to_peer, peer), peer.empty(0, np.float32)
    return ours, dask.persist(*[x.map_blocks(convert, meta=meta) for x in ours])


def timed(total, options):
    """Reading the number waits for the GPU."""
    start = time.perf_counter()
    value = float(total.compute(**options))
    return time.perf_counter() - start, value


def compare(title, pair, settings):
    """One row. The libraries take turns, and each gets the setting under which its median is least."""
    totals = [expression(*arrays) for arrays in pair]
    ours, theirs = (timed(total, next(iter(settings.values())))[1] for total in totals)
    if not math.isclose(ours, theirs, rel_tol=1e-5):
        raise SystemExit(f"{title}: wrong result, {ours} against {theirs}")
    medians = [{}, {}]
    for name, options in settings.items():
        rounds = [[timed(total, options)[0] for total in totals] for _ in range(ROUNDS)]
        for found, times in zip(medians, zip(*rounds, strict=True), strict=True):
            found[name] = statistics.median(times)
    best = [min((seconds, name) for name, seconds in found.items()) for found in medians]
    row(title, *(f"{seconds * 1e3:.1f} ({name})" for seconds, name in best), f"{best[1][0] / best[0][0]:.2f}x")


def chain(peer, scale, where, sizes, settings):
    title = f"11 ops and a sum over 2 x {CHAIN_BYTES * scale / 2**30:.3g} GiB of float32, {where}"
    header(title, "ours, ms", f"{peer.__name__}, ms", "speed-up")
    for chunk_bytes in sizes:
        pair = inputs(peer, scale, chunk_bytes)
        if where == "distributed":
            wait(pair)
        compare(f"chunks of {chunk_bytes * scale / 2**20:.3g} MiB", pair, settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every chunk")
    parser.add_argument("--no-cupy", action="store_true", help="compare with NumPy's chunks, for a run on the CPU")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}")
    suites, peer = options.suites or SUITES, np if options.no_cupy else importlib.import_module("cupy")
    print(
        f"{ba.Device()}; Dask {dask.__version__}, {peer.__name__} {peer.__version__}, Python {sys.version.split()[0]}"
    )
    if "large" in suites:
        large(options.scale)
        ba.free_cached_memory()
    if "chain" in suites:
        chain(peer, options.scale, "threaded", CHAIN_CHUNK_BYTES, SCHEDULERS)
        ba.free_cached_memory()
        if peer is not np:
            peer.get_default_memory_pool().free_all_blocks()
    if "cluster" in suites:
        local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        with LocalCluster(n_workers=1, threads_per_worker=4, **local) as cluster, Client(cluster):
            for scale in (options.scale, IDLE_SCALE):
                chain(peer, scale, "distributed", CHAIN_CHUNK_BYTES[-1:], {"1 worker, 4 threads": {}})


if __name__ == "__main__":
    main()
