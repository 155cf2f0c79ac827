"""The CPU device, which runs every op at once with NumPy."""
