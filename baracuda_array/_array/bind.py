"""Applying an Op to arrays. This alone chooses between its kernel and its composite, and puts it on the tapes."""

from collections.abc import Sequence
from typing import Any

from .._core import dtypes
from .._core.backend import Backend, Context
from .._core.cache import Cache
from .._core.device_errors import in_doubt, raise_now
from .._core.dtypes import DType
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.preferences import Preferences
from .._core.scope import current_scope, is_tracing, resolve_context
from .._core.spec import Spec, make_spec
from .._fusion.schedule import Stage
from .._planning.op import ArraySpec, KernelCall, Op
from .._planning.selection import algorithms_on, select
from .._runtime import pending
from .._runtime.calls import call
from .._runtime.dispatch import is_in_a_run, is_profiling
from .._runtime.value import Value, check_not_batched, faults_of
from .array import Array, alignment, get_layout, get_storage, operand, region
from .checks import error_flag, fault_flag
from .record import batcher_of, clone, context_of, defer, depends_on, ensure_layout, new_empty
from .tape import Source, Tape, covers_storage, is_inexact, no_grad, tapes_of
from .ufuncs import encode

_INPUT: Int = 0
_SCALAR: Int = 1
_FLAG: Int = 2
_RESULT: Int = 3


class _Source:
    """Where one operand of a kernel comes from."""

    __slots__ = ("form", "key", "kind")

    kind: Int
    #: The number of an input or a result, or the name of a scalar.
    key: Any
    #: The layout that an input must be given, if any; that of a flag or a result; or the dtype of a scalar.
    form: Any

    def __init__(self, kind: Int, key: Any, form: Any) -> None:
        self.kind, self.key, self.form = kind, key, form


class _Binding:
    """How an op's kernel runs on inputs of certain layouts."""

    __slots__ = ("error_context", "fuses_with", "mutated", "results", "sources", "spec", "stage", "workspace")

    #: As in the KernelCall.
    results: tuple[Layout | None, ...]
    error_context: Any
    sources: list[_Source]
    #: A kernel that only makes one result is recorded, and has a Spec. Any other is launched at once, as a stage with
    #: the layout of any workspace. Where the result is empty there is neither.
    spec: Spec | None
    stage: Stage | None
    workspace: Layout | None
    #: The numbers of the inputs that it writes, and of one that would rather fuse with the composite.
    mutated: tuple[int, ...]
    fuses_with: int | None

    def __init__(self, found: KernelCall, mutated: tuple[int, ...]) -> None:
        self.results, self.error_context, self.sources, self.mutated = found.results, found.error_context, [], mutated
        self.spec = self.stage = self.workspace = self.fuses_with = None


#: By op, preferences, parameters and inputs; False where the composite runs.
bindings: Cache = Cache()


def bind(op: Op, /, *arrays: Any, **params: Any) -> Sequence[Array]:
    """The results of `op` for its inputs, each an Array or None, and hashable parameters. Both have been checked.

    A result that the call does not make is None, or is left off the end.
    """
    return bind_to(op, arrays, params)


def bind_to(op: Op, arrays: tuple[Any, ...], params: dict[str, Any]) -> Sequence[Array]:
    """`bind` for a tuple and a dictionary."""
    tapes = tapes_of(arrays)
    if (batcher := batcher_of(arrays)) is not None:
        return _map(op, batcher, tapes, arrays, params)
    if tapes:
        return _differentiate(op, tapes, arrays, params)
    binding = _look_up(op, arrays, params)
    return _run_composite(op, arrays, params) if binding is None else _run_kernel(op, binding, arrays, params)


def _map(
    op: Op, batcher: Any, tapes: tuple[Tape, ...], arrays: tuple[Any, ...], params: dict[str, Any]
) -> Sequence[Array]:
    """The op inside `vmap`. The tapes around that call see the ops of its rule."""
    if tapes and not (op.mutates or op.reads_beyond):
        arrays = batcher.zero_inactive(arrays)
    inner = tuple([tape for tape in tapes if tape.number > batcher.number])
    if op.composite is not None:
        if inner and len(inner) == len(tapes):
            return _differentiate(op, inner, arrays, params)
        mapped = None if inner or op.vmap is None else batcher.call(op.vmap, arrays, params)
        return _run_composite(op, arrays, params) if mapped is None else mapped
    if op.vmap is None:
        check_not_batched(next(get_storage(x).value for x in arrays if x is not None and batcher.varies(x)))
    sources = [[tape.source(x) for x in arrays] for tape in inner]
    mutated = [arrays[op.inputs.index(name)] for name in op.mutates]
    for x in mutated:
        batcher.prepare_write(x)
    results: Sequence[Array] = batcher.call(op.vmap, arrays, params)
    _note(
        op,
        inner,
        sources,
        results[: op.vjp.differentiable] if op.vjp else [*results, *mutated],
        results,
        arrays,
        params,
    )
    return results


def _differentiate(op: Op, tapes: tuple[Tape, ...], arrays: tuple[Any, ...], params: dict[str, Any]) -> Sequence[Array]:
    vjp = op.vjp
    tape: Tape
    if op.composite is not None:
        for tape in tapes:
            if tape.needs_composite(op):
                return _run_composite(op, arrays, params)
        if vjp and ((len(tapes) > 1 and not vjp.any_order) or (vjp.unless and vjp.unless(*arrays, **params))):
            return _run_composite(op, arrays, params)
    saving = {**params, **vjp.params} if vjp and vjp.params else params
    binding = _look_up(op, arrays, saving) if batcher_of(arrays) is None else None
    if binding is None and not (vjp and vjp.after_composite):
        return _run_composite(op, arrays, params)
    sources: list[list[Source | None]] = []
    for tape in tapes:
        sources.append([tape.source(x) for x in arrays])
    if binding is not None:
        results = _run_kernel(op, binding, arrays, saving)
        outputs = results[: vjp.differentiable] if vjp else [*results, *[arrays[n] for n in binding.mutated]]
    else:
        assert vjp is not None
        with no_grad():
            results = _run_composite(op, arrays, saving)
            outputs = [x if covers_storage(x) else clone(x) for x in results[: vjp.differentiable]]
        results = (*outputs, *results[vjp.differentiable :])
    _note(op, tapes, sources, outputs, results, arrays, saving)
    return results


def _note(
    op: Op, tapes: tuple[Tape, ...], sources: list[Any], outputs: Any, results: Any, arrays: tuple[Any, ...],
    params: dict[str, Any],
) -> None:  # fmt: skip
    """Put an op that has run on the tapes. `sources` has a list for each."""
    tape: Tape
    if inexact := [x for x in outputs if x is not None and get_layout(x).size and is_inexact(x)]:
        for tape in tapes:
            tape.applied(op, sources.pop(0), inexact, results, arrays, params)


def _look_up(op: Op, arrays: tuple[Any, ...], params: dict[str, Any]) -> _Binding | None:
    preferences, scalars = current_scope().preferences, op.scalars
    key: list[Any] = [op, preferences]
    for x in arrays:
        key.append(None if x is None else get_layout(x))
        key.append(None if x is None else alignment(x))
    for name, value in params.items():
        if name not in scalars:
            key.append(name)
            key.append(value)
    found = bindings.get(tuple(key))
    if found is None:
        inputs = [key[n] and ArraySpec(key[n], key[n + 1]) for n in range(2, 2 + 2 * len(arrays), 2)]
        static = {name: value for name, value in params.items() if name not in scalars}
        found = bindings.put(tuple(key), _select(op, preferences, inputs, static) or False)
    if found is False:
        return None
    binding: _Binding = found
    if binding.fuses_with is not None and get_storage(arrays[binding.fuses_with]).value.buffer is None:
        return None
    return binding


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
    binding = _Binding(found, mutated)
    if not mutated and not made[0].size:
        return binding
    sources = [_source(op, found, backend, name, item.dtype) for name, item in found.descriptor.operands.items()]
    recorded = not mutated and len(made) == 1 and sources[-1].kind == _RESULT
    forced = any(algorithm.is_forced(preferences) for algorithm in algorithms)
    stage = None
    if named or not recorded:
        try:
            stage = Stage.alone(select(op, backend, found.descriptor, preferences), found.descriptor, op.name)
        except ValueError:
            by_name = any(algorithm.name == preferences.algorithm for algorithm in algorithms)
            insisted = by_name if op.composite_shares_provider else forced
            if not named or (insisted and not op.composite_shares_algorithms):
                raise
            return None
    if recorded:
        views = [None if s.kind == _SCALAR else s.form or inputs[s.key].layout for s in sources[:-1]]
        types = tuple([view.dtype if view else dtypes.uint8 for view in views])
        binding.spec = make_spec(found.kind, op, made[0], tuple(views), types, found.descriptor)
    elif stage is not None:
        size, binding.stage = stage.plan.workspace_size, stage
        binding.workspace = layout_of(backend, dtypes.uint8, (size,)) if size else None
    # The choice shows in the last bits, so it is not made where those must repeat.
    if found.fuses_with is not None and not (forced or preferences.deterministic):
        binding.fuses_with = op.inputs.index(found.fuses_with)
    binding.sources = sources
    return binding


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


def _run_kernel(op: Op, binding: _Binding, arrays: tuple[Any, ...], params: dict[str, Any]) -> Sequence[Any]:
    home = context_of(arrays[0])
    if binding.stage is not None:
        return _launch(op, binding, binding.stage, arrays, params, resolve_context(home))
    if binding.spec is None:
        given = [x for x in arrays if x is not None]
        return [layout and depends_on(new_empty(layout, home), *given) for layout in binding.results]
    source: _Source
    checks: bool = False
    operands: list[Any] = []
    for source in binding.sources:
        if source.kind == _INPUT:
            operands.append(operand(_input(source, arrays)))
        elif source.kind == _SCALAR:
            operands.append((_scalar(source, params, op), None))
        elif source.kind == _FLAG:
            operands.append((error_flag(resolve_context(home), binding.error_context), 0))
            checks = True
    if binding.spec.eager and not home.on_host:
        _store_operands(operands)
    result = defer(binding.spec, tuple(operands), home)
    if checks and home.on_host and not is_tracing():
        value = get_storage(result).value
        raise_now(value.faults)
        value.faults = None
    return [layout and result for layout in binding.results]


def _store_operands(operands: list[Any]) -> None:
    """Apart from the op that needs them, recipes can take a template, so a new size need not be fused afresh.

    A profile uses no template, and shows why the recipes were stored.
    """
    value: Value
    waiting: list[Any] = []
    for item, offset in operands:
        if offset is not None:
            value = item
            if value.buffer is None:
                waiting.append(value)
    if waiting and not (is_tracing() or is_profiling()):
        pending.evaluate(waiting, is_in_a_run())


def _launch(
    op: Op, binding: _Binding, stage: Stage, arrays: tuple[Any, ...], params: dict[str, Any], context: Context
) -> Sequence[Array]:
    results: list[Any] = [layout and new_empty(layout, context) for layout in binding.results]
    source: _Source
    operands: list[Any] = []
    for source in binding.sources:
        if source.kind == _INPUT:
            operands.append(_input(source, arrays))
        elif source.kind == _SCALAR:
            operands.append(_scalar(source, params, op))
        elif source.kind == _FLAG:
            operands.append(fault_flag(context, binding.error_context))
        else:
            operands.append(results[source.key])
    if binding.workspace is not None:
        operands.append(new_empty(binding.workspace, context))
    faults = faults_of([operand(x) for x in operands if type(x) is Array]) if in_doubt else None
    data = [x if type(x) is not Array else region(x) if get_layout(x).size else 0 for x in operands]
    call(stage, context, data, [region(arrays[n]) for n in binding.mutated], faults, private=op.consumes)
    for x in results if faults and not context.on_host else ():
        if x is not None:
            get_storage(x).value.faults = faults
    return results


def _input(source: _Source, arrays: tuple[Any, ...]) -> Array:
    x: Array = arrays[source.key]
    return x if source.form is None else ensure_layout(x, source.form)


def _scalar(source: _Source, params: dict[str, Any], op: Op) -> bytes:
    number = params[source.key]
    return number if isinstance(number, bytes) else encode(number, source.form, op.name)
