"""Fourier transforms, on cuFFT. Single precision stays single, half becomes single, and integers become double."""

from ._numpy.dct import *
from ._standard.fourier import *

__all__ = [name for name in dir() if not name.startswith("_")]
