"""The package's public namespace, as `__array_namespace__` gives it and as NumPy's protocols search it."""

from types import ModuleType
from typing import Any

from .._array.array import Array

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_package: ModuleType


def set_package(package: ModuleType) -> None:
    """Take the namespace from the package, which lies above this module and cannot be imported from it."""
    global _package
    _package = package


def array_namespace(x: Array, /, *, api_version: str | None = None) -> ModuleType:
    """The module `baracuda_array`."""
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"__array_namespace__: api_version must be one of {API_VERSIONS}, got {api_version!r}")
    return _package


def find_function(path: str) -> Any:
    """The public function with a path such as "sum" or "linalg.inv", or None."""
    found: Any = _package
    for name in path.split("."):
        found = getattr(found, name, None)
    return found if callable(found) else None


def missing_function_error(name: str) -> TypeError:
    """The error for another library's function that has no counterpart here."""
    return TypeError(f"{name}: baracuda_array has no such function; to run it on the host, pass it asnumpy(x)")
