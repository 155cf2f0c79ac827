"""Runs the GPU's tests under compute-sanitizer, so that a report fails the test that caused it."""
