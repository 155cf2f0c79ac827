"""A call of every public function that can be differentiated, and the names of those that cannot.

A key holds names, in which `Array.` marks a method. A call takes the function and two 3 by 4 arrays of normal numbers.
"""

import numpy as np

import baracuda_array as xp

X, Y = np.random.default_rng(5).standard_normal((2, 3, 4))
MASK = np.arange(12).reshape(3, 4) % 3 != 1
PLACES = np.array([[2, 0, 0, 1], [1, 1, 2, 0]])


def unit(x):
    return 0.5 + 0.4 * xp.tanh(x)


def positive(x):
    return 0.2 + xp.exp(x)


def holed(x):
    return xp.where(MASK, x, xp.nan)


def both(x, y):
    return x + 1j * y


def square(x):
    return x[:, :3] + 3 * xp.eye(3)


def written(write):
    """The call of a function that changes its first argument."""

    def call(f, x, y):
        target = x * x
        write(f, target, y)
        return target

    return call


def within(module, table):
    return {" ".join(f"{module}.{name}" for name in names.split()): call for names, call in table.items()}


def _plain(f, x, y):
    return f(x), f(both(x, y))


#: One row for each kind of call of the core's scalar ops.
SCALAR = {
    "abs conj cos cosh exp expm1 negative positive reciprocal round sign sin sinh square tan tanh asinh atan real "
    "imag": _plain,
    "ceil floor trunc": lambda f, x, y: f(x),
    "acos asin atanh log log1p log2 log10 sqrt": lambda f, x, y: (f(unit(x)), f(both(x, y))),
    "acosh": lambda f, x, y: (f(1 + positive(x)), f(both(x, y))),
    "add subtract multiply divide": lambda f, x, y: (f(x, y[0]), f(both(x, y), y)),
    "atan2 copysign floor_divide hypot logaddexp maximum minimum nextafter remainder": lambda f, x, y: f(x, y[0]),
    "pow": lambda f, x, y: (f(positive(x), y), f(both(x, y), y), f(positive(x), y - y[0])),
    "where": lambda f, x, y: f(MASK, x, y[0]),
}

_ELEMENTWISE = {
    "absolute angle arcsinh arctan around conjugate exp2 nan_to_num rint sinc Array.conj Array.conjugate Array.round "
    "Array.__abs__ Array.__neg__ Array.__pos__ Array.real Array.imag": _plain,
    "cbrt deg2rad degrees fabs fix frexp modf rad2deg radians": lambda f, x, y: f(3 * x),
    "arccos arcsin arctanh": lambda f, x, y: f(unit(x)),
    "arccosh": lambda f, x, y: f(1 + positive(x)),
    "arctan2 divmod fmod logaddexp2 mod true_divide": lambda f, x, y: f(x, y),
    " ".join(
        f"Array.__{side}{name}__"
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
        for side in ("", "r", "i")
    ): lambda f, x, y: f(positive(x), positive(y)),
    "Array.__divmod__ Array.__rdivmod__": lambda f, x, y: f(x, y),
    "Array.__round__ round": lambda f, x, y: f(both(x, y), 1),
    "power float_power": lambda f, x, y: [f(positive(x), p) for p in (y, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)],
    "fmax fmin": lambda f, x, y: (f(holed(x), y), f(x, holed(y))),
    "heaviside": lambda f, x, y: f(x * MASK, y),
    "ldexp": lambda f, x, y: f(x, PLACES[0]),
    "nan_to_num": lambda f, x, y: [
        f(z, nan=y[0, 0], posinf=y[0, 1], neginf=y[0, 2])
        for z in (holed(x), x / MASK, both(x, y) + np.where(MASK, 0, complex(np.inf, np.nan)))
    ],
    "clip Array.clip": lambda f, x, y: f(x, -unit(y), unit(y[0])),
    "real_if_close": lambda f, x, y: (f(x + 0j), f(both(x, y))),
    "unwrap": lambda f, x, y: (f(4 * x), f(4 * x, period=positive(y[0, 0]))),
    "sin": lambda f, x, y: (f(x, out=y * y, where=MASK), f(x, where=MASK), f(x, out=(y * y)[::-1])),
}

_REDUCTIONS = {
    "sum prod mean var std nansum nanprod nanmean nanvar nanstd Array.sum Array.prod Array.mean Array.var "
    "Array.std": lambda f, x, y: (f(x), f(both(x, y), axis=1), f(x, axis=1, where=MASK), f(x, axis=0, out=y[0] * 2)),
    "max min amax amin nanmax nanmin Array.max Array.min": lambda f, x, y: (
        f(x),
        f(x, axis=0, where=MASK, initial=y[0, 0]),
    ),
    "sum prod nansum nanprod": lambda f, x, y: f(x, initial=y[0, 0]),
    "var std nanvar nanstd": lambda f, x, y: f(x, axis=0, ddof=1, mean=y[:1]),
    "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian nancumsum nancumprod": lambda f, x, y: f(
        holed(x), axis=0
    ),
    "cumulative_sum cumulative_prod cumsum cumprod Array.cumsum Array.cumprod diff": lambda f, x, y: f(
        both(x, y), axis=1
    ),
    "median ptp sort": lambda f, x, y: (f(x, axis=0), f(x, axis=1)),
    "quantile percentile": lambda f, x, y: [f(x, unit(y[0]), axis=1, method=m) for m in ("linear", "hazen", "nearest")],
    "nanquantile nanpercentile": lambda f, x, y: f(holed(x), unit(y[0, 0]), axis=1),
    "Array.at": lambda f, x, y: [
        *(
            getattr(f(x)[key], name)(y[1])
            for name in ("set", "add", "multiply", "min", "max")
            for key in (1, [2, 0, 7])
        ),
        f(x)[PLACES, 1].get(),
        f(x)[[1, 5]].get(mode="fill", fill_value=0),
    ],
    "average": lambda f, x, y: f(x, axis=0, weights=positive(y), returned=True),
    "cov": lambda f, x, y: (f(both(x, y)), f(x, y, aweights=positive(y[0]))),
    "corrcoef": lambda f, x, y: (f(both(x, y)), f(x, y)),
    "diff": lambda f, x, y: f(x, n=2, prepend=y[:, :1], append=y[0, 0]),
    "ediff1d": lambda f, x, y: f(x, y[0], y[1, 1]),
    "gradient": lambda f, x, y: [
        f(x, step, axis=1, edge_order=2)
        for step in (y[0, 0], xp.cumsum(positive(y[0])), xp.arange(4) + y[0] - xp.asarray(Y[0]))
    ],
    "trapezoid": lambda f, x, y: (f(x, y), f(x, dx=y[0, 0])),
    "interp": lambda f, x, y: (
        f(x, xp.sort(y[0]), both(y[1], y[2]), x[0, 0], x[0, 1]),
        f(x, y[0], y[1], period=positive(y[2, 2])),
    ),
    "bincount": lambda f, x, y: f(PLACES[0], x[0]),
    "histogram": lambda f, x, y: (
        f(x, 3, weights=positive(y), density=True),
        f(x, 2, (y[0, 0] - 3, y[0, 1] + 3), density=True),
        f(x, xp.sort(y[0]), weights=y),
    ),
    "histogram_bin_edges": lambda f, x, y: (f(x, "sturges"), f(x, 3, xp.sort(y[0, :2]))),
    "histogram2d": lambda f, x, y: f(x[0], x[1], 2, weights=positive(y[0]), density=True),
    "histogramdd": lambda f, x, y: f(x.T, 2, weights=positive(y[0]), density=True),
    "unique unique_all unique_counts unique_inverse unique_values": lambda f, x, y: f(xp.concat([x, x[:1]])),
    "unique": lambda f, x, y: f(xp.concat([x, x[:1]]), axis=0),
    "intersect1d setdiff1d setxor1d union1d": lambda f, x, y: f(x, xp.concat([x[:1], y])),
}

_MOVES = {
    "array asanyarray asarray ascontiguousarray asfortranarray atleast_1d atleast_2d atleast_3d copy diag diagflat "
    "diagonal flip fliplr flipud from_dlpack matrix_transpose ravel rot90 transpose tril triu unstack trace "
    "Array.T Array.mT Array.copy Array.diagonal Array.flatten Array.ravel Array.trace Array.transpose "
    "Array.__copy__ linalg.diagonal linalg.matrix_transpose linalg.trace fft.fftshift fft.ifftshift": _plain,
    "array asarray": lambda f, x, y: (f([x[0], y[1]]), f([[x[0, 0], 1.0]], dtype=xp.complex128), f(x, device="cpu")),
    "diag vander": lambda f, x, y: f(x[0]),
    "astype Array.astype Array.view": lambda f, x, y: f(x, xp.complex128),
    "Array.to_device": lambda f, x, y: f(x, "cpu"),
    "Array.__deepcopy__": lambda f, x, y: f(x, {}),
    "Array.__iter__": lambda f, x, y: list(f(x)),
    "Array.flat": lambda f, x, y: f(x.T)[[5, 1, 1]],
    "Array.__getitem__": lambda f, x, y: (f(x, MASK), f(x, PLACES), f(x, np.s_[::-1, 1])),
    "broadcast_arrays meshgrid": lambda f, x, y: f(x[0], y[0, :1]),
    "broadcast_to resize tile": lambda f, x, y: f(x, (2, 3, 4)),
    "reshape Array.reshape": lambda f, x, y: f(x.T, (2, 6)),
    "expand_dims repeat roll rollaxis Array.repeat": lambda f, x, y: f(x, 1),
    "repeat": lambda f, x, y: f(x, PLACES[0], axis=1),
    "squeeze Array.squeeze": lambda f, x, y: f(x[None], 0),
    "moveaxis swapaxes Array.swapaxes": lambda f, x, y: f(x, 0, 1),
    "permute_dims": lambda f, x, y: f(x, (1, 0)),
    "block column_stack concat concatenate dstack hstack stack vstack": lambda f, x, y: f([x, y]),
    "r_ c_": lambda f, x, y: (f[x, y], f[x[0, 0] : x[0, 0] + 2.5], f[x[0, 0] : y[0, 0] : 3j]),
    "mgrid ogrid": lambda f, x, y: f[x[0, 0] : x[0, 0] + 2.5, x[0, 0] : y[0, 0] : 3j],
    "append": lambda f, x, y: f(x, y),
    "array_split dsplit hsplit split vsplit": lambda f, x, y: f(xp.stack([x[:2], y[:2]]), 2),
    "sliding_window_view": lambda f, x, y: f(x, (2, 2)),
    "take delete Array.take": lambda f, x, y: f(x, PLACES[0], axis=1),
    "insert": lambda f, x, y: f(x, [0, 2, 2], y, axis=0),
    "take_along_axis": lambda f, x, y: f(x, PLACES, axis=0),
    "choose Array.choose": lambda f, x, y: f(xp.asarray(PLACES), x),
    "compress extract": lambda f, x, y: f(MASK[0], x),
    "Array.compress": lambda f, x, y: f(x, MASK[0], 1),
    "select": lambda f, x, y: f([x > 0, MASK], [x, y], y[0, 0]),
    "partition": lambda f, x, y: f(x, 1),
    "pad": lambda f, x, y: [
        *(f(x, (1, 5), mode) for mode in ("edge", "wrap", "reflect", "symmetric", "mean", "median", "maximum")),
        f(x, 5, "reflect", reflect_type="odd"),
        f(x, 1, constant_values=(y[0, 0], 1.0)),
        f(x, 2, "linear_ramp", end_values=y[0, 0]),
    ],
    "apply_along_axis": lambda f, x, y: f(lambda row: row * y[0], 1, x),
    "piecewise": lambda f, x, y: f(x, [x > 0], [xp.sin, y[0, 0]]),
    "fromfunction": lambda f, x, y: f(lambda i, j: i * x + j, x.shape),
    "full": lambda f, x, y: (f((2, 2), x[0, 0]), f((2, 4), y[0]), f(2, x[0, 1], device="cpu")),
    "full_like": lambda f, x, y: f(x, y[0, 0]),
    "arange": lambda f, x, y: (f(x[0, 0], 7.0, positive(y[0, 0])), f(2 + positive(x[0, 0]))),
    "linspace": lambda f, x, y: (f(x[0, 0], both(x, y)[0, 1], 4), xp.hstack(f(2, y[0, 0], 3, False, True))),
    "logspace": lambda f, x, y: f(x[0], y[0, 0], 4, base=positive(y[1, 1])),
    "geomspace": lambda f, x, y: (f(positive(x[0]), positive(y[0, 0]), 4), f(both(x, y)[0], both(x, y)[1], 4)),
    "copyto": written(lambda f, x, y: f(x, y[0], where=MASK)),
    "fill_diagonal Array.fill": written(lambda f, x, y: f(x[1:], y[0, 0])),
    "put Array.put": written(lambda f, x, y: f(x, [7, 1, 3], y[0, :2])),
    "put_along_axis": written(lambda f, x, y: f(x, PLACES, y[:2], 0)),
    "putmask Array.__setitem__": written(lambda f, x, y: f(x, MASK, y.ravel()[:8])),
    "Array.sort": written(lambda f, x, y: f(x)),
    "Array.partition": written(lambda f, x, y: f(x, 1)),
}

_PRODUCTS = {
    "dot matmul linalg.matmul Array.dot Array.__matmul__ Array.__rmatmul__": lambda f, x, y: f(both(x, y), y.T),
    "Array.__imatmul__": written(lambda f, x, y: f(x, y.T @ y)),
    "inner kron outer tensordot vdot vecdot linalg.tensordot linalg.vecdot": lambda f, x, y: f(both(x, y), both(y, x)),
    "cross linalg.cross": lambda f, x, y: f(x.T, y.T),
    "linalg.outer": lambda f, x, y: f(x[0], y[0]),
    "matvec": lambda f, x, y: f(x, y),
    "vecmat": lambda f, x, y: f(both(x, y), y.T),
    "einsum": lambda f, x, y: (f("ij,kj,k->i", x, y, x[:, 0]), f("ii->i", square(x)), f("ij,ij", x, y)),
    "linalg.multi_dot": lambda f, x, y: f([x[0], y.T, x]),
    "convolve correlate": lambda f, x, y: [
        f(*pair, mode)
        for pair in ((both(x, y).ravel(), y.ravel()[:10]), (x.ravel()[:9], y.ravel()), (x[0], y.ravel()))
        for mode in ("full", "same", "valid")
    ],
    "polyval": lambda f, x, y: f(y[0], x),
    "polyder": lambda f, x, y: f(x[0]),
    "polyfit": lambda f, x, y: (f(x[0], y.T, 1, w=positive(x[1]), cov=True), f(x[0] - x[0].mean(), y[0], 1)),
    "roots": lambda f, x, y: (xp.sum(xp.exp(f(x[0] + 2))), xp.sum(xp.exp(f(both(x, y)[0])))),
}

#: tests/standard/test_linalg_gradients.py has the shapes, options and edges.
_LINALG = {
    "cond det inv pinv slogdet svdvals eigvalsh qr lu_factor matrix_norm vector_norm norm": lambda f, x, y: f(
        square(x)
    ),
    "eigvals": lambda f, x, y: xp.sum(xp.sin(f(x[:, :3]))),
    "eigh": lambda f, x, y: [part**2 for part in f(x[:, :3])],
    "svd": lambda f, x, y: [part**2 for part in f(x)],
    "eig": lambda f, x, y: xp.sum(abs((pair := f(x[:, :3]))[1]) * xp.exp(pair[0]), axis=1),
    "cholesky": lambda f, x, y: f(x @ x.T),
    "cho_factor": lambda f, x, y: f(x @ x.T)[0],
    "solve solve_triangular lstsq": lambda f, x, y: f(square(x), y),
    "cho_solve": lambda f, x, y: f((square(x), True), y),
    "lu_solve": lambda f, x, y: f((square(x), [2, 1, 2]), y),
    "matrix_power": lambda f, x, y: [f(square(x), n) for n in (-2, 0, 1, 3)],
    "matrix_exp": lambda f, x, y: (f(x[:, :3]), f(both(x, y)[:, 1:])),
    "lu": lambda f, x, y: (f(x)[1:], f(both(x, y).T)[1:], f(square(x), pivot=False)[1:]),
    "ldl_solve": lambda f, x, y: f(square(both(x, y)), [-3, -3, 3], y, hermitian=True),
    "householder_product": lambda f, x, y: f(both(x, y).T, both(y, x)[0, :2]),
    "ormqr": lambda f, x, y: (f(x.T, y[0, :3], y.T), f(both(x, y).T, both(y, x)[0, :2], y, False)),
    "tensorinv": lambda f, x, y: f(square(x)[:, None]),
    "tensorsolve": lambda f, x, y: f(square(x)[None], y[:, 0], [0, 2]),
}

_FFT = {
    "fft ifft irfft hfft dct dst idct idst": lambda f, x, y: (f(both(x, y), n=5), f(x, axis=0, norm="ortho")),
    "rfft ihfft": lambda f, x, y: (f(x), f(x, n=3), f(x, axis=0, norm="forward")),
    "fft2 ifft2 fftn ifftn irfft2 irfftn dctn dstn idctn idstn": lambda f, x, y: (
        f(both(x, y)),
        f(x, s=(2, 5), axes=(0, 1)),
    ),
    "rfft2 rfftn": lambda f, x, y: (f(x), f(x, s=(2, 5), axes=(1, 0))),
    "dct dst idct idst": lambda f, x, y: [f(x, kind) for kind in (1, 3, 4)],
    "fftfreq rfftfreq": lambda f, x, y: f(5, positive(x[0, 0])),
}

_WIDE = np.array([0.1, 1, 4, 60])
_SPECIAL = {
    "cbrt cosm1 erf erfc erfi exp2 exp10 expit gammaln gammasgn i0 i1 expi": lambda f, x, y: f(x),
    "dawsn exprel i0e i1e j0 j1 log_expit log_ndtr ndtr": lambda f, x, y: f(x * np.minimum(_WIDE, 20)),
    "erfcx i0e i1e k0 k0e k1 k1e y0 y1 exp1 entr": lambda f, x, y: f(positive(x) * _WIDE),
    "gamma rgamma psi digamma sinc": _plain,
    "loggamma": lambda f, x, y: (f(positive(x)), f(both(x, y))),
    "erfinv erfcinv logit ndtri": lambda f, x, y: f(unit(x)),
    "ndtri_exp": lambda f, x, y: f(-positive(x) * _WIDE),
    "beta betaln binom poch gammainc gammaincc chdtr chdtrc kl_div rel_entr": lambda f, x, y: f(
        positive(x) * [1, 1, 4, 9], positive(y)
    ),
    "xlogy xlog1py": lambda f, x, y: (f(x - x[0], positive(y)), f(both(x, y), both(y, x))),
    "huber pseudo_huber boxcox boxcox1p": lambda f, x, y: (f(positive(x), y), f(positive(x), y - y[0])),
    "inv_boxcox inv_boxcox1p": lambda f, x, y: (f(unit(x), xp.tanh(y)), f(unit(x), xp.tanh(y - y[0]))),
    "gammaincinv gammainccinv chdtri": lambda f, x, y: f(positive(x) * _WIDE + 1, unit(y)),
    "gdtr gdtrc": lambda f, x, y: f(positive(x), positive(y), positive(x[0])),
    "jv yv iv kv ive kve yn kn expn pdtr pdtrc": lambda f, x, y: f([0, 0.5, 1, 2.5], positive(x)),
    "ive kve": lambda f, x, y: f(1.5, 90 + x),
    "polygamma": lambda f, x, y: f([0, 1, 2, 3], positive(x)),
    "zeta": lambda f, x, y: f(2.5, positive(x)),
    "multigammaln": lambda f, x, y: f(1 + positive(x), 3),
    "stdtr stdtrit pdtri": lambda f, x, y: f([1, 2.5, 7, 300], unit(x)),
    "betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri bdtr bdtrc bdtri nbdtr nbdtrc nbdtri": lambda f, x, y: f(
        [0.5, 1, 2, 3], 4.5, unit(x)
    ),
    "softmax log_softmax logsumexp": lambda f, x, y: (f(3 * x, axis=1), f(3 * both(x, y), axis=0)),
    "logsumexp": lambda f, x, y: (f(x, 1, y, return_sign=True), f(3 * x, 1, 1 + y - xp.asarray(Y))),
}

_RANDOM = {
    "normal gumbel laplace logistic lognormal": lambda f, x, y: f(x, positive(y[0])),
    "exponential rayleigh pareto power weibull": lambda f, x, y: f(1 + positive(x)),
    "uniform": lambda f, x, y: f(x, x + positive(y)),
    "triangular": lambda f, x, y: f(x - positive(y), x, x + positive(y[0])),
    "gamma": lambda f, x, y: f(2.0, positive(x)),
    "vonmises": lambda f, x, y: f(x, 2.0),
    "multivariate_normal": lambda f, x, y: f(y[:, 0], X @ X.T, 5),
    "permutation permuted": lambda f, x, y: f(x),
    "choice": lambda f, x, y: f(x, 5),
    "shuffle": written(lambda f, x, y: f(x)),
}


TABLES = (
    SCALAR, _ELEMENTWISE, _REDUCTIONS, _MOVES, _PRODUCTS, within("linalg", _LINALG), within("fft", _FFT),
    within("special", _SPECIAL), within("random", _RANDOM),
)  # fmt: skip

#: Draws that move with the shape of a gamma distribution as its quantiles do, and not as the sampler's own steps do.
IMPLICIT = "standard_gamma beta chisquare dirichlet f standard_t noncentral_chisquare noncentral_f".split()

#: These raise for an array that is being differentiated.
REFUSING = """
    asnumpy linalg.ldl_factor random.wald Array.__array__ Array.__dlpack__ Array.__cuda_array_interface__
    Array.__reduce__
""".split()

#: These give no floats, take none, or are explicit reads.
WITHOUT_GRADIENT = """
    all allclose any argmax argmin argpartition argsort argwhere array_equal bartlett bitwise_and bitwise_invert
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor blackman broadcast_shapes can_cast
    checkpoint clear_errors
    count_nonzero diag_indices diag_indices_from digitize empty empty_like equal errstate evaluate eye finfo flatnonzero
    free_cached_memory frombuffer fromfile fromiter gcd genfromtxt get_printoptions grad greater greater_equal hamming
    hanning identity iinfo index_exp indices invert isclose iscomplex iscomplexobj isdtype isfinite isin isinf isnan
    isneginf isposinf isreal isrealobj isscalar issubdtype ix_ lcm left_shift less less_equal lexsort load loadtxt
    logical_and logical_not logical_or logical_xor may_share_memory memory_info nanargmax nanargmin ndim nonzero
    not_equal on_host_copy ones ones_like printoptions profile promote_types ravel_multi_index result_type right_shift
    s_ save savetxt savez savez_compressed searchsorted set_printoptions shape shares_memory signbit size synchronize
    tri tril_indices tril_indices_from triu_indices triu_indices_from unravel_index value_and_grad vjp zeros zeros_like
    hessian jacfwd jacrev jit jvp linearize vmap linalg.matrix_rank
    random.binomial random.bytes random.geometric random.hypergeometric random.integers random.logseries
    random.multinomial random.multivariate_hypergeometric random.negative_binomial random.poisson random.random
    random.spawn random.standard_cauchy random.standard_exponential random.standard_normal random.zipf
    Array.all Array.any Array.argmax Array.argmin Array.argpartition Array.argsort Array.base Array.device Array.dtype
    Array.flags Array.is_integer Array.item Array.itemsize Array.nbytes Array.ndim Array.nonzero Array.searchsorted
    Array.shape Array.size Array.stream Array.strides Array.to_numpy Array.tobytes Array.tolist
""".split()
