"""The notation of the table.

A line is Python in which `ns` is either library, and semicolons divide statements. `operands` has the names of the
operands, with their lengths `n` and `m`. `dtype` is any dtype; `out(m, n)` makes zeros of that dtype, and
`wider(a, m, n)` of its promotion with `a`. Hypothesis chooses among `{one|another}`. A line that starts with
`sum prod:` stands for one line with each name in place of `F`. One that starts with `*` also runs on the emulated GPU.
"""

import re
from typing import NamedTuple

from tests.parity.operands import ANY


class Case(NamedTuple):
    code: str
    emulated: bool
    #: The kinds of the operands' dtypes.
    kinds: str = "biufc"
    values: tuple[str, ...] = ANY
    #: The least `n` and `m`.
    shortest: int = 0
    ulps: int = 4
    #: For sums, in which terms can cancel: errors count against the largest operand to this power.
    degree: int | None = None
    #: "too" accepts what NumPy gives in long double, for a formula of NumPy's that can overflow. "only" demands that.
    long_double: str | None = None
    same_dtype: bool = True
    #: The message of an error that we raise on purpose and NumPy does not.
    refuses: str = ""
    #: The first release of NumPy that can be the reference.
    since: str = "2.4.0"


def cases(text, **settings):
    found = []
    for line in text.strip().splitlines():
        star, names, code = re.fullmatch(r"\s*(\*?)\s*(?:([\w ]+): )?(.*)", line).groups()
        for number, name in enumerate((names or "F").split()):
            found.append(Case(re.sub(r"(?<![\w'])F\b", name, code), bool(star) and not number, **settings))
    return found
