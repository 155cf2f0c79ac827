"""The points of the sweep: an op, a shape, a dtype, axes and layouts, all drawn from a seed."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable

import checked_calls as calls
import torch

ITEMSIZES = {"int8": 1, "uint8": 1, "int16": 2, "int32": 4, "int64": 8, "float16": 2, "bfloat16": 2}
ITEMSIZES |= {"float32": 4, "float64": 8, "complex64": 8, "complex128": 16}
#: A dtype that stands twice is drawn twice as often.
FLOATS = ("float16", "bfloat16", "float32", "float32", "float64")
REALS = ("int8", "uint8", "int16", "int32", "int64", *FLOATS)
INEXACT = (*FLOATS, "complex64", "complex128")
NUMBERS = (*REALS, "complex64", "complex128")
LAYOUTS = ("contiguous", "contiguous", "transposed", "sliced", "misaligned", "broadcast", "channels-last")
#: Half of the points have sizes from each range, evenly in the exponent.
EXPONENTS = ((3, 7), (7, 9))
#: Of one operand, times the op's `appetite`. Three libraries' arrays and a float64 reference then fit in 80 GB.
MOST_BYTES = 4.2e9
FACTORED = ("float32", "float32", "float64", "float64", "complex64", "complex128")
#: The points of ALGORITHM_FAMILIES are numbered from here, and a whole sweep has one for every so many others.
FIRST_ALGORITHM, OTHERS_PER_ALGORITHM = 1_000_000, 4
#: Bounds on them that keep a point under a second: an operand's bytes, and a factorisation's elements times its order.
ALGORITHM_BYTES, MOST_WORK = 4e8, 2e9


@dataclasses.dataclass(frozen=True)
class Op:
    family: str
    #: Takes a library, the point and the operands.
    function: Callable
    dtypes: tuple = NUMBERS
    #: A letter for each operand: x has the point's shape, c is one number for each channel and r for each place in a
    #: row, i is indices along the axis, I is such indices in the point's shape, m is a mask, and b
    #: is right-hand sides.
    operands: str = "x"
    #: "none", "one", or "some" of them.
    axes: str = "none"
    least_rank: int = 1
    appetite: int = 1
    #: As in checked_calls.py. Without one, the result is compared with that of the faster peer.
    check: Callable | None = None
    #: What the first operand can hold: None for random numbers, or a function of those.
    contents: tuple = (None,)


def contiguous_copy(lib, point, x):
    result = lib.xp.empty(x.shape, dtype=x.dtype, device=x.device)
    result[...] = x
    return result


def convert(lib, point, x):
    return lib.xp.astype(x, lib.xp.float64 if point.dtype == "float32" else lib.xp.float32)


def along(name, family, dtypes=NUMBERS, axes="one", **options):
    def function(lib, point, *operands):
        return getattr(lib.xp, name)(*operands, axis=point.axis)

    return {name: Op(family, function, dtypes, axes=axes, **options)}


def softmax(name):
    return {name: Op("softmax", lambda lib, point, x: getattr(lib.nn, name)(x, point.axis), FLOATS, axes="one")}


def norm(function, operands, least_rank):
    return {function.__name__: Op("norm", function, FLOATS, operands, least_rank=least_rank)}


def layer_norm(lib, point, x, weight, bias):
    return lib.nn.layer_norm(x, point.shape[-1:], weight, bias)


def rms_norm(lib, point, x, weight):
    return lib.nn.rms_norm(x, point.shape[-1:], weight, 1e-5)


def group_norm(lib, point, x, weight, bias):
    return lib.nn.group_norm(x, math.gcd(point.shape[1], 96), weight, bias)


def batch_norm(lib, point, x, weight, bias):
    return lib.nn.batch_norm(x, None, None, weight, bias, training=True)


def instance_norm(lib, point, x, weight, bias):
    return lib.nn.instance_norm(x, weight=weight, bias=bias)


def tall(name, function, check, contents=(None,), operands="x"):
    return {f"{name} tall": Op("tall", function, FACTORED, operands, check=check, contents=contents)}


def stack(name, check=None, content=None, operands="x", appetite=1, **options):
    function = calls.matmul if name == "matmul" else calls.linalg(name, **options)
    check = check or calls.same_as(getattr(torch.linalg, name))
    return {f"{name} stack": Op("stack", function, FACTORED, operands, "none", 3, appetite, check, (content,))}


def selection(name, function, check, dtypes=REALS, contents=(None, None, calls.ties)):
    return {name: Op("selection", function, dtypes, axes="one", check=check, contents=contents)}


GRADED, CUTOFF, SINGLE_OR_DOUBLE = (None, calls.graded), {"rtol": calls.RANK_CUTOFF}, ("float32", "float64")
DEFICIENT = (None, calls.deficient)
CHECK_MEDIAN, CHECK_QUANTILE = calls.check_quantile(lambda point: 0.5), calls.check_quantile(calls.share)
OPS = {
    "add": Op("map", lambda lib, point, a, b: a + b, operands="xx"),
    "multiply": Op("map", lambda lib, point, a, b: a * b, operands="xx"),
    "scale": Op("map", lambda lib, point, x: x * 3),
    "abs": Op("map", lambda lib, point, x: lib.xp.abs(x)),
    "exp": Op("map", lambda lib, point, x: lib.xp.exp(x), INEXACT),
    "less": Op("map", lambda lib, point, a, b: a < b, REALS, "xx"),
    "where": Op("map", lambda lib, point, mask, a, b: lib.xp.where(mask, a, b), operands="mxx"),
    **along("sum", "reduction", axes="some"),
    **along("mean", "reduction", INEXACT, axes="some"),
    **along("var", "reduction", FLOATS, axes="some"),
    **along("max", "reduction", REALS, axes="some"),
    **along("any", "reduction", axes="some", operands="m"),
    **along("argmin", "reduction", REALS),
    **along("cumulative_sum", "scan", appetite=2),
    **along("sort", "sort", REALS, appetite=8),
    **along("argsort", "sort", REALS, appetite=8),
    **along("take", "gather", operands="xi", appetite=2),
    **along("take_along_axis", "gather", operands="xI", appetite=4),
    "mask": Op("gather", lambda lib, point, x, mask: x[mask], operands="xm", appetite=8),
    "contiguous": Op("copy", contiguous_copy),
    "astype": Op("copy", convert, REALS, appetite=2),
    "concat": Op("copy", lambda lib, point, a, b: lib.xp.concat([a, b], axis=point.axis), NUMBERS, "xx", "one", 1, 2),
    "roll": Op("copy", lambda lib, point, x: lib.xp.roll(x, 1, axis=point.axis), axes="one"),
    **softmax("softmax"),
    **softmax("log_softmax"),
    **norm(layer_norm, "xrr", 2),
    **norm(rms_norm, "xr", 2),
    **norm(group_norm, "xcc", 3),
    **norm(batch_norm, "xcc", 2),
    **norm(instance_norm, "xcc", 3),
    **tall("qr", calls.linalg("qr"), calls.check_qr, GRADED),
    **tall("svd", calls.linalg("svd", full_matrices=False), calls.check_svd, GRADED),
    **tall("svdvals", calls.linalg("svdvals"), calls.same_as(torch.linalg.svdvals), GRADED),
    **tall("lstsq", calls.lstsq, calls.same_as(lambda a, b: torch.linalg.pinv(a) @ b), operands="xb"),
    **tall("pinv", calls.linalg("pinv", **CUTOFF), calls.same_as(torch.linalg.pinv, **CUTOFF), DEFICIENT),
    **tall(
        "matrix_rank",
        calls.linalg("matrix_rank", **CUTOFF),
        calls.same_as(torch.linalg.matrix_rank, **CUTOFF),
        DEFICIENT,
    ),
    **stack("matmul", operands="xb"),
    **stack("solve", content=calls.invertible, operands="xb"),
    **stack("inv", content=calls.invertible),
    **stack("det", content=calls.invertible),
    **stack("slogdet", calls.check_slogdet, calls.invertible),
    **stack("cholesky", content=calls.positive),
    **stack("qr", calls.check_qr, appetite=4),
    **stack("eigh", calls.check_eigh, calls.hermitian, appetite=16),
    **stack("svd", calls.check_svd, appetite=16, full_matrices=False),
    **selection("median", calls.median, CHECK_MEDIAN, ("int32", "float16", "float32", "float32", "float64")),
    **selection("quantile", calls.quantile("quantile"), CHECK_QUANTILE, SINGLE_OR_DOUBLE),
    **selection("nanmedian", calls.nanmedian, CHECK_MEDIAN, SINGLE_OR_DOUBLE, (calls.gaps,)),
    **selection("nanquantile", calls.quantile("nanquantile"), CHECK_QUANTILE, SINGLE_OR_DOUBLE, (calls.gaps,)),
    **selection("partition", calls.partition, calls.check_partition),
    **selection("argpartition", calls.argpartition, calls.check_argpartition),
    **selection("topk", calls.ranked("topk"), calls.check_topk),
    **selection("kthvalue", calls.ranked("kthvalue"), calls.check_kthvalue),
}
#: A family that stands twice is drawn twice as often.
FAMILIES = ("map", "map", "reduction", "reduction", "scan", "sort", "gather", "copy", "softmax", "norm")
ALGORITHM_FAMILIES = ("tall", "stack", "selection")


@dataclasses.dataclass(frozen=True)
class Layout:
    """How an operand lies in a flat buffer."""

    name: str
    #: The operand's axes, from the slowest in memory to the fastest.
    order: tuple
    #: The axis that is sliced or broadcast.
    axis: int = 0
    #: Of a slice. One of 1 leaves out a border instead.
    step: int = 1
    offset: int = 0

    def stored(self, shape):
        """The extents in the buffer, in the operand's order of axes."""
        changed = {"sliced": shape[self.axis] * self.step + 2, "broadcast": 1}.get(self.name, shape[self.axis])
        return (*shape[: self.axis], changed, *shape[self.axis + 1 :])

    def length(self, shape):
        return self.offset + math.prod(self.stored(shape))

    def distinct(self, shape):
        return math.prod(self.stored(shape) if self.name == "broadcast" else shape)

    def view(self, xp, buffer, shape):
        stored = self.stored(shape)
        x = xp.reshape(buffer[self.offset :], tuple(stored[axis] for axis in self.order))
        x = xp.permute_dims(x, tuple(self.order.index(axis) for axis in range(len(shape))))
        if self.name == "sliced":
            return x[(slice(None),) * self.axis + (slice(1, stored[self.axis] - 1, self.step), ...)]
        return xp.broadcast_to(x, shape) if self.name == "broadcast" else x

    def __str__(self):
        details = {"transposed": self.order, "sliced": f"(axis {self.axis}, step {self.step})"}
        return f"{self.name} {(details | {'broadcast': f'(axis {self.axis})'}).get(self.name, '')}".strip()


@dataclasses.dataclass(frozen=True)
class Operand:
    shape: tuple
    dtype: str
    layout: Layout
    #: For indices, the length of the axis.
    high: int | None = None

    @property
    def nbytes(self):
        return self.layout.distinct(self.shape) * ITEMSIZES.get(self.dtype, 1)


@dataclasses.dataclass(frozen=True)
class Point:
    number: int
    name: str
    shape: tuple
    dtype: str
    axis: int | tuple | None
    #: One for each operand that is an x, an m or a b.
    layouts: tuple
    #: The number of right-hand sides, or the position that is selected.
    k: int | None = None
    content: Callable | None = None

    @property
    def op(self):
        return OPS[self.name]

    @property
    def size(self):
        return math.prod(self.shape)

    def operands(self):
        layouts, flat = iter(self.layouts), Layout("contiguous", (0,))
        for letter in self.op.operands:
            if letter in "xm":
                yield Operand(self.shape, self.dtype if letter == "x" else "bool", next(layouts))
            elif letter == "b":
                yield Operand((*self.shape[:-1], self.k), self.dtype, next(layouts))
            elif letter in "cr":
                yield Operand((self.shape[1 if letter == "c" else -1],), self.dtype, flat)
            else:
                shape = self.shape if letter == "I" else (self.shape[self.axis],)
                yield Operand(shape, "int64", Layout("contiguous", tuple(range(len(shape)))), self.shape[self.axis])

    def traffic(self, result_bytes):
        """The fewest bytes moved: each distinct element of the operands once, and the result."""
        return sum(operand.nbytes for operand in self.operands()) + result_bytes

    def shrunk(self, factor):
        """The same with its longest axis shorter, or with fewer matrices."""
        axis = 0 if self.op.family == "stack" else self.shape.index(max(self.shape))
        shape = (*self.shape[:axis], max(2, self.shape[axis] // factor), *self.shape[axis + 1 :])
        return dataclasses.replace(self, shape=shape)

    def __str__(self):
        dtype = "bool" if self.op.operands == "m" else self.dtype
        axis = "" if self.axis is None else f" axis {self.axis}"
        k, content = "" if self.k is None else f" k {self.k}", f" {self.content.__name__}" if self.content else ""
        shape, layouts = "x".join(map(str, self.shape)), ", ".join(map(str, self.layouts))
        return f"{self.name} {shape}{axis}{k} {dtype}{content}, {layouts}"


def draw_shape(rng, size, rank):
    """Extents whose product is near `size`. About a third are powers of two, and the rest fall as they may."""
    shares, extents = sorted(rng.gammavariate(1, 1) for _ in range(rank)), []
    for axis, share in enumerate(shares):
        extent = max(2.0, (size / math.prod(extents)) ** (share / sum(shares[axis:])))
        extents.append(1 << int(math.log2(extent)) if rng.random() < 1 / 3 else int(extent))
    rng.shuffle(extents)
    return tuple(extents)


def draw_layout(rng, rank, names=LAYOUTS):
    plain = tuple(range(rank))
    needs = {"transposed": 2, "broadcast": 2, "channels-last": 3}
    name = rng.choice([name for name in names if rank >= needs.get(name, 1)])
    order = (0, *plain[2:], 1) if name == "channels-last" else plain
    while name == "transposed" and order == plain:
        order = tuple(rng.sample(plain, rank))
    return Layout(name, order, rng.randrange(rank), rng.choice((1, 1, 2)), rng.choice((1, 3)) * (name == "misaligned"))


def draw_between(rng, low, high):
    """An integer, evenly in the exponent."""
    return min(int(high), int(low * ((high + 1) / low) ** rng.random()))


def draw_algorithm(rng, number, name):
    """The rest of a point of ALGORITHM_FAMILIES."""
    op, axis = OPS[name], None
    dtype, n = rng.choice(op.dtypes), draw_between(rng, 2, 128)
    most = ALGORITHM_BYTES / max(4, ITEMSIZES[dtype])
    if op.family != "selection":
        n, most = 1 << int(math.log2(n)) if rng.random() < 1 / 3 else n, min(most, MOST_WORK / op.appetite / n)
    size = draw_between(rng, rng.choice((1e5, most / 10)), most)
    if op.family == "selection":
        shape = draw_shape(rng, size, rng.choice((1, 2, 2, 3, 3)))
        axis = rng.randrange(len(shape))
        k = rng.randrange(shape[axis]) if name != "topk" and rng.random() < 0.5 else draw_between(rng, 1, 1024) - 1
        k = None if name.endswith("median") else k % shape[axis]
    elif op.family == "tall":
        shape, k = (max(8 * n, size // n), n)[:: rng.choice((1, 1, -1))], min(n, rng.choice((1, 1, 3, 8)))
    else:
        columns = rng.randint(max(2, n // 2), n) if name in ("qr stack", "svd stack") and rng.random() < 0.5 else n
        shape, k = (max(2, size // n**2), *rng.sample((n, columns), 2)), rng.choice((1, n, n, rng.randint(1, n)))
    # No content can be written to a broadcast operand.
    layouts = [draw_layout(rng, len(shape), LAYOUTS[:1] + LAYOUTS[:5]) for _ in op.operands]
    k = k if op.family == "selection" or "b" in op.operands else None
    return Point(number, name, shape, dtype, axis, tuple(layouts), k, rng.choice(op.contents))


def draw_point(seed, number):
    """Each point has its own stream of random numbers, so it can be run again alone."""
    rng = random.Random(f"{seed}/{number}")
    family = rng.choice(FAMILIES if number < FIRST_ALGORITHM else ALGORITHM_FAMILIES)
    name = rng.choice([name for name, op in OPS.items() if op.family == family])
    if family in ALGORITHM_FAMILIES:
        return draw_algorithm(rng, number, name)
    op = OPS[name]
    dtype, rank = rng.choice(op.dtypes), max(op.least_rank, rng.choice((1, 2, 2, 2, 3, 3, 4, 4, 5)))
    low, high = rng.choice(EXPONENTS)
    most = MOST_BYTES / op.appetite / max(4, ITEMSIZES[dtype])
    shape = draw_shape(rng, 10 ** rng.uniform(low, min(high, math.log10(most))), rank)
    axes = tuple(sorted(rng.sample(range(rank), rng.randint(1, rank))))
    axis = {"none": None, "one": rng.randrange(rank), "some": axes}[op.axes]
    layouts = [draw_layout(rng, rank) for letter in op.operands if letter in "xm"]
    if rng.random() < 0.5:
        layouts = [layouts[0]] * len(layouts)
    return Point(number, name, shape, dtype, axis, tuple(layouts))


def draw_points(seed, count, families=None):
    """`count` points of FAMILIES and their share of the others; or else the first `count` of `families`."""

    def numbers():
        for number in itertools.count() if families else range(count):
            yield number
            if (number + 1) % OTHERS_PER_ALGORITHM == 0:
                yield FIRST_ALGORITHM + number // OTHERS_PER_ALGORITHM

    points = (draw_point(seed, number) for number in numbers())
    return list(itertools.islice((p for p in points if p.op.family in families), count) if families else points)
