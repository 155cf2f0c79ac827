"""cuDNN's algorithm for convolutions."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES
from ...._backends.cuda.vendor.cudnn import CuDnn, EngineFilter, Operation, Port
from ...._backends.cuda.vendor.cudnn_plans import TOO_SMALL, first_of, library, plans_of, workspace_limit
from ...._core import dtypes
from ...._core.layout import Shape, Strides
from ...._core.preferences import Preferences
from ...._planning.plan import Declined, Plan, Precision, is_tf32
from ..descriptor import ConvDescriptor
from .conv_staging import with_channels_last, with_epilogue

#: Any other algorithm runs a smaller convolution in about the time of a launch.
FEWEST_PRODUCTS = 1 << 24
#: The autotuner gets this many kernels whose results repeat, and this many others.
REPEATING_KERNELS, OTHER_KERNELS = 8, 4

_METHODS = {"forward": "conv_fprop", "input_gradient": "conv_dgrad", "weight_gradient": "conv_wgrad"}
_ARGUMENTS = {
    "forward": ("image", "weight"),
    "input_gradient": ("filter", "loss"),
    "weight_gradient": ("image", "loss"),
}


def _full_strides(shape: Shape, order: Sequence[int]) -> Strides:
    """Dense strides, also for axes of length one."""
    return tuple(math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def _operation(problem: ConvDescriptor, channels_last: bool) -> Operation:
    """The library has no convolutions along one axis, so those get a second."""
    extra = int(len(problem.stride) == 1)
    before, after = problem.padding, []
    sizes = (tensor.shape[2:] for tensor in (problem.x, problem.w, problem.y))
    for n, taps, results, step, gap, front in zip(*sizes, problem.stride, problem.dilation, before, strict=True):
        least = (results - 1) * step + (taps - 1) * gap + 1 - n - front
        if least + step <= 0:
            raise Declined("it leaves out the end of the input")
        after.append(front if least <= front < least + step else max(least, 0))
    ports = []
    for name, tensor in zip((*_ARGUMENTS[problem.role], "result"), problem.tensors, strict=True):
        shape = (*tensor.shape[:2], *[1] * extra, *tensor.shape[2:])
        order = [0, *range(2, len(shape)), 1] if channels_last else list(range(len(shape)))
        ports.append(Port(name, problem.dtype, shape, _full_strides(shape, order)))
    settings = {"pre_padding": [0] * extra + list(before), "post_padding": [0] * extra + after}
    settings |= {"stride": [1] * extra + list(problem.stride), "dilation": [1] * extra + list(problem.dilation)}
    return Operation(_METHODS[problem.role], tuple(ports), ("result",), settings)


def _convolutions(dnn: CuDnn, preferences: Preferences, channels_last: bool, problem: ConvDescriptor) -> Plan:
    if problem.largest_index >= kernel.NARROW_INDEX_LIMIT:
        raise Declined("an array, with any channels and padding added to it, is too large for its 32-bit offsets")
    tf32 = is_tf32(problem.dtype, preferences)
    limit = workspace_limit(problem.traffic(), preferences)
    operation = _operation(problem, channels_last)
    sku = f"conv.cudnn.{'nhwc' if channels_last else 'nchw'}"

    def plans(repeats: bool, most: int) -> Iterator[Plan]:
        engines = dnn.engines(operation, EngineFilter(tf32 or problem.dtype is not dtypes.float32, repeats, limit))
        precision = Precision.of_products(problem.dtype, tf32=tf32, deterministic=repeats)
        return itertools.islice(plans_of(sku, precision, engines), most)

    def others() -> Iterator[Plan]:
        if not preferences.deterministic and problem.role != "forward":
            with contextlib.suppress(Declined):
                yield from plans(False, OTHER_KERNELS)

    return first_of(itertools.chain(plans(True, REPEATING_KERNELS), others()))


def drawback(problem: ConvDescriptor, preferences: Preferences) -> str | None:
    """See Algorithm."""
    return TOO_SMALL if problem.products < FEWEST_PRODUCTS and not preferences.autotune else None


def build(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """The plan of the library's first choice, with its next ones as variants."""
    # The front end builds graphs of float64 too, but their results are wrong.
    if problem.dtype not in (dtypes.float16, dtypes.bfloat16, dtypes.float32) or not 1 <= len(problem.stride) <= 3:
        raise Declined("it takes float16, bfloat16 and float32 along one to three axes")
    dnn, limit = library(driver), preferences.max_workspace_bytes
    tensor_cores = problem.dtype.itemsize == 2 or is_tf32(problem.dtype, preferences)
    multiple = VECTOR_BYTES // problem.dtype.itemsize if tensor_cores else 1

    def stage_channels_last(bare: ConvDescriptor) -> Plan:
        inner = functools.partial(_convolutions, dnn, preferences, True)
        return with_channels_last(driver, bare, inner, (multiple, multiple))

    # The kernels for tensor cores want channels last, and the others mostly want them first.
    forms = [stage_channels_last]
    if all(tensor.is_row_major for tensor in problem.tensors):
        forms.insert(tensor_cores and problem.groups == 1, functools.partial(_convolutions, dnn, preferences, False))

    def plans(bare: ConvDescriptor) -> Iterator[Plan]:
        refusals = []
        for form in forms:
            try:
                plan = form(bare)
                found = itertools.chain([plan], plan.variants())
                yield from (p for p in found if limit is None or p.workspace_size <= limit)
            except Declined as refusal:
                refusals.append(str(refusal))  # The error would keep its frames, and so the caller's arrays, alive.
        if len(refusals) == len(forms):
            raise Declined(refusals[0])

    return with_epilogue(driver, problem, lambda bare: first_of(plans(bare)))
