"""Compiling and loading a kernel that the user wrote."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from ...._core import dtypes
from ...._core.dtypes import DType
from ...._planning.plan import Executable, Plan, Precision
from ...._planning.user_kernel import LoadedKernel, Parameter
from . import compiler, kernel
from .compiler import CompileError
from .driver import Driver

#: Otherwise NVRTC's defaults, FMA among them.
OPTIONS = ("--std=c++17", "--no-cache")
PRELUDE = '#include "baracuda_signature.cuh"\n'

_INCLUDE = re.compile(r"#\s*include\s*(.*)")
_IN_BRACKETS = re.compile(r"<(\w[\w/]*(?:\.\w+)?)>")
_HEADER_OPTION = re.compile(r"\s*(-I|-include|--include-path|--pre-include)")
_COMPLEX = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}


@functools.cache
def nvidia_headers() -> dict[str, int]:
    """The folders of NVIDIA's headers that are installed, each with the time of the latest change directly in it."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = filter(None, map(find_nvidia_header_directory, ("cudart", "cccl", "nvcc")))
    return {name: max(entry.stat(follow_symlinks=False).st_mtime_ns for entry in os.scandir(name)) for name in folders}


def _is_nvidias(included: str) -> bool:
    name = _IN_BRACKETS.match(included)
    return name is not None and any(os.path.isfile(os.path.join(folder, name[1])) for folder in nvidia_headers())


def _build(driver: Driver, source: str, name: str, options: Sequence[str]) -> bytes:
    """A line with the kernel's symbol and that of its signature, and then the binary."""
    text = PRELUDE + compiler.own_lines("source", source)
    included = {"baracuda_signature.cuh": compiler.headers()["runtime/signature.cuh"]}
    names = [name, f"baracuda_signature<decltype(baracuda_describe(&{name}))>"]
    try:
        binary, symbols = driver.compiler.build(text, options, included, names)
    except CompileError as error:
        unknown = str(error).startswith("__nv_name_map")
        why = "the source must have just one __global__ function of this name" if unknown else "it does not compile"
        raise compiler.rejection(f"{name}: {why}", error) from None
    return " ".join(symbols).encode() + b"\n" + binary


def _module(driver: Driver, sku: str, source: str, name: str, options: Sequence[str]) -> kernel.Module:
    included, header_options = _INCLUDE.findall(source), any(map(_HEADER_OPTION.match, options))
    folders = nvidia_headers() if included or header_options else {}
    complete = (*OPTIONS, *options, *(f"-I{folder}" for folder in folders))
    build = functools.partial(_build, driver, source, name, complete)

    def load_binary(built: bytes) -> kernel.Module:
        symbols, _, binary = built.partition(b"\n")
        return kernel.Module(driver, binary, symbols.decode().split())

    # NVRTC does not say which files it read, so no key could tell when one of the user's has changed.
    if header_options or not all(map(_is_nvidias, included)):
        return load_binary(kernel.timed_build(sku, source, build))
    key = repr((source, name, complete, folders))
    return kernel.cached_module(driver, key, lambda: load_binary(kernel.cached_binary(driver, key, sku, source, build)))


def _dtypes(kind: str, itemsize: int, lanes: int, pointer: bool) -> tuple[DType, ...]:
    if kind in "h?":
        numbers = [dtypes.bfloat16] if kind == "h" else []
    else:
        numbers = [dtypes.as_dtype(f"{letter}{itemsize}", "Kernel") for letter in ("iu" if kind == "x" else kind)]
    if lanes == 1:
        return tuple(numbers)
    pairs = [_COMPLEX[dtype] for dtype in numbers if dtype in _COMPLEX]
    return tuple(numbers + pairs if pointer else pairs if lanes == 2 else ())


def parameters(symbol: str) -> tuple[Parameter, ...]:
    """Decode the symbol of kernels/runtime/signature.cuh, in which the number n is spelt `Li<n>E`."""
    numbers = map(int, re.findall(r"Li(\d+)E", symbol))
    return tuple(
        Parameter(chr(role) != "v", chr(role) == "w", size, _dtypes(chr(kind), itemsize, lanes, chr(role) != "v"))
        for role, size, kind, itemsize, lanes in zip(*[numbers] * 5, strict=True)
    )


def load(driver: Driver, source: str, name: str, options: Sequence[str]) -> LoadedKernel:
    """The kernel called `name` in `source`, compiled if it is in neither cache."""
    sku = f"kernel.{name}"
    module = _module(driver, sku, source, name, options)
    symbol, signature = module.symbols
    function, most_threads, most_shared_memory = driver.function(module.handle, symbol)

    def run(stream: int, operands: Sequence[Any], _alive: object = module) -> None:
        driver.launch(function, stream, *operands)

    plan = Plan(sku, Precision("unknown", None, deterministic=False, bit_stable=False), lambda: Executable(run, source))
    plan.compile()
    return LoadedKernel(plan, parameters(signature), most_threads, most_shared_memory)
