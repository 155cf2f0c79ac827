"""The algorithms for attention."""

from ...._planning.plan import Algorithm
from . import cudnn_attention, tiled

ALGORITHMS = (
    Algorithm(
        "cudnn", "cudnn", cudnn_attention.build,
        "Half precision with no mask but the causal one. Unless forced, it declines small problems, and on Hopper "
        "those that our kernels run about as fast.",
        drawback=cudnn_attention.drawback,
    ),
    Algorithm(
        "tiled_attention", "bespoke", tiled.build,
        "An online softmax with no atomics: half precision on tensor cores, float32 and float64 in register tiles.",
    ),
)  # fmt: skip
