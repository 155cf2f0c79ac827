"""The QR factorisation of tall matrices. It is the first step of their SVD, and of all that rests on that."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

from .._array.array import Array
from .._array.bind import bind
from .._array.record import context_of, reshape_to
from .._core.dtypes import working_dtype
from .._core.layout import layout_of
from .._core.scope import enter_scope, leave_scope
from .._planning.op import ArraySpec, KernelCall, Op
from .._primitives.linalg.op import factorize
from .._primitives.matmul.op import matmul
from .._primitives.tall_qr import cuda
from .._primitives.tall_qr.descriptor import TallQrDescriptor, Wanted, most_columns
from .adjoints import solve_with
from .creation import tril, triu, zeros_like
from .manipulation import concat
from .matrices import adjoint, identity_mask, to_working_dtype
from .searching import where

#: Matrices of up to so many rows are factorised whole, on chip.
_SMALL_ROWS = 128
#: A matrix that is too wide for one tree is cut into panels. On an H100 that pays from so many rows for each column,
#: in each matrix and in the whole stack.
_PANEL_RATIO, _PANEL_ROWS = 8, 512


def _describe(x: ArraySpec, *, wanted: Wanted) -> KernelCall:
    source = x.layout
    (batch, _, n), dense = source.shape, functools.partial(layout_of, source.backend, source.dtype)
    q, scales = None if wanted == "r" else dense(source.shape), dense((batch, n)) if wanted == "reflectors" else None
    return KernelCall(
        TallQrDescriptor(source.dtype, source.shape, source.strides, wanted), (dense((batch, n, n)), q, scales)
    )


def _composite(x: Array, *, wanted: Wanted) -> Sequence[Array]:
    n = x.shape[-1]
    packed, scales, _ = factorize("qr", [x], x.dtype)
    q = factorize("reflect", [packed, scales], x.dtype, n)[0] if wanted == "q" else packed
    return triu(packed[..., :n, :]), q, scales


def _on_stack(x: Array, *, wanted: Wanted) -> list[Array]:
    """The op's results for matrices with any leading axes."""
    *batch, m, n = x.shape
    results = bind(TALL_QR, reshape_to(x, (math.prod(batch), m, n)), wanted=wanted)
    return [reshape_to(part, (*batch, *part.shape[1:])) for part in results if part is not None]


TALL_QR = Op(
    "tall_qr", cuda.ALGORITHMS, _describe, inputs=("x",), results=("r", "q", "scales"), composite=_composite,
    composite_shares_provider=True, vmap=_on_stack,
)  # fmt: skip


def is_tall(x: Array) -> bool:
    """Whether matrices are on a GPU, and so tall that they are best reduced to R before anything else."""
    m, n = x.shape[-2:]
    return m > _SMALL_ROWS and m >= 2 * n and x.size > 0 and not context_of(x).on_host


def has_few_columns(x: Array) -> bool:
    """Whether one tree takes all the columns."""
    return x.shape[-1] <= most_columns(working_dtype(x.dtype))


def suits_tree(x: Array) -> bool:
    """Whether `x` is for `tall_qr`."""
    m, n = x.shape[-2:]
    return is_tall(x) and (has_few_columns(x) or (m >= _PANEL_RATIO * n and x.size >= _PANEL_ROWS * n * n))


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """The products that are steps of a factorisation keep all their bits, whatever the user allows for others."""
    exact = {"tf32": False}
    enter_scope(exact, preferences=exact)
    try:
        yield
    finally:
        leave_scope(exact)


def _times_triangle(v: Array, scales: Array, x: Array, *, transposed: bool = False) -> Array:
    """`T @ x`, or the same with T's adjoint, where the product of the reflectors `v` is `I - v @ T @ adjoint(v)`."""
    unit = identity_mask(scales.shape + scales.shape[-1:], v)
    products = matmul(adjoint(v), v)
    if transposed:
        return solve_with(
            "lower", where(unit, 1, adjoint(products * scales[..., None, :])), adjoint(scales[..., None, :]) * x
        )
    return solve_with("upper", where(unit, 1, scales[..., None] * products), scales[..., None] * x)


def _by_panels(x: Array, reflectors: bool) -> list[Array]:
    """R, and the `reflectors` with their scales, by halving the columns until a tree takes them."""
    n, most = x.shape[-1], most_columns(x.dtype)
    if n <= most:
        r, *rest = _on_stack(x, wanted="reflectors" if reflectors else "r")
        if reflectors:
            top = rest[0][..., :n, :]
            top[...] = where(identity_mask(top.shape, x), 1, tril(top))
        return [r, *rest]
    half = most * (math.ceil(n / most) // 2)
    r1, v1, scales1 = _by_panels(x[..., :half], True)
    right = x[..., half:]
    right = right - matmul(v1, _times_triangle(v1, scales1, matmul(adjoint(v1), right), transposed=True))
    corner = right[..., :half, :]
    r2, *rest = _by_panels(right[..., half:, :], reflectors)
    r = concat([concat([r1, corner], axis=-1), concat([zeros_like(corner.mT), r2], axis=-1)], axis=-2)
    if not reflectors:
        return [r]
    return [
        r,
        concat([v1, concat([zeros_like(corner), rest[0]], axis=-2)], axis=-1),
        concat([scales1, rest[1]], axis=-1),
    ]


def tall_qr(x: Array, *, q: bool) -> list[Array]:
    """R of matrices that it suits, and then the reduced Q if it is wanted, in the working dtype."""
    x, n = to_working_dtype(x), x.shape[-1]
    if has_few_columns(x):
        return _on_stack(x, wanted="q" if q else "r")[: 1 + q]
    with without_tf32():
        r, *rest = _by_panels(x, q)
        if not q:
            return [r]
        v, scales = rest
        result = matmul(v, -_times_triangle(v, scales, adjoint(v[..., :n, :])))
        result[..., :n, :] += identity_mask((n, n), x)
        return [r, result]
