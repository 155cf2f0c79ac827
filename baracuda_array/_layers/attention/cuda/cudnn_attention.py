"""cuDNN's algorithm for attention."""

from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.vendor.cudnn import EngineFilter, Operation, Port
from ...._backends.cuda.vendor.cudnn_plans import TOO_SMALL, first_of, library, plans_of, workspace_limit
from ...._core import dtypes
from ...._core.dtypes import DType
from ...._core.preferences import Preferences
from ...._planning.operands import Tensor
from ...._planning.plan import Declined, Plan, Precision
from ..descriptor import AttentionDescriptor
from .attention_tiling import suits_warp_groups

#: The library plans for each new length, which a cache of keys has at every step, so it gets large problems only.
FEWEST_PRODUCTS, FEWEST_QUERIES = 1 << 30, 64
#: Lengths that are multiples of this are few, and likely to recur.
ROUND_LENGTH = 128

_NAMES = {"out": "o", "cotangent": "dO", "statistic": "stats"}


def _port(name: str, tensor: Tensor, dtype: DType) -> Port:
    shape, strides, alignment = tensor
    if name == "statistic":
        _, heads, queries = shape
        return Port(_NAMES[name], dtype, (*shape, 1), (heads * queries, queries, 1, 1))
    outer = [stride for n, stride in zip(shape[:3], strides, strict=False) if n > 1]
    if alignment or shape[3] % 8 or strides[3] != 1 or any(stride <= 0 or stride % 8 for stride in outer):
        raise Declined("each head of each position must be contiguous, distinct and a multiple of 16 aligned bytes")
    span = max(n * stride for n, stride in zip(shape, strides, strict=True))
    if span >= kernel.NARROW_INDEX_LIMIT:
        raise Declined("an array is too large for its 32-bit offsets")
    return Port(_NAMES.get(name, name), dtype, shape, tuple(stride or span for stride in strides))


def drawback(problem: AttentionDescriptor, preferences: Preferences) -> str | None:
    """See Algorithm."""
    batch, heads, queries, width = problem.q.shape
    products = batch * heads * queries * problem.k.shape[2] * (width + problem.v.shape[3])
    return TOO_SMALL if products < FEWEST_PRODUCTS or queries < FEWEST_QUERIES else None


def _ours_will_do(problem: AttentionDescriptor, varies: bool) -> bool:
    """Whether our kernels, by wgmma, are the better choice.

    On an H100 they are as fast as the library's for causal attention on narrow heads. Other forward passes take up to
    a quarter longer, which is less than a plan for each length costs.
    """
    widest = max(problem.k.shape[3], problem.v.shape[3])
    return (problem.causal and widest <= 64) or (varies and widest <= 128 and not problem.backward)


def build(driver: Driver, problem: AttentionDescriptor, preferences: Preferences) -> Plan:
    """The plan for either pass."""
    if problem.dtype not in (dtypes.float16, dtypes.bfloat16):
        raise Declined("it takes half precision only")
    if problem.mask is not None or problem.slopes or problem.dropout:
        raise Declined("it does not follow our rules for masks, ALiBi and dropout")
    # A kernel that scales after it masks and takes the maximum is right only for a positive scale.
    if problem.scale <= 0 or problem.k.shape[2] == 1:
        raise Declined("it is trusted only with a positive scale and more than one key")
    if max(problem.q.shape[:2]) > grid.MOST_LAYERS:
        raise Declined(f"its kernels may count samples and heads along axes of the grid that end at {grid.MOST_LAYERS}")
    if problem.backward and preferences.deterministic:
        raise Declined("its backward pass adds with atomics")
    varies = bool(problem.q.shape[2] % ROUND_LENGTH or problem.k.shape[2] % ROUND_LENGTH)
    forced = "cudnn" in (preferences.algorithm, preferences.backend)
    if not forced and suits_warp_groups(driver, problem) and _ours_will_do(problem, varies):
        raise Declined("our kernels are about as fast, and need no plan for each length")
    ports = {name: _port(name, *operand) for name, operand in problem.tensors.items() if operand}
    made = ["dq", "dk", "dv"] if problem.backward else ["out", "statistic"][: 1 + problem.statistic]
    settings = {"attn_scale": problem.scale, "use_causal_mask": problem.causal}
    settings |= {} if problem.backward else {"generate_stats": problem.statistic}
    results = tuple(ports[name].name for name in made)
    # The library's cache of kernels for dynamic shapes is left unused: in 9.19 it gives wrong results at a new length.
    operation = Operation("sdpa_backward" if problem.backward else "sdpa", tuple(ports.values()), results, settings)
    engines = library(driver).engines(
        operation, EngineFilter(True, None, workspace_limit(problem.traffic(), preferences))
    )
    sku = f"attention.cudnn.{'backward' if problem.backward else 'forward'}"
    precision = Precision.of_products(problem.dtype, deterministic=not problem.backward)
    return first_of(plans_of(sku, precision, engines))
