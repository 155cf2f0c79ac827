"""The algorithms for attention."""

from __future__ import annotations

from ...._backends.cuda.runtime.driver import Driver
from ...._planning.plan import Algorithm
from . import cudnn_attention, tiled


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [
        Algorithm.of("cudnn", "cudnn", cudnn_attention.build, driver).unless(cudnn_attention.drawback),
        Algorithm.of("tiled_attention", "bespoke", tiled.build, driver),
    ]
