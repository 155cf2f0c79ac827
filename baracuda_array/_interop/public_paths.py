"""The paths under which pickle stores our functions and classes, as it does for a model that holds one."""

import sys
from types import ModuleType

from .._numpy import grids

#: Pickles of format 1 can name a function by its private module. These modules are gone; the key has their functions.
_FORMER_MODULES = {
    "": "_autodiff _autodiff.transforms _ops _ops.control _ops.detours _ops.matmul _extras _extras.averages "
    "_extras.axes _extras.calculus _extras.callbacks _extras.closeness _extras.convolution _extras.diagonals "
    "_extras.elementwise _extras.files _extras.grids _extras.histograms _extras.joining _extras.nan_reductions "
    "_extras.npy _extras.ordering _extras.overlap _extras.padding _extras.placing _extras.polynomials _extras.products "
    "_extras.quantiles _extras.set_routines _extras.spellings _extras.windows",
    "linalg": "_extras.factors _extras.linear_algebra",
    "fft": "_extras.trigonometric_transforms",
    "special": "_special.softmax",
    "nn": "nn._folding nn._gated nn._noise nn._overlaps nn._positions nn._regions nn._resizing nn._sampling "
    "nn._scaling nn._shuffling",
}


def _is_function(item: object) -> bool:
    """A compiled one is not of Python's type."""
    return hasattr(item, "__code__")


def publish(package: ModuleType) -> None:
    """Have each public function stored under its public path, which lasts, and let the former paths load."""
    submodules = [item for name in package.__all__ if isinstance(item := getattr(package, name), ModuleType)]
    for namespace in (package, *submodules, package.lax.linalg):
        public = {name: getattr(namespace, name) for name in namespace.__all__}
        for item in filter(_is_function, public.values()):
            is_private = item.__module__.startswith(package.__name__) and "._" in item.__module__
            if is_private and item is public.get(item.__qualname__):
                item.__module__ = namespace.__name__
        former = ModuleType(namespace.__name__)
        vars(former).update(public, _Grid=type(grids.mgrid), _Joiner=type(grids.r_))
        for path in _FORMER_MODULES.get(namespace.__name__.partition(".")[2], "").split():
            sys.modules[f"{package.__name__}.{path}"] = former
