"""Measure the memory and the compiles that deferred work takes, on a GPU and from an empty cache.

python benchmarks/bounds.py
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, N

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import baracuda_array as xp


def report(name, function, *inputs):
    """The peak is the device's, and never falls, so the rows go from the smallest to the largest."""
    xp.synchronize()
    xp.plans.clear()
    start = xp.memory_info().in_use
    with tempfile.TemporaryDirectory() as empty_cache, xp.profile() as profile:
        os.environ["BARACUDA_CACHE_DIR"] = empty_cache
        results = function(xp, *inputs)
        xp.evaluate(*(results if isinstance(results, tuple) else (results,)))
    extra = (xp.memory_info().peak - start) / 1e6
    print(f"| {name} | {len(profile.launches)} | {len(profile.compiles)} | {extra:.1f} |")


def ones(shape):
    return xp.asarray(np.ones(shape, np.float32), device="cuda")


def run_script(name):
    (work,) = (work for work in WORKLOADS if work.name == name)
    report(name, work.function, *(ones(description.shape) for description in work.inputs))


def changing_lengths(xp, x):
    for n in range(1, 601):
        xp.evaluate(total := xp.sum(x[: n * n * 10 + n % 7] * (n / 3) + n))
    return total


def accumulate(xp, big):
    total = xp.zeros_like(big)
    for _ in range(10_000):
        total = total + big
    return total


if __name__ == "__main__":
    print("| program | launches | compiles | peak MB beyond its inputs |\n|---|---|---|---|")
    run_script("nbody")
    report("600 lengths up to 3.6 million, and as many scalars", changing_lengths, ones(1 << 22))
    run_script("nearest_centre")
    report("`total = total + big` 10,000 times, unread; `big` is 268 MB", accumulate, ones(N))
