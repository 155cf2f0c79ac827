"""CUDA C++ to cubin with NVRTC."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .statuses import CudaError

#: No contraction, and NVRTC's defaults of exact division and square root and of keeping subnormals, so that
#: fusing ops cannot change their results. NVRTC's own cache is off because ours stands in front of it.
#: Without the last, NVRTC 13.0 takes a generic lambda for a host function.
OPTIONS = ("--std=c++17", "--fmad=false", "--no-cache", "--minimal", "--device-as-default-execution-space")


class CompileError(RuntimeError):
    """The CUDA compiler rejected the source of an `ElementwiseOp` or a `Kernel`. The message is the compiler's."""

    __module__ = "baracuda_array"


def own_lines(label: str, text: str) -> str:
    """The user's `text`, whose lines the compiler's messages will count from 1 in a file called `label`."""
    return f'#line 1 "{label}"\n{text}\n'


def rejection(heading: str, error: CompileError) -> CompileError:
    """The error for the user. It leaves out what is said about our names, unless nothing else is said."""
    messages = [text for text in str(error).split("\n\n") if not re.match(r"\d+ .*errors? detected in the ", text)]
    theirs = [text for text in messages if "baracuda_" not in text.partition("\n")[2]]
    return CompileError("\n\n".join([heading, *(theirs or messages)]))


def kernel_directory() -> Path:
    """Where the .cuh files are: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).resolve().parents[3]
    return package / "_kernels" if (package / "_kernels").is_dir() else package.parent / "kernels"


@functools.cache
def headers() -> dict[str, bytes]:
    """The text of every kernel header, by the name that includes it: its path, less any `include/` in front."""
    root = kernel_directory()
    names = {path: path.relative_to(root).as_posix().removeprefix("include/") for path in root.glob("*/*.cuh")}
    return {name: path.read_bytes() for path, name in sorted(names.items())}


def included_headers(source: str) -> dict[str, bytes]:
    """The `headers` that `source` includes, directly or through others."""
    found: dict[str, bytes] = {}
    texts = [source.encode()]
    for text in texts:
        for name in _included_names(text):
            if name in headers() and name not in found:
                found[name] = headers()[name]
                texts.append(found[name])
    return found


@functools.lru_cache(maxsize=256)
def _included_names(text: bytes) -> list[str]:
    return [name.decode() for name in re.findall(rb'#include "(.+?)"', text)]


class Nvrtc:
    """The compiler for one architecture, such as "sm_90a". It needs no GPU."""

    def __init__(self, architecture: str) -> None:
        from cuda.bindings import nvrtc

        self._nvrtc: Any = nvrtc
        _, major, minor = nvrtc.nvrtcVersion()
        self.version = f"{major}.{minor}"
        if int(architecture.removeprefix("sm_").removesuffix("a")) not in nvrtc.nvrtcGetSupportedArchs()[1]:
            raise CudaError(
                f"NVRTC {self.version} cannot compile for this GPU ({architecture}); "
                "run: pip install --upgrade nvidia-cuda-nvrtc"
            )
        self._target = f"--gpu-architecture={architecture}"
        #: With the source and the headers, everything that a binary depends on.
        self.identity = repr((self.version, OPTIONS, self._target))

    def compile(self, source: str) -> bytes:
        """The cubin for a source of ours. An error carries the source as a note."""
        try:
            return self.build(source, OPTIONS, included_headers(source))[0]
        except CompileError as error:
            error.add_note(source)
            raise

    def build(
        self, source: str, options: Sequence[str], included: Mapping[str, bytes], names: Sequence[str] = ()
    ) -> tuple[bytes, list[str]]:
        """The cubin for any source, and the symbol of each kernel in `names`, which are C++ expressions."""
        nvrtc, encoded = self._nvrtc, [option.encode() for option in (*options, self._target)]
        status, program = nvrtc.nvrtcCreateProgram(
            source.encode(), b"kernel.cu", len(included), [*included.values()], [name.encode() for name in included]
        )
        if status:
            raise CompileError(f"NVRTC could not start: {status.name}")
        try:
            for name in names:
                nvrtc.nvrtcAddNameExpression(program, name.encode())
            (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
            if status:
                log = self._read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                raise CompileError(log[:-1].decode(errors="replace").strip() or status.name)
            symbols = [nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() for name in names]
            return self._read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), symbols
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    @staticmethod
    def _read(program: Any, get_size: Any, get_data: Any) -> bytes:
        data = bytearray(get_size(program)[1])
        get_data(program, data)
        return bytes(data)
