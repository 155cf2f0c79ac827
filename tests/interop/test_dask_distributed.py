"""Chunks between processes: entry points, serialisers, and real clusters on the loopback interface."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from distributed import Client, Event, LocalCluster, get_worker, wait
from distributed.protocol import deserialize, deserialize_bytes, serialize, serialize_bytes
from distributed.protocol import pickle as graph_pickle

import baracuda_array as xp
from baracuda_array._backends import devices
from tests.support import assert_close, assert_equal, noise, put

#: A bound on waits that end at once unless something is broken.
PATIENCE = 120
#: Without stealing a chunk has one copy, which dies with its worker.
SETTINGS = {"distributed.scheduler.work-stealing": False, "distributed.worker.profile.enabled": False}
REGISTERED = """
from dask.array.chunk_types import is_valid_chunk_type
from dask.sizeof import sizeof
from distributed.protocol import serialize
x = baracuda_array.ones(1000)
print(is_valid_chunk_type(type(x)), sizeof(x), serialize(x)[0]["serializer"], dask.base.tokenize(x))
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import baracuda_array; assert 'dask' not in sys.modules; import distributed, dask.array",
        "import dask.array, distributed; assert 'baracuda_array' not in sys.modules; import baracuda_array",
    ],
    ids=["ours first", "dask first"],
)
def test_either_order_of_imports_registers_everything(imports):
    command = [sys.executable, "-c", f"import sys; {imports}{REGISTERED}"]
    printed = subprocess.check_output(command, env=os.environ | {"BARACUDA_DEVICE": "cpu"}, text=True)
    assert printed.split() == ["True", "8000", "dask", tokenize(xp.ones(1000, device="cpu"))]


def test_a_scalar_arrives_as_one(device):
    for x in (xp.ones(2).sum(), xp.full((), 2.0)):
        sent = deserialize(*serialize(x, serializers=["dask"], on_error="raise"))
        assert (xp.isscalar(sent), sent.item()) == (xp.isscalar(x), 2)


def test_a_chunk_made_from_a_bad_index_is_not_sent(gpu):
    with pytest.raises(TypeError, match="IndexError: index 7"):
        deserialize(*serialize(xp.arange(3)[xp.asarray([7])], serializers=["dask"]))


@pytest.mark.parametrize("dtype", [xp.bool, xp.bfloat16, xp.complex128], ids=str)
def test_spilled_chunks_come_back_equal_and_writable(dtype, device):
    data = noise((4, 6), dtype)
    for view in (lambda a: a, lambda a: a.T, lambda a: a[::2, ::-1], lambda a: a[:0], lambda a: a[1, 1, ...]):
        x = deserialize_bytes(serialize_bytes(view(put(data)), serializers=["dask"], on_error="raise"))
        assert x.device == device and x.flags.writeable
        assert_equal(x, view(data))


def test_a_chunk_is_copied_only_to_leave_a_gpu(device):
    x = put(noise((300, 200))).T
    with xp.profile() as profile:
        header, (frame,) = serialize(x, serializers=["cuda", "dask", "error"])
        received = deserialize(header, [frame])
    assert frame.nbytes == x.nbytes and received.strides == x.strides and not profile.launches
    if device == xp.Device("cpu"):
        assert np.shares_memory(np.asarray(x), frame) and np.shares_memory(np.asarray(received), frame)
    else:
        assert [copy.nbytes for copy in profile.host_copies] == [x.nbytes]


@contextlib.contextmanager
def without_a_gpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARACUDA_DEVICE", "cpu")
        devices.default_backend.cache_clear()
        yield
    devices.default_backend.cache_clear()


@pytest.mark.parametrize(
    ("dumps", "loads"), [(serialize_bytes, deserialize_bytes), (graph_pickle.dumps, graph_pickle.loads)]
)
def test_the_default_device_stands_for_each_receivers_own(dumps, loads, gpu):
    data = noise(5)
    message = dumps([put(data), lambda: "needs cloudpickle"])
    with without_a_gpu():
        relayed = loads(message)
        assert relayed[0].device == xp.Device("cpu")
        message, saved = dumps(relayed), pickle.dumps(relayed[0])
    assert loads(message)[0].device == gpu
    assert_equal(loads(message)[0], data)
    assert pickle.loads(saved).device == loads(dumps(xp.ones(2, device="cpu"))).device == xp.Device("cpu")


@pytest.fixture
def client(device, tmp_path):
    """Two worker processes that have had no set-up. They take the device from the environment."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0, "local_directory": str(tmp_path)}
    with (
        dask.config.set(SETTINGS),
        LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **options) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client


def check_results(client, device):
    def graphs(x):
        yield from (da.exp(-x * x).sum(), x.std(0), x.argmax(1), x.T @ x, x.cumsum(0), x[[50, 3, 17], ::-1])
        yield x.map_overlap(lambda block: block + np.roll(block, 1, 0), 1, "periodic")
        yield x.rechunk((64, 2), method="p2p") * 2
        yield (x[:, :1] + np.arange(4096.0)).rechunk((64, 2048), method="p2p").sum(0)  # Large pieces.
        yield da.linalg.svd(x)[1]
        yield (da.ones(64, chunks=16) + da.arange(64, chunks=16)) @ x

    data = noise((64, 8), xp.float64)
    ours = da.from_array(put(data), (16, 8))
    wanted = dask.compute(*graphs(da.from_array(data, (16, 8))))
    with dask.config.set({"array.backend": "baracuda"}):
        results = dask.compute(*graphs(ours))
    for result, reference in zip(results, wanted, strict=True):
        assert result.device == device
        assert_close(result, reference, ulps=200, scale=10, dtype=reference.dtype)

    first, second = client.nthreads()
    chunk = client.scatter(put(data), workers=[first])
    arrived = client.submit(lambda x: (str(x.device), tokenize(x)), chunk, workers=[second])
    assert arrived.result() == (str(device), tokenize(put(data)))
    assert client.nbytes(summary=False)[chunk.key] == data.nbytes


def check_losing_a_worker(client, device):
    count, gate = 16, Event()

    def chunk(block_id):
        """Its second row says which process made it."""
        return xp.asarray([[block_id[1]] * 100, [os.getpid()] * 100])

    def held_up(block):
        get_worker().log_event("started", os.getpid())
        assert gate.wait(PATIENCE)
        return block

    x = da.map_blocks(chunk, chunks=((2,), (100,) * count), meta=xp.empty((0, 0), xp.int64)).persist()
    wait(x)
    makers = x[1, ::100].compute().tolist()
    y = x.map_blocks(held_up, meta=x._meta)
    futures = client.compute([y[0].sum(), y[1, ::100]])
    deadline = time.monotonic() + PATIENCE
    while not (busy := [pid for _, pid in client.get_events("started") if pid in makers]):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.kill(busy[0], signal.SIGKILL)
    gate.set()
    total, remakers = (future.result(PATIENCE) for future in futures)
    assert total.device == device and int(total) == 100 * sum(range(count))
    assert any(before == busy[0] != after for before, after in zip(makers, remakers.tolist(), strict=True))


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_cluster_gives_numpys_results_and_outlives_a_worker(client, device):
    """One test, since starting the processes takes most of its time."""
    check_results(client, device)
    check_losing_a_worker(client, device)
