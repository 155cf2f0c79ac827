"""The table of scalar ops. Each entry holds an op's dtype rule, CUDA expression, NumPy form, derivative and summary."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import dtypes, numpy_forms
from .dtypes import DType

#: From the promoted dtype of the operands to (the dtype that they are converted to, the result's dtype).
DTypeRule: TypeAlias = Callable[[DType], tuple[DType, DType]]
#: The position of the result among what a Derivative saves.
RESULT = -1
_POSITIONS = {"a": 0, "b": 1, "c": 2, "d": 3, "y": RESULT}


class Derivative:
    """How an op's result depends on one operand: a Partial or a Vjp.

    `saves` has a letter for each array that `function` gets, in that order: "a" to "d" for the first four operands, and
    "y" for the result. A tape keeps nothing else. They arrive in single precision or more.
    """

    def __init__(self, saves: str, function: Callable[..., Any]) -> None:
        if not set(saves) <= _POSITIONS.keys():
            raise ValueError(f"{type(self).__name__}: saves takes the letters {''.join(_POSITIONS)}, got {saves!r}")
        self.saves, self.function = tuple(_POSITIONS[letter] for letter in saves), function

    def __call__(self, *arguments: Any) -> Any:
        """`function` of the arguments."""
        return self.function(*arguments)


class Partial(Derivative):
    """`function(xp, *saved)` is the partial derivative, which multiplies a cotangent and a tangent alike."""


class ScalarVjp(Derivative):
    """`function(xp, g, *saved)` is the operand's cotangent, and is linear in the result's cotangent `g`.

    One that saves nothing must not round, since `g` then keeps its dtype.
    """


#: The derivative of an op that is constant between its steps, and of one that moves with its operand.
ZERO, IDENTITY = Partial("", lambda xp: 0), ScalarVjp("", lambda xp, g: g)


def _keep(dtype: DType) -> tuple[DType, DType]:
    return dtype, dtype


def _to_number(dtype: DType) -> tuple[DType, DType]:
    return _keep(dtypes.int8 if dtype is dtypes.bool_ else dtype)


def _to_float(dtype: DType) -> tuple[DType, DType]:
    return _keep(dtype if dtypes.kind(dtype) in "fc" else dtypes.promote((dtype, dtypes.float16)))


def to_inexact(dtype: DType) -> tuple[DType, DType]:
    """The rule by which every integer dtype becomes float64."""
    return _keep(dtypes.inexact_dtype(dtype))


def _predicate(dtype: DType) -> tuple[DType, DType]:
    return dtype, dtypes.bool_


def _to_bool(dtype: DType) -> tuple[DType, DType]:
    return _keep(dtypes.bool_)


def _to_real(dtype: DType) -> tuple[DType, DType]:
    return dtype, dtypes.real_part(dtype)


class UserCode(NamedTuple):
    """The CUDA of an op that the user has defined."""

    arguments: tuple[str, ...]
    expression: str
    #: The definitions that the expression uses.
    source: str


@dataclasses.dataclass(frozen=True, eq=False)
class ScalarOp:
    """A function of one element of each operand."""

    name: str
    summary: str
    rule: DTypeRule
    #: The CUDA expression for each group of dtype kinds; a kind that is missing is refused. Half-precision
    #: operands are widened for the "f" form and the result is rounded, unless there is an "h" form.
    cuda: Mapping[str, str]
    #: Gets half-precision operands in the same way.
    numpy: Callable[..., Any]
    #: Roughly the GPU instructions for one float32 element, for deciding between storing and recomputing.
    cost: int = 1
    #: The file in kernels/ that defines what `cuda` calls, if math.cuh and complex.cuh do not.
    header: str | None = None
    #: One for each operand, or None where there is none. Empty if there is none at all.
    derivative: tuple[Derivative | None, ...] = ()
    #: Takes the place of the expressions in `cuda`.
    user_code: UserCode | None = None

    def with_derivatives(self, *derivative: Derivative | None) -> "ScalarOp":
        """This op with these derivatives."""
        return dataclasses.replace(self, derivative=derivative)

    def cuda_expression(self, kind: str) -> str | None:
        """The CUDA expression for operands of `kind`."""
        return next((expression for kinds, expression in self.cuda.items() if kind in kinds), None)

    def widens(self, dtype: DType) -> bool:
        """Whether operands of `dtype` are computed on as float32."""
        return dtype in dtypes.HALVES and self.cuda_expression("h") is None


def _math_op(
    name: str, summary: str, numpy: Callable[..., Any], cost: int, partial: Partial, cuda: str = ""
) -> ScalarOp:
    return ScalarOp(name, summary, _to_float, {"fc": (cuda or name) + "({0})"}, numpy, cost, derivative=(partial,))


def _real_math_op(name: str, summary: str, numpy: Callable[..., Any], cost: int) -> ScalarOp:
    return ScalarOp(name, summary, _to_float, {"f": name + "({0}, {1})"}, numpy, cost)


def _rounding_op(name: str, summary: str, numpy: Callable[..., Any]) -> ScalarOp:
    return ScalarOp(
        name, summary, _keep, {"biu": "{0}", "f": name + "({0})"}, _skip_integers(numpy), derivative=(ZERO,)
    )


def _skip_integers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(x) if x.dtype.kind in "fc" else x


def _comparison(name: str, symbol: str, kinds: str = "biuf") -> ScalarOp:
    # "m" is a mix of int64 and uint64, which no common dtype compares exactly.
    cuda = {kinds: f"{{0}} {symbol} {{1}}", "m": f"compare({{0}}, {{1}}) {symbol} 0"}
    return ScalarOp(name, f"Test `x1 {symbol} x2`.", _predicate, cuda, getattr(np, name))


def _infix(symbol: str) -> str:
    return f"{{0}} {symbol} {{1}}"


def _wrap_infix(symbol: str) -> str:
    return f"wrap({{0}}) {symbol} wrap({{1}})"


def _maximum_vjp(xp: Any, g: Any, own: Any, other: Any) -> Any:
    """The cotangent of `own` in `maximum(own, other)`, which a tie halves."""
    return xp.where(own < other, 0, xp.where(own == other, g / 2, g))


def _sign_vjp(xp: Any, g: Any, x: Any, y: Any) -> Any:
    if not xp.iscomplexobj(x):
        return xp.zeros_like(g)
    return xp.where(x == 0, 0, 1j * xp.conj(y) * xp.imag(g * y) / xp.abs(x))


def _pow_grad_base(xp: Any, base: Any, exponent: Any) -> Any:
    """It is zero for a zero exponent, but keeps its own derivative in the exponent where it can."""
    lower = base ** (exponent - 1)
    return exponent * xp.where((exponent == 0) & ~xp.isfinite(lower), 0, lower)


def logaddexp_grad(xp: Any, own: Any, other: Any, rate: float = 1) -> Any:
    """`exp(rate * own)` as a share of the sum of both exponentials, also if those are two zeros or infinities."""
    gap = xp.where(xp.isinf(own) & (own == other), 0, own - other)
    return xp.exp(-xp.logaddexp(0, -rate * gap))


# Arithmetic

add = ScalarOp(
    "add", "Add.", _keep, {"b": _infix("||"), "iu": _wrap_infix("+"), "fc": _infix("+")}, np.add
).with_derivatives(IDENTITY, IDENTITY)
subtract = ScalarOp(
    "subtract", "Subtract.", _keep, {"iu": _wrap_infix("-"), "fc": _infix("-")}, np.subtract
).with_derivatives(IDENTITY, ScalarVjp("", lambda xp, g: -g))
multiply = ScalarOp(
    "multiply", "Multiply.", _keep, {"b": _infix("&&"), "iu": _wrap_infix("*"), "fc": _infix("*")}, np.multiply
).with_derivatives(Partial("b", lambda xp, b: b), Partial("a", lambda xp, a: a))
divide = ScalarOp(
    "divide", "Divide; integers give float64.", to_inexact, {"fc": _infix("/")}, np.divide, 10
).with_derivatives(Partial("b", lambda xp, b: 1 / b), Partial("by", lambda xp, b, y: -y / b))
floor_divide = ScalarOp(
    "floor_divide",
    "Divide and round down. An integer divided by zero gives 0.",
    _to_number,
    {"iuf": "floor_divide({0}, {1})"},
    numpy_forms.floor_divide,
    30,
).with_derivatives(ZERO, ZERO)
remainder = ScalarOp(
    "remainder",
    "The remainder of `floor_divide`, which has the sign of `x2`.",
    _to_number,
    {"iuf": "floor_remainder({0}, {1})"},
    np.remainder,
    30,
).with_derivatives(IDENTITY, Partial("ab", lambda xp, a, b: -(a // b)))
pow = ScalarOp(
    "pow", "Raise `x1` to the power `x2`.", _to_number, {"iufc": "power({0}, {1})"}, numpy_forms.power, 60
).with_derivatives(Partial("ab", _pow_grad_base), Partial("ay", lambda xp, a, y: xp.log(xp.where(a == 0, 1, a)) * y))
negative = ScalarOp("negative", "Negate.", _keep, {"iu": "0 - wrap({0})", "fc": "-{0}"}, np.negative).with_derivatives(
    ScalarVjp("", lambda xp, g: -g)
)
positive = ScalarOp("positive", "Copy a numeric array.", _keep, {"iufc": "{0}"}, np.positive, 0).with_derivatives(
    IDENTITY
)
square = ScalarOp(
    "square", "Square.", _to_number, {"iu": "wrap({0}) * wrap({0})", "fc": "{0} * {0}"}, np.square
).with_derivatives(Partial("a", lambda xp, a: 2 * a))
reciprocal = ScalarOp(
    "reciprocal", "Divide 1 by `x`; integers give float64.", to_inexact, {"fc": "reciprocal({0})"}, lambda x: 1 / x, 8
).with_derivatives(Partial("y", lambda xp, y: -y * y))
abs = ScalarOp(
    "abs",
    "The absolute value, which is real for a complex array.",
    _to_real,
    {"bu": "{0}", "i": "{0} < 0 ? 0 - wrap({0}) : wrap({0})", "f": "fabs({0})", "c": "hypot({0}.re, {0}.im)"},
    np.abs,
).with_derivatives(Partial("a", lambda xp, a: xp.conj(xp.sign(a))))
sign = ScalarOp(
    "sign", "-1, 0 or 1; `x / abs(x)` for a complex array.", _keep, {"iufc": "sign({0})"}, numpy_forms.sign
).with_derivatives(ScalarVjp("ay", _sign_vjp))
maximum = ScalarOp(
    "maximum", "The larger operand; NaN wins.", _keep, {"biuf": "maximum({0}, {1})"}, np.maximum
).with_derivatives(ScalarVjp("ab", _maximum_vjp), ScalarVjp("ba", _maximum_vjp))
minimum = ScalarOp(
    "minimum", "The smaller operand; NaN wins.", _keep, {"biuf": "minimum({0}, {1})"}, np.minimum
).with_derivatives(ScalarVjp("ba", _maximum_vjp), ScalarVjp("ab", _maximum_vjp))

# Parts of numbers

real = ScalarOp(
    "real", "The real part, as a new array.", _to_real, {"biuf": "{0}", "c": "{0}.re"}, np.real, 0
).with_derivatives(IDENTITY)
imag = ScalarOp(
    "imag", "The imaginary part, as a new array.", _to_real, {"biuf": "0", "c": "{0}.im"}, np.imag, 0
).with_derivatives(ScalarVjp("", lambda xp, g: g * -1j))
conj = ScalarOp(
    "conj", "The complex conjugate.", _to_number, {"iuf": "{0}", "c": "conj({0})"}, np.conj
).with_derivatives(ScalarVjp("", lambda xp, g: xp.conj(g)))
ceil = _rounding_op("ceil", "Round up.", np.ceil)
floor = _rounding_op("floor", "Round down.", np.floor)
trunc = _rounding_op("trunc", "Round towards zero.", np.trunc)
round = ScalarOp(
    "round", "Round to the nearest, ties to even.", _keep, {"biu": "{0}", "fc": "rint({0})"}, _skip_integers(np.rint)
).with_derivatives(ZERO)
copysign = _real_math_op("copysign", "The magnitude of `x1` with the sign of `x2`.", np.copysign, 1).with_derivatives(
    Partial("ay", lambda xp, a, y: xp.sign(a) * xp.sign(y)), ZERO
)
nextafter = ScalarOp(
    "nextafter", "The next float after `x1` towards `x2`.", _to_float, {"fh": "nextafter({0}, {1})"}, np.nextafter, 10
).with_derivatives(IDENTITY, ZERO)

# Transcendental functions

sqrt = _math_op("sqrt", "The square root.", np.sqrt, 10, Partial("y", lambda xp, y: 0.5 / y))
exp = _math_op("exp", "The exponential.", np.exp, 10, Partial("y", lambda xp, y: y))
expm1 = _math_op(
    "expm1", "`exp(x) - 1`, accurate near zero.", numpy_forms.expm1, 25, Partial("a", lambda xp, a: xp.exp(a))
)
log = _math_op("log", "The natural logarithm.", np.log, 25, Partial("a", lambda xp, a: 1 / a))
log1p = _math_op(
    "log1p", "`log(1 + x)`, accurate near zero.", numpy_forms.log1p, 30, Partial("a", lambda xp, a: 1 / (1 + a))
)
log2 = _math_op("log2", "The logarithm to base 2.", np.log2, 25, Partial("a", lambda xp, a: math.log2(math.e) / a))
log10 = _math_op("log10", "The logarithm to base 10.", np.log10, 25, Partial("a", lambda xp, a: math.log10(math.e) / a))
sin = _math_op(
    "sin", "The sine of an angle in radians.", np.sin, 30, Partial("a", lambda xp, a: xp.cos(a)), cuda="sine"
)
cos = _math_op(
    "cos", "The cosine of an angle in radians.", np.cos, 30, Partial("a", lambda xp, a: -xp.sin(a)), cuda="cosine"
)
tan = _math_op(
    "tan", "The tangent of an angle in radians.", np.tan, 35, Partial("y", lambda xp, y: 1 + y * y), cuda="tangent"
)
asin = _math_op("asin", "The inverse sine.", np.arcsin, 25, Partial("a", lambda xp, a: 1 / xp.sqrt((1 - a) * (1 + a))))
acos = _math_op(
    "acos", "The inverse cosine.", np.arccos, 25, Partial("a", lambda xp, a: -1 / xp.sqrt((1 - a) * (1 + a)))
)
atan = _math_op("atan", "The inverse tangent.", np.arctan, 25, Partial("a", lambda xp, a: 1 / (1 + a * a)))
sinh = _math_op("sinh", "The hyperbolic sine.", np.sinh, 25, Partial("a", lambda xp, a: xp.cosh(a)))
cosh = _math_op("cosh", "The hyperbolic cosine.", np.cosh, 15, Partial("a", lambda xp, a: xp.sinh(a)))
tanh = _math_op("tanh", "The hyperbolic tangent.", numpy_forms.tanh, 20, Partial("y", lambda xp, y: (1 - y) * (1 + y)))
asinh = _math_op("asinh", "The inverse hyperbolic sine.", np.arcsinh, 45, Partial("y", lambda xp, y: 1 / xp.cosh(y)))
acosh = _math_op(
    "acosh",
    "The inverse hyperbolic cosine.",
    np.arccosh,
    45,
    Partial("a", lambda xp, a: 1 / (xp.sqrt(a - 1) * xp.sqrt(a + 1))),
)
atanh = _math_op(
    "atanh", "The inverse hyperbolic tangent.", np.arctanh, 35, Partial("a", lambda xp, a: 1 / ((1 - a) * (1 + a)))
)
atan2 = _real_math_op(
    "atan2", "The angle of the point (`x2`, `x1`), between -pi and pi.", np.arctan2, 45
).with_derivatives(
    Partial("ab", lambda xp, a, b: b / (r := xp.hypot(a, b)) / r),
    Partial("ab", lambda xp, a, b: -a / (r := xp.hypot(a, b)) / r),
)
hypot = _real_math_op("hypot", "`sqrt(x1**2 + x2**2)` without early overflow.", np.hypot, 25).with_derivatives(
    Partial("ay", lambda xp, a, y: a / xp.where(y == 0, 1, y)),
    Partial("by", lambda xp, b, y: b / xp.where(y == 0, 1, y)),
)
logaddexp = _real_math_op("logaddexp", "`log(exp(x1) + exp(x2))` without overflow.", np.logaddexp, 45).with_derivatives(
    Partial("ab", logaddexp_grad), Partial("ba", logaddexp_grad)
)

# Tests and logic

equal = _comparison("equal", "==", "biufc")
not_equal = _comparison("not_equal", "!=", "biufc")
less = _comparison("less", "<")
less_equal = _comparison("less_equal", "<=")
greater = _comparison("greater", ">")
greater_equal = _comparison("greater_equal", ">=")
isnan = ScalarOp("isnan", "Test for NaN.", _predicate, {"biu": "false", "fc": "is_nan({0})"}, np.isnan)
isinf = ScalarOp("isinf", "Test for an infinity.", _predicate, {"biu": "false", "fc": "is_inf({0})"}, np.isinf)
isfinite = ScalarOp(
    "isfinite", "Test for a finite value.", _predicate, {"biu": "true", "fc": "is_finite({0})"}, np.isfinite
)
signbit = ScalarOp(
    "signbit", "Test the sign bit.", _predicate, {"bu": "false", "i": "{0} < 0", "fh": "sign_bit({0})"}, np.signbit
)
logical_and = ScalarOp("logical_and", "Test whether both are true.", _to_bool, {"b": _infix("&&")}, np.logical_and)
logical_or = ScalarOp("logical_or", "Test whether either is true.", _to_bool, {"b": _infix("||")}, np.logical_or)
logical_xor = ScalarOp("logical_xor", "Test whether just one is true.", _to_bool, {"b": _infix("!=")}, np.logical_xor)
logical_not = ScalarOp("logical_not", "Test for false.", _to_bool, {"b": "!{0}"}, np.logical_not)

# Bits

bitwise_and = ScalarOp("bitwise_and", "The AND of the bits.", _keep, {"biu": _infix("&")}, np.bitwise_and)
bitwise_or = ScalarOp("bitwise_or", "The OR of the bits.", _keep, {"biu": _infix("|")}, np.bitwise_or)
bitwise_xor = ScalarOp("bitwise_xor", "The XOR of the bits.", _keep, {"biu": _infix("^")}, np.bitwise_xor)
bitwise_invert = ScalarOp("bitwise_invert", "Flip every bit.", _keep, {"b": "!{0}", "iu": "~{0}"}, np.invert)
bitwise_left_shift = ScalarOp(
    "bitwise_left_shift", "Shift `x1` left by `x2` bits.", _to_number, {"iu": "shift_left({0}, {1})"}, np.left_shift
)
bitwise_right_shift = ScalarOp(
    "bitwise_right_shift",
    "Shift `x1` right by `x2` bits, keeping the sign.",
    _to_number,
    {"iu": "shift_right({0}, {1})"},
    np.right_shift,
)

# Ops that other functions record

copy = ScalarOp(
    "copy", "The operand, converted to the result's dtype.", _keep, {"biufch": "{0}"}, lambda x: x, 0
).with_derivatives(IDENTITY)
where = ScalarOp(
    "where", "`x1` where the condition holds, else `x2`.", _keep, {"biufch": "{0} ? {1} : {2}"}, np.where
).with_derivatives(
    ZERO, ScalarVjp("a", lambda xp, g, a: xp.where(a, g, 0)), ScalarVjp("a", lambda xp, g, a: xp.where(a, 0, g))
)
scale = ScalarOp(
    "scale",
    "Multiply each part of `x1` by the real part of `x2`, so that an infinite part does not spoil the other.",
    _keep,
    {"f": _infix("*"), "c": "scaled({0}, {1}.re)"},
    numpy_forms.scale,
).with_derivatives(Partial("b", lambda xp, b: xp.real(b)), ScalarVjp("a", lambda xp, g, a: xp.real(g * a)))
mul_no_nan = ScalarOp(
    "chain",
    "A product of the chain rule. A zero beats an infinity or a NaN, so that a branch not taken spoils no gradient.",
    _keep,
    {"f": "{0} == 0 || {1} == 0 ? 0 : {0} * {1}", "c": "chain({0}, {1})"},
    lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    3,
).with_derivatives(Partial("b", lambda xp, b: b), Partial("a", lambda xp, a: a))


def _fixed_power(exponent: float) -> ScalarOp:
    cuda = {"f": f"fixed_power<{int(2 * exponent)}>({{0}})"}
    return ScalarOp(
        "pow", f"`x ** {exponent}`.", _to_float, cuda, lambda x: numpy_forms.power(x, np.array(exponent, x.dtype)), 15
    ).with_derivatives(Partial("a", lambda xp, a: exponent * a ** (exponent - 1)))


#: What `x ** exponent` records for a real float `x`. Each is good to 3 units in the last place.
FIXED_POWERS: dict[float, ScalarOp] = {
    1: positive,
    2: square,
    -1: reciprocal,
    **{exponent: _fixed_power(exponent) for exponent in (-2, -1.5, -0.5, 0.5, 1.5, 3, 4)},
}
