"""The algorithm for Fourier transforms."""

import math
from collections.abc import Sequence

from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.vendor import libraries
from ...._core.preferences import Preferences
from ...._planning.plan import Algorithm, Declined, Plan
from ..descriptor import MOST_ELEMENTS, FftDescriptor
from .cufft import CuFft


def _parts(problem: FftDescriptor) -> list[tuple[FftDescriptor, int, int]]:
    """Runs of the batch, each with its byte offsets in the source and the result."""
    if any(problem.interleaved):
        return [(problem, 0, 0)]
    # An even number of real signals ends where a complex number could, which is the alignment that the library needs.
    step = max(2, MOST_ELEMENTS // math.prod(problem.lengths) // 2 * 2)
    read, written = problem._replace(batch=1).traffic()
    return [
        (problem._replace(batch=min(step, problem.batch - first)), first * read, first * written)
        for first in range(0, problem.batch, step)
    ]


def _build(driver: Driver, problem: FftDescriptor, preferences: Preferences) -> Plan:
    library, parts = libraries.require(driver, CuFft, "cuFFT"), _parts(problem)
    try:
        size = max(library.workspace_size(part) for part, _, _ in parts)
    except library.errors as error:
        raise Declined(f"the library refuses a transform of lengths {problem.lengths} ({error})") from None

    def run(stream: int, operands: Sequence[int]) -> None:
        for part, read, written in parts:
            library.run(part, stream, operands[0] + read, operands[1] + written, operands[2] if size else 0)

    return Plan.of_runner(f"fft.cufft.{len(problem.lengths)}d", problem.precision(), run, size)


ALGORITHMS = (
    Algorithm("cufft", "cufft", _build, "Fourier transforms, with a batch of 2^31 elements or more in parts."),
)
