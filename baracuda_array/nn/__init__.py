"""Layers of neural networks, with the names, arguments and defaults of `torch.nn.functional` and `torchvision.ops`."""

from ._activations import *
from ._attention import *
from ._average_pooling import *
from ._box_losses import *
from ._class_losses import *
from ._convolution import *
from ._ctc import *
from ._distances import *
from ._dropout import *
from ._embeddings import *
from ._fold import *
from ._glu import *
from ._grid_sample import *
from ._indexing import *
from ._interpolate import *
from ._linear import *
from ._margin_losses import *
from ._max_pooling import *
from ._nms import *
from ._normalize import *
from ._norms import *
from ._padding import *
from ._pixel_shuffle import *
from ._pointwise_losses import *
from ._roi import *
from ._rope import *
from ._softmax import *
from ._sparsemax import *
from ._unpooling import *

__all__ = [name for name in dir() if not name.startswith("_")]
