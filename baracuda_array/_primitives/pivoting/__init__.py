"""LDL with pivots, LU without them, and the permutations that pivots make."""
