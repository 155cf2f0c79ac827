"""Time steps of whole models, with and without `jit`, beside eager PyTorch and a CUDA graph of PyTorch's step.

    python benchmarks/models.py [--only WORD] [--profile]

The Llama is the one in examples/networks, with the shapes of Llama 3.2 1B. All libraries start from the same seeded
weights, and their results must agree; the difference is the largest of the first steps, in norm. A step whose shapes
change has no graph and no `jit`.
Host time is that in which Python launches a step on an idle GPU. A launch is one of `profile`,
which can be several kernels. It needs PyTorch, and prints a Markdown table.
"""

import argparse
import gc
import statistics
import sys

import torch
from model_steps import MOST_STEPS, WORKS
from timing import ba, error_in_norm, free_memory, host_seconds, launch, seconds
from training import eager, profiled, tensor

from baracuda_array._core import background

#: The steps that are compared. They also warm up: small kernels are compiled once they have recurred.
CHECKED_STEPS = 12
#: By how much results may differ. The libraries round at different places: on the CPU, with all the layers at their
#: full width, decoding differs by 3e-2 in bfloat16 and BERT by 1e-3 in float16.
TOLERANCES = {ba.bfloat16: 1e-1, ba.float16: 1e-2, ba.float32: 1e-3}
#: The steps that PyTorch takes before a capture, in which it makes its handles, plans and optimiser state.
UNCAPTURED_STEPS = 3
ROUNDS, ROUND_STEPS = 5, 8
assert CHECKED_STEPS + ROUNDS * (ROUND_STEPS + 1) + 3 <= MOST_STEPS  # Three are for the profiles.


class Mismatch(Exception):
    pass


def replays(step):
    """Yields the result of each of PyTorch's steps. After the first few they are replays of a CUDA graph."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    for _ in range(UNCAPTURED_STEPS):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            result = step()
        torch.cuda.synchronize()
        yield result
    # By default a call of the driver by one of our threads could spoil the capture.
    with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
        result = step()
    while True:
        graph.replay()
        yield result


def steps_of(work, graphs):
    """Each library's step, with a state of its own."""
    arrays = work.start()
    steps = {"ours": work.ours(eager, *arrays)} | ({"ours, jit": work.ours(ba.jit, *arrays)} if work.repeats else {})
    steps["PyTorch"] = work.theirs(*arrays)
    if graphs and work.repeats:
        steps["PyTorch graph"] = replays(work.theirs(*arrays)).__next__
    return steps


def compare(work, steps):
    """Takes the first steps, and returns each library's largest difference from eager PyTorch."""
    worst = dict.fromkeys(steps, 0.0)
    for number in range(1, CHECKED_STEPS + 1):
        results = {name: step() for name, step in steps.items()}
        for name in [name for name in steps if name.startswith("ours")]:
            launch(results[name])  # As when it is timed, so that the same kernels are compiled.
            results[name] = tensor(results[name])
        for name, result in results.items():
            error = error_in_norm(result.double(), results["PyTorch"].double())
            if not error <= TOLERANCES[work.dtype]:
                raise Mismatch(f"{work}: in step {number}, {name} differs from PyTorch by {error:.2g} in norm")
            worst[name] = max(worst[name], error)
    return worst


def measure(work, profiles):
    """Prints a row for each library, and returns any profile. The libraries take turns, and a time is a median."""
    steps = steps_of(work, graphs=True)
    differences, rounds = compare(work, steps), {name: [] for name in steps}
    background.finish()  # Compiling would slow every library's Python.
    for _ in range(ROUNDS):
        for name, step in steps.items():
            rounds[name].append((seconds(step, launch, ROUND_STEPS), host_seconds(step, launch)))
    times = {name: [*map(statistics.median, zip(*rounds[name], strict=True))] for name in steps}
    with ba.profile() as profile:
        launch(steps["ours"]())
    for name, (whole, host) in times.items():
        cells = [f"{work}, {work.dtype.name}", name, f"{whole * 1e3:.3f}"]
        cells += [f"{times[peer][0] / whole:.2f}x" if peer in times else "" for peer in ("PyTorch", "PyTorch graph")]
        cells += [f"{host * 1e3:.3f}", str(len(profile.launches)) if name == "ours" else ""]
        cells += ["" if name == "PyTorch" else f"{differences[name]:.1e}"]
        print("|", " | ".join(cells), "|", flush=True)
    return [profiled(work, lambda: launch(steps["ours"]()))] if profiles else []


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the steps whose name holds this word")
    parser.add_argument("--profile", action="store_true", help="also print our costliest launches, by plan and ops")
    options = parser.parse_args()
    if not (chosen := [work for work in WORKS if options.only.lower() in str(work).lower()]):
        parser.error(f"no step's name holds {options.only!r}; there are {'; '.join(map(str, WORKS))}")
    if not torch.cuda.is_available() or ba.Device() == ba.Device("cpu"):
        raise SystemExit("both libraries need a GPU; `python -m baracuda_array` says what we find")
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}, Python {sys.version.split()[0]}")
    columns = ["step", "library", "ms", "speed-up", "over the graph", "host ms", "launches", "difference"]
    print("\n|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    profiles, mismatches = [], []
    for work in chosen:
        try:
            profiles += measure(work, options.profile)
        except Mismatch as mismatch:  # A wrong step is not timed, but the others are.
            mismatches.append(str(mismatch))
        gc.collect()
        free_memory()
    print(*profiles, sep="\n")
    if mismatches:
        raise SystemExit("\n".join(mismatches))


if __name__ == "__main__":
    main()
