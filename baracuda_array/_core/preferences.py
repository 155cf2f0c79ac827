"""The user's preferences among plans."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Preferences:
    """The settings of `plans.prefer`. Interned by `replace`, and hashed by identity."""

    backend: str | None = None
    algorithm: str | None = None
    deterministic: bool = False
    tf32: bool = False
    max_workspace_bytes: int | None = None
    #: None tunes large convolutions alone.
    autotune: bool | None = None
    fuse: bool = True
    interpret: bool = True

    def replace(self, **changes: Any) -> Preferences:
        """These preferences with `changes` applied."""
        return _interned(**(vars(self) | changes))

    def changes(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(DEFAULT_PREFERENCES, name)}


_interned = functools.lru_cache(maxsize=256)(Preferences)
DEFAULT_PREFERENCES = Preferences().replace()
