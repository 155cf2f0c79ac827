"""The algorithms for attention."""

from __future__ import annotations

from ..._planning.plan import Algorithm
from .driver import Driver


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return []
