"""Array's operators and methods, which are made of the layers below, and the hooks of NumPy, SciPy, pickle and Dask."""
