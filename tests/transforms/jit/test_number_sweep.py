"""Each call of the parity table, with its numbers as arguments of `jit`, gives what it does without."""

import ast
import re
import warnings
from random import Random

import numpy as np
import pytest

import baracuda_array as xp
from tests.parity import operands
from tests.parity.table import CASES
from tests.programs.running import deferring

from ...support import put
from .replays import assert_same

FORMS = dict.fromkeys("pqrk", "number") | dict.fromkeys("xy", "vector")


class Numbers(ast.NodeTransformer):
    """Replaces each literal number with an item of `numbers`."""

    def __init__(self):
        self.found = []

    def visit_Constant(self, node):
        if type(node.value) not in (int, float):
            return node
        self.found.append(node.value)
        return ast.parse(f"numbers[{len(self.found) - 1}]").body[0].value


def call_of(case, random):
    """A function, what makes its operands, and its numbers."""
    code = re.sub(r"\{([^{}]*)\}", lambda choice: random.choice(choice[1].split("|")), case.code)
    dtype = np.dtype(
        next(code for code in [*random.sample(["f4", "i2", "f8"], 3), "c8", "?"] if np.dtype(code).kind in case.kinds)
    )
    made = {}
    for name in sorted(operands.NAMES.intersection(re.findall(r"(?<![\w.'])\w+", code))):
        kind = np.dtype({"mask": "?", "i": "i8", "j": "i8", "sq": "f8", "pd": "f8"}.get(name, dtype))
        made[name] = operands._operand(name, 4, 3, FORMS.get(name, operands._FORMS[name][0]), kind, "small", "plain", 0)
    *statements, last = code.split("; ")
    finder = Numbers()
    tree = finder.visit(
        ast.parse(f"def f(numbers, n, m, {', '.join(made)}): {'; '.join([*statements, f'return {last}'])}")
    )
    scope = {"ns": xp, "np": np, "inf": np.inf, "nan": np.nan, "dtype": dtype}
    scope |= {
        "out": lambda *shape: xp.zeros(shape, dtype),
        "wider": lambda x, *shape: xp.zeros(shape, xp.result_type(x, dtype)),
    }
    exec(compile(ast.fix_missing_locations(tree), "<case>", "exec"), scope)
    return scope["f"], lambda: [operand.made(put) for operand in made.values()], finder.found


def outcome(f, numbers, arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            result = f(numbers, 4, 3, *arguments), arguments
            xp.synchronize()
            return result
    except Exception as error:
        return error


def check_case(case, seed):
    """The number of replays that were compared."""
    f, make, numbers = call_of(case, Random(seed))
    jitted, compared = xp.jit(f), 0
    for turn in range(2):
        given = [n * (1 + turn / 2) if type(n) is float else n + turn * (seed % 2) for n in numbers]
        pair = [[x + turn if type(x) in (int, float) else x for x in make()] for _ in range(2)]
        got, wanted = outcome(jitted, given, pair[0]), outcome(f, given, pair[1])
        if isinstance(wanted, Exception) or re.search(
            "cannot be captured|must be (None, )?a SeedSeq", str(got) if isinstance(got, Exception) else ""
        ):
            assert isinstance(got, Exception), f"no error, for {wanted!r}"
        elif isinstance(got, Exception):
            raise got
        else:
            assert_same(got, wanted, exact=False)
            compared += turn
    return compared


@pytest.mark.parametrize("part", range(2))
@deferring()
def test_traced_numbers_pass_for_plain_ones(part):
    compared, cases = 0, [case for case in CASES[part::2] if "tempfile" not in case.code]
    for seed, case in enumerate(cases):
        try:
            compared += check_case(case, seed)
        except Exception as error:
            raise AssertionError(case.code) from error
    assert compared > len(cases) / 2
