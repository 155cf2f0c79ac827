"""Nests, and the transforms and loops that take them."""

import collections
import dataclasses
import functools
import weakref
from typing import Any

import numpy as np
import optree
import pytest

import baracuda_array as xp
from baracuda_array._core.trees import matching_leaves, tree_structure
from tests.support import put

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Linear:
    weight: Any
    bias: Any = None
    name: str = dataclasses.field(default="linear", metadata={"static": True})


@dataclasses.dataclass
class Model:
    layers: Any
    step: Any = 0
    mode: Any = "train"


class Shared(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, label, b, a):
        super().__init__(b=b, a=a)
        self.label, self.b, self.a = label, b, a


class Row(list):
    pass


class Ordered(collections.OrderedDict):
    pass


class Defaulted(collections.defaultdict):
    pass


NESTS = {
    "list": lambda a, b: [a, None, (b,)],
    "dict": lambda a, b: {"b": b, "a": a},
    "mixed keys": lambda a, b: {"b": b, 1: a},
    "named tuple": Pair,
    "ordered": lambda a, b: collections.OrderedDict(z=a, y=b),
    "dataclass": lambda a, b: Linear(a, Linear(b, name="inner")),
    "list subclass": lambda a, b: Row([a, b]),
    "shared": lambda a, b: Shared(b=b, a=a),
    "mirrored": lambda a, b: Mirrored("label", b, a),
    "ordered subclass": lambda a, b: Ordered(b=b, a=a),
    "default subclass": lambda a, b: Defaulted(int, b=b, a=a),
}


@pytest.mark.parametrize("make", NESTS.values(), ids=NESTS)
def test_round_trips_keep_classes_and_the_order_of_keys(make):
    leaves, structure = xp.tree.flatten(make(1, 2))
    assert leaves == xp.tree.leaves(make(1, 2)) == [1, 2]
    assert structure == xp.tree.structure(make("a", "b"))
    for made in (xp.tree.unflatten(structure, iter([4, 6])), xp.tree.map(lambda a, b: a + b, make(1, 2), make(3, 4))):
        assert (type(made), repr(made)) == (type(make(4, 6)), repr(make(4, 6)))
        assert getattr(made, "__dict__", None) == getattr(make(4, 6), "__dict__", None)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("make", NESTS.values(), ids=NESTS)
def test_transforms_and_loops_take_every_nest(make):
    def numbers(nest):
        assert xp.tree.structure(nest) == xp.tree.structure(make(0, 0))
        return [x.tolist() for x in xp.tree.leaves(nest)]

    def add(a, b):
        return xp.tree.map(xp.add, a, b)

    nest, rows = make(put(2.0), put(3.0)), make(put([1.0, 2.0]), put([3.0, 4.0]))
    assert numbers(xp.grad(lambda nest: xp.multiply(*xp.tree.leaves(nest)))(nest)) == [3, 2]
    assert numbers(xp.vjp(lambda nest: add(nest, nest), nest)[1](nest)[0]) == [4, 6]
    assert numbers(xp.lax.stop_gradient(nest)) == [2, 3]
    assert numbers(xp.lax.cond(True, add, add, nest, nest)) == [4, 6]
    assert numbers(xp.lax.fori_loop(0, 2, lambda _, c: add(c, c), nest)) == [8, 12]
    assert numbers(xp.lax.while_loop(lambda c: xp.tree.leaves(c)[0] < 5, lambda c: add(c, c), nest)) == [8, 12]
    assert [*map(numbers, xp.lax.scan(lambda c, x: (add(c, x), c), nest, rows))] == [[5, 10], [[2, 3], [3, 6]]]
    assert numbers(xp.lax.associative_scan(add, rows)) == [[1, 3], [3, 7]]
    assert numbers(xp.lax.reduce(rows, make(0.0, 0.0), add, (0,))) == [3, 7]


def test_dataclasses_are_rebuilt_without_their_checks_or_stale_caches():
    @dataclasses.dataclass
    class Checked:
        size: int
        unset: int = dataclasses.field(init=False)

        def __post_init__(self):
            assert self.size > 0
            self.twice = 2 * self.size

        @functools.cached_property
        def square(self):
            return self.size**2

    given = Checked(3)
    assert given.square == 9
    made = xp.tree.map(lambda n: -2 * n, given)
    assert (made.size, made.twice, made.square) == (-6, -12, 36)
    assert xp.tree.leaves([Checked]) == [Checked]
    assert optree.tree_leaves(given)[0] is given


def test_registering_replaces_the_default_once():
    cls = dataclasses.make_dataclass("Scaled", ["value", "unit"])
    assert xp.tree.leaves(cls(1, "m")) == [1, "m"]
    functions = (lambda x: ([x.value], x.unit)), (lambda unit, parts: cls(*parts, unit))
    xp.tree.register(cls, *functions)
    assert xp.tree.map(lambda n: n + 1, cls(1, "m")) == cls(2, "m")
    with pytest.raises(ValueError, match="registered already"):
        xp.tree.register(cls, *functions)


def test_is_leaf_keeps_parts_whole():
    nest = [Linear(1), Pair(2, 3), {"a": None}, (4,)]
    kept = xp.tree.leaves(nest, lambda x: x is None or isinstance(x, Linear | tuple))
    assert kept == [Linear(1), Pair(2, 3), None, (4,)]
    assert xp.tree.leaves(nest) == [1, 2, 3, 4]


def test_a_structure_does_not_keep_leaves_alive():
    for make in NESTS.values():
        x = xp.ones(1, device="cpu")
        nest, reference = make(x, x), weakref.ref(x)
        structure = xp.tree.structure(nest)
        if isinstance(nest, Shared):
            nest.clear()  # It is a cycle.
        del x, nest
        assert (reference(), structure.num_leaves) == (None, 2)


def test_matching_takes_related_containers_and_none():
    model = tree_structure({"b": (0, Linear(0, [0, 0])), "a": Pair(0, 0), "c": None})
    given = collections.OrderedDict(c=None, b=[1, Linear(2, None)], a=[3, 4])
    assert matching_leaves(model, given, "it", "test") == [3, 4, 1, 2, None, None]
    for wrong in (1, [1, 2], {"weight": 1, "bias": 2}, Linear(1, 2, "other"), Linear([1], 2)):
        with pytest.raises(TypeError, match="test: it must be nested as"):
            matching_leaves(Linear(0, 0), wrong, "it", "test")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: xp.tree.map(1, []), TypeError, "map: f"),
        (lambda: xp.tree.map(max, [1, 2], [1]), ValueError, "map: each nest"),
        (lambda: xp.tree.map(max, Linear(1), Linear(1, name="other")), ValueError, "map: each nest"),
        (lambda: xp.tree.leaves([], 1), TypeError, "leaves: is_leaf"),
        (lambda: xp.tree.unflatten([1], [1]), TypeError, "unflatten: structure"),
        (lambda: xp.tree.unflatten(xp.tree.structure([1]), [1, 2]), ValueError, "1 leaves, got 2"),
        (lambda: xp.tree.register(Linear(1), max, max), TypeError, "register: cls"),
        (lambda: xp.tree.register(list, max, max), ValueError, "built-in"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("kind", [int, np.int32, np.asarray, xp.asarray, bool], ids=lambda kind: kind.__name__)
def test_leaves_that_are_not_floating_point_pass_through(kind):
    def loss(model):
        assert (type(model.step), model.mode) == (type(given.step), ("train", xp.tanh, np.float32))
        model.step += 1
        return xp.sum(model.layers.weight**2) * model.step

    given = Model(Linear(put([1.0, 2.0])), kind(1), ("train", xp.tanh, np.float32))
    value, gradient = xp.value_and_grad(loss)(given)
    assert (float(value), gradient.layers.weight.tolist(), int(given.step)) == (10, [4, 8], 1)
    assert (gradient.step, gradient.mode, gradient.layers.name) == (None, (None,) * 3, "linear")


@pytest.mark.usefixtures("device")
def test_results_can_hold_such_leaves_too():
    def double(model):
        return dataclasses.replace(model, layers=2 * model.layers)

    custom = xp.custom_vjp(double)
    custom.defvjp(lambda model: (double(model), None), lambda _, g: (double(g),))
    for function in (double, custom):
        value, pullback = xp.vjp(function, Model(put(1.0), put(3)))
        assert (float(value.layers), int(value.step), value.mode) == (2, 3, "train")
        for cotangent in (value, Model(2.0, None, None)):
            (found,) = pullback(cotangent)
            assert (float(found.layers), found.step, found.mode) == (4, None, None)


@pytest.mark.usefixtures("device")
def test_a_residual_in_a_dataclass_is_kept_from_later_writes():
    scaled, factors = xp.custom_vjp(lambda x, c: x * c), put([2.0, 3.0])
    scaled.defvjp(lambda x, c: (x * c, Linear(c)), lambda kept, g: (g * kept.weight, None))
    pullback = xp.vjp(lambda x: scaled(x, factors), xp.ones(2))[1]
    factors[0] = 7
    assert pullback(xp.ones(2))[0].tolist() == [2, 3]


@pytest.mark.parametrize("argument", [1, "a", Model(None), [np.arange(2), True]], ids=str)
def test_an_argument_needs_a_floating_point_leaf(argument):
    with pytest.raises(TypeError, match="only floating-point arguments"):
        xp.grad(lambda x, _: x, (0, 1))(1.0, argument)
