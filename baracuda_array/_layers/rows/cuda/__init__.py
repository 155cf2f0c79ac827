"""The geometry and the launches of the row kernels."""
