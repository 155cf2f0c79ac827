"""Cutting pending expressions into groups, and launching them."""
