"""An error that only the device can see is tied to the values: nothing made from them is read without it."""

import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import baracuda_array as xp
from baracuda_array import lax, nn
from baracuda_array._core import device_errors


def bad(shape=(4,)):
    """Floats of which one comes from an index out of range."""
    index = np.arange(np.prod(shape)).reshape(shape) % 3
    index.flat[-1] = 7
    return xp.asarray([1.0, 2.0, 3.0])[xp.asarray(index)]


def written(write, size=4):
    target = xp.zeros(size)
    xp.evaluate(target)
    write(target)
    return target


def set_one(target, key, value):
    target[key] = value


def raises(read, error=IndexError):
    for _ in range(2):
        with pytest.raises(error, match=r"out of bounds|must be|negative"):
            read()


READS = {
    "float": lambda x: float(x[0]),
    "bool": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "repr": repr,
    "hash": lambda x: hash(x[0]),
    "numpy": np.asarray,
    "pickle": pickle.dumps,
    "save": lambda x: xp.save(io.BytesIO(), x),
    "dlpack": lambda x: x.__dlpack__(),
    "cuda array interface": lambda x: x.__cuda_array_interface__,
    "to the cpu": lambda x: x.to_device("cpu"),
    "a mask's length": lambda x: xp.zeros(4)[x > 0],
    "scipy": lambda x: float(stats.describe(x).mean),
}
MADE = {
    "elementwise": lambda: xp.exp(bad()) + 1,
    "stored": lambda: xp.sort(bad()).cumsum(),
    "stacked": lambda: xp.stack([xp.ones(()), *[bad()[0]] * 9]),
    "product": lambda: bad((2, 2)) @ xp.ones((2, 2)),
    "factorised": lambda: xp.linalg.qr(bad((2, 2))).Q,
    "as an index": lambda: xp.ones(5)[bad().astype(int)],
    "random parameter": lambda: xp.random.default_rng(0).normal(bad()),
    "another stream": lambda: xp.asarray(1.0).to_device(xp.Device(), stream=xp.Stream()) + bad(),
    "empty": lambda: xp.ones((3, 0))[xp.asarray([7])],
    "sum of nothing": lambda: (xp.ones((3, 0))[xp.asarray([7])] + 1).sum(),
    "scatter's index": lambda: written(lambda y: set_one(y, xp.asarray([0, 7]), 1)),
    "scatter's values": lambda: written(lambda y: set_one(y, [3, 2, 1, 0], bad())),
    "accumulation": lambda: written(lambda y: xp.add.at(y, xp.asarray([0, 7]), 1)),
    "element written": lambda: written(lambda y: set_one(y, 0, bad()[0])),
    "slice written": lambda: written(lambda y: set_one(y, slice(4), bad()), 100),
    "partly overwritten": lambda: written(lambda y: (set_one(y, ..., bad()), xp.evaluate(y), set_one(y, 0, 1))),
    "gradient": lambda: xp.grad(lambda w: w[xp.asarray([0, 7])].sum())(xp.ones(3)),
    "argument of grad": lambda: xp.grad(lambda w: (w * w).sum())(xp.sort(bad())),
    "one_hot": lambda: nn.one_hot(xp.asarray([7]), 3),
    "cross_entropy": lambda: nn.cross_entropy(xp.ones((2, 5)), xp.asarray([0, 7])),
    "its gradient": lambda: xp.grad(nn.cross_entropy)(xp.ones((2, 5)), xp.asarray([0, 7])),
    "margin loss": lambda: nn.multi_margin_loss(xp.ones((2, 5)), xp.asarray([0, 7])),
    "multilabel loss": lambda: nn.multilabel_margin_loss(xp.ones((1, 2)), xp.asarray([[0, 7]])),
    "bag offsets": lambda: nn.embedding_bag(xp.asarray([0, 1]), xp.ones((2, 2)), xp.asarray([0, 7])),
    "pooling's indices": lambda: nn.max_pool2d(bad((1, 1, 2, 2)), 2, return_indices=True)[1],
    "running mean": lambda: written(lambda y: nn.batch_norm(bad((2, 4)), y, xp.ones(4), training=True)),
    "loop": lambda: lax.fori_loop(0, 3, lambda i, x: x * 2, bad()),
}


@pytest.mark.parametrize("name", READS)
def test_every_way_out_raises_each_time(gpu, name):
    x = bad()
    raises(lambda: READS[name](x))


@pytest.mark.parametrize("name", MADE)
def test_whatever_is_made_from_a_bad_index_raises(gpu, name):
    raises(MADE[name]().tolist)
    xp.synchronize()


@pytest.mark.parametrize("name", MADE)
def test_the_cpu_raises_from_the_call(use_device, name):
    use_device("cpu")
    with pytest.raises(IndexError, match="out of bounds"):
        MADE[name]()


def test_a_composite_that_recurs_passes_the_error_on(gpu):
    for _ in range(20):
        assert float(xp.var(xp.roll(xp.ones(4), 1))) == 0
    raises(xp.var(xp.roll(bad(), 1)).item)


def test_other_arrays_carry_on(gpu):
    x, index = xp.arange(3.0), xp.asarray([2, 0])
    before, broken, after = x[index], x[index + 5], x[index] * 2
    xp.evaluate(before + 1, broken + 1)
    assert (before.tolist(), after.tolist(), x.tolist()) == ([2, 0], [4, 0], [0, 1, 2])
    raises(broken.tolist)
    assert (before + after).tolist() == [6, 0]


def test_overwriting_all_of_an_array_or_clear_errors_ends_its_error(gpu):
    for fuse in (True, False):
        with xp.plans.prefer(fuse=fuse):
            x = bad()
            raises(x.tolist)
            x[...] = 5
            assert x.tolist() == [5] * 4
    x[xp.asarray([1, 7])] = 6
    doubled = x * 2
    xp.clear_errors(x)
    assert x.tolist() == [5, 6, 5, 5]
    raises(doubled.tolist)


def test_synchronize_raises_once_and_the_values_still_do(gpu):
    x = bad()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(xp.synchronize).result()
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        xp.synchronize()
    xp.synchronize()
    raises(x.tolist)


def test_another_thread_and_dask_meet_the_error(gpu):
    with ThreadPoolExecutor(1) as pool:
        raises(pool.submit(bad).result().tolist)
    chunks = da.from_array(xp.arange(8), chunks=4).map_blocks(xp.arange(7.0).take, meta=xp.zeros(0))
    raises(chunks.sum().compute().item)
    assert chunks[:4].sum().compute().item() == 6


def test_memory_that_another_library_sees_gets_no_bad_value(gpu):
    shared = xp.zeros(4)
    shared.__dlpack__()
    raises(lambda: set_one(shared, ..., bad()))
    raises(lambda: set_one(shared, 0, bad()[0]))
    raises(lambda: set_one(shared, xp.asarray([7]), 1))
    assert shared.tolist() == [0] * 4


def test_an_error_outlasts_many_later_checks_and_those_level_off(gpu, monkeypatch):
    xp.free_cached_memory()
    monkeypatch.setattr(device_errors, "PAGE_FLAGS", 4)
    x, index = xp.arange(4.0), xp.asarray([1, 2, 3, 0])
    broken, good = bad(), x
    for _ in range(40):
        broken, good = broken[index], good[index]
        assert len(device_errors.in_doubt) <= 4 and len(good._storage.value.faults) <= 2
    assert good.tolist() == [0, 1, 2, 3]
    raises(broken.tolist)
    xp.free_cached_memory()


def test_negative_integer_powers(device):
    n = xp.arange(3)
    for power in (lambda: 10**-n, lambda: xp.pow(n, n - 1), lambda: n.copy().__ipow__(-n), lambda: n[1] ** -n[1]):
        raises(lambda: (power() + 1).tolist(), ValueError)  # noqa: B023
    for power in (lambda: n ** [1, -1, 1], lambda: n ** np.array(-1), lambda: xp.pow([1, 2], -1)):
        raises(power, ValueError)
    assert (n**n).tolist() == [1, 1, 4] and (2.0**-n).tolist() == [1, 0.5, 0.25]
    assert xp.pow(2, n - 1, where=n > 0).tolist() == np.power(2, n - 1, out=n * 0, where=n > 0).tolist() == [0, 1, 2]


def test_bad_values_of_losses(device):
    raises(lambda: nn.binary_cross_entropy(xp.asarray([2.0]), xp.ones(1)).item(), ValueError)
    raises(lambda: nn.gaussian_nll_loss(xp.ones(1), xp.ones(1), -xp.ones(1)).item(), ValueError)


def test_an_error_that_nobody_met_is_printed_at_exit(gpu):
    start = "from tests import emulator; emulator.device()" if "emulat" in os.environ["PYTEST_CURRENT_TEST"] else ""
    script = f"""
{start}
import baracuda_array as xp
x = xp.arange(3)
try:
    x[xp.asarray([5])].tolist()
except IndexError:
    x[xp.asarray([7])]
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "never read: IndexError: index 7 is out of bounds" in done.stderr and "index 5" not in done.stderr
