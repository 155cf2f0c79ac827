"""Two optimisers that take PyTorch's steps, for a dictionary of parameters.

They are plain array code. Parameters that are evaluated together, with their states, are updated by one launch. The
factors are NumPy's float32 and not Python's floats, so that half precision is promoted: in bfloat16, 0.999 would round
to 1.

`step` does all of a step. Under `jit`, call `next_factors` outside the function, and pass its result in for `update`.
"""

import math

import numpy as np

import baracuda_array as xp

#: The parameters of one launch. With many more, their recorded ops would set off Python's collector at each step.
GROUP = 16


def _wide(x):
    return xp.astype(x, xp.float32) if x.dtype.itemsize < 4 else x


def _apply(update, gradients, max_norm):
    """Evaluate the arrays that `update(name, gradient)` gives. Any `max_norm` clips the gradients first."""
    if max_norm is not None:
        norm = xp.sqrt(sum(xp.sum(xp.square(_wide(g))) for g in gradients.values()))
        scale = xp.minimum(max_norm / (norm + 1e-6), 1.0)
    waiting = []
    for count, (name, g) in enumerate(gradients.items(), 1):
        waiting += update(name, g if max_norm is None else _wide(g) * scale)
        if count % GROUP == 0 or count == len(gradients):
            xp.evaluate(*waiting)
            waiting.clear()


class Optimizer:
    def step(self, params, gradients):
        """Replace each of `params` with its next value."""
        self.update(params, gradients, self.next_factors())


class SGD(Optimizer):
    """Gradient descent with momentum. `max_norm` limits the norm of all the gradients' elements together."""

    def __init__(self, params, lr, momentum=0.9, max_norm=None):
        self.lr, self.momentum, self.max_norm = lr, momentum, max_norm
        self.velocities = {name: xp.zeros_like(x) for name, x in params.items()}

    def next_factors(self):
        return tuple(np.float32([self.lr, self.momentum]))

    def update(self, params, gradients, factors):
        rate, momentum = factors

        def update_one(name, g):
            v, dtype = self.velocities[name] * momentum + g, params[name].dtype
            params[name] = xp.astype(params[name] - v * rate, dtype, copy=False)
            self.velocities[name] = xp.astype(v, dtype, copy=False)
            return params[name], self.velocities[name]

        _apply(update_one, gradients, self.max_norm)


class AdamW(Optimizer):
    """Adam, with weight decay that is separate from the gradient. It keeps fading sums of gradients and of squares."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, max_norm=None):
        self.lr, self.betas, self.eps, self.weight_decay, self.steps = lr, betas, eps, weight_decay, 0
        self.max_norm = max_norm
        self.sums = {name: (xp.zeros_like(x), xp.zeros_like(x)) for name, x in params.items()}

    def next_factors(self):
        self.steps += 1
        # Dividing a sum by the total of its weights gives a mean. That is done to the factors, and not to the arrays.
        first_total, second_total = ((1 - beta**self.steps) / (1 - beta) for beta in self.betas)
        root = math.sqrt(second_total)
        factors = [*self.betas, self.lr * root / first_total, self.eps * root, 1 - self.lr * self.weight_decay]
        return tuple(np.float32(factors))

    def update(self, params, gradients, factors):
        first, second, rate, eps, decay = factors

        def update_one(name, g):
            (m, v), dtype = self.sums[name], params[name].dtype
            m, v = m * first + g, v * second + g * g
            params[name] = xp.astype(params[name] * decay - m * rate / (xp.sqrt(v) + eps), dtype, copy=False)
            self.sums[name] = xp.astype(m, dtype, copy=False), xp.astype(v, dtype, copy=False)
            return params[name], *self.sums[name]

        _apply(update_one, gradients, self.max_norm)
