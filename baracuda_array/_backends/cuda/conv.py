"""The algorithms for convolutions."""

from __future__ import annotations

from ..._planning.plan import Algorithm
from . import cudnn_conv
from .driver import Driver


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [
        Algorithm.of("cudnn", "cudnn", cudnn_conv.build, driver),
    ]
