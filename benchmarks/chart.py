"""The chart of `run.py`: a dot for each row of each suite."""

import statistics

import matplotlib
from matplotlib.figure import Figure

LABELS = {
    "scripts": "NumPy-style scripts",
    "programs": "whole programs",
    "loops": "loops over slices",
    "host": "small arrays",
    "kernels": "single functions",
    "algorithms": "tall, stacks, selection",
    "vendor": "matmul, FFT, linalg",
    "shapes": "odd shapes and layouts",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "nn": "layers bound by memory",
    "dense": "layers bound by arithmetic",
    "bespoke": "convolution without cuDNN",
    "layers": "other layers",
}
WIN, LOSS, TICKS = "#2a6fbb", "#d1452e", (0.5, 1, 2, 4, 8, 16, 32)


def draw(speed_ups, gpu, path):
    """`speed_ups` gives, for each suite, the speed-up of each of its rows."""
    means = {suite: statistics.geometric_mean(rows.values()) for suite, rows in speed_ups.items()}
    suites = sorted(means, key=means.get)
    figure = Figure(figsize=(8, 1.1 + 0.24 * len(suites)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="0.4", linewidth=0.8)
    for height, suite in enumerate(suites):
        ratios = list(speed_ups[suite].values())
        colours = [LOSS if ratio < 1 else WIN for ratio in ratios]
        axes.scatter(ratios, [height] * len(ratios), s=28, c=colours, alpha=0.6, linewidths=0)
    axes.scatter([means[suite] for suite in suites], range(len(suites)), s=130, c="black", marker="|")
    axes.set_yticks(range(len(suites)), [f"{LABELS[suite]}, {means[suite]:.1f}x" for suite in suites])
    axes.set_xscale("log", base=2)
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_title(f"Speed-up over the faster of eager PyTorch and CuPy\n{gpu}", fontsize=10)
    axes.set_xlabel("A dot is a benchmark, red if we lose. A bar is the geometric mean.", fontsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False, labelsize=9)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
