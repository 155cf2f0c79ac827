"""Running a program in NumPy and on the default device, comparing the two, and shrinking one that differs."""

import ast
import contextlib
import copy
import gc
import os
import pickle
import sys
import textwrap
import time
import traceback
import warnings
from unittest import mock

import numpy as np

import baracuda_array as xp
from baracuda_array._array import bind, replay
from baracuda_array._backends import devices
from baracuda_array._backends.cpu.backend import CpuBackend
from baracuda_array._backends.cuda.fused import packing
from baracuda_array._core import background
from baracuda_array._core.cache import Cache
from baracuda_array._fusion import coalesce_axes, grouping, materialize
from baracuda_array._planning import selection
from baracuda_array._primitives.scan import op as scan
from baracuda_array._runtime import launch, sharing, templates

from ..support import noise, put, widen
from . import oracle
from .rules import kind, require, summable

#: Shrinking a program starts no try after this many seconds.
SHRINKING_SECONDS = 15
STEP = 1e-5
#: For derivatives, as a share of the sum of the magnitudes of their terms.
TOLERANCES = {xp.float64: 1e-7, xp.float32: 1e-4, xp.float16: 2e-2}


class Mismatch(AssertionError):
    """A check found something other than NumPy's result."""


def _data(seed, shape, dtype):
    """Mostly small whole numbers, whose sums are exact; else quarters, any numbers, or some that are not finite."""
    values = noise(shape, np.int8, seed)
    match kind(np.empty(0, dtype)), seed % 8:
        case "b", _:
            values = values > 0
        case "i" | "u", 0:
            values = np.random.default_rng(seed).integers(-(2**63), 2**63, shape)
        case "u", _:
            values = abs(values)
        case "c", _:
            values = values + 1j * noise(shape, np.int8, seed + 1)
        case "h" | "f", 0:
            values = noise(shape, np.float32, seed)
        case "h" | "f", 1:
            values = np.select([values == 9, values == 8, values == -9], [np.nan, np.inf, -np.inf], values)
        case "h" | "f", 2 | 3:
            values = values / 4
    return np.asarray(values).astype(dtype)


class _Foreign:
    """Another library's array, over the memory of one of ours."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def _exported(x):
    """`x`, exported."""
    x.__dlpack__(max_version=(1, 0))
    return x


@xp.custom_vjp
def _product(a, b):
    return a * b


_product.defvjp(lambda a, b: (_product(a, b), (a, b)), lambda kept, g: (g * kept[1], g * kept[0]))


class Tools:
    """The `t` of a program that runs here. Each check takes the next of `wanted`, which Recorder made."""

    array = staticmethod(lambda host: xp.asarray(host, copy=True))
    now = summable = staticmethod(lambda x: x)
    exported = staticmethod(_exported)
    shared = staticmethod(lambda x: xp.from_dlpack(_Foreign(x)))
    pickled = staticmethod(lambda x: pickle.loads(pickle.dumps(x)))
    deep_copy = staticmethod(copy.deepcopy)
    custom_product = staticmethod(_product)
    inner_gradient = staticmethod(lambda a, b: xp.grad(lambda c: xp.sum(c * c * b))(a))
    collect = staticmethod(lambda: gc.collect(0))

    def __init__(self, wanted):
        self.wanted = iter(wanted)

    def data(self, seed, shape, dtype):
        return self.array(_data(seed, shape, dtype))

    def noise(self, seed, shape, dtype):
        return self.array(noise(shape, dtype, seed))

    def integers(self, seed, shape, low, high):
        return self.array(np.random.default_rng(seed).integers(low, high, shape, (np.int64, np.int32)[seed % 2]))

    def by_way_of_the_host(self, x):
        return xp.from_dlpack(_Foreign(x), device="cpu", copy=True).to_device(x.device)

    def drawn(self, seed, shape):
        """Random bits, which a kernel computes from its index."""
        return xp.random.default_rng(seed).integers(-9, 10, shape)

    def updated(self, x, key, name, values):
        return getattr(x.at[key], name)(values)

    def overwritten(self, empty, x):
        empty[1:], empty[:1] = x[1:], x[:1]
        return empty

    def litter(self, x):
        """Leave a reference to `x` that only the garbage collector can drop."""
        cycle = [x]
        cycle.append(cycle)

    def check(self, x, relative=0, absolute=0):
        _assert_near(x, next(self.wanted), relative, absolute)

    def check_item(self, x):
        _assert_near(np.asarray(x.item(), x.dtype), next(self.wanted))

    def check_text(self, x):
        if (text := str(x)) != (wanted := next(self.wanted)):
            raise Mismatch(f"printed\n{text}\nand not\n{wanted}")

    def check_outcome(self, function):
        """The call itself must raise what NumPy's does, if anything."""
        try:
            result = function()
        except (ValueError, IndexError) as error:
            self.check_text("IndexError" if isinstance(error, IndexError) else "ValueError")
        else:
            self.check_text("no error")
            self.check(result)

    def check_gradients(self, function, x, y, *constants):
        """The pullback must give the same after every array has been overwritten, its own results included."""
        values, weights, directions, slope, scale = next(self.wanted)
        tolerance, cotangents = TOLERANCES[x.dtype], [put(weight, x.dtype) for weight in weights]
        tangents = [put(direction, x.dtype) for direction in directions]
        tangents = xp.jvp(lambda x, y: function(x, y, *map(xp.copy, constants)), (x, y), tangents)[1]
        xp.evaluate(*tangents)
        got = sum((widen(tangent) * weight).sum() for tangent, weight in zip(tangents, weights, strict=True))
        if not abs(got - slope) <= tolerance * scale:
            raise Mismatch(f"the slope is {got} in forward mode, and by differences {slope}")
        results, pullback = xp.vjp(lambda x, y: function(x, y, *constants), x, y)
        if len(results) % 2:
            xp.evaluate(*results)
            for result, value in zip(results, values, strict=True):
                _assert_near(result, value.astype(x.dtype), 0, tolerance * (1 + np.abs(value).max(initial=0)))
        for array in (x, y, *constants, *results):
            if array.ndim and array.flags.writeable:
                array[len(results) // 2 % 2 :] = 7
        for _ in range(2):
            gradients = pullback(cotangents)
            xp.evaluate(*gradients)
            if [(g.shape, g.dtype) for g in gradients] != [(a.shape, a.dtype) for a in (x, y)]:
                raise Mismatch(f"the gradients are {gradients}")
            got = sum((widen(g) * direction).sum() for g, direction in zip(gradients, directions, strict=True))
            if not abs(got - slope) <= tolerance * scale:
                raise Mismatch(f"the slope is {got}, and by differences {slope}")
            gradients[0][1:] = 7

    def mapped(self, function, axes, *inputs):
        """The inputs and then the results of one example of `vmap`, beside two whose elements are in other orders."""
        place, stacks = sum(x.size for x in inputs) % 3, []
        for x, axis in zip(inputs, axes, strict=True):
            examples = [xp.roll(xp.ravel(x), n - place).reshape(x.shape) for n in range(3)]
            stacks.append(x if axis is None else xp.stack(examples, axis=axis))
        # The examples of a vector are scalars, which cannot be written, so a 0-d input is mapped with one more axis.
        given = [s if x.ndim else s[..., None] for x, s in zip(inputs, stacks, strict=True)]

        def example(*arrays):
            # What the examples share cannot be written, so each has a copy.
            arrays = [xp.copy(x) if axis is None else x for x, axis in zip(arrays, axes, strict=True)]
            arrays = [a if x.ndim else a[0, ...] for x, a in zip(inputs, arrays, strict=True)]
            return arrays, function(*arrays)

        copies, results = xp.vmap(example, axes)(*given)
        written = [
            x if axis is None else xp.moveaxis(s, axis, 0) for x, s, axis in zip(copies, stacks, axes, strict=True)
        ]
        return [x[place, ...] for x in (*written, *results)]

    def jitted(self, function, axes, *inputs):
        """The inputs and then the results of a replay, of which the capture had other elements.

        An input whose axis is None is written in place between the calls, and the others are new arrays each time.
        """
        jitted, given = xp.jit(function), [xp.copy(x) for x in inputs]
        for shift in (1, 2, 0)[sum(x.size for x in inputs) % 2 :]:
            for n, (x, axis) in enumerate(zip(inputs, axes, strict=True)):
                given[n] = given[n] if axis is None else xp.empty_like(x)
                given[n][...] = xp.roll(xp.ravel(x), shift).reshape(x.shape)
            results = jitted(*given)
        return [*given, *results]


class Recorder(Tools):
    """The `t` of a program that runs in NumPy."""

    array = exported = shared = staticmethod(lambda x: x)
    pickled = deep_copy = by_way_of_the_host = staticmethod(np.array)
    now = staticmethod(copy.copy)
    summable = staticmethod(summable)
    custom_product = staticmethod(np.multiply)
    inner_gradient = staticmethod(lambda a, b: 2 * a * b)
    collect = staticmethod(lambda: None)

    def __init__(self):
        self.wanted = []

    def noise(self, seed, shape, dtype):
        return widen(noise(shape, dtype, seed))

    def drawn(self, seed, shape):
        return np.array(xp.random.default_rng(seed, device="cpu").integers(-9, 10, shape))

    def updated(self, x, key, name, values):
        result = x.copy()
        if name == "set":
            result[key] = values
        else:
            getattr(np, {"min": "minimum", "max": "maximum"}.get(name, name)).at(result, key, values)
        return result

    def mapped(self, function, axes, *inputs):
        return [*inputs, *function(*inputs)]

    jitted = mapped

    def check(self, x, *tolerances):
        self.wanted.append(np.array(x))

    check_item = check

    def check_text(self, x):
        self.wanted.append(str(x))

    def check_gradients(self, function, x, y, *constants):
        """Differences of a weighted sum of the results, along one random direction, which any wrong element spoils."""
        directions = [noise(a.shape, np.float64, i) for i, a in enumerate((x, y))]

        def moved(step):
            inputs = (np.array(a + step * direction) for a, direction in zip((x, y), directions, strict=True))
            return function(*inputs, *map(np.array, constants))

        values = moved(0)
        weights = [widen(noise(value.shape, np.float16, 10 + i)) for i, value in enumerate(values)]
        changes = [
            np.concatenate([np.ravel((a - b) * w) for a, b, w in zip(moved(step), values, weights, strict=True)]) / step
            for step in (STEP, -STEP, 2 * STEP, -2 * STEP)
        ]
        ahead, behind, far_ahead, far_behind = changes
        slopes = (ahead + behind) / 2
        scale = 1 + np.abs(slopes).sum()
        # Wherever a kink or a jump lies within the steps, it shows in one of these.
        odd, even = (far_ahead + far_behind) / 2 - slopes, far_ahead - far_behind - 2 * (ahead - behind)
        require(np.abs(odd).sum() + np.abs(even).sum() <= TOLERANCES[xp.float64] / 10 * scale)
        self.wanted.append((values, weights, directions, slopes.sum(), scale))


def _assert_near(x, wanted, relative=0, absolute=0):
    if (x.shape, x.dtype) != (wanted.shape, wanted.dtype):
        raise Mismatch(f"got {x.dtype} of shape {x.shape}, and not {wanted.dtype} of shape {wanted.shape}")
    got, wanted = widen(x), widen(wanted)
    right = (got == wanted) | ((got != got) & (wanted != wanted))
    if relative or absolute:
        right |= np.isfinite(wanted) & (np.abs(got - wanted) <= relative * np.abs(wanted) + absolute)
    if not right.all():
        first = tuple(np.argwhere(~right)[0].tolist())
        raise Mismatch(f"{(~right).sum()} of {right.size} differ; at {first} got {got[first]}, and not {wanted[first]}")


class Deferring(CpuBackend):
    """A device that defers and has NumPy run its groups, so that it takes any program through the fuser quickly."""

    name, dlpack_device = "cuda:98", (2, 98)
    host_memory = False

    def defers(self, preferences):
        return True


@contextlib.contextmanager
def deferring():
    """That device is the default, and exists only inside the block."""
    name = Deferring.name
    with mock.patch.dict(devices.opened, {name: Deferring()}), mock.patch.dict(os.environ, BARACUDA_DEVICE=name):
        devices.default_backend.cache_clear()
        try:
            yield
        finally:
            devices.default_backend.cache_clear()


def _swap(cache, generations):
    former, (cache.young, cache.old) = (cache.young, cache.old), generations
    return former


@contextlib.contextmanager
def _low_thresholds():
    """Small arrays take the paths of large ones, and a schedule is hot at once."""
    settings = [
        (packing, "SMALL_PER_MULTIPROCESSOR", 0),
        (materialize, "FOLDED_RESULTS", 8),
        (templates, "PATIENCE", 2),
    ]
    settings += [(materialize, "LARGE", 100), (coalesce_axes, "LARGE", 100), (scan, "LARGE", 20), (replay, "HOT", 0)]
    settings += [(grouping, "LARGE", 100), (packing, "FEWEST_PACKS", 2), (sharing, "LEAST_BYTES", 0)]
    settings += [(sharing, "SMALL_PART", 2)]
    settings += [(selection, "plans", Cache())]
    background.finish()
    with contextlib.ExitStack() as stack:
        for cache in (launch.schedules, templates.families, bind.bindings):
            stack.callback(_swap, cache, _swap(cache, ({}, {})))
        for setting in settings:
            stack.enter_context(mock.patch.object(*setting))
        yield


@contextlib.contextmanager
def _clean_destructors():
    """An error in a destructor, which Python would only print, is a mismatch."""
    errors = []

    def note(unraisable):
        errors.append("".join([*traceback.format_tb(unraisable.exc_traceback), unraisable.exc_type.__name__]))

    with mock.patch.object(sys, "unraisablehook", note):
        yield
        gc.collect(1)
    if errors:
        raise Mismatch(f"in a destructor:\n{errors[0]}")


def quietly():
    """NumPy warns of overflow, of NaN and of empty means, which programs have on purpose."""
    return warnings.catch_warnings(action="ignore")


def oracle_scope():
    return {"xp": oracle.namespace, "t": Recorder()}


def indented(statements):
    return textwrap.indent("\n".join(statements), "    ")


def _definition(statements):
    return f"def program(xp, t):\n{indented(statements)}\n"


def function_of(statements):
    scope = {}
    exec(compile(_definition(statements), "<program>", "exec"), scope)
    return scope["program"]


def expected(function):
    """What the program's checks find in NumPy."""
    with quietly():
        function(oracle.namespace, recorder := Recorder())
    return recorder.wanted


def compare(function, *, compiled=False, low_thresholds=False):
    """Raise unless the program finds on the default device what it finds in NumPy."""
    wanted = expected(function)
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(invalid="ignore"))
        stack.enter_context(_clean_destructors())
        if compiled:
            stack.enter_context(xp.plans.prefer(interpret=False))
        if low_thresholds:
            stack.enter_context(_low_thresholds())
        # The second run finds its schedules.
        for _ in range(1 + low_thresholds):
            function(xp, Tools(wanted))


def _failure(statements, options):
    """(The exception's type, its message, the line that raised it), or None."""
    try:
        compare(function_of(statements), **options)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        number = next((frame.lineno for frame in reversed(frames) if frame.filename == "<program>"), 1)
        return type(error).__name__, str(error), _definition(statements).splitlines()[number - 1].strip()
    return None


def device_works():
    """A fault in a kernel is the end of a process's GPU."""
    return not getattr(getattr(devices.default_backend(), "driver", None), "closed", False)


def _shrunk(statements, options, failure):
    """Without the statements that the very same failure does not need."""
    tree, deadline = ast.parse("\n".join(statements)), time.monotonic() + SHRINKING_SECONDS
    blocks = ast.Module | ast.With | ast.For | ast.FunctionDef
    bodies = [node.body for node in ast.walk(tree) if isinstance(node, blocks)]
    # A statement that goes from a block can free one outside it.
    for body in [*bodies, tree.body]:
        for position in reversed(range(len(body))):
            if len(body) > 1 and time.monotonic() < deadline and device_works():
                statement = body.pop(position)
                if _failure([ast.unparse(tree)], options) != failure:
                    body.insert(position, statement)
    return [ast.unparse(tree)]


def script(statements, options):
    """The program as a file that can be run from the repository's root."""
    call = ", ".join(["program", *(f"{name}={value}" for name, value in options.items())])
    return f"from tests.programs.running import compare\n\n{_definition(statements)}\ncompare({call})\n"


def report(program, found=lambda text: None):
    """None if the program agrees with NumPy; else what went wrong, and a short script that shows it.

    `found` is given the report on the whole program before that is shrunk.
    """
    failure = _failure(program.statements, program.options)
    if failure is None:
        return None
    name, message, line = failure
    comment = textwrap.indent(f"On {devices.default_backend().name}, {line}\n{name}: {message}", "# ")
    found(f"{comment}\n{script(program.statements, program.options)}")
    return f"{comment}\n{script(_shrunk(program.statements, program.options, failure), program.options)}"
