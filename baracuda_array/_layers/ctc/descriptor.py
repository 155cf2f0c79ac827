"""The descriptor of the CTC loss."""

from __future__ import annotations

from typing import NamedTuple

from ..._core.dtypes import DType


class CtcDescriptor(NamedTuple):
    """The sum over the alignments of labels with frames, which is the CTC loss. The operands are

    forward:  the log-probabilities, the labels, both kinds of length, the blank, any alphas, the fault flag, the losses
    backward: the same up to the alphas, then the losses, their cotangent and the gradient

    Labels (samples, labels) are int64, and lengths and the blank int32. Input lengths are in range; a sample whose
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
