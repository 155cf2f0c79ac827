"""The convolutions of `lax`, against JAX."""

import itertools

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from tests.against_jax import JAX, compare, not_emulated, on_cpu, strided
from tests.support import DTYPES, assert_equal, noise, put

LAST = ("NHWC", "HWIO", "NHWC")
#: The shapes of lhs and rhs, and the other arguments.
CALLS = [
    ((2, 3, 7, 6), (4, 3, 3, 2), ((2, 1), "SAME")),
    ((2, 7, 6, 4), (4, 2, 2, 6), ((2, 3), "SAME_LOWER", None, (1, 2), LAST, 2)),
    ((6, 2, 7, 3), (3, 2, 3, 4), ((1, 2), "VALID", None, None, ("WNHC", "IWHO", "CHWN"))),
    ((2, 3, 9), (4, 3, 2), ((2,), [(-2, 3)])),
    ((2, 3, 9), (4, 3, 2), ((1,), [(1, -4)], None, (2,))),
    ((2, 4, 5, 4), (6, 2, 3, 2), ((1, 1), [(2, 4), (-1, -1)], (2, 3), (1, 2), None, 2)),
    ((2, 3, 5), (4, 3, 2), ((1,), [(3, 0)], (2,))),
    ((2, 3, 5), (4, 3, 3), ((2,), [(1, 1)], (3,))),
    ((6, 5, 4, 2), (2, 2, 2, 6), ((1, 1), [(1, 0), (0, 1)], (1, 2), None, LAST, 1, 3)),
    ((2, 4), (6, 2), ((), "VALID", None, None, None, 2)),
    ((1, 2, 3, 2, 3, 4), (2, 2, 2, 1, 2, 2), ((1, 1, 1, 2), "SAME")),
]


def check_call(x, w, arguments, **options):
    arrays = noise(x, xp.float64), noise(w, xp.float64, 1)
    compare(lambda lax, x, w: lax.conv_general_dilated(x, w, *arguments), *arrays, ulps=256, gradients=True, **options)


@not_emulated
@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call[2]))
def test_general(call, device):
    check_call(*call)


def test_strided_operands(device):
    check_call(*CALLS[5], place=strided)


@on_cpu
def test_dtypes(device):
    arrays = [noise(shape, dtype, seed) for dtype in DTYPES for seed, shape in enumerate([(2, 2, 5), (3, 2, 2)])]

    def function(lax, *arrays):
        return [lax.conv(x, w, (1,), "SAME") for x, w in zip(arrays[::2], arrays[1::2], strict=True)]

    compare(function, *arrays, ulps=8)
    for dtype, preferred in [(xp.int8, xp.int32), (xp.bfloat16, xp.float32), (xp.int16, xp.float32)]:
        x, w = (13 * noise((2, 2, 5), dtype)).astype(dtype), noise((3, 2, 2), dtype, 1)
        compare(lambda lax, x, w, p=preferred: lax.conv(x, w, (1,), "VALID", "highest", p), x, w, ulps=64)


@on_cpu
def test_transposes(device):
    paddings, switches = ["SAME", "VALID", [(1, 2), (0, 3)]], [False, True]

    def function(lax, x, w):
        return [
            lax.conv_transpose(x, w, strides, padding, (1, 2), None, flipped, use_consistent_padding=consistent)
            for strides in [(1, 2), (2, 3), (4, 5)]
            for padding, flipped, consistent in itertools.product(paddings, switches, switches)
        ], lax.conv_with_general_padding(x, w.transpose(2, 0, 1, 3), (1, 2), paddings[2], (2, 1), (1, 2))

    compare(function, noise((1, 3, 4, 2), xp.float64), noise((3, 2, 2, 2), xp.float64, 1), ulps=64)


@on_cpu
def test_empty_results_and_layouts(device):
    assert lax.conv(xp.ones((1, 1, 2)), xp.ones((1, 1, 4)), (1,), "VALID").shape == (1, 1, 0)
    assert_equal(lax.conv_general_dilated(xp.ones((1, 1, 0)), xp.ones((1, 1, 1)), (1,), [(1, 1)]), np.zeros((1, 1, 2)))
    x, w = xp.ones((2, 4, 5, 3)), xp.ones((2, 2, 3, 6))
    assert lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=LAST)._layout.strides == (120, 30, 6, 1)
    assert lax.conv(x.transpose(0, 3, 1, 2), w.T, (1, 1), "SAME")._layout.strides[1] == 1


@on_cpu
def test_dimension_numbers(device):
    for given in (None, LAST, ("WNHC", "IWHO", "CHWN")):
        theirs = JAX.conv_dimension_numbers((1,) * 4, (1,) * 4, given)
        assert lax.conv_dimension_numbers((1,) * 4, (1,) * 4, given) == theirs
        assert lax.conv_dimension_numbers((1,) * 4, (1,) * 4, theirs) == theirs


def test_highest_precision_overrides_tf32(gpu):
    x, w = put(noise((2, 4, 5))), put(noise((4, 4, 3)))
    with xp.plans.prefer(tf32=True, algorithm="im2col"):
        for precision in (None, "highest"):
            preferences = lax.conv(x, w, (1,), "SAME", precision)._storage.value.context.preferences
            assert preferences.tf32 == (precision is None)


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (TypeError, "one dtype", {"rhs": np.ones((2, 4, 3), np.float32)}),
        (TypeError, "equally many axes", {"rhs": np.ones((2, 4))}),
        (TypeError, "dimension_numbers must be", {"dimension_numbers": LAST}),
        (TypeError, "dimension_numbers must be", {"dimension_numbers": ("NCW", "OIH", "NCW")}),
        (ValueError, "window_strides must hold", {"window_strides": (1, 1)}),
        (ValueError, "rhs_dilation must hold", {"rhs_dilation": (0,)}),
        (ValueError, "padding must be", {"padding": "FULL"}),
        (ValueError, "padding must be", {"padding": (1, 1)}),
        (ValueError, "cuts more than there is", {"padding": [(-4, -4)]}),
        (ValueError, "must be numbers", {"lhs_dilation": (2,)}),
        (ValueError, "feature_group_count times", {"feature_group_count": 2}),
        (ValueError, "batch_group_count the batch", {"batch_group_count": 2}),
        (ValueError, "only one of", {"feature_group_count": 2, "batch_group_count": 2}),
        (ValueError, "precision must be", {"precision": "low"}),
    ],
)
def test_bad_arguments(error, message, changes, device):
    good = {"lhs": xp.ones((1, 4, 5)), "rhs": xp.ones((2, 4, 3)), "window_strides": (1,), "padding": "SAME"}
    with pytest.raises(error, match=f"conv_general_dilated: .*{message}"):
        lax.conv_general_dilated(**good | changes)
