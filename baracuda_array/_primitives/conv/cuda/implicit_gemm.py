"""The algorithm for convolutions as implicit matrix products on tensor cores, over kernels/conv/implicit_gemm.cuh."""

import math
import re
from typing import NamedTuple, get_args

from ...._backends.cuda.gemm import gemm_tiling
from ...._backends.cuda.gemm.gemm_tiling import LINE, Tiling
from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.grid import MOST_LAYERS
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, Executable, Plan, Precision, is_tf32
from ..descriptor import ConvDescriptor, Role
from . import conv_staging

#: The first architecture with cp.async, bfloat16 and TF32; and the only one with wgmma.
OLDEST, WITH_WARP_GROUPS = 80, "sm_90a"
#: A span of a weight's gradient has at least this many stages, to be worth its partial sums.
SHORTEST_SPAN = 8
#: And at most this many, as tensor cores round their running sums towards zero.
LONGEST_SPAN = 1024
VARIANTS = 3


class _Product(NamedTuple):
    """The sizes of the matrix product. An input's gradient has one for each phase, and `depth` is their mean."""

    rows: int
    columns: int
    depth: int
    phases: int = 1


class _Choice(NamedTuple):
    clocks: float
    tiling: Tiling
    #: How much of the depth a block takes, and how many blocks share it.
    span: int
    spans: int


def build(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """The plan with the tiling that is expected to be fastest. Its variants have the next best."""
    if int(re.sub(r"\D", "", driver.architecture)) < OLDEST:
        raise Declined(f"it needs the tensor core instructions of sm_{OLDEST}, and the GPU is {driver.architecture}")
    if problem.groups != 1:
        raise Declined(f"it takes no groups, and there are {problem.groups}")
    if problem.dtype not in dtypes.FLOATS or not (problem.dtype.itemsize == 2 or is_tf32(problem.dtype, preferences)):
        raise Declined(f"it takes float16, bfloat16, and float32 under prefer(tf32=True), not {problem.dtype.name}")
    if not 1 <= len(problem.stride) <= 3:
        raise Declined(f"it takes 1 to 3 spatial axes, not {len(problem.stride)}")
    width = VECTOR_BYTES // problem.dtype.itemsize
    return conv_staging.with_channels_last(driver, problem, lambda p: _best(driver, p, preferences), (width, width))


def _best(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    product = _product(problem)
    # A coordinate in the padding must not wrap round into the array.
    if problem.largest_index >= kernel.NARROW_INDEX_LIMIT:
        raise Declined(
            f"its indices have 32 bits, so arrays and padded axes must stay below {kernel.NARROW_INDEX_LIMIT}"
        )
    if product.phases > MOST_LAYERS:
        raise Declined(f"the strides multiply to {product.phases}, and the grid's limit is {MOST_LAYERS}")
    warp_groups = driver.architecture == WITH_WARP_GROUPS and problem.dtype in dtypes.HALVES
    tilings = [tiling for tiling in gemm_tiling.TILINGS if warp_groups or not tiling.warp_groups]
    if (least := min(tiling.shared for tiling in tilings)) > driver.shared_memory:
        raise Declined(f"it needs {least} bytes of shared memory, and the GPU has {driver.shared_memory}")
    fitting = [tiling for tiling in tilings if tiling.shared <= driver.shared_memory]
    best, *others = sorted(_choice(driver, problem, product, tiling, preferences) for tiling in fitting)
    # The estimate is least sure between the two instructions, so one variant uses the other.
    unlike = [choice for choice in others if choice.tiling.warp_groups != best.tiling.warp_groups][:1]
    others = [choice for choice in others if choice not in unlike][: VARIANTS - len(unlike)] + unlike
    plan = _plan(driver, problem, product, best)
    plan.variants = lambda: (_plan(driver, problem, product, choice) for choice in others)
    return plan


def _product(problem: ConvDescriptor) -> _Product:
    samples, outputs, *positions = problem.y.shape
    inputs, taps = problem.x.shape[1], math.prod(problem.w.shape[2:])
    if problem.role == "forward":
        return _Product(samples * math.prod(positions), outputs, taps * inputs)
    if problem.role == "weight_gradient":
        return _Product(outputs, taps * inputs, samples * math.prod(positions))
    phases = math.prod(problem.stride)
    return _Product(samples * math.prod(_phase_positions(problem)), inputs, ceil_div(taps * outputs, phases), phases)


def _phase_positions(problem: ConvDescriptor) -> list[int]:
    return [ceil_div(n, stride) for n, stride in zip(problem.x.shape[2:], problem.stride, strict=True)]


def _choice(
    driver: Driver, problem: ConvDescriptor, product: _Product, tiling: Tiling, preferences: Preferences
) -> _Choice:
    """Only a weight's gradient is split: into as many spans as fill the GPU a whole number of times."""
    tiles, stage = tiling.tiles(product.rows, product.columns), LINE // problem.dtype.itemsize
    steps, spans, partial = ceil_div(product.depth, stage), 1, 4 * product.rows * product.columns
    if problem.role == "weight_gradient":
        room = driver.multiprocessors * tiling.together(driver.shared_memory)
        fewest = ceil_div(steps, LONGEST_SPAN)
        spans = min(ceil_div(fewest * tiles, room) * room // tiles, steps // SHORTEST_SPAN, MOST_LAYERS)
        if preferences.max_workspace_bytes is not None:
            spans = min(spans, preferences.max_workspace_bytes // partial)
    span = ceil_div(steps, max(spans, 1))
    spans = ceil_div(steps, span)
    clocks = tiling.clocks(ceil_div(tiles * spans * product.phases, driver.multiprocessors), span, driver.shared_memory)
    if spans > 1:
        clocks += gemm_tiling.OVERHEAD + spans * partial / (driver.multiprocessors * gemm_tiling.STORE_RATE)
    return _Choice(clocks, tiling, span * stage, spans)


def _plan(driver: Driver, problem: ConvDescriptor, product: _Product, choice: _Choice) -> Plan:
    tiling, split, size = choice.tiling, choice.spans > 1, product.rows * product.columns
    sku = f"implicit_gemm.{problem.role}.{problem.dtype.name}.{tiling.name}" + ".split" * split

    def prepare() -> Executable:
        arguments = _arguments(problem, product, choice)
        constants = tiling.constants | conv_staging.epilogue_constants(problem)
        constants |= {"ROLE": get_args(Role).index(problem.role), "SPLIT": split, "RANK": len(problem.stride)}
        constants |= {"WIDTH": VECTOR_BYTES // problem.dtype.itemsize}
        grid = (tiling.tiles(product.rows, product.columns), product.phases * choice.spans)
        launches = [Geometry("convolve", grid, tiling.threads, tiling.shared)]
        launches += [Geometry("add_spans", (ceil_div(size, tiling.threads), 1), tiling.threads)] * split
        return kernel.build(driver, sku, "conv/implicit_gemm", arguments, constants, launches, T=problem.dtype)

    precision = Precision.of_products(problem.dtype, tf32=problem.dtype is dtypes.float32)
    return Plan(sku, precision, prepare, 4 * size * choice.spans * split)


def _arguments(problem: ConvDescriptor, product: _Product, choice: _Choice) -> kernel.Arguments:
    """Named as in kernels/conv/matrices.cuh."""
    arguments = kernel.Arguments.of(problem.operands, **{problem.order[2]: "T* result"})
    arguments.pointers(*["f32* partials"] * (choice.spans > 1))
    sizes: dict[str, int | tuple[int, ...]] = {"rows": product.rows, "columns": product.columns, "depth": product.depth}
    sizes |= {"span": choice.span, "spans": choice.spans, "padding": problem.padding}
    sizes["plain_pitch"] = problem.y.shape[1] if problem.role == "weight_gradient" else math.prod(problem.w.shape[1:])
    taps = problem.w.shape[2:]
    if problem.role == "input_gradient":
        windowed = problem.y
        # The taps that reach a phase are `period` apart. A phase whose first is among the earliest has one more.
        axes = list(zip(problem.stride, problem.dilation, taps, strict=True))
        periods = [min(stride // math.gcd(stride, dilation), n) for stride, dilation, n in axes]
        whole, longer = zip(*map(divmod, taps, periods), strict=True)
        lengths = [*_phase_positions(problem), *(n + 1 for n in whole), *whole, *problem.stride]
        sizes |= {"step": (1,) * len(taps), "spacing": tuple(-d // math.gcd(s, d) for s, d, _ in axes)}
        sizes |= {"dilation": problem.dilation, "tap_step": tuple(periods), "longer_phases": longer}
        sizes |= {"tap_pitch": problem.w.strides[2:], "result_size": problem.x.shape[2:]}
    else:
        windowed, lengths = problem.x, [*problem.y.shape[2:], *taps]
        sizes |= {"step": problem.stride, "spacing": problem.dilation}
    sizes |= {"size": windowed.shape[2:], "pitch": windowed.strides[2:], "sample_pitch": windowed.strides[0]}
    arguments.indices(**sizes)
    arguments.extents([ceil_div(product.columns, choice.tiling.columns), windowed.shape[1], *lengths])
    return arguments
