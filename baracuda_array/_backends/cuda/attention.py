"""The algorithms for attention."""

from __future__ import annotations

from ..._planning.plan import Algorithm
from . import cudnn_attention
from .driver import Driver


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [
        Algorithm.of("cudnn", "cudnn", cudnn_attention.build, driver),
    ]
