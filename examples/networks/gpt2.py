"""GPT-2, as functions of a dictionary of arrays with the names that its checkpoints use."""

from typing import NamedTuple

import baracuda_array as xp
from baracuda_array import nn


class Config(NamedTuple):
    """The sizes, named as in config.json. The defaults are those of the smallest GPT-2."""

    n_layer: int = 12
    n_head: int = 12
    n_embd: int = 768
    n_positions: int = 1024
    vocab_size: int = 50257
    layer_norm_epsilon: float = 1e-5


def shapes(config):
    """The shape of each parameter. A matrix is (inputs, outputs), the transpose of what `nn.linear` takes."""
    n = config.n_embd
    block = {"ln_1": (n,), "attn.c_attn": (n, 3 * n), "attn.c_proj": (n, n)}
    block |= {"ln_2": (n,), "mlp.c_fc": (n, 4 * n), "mlp.c_proj": (4 * n, n)}
    layers = {f"h.{i}.{name}": shape for i in range(config.n_layer) for name, shape in block.items()} | {"ln_f": (n,)}
    result = {"wte.weight": (config.vocab_size, n), "wpe.weight": (config.n_positions, n)}
    for name, shape in layers.items():
        result |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return result


def initial(rng, config, dtype=xp.float32):
    """Parameters to start training from."""

    def start(name, shape):
        if len(shape) > 1:
            return xp.astype(rng.standard_normal(shape, xp.float32) * 0.02, dtype)
        return xp.full(shape, name.endswith("weight"), dtype=dtype)

    return {name: start(name, shape) for name, shape in shapes(config).items()}


class Cache:
    """The keys and values of the first `length` tokens, so that a later token need not compute them again."""

    def __init__(self, config, samples=1, dtype=xp.float32):
        shape = (samples, config.n_head, config.n_positions, config.n_embd // config.n_head)
        self.keys, self.values = ([xp.empty(shape, dtype=dtype) for _ in range(config.n_layer)] for _ in range(2))
        self.length = 0

    def attend(self, layer, query, key, value):
        """Keep the new tokens' keys and values, and let each attend to itself and to all that came before it."""
        keys, values, start, end = self.keys[layer], self.values[layer], self.length, self.length + key.shape[2]
        keys[:, :, start:end] = key
        values[:, :, start:end] = value
        seen = xp.arange(end) <= xp.arange(start, end)[:, None] if end - start > 1 else None
        return nn.scaled_dot_product_attention(query, keys[:, :, :end], values[:, :, :end], seen)


def _linear(params, name, x):
    return nn.linear(x, params[f"{name}.weight"].T, params[f"{name}.bias"])


def _norm(params, config, name, x):
    return nn.layer_norm(x, x.shape[-1:], params[f"{name}.weight"], params[f"{name}.bias"], config.layer_norm_epsilon)


def _attention(params, config, layer, x, cache):
    samples, length, _ = x.shape
    packed = xp.reshape(_linear(params, f"h.{layer}.attn.c_attn", x), (samples, length, 3, config.n_head, -1))
    query, key, value = xp.unstack(xp.permute_dims(packed, (2, 0, 3, 1, 4)))
    if cache is None:
        heads = nn.scaled_dot_product_attention(query, key, value, is_causal=True)
    else:
        heads = cache.attend(layer, query, key, value)
    return _linear(params, f"h.{layer}.attn.c_proj", xp.reshape(xp.permute_dims(heads, (0, 2, 1, 3)), x.shape))


def blocks(params, config, x, cache=None):
    """The stack of transformer blocks, for `x` of (samples, length, n_embd)."""
    for layer in range(config.n_layer):
        x = x + _attention(params, config, layer, _norm(params, config, f"h.{layer}.ln_1", x), cache)
        hidden = _linear(params, f"h.{layer}.mlp.c_fc", _norm(params, config, f"h.{layer}.ln_2", x))
        x = x + _linear(params, f"h.{layer}.mlp.c_proj", nn.gelu(hidden, approximate="tanh"))
    return x


def logits(params, config, tokens, cache=None):
    """The score of each next token, for `tokens` of (samples, length). They follow and join those in any `cache`."""
    start = 0 if cache is None else cache.length
    end = start + tokens.shape[1]
    if end > config.n_positions:
        raise ValueError(f"the model takes at most {config.n_positions} tokens, got {end}")
    x = blocks(params, config, nn.embedding(tokens, params["wte.weight"]) + params["wpe.weight"][start:end], cache)
    if cache is not None:
        cache.length = end
    return nn.linear(_norm(params, config, "ln_f", x), params["wte.weight"])
