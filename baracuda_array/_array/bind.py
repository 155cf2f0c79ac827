"""Applying an Op to arrays. This alone chooses between its kernel and its composite, and puts it on the tapes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .._core import dtypes
from .._core.backend import Backend, Context
from .._core.cache import Cache
from .._core.device_errors import in_doubt, raise_now
from .._core.dtypes import DType
from .._core.layout import layout_of
from .._core.preferences import Preferences
from .._core.scope import current_scope, open_tapes, resolve_context
from .._core.spec import Spec, make_spec
from .._fusion.schedule import Stage
from .._planning.op import ArraySpec, KernelCall, Op
from .._planning.selection import algorithms_on, select
from .._runtime.calls import call
from .._runtime.value import faults_of
from .array import Array, alignment, get_layout, get_storage, operand, region
from .checks import error_flag, fault_flag
from .record import clone, defer, depends_on, ensure_layout, new_empty
from .tape import Tape, covers_storage, is_inexact, no_grad

_INPUT, _SCALAR, _FLAG, _RESULT = range(4)


class _Source(NamedTuple):
    """Where one operand of a kernel comes from."""

    kind: int
    #: The number of an input or a result, or the name of a scalar.
    key: Any
    #: The layout that an input must be given, if any; that of a flag or a result; or the dtype of a scalar.
    form: Any


class _Binding(NamedTuple):
    """How an op's kernel runs on inputs of certain layouts."""

    call: KernelCall
    sources: tuple[_Source, ...]
    #: A kernel that only makes one result is recorded, and has a Spec. Any other is launched at once, as a stage.
    #: Where the result is empty there is neither.
    spec: Spec | None
    stage: Stage | None
    #: The numbers of the inputs that it writes, and of one that would rather fuse with the composite.
    mutated: tuple[int, ...]
    fuses_with: int | None


#: By op, preferences, parameters and inputs; False where the composite runs.
bindings = Cache()


def bind(op: Op, /, *arrays: Any, **params: Any) -> Sequence[Array]:
    """The results of `op` for its inputs, each an Array or None, and hashable parameters. Both have been checked.

    A result that the call does not make is None, or is left off the end.
    """
    if tapes := open_tapes():
        given = [x for x in arrays if x is not None]
        if tracking := [tape for tape in tapes if any(map(tape.tracks, given))]:
            return _differentiate(op, tracking, arrays, params)
    binding = _look_up(op, arrays, params)
    return _run_composite(op, arrays, params) if binding is None else _run_kernel(op, binding, arrays, params)


def _differentiate(op: Op, tapes: Sequence[Tape], arrays: Sequence[Any], params: dict[str, Any]) -> Sequence[Array]:
    vjp = op.vjp
    if op.composite is not None and (
        vjp is None or (len(tapes) > 1 and not vjp.any_order) or (vjp.unless and vjp.unless(*arrays, **params))
    ):
        return _run_composite(op, arrays, params)
    saving = {**params, **vjp.params} if vjp and vjp.params else params
    binding = _look_up(op, arrays, saving)
    if binding is None and not (vjp and vjp.after_composite):
        return _run_composite(op, arrays, params)
    sources = [[tape.source(x) for x in arrays] for tape in tapes]
    if binding is not None:
        results = _run_kernel(op, binding, arrays, saving)
        outputs = results[: vjp.differentiable] if vjp else [*results, *(arrays[n] for n in binding.mutated)]
    else:
        assert vjp is not None
        with no_grad():
            results = _run_composite(op, arrays, saving)
            outputs = [x if covers_storage(x) else clone(x) for x in results[: vjp.differentiable]]
        results = (*outputs, *results[vjp.differentiable :])
    if outputs := [x for x in outputs if x is not None and get_layout(x).size and is_inexact(x)]:
        for tape, edges in zip(tapes, sources, strict=True):
            pullback = vjp and vjp.rule([edge is not None for edge in edges], results, *arrays, **saving)
            tape.called(op.name, edges, outputs, pullback)
    return results


def _look_up(op: Op, arrays: Sequence[Any], params: dict[str, Any]) -> _Binding | None:
    preferences = current_scope().preferences
    static = {name: value for name, value in params.items() if name not in op.scalars} if op.scalars else params
    inputs = [None if x is None else (get_layout(x), alignment(x)) for x in arrays]
    key = (op, preferences, *static.items(), *inputs)
    binding: _Binding | Literal[False] | None = bindings.get(key)
    if binding is None:
        specs = [item and ArraySpec(*item) for item in inputs]
        binding = bindings.put(key, _select(op, preferences, specs, static) or False)
    if binding and (binding.fuses_with is None or arrays[binding.fuses_with]._storage.value.buffer is not None):
        return binding
    return None


def _select(op: Op, preferences: Preferences, inputs: Sequence[Any], params: dict[str, Any]) -> _Binding | None:
    """Raises ValueError if the user has forced an algorithm that cannot run the op."""
    backend, named = inputs[0].layout.backend, op.composite is not None
    algorithms = algorithms_on(op, backend)
    if named and (not algorithms or preferences.backend == "composite"):
        return None
    if (found := op.describe(*inputs, **params)) is None:
        return None
    made = [layout for layout in found.results if layout is not None]
    mutated = tuple([n for n, x in enumerate(inputs) if x and op.inputs[n] in op.mutates])
    if not mutated and not made[0].size:
        return _Binding(found, (), None, None, (), None)
    sources = tuple([_source(op, found, backend, name, item.dtype) for name, item in found.descriptor.operands.items()])
    recorded = not mutated and len(made) == 1 and sources[-1].kind == _RESULT
    forced = any(algorithm.is_forced(preferences) for algorithm in algorithms)
    spec = stage = None
    if named or not recorded:
        try:
            stage = Stage.alone(select(op, backend, found.descriptor, preferences), found.descriptor, op.name)
        except ValueError:
            if not named or (forced and not op.composite_shares_algorithms):
                raise
            return None
    if recorded:
        views = [None if kind == _SCALAR else form or inputs[key].layout for kind, key, form in sources[:-1]]
        types = tuple([view.dtype if view else dtypes.uint8 for view in views])
        spec, stage = make_spec(found.kind, op, made[0], tuple(views), types, found.descriptor), None
    # The choice shows in the last bits, so it is not made where those must repeat.
    fuses = found.fuses_with is not None and not (forced or preferences.deterministic)
    return _Binding(found, sources, spec, stage, mutated, op.inputs.index(found.fuses_with) if fuses else None)


def _source(op: Op, found: KernelCall, backend: Backend, name: str, dtype: DType) -> _Source:
    if name in op.inputs:
        return _Source(_INPUT, op.inputs.index(name), found.layouts.get(name))
    if name in op.scalars:
        return _Source(_SCALAR, name, dtype)
    if name == "fault":
        return _Source(_FLAG, None, layout_of(backend, dtypes.int64, (2,)))
    number = op.results.index(name)
    return _Source(_RESULT, number, found.results[number])


def _run_composite(op: Op, arrays: Sequence[Any], params: dict[str, Any]) -> Sequence[Array]:
    assert op.composite is not None
    results = op.composite(*arrays, **params)
    return (results,) if type(results) is Array else results


def _run_kernel(op: Op, binding: _Binding, arrays: Sequence[Any], params: dict[str, Any]) -> Sequence[Any]:
    found, sources, spec, stage, _, _ = binding
    home, checks = arrays[0]._storage.value.context, False
    if stage is not None:
        return _launch(op, binding, stage, arrays, params, resolve_context(home))
    if spec is None:
        given = [x for x in arrays if x is not None]
        return [layout and depends_on(new_empty(layout, home), *given) for layout in found.results]
    operands: list[Any] = []
    for kind, key, form in sources:
        if kind == _INPUT:
            x = arrays[key] if form is None else ensure_layout(arrays[key], form)
            operands.append((get_storage(x).value, x._offset))
        elif kind == _SCALAR:
            operands.append((_encode(params[key], form, op), None))
        elif kind == _FLAG:
            operands.append((error_flag(resolve_context(home), found.error_context), 0))
            checks = True
    result = defer(spec, tuple(operands), home)
    if checks and home.on_host and not current_scope().tracing:
        value = result._storage.value
        raise_now(value.faults)
        value.faults = None
    return (result,) if len(op.results) == 1 else [layout and result for layout in found.results]


def _launch(
    op: Op, binding: _Binding, stage: Stage, arrays: Sequence[Any], params: dict[str, Any], context: Context
) -> Sequence[Array]:
    found = binding.call
    results: list[Any] = [layout and new_empty(layout, context) for layout in found.results]
    operands: list[Any] = []
    for kind, key, form in binding.sources:
        if kind == _INPUT:
            operands.append(arrays[key] if form is None else ensure_layout(arrays[key], form))
        elif kind == _SCALAR:
            operands.append(_encode(params[key], form, op))
        elif kind == _FLAG:
            operands.append(fault_flag(context, found.error_context))
        else:
            operands.append(results[key])
    if stage.plan.workspace_size:
        scratch = layout_of(context.stream.backend, dtypes.uint8, (stage.plan.workspace_size,))
        operands.append(new_empty(scratch, context))
    faults = faults_of([operand(x) for x in operands if type(x) is Array]) if in_doubt else None
    data = [x if type(x) is not Array else region(x) if get_layout(x).size else 0 for x in operands]
    call(stage, context, data, [region(arrays[n]) for n in binding.mutated], faults, private=op.consumes)
    for x in results if faults and not context.on_host else ():
        if x is not None:
            get_storage(x).value.faults = faults
    return results


def _encode(number: Any, dtype: DType, op: Op) -> bytes:
    return number if isinstance(number, bytes) else dtypes.encode(number, dtype, op.name)
