"""The descriptor of a factorisation of small matrices."""

import math
from typing import NamedTuple

from ...._core import dtypes
from ...._core.dtypes import DType
from ...._core.layout import Shape, Strides
from ...._planning.operands import Operands, in_order, read, written

#: The status of `eigh` and `svd` for a matrix that holds an infinity or a NaN. Any other failure is 1.
NOT_FINITE = 2
#: The results of each routine. Those that `factorize` offers keep its order, with None for what they do not make.
RESULTS = {
    "lu": ("factors", "pivots", "status"),
    **dict.fromkeys(("solve", "inv"), ("factors", "solutions", "pivots", "status")),
    "det": ("determinants",),
    "slogdet": ("signs", "logarithms"),
    "cholesky": ("factors", "status"),
    **dict.fromkeys(("qr", "reflect"), ("factors", "scales", "status")),
    "eigh": ("values", "vectors", "status"),
    "svd": ("u", "values", "vh", "status"),
}
#: The routines that have a second input.
TAKE_TWO = ("solve", "reflect")


class SmallDescriptor(NamedTuple):
    """One routine on each of `batch` matrices `a`, which it only reads. The results are row-major.

    - lu, solve, inv, qr, reflect: as in a LinalgDescriptor. The scales that reflect takes are the one row of `b`.
    - det, slogdet: the determinants, or their signs and the logarithms of their sizes.
    - cholesky: the lower factor, with zeros above it.
    - eigh: the ascending values, and the vectors if `width` is not zero. The lower triangle is read.
    - svd: of a matrix that is not wide. The descending values, and if `width` is not zero, so many columns of U and
      the adjoint of V.
    """

    routine: str
    dtype: DType
    batch: int
    rows: int
    columns: int
    width: int
    #: The steps from one matrix, row and column to the next.
    a_strides: Strides
    b_strides: Strides = ()

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        results = {name: written(dtype) for name, (dtype, _) in self.shapes().items()}
        return in_order(a=read(self.dtype), b=read(self.dtype, bool(self.b_strides)), **results)

    @property
    def b_shape(self) -> Shape:
        """The shape of one matrix of the second input."""
        return 1 if self.routine == "reflect" else self.rows, self.width

    def shapes(self) -> dict[str, tuple[DType, Shape]]:
        """The dtype and shape of each result that is made, for one matrix."""
        routine, dtype, _, m, n, width, *_ = self
        real = dtypes.real_part(dtype)
        kinds: dict[str, tuple[DType, Shape] | None] = {
            "factors": None if routine in ("solve", "inv") else (dtype, (m, n)),
            "solutions": (dtype, (n, width)),
            "pivots": (dtypes.int32, (min(m, n),)) if routine == "lu" else None,
            "scales": (dtype, (min(m, n),)) if routine == "qr" else None,
            "determinants": (dtype, ()),
            "signs": (dtype, ()),
            "logarithms": (real, ()),
            "values": (real, (n,)),
            "vectors": (dtype, (n, n)) if width else None,
            "u": (dtype, (m, width)) if width else None,
            "vh": (dtype, (n, n)) if width else None,
            "status": (dtypes.int32 if routine == "lu" else dtypes.uint8, ()),
        }
        return {name: kind for name in RESULTS[routine] if (kind := kinds[name])}

    def traffic(self) -> tuple[int, int]:
        """The bytes of the inputs, and of the results."""
        elements = self.rows * self.columns + (math.prod(self.b_shape) if self.b_strides else 0)
        made = sum(dtype.itemsize * math.prod(shape) for dtype, shape in self.shapes().values())
        return self.batch * elements * self.dtype.itemsize, self.batch * made
