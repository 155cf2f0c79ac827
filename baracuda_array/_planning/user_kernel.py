"""What a device says about a user's kernel once it has compiled it."""

from typing import NamedTuple

from .._core.dtypes import DType
from .plan import Plan


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    pointer: bool
    #: Whether it is a pointer to something that is not const.
    writes: bool
    #: The bytes of a value, or the alignment of a pointer's target.
    size: int
    #: What a value is, or what a pointer can point at. Empty for a type that no dtype stands for.
    dtypes: tuple[DType, ...]


class LoadedKernel(NamedTuple):
    """A kernel that is ready to launch."""

    #: Its operands are the grid, the block, the bytes of dynamic shared memory, and the bytes of each parameter.
    plan: Plan
    parameters: tuple[Parameter, ...]
    #: For one block.
    most_threads: int
    most_shared_memory: int


class UserKernelDescriptor(NamedTuple):
    """The descriptor of a launch. Only the user knows what it touches, so whole arrays are counted."""

    bytes_read: int
    bytes_written: int

    def traffic(self) -> tuple[int, int]:
        """See Descriptor."""
        return self.bytes_read, self.bytes_written
