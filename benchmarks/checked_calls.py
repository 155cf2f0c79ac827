"""The sweep's calls on tall matrices, on stacks of small ones, and of selection, with the ways to check them.

A call takes a library, the point and the operands. A check takes the point, our results and the operands, all as
tensors, and gives pairs of tensors that must agree. What a function is free to choose, such as a sign, is in no pair.
"""

import math

import torch

#: So many matrices of a stack are checked, since PyTorch factorises some stacks one matrix at a time.
CHECKED_MATRICES = 16
#: Singular values below this share of the largest count as zero. The defaults differ with the library and the dtype.
RANK_CUTOFF = 1e-3
#: PyTorch's SVD on a GPU refuses a side of about twice this, so longer matrices are checked on the host.
LONGEST_SIDE = 1 << 22


def widen(x):
    return x.to(torch.promote_types(x.dtype, torch.float64))


# What the operands hold. Each of these takes normally distributed numbers.


def invertible(x):
    """Well conditioned, though not without pivoting, and with a determinant that single precision holds."""
    n = x.shape[-1]
    return x / (3 * math.sqrt(n)) + torch.eye(n, device=x.device).flip(0)


def hermitian(x):
    return x + x.mH


def positive(x):
    return hermitian(x) / (12 * math.sqrt(x.shape[-1])) + torch.eye(x.shape[-1], device=x.device)


def graded(x):
    """Singular values that fall to within a hundred units of rounding."""
    tall, digits = x if x.shape[0] > x.shape[1] else x.mT, -math.log10(100 * torch.finfo(x.dtype).eps)
    basis, n = torch.linalg.qr(torch.randn_like(tall[: tall.shape[1]])).Q, tall.shape[1]
    tall = (tall * torch.logspace(0, -digits, n, device=x.device)) @ basis
    return tall if x.shape[0] > x.shape[1] else tall.mT


def deficient(x):
    """The last of the few columns or rows repeats the first."""
    x, axis = x.clone(), int(x.shape[0] > x.shape[1])
    x.select(axis, -1).copy_(x.select(axis, 0))
    return x


def gaps(x):
    return torch.where(torch.rand(x.shape, device=x.device) < 0.1, math.nan, x)


def ties(x):
    return x.round() if x.is_floating_point() else x % 7


# Matrices


def linalg(name, **options):
    return lambda lib, point, *operands: getattr(lib.xp.linalg, name)(*operands, **options)


def matmul(lib, point, a, b):
    return a @ b


def lstsq(lib, point, a, b):
    return lib.xp.linalg.lstsq(a, b, rcond=None)[0]


def sampled(check):
    """`check` in double precision, on some matrices of a stack that include its first and last."""

    def on_sample(point, results, *operands):
        count, places = point.shape[0], slice(None)
        if len(point.shape) > 2:
            places = [(count - 1) * i // (CHECKED_MATRICES - 1) for i in range(CHECKED_MATRICES)]
        return check([widen(x[places] if x.ndim else x) for x in results], *(widen(x[places]) for x in operands))

    return on_sample


def reference(function, a, *others, **options):
    if max(a.shape[-2:]) <= LONGEST_SIDE:
        return function(a, *others, **options)
    return function(a.cpu(), *(x.cpu() for x in others), **options).to(a.device)


def same_as(function, **options):
    def check(results, *operands):
        wanted = reference(function, *operands, **options)
        return zip(results, wanted if isinstance(wanted, tuple) else [wanted], strict=True)

    return sampled(check)


def orthonormal(columns):
    gram = columns.mH @ columns
    return gram, torch.eye(gram.shape[-1], device=gram.device).expand_as(gram)


@sampled
def check_qr(results, a):
    q, r = results
    return [(q @ r, a), orthonormal(q), (r, r.triu())]


@sampled
def check_svd(results, a):
    u, s, vh = results
    wanted = reference(torch.linalg.svdvals, a)
    return [(s, wanted), ((u * s[..., None, :]) @ vh, a), orthonormal(u), orthonormal(vh.mH)]


@sampled
def check_eigh(results, a):
    values, v = results
    return [(values, torch.linalg.eigvalsh(a)), ((v * values[..., None, :]) @ v.mH, a), orthonormal(v)]


@sampled
def check_slogdet(results, a):
    sign, size = results
    return [(sign * size.exp(), torch.linalg.det(a))]


# Selection. PyTorch has no partition, so it sorts.


def position(point):
    return min(point.k, point.shape[point.axis] - 1)


def share(point):
    return (position(point) + 0.3) / point.shape[point.axis]


def median(lib, point, x):
    if lib.module is not torch:
        return lib.module.median(x, axis=point.axis)
    # PyTorch's own takes the lower of two middle elements.
    return x.median(point.axis).values if x.shape[point.axis] % 2 else x.quantile(0.5, point.axis)


def nanmedian(lib, point, x):
    return x.nanquantile(0.5, point.axis) if lib.module is torch else lib.module.nanmedian(x, axis=point.axis)


def quantile(name):
    return lambda lib, point, x: getattr(lib.module, name)(x, share(point), point.axis)


def partition(lib, point, x):
    return x.sort(point.axis).values if lib.module is torch else lib.module.partition(x, position(point), point.axis)


def argpartition(lib, point, x):
    return x.argsort(point.axis) if lib.module is torch else lib.module.argpartition(x, position(point), point.axis)


def ranked(name):
    return lambda lib, point, x: getattr(torch if lib.module is torch else lib.nn, name)(
        x, position(point) + 1, point.axis
    )


def check_quantile(get_share):
    def check(point, results, x):
        axis, ascending = point.axis, widen(x).sort(point.axis).values
        place = get_share(point) * ((~ascending.isnan()).sum(axis, keepdim=True) - 1).clamp(min=0).double()
        low, high = (ascending.gather(axis, index.long()) for index in (place.floor(), place.ceil()))
        got, wanted = results[0], low.lerp(high, place.frac()).squeeze(axis)
        return [(got.isnan(), wanted.isnan()), (got.nan_to_num(), wanted.nan_to_num())]

    return check


def check_partition(point, results, x):
    (got,), axis, k = results, point.axis, position(point)
    ascending, pivot = x.sort(axis).values, got.narrow(axis, k, 1)
    before, after = got.narrow(axis, 0, k + 1).amax(axis, True), got.narrow(axis, k, x.shape[axis] - k).amin(axis, True)
    return [(got.sort(axis).values, ascending), (before, pivot), (after, pivot)]


def distinct(indices, axis):
    rises = indices.sort(axis).values.diff(dim=axis) > 0
    return rises, torch.ones_like(rises)


def check_argpartition(point, results, x):
    return [distinct(results[0], point.axis), *check_partition(point, [x.gather(point.axis, results[0])], x)]


def check_topk(point, results, x):
    (values, indices), axis = results, point.axis
    wanted = x.sort(axis, descending=True).values.narrow(axis, 0, position(point) + 1)
    return [(values, wanted), (x.gather(axis, indices), wanted), distinct(indices, axis)]


def check_kthvalue(point, results, x):
    (values, indices), axis = (result.unsqueeze(point.axis) for result in results), point.axis
    wanted = x.sort(axis).values.narrow(axis, position(point), 1)
    return [(values, wanted), (x.gather(axis, indices), wanted)]
