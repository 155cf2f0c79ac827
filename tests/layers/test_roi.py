"""roi_align and roi_pool."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._layers.roi import composite
from tests import plain_boxes as plain
from tests import samples
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

BOTH = pytest.mark.parametrize("name", ["roi_align", "roi_pool"])
ON_CPU = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def arranged(a, layout):
    if layout == "last":
        return xp.permute_dims(put(np.ascontiguousarray(a.transpose(0, 2, 3, 1))), (0, 3, 1, 2))
    if layout == "shifted":
        return arranged(np.concatenate([a[:, :1], a], axis=1), "last")[:, 1:]
    return put(np.ascontiguousarray(a[:, :, ::-1].repeat(2, 3)))[:, :, ::-1, ::2] if layout == "strided" else put(a)


def check(name, shape, boxes, bins, *options, dtype=xp.float32, layout="first"):
    """Compares values, with and without a tape, and the gradient. Returns the plans of the backward pass."""
    boxes = plain.random_regions(boxes, shape) if isinstance(boxes, int) else np.array(boxes, float)
    a, g = noise(shape, dtype), noise((len(boxes), shape[1], *bins), dtype, 1)
    extra = {"real": np.float64} if name == "roi_pool" and dtype is xp.float64 else {}
    wanted, gradient = getattr(plain, name)(widen(a), boxes, bins, widen(g), *options, **extra)
    x, table = arranged(a, layout), put(boxes.T.astype(np.float32)).T
    y, pullback = xp.vjp(lambda v: getattr(nn, name)(v, table, bins, *options), x)
    # A coordinate's rounding moves a sample in proportion to the size of the image.
    ulps = 1 if dtype.itemsize == 2 else 8 + 2 * max(shape[2:])
    for result in (y, getattr(nn, name)(x, table, bins, *options)):
        assert_close(result, wanted, ulps if name == "roi_align" else 0, abs(widen(a)).max(), dtype)
    if layout == "last":
        assert y._layout.strides[1] == 1
    ran, (got,) = launches(pullback, put(g))
    assert_close(got, gradient, ulps, abs(gradient).max(), dtype)
    return " ".join(launch.sku for launch in ran)


@BOTH
@pytest.mark.parametrize("layout", ["first", "last", "strided", "shifted"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@ON_CPU
def test_composites(name, layout, dtype, device, monkeypatch):
    monkeypatch.setattr(composite, "MOST_GATHERED", 5000)
    check(name, (2, 3, 11, 14), 12, (3, 2), 0.5, dtype=dtype, layout=layout)


@BOTH
@pytest.mark.parametrize(
    ("channels", "layout", "dtype"),
    [
        (3, "strided", xp.float64),
        (7, "last", xp.float32),
        (8, "last", xp.float32),
        (15, "first", xp.float16),
        (35, "first", xp.float32),
        (34, "shifted", xp.float32),
        (136, "last", xp.bfloat16),
        (258, "first", xp.bfloat16),
    ],
    ids=str,
)
def test_kernels(name, channels, layout, dtype, gpu):
    check(name, (2, channels, 9, 13), 5, (3, 7), dtype=dtype, layout=layout)


@pytest.mark.parametrize("ratio", [-1, 1, 2, 9])
@pytest.mark.parametrize("aligned", [False, True])
def test_sampling_options(ratio, aligned, device):
    odd = [[1, 9.25, 7.25, 2, 1], [0, 3, 3, 3, 3], [0, -90.25, -70, 200, 150.5], [1, 80, 80, 90, 90], [0, 0, 0, 42, 34]]
    boxes = [*plain.random_regions(9, (2, 1, 34, 42)), *odd]
    for algorithm in ("roi_tiles", "roi_atomic"):
        with plans.prefer(algorithm=algorithm):
            check("roi_align", (2, 3, 17, 21), boxes, (4, 2), 0.5, ratio, aligned)


def test_the_choice_of_backward_plan(emulated):
    assert "atomic" in check("roi_align", (1, 15, 8, 16), 3, (2, 2))
    assert "tiles" in check("roi_align", (1, 16, 8, 16), 3, (2, 2))
    assert "atomic" in check("roi_align", (1, 16, 4, 24), 3, (2, 2))


@pytest.mark.parametrize(
    ("channels", "layout", "dtype", "count"),
    [
        (3, "first", xp.float32, 1025),
        (34, "last", xp.float64, 33),
        (260, "first", xp.float16, 4),
        (66, "last", xp.float32, 4),
    ],
    ids=str,
)
def test_deterministic_gradients(channels, layout, dtype, count, gpu):
    with plans.prefer(deterministic=True):
        ran = check("roi_align", (2, channels, 5, 9), count, (2, 5), dtype=dtype, layout=layout)
    assert "tiles" in ran


def test_deterministic_maxima(gpu):
    with plans.prefer(deterministic=True):
        assert "accumulate.runs" in check("roi_pool", (2, 3, 9, 13), 5, (3, 7))


@BOTH
def test_kernels_agree_with_composites(name, gpu):
    x, boxes = put(noise((2, 3, 9, 13))), put(plain.random_regions(6, (2, 3, 9, 13)), xp.float32)
    plan = plans.select(getattr(nn, name), x, boxes, 3)
    assert plan.sku == f"{name}.planes"
    with plans.prefer(backend="composite"):
        ran, wanted = launches(getattr(nn, name), x, boxes, 3)
    assert not any(launch.sku.startswith("roi") for launch in ran)
    assert_close(plan.run(x, boxes), wanted, 16, 1)


def test_wide_offsets(emulated, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 900)
    plans.clear()
    check("roi_pool", (2, 16, 9, 13), 5, (3, 2))
    for algorithm in ("roi_tiles", "roi_atomic"):
        with plans.prefer(algorithm=algorithm):
            check("roi_align", (2, 16, 9, 13), 5, (3, 2))
    plans.clear()


def test_an_image_too_long_for_the_taps_takes_the_composite(gpu):
    x = put(noise((1, 1, 1, (256 << 10) // 8)))
    ran, y = launches(nn.roi_align, x, put(np.float32([[0, 0, 0, 4, 1]])), 1, 1.0, -1, True)
    assert not any(launch.sku.startswith("roi") for launch in ran)
    assert_close(y, widen(x)[..., :4].mean(3, keepdims=True), 8, 1)


@BOTH
def test_a_list_of_boxes(name, device):
    x, boxes = put(noise((3, 2, 9, 13))), plain.random_boxes(5, 8).astype(np.float32)
    table = np.hstack([np.float32([[0], [0], [2], [2], [2]]), boxes])
    parts = [put(boxes[:2]), put(boxes[:0]), put(boxes[2:])]
    assert_equal(getattr(nn, name)(x, parts, 2), np.asarray(getattr(nn, name)(x, table.tolist(), 2)))


@BOTH
def test_nothing_to_pool(name, device):
    pool, box = getattr(nn, name), put(np.float32([[0, 0, 0, 2, 2]]))
    for boxes in ([], box[:0]):
        assert_equal(pool(put(noise((1, 2, 4, 4))), boxes, (2, 3)), np.zeros((0, 2, 2, 3), np.float32))
    assert_equal(pool(put(noise((1, 0, 4, 4))), box, 2), np.zeros((1, 0, 2, 2), np.float32))
    assert_equal(pool(put(noise((1, 1, 0, 4))), box, 2), np.zeros((1, 1, 2, 2), np.float32))


@pytest.mark.parametrize("algorithm", ["roi_tiles", "roi_atomic"])
@pytest.mark.parametrize(("name", "options"), [("roi_align", ()), ("roi_align", (1.0, 2, True)), ("roi_pool", ())])
def test_wild_coordinates(name, options, algorithm, device):
    wild = [[0, 1, 1, 5, 5] for _ in range(20)]
    for row, box in enumerate(wild):
        box[1 + row % 4] = (np.nan, np.inf, -np.inf, 3e38, -1e10)[row // 4]
    boxes = put(np.float32([*wild, [0, -1.6e7, -1.6e7, 1.6e7, 1.6e7], [0, 1.6e7, 0, -1.6e7, 4], [0, 1, 1, 5, 5]]))
    with plans.prefer(algorithm=algorithm):
        y, pullback = xp.vjp(
            lambda v: getattr(nn, name)(v, boxes, 2, *options), xp.ones((1, 3, 8, 8), dtype=xp.float32)
        )
        (gradient,) = pullback(xp.ones_like(y))
    assert not np.asarray(y[:20]).any()
    assert_close(y[-1], np.ones((3, 2, 2)))
    assert_close(xp.sum(gradient), widen(y).sum(), 64)


@pytest.mark.parametrize("algorithm", ["roi_tiles", "roi_atomic"])
def test_nan_stays_where_it_is_sampled(algorithm, device):
    a, g = np.ones((1, 3, 8, 8), np.float32), np.ones((1, 3, 2, 2), np.float32)
    a[0, 0, 0, 0] = a[0, 1, 2, 2] = g[0, 0, 0, 0] = np.nan
    with plans.prefer(algorithm=algorithm):
        y, pullback = xp.vjp(lambda v: nn.roi_align(v, put(np.float32([[0, 2, 2, 6, 6]])), 2, aligned=True), put(a))
        assert np.argwhere(np.isnan(widen(y))).tolist() == [[0, 1, 0, 0]]
        spoilt = np.argwhere(np.isnan(widen(pullback(put(g))[0])))
    assert spoilt.tolist() == [[0, 0, i, j] for i in (2, 3) for j in (2, 3)]


def test_maxima_pass_over_nan_and_take_the_first_of_equals(device):
    a = np.float32([[[[np.nan, 2, 2, np.nan, -np.inf, np.nan]]]])
    y, pullback = xp.vjp(lambda v: nn.roi_pool(v, put(np.float32([[0, 0, 0, 8, 0]])), (1, 3)), put(a))
    assert_equal(y, [[[[2, -np.inf, 0]]]])
    assert_equal(pullback(xp.ones_like(y))[0], [[[[0, 1, 0, 0, 0, 0]]]])


@BOTH
@pytest.mark.parametrize("image", [2, -1, np.nan, 1e30])
def test_a_bad_image_number(name, image, device):
    x, boxes = put(noise((2, 3, 8, 8))), put(np.float32([[0, 1, 1, 5, 5], [image, 1, 1, 5, 5]]))
    with pytest.raises(IndexError, match=f"out of bounds in {name}"):
        np.asarray(xp.grad(lambda v: xp.sum(getattr(nn, name)(v, boxes, 2)))(x))
    assert getattr(nn, name)(x, boxes[:1], 2).shape == np.asarray(x[:1, :, :2, :2]).shape


@BOTH
def test_second_derivatives(name, device):
    boxes = put(plain.random_regions(3, (2, 2, 5, 6)))
    check_gradients(lambda x: getattr(nn, name)(x * x, boxes, 2) ** 2, noise((2, 2, 5, 6), xp.float64))


def test_later_writes_do_not_reach_the_gradient(device):
    boxes = put(np.float32([[0, 0, 0, 2, 2]]))
    y, pullback = xp.vjp(lambda v: nn.roi_align(v, boxes, 1, aligned=True), put(noise((1, 1, 2, 3))))
    boxes[0, 3] = 3
    assert_equal(pullback(xp.ones_like(y))[0], [[[[0.25, 0.25, 0]] * 2]])


@BOTH
@ON_CPU
def test_bad_arguments(name, device):
    pool, x, box = getattr(nn, name), xp.ones((1, 1, 4, 4)), xp.zeros((1, 5))
    for error, arguments in [
        (ValueError, (x[0], box, 2)),
        (ValueError, (x, box[:, :4], 2)),
        (ValueError, (x, [box], 2)),
        (ValueError, (x, box, 0)),
        (ValueError, (x, box, (1, 2, 3))),
        (TypeError, (x > 0, box, 2)),
        (TypeError, (x, box > 0, 2)),
        (TypeError, (x, box, 2, "half")),
        (IndexError, (x[:0], box, 2)),
        (IndexError, (x, [box[:, 1:]] * 2, 2)),
    ]:
        with pytest.raises(error, match=name):
            pool(*arguments)
    with pytest.raises(NotImplementedError, match="roi_align, for its boxes"):
        xp.grad(lambda b: xp.sum(nn.roi_align(x, b, 2)))(box)


@pytest.mark.parametrize("layout", ["first", "last"])
@pytest.mark.parametrize(
    ("name", "options"), [("roi_align", (0.5,)), ("roi_align", (0.5, 2, True)), ("roi_pool", (0.5,))]
)
def test_against_torchvision(name, options, layout, real_gpu):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    a, g = noise((2, 128, 50, 67)), noise((300, 128, 7, 7), seed=1)
    boxes = plain.random_regions(300, (2, 1, 100, 134)).astype(np.float32)
    # Keeps samples off the lines where they start to count as outside, at which rounding would decide.
    boxes[:, 1:] += np.float32([0.0137, 0.0291, 0.0419, 0.0073])
    tensor = torch.tensor(a, device="cuda", requires_grad=True)
    wanted = getattr(ops, name)(tensor, torch.tensor(boxes, device="cuda"), 7, *options)
    (gradient,) = torch.autograd.grad(wanted, tensor, torch.tensor(g, device="cuda"))
    y, pullback = xp.vjp(lambda v: getattr(nn, name)(v, put(boxes), 7, *options), arranged(a, layout))
    assert_close(y, wanted.detach().cpu().numpy(), 256, 4)
    assert_close(pullback(put(g))[0], gradient.cpu().numpy(), 256, float(gradient.abs().max()))


def over_boxes(function):
    def pooled(x, corners):
        images = xp.arange(len(x), dtype=corners.dtype, device=x.device)
        return function(x, xp.concat([images[:, None], corners], axis=1), 2)

    return pooled


SAMPLES = {
    "roi_align": samples.Call(
        "roi_align roi_atomic", samples.with_gradients(over_boxes(nn.roi_align)), (samples.IMAGES, samples.corners())
    ),
    # Every tile looks at every box, so the images are few.
    "roi_tiles": samples.Call(
        "roi_tiles",
        samples.with_gradients(over_boxes(nn.roi_align)),
        (samples.IMAGES, samples.corners()),
        preferences=samples.forcing("roi_tiles"),
        most=samples.NARROW,
    ),
    "roi_pool": samples.Call("roi_pool", over_boxes(nn.roi_pool), (samples.IMAGES, samples.corners())),
}
