"""The array operators of `jax.lax`, with the segment operators of `jax.ops`."""

__all__ = [name for name in dir() if not name.startswith("_")]
