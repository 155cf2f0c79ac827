"""Matrix products on tensor cores, for other kernels to build on."""
