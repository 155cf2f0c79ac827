"""Say what a photograph shows, with ResNet-18 trained on ImageNet. The weights are a download of 47 MB."""

import argparse
import importlib.resources
import sys

import checkpoints
import numpy as np
import resnet
from PIL import Image, ImageOps

import baracuda_array as xp
from baracuda_array import lax, nn

MODEL = "timm/resnet18.a1_in1k"
#: timm's checkpoints do not name ImageNet's classes. This model's config.json does, and only that file is fetched.
LABELS = "microsoft/resnet-50"
PHOTOGRAPH = importlib.resources.files("sklearn.datasets.images") / "china.jpg"


def load(model):
    """The model's arrays, and its settings for `prepared`."""
    # A deeper ResNet has all the arrays of this one, so its checkpoint would load.
    config = checkpoints.configuration(model, "num_classes", "pretrained_cfg", architecture="resnet18")
    return checkpoints.weights(model, resnet.shapes(config["num_classes"])), config["pretrained_cfg"]


def prepared(path, settings):
    """A batch of one image: the middle of the file's, scaled and normalised as the model was trained to expect."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file).convert("RGB")
    except OSError as error:
        raise SystemExit(f"cannot read the image {path}: {error}") from None
    side, (width, height) = settings["input_size"][-1], image.size
    kept = min(width, height) * settings["crop_pct"]
    middle = ((width - kept) / 2, (height - kept) / 2, (width + kept) / 2, (height + kept) / 2)
    pixels = xp.asarray(np.array(image.resize((side, side), Image.Resampling.BICUBIC, middle)), dtype=xp.float32)
    mean, deviation = (xp.asarray(settings[key], dtype=xp.float32) for key in ("mean", "std"))
    # A view with the channels first, of memory that has them last. The layers keep it so.
    return xp.permute_dims((pixels / 255 - mean) / deviation, (2, 0, 1))[None]


def class_names(source, count):
    """The name of each class by its number, or nothing if `source` does not name `count` classes."""
    try:
        names = checkpoints.configuration(source, "id2label")["id2label"] if source else {}
    except SystemExit as error:
        print(f"the classes have no names, because {error}", file=sys.stderr)
        return {}
    return {int(number): name for number, name in names.items()} if len(names) == count else {}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", default=PHOTOGRAPH, help="a file; by default one that scikit-learn ships")
    parser.add_argument(
        "--model", default=MODEL,
        help="a name on Hugging Face, or a folder with timm's config.json and model.safetensors (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument(
        "--labels", default=LABELS,
        help="a name or a folder whose config.json names the classes, or '' for their numbers (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument("--top", type=int, default=5, help="how many classes to print (default: %(default)s)")
    options = parser.parse_args(arguments)
    if options.top < 1:
        parser.error(f"--top must be 1 or more, got {options.top}")

    arrays, settings = load(options.model)
    chances = nn.softmax(resnet.logits(arrays, prepared(options.image, settings))[0], dim=-1)
    names = class_names(options.labels, len(chances))
    best, numbers = lax.top_k(chances, min(options.top, len(chances)))
    for chance, number in zip(best.tolist(), numbers.tolist(), strict=True):
        print(f"{chance:6.1%}  {names.get(number, f'class {number}')}")


if __name__ == "__main__":
    main()
