# cython: boundscheck=False, initializedcheck=False, wraparound=False
"""Schedules that take their sizes as arguments.

When one structure keeps coming with new sizes, its schedule is built once more with symbols for those that change.
That gives a template: the schedule, and a little program that checks other sizes and stores them where it needs them.
"""

import array
import functools
import itertools
from typing import Any

from .._core import native
from .._core.cache import Cache
from .._core.native import Int, Words
from .._core.symbols import Do, Symbol, Trace
from .._fusion import schedule
from .._fusion.graph import decode
from .sizes import fingerprint, sizes_of, structure_of, substitute
from .steps import Steps

#: A structure is traced when it has been built for so many sizes. Tracing takes about as long as all those builds.
PATIENCE = 3
MOST_TEMPLATES = 48
#: The fuser's heuristics use floats, which are not traced. So a template serves values of about the traced sizes:
#: those below this, or within a factor of four above it.
SMALL = 1 << 14


class Template:
    """A schedule for all the sizes that pass its guards."""

    __slots__ = (
        "busy", "code", "fixed", "indices", "registers", "results", "starts", "steps", "structure", "targets", "tokens",
        "uses",
    )  # fmt: skip

    steps: Steps
    #: As in the Trace.
    code: Words
    registers: Words
    #: The three parts of its outputs.
    targets: list[Any]
    indices: Words
    results: Words
    #: For each token of a key, its structure, its first register, and the token whose sizes are in those registers.
    structure: list[Any]
    starts: Words
    tokens: list[Any]
    #: For each size, whether it must stay as it was traced.
    fixed: Words
    #: Whether it is being launched. The garbage collector can run any code meanwhile, which must not resize it.
    busy: bool
    uses: Int

    def __init__(self, trace: Trace, steps: Steps, key: tuple[Any, ...], fixed: list[bool]) -> None:
        self.code, self.registers = array.array("q", trace.needed()), array.array("q", trace.registers)
        self.targets = [target for target, _, _ in trace.outputs]
        self.indices = array.array("q", [index for _, index, _ in trace.outputs])
        self.results = array.array("q", [register for _, _, register in trace.outputs])
        self.steps, self.busy, self.uses = steps, False, 0
        self.structure, self.tokens, self.fixed = list(map(structure_of, key)), list(key), array.array("q", fixed)
        self.starts = array.array("q", [0, *itertools.accumulate([len(sizes_of(token)) for token in key])])

    def _load(self, position: Int, token: Any) -> bool:
        part = structure_of(token)
        if part is not self.structure[position] and part != self.structure[position]:
            return False
        sizes = sizes_of(token)
        self.tokens[position] = self  # Until they have all been loaded, they are no token's.
        at: Int = self.starts[position]
        number: Int
        for number in range(len(sizes)):
            size: Int = native.integer_at(sizes, number)
            if self.fixed[at] and self.registers[at] != size:
                return False
            self.registers[at] = size
            at += 1
        self.tokens[position] = token
        return True

    def accepts(self, key: tuple[Any, ...]) -> bool:
        """Load a key's sizes and run the code, as far as the first guard that fails."""
        if len(key) != len(self.tokens):
            return False
        at: Int
        for at in range(len(key)):
            if key[at] is not self.tokens[at] and not self._load(at, key[at]):
                return False
        return _run(self.code, self.registers)

    def resize(self) -> None:
        """Adapt the steps to the sizes that have just been accepted."""
        at: Int
        for at in range(len(self.targets)):
            native.put_integer(self.targets[at], self.indices[at], self.registers[self.results[at]])
        self.uses += 1


def _run(code: Words, registers: Words) -> bool:
    """Whether all the guards hold. The numbers are those of Do, whose members compiled code would have to look up."""
    at: Int = 0
    while at < len(code):
        do: Int = code[at]
        a: Int = registers[code[at + 2]]
        b: Int = registers[code[at + 3]]
        if do <= 3:
            if not (a == b if do == 0 else a < b if do == 1 else a <= b if do == 2 else a != b):
                return False
        elif do <= 6:
            registers[code[at + 1]] = a + b if do == 4 else a - b if do == 5 else a * b
        elif do <= 9:
            registers[code[at + 1]] = a // b if do == 7 else a % b if do == 8 else a << b
        else:
            while a >> b:
                b += 1
            registers[code[at + 1]] = b
        at += 4
    return True


class Family:
    """What is known of the keys that have one structure."""

    __slots__ = ("builds", "classes", "expected", "first", "patience", "structure", "templates")

    #: The one that was used last comes first.
    templates: list[Template]
    #: Where the last was found. A loop whose alignments come round in turn finds the next one there too.
    expected: Int
    #: The sizes of the first key, with None for those that have since been different.
    first: list[Any]
    #: For each size, the position of the first that has always been equal to it.
    classes: list[int]
    #: The schedules built since the latest trace, and how many it takes for the next.
    builds: Int
    patience: Int

    def __init__(self, structure: list[Any], sizes: list[Any]) -> None:
        self.structure = structure
        self.templates, self.first, self.classes = [], sizes, [0] * len(sizes)
        self.builds, self.patience, self.expected = 0, PATIENCE, 0

    def note_miss(self, sizes: list[Any]) -> bool:
        """Learn which sizes change, and say whether it is time to trace."""
        leaders: dict[tuple[int, int], int] = {}
        self.classes = [leaders.setdefault(pair, n) for n, pair in enumerate(zip(self.classes, sizes, strict=True))]
        self.first = [old if old == new else None for old, new in zip(self.first, sizes, strict=True)]
        self.builds += 1
        if self.templates:
            # While templates repay their tracing the next is made at once, and otherwise more seldom.
            latest: Template = self.templates[0]
            if latest.uses > 4 * PATIENCE:
                self.patience = 1
        if self.builds < self.patience:
            return False
        self.builds, self.patience = 0, min(2 * self.patience, 2 * PATIENCE)
        return True


#: By the fingerprint of their keys.
families: Cache = Cache()


def find(key: tuple[Any, ...]) -> Template | None:
    """The template for a key, resized for it. It stays so while the caller holds the lock."""
    family: Family | None = families.get(fingerprint(key))
    if family is None:
        return None
    turn: Int
    for turn in range(-1, len(family.templates)):
        position: Int = family.expected if turn < 0 else turn
        if turn == family.expected or position >= len(family.templates):
            continue
        template: Template = family.templates[position]
        try:
            if template.busy or not template.accepts(key):
                continue
        except OverflowError:
            continue
        family.expected = position
        if position:
            family.templates.insert(0, family.templates.pop(position))
        template.resize()
        return template
    return None


def learn(key: tuple[Any, ...]) -> bool:
    """Note a key that has neither a schedule nor a template, and say whether it has now been given a template."""
    if (number := fingerprint(key)) < 0:
        return False
    structure, sizes = list(map(structure_of, key)), [size for token in key for size in sizes_of(token)]
    family: Family | None = families.get(number)
    if family is None or family.structure != structure:
        family = families.put(number, Family(structure, sizes))
    return family.note_miss(sizes) and _trace(family, key, sizes, family.first, family.classes, False)


def _trace(
    family: Family, key: tuple[Any, ...], sizes: list[Any], first: list[Any], classes: list[int], final: bool
) -> bool:
    trace, graph, given = Trace(sizes), decode(key[1:]), []
    for position, size in enumerate(sizes):
        given.append(Symbol(trace, classes[position]) if first[position] is None else size)
        if first[position] is None:
            trace.add(Do.EQUAL, Symbol(trace, position), given[position])
    substitute(graph, key[1:], iter(given))
    for node in graph.nodes:
        for size in [node.size] + [edge.view.size for edge in node.edges if edge.view]:
            if size >= SMALL:
                int(size.bit_length() // 2)  # Asking for the value adds the guard that SMALL describes.
    built = schedule.build(graph, key[0], final=final, traced=True)
    steps = Steps(built, functools.partial(_trace, family, key, sizes, first, classes, True))
    trace.closed = True
    try:
        template = Template(trace, steps, key, [size is not None for size in first])
        if not template.accepts(key):
            return False
    except OverflowError:
        return False
    # A final template takes the place of the provisional one, which has the same sizes in its finalizer.
    others = [other for other in family.templates if not (final and _is_provisional_for(other, sizes))]
    family.templates = [template, *others[: MOST_TEMPLATES - 1]]
    return True


def _is_provisional_for(template: Template, sizes: list[Any]) -> bool:
    finalize: Any = template.steps.finalize
    return finalize is not None and finalize.args[2] is sizes
