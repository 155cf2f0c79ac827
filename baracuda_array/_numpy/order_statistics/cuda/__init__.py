"""The algorithms of selection on a GPU."""
