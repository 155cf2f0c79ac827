"""The names that a function's code uses, and whose code it is."""

import dis
import functools
import itertools
import sys
import sysconfig
import types
from typing import NamedTuple

_OURS = __name__.partition(".")[0]
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))


class Names(NamedTuple):
    """Those of some code and of the functions inside it. A variable that it only counts up is in none."""

    #: The global and free variables, and the attributes, that it reads or assigns.
    variables: frozenset[str]
    attributes: frozenset[str]
    #: The variables and attributes that it only appends to.
    logs: frozenset[str]


def is_library(module: object) -> bool:
    """Whether the module of this name keeps no state of the user's."""
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in (_OURS, "numpy")


def is_installed(file: object) -> bool:
    """Whether this file belongs to an installed package."""
    return str(file).startswith(_INSTALLED)


def _is_tally(statement: list[dis.Instruction]) -> bool:
    """Whether a statement is like `calls += 1`, with nothing but constants on its right."""
    for before, instruction in itertools.pairwise(statement):
        if instruction.opname == "BINARY_OP" and instruction.argrepr == "+=":
            calls = any(other.opname.startswith("CALL") for other in statement)
            return not calls and before.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(before.argval) is int
    return False


def _lines(code: types.CodeType) -> list[list[dis.Instruction]]:
    groups = itertools.groupby(dis.get_instructions(code), lambda each: each.positions and each.positions.lineno)
    return [list(group) for _, group in groups]


@functools.lru_cache(maxsize=4096)
def names_of(code: types.CodeType) -> Names:
    """See Names."""
    variables, attributes, logs = set[str](), set[str](), set[str]()
    for line in _lines(code):
        for instruction, following in zip(line, [*line[1:], line[-1]], strict=True):
            kind, name = instruction.opname.rpartition("_")[2], instruction.argval
            if kind not in ("GLOBAL", "NAME", "DEREF", "ATTR", "METHOD") or instruction.opname == "IMPORT_NAME":
                continue
            if _is_tally(line) or (following.argval == "append" and following is not instruction):
                logs.add(name)
            else:
                (attributes if kind in ("ATTR", "METHOD") else variables).add(name)
    inner = [names_of(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    own = Names(frozenset(variables), frozenset(attributes), frozenset(logs))
    return Names(*[frozenset[str]().union(*parts) for parts in zip(own, *inner, strict=True)])
