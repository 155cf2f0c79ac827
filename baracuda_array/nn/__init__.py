"""Layers of neural networks, with the names, arguments and defaults of `torch.nn.functional` and `torchvision.ops`."""

from ._norms import *
from ._softmax import *

__all__ = [name for name in dir() if not name.startswith("_")]
