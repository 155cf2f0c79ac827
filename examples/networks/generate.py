"""Continue a text with distilgpt2, a token at a time, with a key-value cache. The weights are a download of 353 MB."""

import argparse

import checkpoints
import gpt2
from tokenizers import Tokenizer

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
    path = checkpoints.locate(model, "tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # It raises nothing narrower.
        raise SystemExit(f"{path} is not a tokenizer: {error}") from None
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
    rng, shown = xp.random.default_rng(options.seed), ""
    print(options.prompt, end="", flush=True)
    added = []
    for token in continuation(params, config, tokens, options.tokens, options.temperature, options.top_k, rng):
        if token == tokenizer.token_to_id("<|endoftext|>"):
            break
        added.append(token)
        # A token can end in the middle of a character, which then waits for the next.
        text = tokenizer.decode(added).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print()


if __name__ == "__main__":
    main()
