"""Keeps the loading of our modules apart from the calls of the vendor's libraries.

When a library loads a kernel on first use, the sanitizer's callback takes two locks of the driver in one order, and
cuModuleLoadData on another thread takes them in the other. Without a sanitizer there is no such callback.
"""

import threading

from baracuda_array._backends.cuda.runtime.driver import Driver


def install(setattr=setattr):
    lock = threading.RLock()

    def alone(method):
        def call(*args):
            with lock:
                return method(*args)

        return call

    for name in ("load", "kernel", "function", "in_context"):
        setattr(Driver, name, alone(getattr(Driver, name)))
