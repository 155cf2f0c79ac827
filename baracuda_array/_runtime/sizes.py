"""Taking the key of a schedule apart into its structure and its sizes, and putting other sizes in a graph."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._core import native
from .._core.backend import Backend
from .._core.cache import Cache
from .._core.dtypes import DType
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.spec import Kind, Spec, make_spec
from .._fusion.graph import Edge, Graph, Leaf

#: The token for each structure of one op.
_structures: Cache = Cache()
_JOIN = Kind.JOIN
_MAP = Kind.MAP
_REDUCE = Kind.REDUCE
_SCAN = Kind.SCAN
_WRITE = Kind.WRITE
#: The length of the arrays of a flat key, which is planned as large ones are; and the most that it can stand for.
_FLAT_LENGTH: Int = 1 << 22
_LONGEST_FLAT: Int = 1 << 30


def structure_of(token: Any) -> Any:
    """What is left of a token without its sizes. Equal structures are one object, or equal integers."""
    if type(token) is Spec:
        spec: Spec = token
        return _intern(spec) if spec.structure is None else spec.structure
    if type(token) is int:
        number: Int = token
        return token if number < 0 else number // 16
    return -(1 << 20) - token[0] if type(token) is tuple else token


def fingerprint(key: tuple[Any, ...]) -> Int:
    """A hash of the structure of a key; -1 if it has an op whose plan is not made by the fuser."""
    total: Int = native.mix(key[0], None, None, 0)
    for token in key:
        if type(token) is Spec:
            spec: Spec = token
            if spec.eager or spec.kind is _SCAN:
                return -1
            total = native.mix(structure_of(spec), None, None, total)
        elif type(token) is int:
            number: Int = token
            total = native.mix(None, None, None, total + (number // 16 if number >= 0 else number))
        else:
            total = native.mix(None if type(token) is tuple else token, None, None, total)
    return total


def sizes_of(token: Any) -> tuple[int, ...]:
    """Those of a token."""
    if type(token) is Spec:
        spec: Spec = token
        if spec.sizes is None:
            spec.sizes = _spec_sizes(spec)
            native.untrack(spec.sizes)
        return spec.sizes
    if type(token) is int:
        number: Int = token
        return (0 if number < 0 else number % 16,)
    return token[1:] if type(token) is tuple else ()


def _intern(spec: Spec) -> object:
    parts = [spec.kind, spec.op, spec.layout.backend, spec.layout.dtype, len(spec.layout.shape), spec.dtypes]
    view: Layout | None
    for view in spec.inputs:
        parts.append(None if view is None else (view.dtype, len(view.shape)))
    parts.append(None if spec.kind is _JOIN else spec.params)
    key = tuple(parts)
    spec.structure = _structures.get(key) or _structures.put(key, object())
    return spec.structure


def _spec_sizes(spec: Spec) -> tuple[int, ...]:
    view: Layout | None
    sizes: list[int] = []
    _add_layout_sizes(spec.layout, sizes)
    for view in spec.inputs:
        if view is not None:
            _add_layout_sizes(view, sizes)
    if spec.kind is _JOIN:
        for box in spec.params:
            for bounds in box:
                sizes += bounds
    return tuple(sizes)


def _add_layout_sizes(layout: Layout, sizes: list[int]) -> None:
    """All the numbers that the fuser reads."""
    sizes.append(layout.size)
    sizes.append(layout.distinct)
    sizes += layout.shape
    sizes += layout.strides


def length_of(key: tuple[Any, ...]) -> int:
    """The elements of the largest result or reduced operand of a key."""
    length: Int = 1
    for token in key:
        if type(token) is Spec:
            spec: Spec = token
            layout: Layout | None = spec.inputs[0] if spec.kind is _REDUCE else spec.layout
            length = max(length, 1 if layout is None else layout.size)
    return length


def flatten(key: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The key with vectors of a standard length in place of its arrays, which many shapes thus have in common.

    None unless it has only maps, writes and whole reductions, of single numbers and of dense arrays of one size, which
    each op goes through in the order of memory.
    """
    length: Int = length_of(key)
    flat = []
    for token in key:
        if type(token) is tuple and token is not key[0]:
            return None
        if type(token) is Spec:
            token = _flat_spec(token, length)
            if token is None:
                return None
        flat.append(token)
    return tuple(flat) if length <= _LONGEST_FLAT else None


def _flat_spec(spec: Spec, length: Int) -> Spec | None:
    layout: Layout = spec.layout
    view: Layout | None
    if spec.kind is _REDUCE:
        view = spec.inputs[0]
        if view is None or not view.dense or not layout.size == 1 < view.size == length or spec.op.positional:
            return None
        return make_spec(_REDUCE, spec.op, layout.element(), (_vector(view, 1),), spec.dtypes, (0,))
    if (spec.kind is not _MAP and spec.kind is not _WRITE) or layout.size not in (1, length):
        return None
    views: list[Layout | None] = []
    for view in spec.inputs:
        if view is None or layout.size == 1:
            views.append(None if view is None else view.element())
        elif view.strides == layout.strides or view.distinct == 1:
            views.append(_vector(view, 1 if view.distinct == length else 0))
        else:
            return None
    result = _vector(layout, 1) if layout.size > 1 else layout.element()
    return make_spec(spec.kind, spec.op, result, tuple(views), spec.dtypes, spec.params)


def _vector(like: Layout, stride: Int) -> Layout:
    return layout_of(like.backend, like.dtype, (_FLAT_LENGTH,), (stride,))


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
    inputs: tuple[Any, ...]
    dtypes: tuple[DType, ...]
    params: Any


def _next_layout(like: Layout, sizes: Iterator[Any]) -> Any:
    size, distinct = next(sizes), next(sizes)
    shape = tuple([next(sizes) for _ in like.shape])
    return _Layout(like.backend, like.dtype, size, distinct, shape, tuple([next(sizes) for _ in like.shape]))


def substitute(graph: Graph, key: tuple[Any, ...], sizes: Iterator[Any]) -> None:
    """Give the graph of `key` other sizes, which come in the order of `sizes_of`. They can be symbols."""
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
            views = tuple([edge.view for edge in node.edges])
            stand_in: Any = _Spec(token.kind, token.op, token.name, layout, views, token.dtypes, params)
            node.spec = stand_in
        elif token is None or type(token) in (tuple, int):
            stack.append(token if token is None else next(sizes))
