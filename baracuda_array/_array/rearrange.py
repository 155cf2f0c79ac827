"""The views behind the manipulation functions, from a user's unchecked shapes and axes."""

from typing import Any

from .._core.arguments import as_axes, as_integers, as_shape
from .._core.cache import Cache
from .._core.layout import Shape
from .._core.native import Int
from .array import READ_ONLY, Array, get_layout, get_storage, make_view, match_scalarness, permute
from .record import as_viewable, reshape_to

#: The view of `permute_axes` for each layout and order.
_permuted: Cache = Cache()


def resolve_shape(x: Array, shape: Any) -> Shape:
    """The shape that `reshape` is asked for, with any -1 worked out."""
    target, size = as_integers(shape, "shape", "reshape", True), get_layout(x).size
    known: Any = 1
    unknowns: Int = 0
    for n in target:
        known *= 1 if n == -1 else n
        unknowns += 1 if n == -1 else 2 if n < 0 else 0
    if not unknowns and known == size:
        return target
    if unknowns == 1 and known and not size % known:
        return tuple([size // known if n == -1 else n for n in target])
    raise ValueError(f"reshape: cannot arrange the {size} elements of shape {x.shape} in the shape {shape}")


def reshape_view(x: Array, shape: Shape) -> Array:
    """`reshape_to` for a user, who must not get a view of a scalar."""
    return match_scalarness(reshape_to(as_viewable(x) if shape else x, shape), x)


def permute_axes(x: Array, axes: Any) -> Array:
    """See `permute_dims`."""
    order, rank = as_integers(axes, "axes", "permute_dims"), len(get_layout(x).shape)
    if len(order) != rank:
        raise ValueError(f"permute_dims: axes must name each axis of shape {x.shape} once, got {axes}")
    layout = _permuted.get(key := (get_layout(x), order))
    if layout is None:
        layout = _permuted.put(key, get_layout(permute(x, as_axes(order, rank, "permute_dims"))))
    return make_view(get_storage(x), layout, x._offset if layout.size else 0, x._access)


def add_axes(x: Array, axis: Any) -> Array:
    """See `expand_dims`."""
    new, shape = as_integers(axis, "axis", "expand_dims"), list(get_layout(x).shape)
    for position in sorted(as_axes(new, len(shape) + len(new), "expand_dims")):
        shape.insert(position, 1)
    return reshape_to(as_viewable(x), tuple(shape))


def drop_axes(x: Array, axis: Any) -> Array:
    """See `squeeze`."""
    shape = get_layout(x).shape
    axes = as_axes(axis, len(shape), "squeeze")
    kept = tuple([shape[place] for place in range(len(shape)) if shape[place] != 1 or place not in axes])
    if axis is not None and len(kept) + len(axes) != len(shape):
        raise ValueError(f"squeeze: only axes of length 1 can be removed, got axis {axis} of shape {shape}")
    return match_scalarness(reshape_to(x, kept), x)


def move_axes(x: Array, source: Any, destination: Any) -> Array:
    """See `moveaxis`."""
    rank = len(get_layout(x).shape)
    old = as_axes(as_integers(source, "axis", "moveaxis"), rank, "moveaxis")
    new = as_axes(as_integers(destination, "axis", "moveaxis"), rank, "moveaxis")
    if len(old) != len(new):
        raise ValueError(f"moveaxis: source and destination must have the same length, got {source} and {destination}")
    order = [axis for axis in range(rank) if axis not in old]
    for position in range(rank):
        if position in new:
            order.insert(position, old[new.index(position)])
    return permute(x, tuple(order))


def stretch(x: Array, shape: Any) -> Array:
    """See `broadcast_to`."""
    layout, target = get_layout(x), as_shape(shape, "broadcast_to")
    extra: Int = len(target) - len(layout.shape)
    if extra < 0 or [n for axis, n in enumerate(layout.shape) if n != 1 and n != target[extra + axis]]:
        raise ValueError(f"broadcast_to: cannot broadcast an array of shape {x.shape} to the shape {target}")
    return make_view(get_storage(x), layout.broadcast(target), x._offset, READ_ONLY)
