"""The ops that are a composite with kernels, a folder for each family."""
