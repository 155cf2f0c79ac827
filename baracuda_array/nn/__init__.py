"""Layers of neural networks, with the names, arguments and defaults of `torch.nn.functional` and `torchvision.ops`."""

from ._activations import *
from ._attention import *
from ._average_pooling import *
from ._box_losses import *
from ._class_losses import *
from ._convolution import *
from ._ctc import *
from ._distances import *
from ._embeddings import *
from ._folding import *
from ._gated import *
from ._indexing import *
from ._linear import *
from ._margin_losses import *
from ._max_pooling import *
from ._noise import *
from ._norms import *
from ._overlaps import *
from ._padding import *
from ._pointwise_losses import *
from ._positions import *
from ._regions import *
from ._resizing import *
from ._sampling import *
from ._scaling import *
from ._shuffling import *
from ._softmax import *
from ._sparsemax import *
from ._unpooling import *

__all__ = [name for name in dir() if not name.startswith("_")]
