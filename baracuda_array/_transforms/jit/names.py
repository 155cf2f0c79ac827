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
_CONSTANTS, _KINDS = ("LOAD_CONST", "LOAD_SMALL_INT"), ("GLOBAL", "NAME", "DEREF", "ATTR", "METHOD", "FROM")
_APPENDS = ("LOAD_ATTR", "append"), ("LOAD_METHOD", "append")
#: The methods that make an object. What they assign to it was not there when a call began.
CONSTRUCTORS = ("__init__", "__post_init__")
#: Code that uses one of these can reach any attribute.
REFLECTIONS = frozenset({"vars", "getattr", "setattr", "__dict__", "__getattribute__", "attrgetter", "methodcaller"})


class Names(NamedTuple):
    """Those of some code and of the functions inside it."""

    #: The global and free variables, and the attributes, that it reads or assigns.
    variables: frozenset[str]
    attributes: frozenset[str]
    #: The variables and attributes that it counts up or appends to. Those uses are in neither of the above.
    logs: frozenset[str]
    #: The modules that it imports by their full names.
    modules: frozenset[str]


@functools.lru_cache(maxsize=1024)
@functools.lru_cache(maxsize=4096)
def is_library(module: object) -> bool:
    """Whether the module of this name keeps no state of the user's."""
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in (_OURS, "numpy")


@functools.lru_cache(maxsize=4096)
def is_installed(file: object) -> bool:
    """Whether this file belongs to an installed package."""
    return str(file).startswith(_INSTALLED)


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    at = instruction.positions
    return None if at is None or at.col_offset is None else (at.lineno, at.col_offset)


@functools.lru_cache(maxsize=4096)
def names_of(code: types.CodeType) -> Names:
    """See Names."""
    variables, attributes, logs, modules = set[str](), set[str](), set[str](), set[str]()
    pairs = list(itertools.pairwise(each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"))
    # In a statement like `calls[key] += 1`, only the names of the target start where the statement does.
    tallies = {_start(b) for a, b in pairs if b.argrepr == "+=" and type(a.argval) is int and a.opname in _CONSTANTS}
    for instruction, following in pairs:
        kind, name = instruction.opname.rpartition("_")[2], instruction.argval
        if instruction.opname == "IMPORT_NAME":
            modules.add(name)
        elif kind not in _KINDS or (instruction.opname == "STORE_ATTR" and code.co_name in CONSTRUCTORS):
            continue
        elif (_start(instruction) or ()) in tallies or (following.opname, following.argval) in _APPENDS:
            logs.add(name)
        else:
            (attributes if kind in ("ATTR", "METHOD", "FROM") else variables).add(name)
    if "hasattr" in variables or REFLECTIONS & (variables | attributes):
        attributes |= {constant for constant in code.co_consts if type(constant) is str}
    inner = [names_of(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    own = variables, attributes, logs, modules
    return Names(*[frozenset[str]().union(*parts) for parts in zip(own, *inner, strict=True)])
