"""The CUDA algorithms for gathers, scatters and masks."""
