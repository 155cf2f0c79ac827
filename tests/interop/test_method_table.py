"""The one table that completes Array."""

import ast
import inspect

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._interop.method_table import FUNCTIONS, METHODS, PROPERTIES
from tests.support import assert_equal, put

ARRAY = xp._compiled.source_of("_array.array")
TABLE = {name: getattr(xp, name) for name in FUNCTIONS} | METHODS | PROPERTIES


def names_in_class(path):
    body = [node.body for node in ast.parse(path.read_text()).body if isinstance(node, ast.ClassDef)][-1]
    names = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    names |= {node.target.id for node in body if isinstance(node, ast.AnnAssign)}
    return names | {target.id for node in body if isinstance(node, ast.Assign) for target in node.targets}


def test_the_stub_declares_what_the_table_attaches():
    assert names_in_class(ARRAY.with_name("methods.pyi")) == set(TABLE)
    assert len(TABLE) == len(FUNCTIONS) + len(METHODS) + len(PROPERTIES)


def test_nothing_else_is_attached():
    members = {name: item for name, item in vars(xp.Array).items() if callable(item) or isinstance(item, property)}
    own = {*names_in_class(ARRAY), "__new__"}
    assert {name: item for name, item in members.items() if name not in own} == TABLE


def test_public_functions_keep_their_names():
    public = {item for item in vars(xp).values() if inspect.isfunction(item)}
    assert not public & set(METHODS.values())


@pytest.mark.parametrize(
    "code",
    [
        "v.searchsorted(v=m, side='right', sorter=order)",
        "v.argpartition(kth=1, axis=0, kind='introselect', order=None)[1]",
        "order.choose(m, out=v, mode='clip')",
        "m.diagonal(offset=1, axis1=1, axis2=0)",
        "m.trace(offset=-1, axis1=1, axis2=0, dtype='float32', out=None)",
        "m.dot(v, out=v.copy())",
    ],
)
def test_methods_take_numpys_keywords(code, device):
    data = {"v": np.array([3.0, 1.0, 2.0]), "m": np.arange(9.0).reshape(3, 3), "order": np.array([1, 2, 0])}
    assert_equal(eval(code, {name: put(item) for name, item in data.items()}), eval(code, data))


@pytest.mark.parametrize(("method", "rest"), [("reduce", ()), ("accumulate", ()), ("at", ([0], 1.0))])
def test_another_librarys_ufunc_is_not_taken_for_numpys_of_that_name(method, rest):
    class Vectorized:
        __name__ = "add"

    x = xp.ones(3, device="cpu")
    with pytest.raises(TypeError, match="no such function"):
        x.__array_ufunc__(Vectorized(), method, x, *rest)
