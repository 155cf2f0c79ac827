"""`dask.array` over our chunks under the threaded scheduler, beside the same graph over NumPy's."""

import os
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof

import baracuda_array as xp
from baracuda_array._interop.tokens import SMALL_BYTES
from tests.support import assert_close, assert_equal, noise, put, set_cost_unit

MATRIX = noise((12, 10), xp.float64)
#: Each input with its chunks.
INPUTS = {
    "a": (MATRIX, (4, 5)),
    "n": (np.where(MATRIX > 1, np.nan, MATRIX), (4, 5)),
    "v": (noise(24, xp.float64, 1), 8),
    "i": (noise(24, xp.uint8).astype(np.int64), 8),
    "tall": (noise((40, 4), xp.float64), (10, 4)),
}
#: A count or an error's flag.
FLAG_BYTES = 8

#: These run on every device.
COMMON = """
da.where(a > 0, da.exp(a), a * a - 1); a + whole; whole * a; a + MATRIX; a.sum(); a.max(0); a.mean(1); a.std(ddof=1)
a.argmax(); a.argmin(0); da.nanmean(n, 0); a.cumsum(0); da.topk(a, 3); a @ a.T; da.einsum('ij,kj->ik', a, a)
a[2:9, ::-2]; a[[1, 7, 3]]; a[a[:, 0] > 0]; stored(a, np.s_[2:7], 1); a.rechunk((3, 10)); da.concatenate([a, a], 1)
da.stack([a, a]); a.map_blocks(np.sin); smoothed(a, 'reflect'); abs(da.linalg.qr(tall)[1])
rebuilt(*da.linalg.svd(tall))
"""
#: These would add more kernels than the emulator has time for.
WIDE = """
np.add(whole, a); whole @ a.T; a.astype('f4'); da.clip(a, 0, 1); da.modf(a)[0]; da.angle(a + 1j); da.nan_to_num(n)
a.prod(1); a.min(); a.var(0); a.var(ddof=500); da.moment(a, 3); (a > 0).any(); i.mean(); i.var(); a.var(split_every=2)
da.nansum(n); da.nanstd(n, 1); da.nanmin(n); da.nanargmax(n); da.nancumsum(n, 0); da.median(a, 0); da.ptp(a, 0)
da.percentile(v, [20, 50]); a.cumprod(1); da.argtopk(a, -2, 0); da.average(a, 0, weights=a * a); da.cov(a)
da.tensordot(a, a, (0, 0)); v @ v; da.outer(v, v); da.linalg.norm(a); np.matmul(*da.linalg.qr(tall))
a[3, 4]; a[None, :, 1]; a[a > 0]; a[i]; a.vindex[[1, 5, 7], [2, 9, 0]]; a[:0].sum(); da.take(a, [1, 2], 1)
stored(a, a > 0, 0); stored(a, np.s_[:, [1, 8]], 0); stored(a, 3, a[4]); stored(a, np.s_[1:3], whole[:2])
stored(a, a[:, 0] > 0, 1)
a.ravel(); da.block([[a, a], [a, MATRIX]]); da.roll(a, 3, 0); da.repeat(a, 2, 0); da.tril(a); da.diag(v); da.diff(a)
a.view('i8'); da.pad(a, 2); da.pad(a, 2, 'reflect'); da.coarsen(np.sum, a, {0: 2}); da.ones_like(a)
smoothed(a, 'periodic'); smoothed(a, 'nearest'); smoothed(a, 'none'); smoothed(a, 1.5)
da.lib.stride_tricks.sliding_window_view(a, 3, 0).mean(-1); da.fft.fft(a.rechunk({1: -1})); da.unique(i)
da.bincount(i, minlength=10); da.histogram(v, 5, (-2, 2))[0]; da.isin(i, [1, 2])
"""


def expressions(text):
    return text.strip().replace("\n", "; ").split("; ")


def stored(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def smoothed(x, boundary):
    return x.map_overlap(lambda block: block + np.roll(block, 1, 0) + np.roll(block, -1, 1), 1, boundary)


def rebuilt(u, s, v):
    return (u * s) @ v


def built(expression, convert):
    names = {name: da.from_array(convert(data), chunks) for name, (data, chunks) in INPUTS.items()}
    return eval(expression, globals() | names | {"whole": convert(MATRIX)})


def check(expression, device):
    wanted = built(expression, np.array).compute()
    with xp.on_host_copy("error"):
        collection = built(expression, put)
        with xp.profile() as profile:
            result = collection.compute()
    assert isinstance(result, xp.Array) and result.device == device
    assert [copy for copy in profile.host_copies if copy.nbytes > FLAG_BYTES] == []
    assert_close(result, wanted, ulps=200, scale=10, dtype=wanted.dtype)


@pytest.fixture
def backend():
    with dask.config.set({"array.backend": "baracuda"}):
        yield


@pytest.mark.parametrize("expression", expressions(COMMON))
def test_common_operations(expression, device):
    check(expression, device)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("expression", expressions(WIDE))
def test_other_operations(expression, device):
    check(expression, device)


def test_assignment_by_an_index_that_is_brought_to_the_host(device):
    expression = "stored(v, i[:3].to_backend('numpy'), 2.0)"
    result = built(expression, put).compute()
    assert result.device == device
    assert_equal(result, built(expression, np.array).compute())


def test_chunks_stay_on_a_device_that_is_not_the_default(gpu):
    x = da.from_array(xp.asarray(MATRIX, device="cpu"), (4, 5))
    for result in dask.compute(x.std(0), x.cumsum(0), smoothed(x, 0.0), da.ones_like(x)):
        assert result.device == xp.Device("cpu")


def test_our_functions_point_a_dask_array_to_map_blocks():
    with pytest.raises(TypeError, match="got Array of dask; pass its chunks with map_blocks"):
        xp.exp(da.ones(3))


def test_bfloat16(device):
    data = np.arange(24).reshape(6, 4).astype(xp.bfloat16)
    x = da.from_array(put(data), (2, 4))
    assert_equal((x + x).compute(), data + data)
    assert_equal(x.mean(dtype="f4").compute(), np.float32(11.5))


@pytest.mark.parametrize(
    "expression",
    expressions("""da.ones((5, 3), chunks=2); da.zeros((), dtype='i2'); da.full(5, 2.5); da.arange(9, chunks=4)
da.arange(1, 2, 0.25); da.arange(2**60, 2**60 + 5, 1.0); da.flatnonzero(da.arange(4))"""),
)
def test_creation(expression, device):
    theirs = eval(expression)
    with dask.config.set({"array.backend": "baracuda"}), xp.profile() as profile:
        ours = eval(expression)
    assert isinstance(ours._meta, xp.Array) and all(copy.nbytes <= FLAG_BYTES for copy in profile.host_copies)
    # In one graph, equal keys would stand for the same chunks.
    result, wanted = dask.compute(ours, theirs)
    assert result.device == device and isinstance(wanted, np.ndarray | np.generic)
    assert_equal(result, wanted)


@pytest.mark.parametrize("source", [da.random.default_rng, da.random.RandomState])
def test_random_chunks_are_independent_and_repeat(source, device, backend):
    x = source(3).normal(2, 3, size=(4, 2500), chunks=(1, 2500))
    first = x.compute()
    assert first.device == device
    assert_equal(source(3).normal(2, 3, size=(4, 2500), chunks=(1, 2500)).compute(), np.asarray(first))
    host = np.asarray(first)
    assert abs(host.mean() - 2) < 0.15 and abs(host.std() - 3) < 0.15
    assert abs(np.corrcoef(host) - np.eye(4)).max() < 0.1
    assert not np.array_equal(host, source(4).normal(2, 3, size=(4, 2500), chunks=(1, 2500)).compute())


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_random_methods(device, backend):
    old, new = da.random.RandomState(0), da.random.default_rng(0)
    for draws, wanted in [
        (old.randint(2, 5, 200), {2, 3, 4}),
        (old.random_integers(3, size=200), {1, 2, 3}),
        (old.tomaxint(200) >> 62, {0, 1}),
        (da.random.random(200) * 2 // 1, {0, 1}),
        (new.choice(3, 200, p=[0.5, 0, 0.5]), {0, 2}),
        (new.permutation(5), set(range(5))),
    ]:
        result = draws.compute()
        assert result.device == device and set(result.tolist()) == wanted


@pytest.mark.parametrize("source", [da.random.default_rng, da.random.RandomState])
def test_one_seed_under_two_backends_gives_each_its_own_numbers(source, device):
    theirs = source(3).normal(size=4, chunks=2)
    with dask.config.set({"array.backend": "baracuda"}):
        ours = source(3).normal(size=4, chunks=2)
    together = dask.compute(ours, theirs)
    assert_equal(together[0], xp.asnumpy(ours.compute()))
    np.testing.assert_array_equal(together[1], theirs.compute())


PLANNED = """
assert da.array_expr_enabled()
x = da.from_array(xp.arange(12.0).reshape(4, 3), 2)
theirs = da.random.RandomState(0).normal(size=3)
with dask.config.set({"array.backend": "baracuda"}):
    ours, drawn = da.random.RandomState(0).normal(size=3), da.random.default_rng(0).random(3)
assert ours.name != theirs.name
with xp.on_host_copy("error"):
    results = [y.compute() for y in (da.concatenate([x, da.sqrt(x * x)])[1:].sum(0), x.mean(), ours, drawn)]
assert all(isinstance(result, xp.Array) for result in results)
print(results[0].tolist(), float(results[1]))
"""


@pytest.mark.parametrize(
    "imports", ["baracuda_array as xp, dask.array as da", "dask.array as da, baracuda_array as xp"]
)
def test_query_planning(imports):
    environment = os.environ | {"BARACUDA_DEVICE": "cpu", "DASK_ARRAY__QUERY_PLANNING": "True"}
    command = [sys.executable, "-c", f"import {imports}, dask{PLANNED}"]
    assert subprocess.check_output(command, env=environment, text=True) == "[36.0, 43.0, 50.0] 5.5\n"


def test_changing_the_backend(device):
    ours = da.from_array(MATRIX, (4, 5)).to_backend("baracuda")
    assert ours.to_backend("baracuda") is ours
    assert ours._meta.device == ours.compute().device == device
    assert ours.to_backend("baracuda", device="cpu").compute().device == xp.Device("cpu")
    back = ours.to_backend("numpy").compute()
    assert type(back) is np.ndarray
    np.testing.assert_array_equal(back, MATRIX)


def test_writes_reach_neither_a_graph_nor_persisted_chunks(device):
    source = put(MATRIX)
    x = da.from_array(source, -1).persist()
    source[0] = 0
    x.compute()[1] = 0
    assert_equal(x.compute(), MATRIX)


@pytest.mark.parametrize("size", [6, SMALL_BYTES + 6])
def test_tokens_follow_the_contents(size, device):
    data = noise(size)
    x = put(data)
    with xp.profile() as profile:
        tokens = [tokenize(x, ensure_deterministic=True)]
    assert all(copy.nbytes <= 24 for copy in profile.host_copies)
    assert tokenize(put(data[::-1].copy())[::-1]) == tokens[0]
    tokens += [tokenize(x.reshape(2, -1)), tokenize(x.view(xp.int32)), tokenize(x[:0]), tokenize(data)]
    x[:2] = data[1::-1]
    tokens.append(tokenize(x))
    for zero in (0.0, -0.0):
        x[2:][-1] = zero
        tokens.append(tokenize(x))
    assert len(set(tokens)) == len(tokens)


def test_tokens_tell_devices_apart(gpu):
    assert tokenize(xp.ones(3)) != tokenize(xp.ones(3, device="cpu"))


def test_sizeof_stores_a_chunk_and_frees_its_input(gpu):
    before = xp.memory_info().in_use
    x = put(noise((50, 1000)))
    total, row = x.sum(0), da.chunk.getitem(x, 3)
    del x
    assert (sizeof(total), sizeof(row), sizeof(xp.broadcast_to(row, (9, 1000)))) == (4000, 4000, 4000)
    assert xp.memory_info().in_use - before < 20_000


def test_base_is_none_for_an_array_that_is_all_of_its_memory(device):
    x = put(MATRIX)
    assert x.base is None and x.T.flags.owndata and not x[1:].flags.owndata
    assert x[1:].base.tobytes() == MATRIX.tobytes()


@pytest.mark.parametrize("optimize", [True, False], ids=["one task", "a task for each op"])
def test_a_chain_and_its_reduction_are_one_kernel_for_each_chunk(optimize, gpu):
    data = noise((8, 3000), xp.float64)
    x = da.from_array(put(data), (1, 3000))
    with xp.profile() as profile:
        total = da.sqrt(da.exp(-x * x) + 1).sum().compute(optimize_graph=optimize)
        assert_close(total, np.sqrt(np.exp(-data * data) + 1).sum(), ulps=100)
    chains = [launch for launch in profile.launches if "exp" in launch.ops]
    assert len(chains) == 8 and all(launch.ops[-1] == "sum" for launch in chains)
    assert max(launch.bytes_written for launch in profile.launches) < 1000


def test_memory_is_bounded_while_many_threads_make_and_reduce_chunks(gpu, monkeypatch):
    count, length, threads, held = 1000, 509, 16, []
    # As on a GPU that has room for 256 chunks.
    set_cost_unit(monkeypatch, gpu, 8 * length * 256 // 32 // 128)

    def chunk(block_id):
        x = put(np.full(length, float(block_id[0])))
        held.append(xp.memory_info().in_use)
        return x

    before = xp.memory_info().in_use
    x = da.map_blocks(chunk, chunks=((length,) * count,), meta=xp.empty(0))
    assert float((x * 2).sum().compute(num_workers=threads)) == length * count * (count - 1)
    assert max(held) - before < 128 * 8 * length
