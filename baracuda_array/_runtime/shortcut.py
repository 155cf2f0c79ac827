"""Straight-line Python for a schedule that keeps recurring.

Walking a recipe to build its key costs about as much as recording it did. For a hot schedule with one target and one
launch, the walk is unrolled into a function that checks a recipe against the known graph and launches it. For `a + b`:

    def shortcut(v0):
        context = v0.context
        stream = context.stream
        if context.preferences is not preferences: return False
        if v0.spec is not spec0 or v0.owner() is None or v0.demands >= 32: return False
        (s0, o0), (s1, o1), = v0.operands
        buffer = s0.buffer
        if buffer is None or buffer.stream is not stream: return False
        d0 = buffer.address + o0
        if d0 % 16 != 0: return False
        ...
        b0 = stream.allocate(4000)
        dispatch(run, stage, stream, (d0, d1, b0.address, ))
        v0.buffer, v0.cost, v0.operands, v0.eager = b0, 0, (), False
        return True

Any difference sends the launch back to the walk, so a shortcut changes nothing but speed.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .._core.preferences import Preferences
from .._fusion.graph import AGAIN, CARRIED, LIVE, WHOLE_DEMAND, Leaf, Node, decode
from .._fusion.schedule import Schedule
from .dispatch import dispatch
from .value import Value

#: What tracebacks and profilers call the generated code.
FILE_NAME = "<baracuda_array shortcut>"
#: For each flag, the test that a value does not have it.
_LACKS_FLAG = {
    None: "{0}.owner() is not None or {0}.demands",
    CARRIED: "{0}.owner() is not None or not {0}.demands",
    LIVE: f"{{0}}.owner() is None or {{0}}.demands >= {WHOLE_DEMAND}",
    AGAIN: f"{{0}}.owner() is None or {{0}}.demands < {WHOLE_DEMAND}",
}


def _unless(mismatch: str) -> str:
    return f"if {mismatch}: return False"


def _check_operands(node: Node, bound: set[Node | Leaf]) -> list[str]:
    """Statements that check a node's operands, and bind pending values to `v<number>` and leaves to `d<slot>`."""
    pairs = "".join(f"(s{i}, o{i}), " for i in range(len(node.edges)))
    lines = [f"{pairs}= v{node.number}.operands"] * bool(pairs)
    for i, (source, view, offset, _) in enumerate(node.edges):
        if view is None:
            assert isinstance(source, Leaf)
            lines.append(f"d{source.slot} = s{i}")
        elif isinstance(source, Node):
            other = f"s{i}.buffer is not None or s{i}.context is not context"
            lines.append(_unless(f"o{i} != {offset * view.dtype.itemsize}"))
            lines.append(_unless(f"s{i} is not v{source.number}" if source in bound else other))
            lines.append(f"v{source.number} = s{i}")
        else:
            lines += [f"buffer = s{i}.buffer", _unless("buffer is None or buffer.stream is not stream")]
            if source in bound:
                lines.append(_unless(f"buffer.address + o{i} != d{source.slot}"))
            else:
                lines += [
                    f"d{source.slot} = buffer.address + o{i}",
                    _unless(f"d{source.slot} % 16 != {source.alignment}"),
                ]
        bound.add(source)
    return lines


def shortcut(key: Sequence[Any], preferences: Preferences, schedule: Schedule) -> Callable[[Value], bool]:
    """A function, to be called under the lock, that launches a recipe and returns True if it has this key."""
    graph, ((run, _, sizes, results, stage),) = decode(key), schedule.steps
    target = f"v{graph.targets[0].number}"
    lines = [
        f"context = {target}.context",
        "stream = context.stream",
        _unless("context.preferences is not preferences"),
    ]
    bound: set[Node | Leaf] = set()
    for node in reversed(graph.nodes):
        name = f"v{node.number}"
        lines.append(_unless(f"{name}.spec is not spec{node.number} or {_LACKS_FLAG[node.flag].format(name)}"))
        lines += _check_operands(node, bound)
    lines += [f"v{number}.demands += {amount}" for number, amount in schedule.demands]
    lines += [f"b{position} = stream.allocate({size})" for position, size in enumerate(sizes)]
    data = [f"d{slot}" for slot in range(graph.slots)] + [f"b{position}.address" for position in range(len(sizes))]
    lines.append(f"dispatch(run, stage, stream, ({''.join(f'{data[slot]}, ' for slot in stage.slots)}))")
    for position, n, cost in results:
        lines.append(f"v{n}.buffer, v{n}.cost, v{n}.operands, v{n}.eager = b{position}, {cost}, (), False")
    names: dict[str, Any] = {f"spec{node.number}": node.spec for node in graph.nodes}
    names |= {"dispatch": dispatch, "run": run, "stage": stage, "preferences": preferences}
    exec(compile("\n    ".join([f"def shortcut({target}):", *lines, "return True"]), FILE_NAME, "exec"), names)
    function: Callable[[Value], bool] = names.pop("shortcut")
    return function
