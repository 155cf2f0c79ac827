"""`__array_function__`: NumPy's functions go to ours of the same name, with their arguments translated."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from .._array.array import Array
from .._array.outputs import write_out
from .._array.transfer import screen_host_data, to_host
from . import namespace

#: These write their arguments as text, which is an explicit read.
_EXPORTS = frozenset({"array2string", "array_repr", "array_str"})
#: Ours take NumPy's arguments as they are, and a keyword such as `out` can be the name of an array to save.
_WRITERS = frozenset({"save", "savez", "savez_compressed", "savetxt"})
#: These change their first argument, whose name follows. If that is a NumPy array, only NumPy can.
_IN_PLACE = {"copyto": "dst", "put": "a", "put_along_axis": "arr", "putmask": "a", "place": "arr", "fill_diagonal": "a"}
#: Our names for NumPy's parameters, where we lack NumPy's.
_SYNONYMS = {"newshape": "shape"}
#: What these options come to when they are left out, where NumPy's default is only its marker.
_IMPLICIT_DEFAULTS = {"where": True, "keepdims": False}
#: NumPy's marker for an argument that was left out.
_ABSENT = inspect.signature(np.sum).parameters["keepdims"].default
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Route(NamedTuple):
    """How the arguments of one of NumPy's functions reach ours."""

    #: NumPy's default for each parameter.
    defaults: dict[str, Any]
    #: The names of NumPy's positional parameters.
    positions: tuple[str, ...]
    #: How many of those are ours too, in the same places.
    shared: int
    #: The names of our parameters that take keywords.
    keywords: frozenset[str]
    #: Whether ours takes any keyword.
    open_ended: bool


@functools.lru_cache(maxsize=1024)
def _find_route(theirs: Callable[..., Any], ours: Callable[..., Any]) -> _Route | None:
    try:
        given, taken = inspect.signature(theirs).parameters, inspect.signature(ours).parameters
    except ValueError:
        return None  # Older releases of NumPy have no signatures for their compiled functions.
    positions, places = (tuple(name for name, p in side.items() if p.kind in _POSITIONAL) for side in (given, taken))
    shared = 0
    for name, place in zip(positions, places, strict=False):
        # Operands go by their places, since the standard names them otherwise. Options go by their names.
        required = inspect.Parameter.empty in (given[name].default, taken[place].default)
        by_place = required or taken[place].kind is inspect.Parameter.POSITIONAL_ONLY
        if name != place and (not by_place or (name in taken and name in places[shared + 1 :]) or place in given):
            break
        shared += 1
    keywords = frozenset(name for name, p in taken.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    open_ended = any(p.kind is p.VAR_KEYWORD for p in taken.values())
    return _Route({name: p.default for name, p in given.items()}, positions, shared, keywords, open_ended)


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (
        isinstance(value, str | int | float) and type(value) is type(default) and value == default
    )


def _translate_arguments(
    route: _Route, args: tuple[Any, ...], kwargs: dict[str, Any], title: str
) -> tuple[list[Any], dict[str, Any], Any]:
    """Our positional and keyword arguments, and an `out` that our function does not take itself."""
    named = dict(zip(route.positions, args, strict=False)) | kwargs
    named = {name: value for name, value in named.items() if value is not _ABSENT}
    leading = []
    for name in route.positions[: route.shared]:
        if name not in named:
            break
        leading.append(named.pop(name))
    options, out = {}, None
    for name, value in named.items():
        if name in route.keywords:
            options[name] = value
        elif name == "subok" or _is_default(value, route.defaults.get(name, _ABSENT)):
            pass  # Array has no subclasses.
        elif name == "out":
            out = value
        elif _SYNONYMS.get(name) in route.keywords or route.open_ended:
            options[_SYNONYMS.get(name, name)] = value
        elif name not in _IMPLICIT_DEFAULTS or value is not _IMPLICIT_DEFAULTS[name]:
            raise TypeError(f"{title}: baracuda_array does not take the argument {name!r}")
    return [*leading, *args[len(route.positions) :]], options, out


def _call_on_host(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], read: Callable[[Array], Any]) -> Any:
    def convert(item: Any) -> Any:
        return read(item) if isinstance(item, Array) else item

    return function(*map(convert, args), **{name: convert(item) for name, item in kwargs.items()})


def _holds_no_numbers(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return screen_host_data(item, "broadcast_arrays") is None and _holds_no_numbers(np.asarray(item))
    return item is None or isinstance(item, str) or (isinstance(item, np.ndarray) and item.dtype.kind in "OSUTMm")


def _broadcast_without_moving(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """`numpy.broadcast_arrays` of our arrays and data that cannot join them, as in matplotlib's `bar`. None moves."""
    arrays = [item if isinstance(item, Array) else np.asanyarray(item) for item in items]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(np.broadcast_to(array, shape) for array in arrays)


def array_function(
    x: Array, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> Any:
    """Run one of NumPy's functions on this array's device, or raise TypeError if we have no such function."""
    if not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented
    title = f"{function.__module__}.{function.__name__}"
    path = title.removeprefix("numpy.")
    if path in _EXPORTS:
        return _call_on_host(function, args, kwargs, to_host)
    if path in _IN_PLACE and not isinstance(args[0] if args else kwargs[_IN_PLACE[path]], Array):
        return _call_on_host(function, args, kwargs, np.asarray)
    if path == "broadcast_arrays" and any(map(_holds_no_numbers, args)):
        return _broadcast_without_moving(args)
    ours = namespace.find_function(path)
    if ours is None or path == title:
        raise namespace.missing_function_error(title)
    route = _find_route(function, ours)
    if route is None or path in _WRITERS:
        return ours(*args, **kwargs)
    if len(args) == 1 and not kwargs and route.shared and "like" not in route.defaults:
        return ours(*args)
    leading, options, out = _translate_arguments(route, args, kwargs, title)
    if "like" in route.defaults and "device" in route.keywords and options.get("device") is None:
        options["device"] = x.device
    result = ours(*leading, **options)
    return result if out is None else write_out(result, out, title)
