"""The algorithm of the CTC loss, over kernels/ctc/ctc.cuh."""

import math

from ..._backends.cuda.runtime import grid, kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import Arguments, ceil_div, ceil_power_of_two
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision
from .descriptor import CtcDescriptor

MAX_THREADS = 1024
#: A thread keeps the classes and emissions of its states in registers.
MAX_DEPTH = 16
#: The emissions that a thread has on their way. A load from memory takes as long as several frames.
IN_FLIGHT = 4
FRAME_WARPS = 4
LINK_BYTES = 8


def _plan(driver: Driver, problem: CtcDescriptor, preferences: Preferences) -> Plan:
    (frames, samples, classes), states, wide = problem.shape, problem.states, dtypes.compute_dtype(problem.dtype)
    depth, shared = ceil_power_of_two(ceil_div(states, MAX_THREADS)), 2 * (states + 2) * wide.itemsize
    if depth > MAX_DEPTH or shared > driver.shared_memory:
        raise Declined(f"the states of {problem.labels} labels do not fit on chip")
    grid.check(max(samples, ceil_div(frames * samples, FRAME_WARPS)))
    sku = f"ctc{'.backward' * problem.backward}.d{depth}"

    def prepare() -> Executable:
        reach = max(kernel.reach(problem.shape, problem.strides), frames * samples * max(classes, problem.states))
        arguments = Arguments.of(problem.operands, reach)
        arguments.workspace(problem.backward)
        arguments.indices(frames=frames, samples=samples, classes=classes)
        arguments.indices(most_labels=problem.labels, states=problem.states)
        arguments.indices(strides=problem.strides, gradient_strides=problem.gradient_strides)
        # In the backward pass a second block for each sample links its labels meanwhile.
        launches = [
            Geometry("follow_paths", (samples, 1 + problem.backward), 32 * ceil_div(states, 32 * depth), shared)
        ]
        if problem.backward:
            launches.append(Geometry("frame_gradients", (ceil_div(frames * samples, FRAME_WARPS), 1), 32 * FRAME_WARPS))
        constants = {"BACKWARD": problem.backward, "SAVES": problem.saves, "DEPTH": depth}
        constants |= {"AHEAD": ceil_div(IN_FLIGHT, depth), "MAX_THREADS": MAX_THREADS, "FRAME_WARPS": FRAME_WARPS}
        return kernel.build(driver, sku, "ctc/ctc", arguments, constants, launches, T=problem.dtype, Real=wide)

    workspace = math.prod((samples, frames, states, wide.itemsize)) + samples * problem.labels * LINK_BYTES
    return Plan(sku, Precision.of_sums(wide), prepare, workspace * problem.backward)


ALGORITHMS = (
    Algorithm(
        "ctc", "bespoke", _plan,
        "A block for each sample steps through the frames, and a warp for each frame adds up the gradient in order.",
    ),
)  # fmt: skip
