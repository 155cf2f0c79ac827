"""The algorithms for convolutions."""

from __future__ import annotations

from ..._planning.plan import Algorithm
from . import cudnn_plans
from .driver import Driver


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [
        Algorithm.of("cudnn", "cudnn", cudnn_plans.convolution, driver),
    ]
