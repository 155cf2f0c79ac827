"""Two optimisers that take PyTorch's steps, for a dictionary of parameters.

They are plain array code. Evaluating a parameter together with its state lets one kernel write them all. The factors
are NumPy's float32 and not Python's floats, so that half precision is promoted: in bfloat16, 0.999 would round to 1.
"""

import math

import numpy as np

import baracuda_array as xp


class SGD:
    """Gradient descent with momentum."""

    def __init__(self, params, lr, momentum=0.9):
        self.lr, self.momentum = lr, momentum
        self.velocities = {name: xp.zeros_like(x) for name, x in params.items()}

    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        rate, momentum = np.float32([self.lr, self.momentum])
        for name, g in gradients.items():
            v = self.velocities[name] * momentum + g
            params[name] = xp.astype(params[name] - v * rate, g.dtype, copy=False)
            self.velocities[name] = xp.astype(v, g.dtype, copy=False)
            xp.evaluate(params[name], self.velocities[name])


class AdamW:
    """Adam, with weight decay that is separate from the gradient. It keeps fading sums of gradients and of squares."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        self.lr, self.betas, self.eps, self.weight_decay, self.steps = lr, betas, eps, weight_decay, 0
        self.sums = {name: (xp.zeros_like(x), xp.zeros_like(x)) for name, x in params.items()}

    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        self.steps += 1
        # Dividing a sum by the total of its weights gives a mean. That is done to the factors, and not to the arrays.
        first_total, second_total = ((1 - beta**self.steps) / (1 - beta) for beta in self.betas)
        root = math.sqrt(second_total)
        factors = [*self.betas, self.lr * root / first_total, self.eps * root, 1 - self.lr * self.weight_decay]
        first, second, rate, eps, decay = np.float32(factors)
        for name, g in gradients.items():
            m, v = self.sums[name]
            m, v = m * first + g, v * second + g * g
            params[name] = xp.astype(params[name] * decay - m * rate / (xp.sqrt(v) + eps), g.dtype, copy=False)
            self.sums[name] = xp.astype(m, g.dtype, copy=False), xp.astype(v, g.dtype, copy=False)
            xp.evaluate(params[name], *self.sums[name])
