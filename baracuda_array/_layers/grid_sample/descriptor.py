"""The descriptor of sampling images at a grid of points, and of its two gradients."""

import enum
import math
from typing import Literal, NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import Operands, in_order, read, written
from ..interpolate.descriptor import Filter


class Padding(enum.IntEnum):
    """What lies beyond an image."""

    ZEROS = 0
    BORDER = 1
    REFLECTION = 2


class Rule(NamedTuple):
    """How a point of the grid becomes weights of pixels."""

    filter: Filter
    padding: Padding
    align_corners: bool

    @property
    def side(self) -> int:
        """The pixels that a point takes along each axis."""
        return 2 * self.filter or 1


class GridSampleDescriptor(NamedTuple):
    """Images of (batch, channels, *space) are read at a grid of (batch, rows, columns, len(space)).

    The samples, their cotangent and the gradients are dense. That of the grid is row-major, and that of the images has
    `strides`.
    """

    role: Literal["grid_sample", "grid_gradient", "image_gradient"]
    rule: Rule
    dtype: DType
    shape: Shape
    strides: Strides
    grid_dtype: DType
    rows: int
    columns: int
    grid_strides: Strides
    #: Whether the samples, their cotangent and the gradient of the images are.
    channels_last: bool
    #: Whether the addresses of images and cotangent are multiples of 16.
    aligned: bool

    @property
    def real(self) -> DType:
        """The dtype of the arithmetic."""
        return dtypes.promote((dtypes.compute_dtype(self.dtype), dtypes.compute_dtype(self.grid_dtype)))

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(
            grid=read(self.grid_dtype),
            images=read(self.dtype, self.role != "image_gradient"),
            cotangent=read(self.dtype, self.role != "grid_sample"),
            result=written(self.grid_dtype if self.role == "grid_gradient" else self.dtype),
        )

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result, if every pixel is sampled."""
        points = self.shape[0] * self.rows * self.columns
        grid = points * (len(self.shape) - 2) * self.grid_dtype.itemsize
        images, samples = math.prod(self.shape) * self.dtype.itemsize, points * self.shape[1] * self.dtype.itemsize
        if self.role == "grid_gradient":
            return grid + images + samples, grid
        return (grid + images, samples) if self.role == "grid_sample" else (grid + samples, images)
