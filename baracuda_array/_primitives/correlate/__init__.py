"""Sliding dot products of vectors."""
