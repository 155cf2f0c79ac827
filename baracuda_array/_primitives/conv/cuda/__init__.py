"""The algorithms for convolutions."""

from ...._planning.plan import Algorithm
from . import cudnn_conv, direct, im2col, implicit_gemm

ALGORITHMS = (
    Algorithm(
        "cudnn", "cudnn", cudnn_conv.build,
        "cuDNN's convolutions. It plans for each shape, so it declines small problems unless forced.",
        drawback=cudnn_conv.drawback,
    ),
    Algorithm(
        "implicit_gemm", "bespoke", implicit_gemm.build,
        "Convolutions without groups on tensor cores, in half precision or TF32: by wgmma on Hopper, else by mma.sync.",
    ),
    Algorithm(
        "im2col", "cublas", im2col.build,
        "Convolutions as cuBLASLt's products, a chunk of the positions at a time. A 1x1 weight needs no gathering.",
        drawback=im2col.drawback,
    ),
    Algorithm(
        "direct_conv", "bespoke", direct.build,
        "Depthwise convolutions, from a tile in registers; and any other, of any dtype and strides, with no workspace.",
    ),
)  # fmt: skip
