"""CUDA devices: driver, memory, compiler, code generation and algorithms."""
