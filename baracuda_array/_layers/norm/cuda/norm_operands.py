"""What the norms' algorithms share."""

from __future__ import annotations

from ...._backends.cuda.runtime.kernel import C_TYPES, Arguments
from ...._core import dtypes
from ...._core.dtypes import DType
from ..descriptor import NormDescriptor


def name(problem: NormDescriptor) -> str:
    """Of the pass, for a plan's."""
    if problem.per_channel:
        op = "batch_norm" if problem.rows.by_channel else "group_norm"
    else:
        op = "layer_norm" if problem.centred else "rms_norm"
    return op + "_backward" * problem.backward


def declare(arguments: Arguments, problem: NormDescriptor, *, workspace: bool) -> dict[str, DType]:
    """Add the operands that follow x and the cotangent, and return the types that they name, other than T."""
    wide, types = dtypes.compute_dtype(problem.rows.dtype), {"Parameter": problem.parameters}
    pointers = {"const Parameter* weight": problem.weight}
    if problem.backward:
        pointers[f"const {C_TYPES[wide]}* statistics"] = True
        pointers["Parameter* weight_gradient"] = problem.extras and problem.weight
        pointers["Parameter* bias_gradient"] = problem.extras and problem.bias
    else:
        pointers |= {"const Parameter* bias": problem.bias, f"{C_TYPES[wide]}* statistics": problem.extras}
    arguments.pointers(*filter(pointers.get, pointers))
    if problem.running is not None:
        types["Running"] = problem.running
        arguments.pointers("Running* running_mean", "Running* running_variance")
        arguments.scalar("momentum", wide)
    if not problem.backward:
        arguments.scalar("eps", wide)
    arguments.pointers("T* result", *["void* workspace"] * workspace)
    return types
