"""Views whose elements share memory."""

from .._numpy.axes import sliding_window_view

__all__ = ["sliding_window_view"]
