"""The part of `python -m tests.sanitizer` that runs inside pytest."""

import os
from pathlib import Path

import pytest

from . import worker

#: These fork, or run a whole other suite in a process of its own. Under the sanitizer they hang or take too long.
LEFT_OUT = ("test_fork_after", "test_jax_on_the_gpu", "test_a_slice_of_their_suite")
POISONS = os.environ.get("BARACUDA_TEST_UNWRITTEN") == "1"
if POISONS:  # Its workers call cuSOLVER, and `poison` does not reach them.
    LEFT_OUT += ("test_a_cluster_gives",)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name.startswith(LEFT_OUT):
            item.add_marker(pytest.mark.skip(reason="it cannot run under the sanitizer"))


@pytest.fixture(scope="session", autouse=True)
def _sanitizer_log():
    from . import loading, poison  # The package must not be imported before conftest.py has set the environment.

    with pytest.MonkeyPatch.context() as patch, Path(os.environ[worker.LOG_VARIABLE]).open() as log:
        loading.install(patch.setattr)
        if POISONS:
            poison.install(patch)
        yield log


@pytest.fixture(autouse=True)
def _no_report(_sanitizer_log):
    yield
    lines = worker.reports(_sanitizer_log.read())
    if any("hardware exception" in line for line in lines):
        os._exit(1)  # The context is lost. xdist fails this test and starts a new worker for the rest.
    if lines:
        pytest.fail("\n".join([f"the sanitizer reported {len(lines)} lines:", *lines[:12]]), pytrace=False)
