"""Under `deterministic=True` the bits do not depend on the caches, or on what is looked at along the way."""

import contextlib
import random
import sys

import gpt2
import numpy as np
import optimizers
import resnet
from scipy import fft, signal, special, stats

import baracuda_array as xp
from baracuda_array import lax, nn
from tests.support import LIGHT, assert_equal, assert_identical, noise, put

WATCHED = (__name__, "scipy.", "gpt2", "resnet", "optimizers", "baracuda_array.nn")


@contextlib.contextmanager
def debugger(share):
    """Print or store a `share` of the arrays that each function of the WATCHED modules holds when it returns."""
    chance = random.Random(0)

    def look(frame, event, result):
        if event == "return" and (module := frame.f_globals.get("__name__", "")).startswith(WATCHED):
            # A layer's scratch arrays have parts that nothing writes, and a checker would report reading them.
            ways = [xp.evaluate] if module.startswith("baracuda_array") else [repr, xp.evaluate]
            for x in (result, *frame.f_locals.values()):
                if isinstance(x, xp.Array) and chance.random() < share:
                    chance.choice(ways)(x)

    sys.setprofile(look if share else None)
    try:
        yield
    finally:
        sys.setprofile(None)


def assert_repeats(workload):
    """Run it ten times, four of them watched. The first and the last start with no plans or loaded kernels, and the
    last has no interpreter for its small groups either, as with an empty disk cache."""
    wanted = None
    for number, share in enumerate([0, 1, 0, 0.2, 0, 1, 0, 0.2, 0, 0]):
        if LIGHT and 1 < number < 9:
            continue
        if number in (0, 9):
            xp.plans.clear()
        with xp.plans.prefer(deterministic=True, interpret=number < 9):
            with debugger(share):
                results = workload()
            hosts = [np.asarray(x) for x in results]
        if wanted is None:
            assert all(np.isfinite(host).all() for host in hosts)
            wanted = [host.tobytes() for host in hosts]
        assert [i for i, host in enumerate(hosts) if host.tobytes() != wanted[i]] == [], f"in run {number}"


def trained(loss, start, optimizer):
    """A workload of one step, which gives the loss, the gradients and the new parameters."""

    def workload():
        params = dict(start)
        value, gradients = xp.value_and_grad(loss)(params)
        optimizer(params, 0.01).step(params, gradients)
        return [value, *gradients.values(), *params.values()]

    return workload


def test_a_step_of_a_small_network(gpu):
    tokens, labels = put(np.random.default_rng(0).integers(5, size=(6, 40))), put(np.arange(6) % 3)
    start = {"table": put(noise((5, 8))), "weight": put(noise((3, 8), seed=1))}

    def loss(params):
        x = nn.embedding(tokens, params["table"])
        pooled = xp.sum(nn.softmax(x * 0.5, 1) * x, axis=1)
        return nn.cross_entropy(nn.linear(pooled, params["weight"]), labels)

    assert_repeats(trained(loss, start, optimizers.SGD))


def test_a_step_of_gpt2(real_gpu):
    config = gpt2.Config(n_layer=2, n_head=12, n_embd=768, n_positions=512, vocab_size=2048)
    if LIGHT:
        config = gpt2.Config(n_layer=1, n_head=2, n_embd=128, n_positions=64, vocab_size=256)
    start = {name: put(x) for name, x in gpt2.initial(xp.random.default_rng(0), config, xp.bfloat16).items()}
    # Few tokens are common, as in text, so many gradients meet in a row of the embedding.
    tokens = np.random.default_rng(0).zipf(1.3, (8, config.n_positions + 1)) % config.vocab_size
    given, following = put(tokens[:, :-1]), put(tokens[:, 1:].reshape(-1))

    def loss(params):
        return nn.cross_entropy(xp.reshape(gpt2.logits(params, config, given), (-1, config.vocab_size)), following)

    assert_repeats(trained(loss, start, optimizers.AdamW))


def test_a_step_of_resnet(real_gpu):
    count, side, sizes = (4, 32, {"widths": (8, 16, 24, 32)}) if LIGHT else (32, 128, {})
    arrays = resnet.initial(xp.random.default_rng(0), xp.bfloat16, classes=100, **sizes)
    start, running = resnet.split({name: put(x) for name, x in arrays.items()})
    images = xp.permute_dims(put(noise((count, side, side, 3), xp.bfloat16)), (0, 3, 1, 2))
    labels = put(np.arange(count))

    def loss(params):
        statistics = {name: x.copy() for name, x in running.items()}
        return nn.cross_entropy(resnet.logits(params | statistics, images, training=True), labels)

    assert_repeats(trained(loss, start, optimizers.SGD))


def test_statistics_of_scipy(gpu):
    table = put(noise((8, 701)))

    def workload():
        scores = stats.zscore(table[:, 1:] - table[:, :-1], axis=1)
        return [scores, stats.tmean(table[:, 1:] * table[:, :-1], axis=1)]

    assert_repeats(workload)


def test_a_large_workload_of_scipy(real_gpu):
    table, vector = put(noise((20_000, 8 if LIGHT else 64))), put(noise(1 << (16 if LIGHT else 20), seed=1))

    def workload():
        scores = stats.zscore(table * table, axis=0)
        smooth = signal.fftconvolve(vector, vector[:129], mode="same")
        return [
            stats.skew(scores, axis=0),
            *stats.pearsonr(vector, smooth),
            special.logsumexp(scores, axis=1),
            fft.rfft(smooth),
            xp.linalg.eigvalsh(scores.T @ scores),
            xp.cumulative_sum(smooth),
        ]

    assert_repeats(workload)


def both_ways(loss, x):
    """The gradient of `loss(x, look)` where `look` does nothing, and where it prints."""
    with xp.plans.prefer(deterministic=True):
        return [xp.grad(loss)(x, look) for look in (id, repr)]


def test_the_gradient_of_a_branch_whose_operand_was_printed(gpu):
    def loss(x, look):
        y = x * 3
        look(y)
        inside = lax.cond(True, lambda y: y * 0.1 + y * y, lambda y: y, y)
        return xp.sum(inside + y * 0.7)

    quiet, printed = both_ways(loss, put(noise(200)))
    assert_identical(quiet, np.asarray(printed))


def test_the_gradient_of_a_shuffle_whose_broadcast_input_was_printed(gpu):
    weights = put(noise((1, 8, 8, 16)))

    def loss(x, look):
        y = x * 3
        look(y)
        return xp.sum(nn.pixel_shuffle(xp.broadcast_to(y, (1, 32, 4, 8)), 2) * weights)

    quiet, printed = both_ways(loss, put(noise((1, 1, 1, 8))))
    assert_identical(quiet, np.asarray(printed))


def test_unpooling_keeps_the_last_value_for_a_repeated_index(device):
    x, places = np.arange(600.0).reshape(1, 600), np.arange(600).reshape(1, 600) % 3
    with xp.plans.prefer(deterministic=True):
        results = [nn.max_unpool1d(put(x), put(places), 1) for _ in range(2)]
    for result in results:
        assert_equal(result[0, :4], [597, 598, 599, 0])
