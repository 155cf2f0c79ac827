"""Imports the core from the extensions that were compiled from its source, where those are present and up to date."""

import hashlib
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

#: The modules that every call passes through. docs/contributing.md has the rules for their code.
CORE = (
    "_core.cache", "_core.backend", "_core.layout", "_core.spec", "_core.scope", "_core.arguments",
    "_core.device_errors",
    "_backends.usage", "_backends.cuda.runtime.launcher", "_backends.cuda.runtime.memory", "_backends.cpu.memory",
    "_backends.cpu.operations",
    "_runtime.claims", "_runtime.host", "_runtime.value", "_runtime.walk", "_runtime.steps", "_runtime.sizes",
    "_runtime.templates", "_runtime.dispatch", "_runtime.launch", "_runtime.cuts", "_runtime.pending",
    "_runtime.overlap", "_runtime.reads", "_runtime.writes", "_runtime.calls", "_runtime.sharing",
    "_runtime.families", "_runtime.tables",
    "_array.on_host", "_array.array", "_array.record", "_array.slicing", "_array.ufuncs", "_array.assign",
    "_array.reduce", "_array.replay", "_array.control", "_array.transfer", "_array.tape", "_array.bind",
    "_array.rearrange", "_array.checks", "_array.arguments",
    "_primitives.gather_scatter.gather", "_primitives.matmul.fused", "_primitives.gather_scatter.selection",
    "_primitives.gather_scatter.indexing",
    "_transforms.recorder", "_transforms.cotangents", "_transforms.vjp_rules", "_transforms.recording",
    "_transforms.jit.kinds", "_transforms.jit.signature", "_transforms.jit.replay",
    "_layers.linear.op", "_layers.norm.op",
    "nn._norm_arguments",
)  # fmt: skip
PACKAGE = Path(__file__).parent
FOLDER = PACKAGE / "_extensions"
SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]
#: What compiled code has in place of `_core/native.py`.
NATIVE = [PACKAGE / "_core" / name for name in ("native.pxd", "native.h", "launch_queue.h")]
#: Written last by a build, with the `digest` of what it compiled.
STAMP = FOLDER / f"digest{SUFFIX}.txt"


def source_of(module: str) -> Path:
    """The file of a module of the core."""
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


def digest() -> str:
    """Of the core's source. An extension that was built from any other is never loaded."""
    paths = [*map(source_of, CORE), *NATIVE]
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()


def why_interpreted() -> str | None:
    """None if the extensions can be used."""
    if (choice := os.environ.get("BARACUDA_INTERPRETED", "0")) not in ("", "0", "1"):
        raise ValueError(f"BARACUDA_INTERPRETED must be 0 or 1, got {choice!r}")
    if choice == "1":
        return "BARACUDA_INTERPRETED is set"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "its extensions need the GIL"
    if not STAMP.is_file():
        return "it has not been compiled; install the package with a C compiler and Python's headers at hand"
    return None if STAMP.read_text() == digest() else "its source has changed; install the package again"


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        package, _, module = name.partition(".")
        ours = package == PACKAGE.name and module in CORE
        return importlib.util.spec_from_file_location(name, FOLDER / (module + SUFFIX)) if ours else None


#: Why the core runs interpreted; None if it is compiled.
interpreted = why_interpreted()
if interpreted is None and __package__:
    sys.meta_path.insert(0, _Finder)
