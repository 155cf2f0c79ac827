"""Calling a function on a new tape, and pulling cotangents back through that call."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, as_mutable, as_scalar, get_layout, get_storage, is_scalar, is_writable, operand
from .._array.record import cast, clone, constant, context_of, new_full
from .._array.tape import INEXACT, Node, Place, Source, Tape, alias, is_inexact, stored_alias, use_tapes
from .._array.transfer import as_array, first_array
from .._core import trees
from .._core.arguments import check_callable
from .._core.device_errors import merge_faults
from .._core.layout import Layout
from .._core.native import Int
from .._core.scope import open_capture, open_tapes, running_tapes
from .._runtime.value import faults_of
from .cotangents import Cotangents
from .recorder import GradientTape, pull_back
from .recurrences import Stepwise

#: The backward pass looks for a recurrence after so many nodes.
STRETCH = 8


def leaf_arrays(tree: Any, caller: str, like: Array | None = None) -> list[Array]:
    """The leaves of `tree`, as arrays. Host data goes to the device of the first array among them, or of `like`."""
    return _as_arrays(trees.tree_leaves(tree), caller, like)


def _as_arrays(items: list[Any], caller: str, like: Array | None) -> list[Array]:
    for item in items:
        if type(item) is not Array:
            like = first_array((*items, like))
            return [x if type(x) is Array else as_array(x, caller, like) for x in items]
    return items


def is_numeric(leaf: Any) -> bool:
    """Whether a leaf is a number or an array of them, and so is to be converted or refused, and not passed through."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "SUMm"
    return isinstance(leaf, Array | numbers.Number) or hasattr(type(leaf), "__array__")


def is_differentiable(leaf: Any) -> bool:
    """Whether a leaf `is_numeric`, and holds neither integers nor booleans."""
    if type(leaf) is Array:
        return is_inexact(leaf)
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biu":
        return False
    return is_numeric(leaf) and not isinstance(leaf, numbers.Integral)


def with_replaced(leaves: list[Any], positions: list[int], items: list[Any]) -> list[Any]:
    """`leaves`, with `items` at these ascending positions."""
    if len(items) == len(leaves):
        return items
    replaced = dict(zip(positions, items, strict=True))
    return [replaced.get(position, leaf) for position, leaf in enumerate(leaves)]


def own_copy(leaf: Any) -> Any:
    """A leaf that no write to the given one changes, and the other way round."""
    if isinstance(leaf, np.ndarray):
        return leaf.copy(order="K")
    return alias(leaf) if type(leaf) is Array else leaf


def _check_arguments(primals: tuple[Any, ...], caller: str) -> None:
    for primal in primals:
        leaves = trees.tree_leaves(primal)
        if leaves and not any(map(is_differentiable, leaves)):
            found = dict.fromkeys([str(getattr(leaf, "dtype", type(leaf).__name__)) for leaf in leaves])
            raise TypeError(f"{caller}: only floating-point arguments can be differentiated, got {', '.join(found)}")


def as_cotangent(given: Any, layout: Layout, name: str, caller: str) -> Array:
    """A user's cotangent, checked against its value."""
    g = as_array(given, caller, None if type(given) is Array else new_full(layout.element(), 0, caller))
    if g.shape != layout.shape or get_layout(g).backend is not layout.backend:
        raise ValueError(
            f"{caller}: {name} must have shape {layout.shape} and be on {layout.backend.name}, "
            f"got {g.shape} on {g.device}"
        )
    if g.dtype.kind == "c" != layout.dtype.kind:
        raise TypeError(f"{caller}: {name} must be real, like its {layout.dtype} value, got {g.dtype}")
    return cast(g, layout.dtype)


def call_on_tape(
    tape: Tape, function: Any, args: Any, has_aux: Any, caller: str, like: Array | None
) -> tuple[list[Any], Any, Any]:
    """The leaves of the function's value, with arrays for the numeric ones; its structure; and any auxiliary result."""
    with use_tapes((*open_tapes(), tape)):
        try:
            running_tapes.append(tape)
            result = function(*args)
        finally:
            if tape in running_tapes:  # An interrupt can come before it is there.
                running_tapes.remove(tape)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"{caller}: with has_aux the function must return a pair, got {type(result).__name__}")
        leaves, structure = trees.tree_flatten(result[0] if has_aux else result)
        numeric = [position for position, leaf in enumerate(leaves) if is_numeric(leaf)]
        outputs = _as_arrays([leaves[position] for position in numeric], caller, like)
    return with_replaced(leaves, numeric, outputs), structure, result[1] if has_aux else None


def run_backwards(nodes: list[Node], cotangents: Cotangents) -> None:
    """`pull_back`, which goes on step by step once it has met a recurrence."""
    while nodes and not cotangents.has_recurrence:
        stretch = nodes[-STRETCH:]
        del nodes[-STRETCH:]
        pull_back(stretch, cotangents)
    if nodes:
        with use_tapes((Stepwise(), *open_tapes())):
            pull_back(nodes, cotangents)


class Recording:
    """One call of a function, ready to be pulled back."""

    __slots__ = (
        "_caller", "_faults", "_inputs", "_nodes", "_number", "_numeric", "_outputs", "_places", "_skeletons",
        "_varied", "aux", "value",
    )  # fmt: skip

    #: The positions of the inputs among the leaves of the primals, and of the outputs among those of the value.
    _varied: list[int]
    _numeric: list[int]
    #: The layout and context of each, and whether it is a scalar.
    _inputs: list[tuple[Layout, Any, bool]]
    _places: list[Place]
    _outputs: list[tuple[Layout, Source | None]]
    _nodes: list[Node]
    aux: Any
    value: Any

    def __init__(
        self, function: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool, caller: str,
        like: Array | None = None,
    ) -> None:  # fmt: skip
        check_callable(caller, fun=function)
        self._caller, tape = caller, GradientTape()
        self._number = tape.number
        try:
            self._record(tape, function, primals, has_aux, like)
        finally:
            tape.nodes.clear()  # That of a checkpoint refers to its tape, and the cycle would keep what was saved.

    def _record(
        self, tape: GradientTape, function: Any, primals: tuple[Any, ...], has_aux: Any, like: Array | None
    ) -> None:
        caller = self._caller
        leaves, arguments = trees.tree_flatten(primals)
        self._varied = [position for position, leaf in enumerate(leaves) if is_differentiable(leaf)]
        if len(self._varied) < len(leaves):
            _check_arguments(primals, caller)
            like = first_array((*[leaves[position] for position in self._varied], *leaves, like))
            leaves = [x if is_differentiable(x) else own_copy(x) for x in leaves]
        given = _as_arrays([leaves[position] for position in self._varied], caller, like)
        leaves = with_replaced(leaves, self._varied, self._mark_inputs(tape, given))
        home = given[0] if given else None
        leaves, results, self.aux = call_on_tape(tape, function, arguments.unflatten(leaves), has_aux, caller, home)
        self._numeric = [position for position, leaf in enumerate(leaves) if type(leaf) is Array]
        self.value, outputs = results.unflatten(leaves), [leaves[position] for position in self._numeric]
        self._skeletons = arguments, results
        self._outputs = [(get_layout(x), tape.source(x)) for x in outputs]
        self._faults = faults_of([operand(x) for x in outputs])
        self._nodes = tape.close([source for _, source in self._outputs])

    def _mark_inputs(self, tape: GradientTape, given: list[Array]) -> list[Array]:
        """The function's own copies of its arguments."""
        inputs, node = [stored_alias(x) for x in given], Node()
        tape.add(node, "input", [])
        for x in inputs:
            tape.mark(node, get_storage(x).value, get_layout(x).nbytes)
        self._inputs, self._places = [(get_layout(x), context_of(x), is_scalar(x)) for x in inputs], node.places
        return inputs

    def pull(self, cotangent: Any, again: bool = True) -> tuple[Any, ...]:
        """The cotangents of the primals. Unless it may be called `again`, it frees what was saved as it goes."""
        cotangents, caller, taken = Cotangents(), self._caller, set()
        if (capture := open_capture()) is not None and self._number < capture.epoch:
            capture.reads_saved = True
        seeds = trees.matching_leaves(self._skeletons[1], cotangent, "the cotangent", caller)
        seeds = [seeds[position] for position in self._numeric]
        number: Int
        layout: Layout
        for number in range(len(seeds)):
            layout, source = self._outputs[number]
            if seeds[number] is not None and layout.dtype in INEXACT:
                g = as_cotangent(seeds[number], layout, "the cotangent", caller)
                taken.add(get_storage(g))
                if source is not None:
                    cotangents.add(source, g)
        run_backwards(self._nodes[:] if again else self._nodes, cotangents)
        results = []
        for number in range(len(self._inputs)):
            layout, context, scalar = self._inputs[number]
            total = cotangents.take(self._places[number], layout)
            if total is None:
                total = new_full(layout, 0, caller, context)
            own = clone(total) if get_storage(total) in taken or not is_writable(total) else total
            results.append(as_scalar(own) if scalar else as_mutable(own))
            taken.add(get_storage(total))
            if self._faults is not None:
                value = get_storage(own).value
                value.faults = merge_faults(value.faults, self._faults)
        leaves = with_replaced([None] * self._skeletons[0].num_leaves, self._varied, results)
        gradients: tuple[Any, ...] = trees.tree_unflatten(self._skeletons[0], leaves)
        return gradients

    def gradients(self, holomorphic: bool) -> tuple[Any, ...]:
        """Those of a function whose value is one number. This can be asked for once."""
        value, caller = self.value, self._caller
        if type(value) is not Array or value.shape:
            got = f"shape {value.shape}" if type(value) is Array else f"a {type(value).__name__}"
            raise TypeError(f"{caller}: the function must return a 0-d array, got {got}; use vjp or has_aux")
        if not is_inexact(value) or (value.dtype.kind == "c") != holomorphic:
            wanted = "complex, as holomorphic is set" if holomorphic else "a real float, unless holomorphic is set"
            raise TypeError(f"{caller}: the function's value must be {wanted}, got {value.dtype}")
        gradients = self.pull(constant(1, (), value.dtype, value), False)
        for g in trees.tree_leaves(gradients) if holomorphic else ():
            if g.dtype.kind != "c":
                raise TypeError(f"{caller}: with holomorphic the arguments must be complex; convert them with astype")
        return gradients
