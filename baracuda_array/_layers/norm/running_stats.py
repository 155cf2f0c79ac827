"""The running statistics of batch and instance normalisation."""

from typing import NamedTuple

from ..._array.array import Array
from ..._array.assign import assign
from ..._array.record import reshape_to, to_compute_dtype
from ..._array.tape import no_grad, requires_grad
from ..._runtime import pending
from ..._standard.statistical import mean
from .composite import Statistics


class RunningStats(NamedTuple):
    """Two writable vectors, which move by `momentum` of the way towards a batch's mean and unbiased variance."""

    mean: Array
    variance: Array
    momentum: float

    def update(self, statistics: Statistics, count: int) -> None:
        """Take in the statistics of rows of `count` elements, averaged over their first axis."""
        _, means, variances = statistics
        assert means is not None and variances is not None
        with no_grad():
            for old, new, factor in ((self.mean, means, 1), (self.variance, variances, count / (count - 1))):
                batch = reshape_to(new if new.shape[0] == 1 else mean(new, 0), old.shape)
                assign(
                    old,
                    to_compute_dtype(old) * (1 - self.momentum) + batch * (factor * self.momentum),
                    "running statistics",
                )
        if variances._storage.value.buffer is None:
            # Left waiting, the two would keep the whole input from being freed.
            pending.evaluate([self.mean._storage.value, self.variance._storage.value])

    def suits_kernel(self, *inputs: Array | None) -> bool:
        """Whether a kernel that reads `inputs` can do the update itself."""
        layout, storages = self.mean._layout, (self.mean._storage, self.variance._storage)
        plain = layout.dense and layout.matches(self.variance._layout) and not requires_grad(self.mean, self.variance)
        return plain and not [x for x in inputs if x is not None and x._storage in storages]
