"""A model's files, from a folder or by name from Hugging Face. What goes wrong here ends the script with a message."""

import json
from pathlib import Path

import huggingface_hub
import safetensors
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer

import baracuda_array as xp


def locate(model, filename):
    """The path of one file of `model`. A download happens once, and is kept in Hugging Face's cache."""
    if Path(model).is_dir():
        if not (path := Path(model, filename)).is_file():
            raise SystemExit(f"the folder {model} has no {filename}")
        return path
    try:
        return Path(huggingface_hub.hf_hub_download(model, filename))
    except Exception as error:  # Each release of the client raises the errors of another HTTP library.
        reason = str(error).strip().partition("\n")[0]
        raise SystemExit(f"{model} is no folder, and Hugging Face did not give its {filename}: {reason}") from None


def has(model, filename):
    """Whether `model` has a file that it can do without. With no network, that is whether it was downloaded before."""
    if Path(model).is_dir():
        return Path(model, filename).is_file()
    try:
        huggingface_hub.hf_hub_download(model, filename)
    except EntryNotFoundError:
        return False
    return True


def settings(model, filename):
    """The dictionary in one of the model's JSON files."""
    path = locate(model, filename)
    try:
        found = json.loads(path.read_bytes())
    except ValueError as error:
        raise SystemExit(f"{path} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise SystemExit(f"{path} does not hold a JSON object")
    return found


def configuration(model, *needed, **assumed):
    """The model's config.json. It must have the `needed` keys, and must not contradict the `assumed` settings."""
    config = settings(model, "config.json")
    if missing := [key for key in needed if key not in config]:
        raise SystemExit(f"{model} is another kind of model: its config.json has no {missing[0]}")
    for key, value in assumed.items():
        if config.get(key, value) != value:
            raise SystemExit(f"{model} is another kind of model: its {key} is {config[key]}, and not {value}")
    return config


def tokenizer(model):
    """The model's tokenizer, without any padding or truncation that was saved with it."""
    path = locate(model, "tokenizer.json")
    try:
        found = Tokenizer.from_file(str(path))
    except Exception as error:  # It raises nothing narrower.
        raise SystemExit(f"{path} is not a tokenizer: {error}") from None
    found.no_padding()
    found.no_truncation()
    return found


def weights(model, shapes, prefix="", dtype=xp.float32):
    """The arrays that `shapes` names, as `dtype` on the default device. In the file a name can have the `prefix`."""
    path, arrays = locate(model, "model.safetensors"), {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            keys = {key.removeprefix(prefix): key for key in file.keys()}  # noqa: SIM118
            for name, shape in shapes.items():
                if name not in keys or tuple(file.get_slice(keys[name]).get_shape()) != shape:
                    raise SystemExit(f"{model} is another kind of model: it has no {name} of shape {shape}")
                arrays[name] = xp.asarray(file.get_tensor(keys[name]), dtype=dtype)
    except safetensors.SafetensorError as error:
        raise SystemExit(f"{path} is not a safetensors file: {error}") from None
    return arrays
