"""Elimination with pivots that the vendor has no batched routine for, and the permutations that pivots make."""
