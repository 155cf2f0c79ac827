"""The driver, memory, and compiling and loading kernels."""
