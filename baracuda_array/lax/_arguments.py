"""JAX's own rules for arguments: one dtype for all operands, weak Python numbers, and its types of error."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from .._array.arguments import promote_args, require_ndim
from .._array.array import Array
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core.arguments import as_axes, as_integers, as_per_axis, check_kind
from .._core.dtypes import DType
from .._core.layout import Shape
from .._core.trees import matching_leaves, tree_leaves, tree_structure

E = TypeVar("E", bound=enum.Enum)

#: Sets of dtype kinds.
ALL, NUMBERS, REAL, INEXACT, FLOATS, BITS, INTEGERS = "biufc", "iufc", "biuf", "fc", "f", "biu", "iu"
#: What to do about a wrong dtype.
CONVERT = "convert with convert_element_type"


def as_operand(x: Any, kinds: str, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of one of `kinds`, on the device of `like`."""
    array = as_array(x, caller, like)
    check_kind(array._layout.dtype, kinds, name, caller, CONVERT)
    return array


def is_weak(item: Any) -> bool:
    """Whether `item` is a Python number, which has no dtype of its own."""
    return dtypes.is_python_number(item)


def rank_of_kind(dtype: DType) -> int:
    """0 for booleans, and then upwards through integers, real floats and complex numbers."""
    return "bifc".index(dtypes.kind(dtype).replace("u", "i"))


def as_operands(items: Sequence[Any], kinds: str, caller: str, like: Array | None = None) -> list[Array]:
    """Operands as arrays of one dtype, which is of one of `kinds`, on one device. Only Python numbers are converted."""
    like = first_array((like, *items))
    operands: list[Any] = [item if is_weak(item) else as_array(item, caller, like) for item in items]
    given = dict.fromkeys(x._layout.dtype for x in operands if type(x) is Array)
    weak = [dtypes.DEFAULTS[x.__class__] for x in operands if type(x) is not Array]
    if len(given) > 1 or any(rank_of_kind(number) > rank_of_kind(dtype) for dtype in given for number in weak):
        names = dict.fromkeys(str(x.dtype) if type(x) is Array else f"a Python {type(x).__name__}" for x in operands)
        raise TypeError(f"{caller}: the operands must have one dtype, got {' and '.join(names)}; {CONVERT}")
    arrays = promote_args(operands, caller, like=like) if weak else operands
    check_kind(arrays[0]._layout.dtype, kinds, "the operands" if len(arrays) > 1 else "the operand", caller, CONVERT)
    return arrays


def require_same_rank(arrays: Sequence[Array], caller: str) -> Sequence[Array]:
    """`arrays`, checked to have equally many axes, or none."""
    if len({len(x._layout.shape) for x in arrays} - {0}) > 1:
        raise TypeError(
            f"{caller}: the operands must be scalars or have equally many axes, got shapes "
            f"{' and '.join(str(x.shape) for x in arrays)}; add axes with expand_dims"
        )
    return arrays


def require_same_shape(arrays: Sequence[Array], caller: str, *, or_scalars: bool = False) -> Shape:
    """The shape that all of `arrays` have."""
    shapes = dict.fromkeys(x.shape for x in arrays if x.ndim or not or_scalars)
    if len(shapes) > 1:
        raise TypeError(
            f"{caller}: the operands must have one shape{' or be scalars' * or_scalars}, "
            f"got {' and '.join(map(str, shapes))}; use broadcast_in_dim"
        )
    return next(iter(shapes), ())


def require_scalar(x: Array, name: str, caller: str) -> Array:
    """`x`, checked to have no axes."""
    return require_ndim(x, 0, name, caller, error=TypeError)


def as_dimensions(ndim: int, values: Any, name: str, caller: str) -> tuple[int, ...]:
    """Distinct axes, counted from the front."""
    return as_axes(as_integers(values, name, caller), ndim, f"{caller} ({name})")


def other_axes(ndim: int, *taken: int) -> tuple[int, ...]:
    """The axes that are not `taken`, in order."""
    return tuple([axis for axis in range(ndim) if axis not in taken])


def as_axis_ints(x: Array, values: Any, name: str, caller: str) -> tuple[int, ...]:
    """An integer for each axis of `x`."""
    return as_per_axis(values, x.ndim, name, caller, None, broadcast=False, error=TypeError)


def as_enum(value: Any, kind: type[E], spellings: Mapping[str, E], name: str, caller: str) -> E:
    """A member of an enumeration, given as itself, as its namesake from JAX, or by one of `spellings`."""
    if isinstance(value, enum.Enum) and value.name in kind.__members__:
        return kind[value.name]
    if isinstance(value, str) and value in spellings:
        return spellings[value]
    options = ", ".join([*(f"{kind.__name__}.{option}" for option in kind.__members__), *map(repr, spellings)])
    raise ValueError(f"{caller}: {name} must be one of {options}, got {value!r}")


def flatten_like(model: Any, tree: Any, name: str, caller: str) -> list[Any]:
    """The leaves of `tree` in the order of those of `model`, which is nested in the same way."""
    found = matching_leaves(model, tree, name, caller)
    if len(found) != len(tree_leaves(tree)) or any(leaf is None for leaf in found):
        raise TypeError(f"{caller}: {name} must be nested as {tree_structure(model)}, got {tree_structure(tree)}")
    return found


def check_matches(x: Array, model: Array, name: str, caller: str) -> Array:
    """`x`, checked to have the shape and dtype of `model`."""
    if x.shape != model.shape or x.dtype is not model.dtype:
        raise TypeError(
            f"{caller}: {name} must keep its shape and dtype, {model.shape} and {model.dtype}, "
            f"got {x.shape} and {x.dtype}"
        )
    return x
