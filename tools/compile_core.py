"""Compile the core into baracuda_array/_extensions. Installing runs this; run it yourself after editing the core."""

import ast
import contextlib
import hashlib
import os
import runpy
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from declarations import Core
from setuptools import Distribution, Extension

ROOT = Path(__file__).resolve().parent.parent
#: The declarations alone give the types. A bad value then raises, as it does when the code is interpreted.
DIRECTIVES = {"language_level": 3, "annotation_typing": False, "auto_pickle": False}
DIRECTIVES |= {"nonecheck": True, "overflowcheck": True}


def _update(path: Path, text: str) -> None:
    """Leave a file's time alone if its text is the same, so that only what has changed is compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_file() or path.read_text() != text:
        path.write_text(text)


def _build(extensions: list[Extension]) -> dict[str, str]:
    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.parallel = os.cpu_count()
    command.ensure_finalized()
    command.run()
    return {extension.name: command.get_ext_fullpath(extension.name) for extension in extensions}


def compile_core() -> list[Path]:
    """The files that a wheel needs. Raises one of setuptools' errors if there is no working C compiler."""
    loader = runpy.run_path(str(ROOT / "baracuda_array" / "_compiled.py"))
    folder, suffix, stamp, digest = loader["FOLDER"], loader["SUFFIX"], loader["STAMP"], loader["digest"]()
    sources = {f"baracuda_array.{module}": loader["source_of"](module) for module in loader["CORE"]}
    targets = [folder / (module + suffix) for module in loader["CORE"]]
    if stamp.is_file() and stamp.read_text() == digest:
        return [*targets, stamp]
    staging = ROOT / "build" / f"core-{sys.implementation.cache_tag}"
    _update(staging / "probe.c", "#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return NULL; }\n")
    core = Core({name: ast.parse(path.read_text()) for name, path in sources.items()})
    for path in (*ROOT.glob("baracuda_array/**/__init__.py"), *loader["NATIVE"]):
        _update(staging / path.relative_to(ROOT), path.read_text())
    for name, path in sources.items():
        _update(staging / path.relative_to(ROOT).with_suffix(".pxd"), core.declare(name))
    # Cython misses declarations that a module reaches only through others, so a change of any rebuilds every module.
    declarations = [*sorted(staging.rglob("*.pxd")), *loader["NATIVE"]]
    declared = hashlib.sha256(b"".join(map(Path.read_bytes, declarations))).hexdigest()
    for name, path in sources.items():
        _update(staging / path.relative_to(ROOT), f"{core.source(name, path.read_text())}# {declared}\n")
    chosen = any(flag.startswith("-O") for flag in os.environ.get("CFLAGS", "").split())
    flags = [*([] if chosen else ["-O2"]), "-g0", "-fno-plt", "-Ibaracuda_array/_core"]
    extensions = [Extension(name, [str(p.relative_to(ROOT))], extra_compile_args=flags) for name, p in sources.items()]
    with contextlib.chdir(staging):
        _build([Extension("probe", ["probe.c"])])
        built = _build(cythonize(extensions, compiler_directives=DIRECTIVES, quiet=True, nthreads=os.cpu_count()))
        folder.mkdir(exist_ok=True)
        stamp.unlink(missing_ok=True)
        for name, target in zip(sources, targets, strict=True):
            target.unlink(missing_ok=True)  # A running process may have the old file mapped.
            shutil.copy(built[name], target)
    stamp.write_text(digest)
    return [*targets, stamp]


if __name__ == "__main__":
    compile_core()
