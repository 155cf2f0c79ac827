"""Continue a text with SmolLM2, a small Llama, by its likeliest tokens. The weights are a download of 269 MB."""

import argparse

import checkpoints
import llama
from generate import show

import baracuda_array as xp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEEDED = "model_type num_hidden_layers num_attention_heads hidden_size intermediate_size vocab_size".split()
#: What a config.json means by leaving these out.
DEFAULTS = {"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "tie_word_embeddings": False, "rope_theta": 10000.0}
#: The settings that llama.py builds in. Others would change the text, though its arrays might load.
ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}


def rope_scaling(model, rope):
    """The RopeScaling for the rotary settings `rope`, or None if they have no scaling."""
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind not in ("default", "llama3"):
        raise SystemExit(f"{model} is another kind of model: its rope_type is {kind}, and not default or llama3")
    if (part := rope.get("partial_rotary_factor", 1)) != 1:
        raise SystemExit(f"{model} is another kind of model: its partial_rotary_factor is {part}, and not 1")
    if kind == "default":
        return None
    if missing := [key for key in llama.RopeScaling._fields if key not in rope]:
        raise SystemExit(f"the llama3 rope scaling of {model} has no {missing[0]}")
    return llama.RopeScaling(*(rope[key] for key in llama.RopeScaling._fields))


def configuration(model):
    """The model's Config."""
    given = checkpoints.configuration(model, *NEEDED, **ASSUMED)
    heads = given["num_attention_heads"]
    settings = DEFAULTS | {"num_key_value_heads": heads, "head_dim": given["hidden_size"] // heads}
    settings |= {key: value for key, value in given.items() if value is not None}
    # Since version 5, transformers saves the scaling as rope_parameters, with rope_theta inside.
    rope = settings.get("rope_scaling") or settings.get("rope_parameters", {})
    settings["rope_theta"] = rope.get("rope_theta", settings["rope_theta"])
    settings["rope_scaling"] = rope_scaling(model, rope)
    return llama.Config(*(settings[field] for field in llama.Config._fields))


def end_tokens(model):
    """The tokens that end a text. A model for chat may name the end of a turn only among its generation settings."""
    files = [name for name in ("config.json", "generation_config.json") if checkpoints.has(model, name)]
    named = [checkpoints.settings(model, name).get("eos_token_id") for name in files]
    return {token for ends in named for token in (ends if isinstance(ends, list) else [ends])} - {None}


def parameters(model, config, dtype=xp.float32):
    return llama.stacked(checkpoints.weights(model, llama.shapes(config), "model.", dtype), config)


def continuation(params, config, prompt, count):
    """Yields the likeliest token after the list `prompt`, and then after that one, `count` times."""
    cache = llama.new_cache(config, len(prompt) + count, dtype=params["norm.weight"].dtype)

    @xp.jit
    def following(tokens, position):
        return xp.argmax(llama.decode(params, config, cache, tokens, xp.full(1, position)), axis=-1, keepdims=True)

    tokens = xp.argmax(llama.prefill(params, config, cache, xp.asarray([prompt])), axis=-1, keepdims=True)
    for step in range(count):
        tokens = following(tokens, len(prompt) + step - 1) if step else tokens
        yield int(tokens[0, 0])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is", help="the start")
    parser.add_argument(
        "--model", default=MODEL,
        help="a Llama on Hugging Face, or a folder with its config.json, tokenizer.json and model.safetensors",
    )  # fmt: skip
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    parser.add_argument(
        "--dtype", choices=("float32", "bfloat16", "float16"), default="float32", help="of the weights and the cache"
    )
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error(f"--tokens must be 1 or more, got {options.tokens}")
    if not options.prompt:
        parser.error("the prompt is empty")

    config, tokenizer = configuration(options.model), checkpoints.tokenizer(options.model)
    if not (tokens := tokenizer.encode(options.prompt).ids):
        parser.error("the tokenizer finds no token in the prompt")
    if len(tokens) + options.tokens > (most := config.max_position_embeddings):
        parser.error(f"the model takes {most} tokens, got {len(tokens)} and --tokens {options.tokens}")
    params = parameters(options.model, config, getattr(xp, options.dtype))
    show(tokenizer, options.prompt, continuation(params, config, tokens, options.tokens), end_tokens(options.model))


if __name__ == "__main__":
    main()
