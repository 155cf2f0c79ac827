import numpy as np
import pytest

import baracuda_array as xp
from tests import samples
from tests.support import DTYPES, assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(autouse=True)
def _small_products_take_their_plans(monkeypatch):
    """tests/primitives/test_light_products.py has the way that they usually take."""
    monkeypatch.setattr("baracuda_array._primitives.matmul.op.is_light", lambda x1, x2: False)


def check(x, y):
    a, b = np.asarray(x), np.asarray(y)
    wanted = widen(a) @ widen(b)
    if x.dtype.kind in "biu" and y.dtype.kind in "biu":
        assert_equal(x @ y, wanted)
    else:
        assert_close(x @ y, wanted, scale=a.shape[-1], dtype=xp.result_type(x, y))


@pytest.mark.parametrize("backend", [None, "bespoke"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, backend):
    with xp.plans.prefer(backend=backend):
        check(put(noise((70, 37), dtype)), put(noise((65, 37), dtype, 1)).T)


SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 3, 5), (5,)),
    ((4, 1), (1, 3)),
    ((3, 1, 5), (5, 2)),
    ((3, 4, 5), (5, 2)),
    ((4, 5), (3, 5, 2)),
    ((2, 3, 4, 5), (2, 3, 5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((2, 3, 1, 4, 5), (3, 2, 5, 1)),
    ((3, 0), (0, 4)),
    ((0, 2, 3), (3, 4)),
]


@pytest.mark.parametrize("dtype", [xp.float32, xp.int32], ids=str)
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_batches_and_broadcasting(shapes, dtype):
    check(put(noise(shapes[0], dtype)), put(noise(shapes[1], dtype, 1)))


@pytest.mark.parametrize("dtype", [xp.float16, xp.float32, xp.int64], ids=str)
def test_views_of_stored_and_pending_values(dtype):
    base = put(noise((3, 20, 20), dtype))
    for x in (lambda: base, lambda: base + 1):
        check(x()[:, 1:9, 3:11], x()[:, 5:13, 1:10])
        check(x()[:, ::2, ::2], x()[::-1, ::-2, :7])
        check(xp.permute_dims(x(), (1, 0, 2)), x()[0].mT)
        check(xp.broadcast_to(x()[0, 0], (20, 20)), x()[1, :, 3])
    check(base, put(noise((20, 2), xp.float64)))


def test_transposed_and_broadcast_operands_are_not_copied():
    a, b = put(noise((2, 1, 8, 6))), put(noise((3, 7, 8)))
    for dtype in (xp.float32, xp.int8):
        x, y = put(a, dtype), put(b, dtype)
        assert len(launches(lambda x, y: x.mT @ y.mT, x, y)[0]) == 1


def test_batches_longer_than_a_grid_axis():
    x = put(np.round(noise((70001, 2, 3))))
    check(x, x.mT)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((150, 3, 3), (150, 3, 3), "f"),
        ((5, 7), (2, 20, 7, 9), "D"),
        ((2, 700, 3), (3, 2), "i"),
        ((3, 32, 17), (3, 17, 30), "e"),
    ],
    ids=str,
)
def test_stacks_of_small_matrices(left, right, dtype, gpu):
    with xp.plans.prefer(algorithm="small_stacks"):
        check(put(noise(left, dtype)), put(noise(right, dtype, 1)))


def test_tiny_matrices_that_are_pending_fuse(gpu):
    a = noise((1100, 3, 3))
    ran, product = launches(lambda x: (2 * x) @ x.mT + x, put(a))
    assert_close(product, 2 * widen(a) @ widen(a).mT + a, scale=20)
    assert len(ran) == 1


def test_float32_keeps_all_its_bits():
    a = noise((256, 256))
    assert_close(put(a) @ xp.eye(256, dtype=xp.float32), a, ulps=1)


@pytest.mark.parametrize("shapes", [((70, 9), (9,)), ((9,), (9, 70)), ((2, 70, 9), (2, 9, 1)), ((90,), (90,))], ids=str)
@pytest.mark.parametrize("dtype", [xp.float32, xp.float16, xp.int8], ids=str)
def test_a_large_product_with_a_vector_fuses(shapes, dtype, monkeypatch, device):
    monkeypatch.setattr("baracuda_array._primitives.matmul.op.LARGE_MATRIX", 50)
    a, b = (noise(shape, dtype, seed) for seed, shape in enumerate(shapes))
    ran, product = launches(lambda x, y: -x @ y, put(a), put(b))
    assert_close(product, (-widen(a) @ widen(b)).astype(dtype), scale=10, dtype=dtype)
    assert str(device) == "cpu" or [launch.sku.split(".")[0] for launch in ran] == ["reduce"]


SAMPLES = {
    "integer_matmul": samples.Call("tiled_matmul", xp.matmul, (samples.BYTES,), (samples.BYTES[0, :24],)),
    "matmul": samples.Call("cublaslt", lambda a, b: a @ b.mT, (samples.HEADS[0], samples.HEADS[1])),
    "small_stacks": samples.Call(
        "small_stacks", lambda a: a.mT @ a, (samples.period(6, 5),), preferences=samples.forcing("small_stacks")
    ),
}


@pytest.mark.usefixtures("device")
def test_out_can_be_on_the_host_or_in_a_tuple():
    x, host, ours = xp.ones((2, 2)), np.zeros((2, 2)), xp.zeros((2, 2))
    assert xp.matmul(x, x, out=host) is host and xp.matmul(x, x, out=(ours,)) is ours
    assert host.tolist() == ours.tolist() == [[2, 2], [2, 2]]
