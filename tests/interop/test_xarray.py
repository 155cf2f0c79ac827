"""xarray over our arrays gives what it gives over NumPy's, and leaves the data on the device."""

import pickle

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, noise

xr = pytest.importorskip("xarray")

A, WEIGHTS = noise((12, 4), xp.float64), abs(noise(12, xp.float64, 1))
HOLED = np.where(noise((12, 4), seed=2) > 1, np.nan, A)
COORDINATES = {
    "t": np.arange("2020-01-01", "2020-04-30", 10, "M8[D]").astype("M8[ns]"),
    "x": [10, 20, 30, 40],
    "g": ("t", [0, 1, 2, 0, 1, 2, 0, 0, 1, 1, 2, 2]),
}


def run(call, array):
    a, n, i, f = (
        xr.DataArray(array(data), COORDINATES, ("t", "x"))
        for data in (A, HOLED, noise((12, 4), xp.int64), HOLED.astype(np.float32))
    )
    w, host = (xr.DataArray(data, {"t": COORDINATES["t"]}, "t") for data in (array(WEIGHTS), WEIGHTS))
    names = {"a": a, "n": n, "i": i, "f": f, "w": w, "host": host, "ds": xr.Dataset({"a": a, "n": n, "w": w})}
    results = eval(f"({call})", {"xr": xr, "np": np, "pickle": pickle, **names})
    results = results if isinstance(results, tuple) else (results,)
    return [one for result in results for one in (result.values() if isinstance(result, xr.Dataset) else [result])]


def check(call, device):
    """Compare with NumPy, and give the copies to the host."""
    with xp.profile() as profile:
        results = run(call, xp.array)
        xp.evaluate(*(result.data for result in results))
    for result, wanted in zip(results, run(call, np.array), strict=True):
        assert (result.data.device, result.dims) == (device, wanted.dims)
        assert result.coords.equals(wanted.coords)
        assert_close(result.data, wanted.data, ulps=64, scale=4, dtype=wanted.dtype)
    return profile.host_copies


ON_THE_DEVICE = """
    a * 2 + n, a - w, host * a, np.exp(a), (a > 0) & (n < 1), i // 2, a.round(1), a.copy().__iadd__(w)
    a + a[3:9], *xr.align(a[:5], n[3:], join="outer"), w.broadcast_like(a), i.reindex(x=[20, 25])
    a.sum(), n.sum("t"), n.sum("t", skipna=False), n.sum("t", min_count=11), n.prod("x"), n.count("t"), i.sum()
    n.mean("t"), n.std("t", ddof=1), n.var(), n.min("x"), n.max(), f.mean("t"), i.mean("t"), (a > 0).any("t")
    n.median("t"), n.quantile([0.1, 0.5], "t"), i.argmax("t"), n.cumsum("t"), n.cumprod("t")
    a.where(a > 0), i.where(i > 3), f.where(f > 0, 2.5), xr.where(a > 0, 1, 2.5), a.where(a.x > 15), host.where(w > 1)
    n.fillna(0), n.combine_first(a), n.isnull(), a.clip(-1, w), i.isin([1, 2])
    n.groupby("g").mean(), n.groupby("g").max(), n.groupby("g").count(), ds.groupby("g").sum()
    n.groupby("g") - n.groupby("g").mean(), a.groupby("t.month").map(lambda part: part / part.std())
    a.groupby_bins("x", [0, 25, 50]).mean(), n.resample(t="MS").mean(), n.resample(t="5D").ffill()
    n.rolling(t=3).mean(), n.rolling(t=3, center=True, min_periods=1).sum(), n.rolling(t=3).std(), i.rolling(t=2).max()
    n.rolling(t=3, x=2).mean(), n.rolling(t=3).construct("k"), n.coarsen(x=3, boundary="pad").mean()
    xr.dot(a, w), a @ a, xr.dot(host, a), a.dot(a.rename(x="y"), dim="t"), xr.dot(a, w, a, dim="t"), xr.corr(a, n, "t")
    xr.concat([a, n], "t"), xr.concat([a, i], "z"), xr.concat([host, w], "z"), xr.concat([ds, ds], "t")
    a[1, 2], a[::-1], a.isel(t=[1, 3], x=[0, 2]), a.sel(t="2020-02", x=[20, 40]), a.sortby("x", ascending=False)
    a.T, a.stack(z=("t", "x")), a.stack(z=("t", "x"))[3:].unstack(), a.expand_dims(z=2), ds.to_dataarray()
    a.shift(t=2), i.shift(t=-1), a.roll(t=2), a.pad(x=1), a.pad(x=1, mode="reflect"), a.diff("t")
    a.differentiate("x"), a.integrate("x"), xr.zeros_like(a), ds.mean("t"), ds * 2, ds.where(ds.a > 0)
    xr.apply_ufunc(np.hypot, a, n), xr.apply_ufunc(np.sort, a, input_core_dims=[["t"]], output_core_dims=[["t"]])
"""


@pytest.mark.parametrize("call", ON_THE_DEVICE.split("\n    ")[1:], ids=str.strip)
def test_nothing_goes_to_the_host(call, device):
    assert check(call, device) == []


@pytest.mark.parametrize(
    "call", ['n.argmax("t"), n.idxmin("x")', 'n.weighted(w).mean("t"), n.weighted(host).std("t")'], ids=str
)
def test_checks_read_single_numbers(call, device):
    assert all(copy.shape == () for copy in check(call, device))


def test_labels_that_depend_on_the_data_are_read(device):
    copies = check('n.dropna("t"), a.where(w > 1, drop=True), a.sortby(w), a[w > 1]', device)
    assert all(len(copy.shape) < 2 for copy in copies)


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("option", ["use_opt_einsum", "use_bottleneck"])
def test_optional_accelerators(option, wanted, device):
    pytest.importorskip(option.removeprefix("use_"))
    with xr.set_options(**{option: wanted}):
        assert check('xr.dot(a, w, a, dim="t"), a @ a, n.mean("t"), n.rolling(t=3).mean()', device) == []


def test_first_and_last_of_groups_look_for_nan_on_the_host(device):
    check('n.groupby("g").first(), n.groupby("g").last()', device)
    assert check('n.groupby("g").first(skipna=False)', device) == []


def test_assignment(device):
    results = []
    for array in (xp.array, np.array):
        (a,) = run("a", array)
        a[0] = 5
        a.loc[{"x": [20, 40]}] = a.sel(x=10)
        results.append(a.data)
    assert_close(*results, ulps=0)


def test_ways_to_the_host(device):
    a, n = run("a, n", xp.array)
    for host in (n.to_numpy(), n.values, n.as_numpy().data, n.to_pandas().to_numpy()):
        assert type(host) is np.ndarray
        np.testing.assert_array_equal(host, HOLED)
    assert (n.equals(n + 0), n.equals(a), a.max().item()) == (True, False, A.max())
    assert repr(a.data) in repr(a)
    check("pickle.loads(pickle.dumps(ds))", device)
