"""The descriptor of a matrix factorisation."""

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape
from ..._planning.operands import Operands, in_order, written

#: A batched routine gives a matrix to one block, so above this order it pays only if the matrices are many:
#: at least one for every ROWS_PER_MATRIX rows of the order.
SMALL_ORDER, ROWS_PER_MATRIX = 256, 16
#: For each routine, the operands that it is given, and those that it makes.
ROUTINES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "cholesky": (("a",), ()),
    "lu": (("a",), ("pivots",)),
    "solve": (("a", "b"), ("pivots",)),
    **dict.fromkeys(("substitute", "substitute_transposed"), (("a", "b", "pivots"), ())),
    **dict.fromkeys(("lower", "upper"), (("a", "b"), ())),
    "inv": (("a",), ("b", "pivots")),
    "qr": (("a",), ("scales",)),
    "reflect": (("a", "scales"), ()),
    "eigh": (("a",), ("values",)),
    "eig": (("a",), ("values", "b")),
    "svd": (("a",), ("values", "u", "v")),
}


def is_batched(batch: int, order: int) -> bool:
    """Whether so many square matrices are best factorised together."""
    return batch > 1 and (order <= SMALL_ORDER or ROWS_PER_MATRIX * batch >= order)


class LinalgDescriptor(NamedTuple):
    """One routine, in LAPACK's conventions, on each of `batch` dense column-major matrices `a`, which it overwrites.

    The last operand is a status for each matrix, zero beforehand and non-zero after a failure. The others are:

    - cholesky: `a`, whose lower triangle becomes the factor.
    - lu: `a`, which becomes both factors, and the pivots, counted from one.
    - solve: `a`, `width` right-hand sides that become the solutions, and room for the pivots.
    - substitute, substitute_transposed: the factors from lu, `width` right-hand sides that become the solutions for
      their matrix or for its transpose, and the pivots. These two never fail.
    - lower, upper: `a`, of which that triangle is read, and `width` right-hand sides that become the solutions. Nor do
      these.
    - inv: `a`, its inverse, and room for the pivots. Only for a stack that `is_batched`.
    - qr: `a`, which becomes R above Householder's reflectors, and the reflectors' scales.
    - reflect: `a`, which starts with `width` reflectors and becomes the first columns of Q, and their scales.
    - eigh: `a`, whose lower triangle is read and which becomes the vectors, and the ascending values.
    - eig: `a`, the values, and the vectors. For a real `a`, those of a conjugate pair are held as the real and the
      imaginary part of the first, whose value has the positive imaginary part.
    - svd: `a`, which is not wide, the descending values, `width` columns of U, and the adjoint of V.

    The last three compute no vectors if `width` is zero.
    """

    routine: str
    dtype: DType
    batch: int
    rows: int
    columns: int
    width: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(**{name: written(dtype) for name, (dtype, _) in self.shapes().items()})

    def shapes(self) -> dict[str, tuple[DType, Shape]]:
        """The dtype and shape of each operand, for one matrix."""
        routine, dtype, _, m, n, width = self
        kinds: dict[str, tuple[DType, Shape]] = {
            "a": (dtype, (m, n)),
            "b": (dtype, (n, width)),
            "pivots": (dtypes.int32, (min(m, n),)),
            "scales": (dtype, (width if routine == "reflect" else min(m, n),)),
            "values": (dtypes.promote((dtype,), (complex,)) if routine == "eig" else dtypes.real_part(dtype), (n,)),
            "u": (dtype, (m, width)),
            "v": (dtype, (min(n, width), n)),
            "status": (dtypes.int32, ()),
        }
        given, made = ROUTINES[routine]
        return {name: kinds[name] for name in (*given, *made, "status")}

    def sizes(self) -> list[int]:
        """The bytes of each operand, for one matrix."""
        return [dtype.itemsize * math.prod(shape) for dtype, shape in self.shapes().values()]

    def traffic(self) -> tuple[int, int]:
        """The bytes of the matrices, and of all operands."""
        sizes = self.sizes()
        return self.batch * sizes[0], self.batch * sum(sizes)
