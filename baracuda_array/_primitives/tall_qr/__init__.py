"""The QR factorisation of matrices with many rows and few columns. `_standard/tall.py` has its record."""
