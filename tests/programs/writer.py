"""Programs: statements drawn one at a time, and run in NumPy to learn what the next can do."""

import contextlib
import dataclasses
import functools
import re
import textwrap
from random import Random
from typing import NamedTuple

import numpy as np

import baracuda_array as xp

from ..support import DTYPES, INTEGERS, LARGE, widen
from . import idioms, rules, running, table
from .operands import Source, Term
from .rules import Unfit, kind, require

SMALL = [(24,), (4, 6), (8, 8), (2, 3, 4), (3, 20), (20, 3), (4, 1, 6), (7, 9), (37,), (2, 2, 4, 5), (5, 5, 5)]
MEDIUM = [(33, 36), (6, 5, 16), (3, 400), (400, 3), (1031,), (2, 4, 8, 12)]
HUGE = [(LARGE + 1,), (264, 272), (9, 8000), (8000, 9), (17, 64, 66), (300_000,), (520, 544)]
DEGENERATE = [(), (0,), (1,), (3, 0), (1, 1), (0, 2, 4)]
INTERPRETED = [xp.bool, *INTEGERS, *[xp.int64, xp.float32, xp.float32, xp.float64, xp.float64] * 2]


@dataclasses.dataclass(frozen=True)
class Style:
    """What the programs of one kind are drawn from."""

    dtypes: list
    shapes: list
    #: The most elements of a result, and the fewest and the most statements.
    most: int
    steps: tuple[int, int]
    #: Whether it keeps to the ops that are marked so in the table. If not, every group runs a kernel of its own.
    common: bool = False
    differentiated: bool = False
    #: The method of Tools, `mapped` or `jitted`, under which it runs. No element can then be read on the host or decide
    #: a shape.
    under: str | None = None
    #: The functions of `idioms` that write about half of its steps.
    idioms: tuple = ()

    def allows(self, op):
        if self.under and re.search(table.REFUSED[self.under], op.template):
            return False
        # In less than double precision a value can land on the other side of a kink.
        slopes = (table.SMOOTH, table.KINKED) if self.dtypes == [xp.float64] else (table.SMOOTH,)
        return (op.common or not self.common) and (op.slope in slopes or not self.differentiated)

    def among(self, ops):
        return [op for op in ops if self.allows(op)]

    @functools.cached_property
    def views(self):
        return self.among(table.VIEWS)

    @functools.cached_property
    def _families(self):
        return list(
            zip(*((ops, weight) for all_, weight in table.EXPRESSIONS if (ops := self.among(all_))), strict=True)
        )

    def op(self, random):
        return random.choice(random.choices(*self._families)[0])


STYLES = {
    "common": Style(INTERPRETED, SMALL, 500, (8, 20), common=True),
    "common-gradient": Style([xp.float64], SMALL, 250, (5, 12), common=True, differentiated=True),
    "whole": Style([*DTYPES, xp.float32, xp.float64], SMALL + MEDIUM, 6000, (8, 20)),
    "whole-gradient": Style([xp.float64], SMALL, 500, (5, 12), differentiated=True),
    "single-gradient": Style([xp.float32], SMALL, 500, (5, 12), differentiated=True),
    "common-vmap": Style(INTERPRETED, SMALL, 500, (8, 20), common=True, under="mapped"),
    "whole-vmap": Style([*DTYPES, xp.float32, xp.float64], SMALL + MEDIUM, 6000, (8, 20), under="mapped"),
    "common-jit": Style(INTERPRETED, SMALL, 500, (8, 20), common=True, under="jitted"),
    "whole-jit": Style([*DTYPES, xp.float32, xp.float64], SMALL + MEDIUM, 6000, (8, 20), under="jitted"),
    "large": Style([*DTYPES, xp.float32, xp.float64], HUGE, 700_000, (6, 10)),
    "slices": Style(INTERPRETED, SMALL, 500, (2, 5), common=True, idioms=(idioms.slice_loop,)),
    "tiny-writes": Style(INTERPRETED, SMALL, 500, (2, 5), common=True, idioms=(idioms.tiny_writes,)),
    "updates": Style(INTERPRETED, SMALL, 500, (2, 5), common=True, idioms=(idioms.updates,)),
    "masks": Style(INTERPRETED, SMALL + MEDIUM, 6000, (3, 8), common=True, idioms=(idioms.masks,)),
    "gathers": Style(INTERPRETED, SMALL + MEDIUM, 6000, (3, 8), common=True, idioms=(idioms.gathers,)),
}
IDIOMATIC = [name for name, style in STYLES.items() if style.idioms]
#: The style of each seed in the long mode. One that is not `common` costs as much as dozens of those that are.
MIX = ["common"] * 348 + ["common-gradient"] * 45 + ["whole"] * 4 + ["whole-gradient", "single-gradient", "large"]
MIX += [*IDIOMATIC, "common-vmap"] * 50 + ["whole-vmap", "whole-jit"] + ["common-jit"] * 4
Random(0).shuffle(MIX)


class Program(NamedTuple):
    #: The body of a function of the namespace `xp` and of `t`, a `running.Tools`.
    statements: list[str]
    #: The keywords of `running.compare`.
    options: dict
    #: Not counting those that make the first arrays and check the last.
    steps: int


class Writer(Source):
    """Each step gives a statement or a run of them, or raises Unfit and changes nothing."""

    def __init__(self, random, style):
        super().__init__(random, style, running.oracle_scope())
        self.count = self.taken = 0
        #: The named Terms that are not exact. Nothing writes to them, and only `continue_rough` reads them.
        self.rough = {}
        self.streams = random.random() < 0.6 and style.under != "jitted"
        self.shapes = random.choices(style.shapes, k=2)
        self.writes, self.loops = style.among(table.WRITES), style.among(table.LOOPS)

    def name(self, x):
        self.count += 1
        name = f"v{self.count}"
        self.scope[name] = value = np.array(x.value) if x.loose else np.asarray(x.value)
        (self.rough if x.error else self.arrays)[name] = Term(name, value, x.error, laid=x.laid and not x.loose)
        return name

    def assign(self, x):
        # NumPy gives scalars where we give 0-d arrays.
        wrapper = "xp.copy" if x.loose else "xp.asarray" if np.isscalar(x.value) else None
        return f"{self.name(x)} = {f'{wrapper}({x.text})' if wrapper else x.text}"

    def create(self):
        shapes = DEGENERATE if self.arrays and self.random.random() < 0.15 else self.shapes
        return self.assign(self.fresh(self.random.choice(shapes), self.dtype(table.ANY)))

    def define(self):
        op = self.style.op(self.random)
        for _ in range(3):
            with contextlib.suppress(Unfit):
                return self.assign(self.apply(op, self.operand(op.kinds, 2), 1))
        raise Unfit

    def write(self):
        op = self.random.choice(self.writes)
        return self.written(op, self.view(op.kinds))

    def update(self):
        """An in-place operator on a name, which unlike one on a subscript is followed by no assignment."""
        x = self.named("iuhf")
        require(x.text in self.arrays)
        return self.written(table.Op(f"{{x}} {self.random.choice('+-*')}= {{y}}", rules.exact, "iuhf"), x)

    def written(self, op, x):
        require(not x.loose and isinstance(x.value, np.ndarray) and x.value.flags.writeable)
        text, code, values = self.filled(op, x, 1)
        self.evaluate(code, "exec", **values | {"x": (trial := x.value.copy())})
        operands = list(values.values())
        require(self.judge(op, trial, operands[op.rule is rules.product and "out=" in code :]) is None)
        self.evaluate(text, "exec")
        return text

    def loop(self):
        op = self.random.choice(self.loops)
        return self.looped(op, self.view(op.kinds))

    def looped(self, op, x):
        """Some loops are long enough to be cut, and some keep more values waiting than the registry takes."""
        body, _, values = self.filled(op, x, 0)
        require(x.value.ndim and all(getattr(y, "dtype", x.value.dtype) == x.value.dtype for y in values.values()))
        require(x.value.dtype != xp.bfloat16)
        short = self.style.differentiated or x.value.size > 10_000 or (self.style.common and self.random.random() < 0.9)
        turns = self.random.choice([2, 3, 4] if short else [3, 20, 70, 150])
        text = f"state, other = xp.copy({x.text}), xp.copy({x.text})\nfor i in range({turns}):\n    {body}\n"
        if not short and self.random.random() < 0.2:
            text += "state = sum([state + i % 7 for i in range(270)][::30])\n"
        results = []
        self.evaluate(
            f"def run():\n{textwrap.indent(text, ' ')} return state\nkeep(run())", "exec", keep=results.append
        )
        self.judge(op, results[0], [])
        return f"{text}{self.name(Term('', results[0]))} = state\ndel state, other"

    def continue_rough(self):
        """Ops that cannot magnify an error by more than a known factor, and a rounding that is rid of it."""
        require(self.rough)
        x = self.random.choice(list(self.rough.values()))
        require(x.value.size and kind(x.value) in "hf")
        y = self.fitting(x.value.shape, table.FLOAT, x.value.dtype, 1, broadcast=True)
        rules.finite(y.value)
        template, gain, terms = self.random.choice(
            [
                ("({} - {})", 1, 1),
                ("({} * {})", rules.largest(y.value), 1),
                ("xp.maximum({}, {}).T", 1, 1),
                ("xp.sum({}, axis=-1)", 1, x.value.shape[-1] if x.value.ndim else None),
                ("xp.round({})", 1, 1),
            ]
        )
        require(terms)
        value = self.evaluate(template.format("x", "y"), x=x.value, y=y.value)
        error = rules.inherited(x, value, gain, terms)
        if "round" in template:
            require((np.abs(widen(x.value) - widen(value)) < 0.5 - error.absolute).all())
            error = None
        return self.assign(Term(template.format(x.text, y.text), value, error))

    def duplicate(self):
        """Copies, and arrays that share memory by way of another library."""
        x = self.view(table.ANY)
        require(isinstance(x.value, np.ndarray))
        if self.style.differentiated:
            y = self.fitting(x.value.shape, table.ANY, None, 0)
            text = self.random.choice(["t.custom_product({}, {})", "t.inner_gradient({}, {})"]).format(x.text, y.text)
            self.judge(None, value := self.evaluate(text), [])
            return self.assign(Term(text, value))
        if self.style.under:
            return self.assign(Term(f"t.deep_copy({x.text})", x.value.copy()))
        if self.random.random() < 0.5:
            # Between two imports of the same memory it is the user who must order the streams.
            template = "t.exported({})" if self.streams else "t.shared({})"
            return self.assign(x._replace(text=template.format(x.text), laid=False))
        template = self.random.choice(["t.pickled({})", "t.deep_copy({})", "t.by_way_of_the_host({})"])
        return self.assign(Term(template.format(x.text), x.value.copy()))

    def read(self):
        x = self.operand(table.ANY, 1)
        options = ["xp.evaluate({})", "xp.evaluate({}, " + self.named(table.ANY).text + ")"]
        if not (self.style.differentiated or self.style.under):
            plain = kind(x.value) in "biu" or (kind(x.value) == "f" and x.value.all())
            options += ["t.check({})", "t.check_text({})" if plain else "repr({})"]
            if x.value.size:
                options += [f"t.check_item({{}}[{tuple(self.random.randrange(n) for n in x.value.shape)}])"]
                options += ["t.check(xp.reshape({}, (-1,))[:2])"]
        return self.random.choice(options).format(x.text)

    def drop(self):
        require(len(self.arrays) > 2)
        name = self.random.choice(list(self.arrays)[2 * self.style.differentiated :])
        del self.arrays[name], self.scope[name]
        return self.random.choice([f"del {name}"] * 2 + [f"t.litter({name})\ndel {name}"])

    def housekeep(self):
        return self.random.choice(["t.collect()"] * 4 + ["xp.synchronize()", "xp.free_cached_memory()"])

    def step(self):
        steps = {self.define: 40, self.write: 24, self.update: 4, self.read: 7, self.drop: 9, self.duplicate: 4}
        steps |= {self.create: 2, self.loop: 2, self.continue_rough: 6, self.housekeep: 1.5}
        steps |= {functools.partial(idiom, self): 150 for idiom in self.style.idioms}
        while True:
            with contextlib.suppress(Unfit):
                return self.random.choices(list(steps), steps.values())[0]()

    def steps(self):
        """Runs of statements, some of them inside a block."""
        blocks = ["xp.plans.prefer(fuse=False)", "xp.plans.prefer(deterministic=True)"]
        blocks += ["s1", "s1", "s2", "s2", "xp.Stream()"] * self.streams
        statements, length = [], self.random.randint(*self.style.steps)
        chance = self.random.choice([0.15, 0.4] if self.streams else [0, 0.1])
        while self.taken < length:
            inside = self.random.random() < chance
            run = [self.step() for _ in range(self.random.randint(1, 3) if inside else 1)]
            self.taken += len(run)
            statements += [f"with {self.random.choice(blocks)}:\n" + running.indented(run)] if inside else run
        return statements

    def checks(self):
        """Every array is compared, in any order. Launching them first lets one wait for the device serve all."""
        arrays = [*self.arrays.values(), *self.rough.values()]
        self.random.shuffle(arrays)
        names = [x.text for x in arrays]
        together, apart = [f"xp.evaluate({', '.join(names)})"], [f"xp.evaluate({name})" for name in names]
        errors = [f", {x.error.relative!r}, {x.error.absolute!r}" if x.error else "" for x in arrays]
        return self.random.choice([together, together, apart, apart, []]) + [
            f"t.check({name}{error})" for name, error in zip(names, errors, strict=True)
        ]

    def program(self):
        statements = ["s1, s2 = xp.Stream(), xp.Stream()", *(self.create() for _ in range(self.random.randint(2, 3)))]
        if not (self.style.differentiated or self.style.under):
            return [*statements, *self.steps(), *self.checks()]
        inputs, given = ", ".join(x.split(" = ")[1] for x in statements[1:]), dict(self.arrays)
        steps, names = self.steps(), ", ".join([*self.arrays, *self.rough])
        definition = f"def f({', '.join(given)}):\n" + running.indented([*steps, f"return [{names}]"])
        if self.style.differentiated:
            return [statements[0], definition, f"t.check_gradients(f, {inputs})"]
        axes = (0, *self.random.choices([0, 0, None], k=len(given) - 1))
        self.arrays |= {f"{name}_after": x._replace(text=f"{name}_after") for name, x in given.items()}
        call = f"{', '.join(f'{name}_after' for name in given)}, {names} = t.{self.style.under}(f, {axes}, {inputs})"
        return [statements[0], definition, call, *self.checks()]


def write(seed, style):
    """The program of this seed, which is the same on every device."""
    random = Random(seed)
    options = {} if style.common else {"compiled": True, "low_thresholds": style.shapes != HUGE and seed % 3 > 0}
    options |= {"low_thresholds": True} if idioms.updates in style.idioms else {}
    while True:
        with running.quietly(), contextlib.suppress(Unfit):
            writer = Writer(random, style)
            statements = writer.program()
            if style.differentiated:
                running.expected(running.function_of(statements))  # Its differences may straddle a kink.
            return Program(statements, options, writer.taken)
