"""ResNet-18, as a function of a dictionary of arrays with the names that timm's and torchvision's checkpoints use."""

import math

import baracuda_array as xp
from baracuda_array import nn

WIDTHS = (64, 128, 256, 512)


def shapes(classes=1000, widths=WIDTHS):
    """The shape of each array."""
    result = {}

    def add(conv, norm, inputs, outputs, side):
        result[f"{conv}.weight"] = (outputs, inputs, side, side)
        result.update({f"{norm}.{part}": (outputs,) for part in ("weight", "bias", "running_mean", "running_var")})

    add("conv1", "bn1", 3, widths[0], 7)
    inputs = widths[0]
    for stage, width in enumerate(widths, 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            add(f"{block}.conv1", f"{block}.bn1", inputs, width, 3)
            add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if inputs != width:
                add(f"{block}.downsample.0", f"{block}.downsample.1", inputs, width, 1)
            inputs = width
    return result | {"fc.weight": (classes, inputs), "fc.bias": (classes,)}


def initial(rng, dtype=xp.float32, **sizes):
    """Arrays to start training from: He's normal weights, and norms that pass their input on."""

    def start(name, shape):
        if len(shape) > 1:
            return xp.astype(rng.standard_normal(shape, xp.float32) * math.sqrt(2 / math.prod(shape[1:])), dtype)
        return xp.full(shape, name.endswith(("weight", "running_var")), dtype=dtype)

    return {name: start(name, shape) for name, shape in shapes(**sizes).items()}


def split(arrays):
    """The parameters, which have gradients, and the running statistics, which `logits` itself updates in training."""
    running = {name: x for name, x in arrays.items() if ".running_" in name}
    return {name: x for name, x in arrays.items() if name not in running}, running


def logits(arrays, images, training=False):
    """The score of each class, for `images` of (samples, 3, height, width)."""

    def conv_norm(x, conv, norm, stride=1):
        weight = arrays[f"{conv}.weight"]
        x = nn.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = [arrays[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return nn.batch_norm(x, *parts, training=training)

    def residual(x, block, stride):
        y = nn.relu(conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv_norm(y, f"{block}.conv2", f"{block}.bn2")
        if stride > 1:
            x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        return nn.relu(x + y)

    x = nn.max_pool2d(nn.relu(conv_norm(images, "conv1", "bn1", 2)), 3, 2, 1)
    for stage in range(1, 5):
        x = residual(x, f"layer{stage}.0", 1 if stage == 1 else 2)
        x = residual(x, f"layer{stage}.1", 1)
    return nn.linear(xp.mean(x, axis=(2, 3)), arrays["fc.weight"], arrays["fc.bias"])
