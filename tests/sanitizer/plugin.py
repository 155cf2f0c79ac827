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


#: The file that lists the tests that have passed, if the run can be resumed.
PASSED = os.environ.get(worker.PASSED_VARIABLE)
_not_passing = set()


def pytest_collection_modifyitems(items):
    passed = set(Path(PASSED).read_text().splitlines()) if PASSED else ()
    for item in items:
        if item.name.startswith(LEFT_OUT):
            item.add_marker(pytest.mark.skip(reason="it cannot run under the sanitizer"))
        elif item.nodeid in passed:
            item.add_marker(pytest.mark.skip(reason="it passed in an earlier run"))


def pytest_runtest_logreport(report):
    if not report.passed:
        _not_passing.add(report.nodeid)
    elif report.when == "teardown" and report.nodeid not in _not_passing and PASSED and hasattr(report, "node"):
        with Path(PASSED).open("a") as file:  # Only xdist's controller has reports with a node.
            print(report.nodeid, file=file)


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
        heading = f"the sanitizer reported {len(lines)} lines, in {', '.join(worker.kernels(lines)) or 'no kernel'}:"
        pytest.fail("\n".join([heading, *lines[:12]]), pytrace=False)
