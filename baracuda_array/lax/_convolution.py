"""Convolutions with any order of axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .._array.array import Array, ArrayLike, permute
from .._array.record import constant, reshape_to
from .._core.arguments import as_bool, as_count, as_integers, as_shape
from .._core.dtypes import DTypeLike
from .._core.layout import Shape, dense_strides
from .._layers.catalog import listed
from .._primitives.conv.op import OPS, ConvParams, convolve
from .._standard.manipulation import flip
from ._arguments import ALL, as_operands
from ._contraction import PrecisionLike, apply_with_precision
from ._shapes import pad
from ._window_axes import Axis, Padding, as_pairs, as_steps, resolve_padding

__all__ = [
    "ConvDimensionNumbers", "conv", "conv_dimension_numbers", "conv_general_dilated", "conv_transpose",
    "conv_with_general_padding",
]  # fmt: skip


class ConvDimensionNumbers(NamedTuple):
    """Which axis is which in a convolution.

    - `lhs_spec`, `out_spec`: the axes `(batch, feature, *spatial)` of the input and of the result.
    - `rhs_spec`: the axes `(output feature, input feature, *spatial)` of the kernel.
    """

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


Numbers: TypeAlias = ConvDimensionNumbers | Sequence[str] | None


def _as_numbers(lhs_shape: Sequence[int], rhs_shape: Sequence[int], numbers: Any, caller: str) -> ConvDimensionNumbers:
    rank = len(lhs_shape)
    if not 2 <= rank == len(rhs_shape):
        raise TypeError(f"{caller}: lhs and rhs need equally many axes, at least 2, got {lhs_shape} and {rhs_shape}")
    specs: Any = [range(rank)] * 3 if numbers is None else numbers
    valid = isinstance(specs, tuple | list) and len(specs) == 3
    if valid and all(isinstance(spec, str) for spec in specs):
        spatial = "".join(letter for letter in specs[1] if letter not in "OI")
        named = list(zip(specs, ("NC" + spatial, "OI" + spatial, "NC" + spatial), strict=True))
        valid = all(sorted(spec) == sorted(letters) for spec, letters in named)
        specs = [[spec.find(letter) for letter in letters] for spec, letters in named]
    if valid:
        result = ConvDimensionNumbers(*(as_integers(spec, "dimension_numbers", caller) for spec in specs))
        if all(sorted(spec) == list(range(rank)) for spec in result):
            return result
    raise TypeError(
        f"{caller}: dimension_numbers must be None, a ConvDimensionNumbers or three strings such as ('NHWC', 'HWIO', "
        f"'NHWC'), which each name all {rank} axes once, got {numbers!r}"
    )


def _regroup(x: Array, groups: int) -> Array:
    """(groups * a, b, ...) as (a, groups * b, ...)."""
    a, b, rest = x.shape[0] // groups, x.shape[1], x.shape[2:]
    return reshape_to(_swap_channels(reshape_to(x, (groups, a, b, *rest))), (a, groups * b, *rest))


def _swap_channels(x: Array) -> Array:
    return permute(x, (1, 0, *range(2, x.ndim)))


def _convolve(x: Array, w: Array, axes: Sequence[Axis], groups: int, order: Sequence[int]) -> Array:
    """For arrays with the axes of `nn`. Those of the result lie in memory in `order`."""
    if not axes:
        return _convolve(x[..., None], w[..., None], [Axis(1, 1, 1, 1, 1)], groups, (*order, 2))[..., 0]
    shape = (x.shape[0], w.shape[0], *(axis.positions for axis in axes))
    result = x._layout.as_strided(shape, dense_strides(shape, order))
    _, _, stride, spacing, dilation, low, _ = zip(*axes, strict=True)
    if max(spacing) > 1 and all(axis.stride == 1 and axis.low <= axis.reach for axis in axes):
        # As the transpose of a strided convolution, it multiplies none of the zeros between the elements.
        w = flip(_swap_channels(_regroup(w, groups)), tuple(range(2, w.ndim)))
        params = ConvParams(spacing, dilation, tuple(axis.reach - axis.low for axis in axes), groups)
        return convolve("input_gradient", x, w, None, params, result)
    if max(spacing) > 1 or min(low) < 0:
        config = [(0, 0, 0)] * 2 + [(axis.low, axis.high, axis.spacing - 1) for axis in axes]
        x, low = pad(x, constant(0, (), x.dtype, x), config), (0,) * len(axes)
    return convolve("forward", x, w, None, ConvParams(stride, dilation, low, groups), result)


def _conv_general(
    caller: str, lhs: Any, rhs: Any, strides: Any, padding: Any, lhs_dilation: Any, rhs_dilation: Any, numbers: Any,
    features: Any, batches: Any, precision: Any, preferred: DTypeLike | None,
) -> Array:  # fmt: skip
    lhs, rhs = as_operands((lhs, rhs), ALL, caller)
    lhs_spec, rhs_spec, out_spec = _as_numbers(lhs.shape, rhs.shape, numbers, caller)
    x, w = permute(lhs, tuple(lhs_spec)), permute(rhs, tuple(rhs_spec))
    features = as_count(features, "feature_group_count", caller, 1)
    batches = as_count(batches, "batch_group_count", caller, 1)
    if min(features, batches) > 1:
        raise ValueError(f"{caller}: only one of the two group counts can be above 1, got {features} and {batches}")
    if x.shape[1] != w.shape[1] * features or w.shape[0] % (features * batches) or x.shape[0] % batches:
        raise ValueError(
            f"{caller}: lhs must have feature_group_count times the input features of rhs, both group counts must "
            f"divide its output features, and batch_group_count the batch, got a batch of {x.shape[0]} with "
            f"{x.shape[1]} features, {w.shape[1]} input and {w.shape[0]} output features, and counts {features} and "
            f"{batches}"
        )
    if 0 in w.shape[2:]:
        raise ValueError(f"{caller}: rhs needs at least one element along each spatial axis, got shape {rhs.shape}")
    steps = (
        as_steps(strides, x.ndim - 2, "window_strides", caller),
        as_steps(lhs_dilation, x.ndim - 2, "lhs_dilation", caller, optional=True),
        as_steps(rhs_dilation, x.ndim - 2, "rhs_dilation", caller, optional=True),
    )
    axes = resolve_padding(
        [Axis(*sizes) for sizes in zip(x.shape[2:], w.shape[2:], *steps, strict=True)], padding, caller
    )
    back = tuple(sorted(range(x.ndim), key=out_spec.__getitem__))
    stays_last = lhs_spec == out_spec and x._layout.strides[1] == 1
    order = (0, *range(2, x.ndim), 1) if stays_last else back

    def product(x: Array, w: Array) -> Array:
        return _convolve(_regroup(x, batches), w, axes, features * batches, order)

    return permute(apply_with_precision(product, x, w, precision, preferred, caller), back)


@listed("all", "")
def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Numbers
) -> ConvDimensionNumbers:
    """The `dimension_numbers` of `conv_general_dilated` as numbers of axes.

    >>> xp.lax.conv_dimension_numbers((1, 8, 3), (5, 3, 4), ("NWC", "WIO", "NWC"))
    ConvDimensionNumbers(lhs_spec=(0, 2, 1), rhs_spec=(2, 1, 0), out_spec=(0, 2, 1))
    """
    caller = "conv_dimension_numbers"
    return _as_numbers(as_shape(lhs_shape, caller), as_shape(rhs_shape, caller), dimension_numbers, caller)


@listed("all", "lhs, rhs", (OPS["forward"],), "both")
def conv_general_dilated(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    lhs_dilation: Sequence[int] | None = None, rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Numbers = None, feature_group_count: int = 1, batch_group_count: int = 1,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The cross-correlation of the input `lhs` with the kernel `rhs`, along any number of spatial axes.

    `padding` is "VALID", "SAME", "SAME_LOWER", or `(low, high)` for each spatial axis, where a negative number cuts.
    The dilations space the elements of either array out with zeros. `dimension_numbers` names the axes, by default
    as ("NCHW", "OIHW", "NCHW"); the spatial ones count in their order in `rhs`. The output features are split into
    groups, each of which sees its own share of the input's features or, with `batch_group_count`, of its batch.
    `precision` and `preferred_element_type` are as for `dot_general`.

    >>> print(xp.lax.conv_general_dilated(xp.asarray([[[1, 2, 3]]]), xp.asarray([[[1, 10]]]), [1], [(0, 1)], [2]))
    [[[ 1 20  2 30  3]]]
    """
    return _conv_general(
        "conv_general_dilated", lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers,
        feature_group_count, batch_group_count, precision, preferred_element_type,
    )  # fmt: skip


@listed("all", "lhs, rhs", (OPS["forward"],), "backward")
def conv(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`conv_general_dilated` with no dilation and no groups, and the default order of axes."""
    return _conv_general(
        "conv", lhs, rhs, window_strides, padding, None, None, None, 1, 1, precision, preferred_element_type
    )


@listed("all", "lhs, rhs", (OPS["forward"],), "both")
def conv_with_general_padding(
    lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: Padding,
    lhs_dilation: Sequence[int] | None, rhs_dilation: Sequence[int] | None, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`conv_general_dilated` with no groups, and the default order of axes."""
    return _conv_general(
        "conv_with_general_padding", lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation, None, 1, 1,
        precision, preferred_element_type,
    )  # fmt: skip


def _transposed_padding(word: str, reach: int, stride: int) -> Shape:
    """The padding that undoes the change of size of a strided convolution with "SAME" or "VALID"."""
    if word == "VALID":
        return reach, max(reach, stride - 1)
    low = min(reach, (reach + stride) // 2)
    return low, reach + stride - 1 - low


@listed("all", "lhs, rhs", (OPS["forward"],), "both")
def conv_transpose(
    lhs: ArrayLike, rhs: ArrayLike, strides: Sequence[int], padding: Padding,
    rhs_dilation: Sequence[int] | None = None, dimension_numbers: Numbers = None, transpose_kernel: bool = False,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
    use_consistent_padding: bool = False,
) -> Array:  # fmt: skip
    """A convolution of `lhs` spaced out by `strides`. The axes are by default ("NHWC", "HWIO", "NHWC").

    With `transpose_kernel`, `rhs` is reversed in space and its feature axes are exchanged, which gives the gradient of
    a convolution with it. "SAME" and "VALID" are the padding of that convolution. So are pairs of numbers with
    `use_consistent_padding`; otherwise they pad the spaced-out `lhs`.

    >>> xp.lax.conv_transpose(xp.ones((1, 5, 2)), xp.ones((3, 2, 4)), [2], "SAME").shape
    (1, 10, 4)
    """
    caller = "conv_transpose"
    x, w = as_operands((lhs, rhs), ALL, caller)
    count = x.ndim - 2
    if dimension_numbers is None:
        image = (0, count + 1, *range(1, count + 1))
        dimension_numbers = ConvDimensionNumbers(image, (count + 1, count, *range(count)), image)
    numbers = _as_numbers(x.shape, w.shape, dimension_numbers, caller)
    outputs, inputs, *spatial = numbers.rhs_spec
    spacing, dilation = (
        as_steps(strides, count, "strides", caller),
        as_steps(rhs_dilation, count, "rhs_dilation", caller, optional=True),
    )
    reaches = [(w.shape[axis] - 1) * step for axis, step in zip(spatial, dilation, strict=True)]
    consistent = as_bool(use_consistent_padding, "use_consistent_padding", caller)
    if isinstance(padding, str) and padding in ("SAME", "VALID"):
        pairs = [_transposed_padding(padding, *sizes) for sizes in zip(reaches, spacing, strict=True)]
    else:
        pairs = as_pairs(padding, count, caller)
        if consistent:
            pairs = [(reach - low, reach - high) for reach, (low, high) in zip(reaches, pairs, strict=True)]
    if as_bool(transpose_kernel, "transpose_kernel", caller):
        w, numbers = flip(w, tuple(spatial)), numbers._replace(rhs_spec=(inputs, outputs, *spatial))
    return _conv_general(
        caller, x, w, (1,) * count, pairs, spacing, dilation, numbers, 1, 1, precision, preferred_element_type
    )
