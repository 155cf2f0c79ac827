"""The calls that are compared with NumPy's. `cases` has the notation."""

from tests.parity.cases import cases
from tests.parity.operands import CASTABLE, FINITE, TAME

_AXIS = "{None|0|-1}"
_KEEP = "keepdims={False|True}"
_REDUCED = "{x|u, 0|a, 0|a, -1|a, (0, 1)|a, keepdims=True|a, 1, keepdims=True}"
#: Before 2.5 NumPy wraps a Python integer round in some functions, and its `ufunc.at` writes to a read-only array.
_NUMPY_WRAPS_OR_WRITES = r"\d is out of bounds for u?int|\.at: the destination is read-only|of shape \(0, 0\)"
_LEVELS = "{0|1|0.3|[0.25, 1.0]|np.float32(0.5)}"
_QUANTILES = {"kinds": "iuf", "degree": 1, "long_double": "too", "shortest": 1}
_METHODS = (
    "{'linear'|'lower'|'higher'|'nearest'|'midpoint'|'inverted_cdf'|'averaged_inverted_cdf'|'closest_observation'"
    "|'interpolated_inverted_cdf'|'hazen'|'weibull'|'median_unbiased'|'normal_unbiased'}"
)

ELEMENTWISE = [
    *cases("u[0].is_integer()", kinds="iuf", shortest=1),
    *cases("""
        abs absolute negative sign square conj conjugate invert bitwise_not bitwise_invert: ns.F(p)
        ceil floor trunc fix rint fabs signbit isnan isinf isfinite logical_not: ns.F(p)
        angle modf frexp isposinf isneginf isreal iscomplex isrealobj iscomplexobj real_if_close: ns.F(p)
        * real imag: ns.F(x)
        add subtract multiply maximum minimum fmax fmin gcd lcm: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        equal not_equal less less_equal greater greater_equal: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        logical_and logical_or logical_xor: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        bitwise_and bitwise_or bitwise_xor: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        left_shift right_shift bitwise_left_shift bitwise_right_shift: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        divide true_divide fmod mod remainder: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        ns.ldexp(x, {i|3|-200})
        add multiply maximum: ns.F(x, p, out=out(m, n), where={True|mask})
        ns.less(x, y, out=out(m, n), where={True|mask})
        add subtract: ns.F(x, p, dtype=dtype)
        negative floor fix isposinf: ns.F(x, out=out(m, n))
        add multiply maximum: ns.F.outer(u, t)
        * ns.clip(x, {p|None}, {q|None})
        ns.clip(x, {1|p}, 5, out=wider(x, m, n))
        x.clip({p|min=p|max=p})
        ns.nan_to_num(x, {True|ns.isscalar(x)}, {0.0|1.5}, {None|7}, {None|-7})
        ns.array_equal(x, {p|x.astype('c8')}, {False|True})
        conj conjugate: x.F()
    """),
    *cases("""
        sqrt cbrt exp expm1 exp2 log log1p log2 log10 deg2rad rad2deg degrees radians: ns.F(p)
        sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh: ns.F(p)
        arcsin arccos arctan arcsinh arccosh arctanh: ns.F(p)
        sqrt exp2 deg2rad: ns.F(x, out=out(m, n))
        ns.angle(p, deg=True)
    """, kinds="biuf", ulps=8),
    # For two narrow integers of opposite signs NumPy takes a narrower float than their promoted dtype does.
    *cases("copysign nextafter heaviside atan2 arctan2 hypot: ns.F({x, p|p, x|3, 2})", kinds="bif", ulps=8),
    *cases("logaddexp logaddexp2: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})", kinds="buf", values=TAME, ulps=32, degree=0),
    *cases("ns.isclose(p, q, {1e-5|0|0.3}, {1e-8|0|1.1}, {False|True})", long_double="too"),
    *cases("ns.where({mask|x}, p, q)", refuses=_NUMPY_WRAPS_OR_WRITES),
    *cases("a.real = k.real; a.imag = 1; a", kinds="c"),
    *cases("positive reciprocal: ns.F(p)", kinds="fc"),
    *cases("""
        ns.float_power({x, p|p, x|3, 2|k, np.uint8(2)})
        power pow: ns.F(p, {wt|2|0.5|-1.0})
        floor_divide divmod: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        divmod(x, p)
        ns.allclose(p, q, {1e-5|0.3}, {1e-8|1.1})
        sinc sqrt exp exp2: ns.F(p)
    """, values=TAME, ulps=32, degree=0),
    *cases("""
        floor_divide divmod: ns.F({x, p|p, x|3, 2|k, np.uint8(2)})
        ns.power(p, {wt|3})
        round around: ns.F(x, {0|2})
    """, kinds="iu"),
    *cases("""
        round around: ns.F(x, {0|1|-1|2})
        x.round({0|1|-1})
        ns.round(a, {0|1}, out=out(m, n))
    """, values=TAME, kinds="iufc", long_double="too"),
]  # fmt: skip

REDUCTIONS = [
    *cases(f"""
        max min amax amin nanmax nanmin any all argmax argmin nanargmax nanargmin ptp count_nonzero: ns.F({_REDUCED})
        max min any all argmax argmin: a.F({_AXIS}, {_KEEP})
        max min nanmax nanmin: ns.F(a, {_AXIS}, initial=k, where={{True|mask}})
        max nanmin: ns.F(a, 0, out=wider(a, n), initial={{1|100}})
        max min any all nanmax: ns.F(a, 0, out=wider(a, n))
        argmax nanargmin: ns.F(a, 0, out=ns.zeros(n, int))
        any all: ns.F(a, {_AXIS}, where=mask)
        maximum minimum fmax fmin logical_and logical_xor bitwise_and bitwise_or: ns.F.reduce(a, {_AXIS}, {_KEEP})
        maximum fmin logical_or bitwise_xor: ns.F.accumulate(a, {{0|1}})
        maximum bitwise_or: ns.F.reduce(a, 0, out=wider(a, n))
    """),
    *cases(f"""
        sum nansum mean nanmean median nanmedian: ns.F({_REDUCED})
        sum mean: a.F({_AXIS}, {_KEEP})
        sum nansum: ns.F(a, {_AXIS}, initial={{0|3}}, where={{True|mask}})
        mean nanmean: ns.F(a, {_AXIS}, where=mask)
        cumsum nancumsum: ns.F(x, {_AXIS})
        a.cumsum({_AXIS})
        ns.cumulative_sum(a, axis={{0|1}}, include_initial={{False|True}})
        trace: ns.F({{a|c}}, {{0|1|-1}})
        a.trace({{0|1}})
        ns.linalg.trace({{a|c}}, offset={{0|1}})
        add hypot logaddexp: ns.F.reduce(a, {_AXIS})
        add logaddexp: ns.F.accumulate(a, {{0|1}})
    """, degree=1, ulps=8, long_double="too"),
    *cases("""
        * sum nansum mean nanmean median nanmedian: ns.F(a, 0, out=wider(a, n))
        ns.average(a, {None|0}, keepdims={False|True})
        ns.average({a|u}, -1, wt, {False|True})
        cumsum nancumsum cumulative_sum: ns.F(a, axis=0, out=wider(a, m, n))
        a.sum(out=wider(a))
        ns.trace(a, out=wider(a))
        add hypot: ns.F.reduce(a, 0, out=wider(a, n))
        ns.add.accumulate(a, 0, out=wider(a, m, n))
    """, degree=1, ulps=8, long_double="too", shortest=1),
    *cases("ns.ptp(a, 0, out=wider(a, n))", kinds="iuf", long_double="too"),
    *cases(f"""
        var std nanvar nanstd: ns.F({_REDUCED})
        var std: a.F({_AXIS})
        var nanstd: ns.F(a, 0, out=wider(a, n))
        var std nanvar: ns.F(a, {{None|1}}, ddof={{0|1}}, {{where=True|mean=ns.mean(a, keepdims=True)}})
    """, degree=2, ulps=8, long_double="too", shortest=2),
    *cases(f"""
        prod nanprod: ns.F(a, {_AXIS}, initial={{1|2}}, where={{True|mask}})
        cumprod nancumprod: ns.F(a, {_AXIS})
        prod cumprod: a.F({_AXIS})
        prod nanprod: ns.F(a, 0, out=wider(a, n))
        cumprod nancumprod cumulative_prod: ns.F(a, axis=0, out=wider(a, m, n))
        sum prod cumsum cumprod nansum: ns.F(abs(u), dtype={{'f8'|'f4'|'i8'|'c16'}})
        mean var nanmean: ns.F(abs(u), dtype={{'f8'|'f4'}})
        ns.multiply.reduce(a, {_AXIS})
        cov corrcoef: ns.F({{u|a}}, {{None|v}})
        ns.cov(a, bias={{False|True}}, {{fweights|aweights}}=wt)
    """, values=TAME, degree=0, ulps=64, long_double="too", shortest=2),
    *cases("""
        quantile nanquantile: ns.F(u, {[0.3]|[0.5, 1.0]}, method='inverted_cdf', weights=wt)
        ns.quantile(a, 0.3, 0, out=wider(a, n))
    """, **_QUANTILES),
    # Where its result is NaN, NumPy's dtype depends on the path that it takes.
    *cases(f"quantile nanquantile: ns.F(a, {_LEVELS}, {_AXIS}, method={_METHODS})", same_dtype=False, **_QUANTILES),
    *cases(f"""
        quantile nanquantile: ns.F(a, {_LEVELS}, {_AXIS}, method={_METHODS}, {_KEEP})
        percentile nanpercentile: ns.F(a, {{0|50|30.0|[25, 100]}}, {_AXIS}, method={_METHODS})
    """, values=TAME, **_QUANTILES),
]  # fmt: skip

ORDER = [
    *cases(f"""
        ns.sort({{u|a}}, {_AXIS})
        ns.argsort({{u|a}}, {_AXIS}, kind='stable')
        u.argsort(kind='stable')
        a.sort({{0|1}})
        ns.partition(u, n // 2)[n // 2]
        u[ns.argpartition(u, n // 2)[n // 2]]
        u[u.argpartition(0)[0]]
        u.partition(n - 1); last = u[-1]; u.fill(0); last
        ns.lexsort({{(u, v)|a}})
        ns.unique(x, {{False|True}}, {{False|True}}, {{False|True}})
        ns.unique(a.astype(np.result_type(a.dtype, 'i2')), axis={{0|1}}, return_counts=True)
        ns.sort(ns.unique_values(x))
        ns.sort(ns.unique_counts(x).counts)
        ns.setdiff1d(u, p)
        ns.isin(x, ns.asarray(p), invert={{False|True}})
        argwhere flatnonzero: ns.F(x)
        nonzero where: ns.F({{u|a}})
        a.nonzero()
    """, kinds="biuf", degree=1),
    *cases("""
        ns.searchsorted(s, ns.asarray(p), {'left'|'right'})
        ns.histogram(x, s[s == s], weights={None|ns.ones_like(x)})
    """, kinds="biuf", degree=1, long_double="too"),
    # Beside a narrow float, a Python float follows the standard and not NumPy.
    *cases("""
        ns.isin({x, k|k, x})
        s.searchsorted(k, {'left'|'right'})
    """, kinds="biu", long_double="too"),
    # NumPy puts NaNs in no fixed order.
    *cases("unique_all unique_inverse: ns.F(x)", kinds="biuf", values=FINITE),
    *cases("ns.histogram(x, s)", values=TAME, kinds="iuf"),
    *cases("ns.digitize(x, s[s == s], {False|True})", kinds="bif"),
    *cases("union1d intersect1d setxor1d: ns.F(u, p)", kinds="bifc", refuses="out of bounds"),
    *cases("ns.histogram(u, {3|'sturges'|'sqrt'|'rice'})", kinds="iu", shortest=1, degree=1),
    *cases("union1d intersect1d setxor1d: ns.F(u, p)", values=TAME, since="2.6.0"),
    *cases("""
        histogram histogram_bin_edges: ns.F(x, {3|'sturges'|'sqrt'}, {None|(0, 4)})
        ns.histogram(u, 4, density=True, weights={None|wt})
        ns.bincount(i, {None|u}, {0|7})
        ns.ix_({i|mask}, j)
        ns.digitize(p, s[::-1], {False|True})
        ns.histogram2d(u, v, {2|(2, 4)|ns.asarray([0, 1, 5])}, weights={None|wt})
        ns.histogramdd(a.T, 2)
    """, kinds="iuf", values=TAME, degree=1, shortest=1),
]  # fmt: skip

#: Where NumPy itself may round or wrap on the way, the reference is the same call in long double.
EXACT = [
    *cases("""
        * ns.searchsorted(s, {x|k}, {'left'|'right'})
        ns.histogram(x, s)[0]
        ns.isin({x, y|x, k|k, x})
        ns.setdiff1d(u, t)
    """, kinds="iu", long_double="only", ulps=0, shortest=1),
    *cases("ns.digitize(x, s[::{1|-1}], {False|True})", kinds="iu", long_double="only", since="2.6.0"),
    *cases("""
        * intersect1d union1d setxor1d: ns.F(u, t)
        ns.intersect1d(u, u[::-2], return_indices=True)
    """, kinds="iu", long_double="only", ulps=0, same_dtype=False, refuses="no dtype holds both"),
    *cases("""
        * ns.gradient(ns.arange(n) * 5.0, ns.unique(s) if len(ns.unique(s)) == n else 2)
        ns.gradient({u|a}, {1|0.5})
        ns.trapezoid(wt[:2], u[:2])
        ns.trapezoid(u[:2], dx={1|3})
    """, kinds="iu", long_double="only", ulps=8, shortest=2),
]  # fmt: skip

SAMPLED = [
    *cases("""
        ns.diff({u|a}, {0|1|2}, {0|-1})
        ns.diff(u, prepend={k|t|v[0]})
        ns.diff(a, axis={0|1}, prepend=0, append=k)
        ns.ediff1d(x, {None|p}, {None|q})
        convolve correlate: ns.F(u, t, {'full'|'same'|'valid'})
    """, degree=2, long_double="too", shortest=1),
    *cases("""
        ns.gradient({u|a}, {1|0.5|wt[0]}, edge_order={1|2})
        ns.gradient(a, ns.cumsum(wt), axis=1, edge_order={1|2})
        ns.trapezoid({u|a}, {None|v}, {1.0|2})
        ns.interp(p, ns.cumsum(wt), u, {None|-1}, {None|9})
        ns.interp(p, ns.arange(n), u, period={7|7.5})
        ns.polyval(t, p)
        ns.polyder(u, {0|1|2})
        ns.vander(u, {None|3}, {False|True})
    """, kinds="iufc", values=TAME, degree=1, ulps=16, long_double="too", shortest=1),
    *cases("""
        ns.polyder(u, {0|1|2})
        ns.vander(u, {None|3})
        ns.arange(int(u[0]) // 2, int(u[0]) // 2 + n * 2, {1|2})
        ns.pad({u|a}, {1|(2, 7)}, {'reflect'|'symmetric'}, reflect_type='odd')
    """, kinds="i", shortest=1),
    *cases("""
        ns.pad({u|a}, {1|(2, 4)}, {'mean'|'median'}, stat_length={None|2})
        ns.pad(u, {1|(2, 4)}, 'linear_ramp', end_values={0|4})
        ns.pad(u, {1|(2, 7)}, {'reflect'|'symmetric'}, reflect_type='odd')
        ns.linspace(u[0], 8, {1|2|5}, retstep=True, dtype={None|'i8'|'f4'})[0]
        loadtxt genfromtxt: file = io.StringIO(); ns.savetxt(file, a); file.seek(0); ns.F(file)
    """, kinds="iuf", values=TAME, degree=1, shortest=1),
    *cases("ns.unwrap({u|a}, period={4|5|100})", kinds="i", values=("small", "large")),
    *cases("ns.unwrap({u|a}, period={4|5|6.25})", kinds="if", values=TAME, degree=1),
    *cases("""
        ns.polyfit(ns.arange(n), {u|a.T}, 1, w={None|wt})
        ns.sort(abs(ns.roots(ns.concatenate([wt[:1], u[:2] + 9]))))
    """, kinds="if", values=TAME, degree=1, ulps=256, shortest=2),
    *cases("""
        bartlett blackman hamming hanning: ns.F(n)
        ns.linspace(k, {3|-1.5|np.float32(2)}, n, {True|False})
        ns.logspace(p, {2|q}, n, {True|False}, {10.0|2})
        ns.geomspace(wt, {8|wt[::-1]}, m, {True|False})
        ns.arange(k, {9|7.5}, {1|2|0.5})
    """, kinds="iuf", values=TAME, degree=1, ulps=64),
    *cases("linspace logspace: ns.F({inf|-inf}, {inf|-inf}, n + 2)", since="2.6.0"),
]  # fmt: skip

VIEWS = cases("""
    transpose ravel squeeze flip atleast_1d atleast_2d atleast_3d copy array asarray asanyarray: ns.F(x)
    ascontiguousarray asfortranarray asnumpy shape ndim size isscalar: ns.F(x)
    array asarray: ns.F(x, {None|dtype}, copy={None|True}, order={'K'|'C'|'F'})
    ns.array(x, copy=None, ndmin={0|2})
    ravel copy: ns.F(x, {'C'|'F'|'A'|'K'})
    ravel flatten copy tobytes: x.F({'C'|'F'|'A'})
    squeeze transpose view tolist item: x.F()
    x.to_numpy() if hasattr(x, 'to_numpy') else np.array(x)
    T real imag ndim shape size dtype itemsize nbytes: x.F
    a.mT, ns.ones((2, 3), dtype).T.strides
    u.flags.writeable, ns.ones(3)[1:].base is None, a.flags.c_contiguous
    x.flat[{0|:|::2}]
    a.flat[j] = k; a
    u.view({'u1'|'i2'|'f8'}).tobytes()
    x.astype({x.dtype|'f8'|'c16'|'?'}, copy={True|False})
    ns.astype(x, {x.dtype|'f8'}, copy={True|False})
    ns.reshape(x, {-1|(1, -1)|x.shape}, order={'C'|'F'})
    x.reshape({-1|(1, -1)|x.shape})
    u[:1].reshape(())
    ns.squeeze(u[:1])
    ns.expand_dims(x, {0|-1})
    ns.broadcast_to(x, {x.shape|(m, n)|(1, m, n)})
    ns.broadcast_arrays(x, y)
    ns.meshgrid({u|x}, t, copy={True|False}, sparse={False|True}, indexing={'xy'|'ij'})
    ns.meshgrid(x, copy={True|False})
    ns.unstack({u|a}, axis={0|-1})
    swapaxes moveaxis rollaxis: ns.F(c, {0|2}, {0|1})
    c.swapaxes(0, {0|2})
    ns.permute_dims(x, tuple(range(x.ndim))[::-1])
    matrix_transpose fliplr flipud: ns.F(a)
    ns.linalg.matrix_transpose(c)
    ns.rot90(a, {0|1|2|3})
    split array_split hsplit vsplit dsplit: ns.F(c, {1|2|[1, 3]})
    ns.sliding_window_view(u, {1|2|n})
    ns.lib.stride_tricks.sliding_window_view(a, 1, 0, writeable=True)
    * diag diagflat: ns.F({u|a}, {0|1|-2})
    ns.diagflat(x)
    diagonal tril triu: ns.F({a|c}, {0|1|-1})
    a.diagonal({0|1})
    ns.linalg.diagonal(c, offset={0|1})
    ns.einsum({'ij'|'ji'|'ij->ji'|'...'}, a)
    ns.einsum('ii->i', sq)
    ns.einsum('...', x)
    shares_memory may_share_memory: ns.F(u[{::2|:1}], {u[1::2]|u|v})
""", values=CASTABLE, refuses="not aligned|or are read-only")  # fmt: skip

BUILDING = cases("""
    concatenate concat: ns.F([u, t], {0|None}, dtype={None|dtype})
    ns.concatenate([u, t], out=out(n + m))
    ns.stack([u, v], out=out(2, n))
    stack hstack vstack dstack column_stack block: ns.F({[u, v]|[x]|[a, b]})
    hstack block: ns.F([u, p])
    ns.block(x)
    ns.append(x, p)
    ns.insert(u, {0|n|j|slice(1, 3)}, {k|v[0]})
    ns.insert(a, {0|[1]}, 1, {0|1})
    ns.delete({u|a}, {0|j|mask|slice(1, 3)|slice(0, 0)|[]}, {None|-1})
    ns.resize(x, {()|3|(2, 4)})
    ns.tile(x, {1|2|(2, 1)|()})
    ns.repeat(x, {1|2})
    u.repeat(i)
    ns.roll(x, {0|1|-7})
    r_ c_: ns.F[u, {v|p}]
    ns.r_[x]
    ns.pad({u|a}, {0|1|(2, 7)}, {'constant'|'edge'|'wrap'|'reflect'|'symmetric'|'maximum'|'minimum'})
    ns.pad(x, 2, constant_values={1|(1, 2)})
    ns.concatenate([u, k], axis=None)
    ns.select([{mask|True}, x == 1], [p, q], {0|r})
    ns.choose({i % 2|i[0] % 2}, [p, q] * {1|5})
    i.choose([u, v, w], mode={'wrap'|'clip'})
    ns.compress(mask, {u|a}, {None|-1})
    a.compress(mask, 1)
    ns.extract(v, u)
    ns.take({u|a}, {j|i|0|j[0]}, {None|-1})
    u.take({i + 3|j - 9|7}, mode={'wrap'|'clip'})
    ns.take_along_axis(u, j, 0)
    ns.put(u, j, {k|v})
    u.put(j, k)
    ns.put_along_axis(u, j, k, 0)
    ns.putmask(u, mask, {k|v})
    ns.copyto(a, p, where={True|mask})
    ns.fill_diagonal(a, {k|[1, 0]}, {False|True})
    u.fill(k)
    add multiply maximum minimum: ns.F.at(u, i, {True|u[::-1].copy()})
    ns.unravel_index({i|i[0]}, (2, n))
    ns.ravel_multi_index({(i, i)|(i[0], 0)}, (n, n), {'raise'|'wrap'|'clip'})
    zeros_like ones_like: ns.F(x, {None|dtype})
    ns.empty_like(x).shape, ns.empty((m, n), dtype).dtype
    zeros ones: ns.F({()|n|(m, n)}, dtype)
    ns.full({()|(m, n)}, p)
    ns.full_like(x, {1|y})
    eye tri: ns.F(n, m, {0|1}, dtype)
    ns.identity(n, dtype)
    ns.indices((m, n), sparse={False|True})
    mgrid ogrid: ns.F[{0:n|0:n, 1:2:3j|0:1:0.25, 0:m}]
    tril_indices triu_indices: ns.F(n, {0|1|-1}, m)
    tril_indices_from triu_indices_from: ns.F(a, {0|1})
    ns.diag_indices(n), ns.diag_indices_from(sq)
    ns.fromfunction(lambda row, column: row * 2 + column, (m, n))
    ns.piecewise(x, [x == 1], [{1|abs}, 0])
    ns.apply_along_axis({ns.max|ns.flip}, -1, {u|a})
    ns.fromiter(range(n), dtype)
    ns.frombuffer(bytearray(u.tobytes()), u.dtype)
    ns.promote_types(u.dtype, dtype), ns.result_type(u, k), ns.can_cast(u.dtype, dtype)
    ns.issubdtype(dtype, ns.integer)
    ns.broadcast_shapes(x.shape, y.shape)
    zeros ones empty: ns.F((2, 3), dtype, {'C'|'F'}).strides
    ns.take(a, j, 1, out=ns.zeros((m, len(j)), a.dtype))
    ns.choose(i % 2, [u, v], out=wider(u, n))
    ns.compress(mask, u, out=ns.zeros_like(u[mask]))
    ns.pad(a, {1|(2, 7)}, {'reflect'|'symmetric'}, reflect_type='even')
    ns.subtract.at(a, (0, i), a[-1].copy())
    file = io.BytesIO(); ns.save(file, x); file.seek(0); ns.load(file)
    savez savez_compressed: file = io.BytesIO(); ns.F(file, one=x); file.seek(0); ns.load(file)['one']
    with tempfile.TemporaryFile() as file: file.write(u.tobytes());file.seek(0);read = ns.fromfile(file, u.dtype); read
""", values=CASTABLE, refuses=_NUMPY_WRAPS_OR_WRITES)  # fmt: skip

PRODUCTS = [
    # NumPy's BLAS can make zero of an infinity times zero.
    *cases("""
        dot inner: ns.F({x|k}, {u|k})
        vdot outer kron matmul vecdot: ns.F(u, v)
        ns.kron(x, p)
        a.dot({u|b.T})
        ns.tensordot(a, b, {2|0|(1, 1)})
        ns.cross(ns.resize(u, 3), ns.resize(a, (2, 3)))
        ns.linalg.cross(ns.resize(u, 3), ns.resize(v, 3))
        outer matmul vecdot: ns.linalg.F(u, v)
        ns.linalg.tensordot(a, b)
        ns.einsum({'ij,j'|'ij,j->ij'}, a, u)
        ns.einsum({'ij->'|'ij->j'}, a)
        ns.einsum('ij,j', a, u, out=wider(a * u, m))
        ns.outer(t, u, out=out(m, n))
        ns.matvec(a, u), ns.vecmat(t, a)
    """, values=FINITE, degree=3, ulps=8),
    *cases("""
        det slogdet inv pinv cond matrix_rank svdvals matrix_norm vector_norm: ns.linalg.F(sq)
        ns.linalg.norm({u|a}, {None|1|2|inf}, {None|0}, {False|True})
        ns.linalg.matrix_norm(sq, ord={'nuc'|1|-2}), ns.linalg.cond(sq, {1|'fro'}), ns.linalg.matrix_rank(u)
        ns.linalg.matrix_power(sq, {0|1|2|-1})
        cholesky eigvalsh: ns.linalg.F(pd)
        ns.linalg.eigh(pd).eigenvalues, ns.linalg.svd(sq).S, abs(ns.linalg.qr(sq).R)
        ns.sort(abs(ns.linalg.eigvals(sq))), ns.sort(abs(ns.linalg.eig(sq).eigenvalues))
        ns.linalg.solve(sq, u)
        ns.linalg.multi_dot([u * 1.0, sq, v * 1.0])
        ns.linalg.lstsq(sq, u)
    """, kinds="ifc", values=TAME, degree=0, ulps=64, shortest=1),
    *cases("""
        ns.linalg.lu_solve(ns.linalg.lu_factor(sq), u)
        ns.linalg.cho_solve(ns.linalg.cho_factor(pd), u)
        ns.linalg.solve_triangular(sq, u)
        ns.linalg.tensorinv(sq[:, None]), ns.linalg.tensorinv(sq[:, None], 1)
        ns.linalg.tensorsolve(sq[:, None], u), ns.linalg.tensorsolve(sq[None], u, (2, 0))
    """, kinds="c", values=TAME, degree=0, ulps=64, shortest=1),
    *cases("""
        fft ifft rfft irfft hfft ihfft dct idct dst idst: ns.fft.F(u)
        fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn dctn idctn dstn idstn: ns.fft.F(a)
        fftshift ifftshift: ns.fft.F({u|a})
        fftfreq rfftfreq: ns.fft.F(n, 0.5)
    """, kinds="ic", values=TAME, degree=1, ulps=64, shortest=2),
]  # fmt: skip

CASES = [*ELEMENTWISE, *REDUCTIONS, *ORDER, *EXACT, *SAMPLED, *VIEWS, *BUILDING, *PRODUCTS]
