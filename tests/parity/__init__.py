"""Property tests that make the same call of this library and of NumPy."""
