"""Write docs/functions.md, the table of `nn` and `lax`, from the functions' own entries: python tools/layer_table.py"""

from pathlib import Path

import baracuda_array as xp
from baracuda_array._layers.catalog import entries

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
INTRODUCTION = """\
# The functions of `nn` and `lax`

`tools/layer_table.py` generates this page. *Dtypes* are those of the main operand: *floats* are float16, bfloat16,
float32 and float64, *inexact* adds the complex ones, *real* is floats and integers, and *numbers* is all but bool.
*Signed* is numbers but the unsigned. In `lax`, ordering and bitwise operators take bool as well.
*Gradient* names the arguments that have one. Every function runs on any device; *algorithms* are
its kernels on a GPU, by the names that `plans.prefer` takes. *Deterministic* is about the default on a GPU.
Under `prefer(deterministic=True)`, and on the CPU, every function is.
"""
DETERMINISM = {"": "yes", "forward": "backward only", "backward": "forward only", "both": "no"}


def page():
    """The text of the page."""
    lines = [INTRODUCTION]
    for module in (xp.nn, xp.lax):
        lines += [f"## `{module.__name__.rpartition('.')[2]}`\n"]
        lines += ["| Function | Dtypes | Gradient | Algorithms | Deterministic |", "|---" * 5 + "|"]
        for name in sorted(module.__all__):
            if not isinstance(function := getattr(module, name), type):
                dtypes, gradient, algorithms, atomics = entries[function]
                kernels = ", ".join(f"`{algorithm}`" for algorithm in algorithms)
                lines += [f"| `{name}` | {dtypes} | {gradient or 'none'} | {kernels} | {DETERMINISM[atomics]} |"]
        lines += [""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
