"""The scalar ops of random numbers. A sampler's operands are the index, the key, the position and its parameters."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from .._array.array import Array
from .._array.ufuncs import make_unary
from .._core import scalar_ops
from .._core.dtypes import DType, bfloat16, float16, float32, float64, int64, uint64
from .._core.scalar_ops import Partial, ScalarOp
from .._special.densities import gammaincinv_grad_a, log_gammaincinv_grad_a
from . import direct, portable, rejection
from .direct import Stream
from .portable import Lanes

#: A NumPy form makes hundreds of passes, so it works on pieces that stay in the cache.
_CHUNK = 1 << 14
#: Too costly to unroll or to compute twice.
_LOOP_COST = 1000


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """A scalar op that draws, with the dtypes of its result and its parameters."""

    op: ScalarOp
    dtype: DType
    parameters: tuple[DType, ...]


def _map_in_chunks(function: Callable[..., Lanes], dtype: DType, *operands: Lanes) -> Lanes:
    stretched = np.broadcast_arrays(*operands)
    flat, result = [operand.reshape(-1) for operand in stretched], np.empty(stretched[0].size, dtype)
    for start in range(0, result.size, _CHUNK):
        result[start : start + _CHUNK] = function(*(operand[start : start + _CHUNK] for operand in flat))
    return result.reshape(stretched[0].shape)


def _sampler(name: str, cuda: str, numpy: Callable[..., Lanes], cost: int, dtype: DType, *parameters: DType) -> Sampler:
    """In `cuda`, `{stream}` is the Stream, and `{all}` is that, the index and the parameters."""

    def on_host(index: Lanes, key: Lanes, position: Lanes, *values: Lanes) -> Lanes:
        stream = Stream(int(key), int(position))
        return _map_in_chunks(functools.partial(numpy, stream), dtype, index.astype(uint64), *values)

    stream = "draws::Stream{{{1}, {2}}}"
    operands = ", ".join([stream, "{0}", *(f"{{{3 + n}}}" for n in range(len(parameters)))])
    expression = cuda.replace("{stream}", stream).replace("{all}", operands)
    header = "random/loops.cuh" if cost == _LOOP_COST else "random/random.cuh"
    op = ScalarOp(name, "A random draw.", lambda _: (dtype, dtype), {"iufm": expression}, on_host, cost, header)
    return Sampler(op, dtype, parameters)


def _bit_samplers(name: str, function: Callable[[Lanes], Lanes], cost: int) -> dict[DType, Sampler]:
    cuda = f"draws::{function.__name__}({{stream}}.bits%d({{0}}))"
    return {
        float32: _sampler(name, cuda % 32, lambda stream, index: function(stream.bits32(index)), cost, float32),
        float64: _sampler(name, cuda % 64, lambda stream, index: function(stream.bits64(index)), 2 * cost, float64),
    }


def _half_uniform_sampler(digits: int) -> Sampler:
    cuda = f"draws::truncate<{digits}>(draws::unit({{stream}}.bits32({{0}})))"
    return _sampler(
        "random", cuda, lambda stream, index: direct.truncate(direct.unit(stream.bits32(index)), digits), 16, float32
    )


def _rejection_sampler(function: Callable[..., Lanes], dtype: DType, *parameters: DType) -> Sampler:
    name = function.__name__
    return _sampler(name, f"draws::{name}({{all}})", function, _LOOP_COST, dtype, *parameters)


def _gamma_sampler(logarithm: bool) -> Sampler:
    numpy = functools.partial(rejection.gamma, logarithm=logarithm)
    plain = _sampler("gamma", f"draws::gamma<{str(logarithm).lower()}>({{all}})", numpy, _LOOP_COST, float64, float64)
    # A draw moves with its shape as the quantile that it is.
    grad = log_gammaincinv_grad_a if logarithm else gammaincinv_grad_a
    return dataclasses.replace(plain, op=plain.op.with_derivatives(None, None, None, Partial("dy", grad)))


#: Those for half precision give a float32 that the half holds exactly.
UNIFORM = _bit_samplers("random", direct.unit, 15) | {
    float16: _half_uniform_sampler(11),
    bfloat16: _half_uniform_sampler(8),
}
OPEN_UNIFORM = _bit_samplers("random", direct.open_unit, 16)
EXPONENTIAL = _bit_samplers("exponential", direct.exponential, 45)
NORMAL = {
    float32: _sampler("normal", "draws::normal32({all})", direct.normal32, 55, float32),
    float64: _sampler("normal", "draws::normal64({all})", direct.normal64, 130, float64),
}
BITS = _sampler("random_bits", "{stream}.bits64({0})", Stream.bits64, 25, uint64)
INTEGER = _sampler("integers", "draws::integer({all})", direct.integer, 70, uint64, uint64, uint64)
GAMMA, LOG_GAMMA = _gamma_sampler(False), _gamma_sampler(True)
POISSON = _rejection_sampler(rejection.poisson, int64, float64)
BINOMIAL = _rejection_sampler(rejection.binomial, int64, int64, float64)
HYPERGEOMETRIC = _rejection_sampler(rejection.hypergeometric, int64, int64, int64, int64)
ZIPF = _rejection_sampler(rejection.zipf, int64, float64)
VON_MISES = _rejection_sampler(rejection.von_mises, float64, float64)


def _portable_function(function: Callable[[Lanes], Lanes], *, single: bool = False) -> Callable[[Array], Array]:
    def rule(dtype: DType) -> tuple[DType, DType]:
        return (float32, float32) if single and dtype is float32 else (float64, float64)

    name = function.__name__
    cuda, summary = {"f": f"portable::{name}({{0}})"}, f"`{name}`, with the same bits on every device."
    op = ScalarOp(name, summary, rule, cuda, lambda x: _map_in_chunks(function, x.dtype, x), 40, "random/math.cuh")
    return make_unary(op.with_derivatives(*getattr(scalar_ops, name).derivative))


log = _portable_function(portable.log, single=True)
log1p, exp, expm1 = map(_portable_function, (portable.log1p, portable.exp, portable.expm1))
