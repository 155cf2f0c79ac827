"""Which conversions between dtypes are allowed: NumPy's `casting` rules, and that no imaginary part is dropped."""

from .dtypes import ALL, DType, kind, promote

#: Under "same_kind" a dtype converts to any other whose rank is no lower.
_RANKS = {dtype: "buifc".index(kind(dtype)) for dtype in ALL}


def is_castable(source: DType, target: DType, casting: str, caller: str) -> bool:
    """Whether NumPy's rule `casting` allows a conversion."""
    if casting == "same_kind":
        return _RANKS[source] <= _RANKS[target]
    if casting in ("no", "equiv"):
        return source is target
    if casting == "safe":
        return promote((source, target)) is target
    if casting != "unsafe":
        raise ValueError(f"{caller}: casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', got {casting!r}")
    return True


def check_keeps_imaginary(source: DType, target: DType, caller: str, *, allow_bool: bool = True) -> None:
    """Raise if a conversion drops an imaginary part. One to bool tests both parts, and so passes if `allow_bool`."""
    if source.kind == "c" and target.kind not in ("bc" if allow_bool else "c"):
        raise TypeError(f"{caller}: converting {source} to {target} would drop the imaginary part; use real or abs")


def check_cast(source: DType, target: DType, casting: str, caller: str) -> None:
    """Raise unless `casting` allows a conversion, and it keeps any imaginary part."""
    if not is_castable(source, target, casting, caller):
        raise TypeError(f"{caller}: cannot convert {source} to {target} under the rule {casting!r}; use astype")
    check_keeps_imaginary(source, target, caller)
