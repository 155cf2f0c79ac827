"""The casting rules, beside NumPy's."""

import itertools

import numpy as np
import pytest

from baracuda_array._core import dtypes
from baracuda_array._core.casting import check_keeps_imaginary, is_castable


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_the_rules_are_numpys(casting):
    for source, target in itertools.product(set(dtypes.ALL) - {dtypes.bfloat16}, repeat=2):
        assert is_castable(source, target, casting, "f") == np.can_cast(source, target, casting), (source, target)


def test_bfloat16_is_of_the_kind_of_the_floats():
    for other in dtypes.ALL:
        assert is_castable(dtypes.bfloat16, other, "same_kind", "f") == (dtypes.kind(other) in "fc")
        assert is_castable(other, dtypes.bfloat16, "same_kind", "f") == (dtypes.kind(other) != "c")


def test_no_imaginary_part_is_dropped():
    check_keeps_imaginary(dtypes.complex128, dtypes.complex64, "f")
    check_keeps_imaginary(dtypes.complex128, dtypes.bool_, "f")
    for target, allow_bool in ((dtypes.bfloat16, True), (dtypes.int8, True), (dtypes.bool_, False)):
        with pytest.raises(TypeError, match=f"f: converting complex64 to {target} would drop the imaginary part"):
            check_keeps_imaginary(dtypes.complex64, target, "f", allow_bool=allow_bool)
