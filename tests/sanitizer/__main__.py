"""Run the GPU's tests under a tool of compute-sanitizer.

    python -m tests.sanitizer {memcheck,racecheck,initcheck} [OPTION ...] [-- PYTEST_ARGUMENT ...]

Each worker has its own sanitizer and its own log.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from . import worker

#: A test that takes more seconds than this prints the stacks of its threads, and goes on.
PATIENCE = 90


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tool", choices=worker.TOOLS)
    parser.add_argument("--workers", type=int, default=10, help="each takes up to 7 GB of the GPU's memory")
    parser.add_argument("--logs", type=Path, help="where the logs go; by default a new temporary folder")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="skip the tests it lists, and add those that pass")
    parser.add_argument("others", nargs="*", metavar="PYTEST_ARGUMENT")
    options = parser.parse_intermixed_args()
    if options.resume:
        options.resume.touch()
        os.environ[worker.PASSED_VARIABLE] = str(options.resume.resolve())
    parent = options.logs and options.logs.resolve()
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    logs = tempfile.mkdtemp(prefix=f"{options.tool}-", dir=parent)
    python = shlex.join([sys.executable, worker.__file__, options.tool, logs])
    command = [sys.executable, "-m", "pytest", "-p", "tests.sanitizer.plugin", "-k", "cuda and not emulated"]
    command += ["-o", f"faulthandler_timeout={PATIENCE}"]
    command += ["--tx", f"{options.workers}*popen//python={python}", *options.others]
    status = subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode
    # A report can also come after a worker's last test.
    reported = [bool(worker.reports(path.read_text())) for path in Path(logs).iterdir()]
    print(f"{options.tool}: {sum(reported)} of the {len(reported)} logs in {logs} hold a report")
    sys.exit(status or int(any(reported)))


main()
