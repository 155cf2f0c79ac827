"""From `einsum`'s subscripts and its operands' shapes to the steps of a contraction."""

import collections
import functools
import string
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.arguments import as_integer
from .._core.layout import Shape

#: A letter's place in LETTERS; or for an axis that an ellipsis covers, its negative place from the last of those.
Label: TypeAlias = int
Labels: TypeAlias = tuple[Label, ...]
Path: TypeAlias = tuple[tuple[int, ...], ...]

LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: Up to so many operands every order is tried, since the greedy one can take many times the work.
MOST_SEARCHED = 5


class Contraction(NamedTuple):
    """A checked `einsum`."""

    #: The label of each axis of each operand, and of the result.
    inputs: tuple[Labels, ...]
    output: Labels
    lengths: dict[Label, int]
    #: Each step takes the operands at these places out of the list, and puts their product at its end.
    path: Path


def sublist_to_subscripts(sublist: Any) -> str:
    """A list of integers and an Ellipsis, as subscripts."""
    if not isinstance(sublist, list | tuple | range | np.ndarray):
        raise TypeError(f"einsum: expected a string, or a list of labels after each operand, got {sublist!r}")
    numbers = [item if item is Ellipsis else as_integer(item, "a label", "einsum") for item in sublist]
    if any(n is not Ellipsis and not 0 <= n < len(LETTERS) for n in numbers):
        raise ValueError(f"einsum: labels must be from 0 to {len(LETTERS) - 1}, got {sublist}")
    return "".join("..." if n is Ellipsis else LETTERS[n] for n in numbers)


def _parse_labels(term: str, covered: int) -> Labels:
    before, dots, after = term.partition("...")
    if not set(before + after) <= set(LETTERS):
        raise ValueError(f"einsum: subscripts are letters and at most one '...', got {term!r}")
    return (*map(LETTERS.index, before), *range(-covered if dots else 0, 0), *map(LETTERS.index, after))


def _format_label(label: Label) -> str:
    return repr(LETTERS[label]) if label >= 0 else "'...'"


def _output_labels(term: str | None, inputs: Sequence[Labels]) -> Labels:
    counts = collections.Counter(label for labels in inputs for label in labels)
    covered = sum(label < 0 for label in counts)
    if term is None:
        return tuple(sorted(label for label, count in counts.items() if label < 0 or count == 1))
    output = _parse_labels(term, covered)
    if covered and "..." not in term:
        raise ValueError(f"einsum: the operands have axes under '...', so the output needs one too, got {term!r}")
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"einsum: each subscript of the output must appear once, and in an operand, got {term!r}")
    return output


def _label_lengths(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[Label, int]:
    lengths: dict[Label, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[Label, int] = {}
        for label, n in zip(labels, shape, strict=True):
            known = lengths.get(label, 1)
            if own.setdefault(label, n) != n or (n != known and 1 not in (n, known)):
                raise ValueError(f"einsum: the axes of {_format_label(label)} differ in length, got shapes {shapes}")
            lengths[label] = n if known == 1 else known
    return lengths


def _choose_path(inputs: Sequence[Labels], output: Labels, shapes: Sequence[Shape], optimize: Any) -> Path:
    count = len(inputs)
    if isinstance(optimize, tuple) and optimize[:1] == ("einsum_path",):
        for step in optimize[1:]:
            if not isinstance(step, tuple) or not step or len(set(step) & set(range(count))) < len(step):
                raise ValueError(f"einsum: the step {step} of the path does not fit {count} operands")
            count -= len(step) - 1
        if count > 1:
            raise ValueError(f"einsum: the path leaves {count} operands; it must combine them all")
        return optimize[1:]
    if optimize in (True, False):
        optimize = "optimal" if count <= MOST_SEARCHED else "greedy"
    way = optimize if isinstance(optimize, tuple) else (optimize, sys.maxsize)
    if len(way) != 2 or way[0] not in ("greedy", "optimal") or not isinstance(way[1], int | float):
        raise ValueError(f"einsum: optimize must be a bool, 'greedy', 'optimal' or a path, got {optimize!r}")
    numbers = {label: i for i, label in enumerate(sorted({label for labels in inputs for label in labels}))}
    if count < 3 or len(numbers) > len(LETTERS):
        return (tuple(range(count)),)
    *terms, result = ("".join(LETTERS[numbers[label]] for label in labels) for labels in (*inputs, output))
    stand_ins = [np.broadcast_to(False, shape) for shape in shapes]
    return tuple(np.einsum_path(f"{','.join(terms)}->{result}", *stand_ins, optimize=way)[0][1:])


@functools.lru_cache(maxsize=1024)
def plan_contraction(subscripts: str, shapes: tuple[Shape, ...], optimize: Any) -> Contraction:
    """Parse and check the subscripts, and choose the order."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} operands, got {len(shapes)}")
    inputs = tuple(
        _parse_labels(term, len(shape) - len(term.replace("...", "")))
        for term, shape in zip(terms, shapes, strict=True)
    )
    for term, labels, shape in zip(terms, inputs, shapes, strict=True):
        if len(labels) != len(shape):
            raise ValueError(f"einsum: the subscripts {term!r} do not fit an operand of shape {shape}")
    output = _output_labels(right if arrow else None, inputs)
    return Contraction(inputs, output, _label_lengths(inputs, shapes), _choose_path(inputs, output, shapes, optimize))
