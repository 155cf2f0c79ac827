"""The losses and distances that are composites, against PyTorch."""

import inspect
import math

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
cpu_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)
cpu_or_cuda = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)

X, Y, Z = (noise((6, 5), xp.float64, seed) for seed in range(3))
P, Q, SIGNS = 1 / (1 + np.exp(X)), 1 / (1 + np.exp(Y)), np.sign(Z)
CLASSES = np.array([0, 4, 2, 2, 1, 3])
LISTS = np.array([[3, 0, -1, 1, 2], [-1, 0, 0, 0, 0], [4, 3, 2, 1, 0], [1, 1, -1, -1, -1], [2, -1, 2, 0, 0], [0] * 5])


def manhattan(a, b):
    return abs(a - b).sum(-1)


#: The name, the arrays, how many of those have a gradient, and the options. Arrays among the options are weights.
CASES = [
    ("mse_loss", (X, Y), 2, {"weight": P}),
    ("mse_loss", (X, Y[0]), 2, {}),
    ("l1_loss", (X, Y), 2, {"weight": P}),
    ("smooth_l1_loss", (X, Y), 2, {"beta": 0.7}),
    ("smooth_l1_loss", (X, Y), 2, {"beta": 0.0}),
    ("huber_loss", (X, Y), 2, {"delta": 0.7, "weight": P}),
    ("binary_cross_entropy", (P, Q), 2, {"weight": P[0]}),
    ("binary_cross_entropy_with_logits", (9 * X, Q), 2, {"weight": P[:, :1], "pos_weight": 3 * Q[0]}),
    ("binary_cross_entropy_with_logits", (X, Q), 2, {}),
    ("soft_margin_loss", (X, SIGNS), 1, {}),
    ("kl_div", (X, Q), 2, {}),
    ("kl_div", (X, Y), 2, {"log_target": True}),
    ("poisson_nll_loss", (X, 4 * Q), 2, {"full": True}),
    ("poisson_nll_loss", (P, 4 * Q), 2, {"log_input": False, "eps": 0.01}),
    ("gaussian_nll_loss", (X, Y, P), 3, {"full": True}),
    ("gaussian_nll_loss", (X, Y, P[:, 0]), 3, {}),
    ("gaussian_nll_loss", (X, Y, P[:1]), 3, {}),
    ("gaussian_nll_loss", (X, Y), 2, {"var": 0.3}),
    ("hinge_embedding_loss", (X, SIGNS), 1, {"margin": 0.5}),
    ("margin_ranking_loss", (X, Y, SIGNS), 3, {"margin": 0.5}),
    ("cosine_embedding_loss", (X, Y, SIGNS[:, 0]), 2, {"margin": -0.2}),
    ("cosine_embedding_loss", (X[0], Y[0], np.array(1)), 2, {}),
    ("multi_margin_loss", (X, CLASSES), 1, {"p": 2, "margin": 0.7, "weight": P[0]}),
    ("multi_margin_loss", (X[0], np.array(2)), 1, {}),
    ("multi_margin_loss", (X[0], CLASSES[:1]), 1, {}),
    ("multilabel_margin_loss", (X, LISTS), 1, {}),
    ("multilabel_margin_loss", (X[0], LISTS[0]), 1, {}),
    ("multilabel_soft_margin_loss", (X, Q), 2, {"weight": P[0]}),
    ("triplet_margin_loss", (X, Y, Z), 3, {"swap": True, "eps": 0.01}),
    ("triplet_margin_loss", (X, Y, Z[:1]), 3, {"p": 3, "margin": 0.3}),
    ("triplet_margin_with_distance_loss", (X, Y, Z), 3, {}),
    ("triplet_margin_with_distance_loss", (X, Y, Z), 3, {"distance_function": manhattan, "swap": True}),
    ("cosine_similarity", (X, Y), 2, {}),
    ("cosine_similarity", (X[:, None], Y), 2, {"dim": -1}),
    ("cosine_similarity", (X, Y[:, :1]), 2, {"dim": 0}),
    ("pairwise_distance", (X, Y), 2, {"keepdim": True}),
    *[("pairwise_distance", (X, Y[0]), 2, {"p": p}) for p in (1, 0.5, -1, math.inf)],
    *[("pdist", (X,), 1, {"p": p}) for p in (2, 1, 3, 0.5, math.inf)],
]
FIRST = list({case[0]: case for case in reversed(CASES)}.values())


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case[0])


def check(case, dtype=xp.float64, **more):
    name, arrays, varied, options = case
    weights = {key: value for key, value in options.items() if isinstance(value, np.ndarray)}

    def call(nn, *given):
        placed = dict(zip(weights, given[len(arrays) :], strict=True))
        return getattr(nn, name)(*given[: len(arrays)], **options | placed | more)

    given = [a.astype(dtype) if a.dtype.kind == "f" else a for a in (*arrays, *weights.values())]
    agrees_with_torch(call, *given, wrt=range(varied), ulps=4 if dtype.itemsize == 2 else 64)


@cpu_only
@named(CASES)
def test_values_and_gradients(device, case):
    parameters = inspect.signature(getattr(nn, case[0])).parameters
    for dtype in FLOATS if "distance_function" not in case[3] else FLOATS[2:]:
        check(case, dtype)
    for reduction in ("none", "sum") * ("reduction" in parameters):
        check(case, reduction=reduction)
    for legacy in [{"size_average": False}, {"reduce": False}, {"reduce": True, "reduction": "sum"}]:
        if "reduce" in parameters:
            check(case, **legacy)


@named(FIRST)
def test_on_a_gpu(real_gpu, case):
    check(case, xp.float32)


@named([case for case in FIRST if case[0] in ("binary_cross_entropy", "multilabel_margin_loss", "pdist")])
def test_on_the_emulator(emulated, case):
    check(case, xp.float32)


@cpu_only
@named(FIRST)
def test_second_derivatives(device, case):
    name, arrays, varied, options = case
    check_gradients(lambda *a: getattr(nn, name)(*a, *arrays[varied:], **options), *arrays[:varied], tolerance=1e-5)


@cpu_only
@named(FIRST)
def test_strides_nan_and_no_rows(device, case):
    name, arrays, _, _ = case
    loss = getattr(nn, name)
    assert_close(loss(*(put(a[::-1].T.copy()).T[::-1] for a in arrays)), np.asarray(loss(*arrays)), 16, 1)
    empty = np.asarray(loss(*(a[:0] for a in arrays)))
    assert empty.shape == (0,) or np.isnan(empty)
    if name != "binary_cross_entropy":
        assert xp.any(xp.isnan(loss(arrays[0] * np.nan, *arrays[1:])))


def test_signatures_are_pytorchs():
    for name in {case[0] for case in CASES} | {"cross_entropy", "nll_loss", "ctc_loss"}:
        if inspect.isfunction(theirs := getattr(torch.nn.functional, name)):
            got, wanted = (inspect.signature(f).parameters.values() for f in (getattr(nn, name), theirs))
            assert [(p.name, p.kind, p.default) for p in got] == [(p.name, p.kind, p.default) for p in wanted]


EDGES, ZEROS, ONES = np.array([[0.0, 1, 0, 1]]), np.zeros((1, 4)), np.ones((1, 4))


@cpu_only
@named(
    [
        ("binary_cross_entropy", (EDGES, np.array([[0.0, 0, 1, 1]])), 1, {}),
        ("binary_cross_entropy_with_logits", (np.array([[0.0, 1e4, -1e4, 0]]), EDGES), 2, {}),
        ("kl_div", (ONES, EDGES), 1, {"reduction": "batchmean"}),
        ("kl_div", (X, Q), 2, {"reduction": "batchmean"}),
        ("l1_loss", (EDGES, ZEROS), 2, {}),
        ("huber_loss", (EDGES, ZEROS), 2, {}),
        ("poisson_nll_loss", (ONES, EDGES), 1, {"full": True}),
        ("gaussian_nll_loss", (ONES, ZEROS, EDGES), 3, {"eps": 0.1}),
        ("hinge_embedding_loss", (ONES / 2, EDGES - 1), 1, {}),
        ("margin_ranking_loss", (EDGES, ZEROS, ONES), 2, {}),
        ("multi_margin_loss", (EDGES, np.array([1])), 1, {}),
        ("multilabel_margin_loss", (EDGES, np.array([[1, -1, 0, 0]])), 1, {}),
        ("cosine_similarity", (ZEROS, EDGES), 2, {}),
        ("cosine_similarity", (ONES / 100, EDGES), 2, {"eps": 0.1}),
        ("cosine_embedding_loss", (ZEROS, EDGES, np.array([1])), 2, {}),
        ("pairwise_distance", (EDGES, EDGES), 2, {"eps": 0}),
        ("pdist", (np.concatenate([EDGES, EDGES, ONES]),), 1, {}),
        ("pdist", (np.concatenate([EDGES, ONES]),), 0, {"p": 0}),
    ]
)
def test_kinks_and_ends(device, case):
    check(case, xp.float32)


@cpu_only
def test_the_logistic_loss_curves_at_zero(device):
    assert_close(xp.grad(xp.grad(lambda x: nn.binary_cross_entropy_with_logits(x, 1.0)))(0.0), 0.25)
    assert_close(nn.binary_cross_entropy_with_logits(50.0, 1.0), math.exp(-50))


@cpu_only
def test_result_dtypes(device):
    half = put(X, xp.float16)
    assert nn.mse_loss(half, put(Y, xp.float32)).dtype == xp.float32
    for target in (Y.tolist(), LISTS, LISTS > 0):
        assert nn.mse_loss(half, target, weight=P).dtype == xp.float16
    assert_equal(nn.mse_loss(xp.full(4096, 200, dtype=xp.float16), xp.zeros(4096, dtype=xp.int8)), np.float16(40000))


@cpu_only
def test_pdist_in_parts(device, monkeypatch):
    monkeypatch.setattr("baracuda_array.nn._distances.MOST_DIFFERENCES", 4 * X.size)
    check(("pdist", (X,), 1, {}))


def test_a_loss_is_one_pass(gpu):
    p, q = put(P, xp.float32), put(Q, xp.float32)
    assert len(launches(nn.mse_loss, p, q)[0]) == len(launches(nn.binary_cross_entropy_with_logits, p, q)[0]) == 1


@cpu_only
def test_warnings(device):
    with pytest.warns(UserWarning, match=r"l1_loss: .* broadcast to \(6, 6\)") as caught:
        nn.l1_loss(X[:, :1], Y[:, 0])
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="batchmean"):
        nn.kl_div(X, Q)


@cpu_or_cuda
@pytest.mark.parametrize(
    ("error", "name", "arrays"),
    [
        (ValueError, "binary_cross_entropy", (P + 0.5, Q)),
        (ValueError, "binary_cross_entropy", (P, -Q)),
        (ValueError, "gaussian_nll_loss", (X, Y, Z)),
        (IndexError, "multi_margin_loss", (X, CLASSES + 1)),
        (IndexError, "multi_margin_loss", (X, CLASSES - 1)),
        (IndexError, "multilabel_margin_loss", (X, LISTS - 1)),
    ],
)
def test_bad_values_raise_by_the_next_wait(device, error, name, arrays):
    with pytest.raises(error, match=f"out of .* in {name}|{name}: .* (must|cannot) be"):
        float(getattr(nn, name)(*map(put, arrays)))
    xp.synchronize()


@cpu_only
@pytest.mark.parametrize(
    ("name", "arrays", "options", "words"),
    [
        ("mse_loss", (CLASSES, CLASSES), {}, "real floats"),
        ("mse_loss", (X, Y + 1j), {}, "complex"),
        ("mse_loss", (X, Y.T), {}, "broadcast"),
        ("mse_loss", (X, Y), {"reduction": "max"}, "reduction"),
        ("l1_loss", (X[0], Y[0]), {"weight": P}, "weight"),
        ("huber_loss", (X, Y), {"delta": 0}, "delta"),
        ("smooth_l1_loss", (X, Y), {"beta": -1}, "beta"),
        ("binary_cross_entropy", (P, Q[0]), {}, "input's shape"),
        ("binary_cross_entropy_with_logits", (X, Q), {"pos_weight": CLASSES}, "pos_weight"),
        ("gaussian_nll_loss", (X, Y, P[0]), {}, "var"),
        ("gaussian_nll_loss", (X, Y, -1.0), {}, "negative"),
        ("sigmoid_focal_loss", (X, Q), {"alpha": 2}, "alpha"),
        ("margin_ranking_loss", (X, Y, SIGNS[0]), {}, "number of axes"),
        ("cosine_embedding_loss", (X, Y, SIGNS), {}, "shapes"),
        ("multi_margin_loss", (X, CLASSES), {"p": 3}, "1 or 2"),
        ("multi_margin_loss", (X, CLASSES[:2]), {}, "each row"),
        ("multilabel_margin_loss", (X, CLASSES), {}, "input's shape"),
        ("triplet_margin_loss", (X, Y, Z), {"margin": 0}, "margin"),
        ("triplet_margin_with_distance_loss", (X, Y, Z), {"distance_function": 2}, "function"),
        ("cosine_similarity", (X, Y), {"dim": 2}, "axis"),
        ("pdist", (X[0],), {}, "matrix"),
        ("distance_box_iou_loss", (X, Y), {}, r"\(\.\.\., 4\)"),
    ],
)
def test_bad_arguments(device, name, arrays, options, words):
    with pytest.raises((TypeError, ValueError, IndexError), match=f"{name}: .*{words}"):
        getattr(nn, name)(*arrays, **options)


@cpu_or_cuda
@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (-1, 0.5)])
def test_focal_loss(device, alpha, gamma):
    def reference(x, y):
        right = torch.where(y == 1, x, -x).sigmoid()
        return -((1 - right) ** gamma) * right.log() * (1 if alpha < 0 else y * alpha + (1 - y) * (1 - alpha))

    arrays = np.float32(3 * X), np.float32(Y > 0)
    agrees_with_torch(lambda nn, x, y: nn.sigmoid_focal_loss(x, y, alpha, gamma), *arrays, reference=reference, ulps=16)


@cpu_or_cuda
@pytest.mark.parametrize("kind", ["generalized", "distance", "complete"])
def test_box_losses(device, kind):
    def reference(a, b):
        (low, high), (low2, high2) = a.split(2, -1), b.split(2, -1)
        shared = (high.minimum(high2) - low.maximum(low2)).clamp(min=0).prod(-1)
        union, hull = (high - low).prod(-1) + (high2 - low2).prod(-1) - shared, high.maximum(high2) - low.minimum(low2)
        if kind == "generalized":
            return 2 - shared / union - union / hull.prod(-1)
        loss = 1 - shared / union + ((low + high - low2 - high2) ** 2).sum(-1) / (4 * (hull**2).sum(-1))
        v = (2 / math.pi * (torch.atan2(*(high - low).T) - torch.atan2(*(high2 - low2).T))) ** 2
        return loss + (kind == "complete") * (v / (1 - shared / union + v)).detach() * v

    loss = getattr(nn, f"{kind}_box_iou_loss")
    boxes = [np.float32(np.hstack([c[:, :2], c[:, :2] + 0.5 + 2 * s[:, 2:4]])) for c, s in ((X, P), (Y, Q))]
    agrees_with_torch(lambda _, a, b: loss(a, b, eps=0), *boxes, wrt=(0, 1), reference=reference, ulps=32)
    assert_equal(loss(boxes[0][:0], boxes[1][:0], "mean"), np.float32(0))


def test_cosine_similarity_of_huge_and_tiny_vectors(device):
    scales = np.array([[1e20], [1e37], [1e-30], [1], [1e19], [1e-20]])
    a, b = (X * scales).astype("f"), (Y * scales[[0, 1, 2, 0, 3, 4]]).astype("f")
    agrees_with_torch(lambda nn, a, b: nn.cosine_similarity(a, b, eps=0), a, b, wrt=())
    agrees_with_torch(lambda nn, a, b: nn.cosine_similarity(a[:1], b[:1]), a, b, wrt=(0, 1), ulps=16)
    assert_equal(nn.cosine_similarity(put(a[:, :0]), put(b[:, :0])), np.zeros(6, "f"))
