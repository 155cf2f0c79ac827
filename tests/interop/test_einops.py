"""einops on our arrays, through its Array API functions."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, noise, put

einops = pytest.importorskip("einops.array_api")

A = noise((2, 4, 6), xp.float64)
CASES = {
    'rearrange(x, "b h (w k) -> (b k) w h", k=2)': A.reshape(2, 4, 3, 2).transpose(0, 3, 2, 1).reshape(4, 3, 4),
    'rearrange([x, x + 1], "n b ... -> b n ...")': np.stack([A, A + 1], 1),
    'reduce(x, "b (h 2) (w 2) -> b h w", "max")': A.reshape(2, 2, 2, 3, 2).max((2, 4)),
    'reduce(x, "b h w -> h 1", "mean")': A.mean((0, 2))[:, None],
    'reduce(x, "... ->", "sum")': A.sum(),
    'repeat(x, "b h w -> b (h 2) w c", c=3)': np.stack([A.repeat(2, 1)] * 3, -1),
    'pack([x, x[:, 0]], "b *")[0]': np.concatenate([A.reshape(2, -1), A[:, 0]], 1),
    'unpack(x, [[2, 2], [-1]], "b h *")[0]': A[..., :4].reshape(2, 4, 2, 2),
}


@pytest.mark.parametrize("call", CASES)
def test_einops(call, device):
    with xp.profile() as profile:
        result = eval(call, {**vars(einops), "x": put(A)})
    assert (result.device, profile.host_copies) == (device, [])
    assert_close(result, CASES[call], ulps=16, scale=8)


def test_gradients_pass_through(device):
    gradient = xp.grad(lambda x: xp.sum(einops.repeat(x, "b h w -> (w 3) b h") ** 2))(put(A))
    assert_close(gradient, 6 * A)
