"""The algorithms for convolutions."""

from __future__ import annotations

from ...._backends.cuda.runtime.driver import Driver
from ...._planning.plan import Algorithm
from . import cudnn_conv, direct, im2col, implicit_gemm


def algorithms(driver: Driver) -> list[Algorithm]:
    """Best first."""
    return [
        Algorithm.of("cudnn", "cudnn", cudnn_conv.build, driver).unless(cudnn_conv.drawback),
        Algorithm.of("implicit_gemm", "bespoke", implicit_gemm.build, driver),
        Algorithm.of("im2col", "cublas", im2col.build, driver).unless(im2col.drawback),
        Algorithm.of("direct_conv", "bespoke", direct.build, driver),
    ]
