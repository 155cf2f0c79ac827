"""Sampling images at a grid of points."""
