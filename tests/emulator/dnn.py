"""The emulated counterpart of cuDNN: PyTorch on the same descriptions of arrays, with the library's rules."""

import math

import numpy as np

from baracuda_array._backends.cuda.vendor.cudnn import Engine
from baracuda_array._core.host_memory import numpy_view


def _convolved(torch, image, weight, pre_padding, post_padding, stride, dilation):
    assert image.ndim in (4, 5) and min(pre_padding + post_padding) >= 0
    ends = [n for pair in zip(pre_padding[::-1], post_padding[::-1], strict=True) for n in pair]
    convolve = getattr(torch.nn.functional, f"conv{image.ndim - 2}d")
    return convolve(
        torch.nn.functional.pad(image, ends), weight, None, stride, 0, dilation, image.shape[1] // weight.shape[1]
    )


def _attended(torch, q, k, v, attn_scale, use_causal_mask):
    assert all(x.shape[-1] % 8 == 0 for x in (q, k, v))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * attn_scale
    if use_causal_mask:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=bool).triu(1), -math.inf)
    return scores.softmax(-1) @ v, scores.logsumexp(-1, keepdim=True)


def _results(torch, operation, given):
    settings, shape = dict(operation.settings), operation.ports[-1].shape
    if operation.name == "conv_fprop":
        return [_convolved(torch, **given, **settings)]
    if operation.name == "sdpa":
        count = 1 + settings.pop("generate_stats")
        return _attended(torch, **given, **settings)[:count]
    if operation.name == "sdpa_backward":
        primals = [given[name].requires_grad_() for name in "qkv"]
        out, stats = _attended(torch, *primals, **settings)
        assert torch.allclose(stats, given["stats"], atol=0.05) and torch.allclose(
            out, given["o"], atol=0.05, rtol=0.05
        )
        return torch.autograd.grad(out, primals, given["dO"])
    wanted = torch.zeros(shape, dtype=torch.float64, requires_grad=True)
    pair = (wanted, given["filter"]) if operation.name == "conv_dgrad" else (given["image"], wanted)
    return torch.autograd.grad(_convolved(torch, *pair, **settings), wanted, given["loss"])


class EmulatedDnn:
    version = "emulated"

    def __init__(self, enqueue):
        self._enqueue = enqueue

    def engines(self, operation, wishes):
        import torch

        ports = operation.ports
        assert all(min(port.strides) > 0 for port in ports)

        def compute(addresses):
            assert all(address % 16 == 0 for address in addresses)
            arrays = {port.name: numpy_view(at, *port[1:]) for at, port in zip(addresses, ports, strict=False)}
            with np.errstate(invalid="ignore"):  # The autotuner's scratch memory may hold signalling NaNs.
                given = {k: torch.tensor(a.astype(float)) for k, a in arrays.items() if k not in operation.results}
            for name, result in zip(operation.results, _results(torch, operation, given), strict=True):
                assert arrays[name].shape == result.shape
                with np.errstate(all="ignore"):
                    arrays[name][...] = result.detach().numpy()

        def run(stream, operands):
            self._enqueue(stream, lambda addresses=tuple(operands): compute(addresses))

        sizes = {True: [256, 0], False: [512], None: [256]}[wishes.deterministic]
        return (Engine(f"eng{size}", run, size) for size in sizes if size <= wishes.workspace_limit)
