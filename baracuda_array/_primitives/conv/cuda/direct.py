"""Convolutions straight from their definition: for any dtype, strides and groups, and with no need of a workspace."""

import math

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import ceil_div
from ...._core.preferences import Preferences
from ...._planning.plan import Executable, Plan, Precision
from ..descriptor import ConvDescriptor
from . import conv_launches, depthwise
from .conv_launches import THREADS

#: A thread keeps up to this many channels of the result, and takes this many samples at a time.
BUNDLE, SAMPLES = 4, 4
#: A weight's gradient is split until each multiprocessor has this many blocks, or each thread this few items.
BLOCKS_EACH, FEWEST_ITEMS = 16, 4


def build(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """A plan for any convolution."""
    if depthwise.applies(problem):
        return depthwise.build(driver, problem, preferences)
    # The threads follow the positions and the channels of one array, and sum over the channels of the other.
    summed, kept = (problem.y, problem.x) if problem.role == "input_gradient" else (problem.x, problem.y)
    samples, in_group = kept.shape[0], kept.shape[1] // problem.groups
    bundle, run = BUNDLE if in_group % BUNDLE == 0 else 1, SAMPLES if samples > 2 else 1
    items, bundles = ceil_div(samples, run) * math.prod(kept.shape[2:]), kept.shape[1] // bundle
    size, shares = math.prod(problem.w.shape), 1
    if problem.role == "weight_gradient":
        across, teams = problem.x.strides[1] == 1, size // bundle
        lanes = min(32, kernel.ceil_power_of_two(teams)) if across else THREADS // kernel.ceil_power_of_two(items) or 1
        members, blocks = THREADS // lanes, ceil_div(teams, lanes)
        wanted = min(ceil_div(BLOCKS_EACH * driver.multiprocessors, blocks), items // (FEWEST_ITEMS * members))
        shares = conv_launches.affordable_shares(problem, preferences, wanted)
    else:
        across, items = kept.strides[1] == 1, items * bundles
        lanes, members, blocks = THREADS, 1, ceil_div(items, THREADS)

    def prepare() -> Executable:
        arguments = conv_launches.arguments_for(problem, max(items, size * shares))
        arguments.indices(samples=samples, items=items, size=size, shares=shares, lanes=lanes, members=members)
        conv_launches.add_taps(arguments, problem, (summed.shape[1] // problem.groups, bundles, in_group // bundle))
        constants = {"ACROSS": across, "BUNDLE": bundle, "SAMPLES": run}
        launch = Geometry("convolve", (blocks, shares), THREADS)
        return conv_launches.build(driver, sku, "conv/direct", arguments, problem, constants, launch)

    sku = f"conv.direct.{problem.role}"
    return conv_launches.with_shares(driver, problem, shares, Plan(sku, Precision.of_products(problem.dtype), prepare))
