"""Gathers, scatters and masks, and the indexing that is built on them."""
