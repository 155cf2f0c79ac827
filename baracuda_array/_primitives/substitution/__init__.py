"""Small triangular systems."""
