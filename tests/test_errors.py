"""Bad input raises NumPy's exception type from the call, names the function and the value, and harms nothing."""

import re

import numpy as np
import pytest

import baracuda_array as xp

from .support import assert_equal

AxisError = np.exceptions.AxisError
CASES = [
    ("x + xp.ones(4)", ValueError, "add", "(2, 3)", "(4,)"),
    ("xp.add(x, 'a')", TypeError, "add", "str"),
    ("x + 'a'", TypeError, "+", "str"),
    ("x & x", TypeError, "bitwise_and", "float64"),
    ("-(x > 0)", TypeError, "negative", "bool"),
    ("x * 1j < x", TypeError, "less", "complex128"),
    ("xp.clip(x, xp.ones(4))", ValueError, "clip", "(4,)"),
    ("xp.where(x > 0, x, xp.ones(4))", ValueError, "where", "(4,)"),
    ("x += xp.ones((5, 2, 3))", ValueError, "add", "(5, 2, 3)"),
    ("x *= 1j", TypeError, "multiply", "complex128"),
    ("i /= 2", TypeError, "divide", "int8"),
    ("i + 200", OverflowError, "add", "200", "int8"),
    ("i[0] = 200", OverflowError, "assignment", "200"),
    ("i[0] = float('nan')", ValueError, "assignment", "nan"),
    ("i[0] = np.int64(200)", OverflowError, "assignment", "200"),
    ("xp.full(2, xp.asarray(1j), dtype=xp.float64)", TypeError, "imaginary"),
    ("x.__dlpack__(max_version=1)", TypeError, "max_version", "1"),
    ("x[0] = 1j", TypeError, "assignment", "1j"),
    ("x[0] = xp.ones(2)", ValueError, "assignment", "(2,)", "(3,)"),
    ("xp.broadcast_to(x, (4, 2, 3))[...] = 0", ValueError, "assignment", "broadcast"),
    ("x[2, 0]", IndexError, "2", "axis 0"),
    ("x[0, 0, 0]", IndexError, "(2, 3)"),
    ("x[..., ...]", IndexError, "ellipsis"),
    ("x[1.0]", IndexError, "float"),
    ("x[::0]", ValueError, "zero"),
    ("x[0.5:]", TypeError, "0.5"),
    ("x @ x", ValueError, "matmul", "(2, 3)"),
    ("x @ 2", ValueError, "matmul", "()"),
    ("xp.ones((2, 1, 1)) @ xp.ones((3, 1, 1))", ValueError, "matmul", "(3, 1, 1)"),
    ("xp.sum(x, axis=2)", AxisError, "sum", "2"),
    ("xp.sum(x, axis=(0, -2))", ValueError, "sum", "repeated"),
    ("xp.mean(x, axis=1.0)", TypeError, "mean", "1.0"),
    ("xp.argmax(x, axis=(0,))", TypeError, "argmax", "(0,)"),
    ("xp.max(x * 1j)", TypeError, "max", "complex128"),
    ("xp.var(x, correction='1')", TypeError, "var", "'1'"),
    ("xp.reshape(x, (7,))", ValueError, "reshape", "(2, 3)", "(7,)"),
    ("xp.reshape(x, (-1, -1))", ValueError, "reshape"),
    ("xp.reshape(x.T, (6,), copy=False)", ValueError, "reshape", "copy=False"),
    ("xp.squeeze(x, axis=0)", ValueError, "squeeze", "(2, 3)"),
    ("xp.expand_dims(x, axis=3)", AxisError, "expand_dims", "3"),
    ("xp.permute_dims(x, (0,))", ValueError, "permute_dims", "(0,)"),
    ("xp.broadcast_to(x, (3,))", ValueError, "broadcast_to", "(3,)"),
    ("xp.concat([x, x.T])", ValueError, "concat", "(3, 2)"),
    ("xp.concat([])", ValueError, "concat"),
    ("xp.stack([x, x.T])", ValueError, "stack", "(3, 2)"),
    ("xp.roll(x, (1, 2, 3), axis=(0, 1))", ValueError, "roll"),
    ("xp.tril(i)", ValueError, "tril", "(3,)"),
    ("xp.linalg.det(i)", np.linalg.LinAlgError, "det", "at least 2 axes", "(3,)"),
    ("xp.delete(x, [0.5])", IndexError, "delete", "booleans or integers", "float64", "astype"),
    ("xp.lax.cumlogsumexp(i)", TypeError, "cumlogsumexp", "real floats", "int8", "convert_element_type"),
    ("xp.lax.transpose(x, (0,))", TypeError, "transpose", "permutation", "each of 2 axes"),
    ("xp.searchsorted(i, 1, side=0)", TypeError, "searchsorted", "'left', 'right'"),
    ("xp.searchsorted(i, 1, side='up')", ValueError, "searchsorted", "'up'"),
    ("xp.nn.huber_loss(x, x, delta=float('nan'))", ValueError, "huber_loss", "delta must be positive", "nan"),
    ("xp.zeros((2, -1))", ValueError, "zeros", "(2, -1)"),
    ("xp.zeros(2.0)", TypeError, "zeros", "2.0"),
    ("xp.zeros(2, dtype='U3')", TypeError, "zeros", "U3"),
    ("xp.zeros(2, device='tpu')", ValueError, "zeros", "tpu"),
    ("xp.zeros((1,) * 65)", ValueError, "64"),
    ("xp.empty((2**32, 2**32))", ValueError, "too big"),
    ("xp.empty(2**58, dtype=xp.int8)", MemoryError, "288,230,376,151,711,744", "in use"),
    ("xp.full(2, 'a')", TypeError, "full", "str"),
    ("xp.arange(0, 5, 0)", ZeroDivisionError, "arange"),
    ("xp.arange(0, float('inf'))", ValueError, "arange", "inf"),
    ("xp.arange(300, dtype=xp.int8)", OverflowError, "arange", "int8"),
    ("xp.linspace(0, 1, -1)", ValueError, "linspace", "-1"),
    ("xp.meshgrid(i, indexing='yx')", ValueError, "meshgrid", "yx"),
    ("xp.asarray([[1], [2, 3]])", ValueError, "asarray"),
    ("xp.asarray(['a'])", TypeError, "asarray"),
    ("xp.asarray([300], dtype=xp.int8)", OverflowError, "asarray", "300"),
    ("xp.astype(x * 1j, xp.float64)", TypeError, "astype", "complex128"),
    ("xp.finfo(xp.int8)", ValueError, "finfo", "int8"),
    ("xp.isdtype(xp.int8, 'whole')", ValueError, "isdtype", "whole"),
    ("float(x)", TypeError, "float", "(2, 3)"),
    ("bool(x)", ValueError, "(2, 3)"),
    ("[0, 1][x[0, 0]]", TypeError, "float64"),
    ("len(x[0, 0])", TypeError, "0-d"),
    ("xp.evaluate([x])", TypeError, "evaluate", "list"),
    ("x.__array_namespace__(api_version='1999.12')", ValueError, "1999.12"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_bad_input(case, device):
    statement, error, *words = case
    names = {"xp": xp, "np": np, "x": xp.ones((2, 3)) + 1, "i": xp.ones(3, dtype=xp.int8)}
    with pytest.raises(error, match=".*".join(map(re.escape, words))):
        exec(statement, names)
    assert_equal(names["x"], np.full((2, 3), 2.0))
    assert_equal(names["i"], np.ones(3, np.int8))
