"""The kernels of fused programs."""
