"""box_iou, nms and batched_nms."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from tests import plain_boxes as plain
from tests import samples
from tests.gradients import check_gradients
from tests.support import FLOATS, LIGHT, assert_close, assert_equal, launches, noise, put, widen


def scene(count, extent=100, dtype=np.float32):
    """Whole coordinates, so that areas are exact; and scores with many ties."""
    scores = np.random.default_rng(1).integers(0, count // 3 + 1, count).astype(np.float32)
    return plain.random_boxes(count, extent).round().astype(dtype), scores


@pytest.mark.parametrize("dtype", [xp.int16, xp.float16, xp.float32, xp.float64], ids=str)
def test_overlaps(dtype, device):
    a = (scene(12, 25)[0] * 32).astype(dtype)
    wanted = np.array([plain.overlaps(box, a[3:].astype(float)) for box in a.astype(float)])
    assert wanted[:3].any()
    assert_close(nn.box_iou(put(a), put(a)[3:]), wanted, dtype=dtype if dtype is xp.float64 else xp.float32)


def test_formats_batches_and_gradients(device):
    a = plain.random_boxes(6, 4, smallest=0.5, largest=1) + noise((6, 4), xp.float64) / 50
    wanted, sizes = np.array([plain.overlaps(box, a) for box in a]), a[:, 2:] - a[:, :2]
    for fmt, anchor in (("xywh", a[:, :2]), ("cxcywh", a[:, :2] + sizes / 2)):
        boxes = put(np.hstack([anchor, sizes]))
        assert_close(nn.box_iou(xp.reshape(boxes, (2, 3, 4)), boxes, fmt), wanted.reshape(2, 3, 6), 16, 1)
    assert nn.box_iou(put(a[:0]), put(a)).shape == (0, 6)
    check_gradients(nn.box_iou, a[:2], a[2:], order=1)


@pytest.mark.parametrize("count", [1, 31, 33, 257, 1024, 1025, 2500])
def test_suppression(count, device):
    boxes, scores = scene(count)
    assert_equal(nn.nms(put(boxes), put(scores), 0.5), plain.nms(boxes, scores, 0.5))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtypes_and_strides(dtype, device):
    boxes, scores = scene(200, dtype=dtype)
    got = nn.nms(put(boxes[::-1].T.copy()).T[::-1], put(scores.repeat(2))[::2], 0.25)
    assert_equal(got, plain.nms(widen(boxes), scores, 0.25))


@pytest.mark.parametrize("threshold", [-0.5, 0, 1, np.nan])
def test_extreme_thresholds(threshold, device):
    boxes, scores = scene(1100)
    assert_equal(nn.nms(put(boxes), put(scores), threshold), plain.nms(boxes, scores, threshold))


def test_a_chain_in_which_each_box_depends_on_all_before(device):
    left = np.arange(1100, dtype=np.float32) * 2
    boxes = np.stack([left, 0 * left, left + 10, 0 * left + 1], 1)
    assert_equal(nn.nms(put(boxes), put(-left), 0.5), np.arange(0, 1100, 2))


def test_odd_boxes(device):
    assert_equal(nn.nms(put(np.float32([[0, 0, 2, 1], [0, 0, 1, 1]])), put(np.float32([0, 1])), 0.5), [1, 0], xp.int64)
    assert_equal(nn.nms(xp.zeros((0, 4)), xp.zeros(0), 0.5), np.zeros(0, np.int64))
    rows = [[0, 0, 4, 4], [0, np.nan, 4, 4], [0, 0, np.inf, 4], [-3e38, 0, 3e38, 4], [4, 4, 0, 0], [1, 1, 1, 1]]
    scores = np.float32([1, 2, 3, 4, 5, 6, np.nan, 0, 0, 0, 0, 0])
    assert_equal(nn.nms(put(np.float32(rows * 2)), put(scores), 0.5), [6, 5, 4, 3, 2, 1, 7, 8, 9, 10, 11])


@pytest.mark.parametrize("dtype", [xp.int64, xp.uint8, xp.float16], ids=str)
def test_groups(dtype, device):
    boxes, scores = scene(1300, 40)
    groups = (np.arange(1300) % 3).astype(dtype) + (2**60 if dtype is xp.int64 else 0)
    got = nn.batched_nms(put(boxes), put(scores), put(groups.repeat(2))[::2], 0.5)
    assert_equal(got, plain.nms(boxes, scores, 0.5, groups))


def test_the_device_decides(gpu):
    boxes, scores = map(put, scene(300))
    with xp.profile() as profile:
        kept = nn.nms(boxes, scores, 0.5)
    assert profile.launches[-1].sku == "nms.panels"
    assert len(profile.host_copies) <= 1
    with plans.prefer(backend="composite"):
        ran, wanted = launches(nn.nms, boxes, scores, 0.5)
    assert all(launch.sku != "nms.panels" for launch in ran)
    assert_equal(kept, np.asarray(wanted))


def test_suppression_inside_a_gradient(device):
    boxes, scores = scene(40)
    gradient = xp.grad(lambda s: xp.sum(s[nn.nms(put(boxes), s, 0.25)]))(put(scores))
    assert_equal(gradient, np.isin(np.arange(40), plain.nms(boxes, scores, 0.25)).astype(np.float32))


def test_bad_arguments(device):
    boxes, scores = map(put, scene(5))
    for error, function, arguments in [
        (ValueError, nn.nms, (boxes[:, :3], scores, 0.5)),
        (ValueError, nn.nms, (boxes, scores[1:], 0.5)),
        (TypeError, nn.nms, (boxes > 0, scores, 0.5)),
        (TypeError, nn.nms, (boxes, scores, None)),
        (ValueError, nn.batched_nms, (boxes, scores, scores[1:], 0.5)),
        (TypeError, nn.batched_nms, (boxes, scores, None, 0.5)),
        (ValueError, nn.box_iou, (boxes, boxes[0])),
        (ValueError, nn.box_iou, (boxes, boxes, "xywhr")),
    ]:
        with pytest.raises(error, match=function.__name__):
            function(*arguments)


def test_against_torchvision(real_gpu):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    count, repeats = (1500, 1) if LIGHT else (20_000, 10)
    boxes, scores = scene(count, 500)[0], np.random.default_rng(0).permutation(count).astype(np.float32)
    arrays = (boxes, scores, np.arange(count) % 7)
    ours, theirs = [put(a) for a in arrays], [torch.tensor(a, device="cuda") for a in arrays]
    for _ in range(repeats):
        assert_equal(nn.nms(*ours[:2], 0.5), ops.nms(*theirs[:2], 0.5).cpu().numpy())
    assert_equal(nn.batched_nms(*ours, 0.25), ops.batched_nms(*theirs, 0.25).cpu().numpy())
    assert_close(nn.box_iou(ours[0][:99], ours[0][:50]), ops.box_iou(theirs[0][:99], theirs[0][:50]).cpu().numpy())


def test_memory_is_linear_in_the_boxes(real_gpu):
    corner = np.stack(np.divmod(np.arange(3000 if LIGHT else 300_000), 600), 1).astype(np.float32)
    with plans.prefer(max_workspace_bytes=32 * len(corner)):
        kept = nn.nms(put(np.hstack([corner, corner + 1])), xp.zeros(len(corner), dtype=xp.float32), 0.5)
    assert_equal(kept, np.arange(len(corner)))


def one_of_each(boxes, scores):
    """A box's repeats are suppressed, so the survivors are a sum over the periods only once multiplied."""
    return nn.nms(xp.reshape(boxes, (-1, 4)), xp.reshape(scores, (-1,)), 0.3) * (len(boxes) // samples.PERIOD)


SAMPLES = {
    "nms": samples.Call(
        "nms_panels", one_of_each, (samples.corners(8), samples.period(8, dtype=xp.float32)), most=4 * 70_000
    )
}
