"""A schedule in the form in which the host path runs it."""

from collections.abc import Callable

from .._core import symbols
from .._core.backend import Starter, starter_of
from .._core.native import Int
from .._fusion.schedule import Schedule, Stage
from .._planning.plan import Runner


class Step:
    """One stage, with its runner."""

    __slots__ = ("batched", "results", "run", "shifts", "sizes", "slots", "stage", "writes")

    stage: Stage
    run: Starter
    batched: Starter | None
    #: Those of the stage's operands, and the bytes to add to each; None if there are none to add.
    slots: tuple[int, ...]
    shifts: list[int] | None
    #: The size of each buffer to allocate: the results, then the workspace if there is one.
    sizes: list[int]
    #: The node number of each result.
    results: tuple[int, ...]
    #: Whether it writes an array in place.
    writes: bool

    def __init__(self, stage: Stage, run: Runner, batched: Runner | None) -> None:
        self.run, self.batched = starter_of(run), None if batched is None else starter_of(batched)
        self.stage, self.slots, self.writes = stage, stage.slots, stage.writes
        shifts, scratch = dict(stage.shifts), [stage.plan.workspace_size] if stage.plan.workspace_size else []
        self.shifts = symbols.stored_list(*[shifts.get(n, 0) for n in range(len(stage.slots))]) if shifts else None
        self.sizes = symbols.stored_list(*[node.spec.layout.nbytes for node in stage.results], *scratch)
        self.results = tuple([node.number for node in stage.results])


class Steps:
    """Everything to do for one key, or for the keys of one template."""

    __slots__ = ("demands", "finalize", "has_tiny", "is_tiny", "launches", "passing", "steps")

    steps: list[Step]
    #: As in a Schedule.
    demands: tuple[tuple[int, int], ...]
    passing: tuple[int, ...]
    #: If some step is a plan's fallback runner, this puts a schedule with none in the cache.
    finalize: Callable[[], object] | None
    launches: Int
    #: Whether all the steps can join a batch, and whether any can.
    is_tiny: bool
    has_tiny: bool

    def __init__(self, schedule: Schedule, finalize: Callable[[], object]) -> None:
        self.steps = [Step(*launch) for launch in schedule.launches]
        tiny = [step.batched is not None for step in self.steps]
        self.is_tiny, self.has_tiny = all(tiny), any(tiny)
        self.demands, self.passing, self.launches = schedule.demands, schedule.passing, 0
        self.finalize = finalize if any([stage.interpreted for stage, _, _ in schedule.launches]) else None  # noqa: C419
