"""`x[key]` and `x[key] = value`."""

import functools
from typing import Any

from ..._array.array import MUTABLE, Array, as_mutable, get_layout, get_storage, is_scalar, make_view
from ..._array.assign import assign, check_writable, fit_to_shape
from ..._array.batching import open_batchers
from ..._array.picked_views import PickedView, picked_views
from ..._array.record import as_viewable, batcher_of, clone, defer
from ..._array.slicing import element_offset, select
from ..._array.transfer import to_host
from ..._core.native import Int
from ..._core.scope import current_scope, jitted_call, open_capture, open_tapes, without_jit
from ..._core.spec import copy_spec
from . import advanced_indexing
from .advanced_indexing import ADVANCED
from .gather import gather
from .moving_views import traced_picks
from .scatter import scatter


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else tuple(key) if isinstance(key, tuple) else (key,)


def _is_advanced(key: tuple[Any, ...]) -> bool:
    for index in key:
        is_basic: bool = type(index) is int or type(index) is slice or index is None or index is Ellipsis
        if not is_basic and isinstance(index, ADVANCED):
            return True
    return False


def _gives_view(x: Array, key: tuple[Any, ...]) -> bool:
    """Whether the arrays in `key` are all scalars, which index as integers do, and it picks no lone element."""
    for index in key:
        if isinstance(index, ADVANCED) and not (type(index) is Array and is_scalar(index) and index.dtype.kind in "iu"):
            return False
    return len(key) != x.ndim or any(index is None or index is Ellipsis or type(index) is slice for index in key)


def get_item(x: Array, key: Any) -> Array:
    """A view, except that a single element and the result of advanced indexing are copies, as in NumPy."""
    if type(key) is Array and get_layout(key).shape:
        return advanced_indexing.get_item(x, (key,))
    indices = _as_tuple(key)
    offset: Int = element_offset(x, indices)
    if offset >= 0:
        element, value = get_layout(x).element(), get_storage(x).value
        return defer(copy_spec(element, element), ((value, offset),), value.context)
    if jitted_call() is not None and (moving := _get_moving(x, indices)) is not None:
        return moving
    if _is_advanced(indices):
        is_view: bool = not current_scope().tracing and _gives_view(x, indices)
        if not is_view or batcher_of(indices) is not None:
            result = advanced_indexing.get_item(x, indices)
            result = as_mutable(result) if _has_ellipsis(indices) and not get_layout(result).shape else result
            if is_view:
                picked_views[get_storage(result)] = PickedView(result, x, indices, set_item)
            return result
        # A view needs its offset on the host, so this waits for the device.
        indices = _on_host(indices)
    part = select(as_viewable(x), indices)
    if get_layout(part).shape:
        return part
    return as_mutable(part) if _has_ellipsis(indices) else clone(part)


def _on_host(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([to_host(index).item() if type(index) is Array else index for index in key])


def _get_moving(x: Array, key: tuple[Any, ...]) -> Array | None:
    """`x[key]` under `jit`, if the key's position can differ between the replays."""
    capture, is_view, picks = open_capture(), _gives_view(x, key), None
    if batcher_of((x, *key)) is not None or not len(get_layout(x).shape):
        return None
    if _is_advanced(key):
        if not is_view:
            return None
        if capture is None:
            return get_item(x, without_jit(_on_host, key))
        load = functools.partial(advanced_indexing.get_item, x, key)
    else:
        # A derivative does not follow a write from one array to another, and a new array may well be written.
        if capture is None or (is_view and open_tapes() and get_storage(x).born >= capture.epoch):
            return None
        if (picks := traced_picks(x, key)) is None:
            return None
        load = functools.partial(gather, picks[0])
    if not is_view:
        return load()
    return as_mutable(capture.wrote.view(x, load, functools.partial(set_item, x, key), picks))


def _has_ellipsis(key: tuple[Any, ...]) -> bool:
    return True in [index is Ellipsis for index in key]


def _is_stored(value: Any, x: Array, key: tuple[Any, ...]) -> bool:
    if type(value) is not Array or not open_batchers.get() or value._selection is not None:
        return False
    picked = picked_views.get(get_storage(value))
    return picked is not None and picked.shows(value, x, key)


def set_item(x: Array, key: Any, value: Any) -> None:
    """Assign `value`, broadcast and converted to the dtype of `x`."""
    check_writable(x, "assignment")
    indices = _as_tuple(key)
    offset: Int = element_offset(x, indices)
    if offset >= 0:
        assign(make_view(get_storage(x), get_layout(x).element(), offset, MUTABLE), value, "assignment")
    elif _is_advanced(indices):
        if not _is_stored(value, x, indices):
            advanced_indexing.set_item(x, indices, value)
    elif open_capture() is not None and (picks := traced_picks(x, indices)) is not None:
        source = fit_to_shape(advanced_indexing.as_source(value, x), picks[0].origin.shape, "assignment")
        scatter(picks[0], source, repeats=False)
    else:
        assign(x if key is Ellipsis else select(x, indices), value, "assignment")
