"""Layers of neural networks, with the names, arguments and defaults of `torch.nn.functional` and `torchvision.ops`."""

from ._embeddings import *
from ._indexing import *
from ._overlaps import *
from ._regions import *

__all__ = [name for name in dir() if not name.startswith("_")]
