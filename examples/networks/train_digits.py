"""Train a small convolutional network on the handwritten digits that scikit-learn ships, and test it on unseen ones."""

import argparse
import math

from optimizers import AdamW
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import baracuda_array as xp
from baracuda_array import nn

LAYERS = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "fc": (10, 32 * 4 * 4)}
BATCH, RATE = 64, 0.01


def initial(rng):
    params = {}
    for name, shape in LAYERS.items():
        params[f"{name}.weight"] = rng.standard_normal(shape, xp.float32) / math.sqrt(math.prod(shape[1:]))
        params[f"{name}.bias"] = xp.zeros(shape[0], dtype=xp.float32)
    return params


def logits(params, images):
    """The score of each digit, for `images` of (samples, 1, 8, 8)."""
    x = nn.relu(nn.conv2d(images, params["conv1.weight"], params["conv1.bias"], padding=1))
    x = nn.relu(nn.conv2d(x, params["conv2.weight"], params["conv2.bias"], padding=1))
    x = nn.max_pool2d(x, 2)
    return nn.linear(xp.reshape(x, (len(x), -1)), params["fc.weight"], params["fc.bias"])


def loss(params, images, labels):
    return nn.cross_entropy(logits(params, images), labels, label_smoothing=0.1)


def train(images, labels, epochs, rng):
    params, loss_and_gradients = initial(rng), xp.value_and_grad(loss)
    optimizer = AdamW(params)
    with trange(epochs, unit="epoch") as progress:
        for epoch in progress:
            optimizer.lr = RATE * (1 - epoch / epochs)
            order, total = rng.permutation(len(images)), 0.0
            for start in range(0, len(images), BATCH):
                batch = order[start : start + BATCH]
                value, gradients = loss_and_gradients(params, images[batch], labels[batch])
                optimizer.step(params, gradients)
                total += value * len(batch)
            # Reading a number waits for the device, so that is done once an epoch.
            progress.set_postfix(loss=f"{float(total) / len(images):.3f}")
    return params


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--epochs", type=int, default=8, help="passes over the training images")
    parser.add_argument("--seed", type=int, default=0, help="of the first weights and of the order of the images")
    options = parser.parse_args(arguments)
    if options.epochs < 1 or options.seed < 0:
        parser.error(f"--epochs must be 1 or more and --seed 0 or more, got {options.epochs} and {options.seed}")

    digits = load_digits()
    pixels = (digits.images[:, None] / 16).astype("float32")
    parts = train_test_split(pixels, digits.target, test_size=0.25, random_state=0, stratify=digits.target)
    images, unseen, labels, answers = map(xp.asarray, parts)
    params = train(images, labels, options.epochs, xp.random.default_rng(options.seed))
    accuracy = float(xp.mean(xp.argmax(logits(params, unseen), axis=1) == answers))
    print(f"accuracy {accuracy:.1%} on {len(unseen)} held-out images, on {unseen.device}")


if __name__ == "__main__":
    main()
