"""Time a bfloat16 training step of ResNet-18 and of a GPT-2 block stack, beside eager PyTorch and torch.compile.

    python benchmarks/training.py [--only WORD] [--images N ...] [--sequences N ...] [--no-compile] [--profile]

A step is the forward pass, the backward pass and the optimiser's update. Ours runs the code in examples/networks,
with and without `jit`. PyTorch runs modules, with foreach SGD and fused AdamW. All start from the same weights, and
their losses must agree. Peak memory counts weights, optimiser state and data.
It needs PyTorch and torchvision, and prints a Markdown table.
"""

import argparse
import collections
import gc
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "networks"))
import gpt2
import optimizers
import resnet

import baracuda_array as xp
from baracuda_array import nn

#: The steps whose losses are compared, and by how much those may differ.
CHECKED_STEPS, TOLERANCE = 4, 0.02
#: Small kernels are compiled once they have recurred, which takes a few more steps.
WARM_STEPS = 8
ROUNDS, ROUND_STEPS = 3, 5
PROFILE_LINES = 25


def channels_last(x):
    return xp.permute_dims(xp.permute_dims(x, (0, 2, 3, 1)).copy(order="C"), (0, 3, 1, 2)) if x.ndim == 4 else x


def tensor(x):
    """PyTorch's own copy, with the same strides."""
    return torch.from_dlpack(xp.asarray(x, copy=True)).clone()


def eager(function):
    return function


def our_step(loss, params, optimizer, wrap):
    """`wrap` is `eager` or `jit`."""
    loss_and_gradients = xp.value_and_grad(loss)

    @wrap
    def step(factors):
        value, gradients = loss_and_gradients(params)
        optimizer.update(params, gradients, factors)
        xp.evaluate(value)
        return value

    return lambda: step(optimizer.next_factors())


def torch_step(loss, optimizer, compiles):
    loss = torch.compile(loss) if compiles else loss

    def step():
        value = loss()
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.detach()

    return step


class ResNet(NamedTuple):
    batch: int
    side: int = 224
    lr: float = 0.01

    def __str__(self):
        return f"ResNet-18, {self.batch} images of {self.side}x{self.side}, SGD"

    def start(self):
        rng = xp.random.default_rng(0)
        arrays = {name: channels_last(x) for name, x in resnet.initial(rng, xp.bfloat16).items()}
        images = xp.astype(rng.standard_normal((self.batch, 3, self.side, self.side), xp.float32), xp.bfloat16)
        return arrays, channels_last(images), rng.integers(1000, size=self.batch)

    def ours(self, wrap):
        arrays, images, labels = self.start()
        params, running = resnet.split(arrays)
        xp.evaluate(images, labels, *arrays.values())

        def loss(params):
            return nn.cross_entropy(resnet.logits(params | running, images, training=True), labels)

        return our_step(loss, params, optimizers.SGD(params, self.lr), wrap)

    def theirs(self, compiles):
        import torchvision

        arrays, *data = self.start()
        images, labels = map(tensor, data)
        model = torchvision.models.resnet18().to(images.device, images.dtype, memory_format=torch.channels_last)
        model.load_state_dict(model.state_dict() | {name: tensor(x) for name, x in arrays.items()})
        optimizer = torch.optim.SGD(model.parameters(), self.lr, momentum=0.9, foreach=True)
        return torch_step(lambda: F.cross_entropy(model(images), labels), optimizer, compiles)


class Block(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        n, self.heads = config.n_embd, config.n_head
        self.ln_1, self.ln_2 = torch.nn.LayerNorm(n), torch.nn.LayerNorm(n)
        self.attn = torch.nn.ModuleDict({"c_attn": torch.nn.Linear(n, 3 * n), "c_proj": torch.nn.Linear(n, n)})
        self.mlp = torch.nn.ModuleDict({"c_fc": torch.nn.Linear(n, 4 * n), "c_proj": torch.nn.Linear(4 * n, n)})

    def forward(self, x):
        parts = self.attn.c_attn(self.ln_1(x)).chunk(3, dim=-1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attn.c_proj(heads.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Blocks(NamedTuple):
    """The blocks alone, without the embeddings and the head. They learn to map random vectors to others."""

    batch: int
    config: gpt2.Config = gpt2.Config(vocab_size=1)
    lr: float = 3e-4

    def __str__(self):
        layers, _, width, length, *_ = self.config
        return f"GPT-2, {layers} blocks of width {width}, {self.batch} sequences of {length}, AdamW"

    def start(self):
        rng, shape = xp.random.default_rng(0), (self.batch, self.config.n_positions, self.config.n_embd)
        params = {name: x for name, x in gpt2.initial(rng, self.config, xp.bfloat16).items() if name.startswith("h.")}
        return params, *(xp.astype(0.1 * rng.standard_normal(shape, xp.float32), xp.bfloat16) for _ in range(2))

    def ours(self, wrap):
        params, x, target = self.start()
        xp.evaluate(x, target, *params.values())

        def loss(params):
            return nn.mse_loss(gpt2.blocks(params, self.config, x), target)

        return our_step(loss, params, optimizers.AdamW(params, self.lr), wrap)

    def theirs(self, compiles):
        params, *data = self.start()
        x, target = map(tensor, data)
        with x.device:
            model = torch.nn.Sequential(*(Block(self.config) for _ in range(self.config.n_layer))).to(x.dtype)
        model.load_state_dict({name.removeprefix("h."): tensor(p).t() for name, p in params.items()})
        optimizer = torch.optim.AdamW(model.parameters(), self.lr, fused=True)
        return torch_step(lambda: F.mse_loss(model(x), target), optimizer, compiles)


class Accounts(NamedTuple):
    """Of one library's allocator, in bytes."""

    in_use: Callable[[], int]
    peak: Callable[[], int]
    reset_peak: Callable[[], None]


def reset_our_peak():
    usage = xp.Device()._backend._allocator.usage
    usage.peak = usage.in_use


OURS = Accounts(lambda: xp.memory_info().in_use, lambda: xp.memory_info().peak, reset_our_peak)
THEIRS = Accounts(torch.cuda.memory_allocated, torch.cuda.max_memory_allocated, torch.cuda.reset_peak_memory_stats)


def wait():
    xp.synchronize()
    torch.cuda.synchronize()


def prepare(make, accounts):
    """A warm step, the losses of its first calls, and its peak memory once every algorithm has been chosen."""
    gc.collect()
    wait()
    before = accounts.in_use()
    step = make()
    losses = [float(step()) for _ in range(CHECKED_STEPS)]
    for _ in range(WARM_STEPS):
        step()
    wait()
    accounts.reset_peak()
    step()
    return step, losses, accounts.peak() - before


def seconds(step):
    """The time of a step, and the time in which the host launches one on an idle GPU."""
    wait()
    start = time.perf_counter()
    step()
    first = time.perf_counter()
    for _ in range(ROUND_STEPS):
        step()
    wait()
    return (time.perf_counter() - start) / (ROUND_STEPS + 1), first - start


def measure(work, compiles):
    """Prints a row for each library, and returns our step. The libraries take turns; a time is the rounds' median."""
    runs = {"ours": prepare(lambda: work.ours(eager), OURS), "ours, jit": prepare(lambda: work.ours(xp.jit), OURS)}
    runs["PyTorch"] = prepare(lambda: work.theirs(False), THEIRS)
    if compiles:
        torch.compiler.reset()  # A second batch size would otherwise be compiled for dynamic shapes.
        runs["torch.compile"] = prepare(lambda: work.theirs(True), THEIRS)
    _, wanted, eager_peak = runs["PyTorch"]
    for name, (_, losses, _) in runs.items():
        if not all(abs(got - loss) <= TOLERANCE * wanted[0] for got, loss in zip(losses, wanted, strict=True)):
            raise SystemExit(f"{work}: the losses differ, {losses} for {name} and {wanted} for PyTorch")
    rounds = [{name: seconds(step) for name, (step, _, _) in runs.items()} for _ in range(ROUNDS)]
    times = {name: [statistics.median(one[name][i] for one in rounds) for i in range(2)] for name in runs}
    for name, (_, losses, peak) in runs.items():
        whole, host = times[name]
        cells = [str(work), name, f"{whole * 1e3:.1f}", f"{times['PyTorch'][0] / whole:.2f}x", f"{host * 1e3:.1f}"]
        cells += [f"{peak / 1e9:.2f}", f"{peak / eager_peak:.2f}x", f"{losses[0]:.3g} to {losses[-1]:.3g}"]
        print("|", " | ".join(cells), "|", flush=True)
    return runs["ours"][0]


def profiled(work, step):
    """A table of where one of our steps spends the GPU's time."""
    step()  # With the GPU busy, the launches that follow do not wait for the host.
    with xp.profile() as profile:
        step()
    groups = collections.defaultdict(list)
    for launch in profile.launches:
        groups[launch.sku, " ".join(op for op in dict.fromkeys(launch.ops) if op != "copy") or "copy"].append(launch)
    totals = {key: sum(launch.seconds for launch in launches) for key, launches in groups.items()}
    lines = [f"\n{work}: {len(profile.launches)} launches take {sum(totals.values()) * 1e3:.1f} ms\n"]
    lines += ["| plan | ops | launches | ms | GB |", "|---|---|---|---|---|"]
    for key in sorted(totals, key=totals.get, reverse=True)[:PROFILE_LINES]:
        moved = sum(launch.bytes_read + launch.bytes_written for launch in groups[key])
        lines.append(f"| {' | '.join(key)} | {len(groups[key])} | {totals[key] * 1e3:.2f} | {moved / 1e9:.2f} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="run the models whose name holds this word")
    parser.add_argument("--images", type=int, nargs="+", default=[256, 512], help="ResNet's batches: %(default)s")
    parser.add_argument("--sequences", type=int, nargs="+", default=[16, 32], help="GPT-2's batches: %(default)s")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--profile", action="store_true", help="also print our costliest launches, by plan and ops")
    options = parser.parse_args()
    if min(*options.images, *options.sequences) < 1:
        parser.error(f"a batch must be 1 or more, got {options.images} images and {options.sequences} sequences")
    works = [*map(ResNet, options.images), *map(Blocks, options.sequences)]
    if not (chosen := [work for work in works if options.only.lower() in str(work).lower()]):
        parser.error(f"no model's name holds {options.only!r}; there are ResNet-18 and GPT-2")
    if not torch.cuda.is_available() or xp.Device() == xp.Device("cpu"):
        raise SystemExit("both libraries need a GPU; `python -m baracuda_array` says what we find")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}, Python {sys.version.split()[0]}")
    columns = ["step", "library", "ms", "speed-up", "host ms", "peak GB", "of PyTorch's", "first losses"]
    print("\n|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    profiles = []
    for work in chosen:
        step = measure(work, not options.no_compile)
        profiles += [profiled(work, step)] if options.profile else []
        del step
        xp.free_cached_memory()
        torch.cuda.empty_cache()
    print(*profiles, sep="\n")


if __name__ == "__main__":
    main()
