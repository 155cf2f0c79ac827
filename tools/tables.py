"""Write the manual's tables of functions and of algorithms from the records: python tools/tables.py"""

import inspect
from pathlib import Path

import baracuda_array as xp
from baracuda_array._layers.catalog import entries
from baracuda_array._planning.op import ops

DOCS = Path(__file__).parents[1] / "docs"
FUNCTIONS = """\
# The functions of `nn` and `lax`

`tools/tables.py` generates this page. *Dtypes* are those of the main operand: *floats* are float16, bfloat16,
float32 and float64, *inexact* adds the complex ones, *real* is floats and integers, and *numbers* is all but bool.
*Signed* is numbers but the unsigned. In `lax`, ordering and bitwise operators take bool as well.
*Gradient* names the arguments that have one. Every function runs on any device; [*algorithms*](algorithms.md) are
those of its ops on a GPU, beyond fused maps and reductions. *Deterministic* is about the default on a GPU.
Under `prefer(deterministic=True)`, and on the CPU, every function is.
"""
ALGORITHMS = """\
# Algorithms

`tools/tables.py` generates this page. `plans.prefer` takes the first column as `algorithm` and the second as `backend`.
*Ops* are named as `profile` shows them. An op tries its algorithms in turn, and takes the first that does not decline.
"""
DETERMINISM = {"": "yes", "forward": "backward only", "backward": "forward only", "both": "no"}


def table(heads, rows):
    """The lines of a table."""
    return [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *(f"| {' | '.join(row)} |" for row in rows), ""]


def quoted(names):
    """Each name once, as code."""
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names))


def functions_page():
    """The text of functions.md."""
    lines = [FUNCTIONS]
    for module in (xp.nn, xp.lax, xp.lax.linalg):
        rows = []
        for name in sorted(module.__all__):
            if not inspect.isclass(function := getattr(module, name)) and not inspect.ismodule(function):
                entry = entries[function]
                kernels = quoted(a.name for op in entry.ops for a in op.algorithms if a.provider != "numpy")
                rows.append((f"`{name}`", entry.dtypes, entry.gradient or "none", kernels, DETERMINISM[entry.atomics]))
        lines += [f"## `{module.__name__.partition('.')[2]}`\n"]
        lines += table(("Function", "Dtypes", "Gradient", "Algorithms", "Deterministic"), rows)
    return "\n".join(lines)


def algorithms_page():
    """The text of algorithms.md."""
    users = {}
    for op in sorted(ops, key=lambda op: op.name):
        for algorithm in op.algorithms:
            users.setdefault((algorithm.name, algorithm.provider, algorithm.summary), []).append(op.name)
    rows = [
        (f"`{name}`", f"`{provider}`", "every primitive" if provider == "numpy" else quoted(names), summary)
        for (name, provider, summary), names in sorted(users.items(), key=lambda item: item[0][1] == "numpy")
    ]
    return "\n".join([ALGORITHMS, *table(("Algorithm", "Backend", "Ops", "Used for"), rows)])


PAGES = {DOCS / "functions.md": functions_page, DOCS / "algorithms.md": algorithms_page}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
