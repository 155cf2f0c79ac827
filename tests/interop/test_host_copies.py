"""What NumPy and the libraries on it get from a GPU array: right values, and no write that is lost in silence."""

import numpy as np
import pytest
import sklearn
from numpy.lib.stride_tricks import as_strided
from scipy import fftpack, linalg
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.preprocessing import scale

import baracuda_array as xp

TABLE = np.random.default_rng(0).random((24, 3))
LABELS, GROUPS = np.arange(24) % 2, np.arange(24) // 3


def folds(splitter, put):
    return np.concatenate([np.asarray(test) for _, test in splitter.split(put(TABLE), put(LABELS), put(GROUPS))])


CALLS = {
    "toeplitz": lambda put: linalg.toeplitz(put(TABLE[0]), put(TABLE[1])),
    "hankel": lambda put: linalg.hankel(put(TABLE[0]), put(TABLE[1])),
    "circulant": lambda put: linalg.circulant(put(TABLE[0])),
    "fftpack": lambda put: fftpack.fft(put(TABLE)),
    "KMeans": lambda put: KMeans(2, n_init=1, random_state=0).fit(put(TABLE)).cluster_centers_,
    "scale": lambda put: scale(put(TABLE)),
    "chi2_kernel": lambda put: chi2_kernel(put(TABLE), put(TABLE[:2])),
    "GroupKFold": lambda put: folds(GroupKFold(3), put),
    "shuffled GroupKFold": lambda put: folds(GroupKFold(3, shuffle=True, random_state=0), put),
    "StratifiedGroupKFold": lambda put: folds(StratifiedGroupKFold(2), put),
}


@pytest.mark.parametrize("dispatch", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_libraries_that_run_on_the_host(device, name, dispatch):
    if dispatch and name == "KMeans":
        pytest.skip("under dispatch it takes NumPy's arrays alone")
    given = []
    with sklearn.config_context(array_api_dispatch=dispatch):
        got = CALLS[name](lambda host: given.append((xp.array(host), host)) or given[-1][0])
    np.testing.assert_allclose(xp.asnumpy(got), CALLS[name](np.array), rtol=1e-12, atol=1e-12)
    assert all(x.tolist() == host.tolist() for x, host in given)


@pytest.mark.parametrize("key", [np.s_[2:, 1], np.s_[5::-2, 2], np.s_[3, ::2]])
def test_as_strided_reaches_the_memory_round_a_view(device, key):
    def windows(x):
        return as_strided(x[key], (2, 2), (x[key].strides[0], -x.itemsize))

    np.testing.assert_array_equal(windows(xp.array(TABLE)), windows(TABLE))


def test_only_a_copy_or_a_cast_can_be_written(gpu):
    x = xp.array(TABLE)
    for own in (
        np.array(x),
        np.array(x, float),
        np.asarray(x, np.float32),
        np.asarray(x.T, order="C"),
        np.asarray(x[0, 0]),
    ):
        own[...] = 0
    for view in (np.asarray(x), np.asarray(x, float), np.asarray(x[0, 0, ...]), as_strided(x[1:])):
        assert np.may_share_memory(view, x) and xp.may_share_memory(x, view.T) and not np.shares_memory(view, x)
        assert not np.may_share_memory(view, x + 1) and not np.may_share_memory(view.copy(), x)
        with pytest.raises(ValueError, match="read-only"):
            view[...] = 0
    for dispatch in (False, True):
        with sklearn.config_context(array_api_dispatch=dispatch), pytest.raises(ValueError, match="read-only"):
            scale(x, copy=False)
    assert x.tolist() == TABLE.tolist()
