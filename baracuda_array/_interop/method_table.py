"""Everything that Array gets from the layers above it. `_array/methods.pyi` declares the same names."""

import math
import operator
from types import FunctionType, ModuleType
from typing import Any

from .._array import dlpack, printing
from .._array.array import Array, match_scalarness
from .._array.assign import make_in_place
from .._array.record import as_viewable, clone
from .._array.to_numpy import to_numpy
from .._array.ufuncs import make_operator, make_reflected, make_unary
from .._backends.devices import Device
from .._core import scalar_ops as ops
from .._primitives.gather_scatter.indexing import get_item, set_item
from .._primitives.matmul.op import matmul
from . import functions, methods, namespace, operators, pickling, tokens, ufuncs, updates, views

#: The methods that are the public function of the same name, whose first argument is the array.
FUNCTIONS = (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod", "cumsum", "diagonal",
    "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat", "round", "squeeze", "std", "sum",
    "swapaxes", "take", "trace", "var",
)  # fmt: skip

_UNARY = {"neg": ops.negative, "pos": ops.positive, "abs": ops.abs, "invert": ops.bitwise_invert}
_COMPARISONS = {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": ops.greater,
    "ge": ops.greater_equal,
}
_ARITHMETIC = {
    "add": ops.add,
    "sub": ops.subtract,
    "mul": ops.multiply,
    "truediv": ops.divide,
    "floordiv": ops.floor_divide,
    "mod": ops.remainder,
    "pow": ops.pow,
    "and": ops.bitwise_and,
    "or": ops.bitwise_or,
    "xor": ops.bitwise_xor,
    "lshift": ops.bitwise_left_shift,
    "rshift": ops.bitwise_right_shift,
}

#: Functions that serve as nothing else, and so take the name that they have here.
METHODS: dict[str, Any] = {
    "astype": methods.astype,
    "compress": methods.compress,
    "conj": methods.conjugate,
    "conjugate": methods.conjugate,
    "copy": methods.copy,
    "fill": methods.fill,
    "flatten": methods.flatten,
    "is_integer": operators.is_integer,
    "item": methods.item,
    "partition": methods.partition,
    "reshape": methods.reshape,
    "searchsorted": methods.searchsorted,
    "sort": methods.sort,
    "to_device": operators.to_device,
    "to_numpy": methods.to_numpy,
    "tobytes": methods.tobytes,
    "tolist": methods.tolist,
    "transpose": methods.transpose,
    "view": views.view,
    # Operators.
    **{f"__{name}__": make_unary(op) for name, op in _UNARY.items()},
    **{f"__{name}__": make_operator(op) for name, op in (_COMPARISONS | _ARITHMETIC).items()},
    **{f"__r{name}__": make_reflected(op) for name, op in _ARITHMETIC.items()},
    **{f"__i{name}__": make_in_place(op, name) for name, op in _ARITHMETIC.items()},
    "__matmul__": operators.make_operator(matmul),
    "__rmatmul__": operators.make_reflected_operator(matmul),
    "__imatmul__": operators.make_operator(operators.matmul_in_place),
    "__divmod__": operators.make_operator(lambda a, b: (a // b, a % b)),
    "__rdivmod__": operators.make_reflected_operator(lambda a, b: (a // b, a % b)),
    "__getitem__": get_item,
    "__setitem__": set_item,
    "__contains__": operators.contains,
    # Python's protocols.
    "__bool__": operators.to_bool,
    "__index__": operators.make_conversion(operator.index, "iu"),
    "__int__": operators.make_conversion(int, "biuf"),
    "__float__": operators.make_conversion(float, "biuf"),
    "__complex__": operators.make_conversion(complex, "biufc"),
    "__round__": operators.round_,
    "__floor__": operators.make_rounding(math.floor),
    "__ceil__": operators.make_rounding(math.ceil),
    "__trunc__": operators.make_rounding(math.trunc),
    "__hash__": operators.hash_scalar,
    "__repr__": printing.to_repr,
    "__str__": printing.to_str,
    "__format__": printing.to_format,
    "__copy__": lambda x: match_scalarness(clone(x), x),
    "__deepcopy__": lambda x, memo: match_scalarness(clone(x), x),
    "__reduce__": pickling.reduce_array,
    # Other libraries' protocols.
    "__array_namespace__": namespace.array_namespace,
    "__array__": to_numpy,
    "__array_function__": functions.array_function,
    "__array_ufunc__": ufuncs.array_ufunc,
    "__dlpack__": dlpack.export,
    "__dlpack_device__": lambda x: x._layout.backend.dlpack_device,
    "__dask_tokenize__": tokens.tokenize,
}

PROPERTIES = {
    "at": property(updates.At, doc=updates.At.__doc__),
    "base": property(views.get_base),
    "flags": property(views.get_flags),
    "flat": property(lambda x: views.Flat(as_viewable(x)), views.set_flat, doc=views.Flat.__doc__),
    "imag": property(views.get_imag, views.set_imag),
    "real": property(views.get_real, views.set_real),
    "strides": property(views.get_strides),
    "__cuda_array_interface__": property(dlpack.cuda_array_interface),
}


def attach_methods(package: ModuleType) -> None:
    """Complete Array, and let Device be pickled."""
    for name, method in METHODS.items():
        # Tracebacks and profiles show the name of the code.
        method.__name__, method.__qualname__ = name, f"Array.{name}"
        if isinstance(method, FunctionType):
            method.__code__ = method.__code__.replace(co_name=name)
    public = {name: getattr(package, name) for name in FUNCTIONS}
    for name, member in (public | METHODS | PROPERTIES).items():
        setattr(Array, name, member)
    Device.__reduce__ = pickling.reduce_device  # type: ignore[method-assign,assignment]
