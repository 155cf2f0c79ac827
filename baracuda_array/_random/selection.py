"""Generator's methods that choose and rearrange elements."""

import math
from collections.abc import MutableSequence, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, view
from .._array.assign import assign, check_writable
from .._array.index_spec import IndexSpec
from .._array.record import all_examples, cast, clone, flatten, reshape_to
from .._array.transfer import host_array, host_view, to_host
from .._backends.devices import cpu
from .._core.arguments import as_axis, as_integer
from .._core.dtypes import INTEGERS, int64
from .._core.layout import Shape, with_length
from .._primitives.gather_scatter.gather import gather, take_slices
from .._standard.manipulation import concat
from .._standard.searching import count_nonzero, searchsorted, where
from .._standard.sorting import argsort, sort
from .._standard.statistical import cumulative_sum
from .._standard.statistical import sum as total_of
from .draw import INT64_MAX, Constraint, Draw, GeneratorBase, Size, check_out, epsilon_of, shape_of
from .samplers import BITS, EXPONENTIAL, INTEGER, log

#: Probabilities are added as multiples of 1 / _ONE, because a sum of integers is the same in any order.
_ONE = 2.0**62
#: An entry may pass 1 by rounding. The test of the sum refuses more than that, so this bound need not be tight.
_WEIGHT = Constraint("from 0 to 1", lambda x: (x < 0) | (x > 1.5) | (x != x))


def _as_population(draw: Draw, x: Any) -> Array:
    return x if isinstance(x, Array) else draw.as_array(host_array(x, None, draw.caller))


def _permutation(draw: Draw, shape: Shape, axis: int = 0) -> Array:
    """A random permutation of each line along `axis`."""
    return argsort(draw.sample(BITS, shape=shape), axis=axis)


def _draw_indices(draw: Draw, length: int, count: int) -> Array:
    return cast(draw.sample(INTEGER, 0, max(length - 1, 0), shape=(count,)), int64)


def _draw_distinct(draw: Draw, length: int, count: int) -> Array:
    """`count` different indices below `length`, in time and memory that go with `count`."""
    if length < 8 * count + 1024:
        return clone(_permutation(draw, (length,))[:count])
    # Fewer than one draw in 8 is a repeat, so the chance that these do not hold enough is below 2**-100.
    spare = count + count // 4 + 256
    drawn = _draw_indices(draw, length, spare)
    order = argsort(drawn)
    ascending = take_slices(drawn, order, 0)
    firsts = concat([order[:1], where(ascending[1:] == ascending[:-1], spare - 1, order[1:])])
    return take_slices(drawn, sort(firsts)[:count], 0)


def _draw_weighted(draw: Draw, p: Any, length: int, count: int, replace: bool) -> Array:
    given = draw.as_numbers(p, "p")
    if shape_of(given) != (length,):
        raise ValueError(f"choice: p must have shape {(length,)}, like the population, got {shape_of(given)}")
    chances = draw.as_real(given, "p", _WEIGHT, broadcast=False)
    on_host = not isinstance(chances, Array)
    totals = np.ravel(chances.sum() if on_host else to_host(all_examples(total_of(chances), 1)))
    total = float(max(totals, key=lambda total: abs(total - 1)))
    draw.refuse(abs(total - 1) > math.sqrt(epsilon_of(given)), "p must sum to 1", total)
    if replace:
        ends = cumulative_sum(cast(draw.as_array(chances) * _ONE, int64))
        points = cast(draw.sample(INTEGER, 0, ends[-1] - 1, shape=(count,)), int64)
        return searchsorted(ends, points, side="right")
    possible = int(np.count_nonzero(chances) if on_host else count_nonzero(chances))
    draw.refuse(count > possible, "without replacement, size cannot exceed the nonzero entries of p", count, possible)
    # The order in which exponential clocks of these rates ring is that of drawing one after another.
    times = log(draw.sample(EXPONENTIAL[draw.work], shape=(length,))) - log(draw.as_array(chances))
    return clone(argsort(times)[:count])


class SelectionMixin(GeneratorBase):
    """See Generator."""

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Slices of `a` along `axis`, or integers below `a`, chosen with the probabilities `p` or else uniformly.

        The sample is always in random order; `shuffle=False` permits any order, and gets this one too.

        >>> print(xp.sort(xp.random.default_rng(0).choice(4, 2, replace=False, p=[0.5, 0, 0, 0.5])))
        [0 3]
        """
        draw = Draw(self, "choice", size, a, p)
        population = _as_population(draw, a) if isinstance(a, Sequence) or shape_of(a) else None
        if population is None:
            length = as_integer(a, "a, unless it is an array,", "choice")
            draw.refuse(not 0 <= length <= INT64_MAX, "a must be from 0 to 2**63 - 1", length)
            as_axis(axis, 1, "choice")
        else:
            axis = as_axis(axis, population.ndim, "choice")
            length = population.shape[axis]
        count = math.prod(draw.shape)
        draw.refuse(count > 0 and not length, "the population cannot be empty unless size is 0")
        if not replace:
            draw.refuse(count > length, "without replacement, size cannot exceed the population", count, length)
        if p is None:
            index = (_draw_indices if replace else _draw_distinct)(draw, length, count)
        else:
            index = _draw_weighted(draw, p, length, count, bool(replace))
        index = reshape_to(index, draw.shape)
        return draw.wrap_result(index if population is None else take_slices(population, index, axis))

    def permutation(self, x: ArrayLike, axis: int = 0) -> Array:
        """A copy of `x` with its slices along `axis` in random order; for an integer, a shuffled `arange(x)`.

        >>> print(xp.random.default_rng(0).permutation(6))
        [2 3 1 0 4 5]
        """
        draw = Draw(self, "permutation", None, x)
        # A single draw of ours is a 0-d array, where NumPy's is an integer.
        if isinstance(x, int | np.integer) or (isinstance(x, Array) and not x.ndim and x.dtype in INTEGERS):
            as_axis(axis, 1, "permutation")
            return _permutation(draw, (max(int(x), 0),))
        x = _as_population(draw, x)
        axis = as_axis(axis, x.ndim, "permutation")
        return take_slices(x, _permutation(draw, (x.shape[axis],)), axis)

    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Array | None = None) -> Array:
        """`x` with each line along `axis` shuffled independently, or with all its elements shuffled."""
        draw = Draw(self, "permuted", None, x, out)
        x = _as_population(draw, x)
        if out is not None:
            check_out(out, x.dtype, x.shape, "permuted")
        lines, axis = (flatten(x), 0) if axis is None else (x, as_axis(axis, x.ndim, "permuted"))
        shape, strides = lines.shape, lines._layout.strides
        origin = view(lines, shape, with_length(strides, axis, 0))
        picks = IndexSpec(lines, origin, _permutation(draw, shape, axis), shape[axis], strides[axis], None)
        result = reshape_to(gather(picks), x.shape)
        if out is None:
            return result
        assign(out, result, "permuted")
        return out

    def shuffle(self, x: Array | np.ndarray[Any, Any] | MutableSequence[Any], axis: int = 0) -> None:
        """Put the slices of `x` along `axis` in random order, in place. `x` may be a NumPy array or a list too."""
        if not isinstance(x, Array | np.ndarray | MutableSequence):
            raise TypeError(f"shuffle: x must be an array or a list, got {type(x).__name__}; use permutation")
        shape = x.shape if isinstance(x, Array | np.ndarray) else (len(x),)
        draw, axis = Draw(self, "shuffle", None, x), as_axis(axis, len(shape), "shuffle")
        if isinstance(x, Array):
            check_writable(x, "shuffle")
            assign(x, take_slices(x, _permutation(draw, (shape[axis],)), axis), "shuffle")
            return
        draw.refuse(isinstance(x, np.ndarray) and not x.flags.writeable, "x is read-only; use permutation")
        draw.home = cpu.default_context
        order = host_view(_permutation(draw, (shape[axis],)))
        if isinstance(x, np.ndarray):
            x[...] = x.take(order, axis)
        else:
            for place, item in enumerate([x[i] for i in order.tolist()]):
                x[place] = item
