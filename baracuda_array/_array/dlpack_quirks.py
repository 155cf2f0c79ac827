"""What the protocols leave unsaid about PyTorch, JAX and scikit-learn. None of them is imported here."""

import inspect
from types import FrameType
from typing import Any

from array_api_compat import is_jax_array, is_torch_array

from .._core.layout import Layout


def is_immutable(producer: Any) -> bool:
    """JAX relies on its arrays never changing, and its capsules are of the format that cannot say so."""
    return is_jax_array(producer)


def check_import(producer: Any) -> None:
    """PyTorch exports a lazily negated tensor, such as `z.conj().imag`, without its sign."""
    if is_torch_array(producer) and producer.is_neg():
        raise BufferError("from_dlpack: the tensor's memory holds the negatives of its values; pass x.resolve_neg()")


def check_export(layout: Layout) -> None:
    """PyTorch ends the process when it is handed a negative stride. Call this from `__dlpack__` itself."""
    if layout.reach[0] < 0 and inspect.stack(0)[2].frame.f_globals.get("__name__", "").startswith("torch."):
        raise BufferError("__dlpack__: PyTorch cannot share a reversed view; pass x.copy()")


def expects_own_copy(caller: FrameType) -> bool:
    """Whether the code that wants a NumPy array will work on it as on a copy of its own.

    scikit-learn's functions do, as they would for a list, unless they were told `copy=False`. Its validation is left
    out, since that makes a copy of a read-only array where it needs one.
    """
    module = caller.f_globals.get("__name__", "")
    own = module.startswith("sklearn.") and not module.startswith("sklearn.utils.")
    return own and caller.f_locals.get("copy") is not False
