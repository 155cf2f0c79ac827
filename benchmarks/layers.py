"""The workloads of `nn`. Each function gets ours, or `torch.nn.functional` with `torchvision.ops`, as its namespace."""

import torch
from workloads import Input, add


def both_ways(suite, name, function, *inputs, traffic=(2, 3), varied=1, **options):
    add(suite, f"{name}, forward", function, *inputs, traffic=traffic[0], **options)
    add(suite, f"{name}, backward", function, *inputs, traffic=traffic[1], varied=varied, **options)


def normal(*shape, dtype="bfloat16", channels_last=False):
    return Input(shape, dtype, normal=True, channels_last=channels_last)


def softmax(suite, shape, dim=-1, dtype="bfloat16"):
    name = f"softmax {'x'.join(map(str, shape))}" + f" axis {dim}" * (dim != -1) + f" {dtype}" * (dtype != "bfloat16")
    both_ways(suite, name, lambda nn, x: nn.softmax(x, dim=dim), normal(*shape, dtype=dtype))


def layer_norm(nn, x, weight, bias):
    return nn.layer_norm(x, x.shape[-1:], weight, bias)


def group_norm(nn, x, weight, bias):
    return nn.group_norm(x, 32, weight, bias)


def instance_norm(nn, x, weight, bias):
    return nn.instance_norm(x, weight=weight, bias=bias)


def batch_norm(nn, x, weight, bias):
    return nn.batch_norm(x, None, None, weight, bias, training=True)


def upsample(nn, x):
    return nn.interpolate(x, scale_factor=2, mode="bilinear")


def max_pool(nn, x):
    return nn.max_pool2d(x, 3, 2, 1)


def convolve(nn, x, weight):
    return nn.conv2d(x, weight, padding=1)


def depthwise(nn, x, weight):
    return nn.conv2d(x, weight, padding=weight.shape[-1] // 2, groups=x.shape[1])


def causal(nn, query, key, value):
    return nn.scaled_dot_product_attention(query, key, value, is_causal=True)


def ctc(nn, scores, targets):
    # PyTorch's gradient is right only through a log_softmax.
    (frames, samples, _), labels = scores.shape, targets.shape[1]
    return nn.ctc_loss(nn.log_softmax(scores, dim=-1), targets, (frames,) * samples, (labels,) * samples)


def rotation():
    turn = torch.tensor([[0.9, 0.2, 0], [-0.2, 0.9, 0]], device="cuda")
    return torch.nn.functional.affine_grid(turn.expand(16, 2, 3), (16, 64, 128, 128), align_corners=False)


def boxes(count, extent):
    """Corners within `extent`, and sides of 4 to 24% of it."""
    corner, sides = torch.rand(2, count, 2, device="cuda") * extent
    return torch.cat([corner, corner + 0.04 * extent + 0.2 * sides], 1)


def regions():
    return torch.cat([torch.randint(2, (1000, 1), device="cuda"), boxes(1000, 150)], 1)


# nn: the layers that are bound by memory

for shape in ((32768, 4096), (1024, 131072), (1 << 21, 64)):
    softmax("nn", shape)
tokens, feature, maps, channel = normal(32768, 4096), normal(4096), normal(32, 256, 128, 128), normal(256)
images, features = normal(16, 64, 128, 128, dtype="float32"), normal(2, 256, 200, 200, dtype="float32")
both_ways("nn", "layer_norm", layer_norm, tokens, feature, feature, varied=3)
both_ways("nn", "rms_norm", lambda nn, x, w: nn.rms_norm(x, (4096,), w, 1e-5), tokens, feature, varied=2)
both_ways("nn", "group_norm", group_norm, maps, channel, channel, varied=3)
both_ways("nn", "instance_norm", instance_norm, maps, channel, channel, varied=3)
logits, classes = normal(4096, 50304), Input((4096,), "int64", high=50304)
both_ways("nn", "cross_entropy", lambda nn, x, target: nn.cross_entropy(x, target), logits, classes, traffic=(1, 2))
both_ways("nn", "interpolate", upsample, images, traffic=(5, 5))
both_ways("nn", "pixel_shuffle", lambda nn, x: nn.pixel_shuffle(x, 2), images, traffic=(2, 2))
both_ways("nn", "max_pool2d", max_pool, images, traffic=(1.25, 1.25))
sample = {"traffic": (2, 2), "tolerance": 2e-4}
both_ways("nn", "grid_sample", lambda nn, *a: nn.grid_sample(*a, align_corners=False), images, rotation, **sample)
pooled = {"traffic": (0, 0), "tolerance": 1e-3}
both_ways("nn", "roi_align", lambda nn, x, r: nn.roi_align(x, r, 7), features, regions, **pooled)
scores = lambda: torch.randperm(20000, device="cuda").float()  # noqa: E731
add("nn", "nms", lambda nn, b, s: nn.nms(b, s, 0.5), lambda: boxes(20000, 500).round(), scores)

# dense: the layers that are bound by arithmetic. bespoke: the same with our own kernel forced, beside PyTorch's cuDNN

for side, dtype in ((8192, "bfloat16"), (4096, "float32")):
    add("dense", f"linear {side} {dtype}", lambda nn, x, w: nn.linear(x, w), *[normal(side, side, dtype=dtype)] * 2)
for width, side in ((64, 56), (256, 14)):
    for channels_last in (False, True):
        name = f"conv2d 3x3, {width} channels" + " last" * channels_last
        shapes = (128, width, side, side), (width, width, 3, 3)
        operands = [normal(*shape, channels_last=channels_last) for shape in shapes]
        both_ways("dense", name, convolve, *operands, traffic=(0, 0), varied=2)
        if channels_last:
            add("bespoke", f"{name}, forward", convolve, *operands)
both_ways("dense", "causal attention", causal, *[normal(4, 32, 4096, 128)] * 3, traffic=(0, 0), varied=3)

# layers: other functions, shapes and layouts

softmax("layers", (2048, 50257))
softmax("layers", (65536, 1001), dtype="float32")
softmax("layers", (32, 21, 65536), 1, "float32")
narrow, last = normal(768, dtype="float32"), normal(32, 256, 64, 64, channels_last=True)
both_ways("layers", "layer_norm 768 float32", layer_norm, normal(65536, 768, dtype="float32"), narrow, narrow, varied=3)
both_ways("layers", "group_norm channels-last", group_norm, last, channel, channel, varied=3)
both_ways("layers", "batch_norm", batch_norm, normal(128, 256, 28, 28), channel, channel, varied=3)
both_ways("layers", "batch_norm channels-last", batch_norm, last, channel, channel, varied=3)
both_ways("layers", "interpolate channels-last", upsample, last, traffic=(5, 5))
both_ways("layers", "gelu", lambda nn, x: nn.gelu(x), tokens)
both_ways("layers", "silu", lambda nn, x: nn.silu(x), tokens)
both_ways("layers", "glu", lambda nn, x: nn.glu(x), tokens, traffic=(1.5, 2.5))
words = Input((65536,), "int64", high=50257)
both_ways("layers", "embedding", lambda nn, w, i: nn.embedding(i, w), normal(50257, 768), words, traffic=(0, 0))
both_ways("layers", "max_pool2d channels-last", max_pool, last, traffic=(1.25, 1.25))
both_ways("layers", "avg_pool2d", lambda nn, x: nn.avg_pool2d(x, 2), images, traffic=(1.25, 1.25))
both_ways("layers", "depthwise 3x3", depthwise, normal(64, 128, 56, 56), normal(128, 1, 3, 3), varied=2)
planes, taps = normal(64, 96, 56, 56, channels_last=True), normal(96, 1, 7, 7)
both_ways("layers", "depthwise 7x7 channels-last", depthwise, planes, taps, varied=2)
heads = [normal(8, 12, 1024, 64, dtype="float32")] * 3
both_ways("layers", "causal attention float32", causal, *heads, traffic=(0, 0), varied=3, tolerance=1e-4)
frames, spelled = normal(400, 64, 64, dtype="float32"), lambda: torch.randint(1, 64, (64, 80), device="cuda")
both_ways("layers", "ctc_loss", ctc, frames, spelled, traffic=(0, 0), tolerance=2e-3)
