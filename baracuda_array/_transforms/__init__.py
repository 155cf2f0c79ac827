"""Differentiation and `vmap`. Cotangents follow JAX: that of a holomorphic op is `g * f'(z)`, with no conjugate."""
