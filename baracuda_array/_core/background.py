"""Work that no call waits for, done in order on one thread that exists only while there is some."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable

_NAME = "baracuda-background"
#: More jobs than this are dropped, since a loop can make them faster than they are done.
MOST_JOBS = 256
_jobs: dict[Hashable, Callable[[], object]] = {}
_lock = threading.Lock()
_worker: threading.Thread | None = None


def submit(key: Hashable, job: Callable[[], object]) -> None:
    """Have `job` done, unless one with this key, or too many, wait. It must be safe to drop, as its errors are."""
    global _worker
    with _lock:
        if len(_jobs) < MOST_JOBS:
            _jobs.setdefault(key, job)
        if _worker is None:
            with contextlib.suppress(RuntimeError):  # No thread can start at exit.
                worker = threading.Thread(target=_work, name=_NAME)
                worker.start()
                _worker = worker


def _work() -> None:
    global _worker
    # Starting a thread hands it the interpreter. Without a pause the caller would wait for milliseconds to get it back.
    time.sleep(0.002)
    while True:
        with _lock:
            if _worker is not threading.current_thread():  # An interrupt came while it was being started.
                return
            if not _jobs or not threading.main_thread().is_alive():
                _worker = None
                return
            key, job = next(iter(_jobs.items()))
        with contextlib.suppress(BaseException):
            job()
        with _lock:
            del _jobs[key]


def is_current() -> bool:
    """Whether the caller is such a job."""
    return threading.current_thread().name == _NAME


def finish() -> None:
    """Wait until there is no job left."""
    while (worker := _worker) is not None:
        worker.join()


def _forget() -> None:
    global _lock, _worker
    _jobs.clear()
    _lock, _worker = threading.Lock(), None


os.register_at_fork(after_in_child=_forget)
