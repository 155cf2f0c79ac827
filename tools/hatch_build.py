"""The hook by which a wheel gets the compiled core."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools.errors import CCompilerError, ExecError, PlatformError


class CoreHook(BuildHookInterface):
    """Compiles the core, or leaves it to be interpreted."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """See BuildHookInterface."""
        sys.path.insert(0, str(Path(__file__).parent))
        from compile_core import compile_core

        try:
            files = compile_core()
        except (CCompilerError, ExecError, PlatformError) as error:
            self.app.display_warning(
                f"baracuda_array: the core could not be compiled ({error}). Everything works, but each call takes "
                "several times as long on the host. Install a C compiler and Python's headers, and install again."
            )
        else:
            build_data["artifacts"] += [f"/{path.relative_to(Path(self.root).resolve()).as_posix()}" for path in files]
            build_data.update(pure_python=False, infer_tag=True)
