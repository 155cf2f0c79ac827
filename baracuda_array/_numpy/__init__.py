"""NumPy's conveniences beyond the standard."""
