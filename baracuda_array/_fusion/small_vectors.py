"""Bundles: arrays with a short axis of components, such as points in space, that are stacked and taken apart again.

A fused join computes all its pieces at every index, so a loop that stacks and unstacks would multiply its work at each
turn. One thread computes all the components of a point instead, and a join then only hands each piece to its readers.
"""

import math

from .._core.layout import Layout
from .._core.spec import Kind
from .graph import Edge, Graph, Node

#: An axis up to this long holds components, and a longer one points.
MOST_COMPONENTS = 8


def _components(node: Node) -> int:
    return math.prod(n for n in node.spec.layout.shape if n <= MOST_COMPONENTS)


def _points(layout: Layout) -> dict[int, int]:
    """The stride of each long axis."""
    return {axis: stride for axis, stride in enumerate(layout.strides) if layout.shape[axis] > MOST_COMPONENTS}


def _lengths(layout: Layout) -> list[int]:
    return [n for n in layout.shape if n > MOST_COMPONENTS]


def _is_stack(node: Node) -> bool:
    """Whether this joins whole sets of points, along its only short axis."""
    layout = node.spec.layout
    if node.spec.kind is not Kind.JOIN or sum(1 < n <= MOST_COMPONENTS for n in layout.shape) != 1:
        return False
    points = _points(layout)
    return bool(points) and all(box[axis] == (0, layout.shape[axis]) for box in node.spec.params for axis in points)


def stays_at_its_point(node: Node, edge: Edge) -> bool:
    """Whether each point of `node` reads only the same point of an operand."""
    source, view = edge.source, edge.view
    if view is None or edge.recasts or node.reduces or (node.spec.kind is Kind.JOIN and not _is_stack(node)):
        return False
    if _components(node) > MOST_COMPONENTS or not _lengths(view) or _lengths(view) != _lengths(node.spec.layout):
        return False
    if not isinstance(source, Node):
        return True
    whole = source.spec.layout
    same_strides = [*_points(view).values()] == [*_points(whole).values()]
    return same_strides and _lengths(view) == _lengths(whole) and _components(source) <= MOST_COMPONENTS


def mark(graph: Graph) -> int:
    """If a stack is made from the components of another, have all the stacks computed a point at a time.

    Returns the most components that a thread then computes, which is 1 if nothing was marked.
    """
    stacks = {node for node in graph.nodes if _is_stack(node)}
    if len(stacks) < 2:
        return 1
    stacked, unstacked, most = set(stacks), set(), 1
    for node in graph.nodes:
        for edge in node.edges:
            if isinstance(edge.source, Node) and edge.view and stays_at_its_point(node, edge):
                most = max(most, _components(node), _components(edge.source))
                if edge.source in stacked:
                    stacked.add(node)
                    if edge.source in unstacked or edge.view.distinct < edge.source.size:
                        unstacked.add(node)
    if stacks.isdisjoint(unstacked):
        return 1
    for node in stacks:
        node.by_point = True
    return most
