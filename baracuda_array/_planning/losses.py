"""The descriptors of the losses that have kernels."""

from __future__ import annotations

from typing import NamedTuple

from .._core import dtypes
from .._core.dtypes import DType
from .rows import Rows


class CrossEntropy(NamedTuple):
    """The loss of each row of logits x. The operands are those that exist of

    forward:  x, the target, the weights, the summaries, the smoothing, the ignored class, the fault flag, the result
    backward: x, the target, the weights, the summaries, the smoothing, the ignored class, the cotangent, the gradient

    All but x are dense and aligned, with their rows in the order of the gradient's. The weights, the summaries and the
    smoothing have the dtype of the arithmetic, and the ignored class is int64.
    """

    rows: Rows
    #: Of the classes: int32 or int64. None if the target holds probabilities, which have the dtype of x.
    classes: DType | None
    weighted: bool
    smoothed: bool
    #: "none", "mean" or "sum".
    reduction: str
    #: Whether there are summaries, which the forward pass leaves for the backward one.
    saves: bool = False
    backward: bool = False

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "cross_entropy"

    @property
    def summaries(self) -> tuple[tuple[int, int], DType]:
        """Their shape and dtype. The line after those of the rows holds what the sum was divided by."""
        return (self.rows.count + 1, 4), dtypes.widened(self.rows.dtype)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the large operands and of the result."""
        rows = self.rows
        losses = rows.dtype.itemsize * (rows.count if self.reduction == "none" else 1)
        return rows.nbytes * (1 + (self.classes is None)), rows.nbytes if self.backward else losses


class Alignments(NamedTuple):
    """The sum over the alignments of labels with frames, which is the CTC loss. The operands are

    forward:  the log-probabilities, the labels, the two kinds of length, the blank, any alphas, the losses
    backward: the same with the alphas, then the losses, their cotangent and the gradient

    Labels (samples, labels), lengths and the blank are int32. Labels and input lengths are in range; a sample whose
    target is longer than `labels` has no alignment. Alphas, losses and cotangent have the dtype of the arithmetic.
    """

    dtype: DType
    #: (frames, samples, classes).
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    gradient_strides: tuple[int, ...]
    labels: int
    #: Whether there are alphas, of shape (samples, frames, states).
    saves: bool = False
    backward: bool = False

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "ctc"

    @property
    def states(self) -> int:
        """The labels, with a blank on either side of each."""
        return 2 * self.labels + 1

    def traffic(self) -> tuple[int, int]:
        """The bytes of the log-probabilities that are used, and of the result."""
        (frames, samples, classes), itemsize = self.shape, self.dtype.itemsize
        used = frames * samples * min(classes, self.labels + 1)
        return used * itemsize, samples * (frames * classes if self.backward else 1) * itemsize
