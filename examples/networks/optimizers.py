"""Two optimisers that take PyTorch's steps, for a dictionary of parameters.

They are plain array code. Evaluating all the parameters and their states at once lets one launch update dozens of them.
The factors are NumPy's float32 and not Python's floats, so that half precision is promoted: in bfloat16, 0.999 would
round to 1.

`step` does all of a step. Under `jit`, call `next_factors` outside the function, and pass its result in for `update`.
"""

import math

import numpy as np

import baracuda_array as xp


def clipped(gradients, max_norm):
    """The gradients, scaled so that the norm of all their elements is at most `max_norm`, unless that is None."""
    if max_norm is None:
        return gradients
    wide = {name: xp.astype(g, xp.result_type(g, xp.float32), copy=False) for name, g in gradients.items()}
    norm = xp.sqrt(sum(xp.sum(g * g) for g in wide.values()))
    scale = xp.minimum(max_norm / (norm + 1e-6), 1.0)
    return {name: g * scale for name, g in wide.items()}


class Optimizer:
    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        self.update(params, gradients, self.next_factors())


class SGD(Optimizer):
    """Gradient descent with momentum. With `max_norm`, the gradients are first clipped to that global norm."""

    def __init__(self, params, lr, momentum=0.9, max_norm=None):
        self.lr, self.momentum, self.max_norm = lr, momentum, max_norm
        self.velocities = {name: xp.zeros_like(x) for name, x in params.items()}

    def next_factors(self):
        return tuple(np.float32([self.lr, self.momentum]))

    def update(self, params, gradients, factors):
        rate, momentum = factors
        for name, g in clipped(gradients, self.max_norm).items():
            v, dtype = self.velocities[name] * momentum + g, params[name].dtype
            params[name] = xp.astype(params[name] - v * rate, dtype, copy=False)
            self.velocities[name] = xp.astype(v, dtype, copy=False)
        xp.evaluate(*params.values(), *self.velocities.values())


class AdamW(Optimizer):
    """Adam, with weight decay that is separate from the gradient. It keeps fading sums of gradients and of squares."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, max_norm=None):
        self.lr, self.betas, self.eps, self.weight_decay, self.max_norm = lr, betas, eps, weight_decay, max_norm
        self.steps = 0
        self.sums, self.squares = ({name: xp.zeros_like(x) for name, x in params.items()} for _ in range(2))

    def next_factors(self):
        self.steps += 1
        # Dividing a sum by the total of its weights gives a mean. That is done to the factors, and not to the arrays.
        first_total, second_total = ((1 - beta**self.steps) / (1 - beta) for beta in self.betas)
        root = math.sqrt(second_total)
        factors = [*self.betas, self.lr * root / first_total, self.eps * root, 1 - self.lr * self.weight_decay]
        return tuple(np.float32(factors))

    def update(self, params, gradients, factors):
        first, second, rate, eps, decay = factors
        for name, g in clipped(gradients, self.max_norm).items():
            m, v, dtype = self.sums[name] * first + g, self.squares[name] * second + g * g, params[name].dtype
            params[name] = xp.astype(params[name] * decay - m * rate / (xp.sqrt(v) + eps), dtype, copy=False)
            self.sums[name], self.squares[name] = xp.astype(m, dtype, copy=False), xp.astype(v, dtype, copy=False)
        xp.evaluate(*params.values(), *self.sums.values(), *self.squares.values())
