"""Runs of statements that belong together: loops over slices, tiny writes, functional updates, masks and gathers.

Each is a step of a `writer.Writer`, which a style adds to the ordinary steps.
"""

import contextlib
import math
import re
from string import Template

from . import running
from .operands import Term, spelled
from .rules import Unfit, averaged, exact, normwise, require, summed
from .table import REAL, calls, ops

# fmt: off
#: Bodies over the vectors `u` and `v` of length `n`, the matrix `a` of n by n, and `c` of n by 3 by 4.
#: Each is valid for any `k` below `n`. `S` is `t.summable`.
SLICES = [
    "u[:k] = v[:k] * 2 + 1", "u[k:] -= v[k:]", "u[k + 1 :] += v[: n - k - 1] * u[k]", "u[k : k + 2] *= -1",
    "u[k:] = xp.maximum(u[k:], u[: n - k] + v[k])", "u[k + 1 :] = xp.minimum(u[k + 1 :], u[: -k - 1] - 1)",
    "u[: n - k] -= u[k:]", "u[k:] = t.now(u[: n - k])", "u[:k] = t.now(u[:k][::-1])", "u[:k] += v[k] * u[:k][::-1]",
    "u[:: k + 1] += v[:: k + 1]", "u[k :: k + 2] = k", "u[k::-1] -= v[: k + 1]", "u[k // 2 : k] += u[: k - k // 2]",
    "u[k:] = xp.where(v[k:] > 0, u[: n - k], k)", "u[:k] += xp.arange(k, dtype=u.dtype)",
    "u[:k], v[n - k :] = u[:k] - v[n - k :], u[:k] + 1", "t.check(u[:k] * 2 + 1)", "xp.evaluate(u[k:] - v[: n - k])",
    "kept.append(u[:k] - v[n - k :])\nu[k] += 1", "kept.append(u[k:] * 2)\nkept.append(v[:k] + 1)",
    "u[k] = xp.sum(S(v[:k]))", "u[k] = xp.max(u[k:] - v[k:])", "u[k] = xp.argmin(v[: k + 1])",
    "u[k] = xp.count_nonzero(u[:k] > v[:k])", "u[k:] -= xp.min(u[k:])", "t.check(xp.any(u[k + 1 :] > 7))",
    "t.check(xp.mean(S(v[k:])), 1e-6)", "u[:k] = xp.cumsum(S(v[:k]))", "t.check(xp.sum(S(u[:: k + 1])))",
    "u[k] = S(v[:k]) @ v[:k]", "u[k] = (v[k] - S(v[k + 1 :]) @ S(u[k + 1 :])) % 5",
    "kept.append(S(u[k:]) @ S(v[: n - k]))", "u[k] = xp.dot(S(v[:k]), v[:k][::-1])",
    "u[...] = xp.concat([u[k:], v[:k]])", "kept.append(xp.concat([u[:k], v[k : k + 2], u[:k] + 1]))",
    "u[:k] = xp.roll(u[:k], 1) - v[:k]", "u[k:] += xp.roll(v[k:], k)", "u[...] = xp.roll(u, -k)",
    "kept.append(xp.stack([u[k:], v[: n - k]], axis=1) * 2)", "u[k + 1 :] = xp.diff(u[k:])",
    "a[k] += a[k - 1]", "a[:, k] = a[:, k - 1] - u", "a[k, :k] = t.now(a[:k, k])", "a[k, k:] -= a[k, k - 1] * v[k:]",
    "a[k + 1 :, k:] -= (a[k + 1 :, k] / (abs(a[k, k]) + 9)).astype(a.dtype)[:, None] * a[k, k:]",
    "a[k:, k:] += u[k:, None] * v[k:]", "a[:k, :k] = a[:k, :k].T + 1", "a[:k, k:] -= a[n - k :, : n - k]",
    "a[...] = xp.minimum(a, a[:, k, None] + a[k])", "a[:: k + 1, k::2] *= -1", "a[k:] = xp.roll(a[k:], k, axis=1)",
    "u[k:] += xp.diagonal(a, k)", "u[k:] = xp.diagonal(a, -k) * xp.diagonal(a[::-1], k)", "u[k] = xp.trace(S(a), k)",
    "u[k:] = xp.sum(S(a[:k, k:]), axis=0)", "u[:k] += xp.max(a[:k, k:], axis=1)", "u[k] = xp.sum(S(a[k:, :k]))",
    "a[k:, :k] -= xp.min(a[k:, :k], axis=0, keepdims=True)", "kept.append(xp.argmax(a[:k, k:], axis=1))",
    "u[k:] = S(v[:k]) @ S(a[:k, k:])", "u[:k] = S(a[:k, k:]) @ S(v[k:])", "kept.append(S(a[:k]) @ S(v) - v @ a[:, :k])",
    "a[k:, k] = (a[k:, k] - S(a[k:, :k]) @ S(a[:k, k])) % 7", "a[k, k] = (a[k, k] - S(a[k, :k]) @ a[k, :k]) % 7",
    "a[k] = (S(a[: n - k, 0]) @ S(a[k:])) % 7", "kept.append(xp.concat([a[:k], a[k:, ::-1]])[:, k:] + 1)",
    # Views whose ranges of bytes overlap, and that share no element,
    "c[..., k % 4] += c[..., (k + 1) % 4]", "c[:, k % 3] = c[:, k % 3 - 1] * 2 - c[:, k % 3]",
    "c[k:, :, k % 4] = t.now(c[: n - k, :, k % 4 - 1])", "c[..., k % 2 :: 2] -= c[..., 1 - k % 2 :: 2]",
    "u[k % 2 : n - 1 + k % 2 : 2] += u[1 - k % 2 : n - k % 2 : 2]", "a[k:, :1] -= a[: n - k, 1:2]",
    "kept.append(c[..., k % 4] + 1)\nc[..., k % 4 - 1] = k", "a[k % 2 :: 2, :k] = k - a[1 - k % 2, :k]",
    # and that share some.
    "c[..., k % 4] = xp.roll(c[..., k % 4], (k, 1), axis=(0, 1))", "c[k:, :, k % 4] -= c[: n - k, ::-1, k % 4]",
    "c[:, :, k % 4] += c[:, k % 3, 1:]", "c[..., k % 2 : k % 2 + 2] -= c[..., 1::2]", "a[k] -= a[:, n - 1 - k]",
    "u[: 2 * (k // 3) : 2] += u[: 3 * (k // 3) : 3]", "kept.append(c[:, k % 3] * 2)\nc[..., k % 4] += 1",
    "kept.append(u[k % 3 :: 3] - 1)\nu[k % 2 :: 2] += 1", "c[..., k % 4] = xp.max(c, axis=2) - 1",
]
TINY_WRITES = [
    "u[k] = k", "u[k] += 1", "u[k] = u[k - 1]", "u[k] = u[k - 1] - u[k - 2] + v[k]", "u[k], v[k] = v[k], u[k - 1]",
    "level = level - (v[k] + level * 2)\nu[k] = level", "level = xp.maximum(level, u[k])", "kept.append(u[k])",
    "a[k, 1] += xp.minimum(a[k - 1, 0], xp.minimum(a[k - 1, 1], a[k, 0]))", "a[k, k] = a[k - 1, k] * u[k]",
    "a[0] = t.now(a[1])", "a[:, 0] = t.now(a[:, 1])", "a[-1] = 0", "a[:, -1] = -a[:, -2]", "a[0, :] = t.now(a[:, -1])",
    "a[1:-1, 1:-1] = a[2:, 1:-1] - a[1:-1, :-2]", "a[k] += u", "u[k : k + 2] -= v[k]", "u[1:] = t.now(u[:-1])",
    "c[k, k % 3] = c[k - 1, 0] + v[k]", "c[k, 0, 1] = xp.max(c[k - 1])", "u[k] = xp.sum(S(c[k, :, 2]))",
    "kept.append(u + a[k])", "u[k] = u[k - 1] > v[k]", "if u[k] > v[k]:\n    u[k] = v[k]", "u[k, ...] *= -1",
]
#: `A(x, key, name, values)` is `x.at[key].name(values)`. The old array goes, stays, is read later or is written.
UPDATES = [
    "u = A(u, k, 'set', u[k - 1] + v[k])", "u = A(u, [k, 0, k], 'add', 1)", "u = A(u, slice(k, k + 2), 'max', v[k])",
    "v = A(u, k, 'multiply', -1)", "u = A(A(u, k, 'set', 3), k - 1, 'min', u[k])", "u = A(u, k, 'add', 2) - u",
    "kept.append(u)\nu = A(u, k, 'set', k)", "kept.append(u[k:] + 1)\nu = A(u, -1, 'add', u[k])", "kept = kept[1:]",
    "kept.append(A(u, k, 'set', 7))\nu[k - 1] += 1", "u, v = A(v, k, 'add', u[k]), A(u, k, 'set', v[0])", "u[k] -= 1",
    "v[k] = u[0]", "v = A(u, k, 'set', 0)[::-1]", "a = A(a, k, 'add', u)", "a = A(a, (slice(None), k), 'set', a[k])",
    "a = A(a, ([k, 0], [1, k]), 'min', v[:2])", "u = a[k]\na = A(a, (k, 0), 'add', 1)", "v = A(a[k], 0, 'set', level)",
    "a = xp.lax.dynamic_update_slice(a, u[None, :2], (xp.asarray(k), 1))", "level = level + A(u, k, 'add', 1)[k]",
    "u = xp.lax.fori_loop(0, k, lambda i, w: A(w, i, 'add', v[i]), u)",
    "u = xp.lax.cond(k % 2, lambda w: A(w, k, 'set', w[0]), lambda w: w, u)",
    "u = xp.lax.fori_loop(0, 2, lambda i, w: w.__setitem__(i, v[k]) or w, u)",
]
READS = [
    "t.check(u)", "t.check_item(u[k])", "t.check(v[k:] + 1)", "xp.evaluate(u)", "xp.synchronize()", "t.exported(u)",
    "t.exported(v[k:])", "kept.append(t.by_way_of_the_host(u))", "kept.append(xp.sort(v))", "v = v + 0", "t.collect()",
    "xp.free_cached_memory()", "kept.append(u[[k, 0]])",
]

#: `$k` and `$j` are two keys into `x`, `$s` is an earlier selection, and `$v` is an ordinary array of its shape.
KEYED = [
    *ops(exact, REAL, *["{x}[$k]"] * 4, "({x}[$k] * {like}[$k] + {one}); ({one} - {x}[$k]); ({x}[$k] + $v)",
         "({x}[$k] - {x}[$j]); xp.where({x}[$k] > 1, {same}[$k], $v); xp.maximum($s, {x}[$k]); ($s * $s + {one})",
         "({x}[$k] > {same}[$k]); {x}[$k][{like}[$k] > 0]; ({x}[$k] - xp.max({x}[$k])); ({x}[$k][..., None] * $s)",
         "xp.any({x}[$k] > $s); xp.max({x}[$k] - {like}[$k])"),
]
#: `x` is a selection, so that the rules see how many terms there are.
REDUCTIONS = [
    *ops(exact, REAL, calls("max min any all count_nonzero argmax"), "xp.min({x}, axis=0)"),
    *ops(summed, REAL, "xp.sum({x}); xp.sum({x}, axis=0); {x}.sum()"),
    *ops(averaged, REAL, "xp.mean({x}); xp.mean({x}); {x}.mean(axis=0)"),
    *ops(normwise, "if", "xp.var({x}); xp.var({x}); xp.std({x}, correction=1); ({x} - xp.mean({x}))"),
]
GATHERS = [
    *ops(exact, REAL, "({x}[$k] * $v + {x}[$k + 1] * (1 - $v)); ({x}[$k[::-1]] - {x}[$j]); {x}[$k[$j % len($k)]]",
         "(xp.take({x}, $k, axis=0) + {one}); ({x}[$k, $j % {x}.shape[1]] * 2); ({x}[..., $k % {x}.shape[-1]] - 1)",
         "(({x} + {like})[$k] * 2); ({x}[$k[..., None], [0, -1]] + 1); xp.where($k > 0, {x}[$k - 1], {x}[$j])"),
    *KEYED,
]
MASKED_WRITES = ops(
    exact, REAL, "{x}[$k] = {x}[$k] * 2 + {like}[$k]; {x}[$k] = xp.maximum({x}[$k], {like}[$k]); {x}[$k] += 1",
    "{x}[$k] -= t.now({one}); {x}[$k] *= {like}[$k]; {x}[$k] = $s; {x}[$k] += $s; {x}[$k] = $v; {x}[$k] -= $v",
    "{x}[$k] = {like}[$j]; {x}[$j] = {x}[$k]; {x}[~$k] = 3; {x}[$k & $j] += {like}[$k & $j]; {x}[$k] = {x}[$k][::-1]",
    "{x}[$k] = {x}[::-1][$k]; {x}[$k] -= xp.min({x}[$k]); {x}[$k] = {x}[$k][:1]; {x}[$k][...] = 1")
#: Through an index that repeats, only writes whose result does not depend on their order.
INDEXED_WRITES = ops(exact, REAL, "{x}[$k] += 1; {x}[$k] = {x}[$k] * 2 + {like}[$k]; {x}[...] = {x}[$k % len({x})]")
#: `x` is the key, and `$x` is the array.
MASK_CHANGES = ops(exact, "b", "{x}[...] = ~{x}; {x}[...] = False; {x}[...] &= $j; {x}[{element}] = True",
                   "{x}[t.now({x})] = $x[{x}] > 1; {x}[...] = t.now({x}[::-1])")
INDEX_CHANGES = ops(exact, "i", "{x}[...] //= 2; {x}[...] = 0; {x}[{element}] = -1; {x}[...] = t.now({x}[::-1])")
QUESTIONS = ["t.check_text(len($s))", "t.check_text($s.shape)", "t.check_text(($x[$k].size, $s.ndim))", "t.check($s)",
             "xp.evaluate($s)", "t.check(xp.isnan(xp.mean($x[$k] > 0)))", "t.check(xp.isnan(xp.var($s > 0)))"]
#: Whether these raise depends on how many elements a mask selects.
RISKS = ["xp.max($x[$k])", "xp.argmin($s)", "$x[$k] == $x[$j]", "$s != $x[$k]", "$x[$k][1]", "$x[$k] == $x"]
# fmt: on


# Loops and tiny writes, on arrays of their own


def _lines(text):
    return text.replace("S(", "t.summable(").replace("A(", "t.updated(").splitlines()


def _interruption(writer, lines):
    """`lines` on another stream, or followed by something that needs their results."""
    if writer.streams and writer.random.random() < 0.5:
        return [f"with {writer.random.choice(['s1', 's2'])}:", *running.indented(lines).splitlines()]
    return [*lines, writer.random.choice(READS)]


def _array(writer, shape, dtype):
    """Contiguous, reversed, strided, misaligned or transposed, or a pending copy of the program's other arrays."""
    n, rest = shape[0], shape[1:]
    forms = [(shape, "")] * 4 + [(shape, "[::-1]"), ((2 * n, *rest), "[::2]"), ((n + 1, *rest), "[1:]")]
    drawn, view = writer.random.choice([*forms, (shape[::-1], ".T")])
    if writer.random.random() < 0.15:
        return f"xp.copy({writer.fitting(shape, REAL, dtype, 1).text})"
    return writer.fresh(drawn, dtype).text + view


def _block(writer, n, lines):
    """`lines`, after the making of the arrays that they use, which then join the program's."""
    dtype = writer.random.choice(["int32", "int64", "float32", "float64"])
    shapes = {"u": (n,), "a": (n, n), "c": (n, 3, 4), "v": (n,)}
    used = {"u", "v", *re.findall(r"\b[ac]\b", "\n".join(lines))}
    made = {name: _array(writer, shape, dtype) for name, shape in shapes.items() if name in used}
    if writer.random.random() < 0.25:
        aliases = ["u[::-1]", "u[...]", *["a[1]", "a[:, 2]"] * ("a" in used), *["t.shared(u)"] * (not writer.streams)]
        made["v"] = writer.random.choice(aliases)
    start = [f"{name} = {text}" for name, text in made.items()]
    text = "\n".join([*start, f"n, level, kept = {n}, u[0], []", *lines])
    values, streams = [], dict.fromkeys(["s1", "s2"], contextlib.nullcontext())
    writer.evaluate(f"{text}\nkeep([{', '.join(made)}])", "exec", keep=values.extend, **streams)
    names = [writer.name(Term("", value)) for value in values]
    ending = ["for x in [*kept, level]:\n    t.check(x)", f"{', '.join(names)} = {', '.join(made)}"]
    return "\n".join([text, *ending, f"del {', '.join(made)}, level, kept, x"])


def slice_loop(writer, body=None):
    """One statement or two, at a shape, an offset or a stride that changes at each turn."""
    random = writer.random
    lines = _lines(body or "\n".join(random.choices(SLICES, k=random.choice([1, 1, 2]))))
    turns = random.randint(6, 20)
    n = turns + random.choice([0, 0, 1, 13, 50] + [300, 2100] * (not re.search(r"\ba\b", "\n".join(lines))))
    ks = random.choice([range(turns), range(n - turns, n), range(0, n, n // turns)[:turns], range(turns)])
    if random.random() < 0.25:
        ks = random.sample([0, 1, 2, n - 3, n - 2, n - 1, *random.choices(range(n), k=turns - 6)], turns)
    if random.random() < 0.3:
        seldom = running.indented(_interruption(writer, ["u[k] += 1"]))
        lines += [f"if k % 5 == {random.randrange(5)}:", *seldom.splitlines()]
    return _block(writer, n, [f"for k in {ks[:: random.choice([1, -1])]}:", running.indented(lines)])


def tiny_writes(writer, body=None, bodies=TINY_WRITES):
    """Writes of an element or a row, alone and in recurrences, with reads, exports and streams in between."""
    random, lines = writer.random, []
    n = random.choice([4, 7, 12, 33, 70])
    for _ in range(random.randint(4, 16)):
        run = _lines(body or random.choice(bodies))
        if random.random() < 0.2:
            run = [f"for k in range({random.randint(2, n)}):", *running.indented(run).splitlines()]
        lines += [f"k = {random.randrange(n)}", *(_interruption(writer, run) if random.random() < 0.25 else run)]
    return _block(writer, n, lines)


def updates(writer, body=None):
    """`tiny_writes` that give new arrays, which share the buffers of the old ones where they can."""
    return tiny_writes(writer, body, UPDATES)


# Masks and gathers, on the program's arrays


class Keyed:
    """Statements that select from one array with two keys, while the array, the keys and the selections change."""

    def __init__(self, writer, x):
        self.writer, self.random, self.lines = writer, writer.random, []
        self.x, self.selections = self.named(x), []

    def named(self, x):
        self.lines.append(self.writer.assign(x))
        name = f"v{self.writer.count}"
        return (self.writer.rough if x.error else self.writer.arrays)[name]

    def term(self, text):
        return Term(text, self.writer.evaluate(text))

    def picked(self):
        """A selection, with a name or without."""
        if self.selections and self.random.random() < 0.6:
            return self.random.choice(self.selections)
        return self.term(f"{self.x.text}[{self.keys[0]}]")

    def filled(self, template):
        k, j = self.keys if self.random.random() < 0.8 else self.keys[::-1]
        s = self.picked()
        v = f"t.data({self.random.randrange(1000)}, {s.value.shape}, {spelled(self.x.value.dtype)})"
        return Template(template).substitute(x=self.x.text, k=k, j=j, s=s.text, v=v)

    def op(self, choices):
        op = self.random.choice(choices)
        return op._replace(template=self.filled(op.template))

    def keep(self, result):
        result = self.named(result)
        # Through a mask NumPy assigns an empty value of too high a rank, which does not broadcast.
        plain = self.writer.evaluate(f"{self.x.text}[{self.keys[0]}]")
        if not result.error and (result.value.ndim, result.value.dtype) == (plain.ndim, plain.dtype):
            self.selections.append(result)

    def select(self):
        self.keep(self.writer.apply(self.op(self.expressions), self.x))

    def reduce(self):
        self.keep(self.writer.apply(self.random.choice(REDUCTIONS), self.picked()))

    def use(self):
        """Any op or view of a selection."""
        self.keep(self.writer.apply(self.writer.style.op(self.random), self.picked()))

    def assign(self):
        self.lines.append(self.writer.written(self.op(self.writes), self.x))

    def overwrite(self):
        x = self.random.choice([self.x, self.random.choice(self.selections or [self.x])])
        self.lines.append(self.writer.written(self.random.choice(self.writer.writes), x))

    def change_key(self):
        key = self.writer.arrays.get(self.random.choice(self.keys))
        require(key)
        self.lines.append(self.writer.written(self.op(self.changes), key))

    def ask(self):
        text = self.filled(self.random.choice(self.questions))
        self.writer.evaluate(text)
        self.lines.append(text)

    def run(self):
        actions = {self.select: 7, self.reduce: 4, self.use: 2, self.ask: 2}
        actions |= {self.assign: 5, self.overwrite: 3, self.change_key: 3}
        for action in self.random.choices(list(actions), actions.values(), k=self.random.randint(4, 14)):
            with contextlib.suppress(Unfit):
                action()
        # What has no name need not be stored, and so takes other paths.
        for name in [*self.keys, *(s.text for s in self.selections)]:
            if name in self.writer.arrays and self.random.random() < 0.3:
                del self.writer.arrays[name], self.writer.scope[name]
                self.lines.append(f"del {name}")
        return "\n".join(self.lines)


class Masks(Keyed):
    expressions, writes, changes = KEYED, MASKED_WRITES, MASK_CHANGES
    questions = (*QUESTIONS, *(f"t.check_outcome(lambda: {risk})" for risk in RISKS))

    def __init__(self, writer, x):
        super().__init__(writer, x)
        shape = x.value.shape[: self.random.choice([1, 9, 9, 9])]
        first = self.mask(shape)
        # The mirror image selects as many elements, in other places.
        second = f"{first}[::-1].copy()" if self.random.random() < 0.5 else self.mask(shape)
        self.keys = [first, self.named(self.term(second)).text]

    def mask(self, shape):
        """Of some elements, none, all or one. One that has no name is computed again at each use."""
        places = f"xp.reshape(xp.arange({math.prod(shape)}), {shape})"
        choices = [f"xp.zeros({shape}, dtype=xp.bool)", f"({places} >= 0)", f"({places} == 2)"]
        choices += [f"t.data({self.random.randrange(1000)}, {shape}, xp.bool)"] * 3
        choices += [f"({self.x.text} {test})" for test in ("> 1", "< 0", "!= 2", "> 0") if shape == self.x.value.shape]
        text = self.random.choice(choices)
        return text if self.random.random() < 0.2 else self.named(self.term(text)).text


class Gathers(Keyed):
    expressions, writes, changes, questions = GATHERS, INDEXED_WRITES, INDEX_CHANGES, QUESTIONS

    def __init__(self, writer, x):
        super().__init__(writer, x)
        n = len(x.value)
        shape = self.random.choice([(n,), (n,), (7,), (7,), (1,), (0,), (2, 3), (40,)])
        texts = [f"t.integers({self.random.randrange(1000)}, {shape}, {-n}, {n - 1})" for _ in range(2)]
        self.keys = [self.named(self.term(text + self.random.choice(["", "", " // 2"]))).text for text in texts]


def _subject(writer):
    x = writer.view(REAL)
    require(x.value.ndim and x.value.size and not x.loose)
    return x


def masks(writer):
    return Masks(writer, _subject(writer)).run()


def gathers(writer):
    return Gathers(writer, _subject(writer)).run()
