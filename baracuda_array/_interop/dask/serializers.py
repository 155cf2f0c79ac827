"""How `distributed` sends a chunk or spills it to disk: a small header, and the elements as one frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize

from ..._array.array import Array, is_scalar
from .. import pickling


def _serialize(x: Array) -> tuple[dict[str, Any], list[memoryview]]:
    version, elements, *fields = pickling.to_fields(x, in_cluster=True)
    header = {"version": version, "stored": elements.dtype.str, "shape": elements.shape, "fields": fields}
    header["scalar"] = is_scalar(x)
    return header, [elements.reshape(-1).view(np.uint8).data]


def _deserialize(header: dict[str, Any], frames: Sequence[Any]) -> Array:
    (frame,) = frames
    elements = np.frombuffer(frame, header["stored"]).reshape(header["shape"])
    x = pickling._load_array(header["version"], elements, *header["fields"])
    if header["scalar"]:
        return x[()]
    # On the CPU the array lies in the frame itself, which may be immutable.
    return x if x.flags.writeable else x.copy("K")


dask_serialize.register(Array, _serialize)
dask_deserialize.register(Array, _deserialize)
