"""Factorisations of small matrices by our own kernels, which read their operands where they lie."""
