"""Reverse-mode differentiation. Cotangents follow JAX: that of a holomorphic op is `g * f'(z)`, with no conjugate."""
