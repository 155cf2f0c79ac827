"""The algorithm for attention over kernels/attention/attention.cuh."""

import math
from collections.abc import Sequence
from typing import Any

from ...._backends.cuda.fused.copier import copier
from ...._backends.cuda.runtime import grid, kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import VECTOR_BYTES, WARP, ceil_div
from ...._core import dtypes
from ...._core.backend import Relay, starter_of
from ...._core.dtypes import DType
from ...._core.layout import Strides, dense_strides
from ...._core.preferences import Preferences
from ...._planning.operands import Tensor
from ...._planning.plan import Declined, Executable, Plan, Precision
from ..descriptor import AttentionDescriptor
from . import attention_tiling, decoding
from .attention_tiling import Pass, by_key

#: Of the kernel that joins partial sums.
THREADS = 256
#: A uniform float32 has this many values.
DRAWS = 1 << 24
#: A tile's addresses are worked out for all its rows, even those past the end, which are fewer than this.
OVERHANG = 256
_SCRATCH = ("notes", "partial_keys", "partial_values")


def _staging(x: Tensor, length: int, dtype: DType) -> tuple[Tensor, Tensor] | None:
    """`x` without its repeated rows, and a copy whose rows are whole, aligned packs; None if those of `x` are so."""
    pack = VECTOR_BYTES // dtype.itemsize
    if x.strides[3] == 1 and not x.alignment and not any(n % pack for n in (*x.strides[:3], length)):
        return None
    rows = [n if stride else 1 for n, stride in zip(x.shape[:3], x.strides, strict=False)]
    shape = (*rows, ceil_div(length, pack) * pack)
    return x._replace(shape=(*rows, length)), Tensor(shape, dense_strides(shape))


def _compile(
    driver: Driver, sku: str, given: AttentionDescriptor, launch: Pass, strides: dict[str, Strides], reach: int
) -> Executable:
    """One pass. It takes the descriptor's operands, always with a statistic; the scratch; the scale and the gain."""
    problem = decoding.fold(given) if launch.teams else given
    real, role, tiles = dtypes.compute_dtype(problem.dtype), launch.role, launch.tiles
    arguments = kernel.Arguments.of(problem._replace(statistic=True).operands, reach)
    for name in _SCRATCH:
        arguments.pointers(f"{kernel.C_TYPES[real]}* {name}")
    arguments.scalar("scale", real)
    arguments.scalar("gain", real)
    for name, steps in strides.items():
        arguments.index(f"{name}_strides", steps[:3])
    (_, heads, queries, depth), (*_, keys, breadth) = problem.q.shape, problem.v.shape
    arguments.indices(heads=heads, group=problem.group, queries=queries, keys=keys, depth=depth, breadth=breadth)
    arguments.indices(causal=problem.causal, shift=problem.shift)
    arguments.indices(splits=launch.splits, owners=launch.owners, tiles=launch.per_head, band=launch.band)
    arguments.indices(folded=given.q.shape[1] // heads, mask_step=strides["mask"][3] if problem.mask else 0)
    arguments.extents([given.q.shape[2]])
    arguments.index("threshold", math.ceil(float(dtypes.float32.type(problem.dropout)) * DRAWS))
    width, threads = VECTOR_BYTES // problem.dtype.itemsize, (launch.teams or tiles.warps) * WARP
    shared = launch.shared * (launch.teams or 1) + decoding.inbox_bytes(problem, tiles, launch.cluster)
    one_mask_row = attention_tiling.has_one_mask_row(problem) and (heads == given.q.shape[1] or not strides["mask"][1])
    constants = dict(zip(("DEPTH", "BREADTH"), attention_tiling.padded_widths(problem), strict=True))
    constants |= {"WIDTH": width, "THREADS": decoding.MOST_TEAMS * WARP if launch.teams else threads}
    constants |= {"RESIDENT": launch.resident, "BY_WARP": launch.teams > 0, "CLUSTER": launch.cluster}
    constants |= {
        "FUSED_EXPONENT": attention_tiling.on_tensor_cores(problem) and tiles.stages + tiles.fused > 0 and tiles.fused
    }
    constants |= {"STAGES": tiles.stages, "WARP_GROUPS": tiles.warp_groups}
    constants |= {"WARP_ROWS": tiles.rows, "STEP_ROWS": tiles.step, "SHARED_BYTES": launch.shared}
    constants |= {"FORWARD": role == "out", "BY_KEY": by_key(role), "FOR_KEYS": "k" in role, "FOR_VALUES": "v" in role}
    constants |= {"MASKED": problem.mask is not None, "ONE_MASK_ROW": one_mask_row}
    constants |= {"LOOSE_MASK": attention_tiling.has_loose_mask(problem, tiles)}
    constants |= {"SLOPES": problem.slopes, "DROPOUT": problem.dropout > 0, "SPLIT": launch.splits > 1}
    constants |= {"POSITIVE_SCALE": 2**-60 < problem.scale < 2**60, "TENSOR": attention_tiling.on_tensor_cores(problem)}
    constants |= {"RAGGED": any(n % (2 if constants["TENSOR"] else width) for n in (depth, breadth))}
    mask = problem.mask_dtype or dtypes.bool_
    launches = [Geometry("attend", (launch.owners * launch.per_head * launch.cluster, launch.splits), threads, shared)]
    if launch.splits > 1:
        results = launch.owners * (keys * max(depth, breadth) if by_key(role) else queries * breadth)
        launches.append(Geometry("conclude", (ceil_div(results, THREADS), 1), THREADS))
    return kernel.build(driver, sku, "attention/attention", arguments, constants, launches, T=problem.dtype, Mask=mask)


def _scratch_bytes(problem: AttentionDescriptor, passes: Sequence[Pass]) -> list[int]:
    """For each of _SCRATCH."""
    rows, splits = math.prod(problem.q.shape[:3]), max(launch.splits for launch in passes)
    parts = splits * (splits > 1)
    if problem.backward:
        counts = [4 * rows, parts * math.prod(problem.k.shape), parts * math.prod(problem.v.shape)]
    else:
        counts = [2 * parts * rows, 0, parts * rows * problem.v.shape[3]]
    return [count * dtypes.compute_dtype(problem.dtype).itemsize for count in counts]


def _passes(driver: Driver, problem: AttentionDescriptor, room: int | None) -> list[Pass]:
    few = problem.q.shape[2] <= decoding.FEW_QUERIES and not problem.backward
    launch = decoding.launch(driver, decoding.fold(problem), room) if few else None
    return [launch] if launch else attention_tiling.passes(driver, problem, room)


def _name(launch: Pass) -> str:
    kinds = {"wgmma": launch.tiles.warp_groups, "by_warp": launch.teams, "cluster": launch.cluster > 1}
    words = [word for word, applies in (kinds | {"split": launch.splits > 1}).items() if applies]
    return ".".join([f"{launch.role}{launch.tiles.own}x{launch.tiles.step}", *words])


def build(driver: Driver, problem: AttentionDescriptor, preferences: Preferences) -> Plan:
    """The plan for either direction."""
    operands, real = problem.tensors, dtypes.compute_dtype(problem.dtype)
    arrays = {name: item for name, item in operands.items() if item and len(item[0].shape) == 4}
    strides, workspace = {name: x.strides for name, (x, _) in arrays.items()}, 0

    def reserve(nbytes: int) -> int:
        nonlocal workspace
        start, workspace = workspace, workspace + nbytes + -nbytes % 16
        return start

    copies = []

    def stage(name: str) -> None:
        x, dtype = arrays[name]
        if staging := _staging(x, problem.k.shape[2] if name == "mask" else x.shape[3], dtype):
            source, copy = staging
            if name == "mask" and math.prod(source.shape) > max(kernel.reach(x.shape, x.strides), source.shape[3]):
                raise Declined("the mask repeats its elements along the keys, so its copy would not be linear in size")
            strides[name] = copy.strides
            place = reserve(math.prod(copy.shape) * dtype.itemsize)
            copies.append((list(operands).index(name), place, (dtype, source, copy)))

    for name in ("q", "k", "v", *("out", "cotangent") * problem.backward):
        stage(name)
    limit = preferences.max_workspace_bytes
    passes = _passes(driver, problem, None if limit is None else max(0, limit - workspace) // 2)
    if problem.mask is not None and not attention_tiling.has_loose_mask(problem, passes[0].tiles):
        stage("mask")
    grid.check(max(launch.owners * launch.per_head for launch in passes))
    scratch = [reserve(nbytes) for nbytes in _scratch_bytes(problem, passes)]
    reaches = [kernel.reach((*x.shape[:2], x.shape[2] + OVERHANG, x.shape[3]), x.strides) for x, _ in arrays.values()]
    reach = max(workspace, *reaches, problem.q.shape[2] + problem.k.shape[2], math.prod(problem.q.shape[:3]))
    kind = "tensor" if attention_tiling.on_tensor_cores(problem) else "scalar"
    sku = ".".join(["tiled_attention", kind, *["staged"] * bool(copies), *map(_name, passes)])

    def prepare() -> Executable:
        stagers = [(position, place, copier(driver, *copy)) for position, place, copy in copies]
        executables = [_compile(driver, sku, problem, launch, strides, reach) for launch in passes]
        gain = 1 / (1 - problem.dropout) if problem.dropout < 1 else 0.0
        scalars = [dtypes.encode(value, real, "scale") for value in (problem.scale, gain)]
        starters = [starter_of(executable.run) for executable in executables]

        def run(stream: int, given: Sequence[Any], may_wait: bool) -> None:
            values = list(given)
            base = values.pop() if workspace else 0
            for position, place, stager in stagers:
                stager(stream, (values[position], base + place))
                values[position] = base + place
            if not problem.statistic:
                values.insert(-1, 0)
            values += [base + place for place in scratch] + scalars
            for starter in starters:
                starter.start(stream, values, None, None, may_wait)

        return Executable(Relay(run), executables[-1].source)

    return Plan(sku, Precision.of_products(problem.dtype), prepare, workspace)
