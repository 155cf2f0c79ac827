"""cuDNN's algorithms for convolutions and attention."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from ..._core import dtypes
from ..._core.context import Preferences
from ..._core.layout import Shape, Strides, dense_strides
from ..._planning.conv import Convolution, Tensor
from ..._planning.plan import Declined, Executable, Plan, Precision
from . import kernel
from .conv_staging import with_channels_last, with_epilogue
from .cudnn import CuDnn, Engine, Operation, Port, Wishes
from .driver import Driver

#: Smaller convolutions would not repay the library's planning, which each new shape needs.
FEWEST_PRODUCTS = 1 << 24
#: The autotuner gets this many kernels whose results repeat, and this many others.
REPEATING_KERNELS, OTHER_KERNELS = 8, 4
#: Unless the user sets a limit, a kernel's workspace may be this large, or as large as its arrays.
USUAL_WORKSPACE = 128 << 20

_METHODS = {"forward": "conv_fprop", "input_gradient": "conv_dgrad", "weight_gradient": "conv_wgrad"}
_ARGUMENTS = {
    "forward": ("image", "weight"),
    "input_gradient": ("filter", "loss"),
    "weight_gradient": ("image", "loss"),
}


def version(driver: Driver) -> str:
    """Of the library, or "not found"."""
    return "not found" if isinstance(driver.dnn, Exception) else driver.dnn.version


def _library(driver: Driver) -> CuDnn:
    if isinstance(driver.dnn, Exception):
        raise Declined(f"the library cannot be loaded ({driver.dnn}); it comes with the extra `cudnn`")
    return driver.dnn


def _is_forced(preferences: Preferences) -> bool:
    return "cudnn" in (preferences.backend, preferences.algorithm)


def _first_of(plans: Iterable[Plan]) -> Plan:
    """The first of `plans`, whose variants are the others, built when they are asked for."""
    others = iter(plans)
    plan = next(others, None)
    if plan is None:
        raise Declined("the library has no kernel for these sizes, within the limit on workspace")
    plan.variants = lambda: others
    return plan


def _plan(sku: str, precision: Precision, engine: Engine) -> Plan:
    return Plan(f"{sku}.{engine.name}", precision, lambda: Executable(engine.run), engine.workspace_size)


def _full_strides(shape: Shape, order: Sequence[int]) -> Strides:
    """Dense strides, also for axes of length one."""
    return tuple(math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def _operation(problem: Convolution, channels_last: bool) -> Operation:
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
    return Operation(_METHODS[problem.role], tuple(ports[:2]), tuple(ports[2:]), settings)


def _convolutions(dnn: CuDnn, preferences: Preferences, channels_last: bool, problem: Convolution) -> Plan:
    tf32 = preferences.tf32 and problem.dtype is dtypes.float32
    limit = preferences.max_workspace_bytes
    limit = max(USUAL_WORKSPACE, sum(problem.traffic())) if limit is None else limit
    operation, sku = _operation(problem, channels_last), f"conv.cudnn.{'nhwc' if channels_last else 'nchw'}"

    def plans(repeats: bool, most: int) -> Iterator[Plan]:
        engines = dnn.engines(operation, Wishes(tf32 or problem.dtype is not dtypes.float32, repeats, limit))
        precision = problem.precision(tf32=tf32, deterministic=repeats)
        return (_plan(sku, precision, engine) for engine in itertools.islice(engines, most))

    def others() -> Iterator[Plan]:
        if not preferences.deterministic and problem.role != "forward":
            yield from plans(False, OTHER_KERNELS)

    return _first_of(itertools.chain(plans(True, REPEATING_KERNELS), others()))


def convolution(driver: Driver, problem: Convolution, preferences: Preferences) -> Plan:
    """The plan of the library's first choice, with its next ones as variants."""
    if problem.dtype not in dtypes.FLOATS or not 1 <= len(problem.stride) <= 3:
        raise Declined("it takes real floats along one to three axes")
    if problem.products < FEWEST_PRODUCTS and not _is_forced(preferences):
        raise Declined("the problem is too small to repay its planning")
    if max(math.prod(tensor.shape) for tensor in problem.tensors) >= kernel.NARROW_INDEX_LIMIT:
        raise Declined("an array is too large for its 32-bit offsets")
    dnn, limit = _library(driver), preferences.max_workspace_bytes
    tensor_cores = problem.dtype.itemsize == 2 or (preferences.tf32 and problem.dtype is dtypes.float32)
    multiple = 16 // problem.dtype.itemsize if tensor_cores else 1

    def staged(bare: Convolution) -> Plan:
        build = functools.partial(_convolutions, dnn, preferences, True)
        return with_channels_last(driver, bare, build, (multiple, multiple))

    # The kernels for tensor cores want channels last, and the others mostly want them first.
    forms = [staged]
    if all(tensor.lies_as(Tensor(tensor.shape, dense_strides(tensor.shape))) for tensor in problem.tensors):
        forms.insert(tensor_cores and problem.groups == 1, functools.partial(_convolutions, dnn, preferences, False))

    def plans(bare: Convolution) -> Iterator[Plan]:
        for form in forms:
            with contextlib.suppress(Declined):
                plan = form(bare)
                variants = plan.variants()
                yield from (p for p in itertools.chain([plan], variants) if limit is None or p.workspace_size <= limit)

    return with_epilogue(driver, problem, lambda bare: _first_of(plans(bare)))
