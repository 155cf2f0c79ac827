"""The losses that ask for a margin between scores or distances. `cross_entropy` explains `reduction`."""

from collections.abc import Callable

from .._array.arguments import as_float_array, as_integer_array, check_same_shape, placement, require_real
from .._array.array import Array, ArrayLike
from .._array.record import arange_like, cast, reshape_to, to_compute_dtype
from .._array.transfer import as_arrays
from .._core import dtypes
from .._core.arguments import as_bool, as_float, as_positive, check_callable
from .._layers.catalog import listed
from .._layers.cross_entropy.op import class_error_context
from .._layers.losses import reduce_losses
from .._primitives.gather_scatter.gather import check_range
from .._standard.elementwise import minimum, sqrt
from .._standard.searching import where
from .._standard.statistical import cumulative_sum, sum
from ._distances import as_norm_order, distance
from ._loss_terms import class_weights, common_shape, factors, hinge, logistic_loss, operands, reduction_of

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_margin_loss",
    "multilabel_margin_loss", "multilabel_soft_margin_loss", "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip

#: Added to the squared lengths in `cosine_embedding_loss`, as in PyTorch.
_SQUARED_EPS = 1e-12

_Distance = Callable[[Array, Array], Array]


def _check_same_rank(caller: str, *arrays: Array) -> None:
    if len({x.ndim for x in arrays}) > 1:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ValueError(f"{caller}: the three arrays must have the same number of axes, got shapes {shapes}")


def _as_signs(target: ArrayLike, caller: str, like: Array) -> Array:
    """A target that is only compared with 1 and -1, and so has no say in the result's dtype."""
    return cast(require_real(target, caller, like), dtypes.compute_dtype(like.dtype))


@listed("floats", "input")
def hinge_embedding_loss(
    input: ArrayLike, target: ArrayLike, margin: float = 1.0, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """The distance `input` where `target` is 1, and `max(margin - input, 0)` where it is -1; elsewhere their sum.

    >>> print(xp.nn.hinge_embedding_loss(xp.asarray([0.25, 0.25]), xp.asarray([1, -1]), reduction="none"))
    [0.25 0.75]
    """
    caller = "hinge_embedding_loss"
    reduction, margin = reduction_of(reduction, size_average, reduce, caller), as_float(margin, "margin", caller)
    x = as_float_array(input, "input", caller, placement(input, target))
    y, wide = _as_signs(target, caller, x), to_compute_dtype(x)
    common_shape(caller, x, y)
    return reduce_losses(where(y == 1, 0, hinge(margin - wide)) + where(y == -1, 0, wide), reduction, x.dtype)


@listed("floats", "input1, input2, target")
def margin_ranking_loss(
    input1: ArrayLike, input2: ArrayLike, target: ArrayLike, margin: float = 0, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """`max(margin - target * (input1 - input2), 0)`: a target of 1 asks for `input1` to be larger, and -1 smaller."""
    caller = "margin_ranking_loss"
    reduction, margin = reduction_of(reduction, size_average, reduce, caller), as_float(margin, "margin", caller)
    (a, b, y), dtype = operands(caller, input1=input1, input2=input2, target=target)
    _check_same_rank(caller, a, b, y)
    common_shape(caller, a, b, y)
    return reduce_losses(hinge(margin - y * (a - b)), reduction, dtype)


@listed("floats", "input1, input2")
def cosine_embedding_loss(
    input1: ArrayLike, input2: ArrayLike, target: ArrayLike, margin: float = 0, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """For the cosine `c` between the rows of two arrays (N, D), `1 - c` where `target` (N,) is 1,
    `max(c - margin, 0)` where it is -1, and zero elsewhere. Without the axis N there is one pair."""
    caller = "cosine_embedding_loss"
    reduction, margin = reduction_of(reduction, size_average, reduce, caller), as_float(margin, "margin", caller)
    (a, b), dtype = operands(caller, input1=input1, input2=input2)
    y = _as_signs(target, caller, a)
    if y.ndim > 1 or not a.ndim == b.ndim == y.ndim + 1:
        raise ValueError(
            f"{caller}: the inputs and the target must have shapes (N, D) and (N,), or (D,) and (), "
            f"got {a.shape}, {b.shape} and {y.shape}"
        )
    common_shape(caller, a, b, y[..., None])
    cosine = sum(a * b, -1) / sqrt(sum(a * a, -1) + _SQUARED_EPS) / sqrt(sum(b * b, -1) + _SQUARED_EPS)
    return reduce_losses(where(y == 1, 1 - cosine, where(y == -1, hinge(cosine - margin), 0)), reduction, dtype)


def _as_scores(input: ArrayLike, caller: str, *others: object) -> Array:
    x = as_float_array(input, "input", caller, placement(input, *others))
    if x.ndim > 2 or x.shape[-1:] == (0,):
        raise ValueError(f"{caller}: input must have shape (N, C) or (C,) with C > 0, got {x.shape}")
    return x if x.ndim else x[None]


@listed("floats", "input, weight")
def multi_margin_loss(
    input: ArrayLike, target: ArrayLike, p: int = 1, margin: float = 1.0, weight: ArrayLike | None = None,
    size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """For each row `x` of `input` (N, C) and its class `t`, the sum of `max(margin - x[t] + x[c], 0) ** p` over the
    other classes `c`, divided by C and times any `weight[t]`. `p` is 1 or 2.

    A class outside `[0, C)` raises IndexError as in `take`.

    >>> print(xp.nn.multi_margin_loss(xp.asarray([[1.0, 2.0]]), xp.asarray([0])))
    1.0
    """
    caller = "multi_margin_loss"
    reduction, margin = reduction_of(reduction, size_average, reduce, caller), as_float(margin, "margin", caller)
    x, power = _as_scores(input, caller, target, weight), as_float(p, "p", caller)
    if power not in (1, 2):
        raise ValueError(f"{caller}: p must be 1 or 2, got {p}")
    classes, count = as_integer_array(target, "target", caller, x), x.shape[-1]
    if classes.ndim > 1 or classes.size != x.size // count:
        raise ValueError(f"{caller}: target must have a class for each row of {x.shape}, got shape {classes.shape}")
    weights = class_weights(weight, count, x.dtype, caller, x)
    wide = reshape_to(to_compute_dtype(x), (*classes.shape, count))
    hit = check_range(classes, count, class_error_context(caller, count), arange_like(count, x) == classes[..., None])
    excess = margin - sum(where(hit, wide, 0), -1, keepdims=True) + wide
    losses = sum(where(hit | (excess <= 0), 0, excess) ** power, -1) / count
    return reduce_losses(losses if weights is None else losses * sum(where(hit, weights, 0), -1), reduction, x.dtype)


@listed("floats", "input")
def multilabel_margin_loss(
    input: ArrayLike, target: ArrayLike, size_average: bool | None = None, reduce: bool | None = None,
    reduction: str = "mean",
) -> Array:  # fmt: skip
    """For each row `x` of `input` (N, C), the sum of `max(1 - x[t] + x[c], 0)` over its classes `t` and all the other
    classes `c`, divided by C. The work grows as the square of C.

    `target` has the shape of `input`, and lists each row's classes up to the first -1. Any other element outside
    `[0, C)` raises IndexError as in `take`.

    >>> print(xp.nn.multilabel_margin_loss(xp.asarray([[1.0, 2.0]]), xp.asarray([[0, -1]])))
    1.0
    """
    caller = "multilabel_margin_loss"
    reduction, x = reduction_of(reduction, size_average, reduce, caller), _as_scores(input, caller, target)
    classes = cast(as_integer_array(target, "target", caller, x), dtypes.int64)
    count = x.shape[-1]
    wide = to_compute_dtype(x)
    classes = classes if classes.ndim else classes[None]
    check_same_shape(classes, "the target", x, "the input", caller)
    listed_classes = where(cumulative_sum(classes < 0, axis=-1) == 0, classes, -1)
    check_range(where(classes == -1, 0, classes), count, class_error_context(caller, count), listed_classes)
    mentions = sum(listed_classes[..., None, :] == arange_like(count, x)[:, None], -1, wide.dtype)
    own, excess = mentions[..., None], 1 - wide[..., None] + wide[..., None, :]
    terms = where((own == 0) | (mentions[..., None, :] > 0) | (excess <= 0), 0, own * excess)
    return reduce_losses(sum(terms, (-2, -1)) / count, reduction, x.dtype)


@listed("floats", "input, target, weight")
def multilabel_soft_margin_loss(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, size_average: bool | None = None,
    reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """The mean along the last axis, that of the classes, of `binary_cross_entropy_with_logits` times any `weight`."""
    caller = "multilabel_soft_margin_loss"
    reduction = reduction_of(reduction, size_average, reduce, caller)
    (x, y), dtype = operands(caller, input=input, target=target)
    if not x.ndim:
        raise ValueError(f"{caller}: input must have an axis of classes, got shape ()")
    losses = logistic_loss(x, factors(y, "target", caller, x))
    losses = losses if weight is None else losses * factors(weight, "weight", caller, x)
    return reduce_losses(sum(losses, -1) / x.shape[-1], reduction, dtype)


def _triplet_loss(
    caller: str, triplet: tuple[ArrayLike, ...], between: _Distance | tuple[float, float], margin: float, swap: bool,
    reduction: str,
) -> Array:  # fmt: skip
    """`between` is the user's function, which gets the arrays as they are, or the order and the eps of a norm."""
    margin = as_positive(margin, "margin", caller)
    pairs = [(0, 1), (0, 2), (1, 2)][: 2 + as_bool(swap, "swap", caller)]
    if callable(between):
        arrays = as_arrays(triplet, caller)
        _check_same_rank(caller, *arrays)
        given = {f"the distance of arguments {i} and {j}": between(arrays[i], arrays[j]) for i, j in pairs}
        (near, *far), dtype = operands(caller, **given)
    else:
        arrays, dtype = operands(caller, **dict(zip(("anchor", "positive", "negative"), triplet, strict=True)))
        _check_same_rank(caller, *arrays)
        common_shape(caller, *arrays)
        near, *far = (distance(arrays[i], arrays[j], *between) for i, j in pairs)
    return reduce_losses(hinge(margin + near - (minimum(*far) if swap else far[0])), reduction, dtype)


@listed("floats", "anchor, positive, negative")
def triplet_margin_loss(
    anchor: ArrayLike, positive: ArrayLike, negative: ArrayLike, margin: float = 1.0, p: float = 2, eps: float = 1e-6,
    swap: bool = False, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean",
) -> Array:  # fmt: skip
    """`max(margin + d(anchor, positive) - d(anchor, negative), 0)` for the `pairwise_distance` d with `p` and `eps`.

    With `swap` the distance of `negative` is that from the nearer of the other two.

    >>> print(xp.nn.triplet_margin_loss(xp.zeros(2), xp.asarray([3.0, 4.0]), xp.asarray([0.0, 2.0]), eps=0))
    4.0
    """
    caller = "triplet_margin_loss"
    reduction = reduction_of(reduction, size_average, reduce, caller)
    norm = as_norm_order(p, caller), as_float(eps, "eps", caller)
    return _triplet_loss(caller, (anchor, positive, negative), norm, margin, swap, reduction)


@listed("floats", "anchor, positive, negative")
def triplet_margin_with_distance_loss(
    anchor: ArrayLike, positive: ArrayLike, negative: ArrayLike, *,
    distance_function: _Distance | None = None, margin: float = 1.0, swap: bool = False, reduction: str = "mean",
) -> Array:  # fmt: skip
    """`triplet_margin_loss` with any `distance_function` of two arrays. The result has the dtype of the distances."""
    caller = "triplet_margin_with_distance_loss"
    reduction = reduction_of(reduction, None, None, caller)
    if distance_function is not None:
        check_callable(caller, distance_function=distance_function)
    between = (2.0, 1e-6) if distance_function is None else distance_function
    return _triplet_loss(caller, (anchor, positive, negative), between, margin, swap, reduction)
