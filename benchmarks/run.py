"""Time baracuda_array beside PyTorch, CuPy and torch.compile on one GPU, and check every result against a peer's.

    python benchmarks/run.py [SUITE ...] [--only WORD] [--no-compile] [--chart FILE]

It needs PyTorch, torchvision, CuPy, scikit-learn and array-api-compat, and prints a Markdown table for each suite.
`loops` also shows NumPy on the host, which is no peer. The chart also needs matplotlib.
"""

import argparse
import contextlib
import dataclasses
import os
import statistics
import sys
import tempfile
import types
import warnings
from collections.abc import Callable
from pathlib import Path

os.environ["SCIPY_ARRAY_API"] = "1"

import algorithms  # noqa: F401
import array_api_compat.cupy
import array_api_compat.torch
import cupy
import layers  # noqa: F401
import loops  # noqa: F401
import numpy as np
import programs  # noqa: F401
import scipy
import sklearn
import torch
import torchvision
from timing import copy_rate, error_in_norm, free_memory, launch, load, seconds
from workloads import TOLERANCES, WORKLOADS, parts

import baracuda_array as ba

COMPILED_SUITES, LAYER_SUITES = ("scripts", "programs"), ("nn", "dense", "bespoke", "layers")
SUITES = (*COMPILED_SUITES, "loops", "host", "kernels", "algorithms", "vendor", "shapes", "scipy", "sklearn")
SUITES += LAYER_SUITES
ROUNDS, ROUND_SECONDS = 5, 0.02
#: Tensor cores draw enough power to move the clock, which takes longer to settle.
LONG_ROUNDS = {"dense": 0.1, "bespoke": 0.1}


def torch_vjp(function, *tensors):
    result = function(*(tensor.requires_grad_() for tensor in tensors))
    return result, lambda seed: torch.autograd.grad(result, tensors, seed, retain_graph=True)


@dataclasses.dataclass
class Library:
    namespace: object
    #: Makes the library's own copy of a tensor.
    load: Callable
    #: Makes sure that the work for a result has been launched.
    launch: Callable = lambda result: None
    wrap: Callable = lambda function: function
    nn: object = None
    vjp: Callable | None = None


TORCH_LAYERS = types.SimpleNamespace(**vars(torch.nn.functional) | vars(torchvision.ops))
#: PyTorch's own functions under the standard's names and defaults, which torch.compile traces without a break.
TORCH_NATIVES = {
    "astype": lambda x, dtype: x.to(dtype),
    "cumulative_sum": torch.cumsum,
    "max": torch.amax,
    "roll": lambda x, shift, axis: torch.roll(x, shift, axis),
    "sort": lambda x: torch.sort(x).values,
    "std": lambda x, **options: torch.std(x, correction=0, **options),
}
LIBRARIES = {
    "ours": Library(ba, load, launch, nn=ba.nn, vjp=ba.vjp),
    "PyTorch": Library(array_api_compat.torch, torch.clone, nn=TORCH_LAYERS, vjp=torch_vjp),
    "CuPy": Library(array_api_compat.cupy, lambda tensor: cupy.from_dlpack(tensor).copy()),
    "torch.compile": Library(
        types.SimpleNamespace(**vars(torch) | TORCH_NATIVES),
        torch.clone,
        wrap=lambda function: torch.compiler.reset() or torch.compile(function),
    ),
    "NumPy": Library(np, lambda tensor: tensor.cpu().numpy()),
}


def draw(description):
    if callable(description):
        return description()
    dtype = getattr(torch, description.dtype)
    if not (dtype.is_floating_point or dtype.is_complex):
        return torch.randint(description.high, description.shape, dtype=dtype, device="cuda")
    options = {"size": description.shape, "dtype": dtype, "device": "cuda"}
    tensor = (
        torch.randn(**options) ** description.power if description.normal else torch.rand(**options) + description.low
    )
    if description.diagonal:
        tensor.diagonal(dim1=-2, dim2=-1).add_(description.diagonal)
    return tensor.contiguous(memory_format=torch.channels_last) if description.channels_last else tensor


def bind(library, work, tensors):
    arrays = [library.load(tensor) for tensor in tensors]
    namespace = library.nn if work.suite in LAYER_SUITES else library.namespace
    body = work.in_torch if work.in_torch and library is LIBRARIES["PyTorch"] else work.function
    function = library.wrap(lambda *args: body(namespace, *args))
    if not work.varied:
        return lambda: function(*arrays)
    result, pullback = library.vjp(lambda *varied: function(*varied, *arrays[work.varied :]), *arrays[: work.varied])
    torch.manual_seed(1)
    seed = library.load(draw(dataclasses.replace(work.inputs[0], shape=tuple(result.shape))))
    return lambda: pullback(seed)


def check(work, got, wanted):
    for ours, theirs in zip(parts(got), parts(wanted), strict=True):
        ours, theirs = (torch.from_dlpack(x) if hasattr(x, "__dlpack__") else torch.tensor(x) for x in (ours, theirs))
        error = error_in_norm(ours, theirs.to(torch.promote_types(theirs.dtype, torch.float64)))
        allowed = work.tolerance or TOLERANCES.get(str(theirs.dtype).removeprefix("torch."), 0)
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or not error <= allowed:
            raise SystemExit(f"{work.name}: wrong result, with a relative error of {error:.1e}")


def launch_counts(timers):
    """Ours, and the kernels of torch.compile."""
    with ba.profile() as ours:
        seconds(*timers["ours"], 1)
    if "torch.compile" not in timers:
        return str(len(ours.launches))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        seconds(*timers["torch.compile"], 1)
    kernels = [event for event in theirs.events() if event.device_type.name == "CUDA" and event.name[:3] != "Mem"]
    return f"{len(ours.launches)} to {len(kernels)}"


def measure(work, names, bytes_per_second):
    """One row of the table. The libraries take turns, and each time is the median of the rounds."""
    torch.manual_seed(0)
    tensors = [draw(description) for description in work.inputs]
    timers = {name: (bind(LIBRARIES[name], work, tensors), LIBRARIES[name].launch) for name in names}
    first = {"ours": seconds(*timers["ours"], 1)}
    for name in names[1:3]:
        try:
            seconds(*timers[name], 1)
        except (TypeError, RuntimeError):  # Some of SciPy's functions fail on a peer's arrays.
            del timers[name]
    peers = [name for name in ("PyTorch", "CuPy") if name in timers]
    for name in timers.keys() - {"ours", *peers}:
        seconds(*timers[name], 1)
    check(work, timers["ours"][0](), timers[peers[0]][0]())
    window = LONG_ROUNDS.get(work.suite, ROUND_SECONDS)
    repeats = {name: max(1, min(2000, int(window / seconds(*timer, 2)))) for name, timer in timers.items()}
    rounds = [{name: seconds(*timer, repeats[name]) for name, timer in timers.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(one[name] for one in rounds) for name in timers}
    speed_up = min(times[name] for name in peers) / times["ours"]
    floor = work.traffic * tensors[0].nbytes / bytes_per_second
    cells = [f"{times[name] * 1e3:.3g}" if name in times else "fails" for name in names]
    cells += [f"{speed_up:.2f}x", f"{floor / times['ours']:.0%}" if floor else "", f"{first['ours'] * 1e3:.0f}"]
    cells += [launch_counts(timers)] if work.suite == "programs" else []
    print("|", " | ".join([work.name, *cells]), "|", flush=True)
    return speed_up


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", help="run the rows whose name holds this word")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the speed-ups, as SVG or PNG")
    options = parser.parse_args()
    if options.chart:
        import chart  # Before the measuring, so that a missing matplotlib costs no time.
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}")
    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    sklearn.set_config(array_api_dispatch=True)
    rate = copy_rate()
    versions = f"PyTorch {torch.__version__}, CuPy {cupy.__version__}, SciPy {scipy.__version__}, "
    versions += f"scikit-learn {sklearn.__version__}, Python {sys.version.split()[0]}"
    print(f"{torch.cuda.get_device_name()}, copy rate {rate / 1e12:.2f} TB/s; {versions}; times in ms")
    speed_ups = {}
    for suite in options.suites or SUITES:
        compiles = suite in COMPILED_SUITES and not options.no_compile
        names = list(LIBRARIES)[: 2 if suite in LAYER_SUITES else 3 + compiles] + ["NumPy"] * (suite == "loops")
        columns = [suite, *names, "speed-up", "of ceiling", "first call", *["launches"] * (suite == "programs")]
        print("\n|", " | ".join(columns), "|\n|" + "---|" * len(columns))
        ratios = {}
        for work in WORKLOADS:
            if work.suite == suite and options.only in work.name:
                with ba.plans.prefer(backend="bespoke") if suite == "bespoke" else contextlib.nullcontext():
                    ratios[work.name] = measure(work, names, rate)
                free_memory()
        if ratios:
            speed_ups[suite] = ratios
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios.values())
            print(f"\nGeometric mean {mean:.2f}x, worst {worst:.2f}x")
    if options.chart and speed_ups:
        chart.draw(speed_ups, torch.cuda.get_device_name(), options.chart)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["BARACUDA_CACHE_DIR"] = empty_cache
        main()
