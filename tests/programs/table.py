"""What a program can do: templates, whose fields are the methods of `operands.Fields`.

`{y} + 0` turns -0.0 into 0.0 where the sign of a zero would show.
"""

from collections.abc import Callable
from typing import NamedTuple

from . import rules
from .rules import averaged, contraction, converted, exact, finite, moderate, no_nan, normwise, product, running, summed

#: Kinds of dtype, as `rules.kind` gives them.
ANY, REAL, NUMBER, FLOAT, BITS = "biuhfc", "biuhf", "iuhfc", "hf", "biu"
SMOOTH, KINKED = "smooth", "kinked"


class Op(NamedTuple):
    template: str
    rule: Callable
    kinds: str
    #: Whether its kernels are interpreted or recur, so that small arrays of the common dtypes soon compile nothing.
    common: bool = False
    #: SMOOTH or KINKED if a program that is differentiated may use it.
    slope: str | None = None
    #: The rank that `x` is given, and the most elements that it may have.
    rank: int | None = None
    most: int = 10**6
    #: "view" if the result shares memory with `x`, and "reshape" if that depends on the strides.
    sharing: str | None = None


def ops(rule, kinds, *templates, **traits):
    """Templates are separated by semicolons."""
    return [Op(one.strip(), rule, kinds, **traits) for template in templates for one in template.split(";")]


def calls(names, arguments="{x}"):
    return ";".join(f"xp.{name}({arguments})" for name in names.split())


def operators(symbols, template="({x} OP {y})"):
    return ";".join(template.replace("OP", symbol) for symbol in symbols.split())


BOTH, COMMON = {"common": True, "slope": SMOOTH}, {"common": True}
KINKS = {"common": True, "slope": KINKED}
XY, REDUCED, ALONG = "{x}, {y}", "{x}, axis={axes}, keepdims={flag}", "{x}, axis={axis}"

# fmt: off
VIEWS = [
    *ops(exact, ANY, *["{x}[{key}]"] * 6, "{x}.T; {x}.mT; xp.permute_dims({x}, {order}); xp.matrix_transpose({x})",
         "xp.flip({x}, axis={axis}); xp.moveaxis({x}, {axis}, -1); xp.expand_dims({x}, axis={axis})",
         "xp.squeeze({x}[..., :1], axis=-1); xp.swapaxes({x}, 0, {axis}); xp.rot90({x}, {k})",
         "xp.array_split({x}, 2, {axis})[1]; xp.unstack({x}[..., None, None], axis=0)[-1][..., 0]",
         "xp.diagonal({x}, {k})",
         "xp.broadcast_to({x}, (2, *{shape})); xp.sliding_window_view({x}, 2, {axis})",
         "xp.linalg.diagonal({x}, offset={k}); xp.linalg.matrix_transpose({x})", sharing="view", **BOTH),
    *ops(exact, ANY, "xp.reshape({x}, {reshaped}); {x}.reshape({reshaped}); xp.ravel({x})", sharing="reshape", **BOTH),
    *ops(exact, ANY, "xp.from_dlpack({x})", sharing="view", **COMMON),
    *ops(exact, "c", "{x}.real; {x}.imag", sharing="view"),
    *ops(exact, "iu", "{x}.view({other_sign})", sharing="view", **COMMON),
]
ARITHMETIC = [
    *ops(exact, NUMBER, operators("+ + -"), "({y} - {x}); (-{x})", calls("add subtract", XY),
         calls("negative positive conj real"), **BOTH),
    *ops(product, NUMBER, "({x} * {y}); ({y} * {x}); xp.multiply({x}, {y}); xp.square({x}); ({x} ** 2)", **BOTH),
    *ops(exact, "iuhf", "({x} * {y} - {z}); ({x} + {y} * {z})", **BOTH),
    *ops(exact, ANY, "xp.where({mask}, {x}, {y}); xp.where({mask}, {y}, {x})", **BOTH),
    *ops(exact, REAL, calls("maximum minimum", XY), "xp.abs({x}); xp.where({x} > {y}, {x}, {z})", **KINKS),
    *ops(exact, REAL, operators("< <= > >= == !="), **COMMON),
    *ops(converted, ANY, "xp.astype({x}, {dtype}); {x}.astype({dtype})", **COMMON),
]
ELEMENTWISE = [
    *ops(exact, FLOAT, "({x} / ({y} * {y} + 1)); xp.sqrt({x} * {x} + 1); xp.reciprocal({x} * {x} + 2)", **BOTH),
    *ops(exact, "iuhf", "xp.divide({x}, {y} + 0); xp.sqrt({x}); xp.sign({x})", **COMMON),
    *ops(exact, "iuhf", "xp.clip({x}, 1, 3); xp.clip({x}, max=2)", **KINKS),
    *ops(exact, "iuhf", calls("ceil floor trunc round isnan isinf isfinite"), **COMMON),
    *ops(exact, REAL, calls("equal not_equal less less_equal greater greater_equal", XY),
         calls("logical_and logical_or logical_xor", "{x}, {mask}"), "xp.logical_not({x})", **COMMON),
    *ops(exact, BITS, operators("& | ^"), calls("bitwise_and bitwise_or bitwise_xor", XY),
         "(~{x}); xp.bitwise_invert({x})", **COMMON),
    *ops(exact, "iu", operators("// % << >>"), calls("bitwise_left_shift bitwise_right_shift", "{x}, {y} & 7"),
         **COMMON),
    *ops(exact, "iu", "xp.pow({x}, {y} & 3); xp.gcd({x} % 50, {y} % 50); xp.lax.population_count({x})"),
    *ops(exact, "c", calls("imag round isnan"), operators("== !=")),
    *ops(finite, "iuhf", calls("floor_divide remainder fmod", "{x}, abs({y}) + 1"), "({x} // -3); ({x} % -3)"),
    *ops(no_nan, FLOAT, "xp.signbit({x} + 0); xp.copysign({x}, {y} + 0); xp.nextafter({x}, {like})"),
    *ops(exact, "f", calls("fmax fmin", XY), "xp.nan_to_num({x}, posinf=9, neginf=-9); xp.heaviside({x}, {y})",
         "xp.modf({x})[0]; xp.ldexp({x}, {k}); xp.select([{mask}, {x} > 1], [{x}, {like}], 2)"),
    *ops(rules.elementary, "hf", "xp.exp({x}); xp.log({x} * {x} + 0.5)", **BOTH),
    *ops(rules.elementary, "ihf", calls("sin cos tanh atan asinh sinh cosh expm1"), slope=SMOOTH),
    *ops(rules.elementary, FLOAT, calls("log1p log2 log10 cbrt acosh", "{x} * {x} + 1.5"), "xp.tan({x} / 16)",
         calls("asin acos atanh", "{x} / ({x} * {x} + 1)"), calls("atan2 hypot", "{x} + 0, {y} * {y} + 1"),
         "xp.exp2({x}); (({x} * {x} + 1) ** -1.5)", slope=SMOOTH),
    *ops(rules.elementary, FLOAT, calls("log log1p asin acosh atanh"), "((abs({x}) + 0.5) ** xp.clip({like}, -2, 2))"),
    *ops(moderate, "c", calls("abs exp sin cosh sign"), "xp.sqrt({x} + 0); xp.log({x} + 40); ({x} / ({y} + 40))"),
    *ops(moderate, "f", "xp.logaddexp({x}, {y}); xp.sinc({x})", slope=SMOOTH),
]
CREATION = [
    *ops(exact, ANY, calls("zeros_like ones_like copy"), "xp.full_like({x}, 3); {x}.copy()",
         "xp.asarray({x}, copy=True); xp.asfortranarray({x}[None])[0, ...]", sharing="reshape", **BOTH),
    *ops(exact, ANY, calls("zeros ones", "{shape}, dtype={dtype}"), "xp.full({shape}, 2, dtype={dtype})",
         "xp.eye({n}, {count}, k={k}, dtype={dtype}); xp.asarray([[1, 0, 2], [3, 5, 4]], dtype={dtype})",
         "xp.reshape(xp.arange({x}.size), {shape}); xp.arange({count}, -4, -2.5)", most=2000, **COMMON),
    *ops(exact, ANY, "t.overwritten(xp.empty_like({x}), {x}); t.overwritten(xp.empty({shape}, dtype={x}.dtype), {x})",
         sharing="reshape", **BOTH),
    *ops(exact, ANY, "t.drawn({seed}, {shape})"),
    *ops(exact, ANY, "xp.linspace(-2, 2, 17); xp.tri({n}, {count}, {k}); xp.indices({shape})", most=300),
    *ops(exact, ANY, "xp.meshgrid({x}, {x}[:3])[{bit}]; xp.diag({x}, {k})", rank=1, most=40, **BOTH),
]
MANIPULATION = [
    *ops(exact, ANY, "xp.concat([{x}, {same}], axis={axis}); xp.concat([{same}, {x}, {x}], axis={axis})",
         "xp.concat([{x}, {same}], axis=None); xp.stack([{x}, {same}], axis={axis}); xp.roll({x}, {k}, axis={axis})",
         "xp.roll({x}, {k}); xp.tile({x}, (2, 1)); xp.repeat({x}, 2, axis={axis}); xp.pad({x}[None], (1, 2))[1]",
         "xp.broadcast_arrays({x}, {mask})[0].copy(); xp.hstack([{x}, {same}]); xp.vstack([{x}, {same}])", **BOTH),
    *ops(exact, ANY, calls("tril triu", "{x}, k={k}"), rank=2, **BOTH),
    *ops(exact, ANY, "xp.pad({x}, 2, {pad_mode}); xp.delete({x}, 0, {axis}); xp.resize({x}, ({count}, 3))",
         "xp.repeat({x}, {repeats}, axis={axis})", rank=2, slope=SMOOTH),
    *ops(exact, "iuhf", "xp.diff({x}, axis={axis}); xp.diff({x}, axis={axis}, n=2, prepend={like})", **BOTH),
    *ops(product, NUMBER, "({x}[..., None] * {x}[..., None, :])", most=200, **BOTH),
]
INDEXING = ops(
    exact, ANY, "{x}[{fancy}]; {x}[{fancy}]; {x}[{selection}]; {x}[{element}]; xp.take({x}, {positions}, axis={axis})",
    "xp.take_along_axis({x}, {along}, axis={axis})", **BOTH)
REDUCTIONS = [
    *ops(summed, ANY, calls("sum sum sum", REDUCED), "{x}.sum({axis}); xp.sum({x}, where={mask})", **BOTH),
    *ops(exact, REAL, calls("max min", REDUCED), **KINKS),
    *ops(exact, "iuhf", "({x} - xp.max({x}, axis={axes}, keepdims=True))", **KINKS),
    *ops(rules.integral, "iu", "({x} * xp.sum({x} + {y}, axis={axes}, keepdims=True))", **COMMON),
    *ops(exact, REAL, calls("argmax argmin", "{x}, axis={axis}, keepdims={flag}"), "xp.argmax({x})",
         calls("any all count_nonzero", REDUCED), **COMMON),
    *ops(rules.multiplied, NUMBER, calls("prod", REDUCED), **BOTH),
    *ops(averaged, ANY, calls("mean", REDUCED), **BOTH),
    *ops(normwise, "if", calls("var", REDUCED), "({x} - xp.mean({x}, axis={axes}, keepdims=True))", **BOTH),
    *ops(normwise, "ifc", "xp.std({x}, axis={axes}, correction=1)", calls("linalg.vector_norm", ALONG)),
    *ops(summed, "f", calls("nansum", REDUCED)),
    *ops(exact, "f", calls("nanmax nanmin ptp", REDUCED)),
    *ops(normwise, "f", calls("median", ALONG), "xp.quantile({x}, 0.25, axis={axis})", slope=KINKED),
]
SCANS = [
    *ops(running, ANY, "xp.cumulative_sum({x}, axis={axis}, include_initial={flag}); xp.cumsum({x})", **BOTH),
    *ops(rules.multiplied, NUMBER, calls("cumulative_prod", ALONG), slope=SMOOTH),
    *ops(exact, REAL, "xp.maximum.accumulate({x}, axis={axis})", **COMMON),
]
ORDER = [
    *ops(exact, REAL, "xp.sort({x}, axis={axis}, descending={flag})", **KINKS),
    *ops(exact, REAL, "xp.argsort({x}, axis={axis}, descending={flag}); xp.nonzero({x})[{axis}]", **COMMON),
    *ops(no_nan, REAL, "xp.searchsorted(xp.sort(xp.ravel({like})), {x}, side={side}); xp.unique_values({x})", **COMMON),
    *ops(no_nan, REAL, "xp.unique_counts({x}).counts; xp.unique_inverse({x}).inverse_indices; xp.argwhere({x})",
         "xp.unique_all({x}).indices; xp.isin({x}, {like}, invert={flag}); xp.digitize({x}, [-1, 0, 2])",
         calls("union1d intersect1d setdiff1d", "{x}, {like}"), "xp.histogram({x} * 1, 4, (-4, 4))[0]"),
    *ops(exact, "i", "xp.bincount({x} & 7, minlength=3); xp.lexsort(({x}, {like}))", rank=1),
]
PRODUCTS = [
    *ops(contraction, NUMBER, "({x} @ {right}); xp.matmul({x}, {right}); xp.vecdot({x}, {same}, axis={axis})",
         "xp.tensordot({x}, {right}, axes=1); ({x} @ {right}[:, 0])", **BOTH),
    *ops(contraction, NUMBER, "xp.einsum('ij,jk->ki', {x}, {right}); xp.dot({x}, {right})",
         "xp.kron({x}, {like}[:2, :2]); ({x}.T @ {same})", rank=2, most=2000, slope=SMOOTH),
    *ops(contraction, "ifc", "xp.outer({x}, {same}[:5]); xp.convolve({x}, {same}[:{count}], {conv_mode})",
         "xp.linalg.outer({x}, {same}[-3:])", rank=1, slope=SMOOTH),
    *ops(contraction, NUMBER, "xp.linalg.matmul({x}, {right}); xp.linalg.tensordot({x}, {right}, axes=1)",
         "xp.linalg.vecdot({x}, {same}, axis={axis})", slope=SMOOTH),
    *ops(contraction, "ifc", "xp.linalg.cross({x}[..., :3], {like}[..., -3:])", slope=SMOOTH),
    *ops(rules.scattered, NUMBER, "xp.trace({x}, {k}); xp.linalg.trace({x}, offset={k})", rank=2, slope=SMOOTH),
]
TRANSFORMS = [
    *ops(rules.factorised, "fc", calls("linalg.inv linalg.det linalg.cholesky", "{definite}"),
         "xp.linalg.solve({definite}, {x}); xp.linalg.matrix_power({definite}, {k}); xp.linalg.slogdet({definite})[1]",
         rank=2, most=100, slope=SMOOTH),
    # The vectors of a decomposition are not unique, so it is multiplied out.
    *ops(rules.factorised, "fc", "(lambda w, v: v * w @ xp.conj(v).T)(*xp.linalg.eigh({definite}))",
         "(lambda u, s, vh: u * s @ vh)(*xp.linalg.svd({definite})); xp.matmul(*xp.linalg.qr({definite}))",
         "xp.sort(xp.linalg.eigvals({definite}).real); xp.linalg.pinv({definite})", rank=2, most=100),
    *ops(finite, "fc", "xp.linalg.matrix_rank({definite})", rank=2, most=100),
    *ops(normwise, "fc", "xp.linalg.matrix_norm({x}, keepdims={flag}); xp.linalg.matrix_norm({x}, ord=1)"),
    *ops(rules.factorised, "fc", calls("linalg.eigvalsh linalg.svdvals", "{definite}"),
         "xp.abs(xp.linalg.qr({definite}).R)", rank=2, most=100),
    *ops(normwise, "fc", calls("fft.fft fft.ifft", ALONG), "xp.fft.fft({x}, n={count}); xp.fft.fft2({x})"),
    *ops(normwise, "fc", calls("fft.fftn fft.ifftn fft.irfftn", "xp.atleast_1d({x})"),
         calls("fft.irfft fft.hfft", ALONG)),
    *ops(normwise, "f", calls("fft.rfft fft.ihfft", ALONG), "xp.fft.rfftn({x}, norm='ortho')"),
    *ops(moderate, "f", calls("fft.fftfreq fft.rfftfreq", "{count}, d=0.5")),
    *ops(normwise, "f", "xp.fft.irfft(xp.fft.rfft({x}), n={shape}[-1]); xp.fft.fft({x}).imag", slope=SMOOTH),
    *ops(exact, ANY, calls("fft.fftshift fft.ifftshift", "{x}, axes={axis}"), slope=SMOOTH),
]
SPECIAL = [
    *ops(moderate, "f", calls("special.erf special.erfc special.expit special.ndtr special.i0e special.log_expit"),
         calls("special.gammaln special.digamma special.entr", "{x} * {x} + 0.5"), calls("lax.logistic"),
         "xp.special.xlogy({x}, {like} * {like} + 2); xp.lax.rsqrt({x} * {x} + 1)",
         calls("nn.sigmoid nn.silu nn.gelu nn.logsigmoid"), slope=SMOOTH),
    *ops(normwise, "f", calls("special.logsumexp special.softmax special.log_softmax", ALONG),
         calls("nn.softmax nn.log_softmax lax.cumlogsumexp", "{x}, {axis} % {x}.ndim"),
         calls("nn.layer_norm nn.rms_norm", "{x}, {shape}[-1:], eps=1.0"), slope=SMOOTH),
]
LAYERS = [
    *ops(exact, "iuf", "xp.lax.add({x}, {like}); xp.lax.select({full_mask}, {x}, {like}); xp.lax.rev({x}, (0,))",
         "xp.lax.dynamic_slice_in_dim({x}, xp.asarray({n} // 2), 1, {axis} % {x}.ndim)",
         "xp.lax.fori_loop(0, 3, lambda i, state: state + state, {x})", sharing="reshape", slope=SMOOTH),
    *ops(no_nan, "iuf", calls("lax.cummax lax.cummin", "{x}, {axis} % {x}.ndim"), "xp.lax.clamp(1, {x}, 3)",
         "xp.lax.top_k({x}, {top})[0]", slope=KINKED),
    *ops(no_nan, "iuf", "xp.lax.associative_scan(xp.maximum, {x}, axis={axis})", most=100),
    *ops(running, "iuf", "xp.lax.cumsum({x}, {axis} % {x}.ndim, {flag})", slope=SMOOTH),
    *ops(rules.scattered, "iuf", "xp.lax.segment_sum({x}, {labels}, {shape}[1])", rank=2, most=1500,
         slope=SMOOTH),
    *ops(exact, "iuf", "xp.lax.pad({x}, 1, [(1, 2, {bit})])", rank=1, slope=SMOOTH),
    *ops(no_nan, "f", "xp.nn.relu({x}); xp.nn.hardtanh({x}); xp.nn.leaky_relu({x}, 0.25)", slope=KINKED),
    *ops(exact, "f", "xp.nn.masked_fill({x}, {mask}, 2)", slope=SMOOTH),
    *ops(exact, "f", "xp.nn.embedding({labels}, {x}.T)", rank=2, most=1500, slope=SMOOTH),
    *ops(exact, "f", "xp.nn.one_hot({labels}, {shape}[1])", rank=2),
    *ops(contraction, "hf", "xp.nn.linear({x}, {rows})", rank=2, slope=SMOOTH),
    *ops(normwise, "f", "xp.nn.cross_entropy({x}, {labels}, reduction='none')", rank=2, slope=SMOOTH),
    *ops(no_nan, FLOAT, "xp.nn.max_pool2d({x}, 2, 1 + {bit})", rank=4, slope=KINKED),
    *ops(exact, FLOAT, "xp.nn.interpolate({x}, scale_factor=2)", rank=4, slope=SMOOTH),
    *ops(normwise, "f", "xp.nn.avg_pool2d({x}, 2, 1 + {bit}); xp.nn.conv2d({x}, {weight}, padding={bit})",
         "xp.nn.scaled_dot_product_attention({x} / 8, {like} / 8, {x})", rank=4, most=2000, slope=SMOOTH),
]
#: With the weight of each family.
EXPRESSIONS = [(ARITHMETIC, 12), (VIEWS, 4), (ELEMENTWISE, 8), (CREATION, 1), (MANIPULATION, 4), (INDEXING, 2),
               (REDUCTIONS, 6), (SCANS, 1), (ORDER, 2), (PRODUCTS, 1.5), (TRANSFORMS, 1), (SPECIAL, 2), (LAYERS, 2)]

#: `x` is the view that is written. `t.now` marks what NumPy, unlike us, does not read before it starts to write.
WRITES = [
    *ops(converted, ANY, *["{x}[...] = t.now({y})"] * 5, "{x}[{element}] = {one}; {x}[{element}] = {one}; {x}.fill(2)",
         "{x}[{selection}] = t.now({one}); {x}[{fancy}] = t.now({one}); {x}[{distinct}] = t.now({picked})",
         "{x}[{selection}] = {same}[{selection}]; xp.copyto({x}, t.now({like}), where={mask})",
         "xp.put_along_axis({x}, {along}, t.now({one}), {axis}); xp.fill_diagonal({x}, 3)", **BOTH),
    *ops(exact, ANY, "{x}[1:] = t.now({x}[:-1]); {x}[...] = t.now(xp.flip({x}, axis={axis}))", **BOTH),
    *ops(exact, NUMBER, "{x}[:-1] += {x}[1:]; {x}[...] = xp.flip({x}, axis={axis}) - {x}", **BOTH),
    *ops(exact, NUMBER, operators("+= += -=", "{x}[...] OP {y}"), "{x}[{fancy}] -= {one}",
         "{x}[{selection}] += {one}; xp.add({x}, {y}, out={x}); xp.subtract({same}, {y}, out={x}, where={mask})",
         "{x}[{element}] += 1; {x}[{element}] -= {like}[{element}]", **BOTH),
    *ops(product, NUMBER, "{x}[...] *= {y}; {x}[{distinct}] *= {picked}; xp.multiply({same}, {y}, out={x})", **BOTH),
    *ops(exact, FLOAT, "{x}[...] /= {y} * {y} + 1", **BOTH),
    *ops(exact, BITS, operators("&= |= ^=", "{x}[...] OP {y}"), **COMMON),
    *ops(exact, "iu", operators("//= %= >>=", "{x}[...] OP {y}"), **COMMON),
    *ops(exact, REAL, "{x}[{x} > {y}] = t.now({one}); xp.max({like}[None], axis=0, out={x})", **KINKS),
    *ops(no_nan, REAL, "{x}.sort({axis})", **KINKS),
    *ops(no_nan, "iuf", "xp.maximum.at({x}, ({fancy},), t.now({gathered}))"),
    *ops(rules.scattered, "iufc", "xp.add.at({x}, ({fancy},), t.now({gathered}))", **BOTH),
    *ops(running, "fc", "xp.cumsum({like}, axis={axis}, out={x})", **BOTH),
]
#: Bodies that are exact however often they run. `state` starts as a copy of `x`, and `i` counts.
LOOPS = [
    *ops(exact, "iuf", "state = state * 3 + {y}; state += {y}; state = xp.where(state > {y}, state - 3, state + i % 5)",
         **COMMON),
    *ops(exact, "f", "state = state * 0.5 + {y} * 0.25; state[1:-1] = (state[2:] + state[:-2]) * 0.5", **BOTH),
    *ops(exact, "iuhf", "state = xp.roll(state, 1, {axis}) - {y}; state[1:] -= state[:-1]; state = state.T + 1",
         "state = xp.min(state, axis={axis}, keepdims=True) - state; state[i % len(state)] += 1",
         "state, other = other, state - other"),
]
# fmt: on

#: Finds the templates in which elements decide a shape, or leave the library.
_UNMAPPABLE = r"\.nonzero|unique|argwhere|1d\(\{x\}, |histogram|bincount|dlpack|\{selection\}"
REFUSED = {"mapped": _UNMAPPABLE, "jitted": _UNMAPPABLE + r"|\{repeats\}|eig|svd|pinv|matrix_rank"}
#: The functions of the standard that no template calls, because they neither read elements nor make an array.
EXCLUDED = {"broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type", "__array_namespace_info__"}
