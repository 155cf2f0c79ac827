"""Convolutions and their transposes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core.arguments import Sizes, as_choice, as_integer, as_integers, as_sizes
from .._core.layout import Layout, Shape, image_layout, is_channels_last
from .._layers.catalog import listed
from .._primitives.conv.descriptor import ACTIVATIONS, Role
from .._primitives.conv.op import OPS, ConvParams, convolve
from ._activations import gelu, relu, silu

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]

_FUNCTIONS: dict[str | None, Callable[[Array], Array]] = {"relu": relu, "gelu": gelu, "silu": silu}
_CONV = (OPS["forward"],)
_PLAIN = frozenset({int, str, type(None)})
_SIZES = ("stride", "padding", "output_padding", "dilation")


class _Layer(NamedTuple):
    name: str
    #: The number of spatial axes.
    rank: int
    transposed: bool


_CONV1D, _CONV2D, _CONV3D = (_Layer(f"conv{rank}d", rank, False) for rank in (1, 2, 3))
_TRANSPOSE1D, _TRANSPOSE2D, _TRANSPOSE3D = (_Layer(f"conv_transpose{rank}d", rank, True) for rank in (1, 2, 3))


def _channels(layer: _Layer, x: Layout, w: Layout, bias: Layout | None, groups: int) -> int:
    """The channels of the result, after checking the arrays against each other."""
    name, rank, transposed = layer
    if len(x.shape) not in (rank + 1, rank + 2) or len(w.shape) != rank + 2:
        raise ValueError(
            f"{name}: input must have {rank + 2} axes, or {rank + 1} without a batch, and weight {rank + 2}, "
            f"got shapes {x.shape} and {w.shape}"
        )
    if x.dtype is dtypes.bool_:
        raise TypeError(f"{name}: input must hold numbers, got bool; convert with astype")
    for role, other in (("weight", w), ("bias", bias or w)):
        if other.backend is not x.backend:
            raise ValueError(
                f"{name}: input is on {x.backend.name} and {role} on {other.backend.name}; move one with to_device"
            )
        if other.dtype is not x.dtype:
            raise TypeError(f"{name}: {role} must be {x.dtype} like input, got {other.dtype}; convert with astype")
    if groups < 1 or w.shape[0] % groups:
        raise ValueError(f"{name}: groups must be positive and divide axis 0 of weight {w.shape}, got {groups}")
    inputs, outputs = (w.shape[0], w.shape[1] * groups) if transposed else (w.shape[1] * groups, w.shape[0])
    if x.shape[-rank - 1] != inputs:
        raise ValueError(
            f"{name}: with weight {w.shape} and groups={groups}, input must have {inputs} channels along axis "
            f"{len(x.shape) - rank - 1}, got shape {x.shape}"
        )
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"{name}: bias must have shape ({outputs},), one for each output channel, got {bias.shape}")
    if 0 in w.shape[2:]:
        raise ValueError(f"{name}: weight needs at least one element along each spatial axis, got shape {w.shape}")
    return outputs


def _padding(layer: _Layer, padding: Any, stride: Shape, reaches: Shape) -> tuple[Shape, Shape]:
    """The padding before the first position, and the total."""
    if layer.transposed or not isinstance(padding, str):
        before = as_sizes(padding, layer.rank, "padding", layer.name, 0)
        return before, tuple(2 * n for n in before)
    if as_choice(padding, ("same", "valid"), "a padding that is a string", layer.name) == "valid":
        return _padding(layer, 0, stride, reaches)
    if max(stride) > 1:
        raise ValueError(f"{layer.name}: padding='same' needs a stride of 1, got {stride}; give the padding as numbers")
    return tuple(n // 2 for n in reaches), reaches


@functools.lru_cache(maxsize=1024, typed=True)
def _resolve(
    layer: _Layer, x: Layout, w: Layout, bias: Layout | None, stride: Any, padding: Any, output_padding: Any,
    dilation: Any, groups: Any, activation: Any,
) -> tuple[ConvParams, Layout]:  # fmt: skip
    """The checked parameters, and the layout of the result for a batch."""
    name, rank, transposed = layer
    groups = as_integer(groups, "groups", name)
    channels = _channels(layer, x, w, bias, groups)
    if as_choice(activation, ACTIVATIONS, "activation", name) and x.dtype not in dtypes.FLOATS:
        raise TypeError(f"{name}: an activation needs real floats, got {x.dtype}")
    stride, dilation = as_sizes(stride, rank, "stride", name), as_sizes(dilation, rank, "dilation", name)
    reaches = tuple((taps - 1) * step for taps, step in zip(w.shape[2:], dilation, strict=True))
    before, totals = _padding(layer, padding, stride, reaches)
    extras = as_sizes(output_padding, rank, "output_padding", name, 0)
    if any(extra >= max(steps) for extra, *steps in zip(extras, stride, dilation, strict=True)):
        raise ValueError(
            f"{name}: output_padding must be less than stride {stride} or dilation {dilation}, got {output_padding}"
        )
    lengths = tuple(
        (n - 1) * step + reach + 1 - total + extra if transposed else (n + total - reach - 1) // step + 1
        for n, step, reach, total, extra in zip(x.shape[-rank:], stride, reaches, totals, extras, strict=True)
    )
    if min(lengths) < 1:
        raise ValueError(
            f"{name}: the result would have no positions, got input {x.shape}, weight {w.shape}, dilation {dilation} "
            f"and padding {padding!r}; use {'less' if transposed else 'more'} padding or a larger input"
        )
    batch = x.broadcast((1, *x.shape)[-rank - 2 :])
    result = image_layout(x, (batch.shape[0], channels, *lengths), is_channels_last(batch) or is_channels_last(w))
    return ConvParams(stride, dilation, before, groups), result


def _convolve_then_activate(
    role: Role, x: Array, w: Array, bias: Array | None, *, params: ConvParams, result: Layout, activation: str
) -> Array:
    return _FUNCTIONS[activation](convolve(role, x, w, bias, params, result))


#: One plan can do both steps, but the gradient needs what lies between them.
_WITH_ACTIVATION = {
    role: dataclasses.replace(
        op, composite=functools.partial(_convolve_then_activate, role), vjp=None, jvp=None, vmap=None
    )
    for role, op in OPS.items()
}


def _is_plain(option: Any) -> bool:
    return type(option) in _PLAIN or (type(option) is tuple and set(map(type, option)) == {int})


def _convolve(layer: _Layer, x: Any, w: Any, bias: Any, *options: Any) -> Array:
    """`options` are the rest of the arguments of `_resolve`."""
    # Its cache tells 1 from 1.0 and from True, but not inside a tuple.
    plain = _PLAIN.issuperset(map(type, options)) or all(map(_is_plain, options))
    if not (plain and type(x) is type(w) is Array and (bias is None or type(bias) is Array)):
        name, like = layer.name, first_array((x, w, bias))
        x, w = as_array(x, name, like), as_array(w, name, like)
        bias = None if bias is None else as_array(bias, name, like)
        *given, groups, activation = options
        sizes = [n if isinstance(n, int | str) else as_integers(n, k, name) for n, k in zip(given, _SIZES, strict=True)]
        options = *sizes, as_integer(groups, "groups", name), as_choice(activation, ACTIVATIONS, "activation", name)
    params, result = _resolve(layer, x._layout, w._layout, None if bias is None else bias._layout, *options)
    role: Role = "input_gradient" if layer.transposed else "forward"
    batch = x if len(x._layout.shape) == layer.rank + 2 else x[None]
    if options[-1]:
        (y,) = bind(_WITH_ACTIVATION[role], batch, w, bias, params=params, result=result, activation=options[-1])
    else:
        y = convolve(role, batch, w, bias, params, result)
    return y if batch is x else y[0]


@listed("numbers", "input, weight, bias", _CONV, "backward")
def conv1d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes | str = 0,
    dilation: Sizes = 1, groups: int = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """`conv2d` along one axis, for `input` (N, C, L) or (C, L) and `weight` (K, C / groups, S)."""
    return _convolve(_CONV1D, input, weight, bias, stride, padding, 0, dilation, groups, activation)


@listed("numbers", "input, weight, bias", _CONV, "backward")
def conv2d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes | str = 0,
    dilation: Sizes = 1, groups: int = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """The cross-correlation of `input` (N, C, H, W) or (C, H, W) with `weight` (K, C / groups, R, S), plus `bias` (K,).

    `stride`, `dilation` and `padding`, which is of zeros on both sides, are one integer or one for each axis. Padding
    can also be "valid" for none, or with a stride of 1 "same" to keep the size, with any odd one at the end. Each of
    the `groups` of input channels feeds its own share of the K output channels. `activation` is "relu", "gelu" or
    "silu"; it follows the bias, in the same plan unless a gradient is wanted.

    The arrays have one dtype. Half precision is summed in float32, and float32 keeps all its bits unless
    `plans.prefer(tf32=True)` is in force. The result is channels-last if `input` or `weight` is.

    >>> print(xp.nn.conv2d(xp.ones((1, 2, 3)), xp.ones((1, 1, 3, 3)), padding="same"))
    [[[4. 6. 4.]
      [4. 6. 4.]]]
    """
    return _convolve(_CONV2D, input, weight, bias, stride, padding, 0, dilation, groups, activation)


@listed("numbers", "input, weight, bias", _CONV, "backward")
def conv3d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes | str = 0,
    dilation: Sizes = 1, groups: int = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """`conv2d` along three axes, for `input` (N, C, D, H, W) or (C, D, H, W) and `weight` (K, C / groups, T, R, S)."""
    return _convolve(_CONV3D, input, weight, bias, stride, padding, 0, dilation, groups, activation)


@listed("numbers", "input, weight, bias", _CONV, "both")
def conv_transpose1d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes = 0,
    output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """`conv_transpose2d` along one axis, for `input` (N, C, L) or (C, L) and `weight` (C, K / groups, S)."""
    return _convolve(_TRANSPOSE1D, input, weight, bias, stride, padding, output_padding, dilation, groups, activation)


@listed("numbers", "input, weight, bias", _CONV, "both")
def conv_transpose2d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes = 0,
    output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """The transpose of `conv2d`, for `input` (N, C, H, W) or (C, H, W), `weight` (C, K / groups, R, S) and `bias` (K,).

    The result has `(H - 1) * stride - 2 * padding + dilation * (R - 1) + output_padding + 1` rows, and columns
    likewise. `output_padding` must be less than the stride or the dilation. The rest is as for `conv2d`.

    >>> print(xp.nn.conv_transpose2d(xp.asarray([[[1.0, 2.0]]]), xp.ones((1, 1, 1, 3)), stride=2))
    [[[1. 1. 3. 2. 2.]]]
    """
    return _convolve(_TRANSPOSE2D, input, weight, bias, stride, padding, output_padding, dilation, groups, activation)


@listed("numbers", "input, weight, bias", _CONV, "both")
def conv_transpose3d(
    input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, stride: Sizes = 1, padding: Sizes = 0,
    output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1, *, activation: str | None = None,
) -> Array:  # fmt: skip
    """`conv_transpose2d` along three axes, for `input` (N, C, D, H, W) and `weight` (C, K / groups, T, R, S).

    N may be left out.
    """
    return _convolve(_TRANSPOSE3D, input, weight, bias, stride, padding, output_padding, dilation, groups, activation)
