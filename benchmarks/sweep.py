"""Time single functions beside PyTorch and CuPy on shapes, dtypes and layouts drawn from a seed, and check them.

    python benchmarks/sweep.py [--seed SEED] [--count COUNT] [--families NAME ...] [--points N ...] [--json FILE]

It needs PyTorch, CuPy, array-api-compat and a GPU of 80 GB. To profile a point with Nsight Compute:

    ncu --profile-from-start off python benchmarks/sweep.py --seed 1 --points 17 --once
"""

import argparse
import contextlib
import dataclasses
import json
import math
import multiprocessing
import os
import statistics
import types
import warnings
from collections.abc import Callable

import array_api_compat.cupy
import array_api_compat.torch
import cupy
import cupyx.scipy.special
import torch
from checked_calls import widen
from points import ALGORITHM_FAMILIES, FAMILIES, draw_point, draw_points
from timing import copy_rate, error_in_norm, free_memory, launch, load, seconds

import baracuda_array as ba

#: A point that moves this much is large: twice an H100's cache, and several times what Python takes for a launch.
LARGE_BYTES = 100e6
ROUNDS, ROUND_SECONDS = 3, 0.004
#: A small plan gets its own kernel by its 65th launch, and a recurring call its quick host path by its 17th.
WARMING_CALLS, WARMING_SECONDS = 70, 0.1
#: A peer can take minutes over a large point. It first gets one that is this many times smaller, and stops there if
#: that takes longer than this many times our whole point; its time is then a lower bound. Stacks and selection,
#: where a peer can be a thousand times slower, have a still smaller trial before that one.
TRIAL_SIZE, TRIAL_FACTOR, HOPELESS = 1 << 22, 32, 2
#: The seconds that a trial may always take. A few matrices can take a peer longer than many, which it takes together.
PATIENCE, ALGORITHM_PATIENCE = 1e-3, 20e-3
#: While compiling, only a few processes at a time hold points of more than this many elements.
CROWDED_SIZE, CROWDED_PLACES = 3e7, 3
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 4e-2}
CHECKED_ELEMENTS = 1 << 24


@dataclasses.dataclass(frozen=True)
class Library:
    xp: object
    nn: object
    load: Callable
    #: The library's own namespace, for what the standard lacks.
    module: object


CUPY_LAYERS = types.SimpleNamespace(softmax=cupyx.scipy.special.softmax, log_softmax=cupyx.scipy.special.log_softmax)
#: array-api-compat spends further kernels on these.
TORCH_NATIVES = {
    "take": lambda x, indices, axis: torch.index_select(x, axis, indices),
    "take_along_axis": lambda x, indices, axis: torch.gather(x, axis, indices),
    "any": lambda x, axis: torch.any(x, axis),
}
TORCH = types.SimpleNamespace(**vars(array_api_compat.torch) | TORCH_NATIVES)
OURS = Library(ba, ba.nn, load, ba)
PEERS = {
    "PyTorch": Library(TORCH, torch.nn.functional, lambda tensor: tensor, torch),
    "CuPy": Library(array_api_compat.cupy, CUPY_LAYERS, cupy.from_dlpack, cupy),
}


def buffers(point):
    def draw(operand):
        dtype, size = getattr(torch, operand.dtype), (operand.layout.length(operand.shape),)
        if dtype.is_floating_point or dtype.is_complex:
            return torch.randn(size, dtype=dtype, device="cuda")
        high = operand.high or (2 if dtype == torch.bool else min(torch.iinfo(dtype).max, 1 << 30))
        return torch.randint(high, size, dtype=dtype, device="cuda")

    torch.manual_seed(point.number)
    tensors = [draw(operand) for operand in point.operands()]
    if point.content:
        first = views(PEERS["PyTorch"], point, tensors)[0]
        first.copy_(point.content(first))
    return tensors


def views(library, point, tensors):
    pairs = zip(point.operands(), tensors, strict=True)
    return [operand.layout.view(library.xp, library.load(tensor), operand.shape) for operand, tensor in pairs]


def bind(library, point, tensors):
    arrays = views(library, point, tensors)
    return lambda: point.op.function(library, point, *arrays)


def warm_seconds(call):
    seconds(call, launch, 1)
    return seconds(call, launch, 1)


def trials(point):
    if point.op.family in ("stack", "selection"):
        return list(dict.fromkeys([point.shrunk(TRIAL_FACTOR**2), point.shrunk(TRIAL_FACTOR)]))
    return [point.shrunk(TRIAL_FACTOR)] if point.size > TRIAL_SIZE else []


def parts(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def start_compiler(semaphore):
    global places
    places = semaphore
    warnings.simplefilter("ignore")


def compile_kernels(point):
    """Fill our disk cache and CuPy's. Whatever fails here fails again, in sight, when the point is measured."""
    with places if point.size > CROWDED_SIZE else contextlib.nullcontext():
        for library, problem in ((OURS, point), (PEERS["CuPy"], [*trials(point), point][0])):
            with contextlib.suppress(Exception):
                seconds(bind(library, problem, buffers(problem)), launch, 1)
        free_memory()


def relative_error(point, result, peer, tensors):
    """Against the peer in double precision and then rounded as ours is, on an even sample of the elements."""
    if point.op.family in ("reduction", "scan", "softmax", "norm") and (tensors[0].dtype.to_real() in TOLERANCES):
        tensors = [tensor.to(torch.promote_types(tensor.dtype, torch.float64)) for tensor in tensors]
    got, wanted = torch.from_dlpack(result), torch.from_dlpack(bind(peer, point, tensors)())
    if got.shape != wanted.shape:
        return math.inf
    step, wide = got.numel() // CHECKED_ELEMENTS | 1, torch.complex128 if got.is_complex() else torch.float64
    allowed = TOLERANCES.get(got.dtype.to_real(), 0)
    got, wanted = (x.reshape(-1)[::step] for x in (got, wanted))
    error = error_in_norm(got.to(wide), wanted.to(got.dtype).to(wide))
    return error if not error <= allowed else 0


def checked_error(point, result, tensors):
    """That of the first pair in the op's own check that disagrees. Only quantiles and matrices may differ at all."""
    results = [torch.from_dlpack(part) for part in parts(result)]
    exact = point.op.family == "selection" and not point.name.endswith(("median", "quantile"))
    allowed = 0 if exact else TOLERANCES.get(results[0].dtype.to_real(), 0)
    for got, wanted in point.op.check(point, results, *views(PEERS["PyTorch"], point, tensors)):
        error = error_in_norm(widen(got), widen(wanted)) if got.shape == wanted.shape else math.inf
        if not error <= allowed:
            return error
    return 0


def measure(point):
    """The libraries take turns, and each time is the median of the rounds."""
    tensors = buffers(point)
    calls = {"ours": bind(OURS, point, tensors)}
    seconds(calls["ours"], launch, max(1, min(WARMING_CALLS, int(WARMING_SECONDS / warm_seconds(calls["ours"])))))
    times, bounds = {"ours": seconds(calls["ours"], launch, 1)}, {}
    patience = max(ALGORITHM_PATIENCE if point.op.family in ALGORITHM_FAMILIES else PATIENCE, HOPELESS * times["ours"])
    for name, peer in PEERS.items():
        with contextlib.suppress(Exception):  # A peer lacks some dtypes and ops, and says so in many ways.
            tried = (warm_seconds(bind(peer, small, buffers(small))) for small in trials(point))
            if time := next((time for time in tried if time > patience), None):
                bounds[name] = time
                continue
            call = bind(peer, point, tensors)
            times[name], calls[name] = warm_seconds(call), call
    repeats = {name: max(1, int(ROUND_SECONDS / time)) for name, time in times.items() if time < 10 * times["ours"]}
    rounds = [{name: seconds(calls[name], launch, count) for name, count in repeats.items()} for _ in range(ROUNDS)]
    times |= {name: statistics.median(one[name] for one in rounds) for name in repeats}
    with ba.profile() as profile:
        launch(result := calls["ours"]())
    row = {"number": point.number, "point": str(point), "family": point.op.family, "seconds": times | bounds}
    row |= {"bounds": list(bounds), "bytes": point.traffic(sum(part.nbytes for part in parts(result)))}
    row["launches"] = [(one.sku, one.seconds) for one in profile.launches]
    finished = sorted(times.keys() - {"ours"}, key=times.get)
    calls.clear()
    if point.size > CROWDED_SIZE:
        free_memory()
    if point.op.check:
        return row | {"error": checked_error(point, result, tensors)}
    with contextlib.suppress(IndexError, torch.OutOfMemoryError, MemoryError):
        row["error"] = relative_error(point, result, PEERS[finished[0]], tensors)
    return row


def speed_up(row):
    return min(time for name, time in row["seconds"].items() if name != "ours") / row["seconds"]["ours"]


def is_listed(row):
    """Whether the point measures an algorithm, and not just the host."""
    return row["bytes"] >= LARGE_BYTES or row["family"] in ALGORITHM_FAMILIES


def report(rows, rate, worst):
    def ceiling(row):
        return row["bytes"] / rate / row["seconds"]["ours"]

    def median(function, some, style):
        return format(statistics.median(map(function, some)), style) if some else ""

    alone, rows = sum(len(row["seconds"]) == 1 for row in rows), [row for row in rows if len(row["seconds"]) > 1]
    print(
        "\n| family | points | large | median speed-up, small | large | worst large | under 0.8x | median of ceiling |"
    )
    print("|---" * 8 + "|")
    for family in (*dict.fromkeys(FAMILIES), *ALGORITHM_FAMILIES, "all"):
        if not (some := [row for row in rows if family in (row["family"], "all")]):
            continue
        small, large = ([row for row in some if (row["bytes"] >= LARGE_BYTES) == big] for big in (False, True))
        cells = [family, len(some), len(large), median(speed_up, small, ".2f"), median(speed_up, large, ".2f")]
        cells += [f"{min(map(speed_up, large)):.2f}" if large else "", sum(speed_up(row) < 0.8 for row in large)]
        cells.append(median(ceiling, [row for row in large if row["family"] != "sort"], ".0%"))
        print("|", " | ".join(map(str, cells)), "|")
    print("\n| number | slowest points | ours, ms | speed-up | of ceiling |\n" + "|---" * 5 + "|")
    for row in sorted(filter(is_listed, rows), key=speed_up)[:worst]:
        figures = f"{row['seconds']['ours'] * 1e3:.3g} | {speed_up(row):.2f}x | {ceiling(row):.0%}"
        print(f"| {row['number']} | {row['point']} | {figures} |")
    print(f"\n{sum('error' in row for row in rows)} of {len(rows)} results were compared with a peer's.")
    print(f"{alone} more points are left out, since neither peer can run them.")


def run_once(point):
    call = bind(OURS, point, buffers(point))
    seconds(call, launch, 1)
    print(point.number, point, flush=True)
    with torch.cuda.profiler.profile():
        seconds(call, launch, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--count",
        type=int,
        default=500,
        help="run this many points, and a quarter as many of the families tall, stack and selection",
    )
    which.add_argument("--points", type=int, nargs="+", metavar="N", help="run the points with these numbers")
    families = (*dict.fromkeys(FAMILIES), *ALGORITHM_FAMILIES)
    parser.add_argument("--families", nargs="+", choices=families, help="run COUNT points in all, of these families")
    parser.add_argument("--worst", type=int, default=10, help="list this many of the slowest points")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--json", type=argparse.FileType("w"), help="write a line for each point to this file")
    how.add_argument("--once", action="store_true", help="time nothing, and launch our kernels once for a profiler")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.points and options.families:
        parser.error("give --points or --families, not both")
    points = [draw_point(options.seed, number) for number in options.points or ()]
    points = points or draw_points(options.seed, options.count, options.families)
    if options.once:
        for point in points:
            run_once(point)
            free_memory()
        return
    context = multiprocessing.get_context("spawn")
    if workers := min(os.cpu_count() - 2, len(points) // 10):
        with context.Pool(workers, start_compiler, [context.Semaphore(CROWDED_PLACES)]) as pool:
            pool.map(compile_kernels, points, chunksize=1)
    rate, rows, faults = copy_rate(), [], []
    print(f"{torch.cuda.get_device_name()}, copy rate {rate / 1e12:.2f} TB/s, seed {options.seed}", flush=True)
    for point in points:
        try:
            rows.append(row := measure(point))
        except Exception as error:
            faults.append(f"{point.number}, {point}: {error!r}")
            print(faults[-1], flush=True)
        else:
            times = (f"{name} {'>' * (name in row['bounds'])}{time * 1e3:.3g}" for name, time in row["seconds"].items())
            print(f"{point.number} {point}: {', '.join(times)} ms{', WRONG' * bool(row.get('error'))}", flush=True)
            if row.get("error"):
                faults.append(f"{point.number}, {point}: wrong result, with a relative error of {row['error']:.1e}")
            if options.json:
                print(json.dumps(row | {"rate": rate}), file=options.json, flush=True)
        if point.size > TRIAL_SIZE:
            free_memory()
    report(rows, rate, options.worst)
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
