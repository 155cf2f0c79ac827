"""The CUDA algorithms for sorting and searching."""
