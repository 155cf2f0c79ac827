"""Which of many targets are related, and so can gain from sharing a kernel."""

from collections.abc import Sequence

from .._core.backend import COST_LIMIT, Buffer
from .._core.layout import Layout
from .._core.native import Int
from .._core.spec import Kind, Spec
from .value import Value, next_visit

#: A family is launched in parts of at most so many targets, and of about so many recipes.
MOST_TARGETS: Int = 16
_MOST_RECIPES: Int = 2 * COST_LIMIT
_MAP = Kind.MAP


class Families:
    """Sets of targets that are related through a recipe or a stored operand. `families_of` makes one."""

    __slots__ = (
        "cuts_scalars", "is_few", "large", "leaders", "meetings", "met", "readers", "scalars", "small", "visit",
    )  # fmt: skip

    #: The families that can be one launch, and the parts of the others, which can have recipes in common.
    small: list[list[Value]]
    large: list[list[Value]]
    #: Whether the recipes for single numbers are set aside, in `scalars`, with all that lies behind them.
    cuts_scalars: bool
    scalars: dict[Value, None]
    #: Otherwise, how often each of those has been met again from another target.
    meetings: dict[Value, int]
    #: Whether the targets are so few that numbers which are made from one stored number may as well share a kernel.
    is_few: bool
    #: For each target, an earlier one of its family, or itself.
    leaders: list[int]
    #: For each address, the first target that reads it.
    readers: dict[int, int]
    #: The recipes that the latest target has added.
    met: Int
    visit: Int

    def common_scalars(self) -> list[Value]:
        """The recipes for single numbers that more targets need than one launch takes."""
        return [recipe for recipe, count in self.meetings.items() if count >= MOST_TARGETS]

    def leader(self, number: Int) -> Int:
        """The first target of the family of another."""
        first: Int = number
        while self.leaders[first] != first:
            first = self.leaders[first]
        self.leaders[number] = first
        return first

    def _relate(self, one: Int, other: Int) -> None:
        if one != other:
            one, other = self.leader(one), self.leader(other)
            self.leaders[max(one, other)] = min(one, other)

    def add(self, recipe: Value, number: Int) -> None:
        """Note a recipe that a target needs."""
        if recipe.visit == self.visit:
            if recipe.note != number and recipe.spec.layout.size == 1:
                self.meetings[recipe] = self.meetings.get(recipe, 0) + 1
            self._relate(recipe.note, number)
            return
        recipe.visit, recipe.note = self.visit, number
        self.met += 1
        spec: Spec = recipe.spec
        position: Int
        for position, (item, offset) in enumerate(recipe.operands):
            if offset is not None:
                source: Value = item
                buffer: Buffer | None = source.buffer
                if buffer is not None:
                    # A stored number that goes into arrays, such as a norm that scales them all, relates none of them.
                    view: Layout | None = spec.inputs[position] if position < len(spec.inputs) else None
                    if view is None or view.distinct > 1 or (view.size == 1 and self.is_few):
                        self._relate(self.readers.setdefault(buffer.address + offset, number), number)
                elif self.cuts_scalars and source.spec.layout.size == 1:
                    self.scalars[source] = None
                else:
                    self.add(source, number)


def families_of(targets: Sequence[Value], cuts_scalars: bool) -> Families:
    """Those of the targets that are recipes, each in the order of `targets`. Needs the lock."""
    found: Families = Families.__new__(Families)
    found.small, found.large, found.scalars, found.leaders, found.readers = [], [], {}, [], {}
    found.cuts_scalars, found.meetings, found.is_few = cuts_scalars, {}, len(targets) <= MOST_TARGETS
    found.visit = next_visit()
    waiting: list[Value] = []
    sizes: list[int] = []
    value: Value
    for value in targets:
        if value.buffer is not None:
            continue
        if cuts_scalars and value.spec.layout.size == 1 and value.spec.kind is _MAP:
            found.scalars[value] = None
        else:
            found.met = 0
            found.leaders.append(len(waiting))
            found.add(value, len(waiting))
            waiting.append(value)
            sizes.append(found.met)
    families: dict[int, list[int]] = {}
    number: Int
    for number in range(len(waiting)):
        families.setdefault(found.leader(number), []).append(number)
    for numbers in families.values():
        parts = _parts(numbers, waiting, sizes)
        (found.small if len(parts) == 1 else found.large).extend(parts)
    return found


def _parts(numbers: list[int], targets: list[Value], sizes: list[int]) -> list[list[Value]]:
    """A family in parts that have one context each, and whose keys are short enough to recur."""
    parts: list[list[Value]] = []
    part: list[Value] = []
    recipes: Int = 0
    for number in numbers:
        value: Value = targets[number]
        first: Value = part[0] if part else value
        if not part or len(part) == MOST_TARGETS or recipes >= _MOST_RECIPES or value.context is not first.context:
            part, recipes = [], 0
            parts.append(part)
        part.append(value)
        recipes += sizes[number]
    return parts
