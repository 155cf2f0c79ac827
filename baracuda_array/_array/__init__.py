"""Array, and the application of primitives to it."""
