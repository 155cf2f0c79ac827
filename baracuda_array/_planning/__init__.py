"""Descriptors of work, and the choice and caching of plans for them."""
