"""Llama, as functions of a dictionary of arrays: rotary positions, grouped-query attention and a gated MLP."""

import math
from typing import NamedTuple

import numpy as np

import baracuda_array as xp
from baracuda_array import nn

#: Matrices that multiply the same input are stacked, so that one product does the work of them all.
STACKS = {
    "self_attn.qkv_proj": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "mlp.up_gate_proj": ("mlp.up_proj", "mlp.gate_proj"),
}


class RopeScaling(NamedTuple):
    """How Llama 3 slows its rotations, to reach beyond the length that it was first trained on."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


class Config(NamedTuple):
    """The settings, named as in config.json. The defaults are those of Llama 3.2 1B."""

    num_hidden_layers: int = 16
    num_attention_heads: int = 32
    num_key_value_heads: int = 8
    head_dim: int = 64
    hidden_size: int = 2048
    intermediate_size: int = 8192
    vocab_size: int = 128256
    max_position_embeddings: int = 131072
    rms_norm_eps: float = 1e-5
    tie_word_embeddings: bool = True
    rope_theta: float = 500000.0
    rope_scaling: RopeScaling | None = RopeScaling(32.0, 1.0, 4.0, 8192)


def shapes(config):
    """The shape of each array of a checkpoint."""
    n, inner = config.hidden_size, config.intermediate_size
    queries, keys = config.num_attention_heads * config.head_dim, config.num_key_value_heads * config.head_dim
    block = {"input_layernorm": (n,), "self_attn.q_proj": (queries, n), "self_attn.k_proj": (keys, n)}
    block |= {"self_attn.v_proj": (keys, n), "self_attn.o_proj": (n, queries), "post_attention_layernorm": (n,)}
    block |= {"mlp.gate_proj": (inner, n), "mlp.up_proj": (inner, n), "mlp.down_proj": (n, inner)}
    layers = {"embed_tokens": (config.vocab_size, n), "norm": (n,)}
    layers |= {f"layers.{i}.{name}": shape for i in range(config.num_hidden_layers) for name, shape in block.items()}
    layers |= {} if config.tie_word_embeddings else {"lm_head": (config.vocab_size, n)}
    return {f"{name}.weight": shape for name, shape in layers.items()}


def stacked(arrays, config):
    """The parameters that the functions below take, from the arrays of a checkpoint."""
    params = dict(arrays)
    for layer in range(config.num_hidden_layers):
        for name, parts in STACKS.items():
            matrices = [params.pop(f"layers.{layer}.{part}.weight") for part in parts]
            params[f"layers.{layer}.{name}.weight"] = xp.concat(matrices)
    xp.evaluate(*params.values())
    return params


def rotations(config, length):
    """The cosines and the sines by which the first `length` positions turn each pair of a head's features."""
    if length > config.max_position_embeddings:
        raise ValueError(f"the model takes at most {config.max_position_embeddings} tokens, got {length}")
    rates = config.rope_theta ** (-np.arange(0, config.head_dim, 2) / config.head_dim)
    if config.rope_scaling:
        # A pair that turns few times within the original length is slowed by the factor, and a quick one is kept.
        factor, few, many, original = config.rope_scaling
        rates *= np.interp(rates * original / (2 * math.pi), (few, many), (1 / factor, 1))
    angles = xp.arange(length)[:, None] * xp.asarray(rates)
    return xp.astype(xp.stack([xp.cos(angles), xp.sin(angles)]), xp.float32)


class Cache(NamedTuple):
    """Room for the keys and values of a fixed number of tokens, and the rotations of their positions."""

    #: For each layer, an array of (samples, heads, tokens, head_dim).
    keys: list[xp.Array]
    values: list[xp.Array]
    rotations: xp.Array


def new_cache(config, length, samples=1, dtype=xp.float32):
    """A cache for `length` tokens. It holds zeros, since a masked value is still multiplied by its weight of zero."""
    table, shape = rotations(config, length), (samples, config.num_key_value_heads, length, config.head_dim)
    keys, values = ([xp.zeros(shape, dtype=dtype) for _ in range(config.num_hidden_layers)] for _ in range(2))
    xp.evaluate(table, *keys, *values)
    return Cache(keys, values, table)


def _norm(params, config, name, x):
    return nn.rms_norm(x, x.shape[-1:], params[f"{name}.weight"], config.rms_norm_eps)


def blocks(params, config, tokens, turns, attend):
    """The last block's output for `tokens` of (samples, length), whose positions have the rotations `turns`.

    `attend(layer, query, key, value)` does the attention, and so decides what is cached and what each token sees.
    """
    x, (cos, sin) = nn.embedding(tokens, params["embed_tokens.weight"]), turns
    queries, keys = config.num_attention_heads, config.num_key_value_heads
    for layer in range(config.num_hidden_layers):
        name = f"layers.{layer}"
        normed = _norm(params, config, f"{name}.input_layernorm", x)
        packed = nn.linear(normed, params[f"{name}.self_attn.qkv_proj.weight"])
        heads = xp.permute_dims(xp.reshape(packed, (*tokens.shape, -1, config.head_dim)), (0, 2, 1, 3))
        turned = nn.apply_rotary_embedding(heads[:, : queries + keys], cos, sin)
        heads = attend(layer, turned[:, :queries], turned[:, queries:], heads[:, queries + keys :])
        joined = xp.reshape(xp.permute_dims(heads, (0, 2, 1, 3)), (*tokens.shape, -1))
        x = x + nn.linear(joined, params[f"{name}.self_attn.o_proj.weight"])
        normed = _norm(params, config, f"{name}.post_attention_layernorm", x)
        hidden = nn.swiglu(nn.linear(normed, params[f"{name}.mlp.up_gate_proj.weight"]))
        x = x + nn.linear(hidden, params[f"{name}.mlp.down_proj.weight"])
    return x


def head(params, config, x):
    """The score of each next token, from the output of `blocks`."""
    matrix = params["embed_tokens.weight" if config.tie_word_embeddings else "lm_head.weight"]
    return nn.linear(_norm(params, config, "norm", x), matrix)


def _causal(layer, query, key, value):
    return nn.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


def logits(params, config, tokens):
    """The scores of the token after each of `tokens`, which is (samples, length)."""
    return head(params, config, blocks(params, config, tokens, rotations(config, tokens.shape[1]), _causal))


def prefill(params, config, cache, tokens):
    """The scores of the token after a prompt of (samples, length), whose keys and values go to the start of `cache`."""
    length, room = tokens.shape[1], cache.rotations.shape[1]
    if not 0 < length <= room:
        raise ValueError(f"the cache takes a prompt of 1 to {room} tokens, got {length}")

    def attend(layer, query, key, value):
        heads = _causal(layer, query, key, value)  # First, so that the keys are rotated only once.
        cache.keys[layer][:, :, :length] = key
        cache.values[layer][:, :, :length] = value
        return heads

    return head(params, config, blocks(params, config, tokens, cache.rotations[:, :length], attend)[:, -1])


def decode(params, config, cache, tokens, position):
    """The scores of the token after `tokens` of (samples, 1), whose keys and values go to `position` of `cache`.

    `position` is an array of shape (1,), and the host never reads it. So each step has the same shapes and launches.
    """
    seen = xp.arange(cache.rotations.shape[1]) <= position

    def attend(layer, query, key, value):
        keys, values = cache.keys[layer], cache.values[layer]
        keys[:, :, position] = key
        values[:, :, position] = value
        return nn.scaled_dot_product_attention(query, keys, values, seen, enable_gqa=True)

    return head(params, config, blocks(params, config, tokens, cache.rotations[:, position], attend)[:, -1])
