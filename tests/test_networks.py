"""The models, optimisers and scripts of examples/networks. The reference models are those of transformers."""

import functools
import json
import re
import sys
from pathlib import Path

import checkpoints
import classify
import generate
import generate_llama
import gpt2
import huggingface_hub
import llama
import numpy as np
import optimizers
import pytest
import resnet
import safetensors.numpy
import tokenizers
import torch
import train_digits
from huggingface_hub.errors import HfHubHTTPError

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends import devices

from .support import LIGHT, assert_close, noise, put, widen

ROOT = Path(__file__).resolve().parents[1]
TINY_GPT2 = gpt2.Config(n_layer=1, n_head=2, n_embd=16, n_positions=12, vocab_size=23)
#: Its three pairs of features are kept, partly slowed and fully slowed by the scaling.
TINY_LLAMA = llama.Config(2, 4, 2, 6, 16, 24, 23, 12, 1e-3, True, 100.0, llama.RopeScaling(4.0, 1.0, 4.0, 64))
#: From the names of timm to those of transformers.
RENAMINGS = {
    r"^conv1": "resnet.embedder.embedder.convolution",
    r"^bn1": "resnet.embedder.embedder.normalization",
    r"^layer(\d)\.": lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers.",
    r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
    r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    r"^fc": "classifier.1",
}


@functools.cache
def _unreachable():
    """Why the hub cannot be reached, if so. Unlike a download, this request is not tried again."""
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(classify.MODEL, "config.json"), timeout=5)
    except HfHubHTTPError:
        return None
    except Exception as error:
        return f"Hugging Face cannot be reached: {error}"


@pytest.fixture(autouse=True)
def _without_the_checkout(monkeypatch):
    """transformers looks for a package named `kernels`, and would take our folder of CUDA sources for it."""
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if Path(entry).resolve() != ROOT])


@pytest.fixture
def on_cpu(monkeypatch):
    monkeypatch.setenv("BARACUDA_DEVICE", "cpu")
    devices.default_backend.cache_clear()
    yield
    devices.default_backend.cache_clear()


@pytest.fixture
def hub(on_cpu):
    if reason := _unreachable():
        pytest.skip(reason)


def renamed(name):
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def torch_resnet(arrays):
    from transformers import ResNetConfig, ResNetForImageClassification

    widths = [len(arrays[f"layer{stage}.0.bn1.bias"]) for stage in range(1, 5)]
    sizes = {"embedding_size": widths[0], "hidden_sizes": widths, "num_labels": len(arrays["fc.bias"])}
    model = ResNetForImageClassification(ResNetConfig(depths=[2] * 4, layer_type="basic", **sizes)).double()
    model.load_state_dict({renamed(name): torch.tensor(widen(x)) for name, x in arrays.items()})
    return model


def torch_gpt2(params, config):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(**config._asdict(), bos_token_id=0, eos_token_id=0)).double().eval()
    with torch.no_grad():
        for name, parameter in model.transformer.named_parameters():
            parameter.copy_(torch.tensor(widen(params[name])))
    return model


def saved_llama(folder, config, **settings):
    """A seeded model of transformers, which it also saves in `folder`, with a tokenizer whose words are numbers."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = config._asdict()
    rope = {"rope_theta": sizes.pop("rope_theta"), "rope_type": "default"}
    if scaling := sizes.pop("rope_scaling"):
        rope |= scaling._asdict() | {"rope_type": "llama3"}
    model = LlamaForCausalLM(LlamaConfig(**sizes, rope_parameters=rope, **{"eos_token_id": None} | settings)).eval()
    for seed, parameter in enumerate(model.requires_grad_(False).parameters()):
        parameter.copy_(torch.tensor(0.3 * noise(tuple(parameter.shape), seed=seed) + (parameter.ndim == 1)))
    model.save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(i): i for i in range(config.vocab_size)}))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def disturbed(arrays):
    """The arrays, with no weight of one and no bias of zero that could hide a mistake."""
    return {
        name: put(np.asarray(x) + 0.1 * noise(x.shape, seed=seed)) if x.ndim == 1 else x
        for seed, (name, x) in enumerate(arrays.items())
    }


def assert_near(x, tensor, tolerance, name=""):
    """In norm, which an input of a ReLU that rounds to the other side of zero hardly moves."""
    wanted = tensor.detach().numpy()
    assert x.shape == wanted.shape
    assert np.linalg.norm(widen(x) - wanted) <= tolerance * np.linalg.norm(wanted), name


@pytest.mark.usefixtures("hub")
def test_trained_resnet(capsys):
    arrays, settings = classify.load(classify.MODEL)
    images = classify.prepared(classify.PHOTOGRAPH, settings)
    model = torch_resnet(safetensors.numpy.load_file(checkpoints.locate(classify.MODEL, "model.safetensors")))
    wanted = model.eval()(torch.tensor(widen(images))).logits.detach().numpy()
    np.testing.assert_allclose(resnet.logits(arrays, images), wanted, rtol=0, atol=1e-3)

    classify.main(["--top", "4", str(classify.PHOTOGRAPH)])
    assert re.fullmatch(r"( +\d+\.\d%  .+\n){4}", printed := capsys.readouterr().out)
    assert "palace" in printed
    classify.main(["--labels", "", "--model", str(checkpoints.locate(classify.MODEL, "config.json").parent)])
    assert capsys.readouterr().out.splitlines()[0].endswith(f"class {wanted.argmax()}")


@pytest.mark.usefixtures("hub")
def test_trained_gpt2(capsys):
    from transformers import GPT2LMHeadModel

    params, config, tokenizer = generate.load(generate.MODEL)
    prompt = "The capital of France is Paris, and the capital of Italy is"
    tokens, model = tokenizer.encode(prompt).ids, GPT2LMHeadModel.from_pretrained(generate.MODEL).eval()
    wanted = model(torch.tensor([tokens])).logits.detach().numpy()
    np.testing.assert_allclose(gpt2.logits(params, config, xp.asarray([tokens])), wanted, rtol=0, atol=1e-3)

    longer = model.generate(torch.tensor([tokens]), max_new_tokens=6, do_sample=False, use_cache=False)[0].tolist()
    capsys.readouterr()
    generate.main([prompt, "--tokens", "6", "--temperature", "0"])
    assert capsys.readouterr().out == tokenizer.decode(longer) + "\n"
    with pytest.raises(SystemExit, match="another kind of model"):
        generate.main(["--model", classify.MODEL])


@pytest.mark.usefixtures("hub")
def test_trained_llama(capsys):
    from transformers import LlamaForCausalLM

    name = generate_llama.MODEL
    prompt = "<|im_start|>user\nWhat is the capital of Italy?<|im_end|>\n<|im_start|>assistant\nRome.<|im_end|>\n"
    prompt += "<|im_start|>user\nAnd of France?<|im_end|>\n<|im_start|>assistant\n"
    config, tokenizer = generate_llama.configuration(name), checkpoints.tokenizer(name)
    tokens, model = tokenizer.encode(prompt).ids, LlamaForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    scores = llama.logits(generate_llama.parameters(name, config), config, xp.asarray([tokens]))
    np.testing.assert_allclose(scores, model(torch.tensor([tokens])).logits.detach().numpy(), rtol=0, atol=1e-3)

    added = model.generate(torch.tensor([tokens]), max_new_tokens=20, do_sample=False)[0, len(tokens) :].tolist()
    assert added[-1] in generate_llama.end_tokens(name)
    capsys.readouterr()
    generate_llama.main([prompt, "--tokens", "20"])
    assert capsys.readouterr().out == prompt + tokenizer.decode(added) + "\n"


# In single precision a ReLU or a maximum can fall the other way, which changes every gradient before it a little.
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance", "gradient_tolerance"),
    [(kind, "float32", 1e-4, 3e-2) for kind in ("emulated", "cuda")]
    + [(kind, "float64", 1e-9, 1e-7) for kind in ("cpu", "cuda")],
    indirect=["device"],
)
def test_seeded_resnet(device, dtype, tolerance, gradient_tolerance, request):
    tiny = LIGHT or "emulated" in request.node.name
    sizes, side = ({"classes": 5, "widths": (4, 8, 12, 16)}, 33) if tiny else ({}, 64)
    arrays = {name: put(x, dtype) for name, x in disturbed(resnet.initial(xp.random.default_rng(0), **sizes)).items()}
    model, (params, running) = torch_resnet(arrays), resnet.split(arrays)
    pixels, labels = noise((4, side, side, 3), dtype), [0, 3, 4, 3]
    images, tensor = (
        xp.permute_dims(put(pixels), (0, 3, 1, 2)),
        torch.tensor(widen(pixels).transpose(0, 3, 1, 2).copy()),
    )
    if not tiny:
        assert_near(resnet.logits(arrays, images), model.eval()(tensor).logits, tolerance)

    def loss(params):
        return nn.cross_entropy(resnet.logits(params | running, images, training=True), put(labels))

    value, gradients = xp.value_and_grad(loss)(params)
    wanted = torch.nn.functional.cross_entropy(model.train()(tensor).logits, torch.tensor(labels))
    wanted.backward()
    assert_near(value, wanted, tolerance)
    for name, gradient in gradients.items():
        assert_near(gradient, model.get_parameter(renamed(name)).grad, gradient_tolerance, name)
    for name, x in running.items():
        assert_near(x, model.get_buffer(renamed(name)), tolerance, name)


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [(kind, "float32", 1e-4) for kind in ("cpu", "cuda")] + [(kind, "bfloat16", 5e-2) for kind in ("emulated", "cuda")],
    indirect=["device"],
)
def test_seeded_gpt2(device, dtype, tolerance, request):
    config = TINY_GPT2 if LIGHT or "emulated" in request.node.name else gpt2.Config(2, 12, 768, 40, 301)
    params = {name: put(x, dtype) for name, x in disturbed(gpt2.initial(xp.random.default_rng(0), config)).items()}
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=(2, config.n_positions + 1))
    given, following, model = tokens[:, :-1], tokens[:, 1:].reshape(-1), torch_gpt2(params, config)

    def loss(params):
        scores = gpt2.logits(params, config, put(given))
        return nn.cross_entropy(xp.reshape(scores, (-1, config.vocab_size)), put(following)), scores

    (value, scores), gradients = xp.value_and_grad(loss, has_aux=True)(params)
    wanted_scores = model(torch.tensor(given)).logits
    wanted = torch.nn.functional.cross_entropy(wanted_scores.flatten(0, 1), torch.tensor(following))
    wanted.backward()
    assert_near(scores, wanted_scores, tolerance)
    assert_near(value, wanted, tolerance)
    for name, gradient in gradients.items():
        assert gradient.dtype.name == dtype
        assert_near(gradient, model.transformer.get_parameter(name).grad, tolerance, name)


def test_a_step_of_gpt2_keeps_and_copies_nothing_needless(gpu):
    config, rng = gpt2.Config(3, 2, 32, 64, 1), xp.random.default_rng(0)
    params = {name: put(x) for name, x in gpt2.initial(rng, config, xp.bfloat16).items() if name.startswith("h.")}
    x = put(noise((8, 64, 32), xp.bfloat16))
    before = xp.memory_info().in_use
    y, pullback = xp.vjp(lambda params: gpt2.blocks(params, config, x), params)
    xp.evaluate(y)
    # As in PyTorch, a block keeps its input, two norms, q, k and v, the heads, a sum, and both sides of the GELU.
    assert xp.memory_info().in_use - before < (16 * config.n_layer + 2) * x.nbytes
    with xp.profile() as profile:
        (gradients,) = pullback(x)
        xp.evaluate(*gradients.values())
    assert [launch.ops for launch in profile.launches if set(launch.ops) == {"copy"}] == []


def test_the_cache_changes_nothing(device):
    config, tokens = TINY_GPT2._replace(n_layer=2), put(np.random.default_rng(0).integers(23, size=(2, 12)))
    params = {name: put(0.5 * noise(shape, seed=i)) for i, (name, shape) in enumerate(gpt2.shapes(config).items())}
    cache, wanted = gpt2.Cache(config, samples=2), np.asarray(gpt2.logits(params, config, tokens))
    for start, end in ((0, 5), (5, 6), (6, 7), (7, 12)):
        assert_close(gpt2.logits(params, config, tokens[:, start:end], cache), wanted[:, start:end], 256, scale=1)
    with pytest.raises(ValueError, match="at most 12 tokens"):
        gpt2.logits(params, config, tokens[:, :1], cache)

    text = [3, 1, 4]
    for token in list(generate.continuation(params, config, text, 3)):
        assert token == int(xp.argmax(gpt2.logits(params, config, put([text]))[0, -1]))
        text.append(token)
    drawn = [list(generate.continuation(params, config, [3], 4, 9.0, rng=xp.random.default_rng(s))) for s in (0, 0, 1)]
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize(
    ("device", "dtype", "tolerance", "changes"),
    [(kind, "float32", 1e-5, {}) for kind in ("cpu", "cuda")]
    + [(kind, "bfloat16", 5e-2, {}) for kind in ("emulated", "cuda")]
    + [("cpu", "float32", 1e-5, {"tie_word_embeddings": False, "rope_scaling": None, "num_key_value_heads": 4})],
    indirect=["device"],
)
def test_seeded_llama(device, dtype, tolerance, changes, tmp_path):
    config, tokens = TINY_LLAMA._replace(**changes), np.random.default_rng(0).integers(23, size=(2, 12))
    wanted = saved_llama(tmp_path, config)(torch.tensor(tokens)).logits
    assert generate_llama.configuration(tmp_path) == config
    params = generate_llama.parameters(tmp_path, config, getattr(xp, dtype))
    assert_near(llama.logits(params, config, put(tokens)), wanted, tolerance)

    cache, steps = llama.new_cache(config, 12, 2, getattr(xp, dtype)), []
    assert_near(llama.prefill(params, config, cache, put(tokens[:, :8])), wanted[:, 7], tolerance)
    for i in range(8, 12):
        given = put(tokens[:, i : i + 1]), put([i])
        with xp.profile() as profile:
            xp.evaluate(scores := llama.decode(params, config, cache, *given))
        assert scores.dtype.name == dtype
        assert_near(scores, wanted[:, i], tolerance)
        assert not profile.host_copies
        steps.append([(launch.ops, launch.bytes_read, launch.bytes_written) for launch in profile.launches])
    assert steps[1] == steps[2] == steps[3]

    with pytest.raises(IndexError):
        np.asarray(llama.decode(params, config, cache, put(tokens[:, :1]), put([12])))
    with pytest.raises(ValueError, match="a prompt of 1 to 12 tokens, got 24"):
        llama.prefill(params, config, cache, put(np.tile(tokens, 2)))
    with pytest.raises(ValueError, match="at most 12 tokens, got 13"):
        llama.new_cache(config, 13)


@pytest.mark.usefixtures("on_cpu")
def test_where_a_llama_stops(tmp_path, capsys):
    def printed(count, prompt="3 1 4"):
        capsys.readouterr()
        generate_llama.main([prompt, "--model", str(tmp_path), "--tokens", str(count)])
        return list(map(int, capsys.readouterr().out.split()))

    model = saved_llama(tmp_path, TINY_LLAMA._replace(tie_word_embeddings=False))
    text = model.generate(torch.tensor([[3, 1, 4]]), max_new_tokens=9, do_sample=False)[0].tolist()
    assert printed(9) == text
    _, early, late, *_ = dict.fromkeys(text[3:])
    rewrite(tmp_path / "config.json", eos_token_id=late)
    rewrite(tmp_path / "generation_config.json", eos_token_id=[23, early])
    assert printed(9) == text[: text.index(early, 3)]
    (tmp_path / "generation_config.json").unlink()
    assert printed(9) == text[: text.index(late, 3)]
    for arguments, message in (((10,), "takes 12 tokens, got 3 and --tokens 10"), ((1, " "), "finds no token")):
        with pytest.raises(SystemExit):
            printed(*arguments)
        assert message in capsys.readouterr().err


def test_the_settings_of_a_llama(tmp_path):
    def read(**settings):
        (tmp_path / "config.json").write_text(json.dumps(sizes | settings))
        return generate_llama.configuration(tmp_path)

    from transformers import LlamaConfig

    sizes = {name: getattr(TINY_LLAMA, name, "llama") for name in generate_llama.NEEDED}
    *plain, theta, scaling = read(rope_scaling=None, head_dim=None)
    defaults = LlamaConfig.from_pretrained(tmp_path)
    assert plain == [getattr(defaults, name) for name in llama.Config._fields[:-2]]
    assert (theta, scaling) == (defaults.rope_parameters["rope_theta"], None)
    scaled = TINY_LLAMA.rope_scaling._asdict() | {"rope_type": "llama3"}
    assert read(rope_theta=100.0, rope_scaling=scaled)[-2:] == TINY_LLAMA[-2:]
    for message, settings in {
        "its rope_type is linear": {"rope_scaling": {"type": "linear", "factor": 2}},
        "its rope_type is yarn": {"rope_parameters": {"rope_type": "yarn"}},
        "has no low_freq_factor": {"rope_scaling": {"rope_type": "llama3", "factor": 2}},
        "its partial_rotary_factor is 0.5": {"rope_parameters": {"partial_rotary_factor": 0.5}},
        "its attention_bias is True": {"attention_bias": True},
        "its model_type is qwen2": {"model_type": "qwen2"},
        "its quantization_config is": {"quantization_config": {"bits": 4}},
    }.items():
        with pytest.raises(SystemExit, match=message):
            read(**settings)


@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {"momentum": 0.8}), ("AdamW", {"weight_decay": 0.3, "eps": 0.1})]
)
@pytest.mark.parametrize("max_norm", [None, 0.5])
def test_optimizers(device, name, options, max_norm):
    shapes = {"0.weight": (256, 300), "0.bias": (256,), "1.weight": (10, 256), "1.bias": (10,)}
    params = {key: put(noise(shape)) for key, shape in shapes.items()}
    tensors = {key: torch.tensor(widen(noise(shape))) for key, shape in shapes.items()}
    ours = getattr(optimizers, name)(params, 0.1, **options, max_norm=max_norm)
    theirs = getattr(torch.optim, name)(tensors.values(), 0.1, **options)
    # The last gradients are too small to be clipped.
    for seed, size in enumerate([1, 1, 1e-4], 1):
        gradients = {key: noise(shape, seed=seed) * size for key, shape in shapes.items()}
        for key, tensor in tensors.items():
            tensor.grad = torch.tensor(widen(gradients[key]))
        torch.nn.utils.clip_grad_norm_(tensors.values(), max_norm or np.inf)
        theirs.step()
        gradients = xp.tree.map(put, gradients)
        with xp.profile() as profile:
            ours.step(params, gradients)
        assert len(profile.launches) == (3 if max_norm else 1) or device == xp.Device("cpu")
        for key, tensor in tensors.items():
            assert_close(params[key], tensor.numpy(), 16, scale=1, dtype=xp.float32)


def _assert_learns_digits(capsys):
    arguments, least = (["--epochs", "1"], 70) if LIGHT else ([], 97)
    train_digits.main(arguments)
    printed = capsys.readouterr()
    assert float(re.fullmatch(r"accuracy (.*)% on 450 held-out images, on .*\n", printed.out)[1]) >= least
    assert "100%" in printed.err


def test_digits_on_the_host(on_cpu, capsys):
    _assert_learns_digits(capsys)


def test_digits_on_the_gpu(real_gpu, capsys):
    _assert_learns_digits(capsys)


@pytest.mark.parametrize(
    ("script", "arguments", "message"),
    [
        (classify, ["--top", "0"], "--top must be 1 or more"),
        (generate, [""], "the prompt is empty"),
        (generate, ["--temperature", "nan"], "--temperature must be 0 or more"),
        (generate, ["--top-k", "0"], "--top-k must be 1 or more"),
        (generate_llama, [""], "the prompt is empty"),
        (generate_llama, ["--tokens", "0"], "--tokens must be 1 or more"),
        (train_digits, ["--epochs", "0"], "--epochs must be 1 or more"),
        *[(script, ["--help"], "usage: ") for script in (classify, generate, generate_llama, train_digits)],
    ],
)
def test_arguments(script, arguments, message, capsys):
    with pytest.raises(SystemExit):
        script.main(arguments)
    assert message in "".join(capsys.readouterr())


@pytest.mark.usefixtures("on_cpu")
def test_a_folder_that_lacks_something(tmp_path, capsys):
    def refused(message, *arguments):
        with pytest.raises(SystemExit, match=message):
            classify.main(["--model", str(tmp_path), "--labels", str(tmp_path), *arguments])

    config, weights = tmp_path / "config.json", tmp_path / "model.safetensors"
    refused("has no config.json")
    config.write_text("{")
    refused("is not JSON")
    config.write_text("[]")
    refused("does not hold a JSON object")
    config.write_text("{}")
    refused("another kind of model: its config.json has no num_classes")
    settings = {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0.5] * 3, "std": [0.5] * 3}
    config.write_text(json.dumps({"num_classes": 2, "pretrained_cfg": settings, "architecture": "resnet34"}))
    refused("its architecture is resnet34, and not resnet18")
    config.write_text(json.dumps(TINY_GPT2._asdict() | {"activation_function": "relu"}))
    with pytest.raises(SystemExit, match="its activation_function is relu"):
        generate.main(["--model", str(tmp_path)])
    config.write_text(json.dumps({"num_classes": 2, "pretrained_cfg": settings}))
    refused("has no model.safetensors")
    weights.write_text("no weights")
    refused("is not a safetensors file")
    safetensors.numpy.save_file({"conv1.weight": np.zeros(3)}, weights)
    refused("has no conv1.weight of shape")
    safetensors.numpy.save_file({name: np.zeros(shape, "f2") for name, shape in resnet.shapes(2).items()}, weights)
    refused("cannot read the image", str(config))
    classify.main(["--model", str(tmp_path), "--labels", str(tmp_path)])
    printed = capsys.readouterr()
    assert printed.out == " 50.0%  class 0\n 50.0%  class 1\n"
    assert "no names" in printed.err
