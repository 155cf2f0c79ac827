"""Two optimisers, with PyTorch's formulas, for a dictionary of parameters.

They are plain array code. Each parameter's update fuses into one kernel, which computes in float32 or better.
"""

import math

import baracuda_array as xp


def _widened(*arrays):
    return [xp.astype(x, xp.float32) if x.itemsize < 4 else x for x in arrays]


def _stored(dtype, *arrays):
    """Asking for the arrays together lets one kernel write them all."""
    arrays = [xp.astype(x, dtype, copy=False) for x in arrays]
    xp.evaluate(*arrays)
    return arrays


class SGD:
    """Gradient descent with momentum."""

    def __init__(self, params, lr, momentum=0.9):
        self.lr, self.momentum = lr, momentum
        self.velocities = {name: xp.zeros_like(x) for name, x in params.items()}

    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        for name, gradient in gradients.items():
            p, g, v = _widened(params[name], gradient, self.velocities[name])
            v = self.momentum * v + g
            params[name], self.velocities[name] = _stored(gradient.dtype, p - self.lr * v, v)


class AdamW:
    """Adam, with weight decay that is separate from the gradient."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        self.lr, self.betas, self.eps, self.weight_decay, self.steps = lr, betas, eps, weight_decay, 0
        self.moments = {name: (xp.zeros_like(x), xp.zeros_like(x)) for name, x in params.items()}

    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        self.steps += 1
        (first, second), decay = self.betas, 1 - self.lr * self.weight_decay
        # The moments start from zero, and these factors undo that bias.
        root = math.sqrt(1 - second**self.steps)
        rate, eps = self.lr * root / (1 - first**self.steps), self.eps * root
        for name, gradient in gradients.items():
            p, g, m, v = _widened(params[name], gradient, *self.moments[name])
            m, v = first * m + (1 - first) * g, second * v + (1 - second) * g * g
            params[name], *self.moments[name] = _stored(gradient.dtype, decay * p - rate * m / (xp.sqrt(v) + eps), m, v)
