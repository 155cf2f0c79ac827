"""Taking the key of a schedule apart into its structure and its sizes, and putting other sizes in a graph."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._core.backend import Backend
from .._core.cache import Cache
from .._core.dtypes import DType
from .._core.layout import Layout
from .._core.native import Int
from .._core.spec import Kind, Spec
from .._fusion.graph import Edge, Graph, Leaf

#: The token for each structure of one op.
_structures: Cache = Cache()


def split(key: tuple[Any, ...], sizes: list[Any]) -> tuple[Any, ...] | None:
    """What is left of a key without the sizes, which go to `sizes`; None if it has an op that does not fuse."""
    structure = []
    for token in key:
        if type(token) is Spec:
            spec: Spec = token
            if spec.eager or spec.kind is Kind.SCAN:
                return None
            structure.append(spec.structure or _structure_of(spec))
            _add_sizes(spec, sizes)
        elif type(token) is tuple:
            structure.append(~token[0])
            sizes.append(token[1])
        elif type(token) is int:
            number: Int = token
            structure.append(token if number < 0 else number // 16)
            sizes.append(0 if number < 0 else number % 16)
        else:
            structure.append(token)
    return tuple(structure)


def _structure_of(spec: Spec) -> object:
    parts = [spec.kind, spec.op, spec.layout.backend, spec.layout.dtype, len(spec.layout.shape), spec.dtypes]
    view: Layout | None
    for view in spec.inputs:
        parts.append(None if view is None else (view.dtype, len(view.shape)))
    parts.append(None if spec.kind is Kind.JOIN else spec.params)
    key = tuple(parts)
    spec.structure = _structures.get(key) or _structures.put(key, object())
    return spec.structure


def _add_sizes(spec: Spec, sizes: list[Any]) -> None:
    view: Layout | None
    sizes += spec.layout.sizes()
    for view in spec.inputs:
        if view is not None:
            sizes += view.sizes()
    if spec.params is not None and spec.kind is Kind.JOIN:
        for box in spec.params:
            for bounds in box:
                sizes += bounds


class _Layout(NamedTuple):
    """What the fuser reads of a Layout."""

    backend: Backend
    dtype: DType
    size: Any
    distinct: Any
    shape: Any
    strides: Any

    @property
    def nbytes(self) -> Any:
        return self.size * self.dtype.itemsize

    def matches(self, other: Any) -> bool:
        return self.dtype is other.dtype and self.shape == other.shape and self.strides == other.strides


class _Spec(NamedTuple):
    """What the fuser reads of a Spec."""

    kind: Kind
    op: Any
    name: str
    layout: _Layout
    params: Any


def _next_layout(like: Layout, sizes: Iterator[Any]) -> Any:
    size, distinct = next(sizes), next(sizes)
    shape = tuple([next(sizes) for _ in like.shape])
    return _Layout(like.backend, like.dtype, size, distinct, shape, tuple([next(sizes) for _ in like.shape]))


def substitute(graph: Graph, key: tuple[Any, ...], sizes: Iterator[Any]) -> None:
    """Give the graph of `key` other sizes, which come in the order of `split`. They can be symbols."""
    nodes, stack = iter(graph.nodes), list[Any]()
    #: Two operands at one address are one leaf.
    leaves: dict[int, Leaf] = {}
    for token in key:
        if type(token) is Spec:
            node, layout = next(nodes), _next_layout(token.layout, sizes)
            start = len(stack) - len(node.edges)
            for position, number in enumerate(stack[start:]):
                source, view, _, dtype = node.edges[position]
                if view is not None:
                    view = _next_layout(view, sizes)
                    if isinstance(source, Leaf):
                        source, number = leaves.setdefault(source.slot, Leaf(source.slot, number)), 0
                    node.edges[position] = Edge(source, view, number // view.dtype.itemsize, dtype)
            del stack[start:]
            params = token.params
            if token.kind is Kind.JOIN:
                params = tuple([tuple([(next(sizes), next(sizes)) for _ in box]) for box in params])
            stand_in: Any = _Spec(token.kind, token.op, token.name, layout, params)
            node.spec = stand_in
        elif token is None or type(token) in (tuple, int):
            stack.append(token if token is None else next(sizes))
