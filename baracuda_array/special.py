"""Special functions, with the names and arguments of `scipy.special`. They run on the array's device, and fuse.

>>> p = 2 * xp.special.stdtr(1e8, xp.asarray([-2.0, -30.0]))
>>> [f"{float(value):.6g}" for value in p]
['0.0455003', '9.83336e-198']
"""

from ._layers.softmax.special import *
from ._special.bessel import *
from ._special.counts import *
from ._special.elementary import *
from ._special.error import *
from ._special.gamma import *
from ._special.incomplete import *

__all__ = [name for name in dir() if not name.startswith("_")]
