"""The record of an op that has algorithms of its own. `_array/bind.py` applies one to arrays."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.device_errors import Check
from .._core.layout import Layout
from .._core.spec import Kind
from .plan import Algorithm


class ArraySpec(NamedTuple):
    """All that a plan may depend on of one input."""

    layout: Layout
    #: The address of its first element, modulo 16.
    alignment: int


class KernelCall(NamedTuple):
    """What `Op.describe` works out for some inputs."""

    #: Its `operands` are named after the op's inputs, scalars and results, or are `fault`.
    descriptor: Any
    #: A dense layout for each of the op's results; None for one that this call does not make.
    results: tuple[Layout | None, ...]
    #: The inputs that must be aligned and have a certain dense layout. `bind` copies them if they do not.
    layouts: Mapping[str, Layout] = {}
    #: What the operand `fault` reports. Without this nobody reads it.
    error_context: str | Check | None = None
    #: An input whose recipe the composite would absorb. While that is pending, the composite moves fewer bytes.
    fuses_with: str | None = None
    #: Any other kind waits to be fused, and `descriptor` is then the parameters of its Spec.
    kind: Kind = Kind.CALL


class Vjp(NamedTuple):
    """An op's reverse-mode derivative."""

    #: Called after the op as `rule(wanted, results, *inputs, **params)`, where `wanted` says which inputs need a
    #: cotangent. It passes what it will need through `save_for_backward`, and returns a function from the cotangents of
    #: the differentiable results to those of the inputs, of which any can be None. It returns None for a call that has
    #: no derivative.
    rule: Callable[..., Callable[..., Sequence[Any]] | None]
    #: Replace the call's parameters, so that the op also makes what the rule saves.
    params: Mapping[str, Any] = {}
    #: How many of the first results are differentiable. With several, a cotangent that is zero is None.
    differentiable: int = 1
    #: Whether the rule also follows the composite. Otherwise the composite's own ops are differentiated.
    after_composite: bool = False
    #: Whether the rule's result can be differentiated in turn. Otherwise higher derivatives are the composite's.
    any_order: bool = False
    #: Tells, from the inputs and parameters, the calls that are left to the composite.
    unless: Callable[..., bool] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    """An op. A *primitive* has algorithms for every device, and a *named op* has a composite in place of some."""

    name: str
    #: Of all devices, best first.
    algorithms: Sequence[Algorithm]
    #: Gives a KernelCall from an ArraySpec, or None, for each input, and from the parameters that are not scalars.
    #: It gives None to leave the call to the composite. `bind` caches the answer.
    describe: Callable[..., KernelCall | None] = lambda *inputs, **params: None
    #: The names of the arrays that `bind` takes. The first gives the stream, and any other can be None.
    inputs: tuple[str, ...] = ()
    results: tuple[str, ...] = ("result",)
    #: The parameters that a kernel takes at its launch, so that another value needs no other plan.
    scalars: tuple[str, ...] = ()
    #: The inputs that it writes in place.
    mutates: tuple[str, ...] = ()
    #: Whether callers pass copies of those that nothing else can reach. It may then wait for the device.
    consumes: bool = False
    #: Whether it reads its first input's storage beyond that view, so that no copy can stand in for it.
    reads_beyond: bool = False
    #: The op as array code, which takes the arguments of `bind`. It is the default for each of the rules below.
    composite: Callable[..., Any] | None = None
    #: Whether the composite runs the same algorithms, so that one which is forced and declines is no error yet.
    composite_shares_algorithms: bool = False
    #: Whether the composite's algorithms have the same provider, so that it honours a backend that is forced.
    composite_shares_provider: bool = False
    vjp: Vjp | None = None
    #: Called as `jvp(tangents, *inputs, **params)`, with None for a tangent that is zero. It gives those of the
    #: differentiable results. A primitive that has no rule, or whose rule gives None, has its `vjp` transposed.
    jvp: Callable[..., Sequence[Any] | None] | None = None
    #: Takes the arguments of `bind` with a first axis for the examples, which has stride zero where they share an
    #: input. It gives new arrays with that axis. A named op's rule gives None to leave a call to the composite.
    vmap: Callable[..., Sequence[Any] | None] | None = None

    def __post_init__(self) -> None:
        ops.append(self)


#: Every record. The choices of `plans.prefer`, the manual's tables and the tests' lists come from here.
ops: list[Op] = []


def all_algorithms() -> list[Algorithm]:
    """Those of every op."""
    return [algorithm for op in ops for algorithm in op.algorithms]
