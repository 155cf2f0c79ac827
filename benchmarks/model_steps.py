"""The steps that models.py times, written for us and for PyTorch. They run on the default device, at any size.

Each work has `start`, which makes its seeded arrays, and `ours` and `theirs`, which make a step from those and leave
them as they are. A step returns the array to compare, and has launched whatever else it changes.
"""

import contextlib
import itertools
import math
import sys
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from training import our_step, tensor, torch_step

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "networks"))
import llama
import optimizers

import baracuda_array as xp
from baracuda_array import nn

#: How often a step may be called. A cache has room for so many more tokens, and a prompt so many lengths.
MOST_STEPS = 64


def normal(rng, shape, dtype, deviation=1.0, mean=0.0):
    x = xp.astype(rng.standard_normal(shape, xp.float32) * deviation + mean, dtype)
    xp.evaluate(x)
    return x


def seeded(rng, shapes, dtype):
    """Matrices that keep the scale of their input, and norms and biases that would be missed if they were left out."""

    def start(name, shape):
        if len(shape) > 1:
            return normal(rng, shape, dtype, shape[-1] ** -0.5)
        return normal(rng, shape, dtype, 0.1, float(name.endswith("weight")))

    return {name: start(name, shape) for name, shape in shapes.items()}


def tensors(params):
    return {name: tensor(x) for name, x in params.items()}


def attention_kernels(repeats):
    """Where shapes do not repeat, PyTorch is kept from cuDNN's attention, which builds a plan for each new length."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return contextlib.nullcontext() if repeats else sdpa_kernel(others)


def additive(seen, dtype):
    """PyTorch would otherwise convert a boolean mask in each layer."""
    return torch.full(seen.shape, -math.inf, dtype=dtype, device=seen.device).masked_fill_(seen, 0)


class TorchLlama:
    """The model of examples/networks/llama.py, with the same stacked matrices."""

    def __init__(self, params, config, length):
        self.params, self.config = tensors(params), config
        cos, sin = tensor(llama.rotations(config, length)).to(self.params["norm.weight"].dtype)
        self.cos, self.sin = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)

    def norm(self, name, x):
        return F.rms_norm(x, x.shape[-1:], self.params[f"{name}.weight"], self.config.rms_norm_eps)

    def __call__(self, tokens, positions, attend):
        """The scores of the token after the last."""
        params, config, cos, sin = self.params, self.config, self.cos[positions], self.sin[positions]
        counts = [config.num_attention_heads, config.num_key_value_heads]
        x = F.embedding(tokens, params["embed_tokens.weight"])
        for layer in range(config.num_hidden_layers):
            name = f"layers.{layer}"
            packed = F.linear(self.norm(f"{name}.input_layernorm", x), params[f"{name}.self_attn.qkv_proj.weight"])
            both, value = packed.unflatten(-1, (-1, config.head_dim)).split([sum(counts), counts[1]], 2)
            both = torch.addcmul(both * cos[:, None], both.roll(config.head_dim // 2, -1), sin[:, None])
            heads = attend(layer, *both.transpose(1, 2).split(counts, 1), value.transpose(1, 2))
            x = x + F.linear(heads.transpose(1, 2).flatten(2), params[f"{name}.self_attn.o_proj.weight"])
            normed = self.norm(f"{name}.post_attention_layernorm", x)
            up, gate = F.linear(normed, params[f"{name}.mlp.up_gate_proj.weight"]).chunk(2, -1)
            x = x + F.linear(up * F.silu(gate), params[f"{name}.mlp.down_proj.weight"])
        matrix = params["embed_tokens.weight" if config.tie_word_embeddings else "lm_head.weight"]
        return F.linear(self.norm("norm", x[:, -1]), matrix)


def seeded_llama(rng, config, dtype):
    return llama.stacked(seeded(rng, llama.shapes(config), dtype), config)


class Decode(NamedTuple):
    """Each step adds a token. A fixed cache is written in place and masked, and a growing one is concatenated."""

    batch: int
    grows: bool = False
    context: int = 1024
    config: llama.Config = llama.Config()
    dtype: xp.dtype = xp.bfloat16

    def __str__(self):
        return f"Llama decode, batch {self.batch}, {self.context} tokens, {'growing' if self.grows else 'fixed'} cache"

    @property
    def repeats(self):
        return not self.grows

    def start(self):
        rng, config = xp.random.default_rng(0), self.config
        shape = (config.num_hidden_layers, self.batch, config.num_key_value_heads, self.context, config.head_dim)
        # Attention averages the values, so small ones would hardly show in the result.
        keys, values = normal(rng, shape, self.dtype), normal(rng, shape, self.dtype, self.context**0.5 / 4)
        # Every step gets the same tokens: the likeliest could differ between the libraries by a rounding.
        tokens = rng.integers(config.vocab_size, size=(self.batch, 1))
        return seeded_llama(rng, config, self.dtype), keys, values, tokens

    def ours(self, wrap, params, keys, values, tokens):
        if self.grows:
            return self._our_growing(params, list(keys), list(values), tokens)
        cache = llama.new_cache(self.config, self.context + MOST_STEPS, self.batch, self.dtype)
        for room, past in zip(cache.keys + cache.values, [*keys, *values], strict=True):
            room[:, :, : self.context] = past
        position = xp.asarray([self.context])

        @wrap
        def step():
            scores = llama.decode(params, self.config, cache, tokens, position)
            position[...] += 1
            xp.evaluate(scores, position)
            return scores

        return step

    def _our_growing(self, params, keys, values, tokens):
        table = llama.rotations(self.config, self.context + MOST_STEPS)
        xp.evaluate(table)

        def attend(layer, query, key, value):
            keys[layer] = xp.concat([keys[layer], key], axis=2)
            values[layer] = xp.concat([values[layer], value], axis=2)
            return nn.scaled_dot_product_attention(query, keys[layer], values[layer], enable_gqa=True)

        def step():
            length = keys[0].shape[2]
            x = llama.blocks(params, self.config, tokens, table[:, length : length + 1], attend)
            return llama.head(params, self.config, x[:, -1])

        return step

    def theirs(self, params, keys, values, tokens):
        model, tokens = TorchLlama(params, self.config, self.context + MOST_STEPS), tensor(tokens)
        if self.grows:
            return self._their_growing(model, list(tensor(keys)), list(tensor(values)), tokens)
        keys, values = (list(F.pad(tensor(past), (0, 0, 0, MOST_STEPS))) for past in (keys, values))
        places = torch.arange(self.context + MOST_STEPS, device=tokens.device).view(1, 1, 1, -1)
        position = torch.tensor([self.context], device=tokens.device)

        @torch.inference_mode()
        def step():
            mask = additive(places <= position, keys[0].dtype)

            def attend(layer, query, key, value):
                keys[layer].index_copy_(2, position, key)
                values[layer].index_copy_(2, position, value)
                # Few of PyTorch's kernels take both a mask and enable_gqa. So heads that share keys become queries.
                grouped = query.reshape(*key.shape[:2], -1, key.shape[3])
                return F.scaled_dot_product_attention(grouped, keys[layer], values[layer], mask).reshape(query.shape)

            scores = model(tokens, position, attend)
            position.add_(1)
            return scores

        return step

    def _their_growing(self, model, keys, values, tokens):
        def attend(layer, query, key, value):
            keys[layer], values[layer] = torch.cat([keys[layer], key], 2), torch.cat([values[layer], value], 2)
            return F.scaled_dot_product_attention(query, keys[layer], values[layer], enable_gqa=True)

        @torch.inference_mode()
        def step():
            length = keys[0].shape[2]
            with attention_kernels(self.repeats):
                return model(tokens, slice(length, length + 1), attend)

        return step


class Prefill(NamedTuple):
    """Each step fills a cache from a prompt. Unless it `repeats`, each prompt is a token shorter than the last."""

    repeats: bool = True
    length: int = 2048
    config: llama.Config = llama.Config()
    dtype: xp.dtype = xp.bfloat16

    def __str__(self):
        return f"Llama prefill, {'' if self.repeats else 'unseen lengths just under '}{self.length} tokens"

    def lengths(self):
        return itertools.repeat(self.length) if self.repeats else itertools.count(self.length - 1, -1)

    def start(self):
        rng = xp.random.default_rng(0)
        return seeded_llama(rng, self.config, self.dtype), rng.integers(self.config.vocab_size, size=(1, self.length))

    def ours(self, wrap, params, tokens):
        cache, lengths = llama.new_cache(self.config, self.length + MOST_STEPS, 1, self.dtype), self.lengths()

        @wrap
        def step(prompt):
            scores = llama.prefill(params, self.config, cache, prompt)
            xp.evaluate(scores, *cache.keys, *cache.values)
            return scores

        return lambda: step(tokens[:, : next(lengths)])

    def theirs(self, params, tokens):
        config, room, lengths = self.config, self.length + MOST_STEPS, self.lengths()
        model, tokens = TorchLlama(params, config, room), tensor(tokens)
        shape = (config.num_hidden_layers, 1, config.num_key_value_heads, room, config.head_dim)
        keys, values = (list(model.cos.new_zeros(shape)) for _ in range(2))

        def attend(layer, query, key, value):
            keys[layer][:, :, : key.shape[2]] = key
            values[layer][:, :, : key.shape[2]] = value
            return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)

        @torch.inference_mode()
        def step():
            length = next(lengths)
            with attention_kernels(self.repeats):
                return model(tokens[:, :length], slice(length), attend)

        return step


class Bert(NamedTuple):
    """The encoder's forward pass, on sequences of which up to three quarters are padding."""

    batch: int = 32
    length: int = 128
    layers: int = 12
    heads: int = 12
    width: int = 768
    vocabulary: int = 30522
    dtype: xp.dtype = xp.float16
    repeats = True

    def __str__(self):
        return f"BERT-base, {self.batch} x {self.length}, masked"

    def start(self):
        rng, n, size = xp.random.default_rng(0), self.width, (self.batch, self.length)
        block = {"qkv": (3 * n, n), "out": (n, n), "norm1": (n,), "up": (4 * n, n), "down": (n, 4 * n), "norm2": (n,)}
        layers = {"norm": (n,)} | {f"{i}.{name}": shape for i in range(self.layers) for name, shape in block.items()}
        shapes = {"words": (self.vocabulary, n), "positions": (self.length, n), "segments": (2, n)}
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        seen = xp.arange(self.length) < rng.integers(self.length // 4, self.length + 1, size=(self.batch, 1, 1, 1))
        data = rng.integers(self.vocabulary, size=size), rng.integers(2, size=size), seen
        xp.evaluate(*data)
        return seeded(rng, shapes, self.dtype), *data

    def encode(self, space, params, tokens, segments, mask):
        """`space` is our `nn` or PyTorch's `functional`."""

        def linear(name, x):
            return space.linear(x, params[f"{name}.weight"], params[f"{name}.bias"])

        def norm(name, x):
            return space.layer_norm(x, x.shape[-1:], params[f"{name}.weight"], params[f"{name}.bias"], 1e-12)

        x = space.embedding(tokens, params["words"]) + space.embedding(segments, params["segments"])
        x = norm("norm", x + params["positions"])
        for i in range(self.layers):
            packed = linear(f"{i}.qkv", x).reshape(*tokens.shape, 3, self.heads, -1).swapaxes(1, 3)
            heads = space.scaled_dot_product_attention(packed[:, :, 0], packed[:, :, 1], packed[:, :, 2], mask)
            x = norm(f"{i}.norm1", x + linear(f"{i}.out", heads.swapaxes(1, 2).reshape(x.shape)))
            x = norm(f"{i}.norm2", x + linear(f"{i}.down", space.gelu(linear(f"{i}.up", x))))
        return x

    def ours(self, wrap, params, *data):
        return wrap(lambda: self.encode(nn, params, *data))

    def theirs(self, params, *data):
        params, (tokens, segments, seen) = tensors(params), map(tensor, data)

        @torch.inference_mode()
        def step():
            return self.encode(F, params, tokens, segments, additive(seen, params["words"].dtype))

        return step


class Mlp(NamedTuple):
    """A training step: the forward pass, the backward pass and the update."""

    batch: int = 128
    widths: tuple[int, int, int] = (784, 256, 10)
    dtype: xp.dtype = xp.float32
    repeats = True

    def __str__(self):
        return f"MLP {'-'.join(map(str, self.widths))}, batch {self.batch}, Adam"

    def start(self):
        rng, (inputs, hidden, classes) = xp.random.default_rng(0), self.widths
        shapes = {"0.weight": (hidden, inputs), "0.bias": (hidden,)}
        shapes |= {"1.weight": (classes, hidden), "1.bias": (classes,)}
        data = normal(rng, (self.batch, inputs), self.dtype), rng.integers(classes, size=self.batch)
        xp.evaluate(*data)
        return seeded(rng, shapes, self.dtype), *data

    @staticmethod
    def loss(space, params, x, labels):
        hidden = space.relu(space.linear(x, params["0.weight"], params["0.bias"]))
        return space.cross_entropy(space.linear(hidden, params["1.weight"], params["1.bias"]), labels)

    def ours(self, wrap, params, *data):
        optimizer = optimizers.AdamW(params, weight_decay=0)
        return our_step(lambda params: self.loss(nn, params, *data), dict(params), optimizer, wrap)

    def theirs(self, params, *data):
        params, (x, labels) = tensors(params), map(tensor, data)
        optimizer = torch.optim.Adam([p.requires_grad_() for p in params.values()], fused=True, capturable=x.is_cuda)
        return torch_step(lambda: self.loss(F, params, x, labels), optimizer, compiles=False)


WORKS = [
    *(Decode(batch, grows) for batch in (1, 32) for grows in (False, True)),
    Prefill(),
    Prefill(repeats=False),
    Bert(),
    Mlp(),
]
