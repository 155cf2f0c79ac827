"""Continue a text with distilgpt2, a token at a time, with a key-value cache. The weights are a download of 353 MB."""

import argparse
import itertools

import checkpoints
import gpt2
from tokenizers.decoders import DecodeStream

import baracuda_array as xp
from baracuda_array import lax

MODEL = "distilbert/distilgpt2"
#: The settings that gpt2.py builds in. Others would change the text, but no array's shape.
ASSUMED = {
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


def load(model):
    """The model's parameters, its Config and its tokenizer."""
    settings = checkpoints.configuration(model, *gpt2.Config._fields, **ASSUMED)
    config = gpt2.Config(*(settings[field] for field in gpt2.Config._fields))
    tokenizer = checkpoints.tokenizer(model)
    return checkpoints.weights(model, gpt2.shapes(config), prefix="transformer."), config, tokenizer


def continuation(params, config, prompt, count, temperature=0.0, top_k=40, rng=None):
    """Yields `count` tokens that follow the list `prompt`. At a temperature of 0 each is the likeliest."""
    cache, tokens = gpt2.Cache(config, dtype=params["wte.weight"].dtype), xp.asarray([prompt])
    for _ in range(count):
        scores, candidates = lax.top_k(gpt2.logits(params, config, tokens, cache)[0, -1], min(top_k, config.vocab_size))
        if temperature:
            # The largest score after adding Gumbel noise is a draw from their softmax.
            scores = scores / temperature + rng.gumbel(size=scores.shape)
        token = int(candidates[xp.argmax(scores)])
        yield token
        tokens = xp.asarray([[token]])  # The cache stands for all the earlier ones.


def show(tokenizer, prompt, following, ends):
    """Prints the text `prompt`, and then the tokens of `following` as they come, until one is among `ends`."""
    # A token can end in the middle of a character, and whether it starts with a space can depend on those before it.
    stream = DecodeStream(skip_special_tokens=True)
    for token in tokenizer.encode(prompt).ids:
        stream.step(tokenizer, token)
    print(prompt, end="", flush=True)
    for token in itertools.takewhile(lambda token: token not in ends, following):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is", help="the start")
    parser.add_argument(
        "--model", default=MODEL,
        help="a GPT-2 on Hugging Face, or a folder with its config.json, tokenizer.json and model.safetensors",
    )  # fmt: skip
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=40, help="how many of the likeliest tokens to draw from")
    parser.add_argument("--seed", type=int, default=0, help="of the draws")
    options = parser.parse_args(arguments)
    for name, least in (("tokens", 1), ("temperature", 0), ("top_k", 1), ("seed", 0)):
        if not (given := getattr(options, name)) >= least:
            parser.error(f"--{name.replace('_', '-')} must be {least} or more, got {given}")
    if not options.prompt:
        parser.error("the prompt is empty")

    params, config, tokenizer = load(options.model)
    tokens = tokenizer.encode(options.prompt).ids
    if len(tokens) + options.tokens > config.n_positions:
        parser.error(f"the model takes {config.n_positions} tokens, got {len(tokens)} and --tokens {options.tokens}")
    rng = xp.random.default_rng(options.seed)
    following = continuation(params, config, tokens, options.tokens, options.temperature, options.top_k, rng)
    show(tokenizer, options.prompt, following, {tokenizer.token_to_id("<|endoftext|>")})


if __name__ == "__main__":
    main()
