"""`dask.sizeof` for our arrays."""

from dask.sizeof import sizeof

from ..._array.array import Array
from ..._array.control import evaluate


def _size(x: Array) -> int:
    """The bytes of a chunk. A worker asks after each task, and must then hold the result and not its inputs."""
    evaluate(x)
    return x._layout.distinct * x.itemsize


sizeof.register(Array, _size)
