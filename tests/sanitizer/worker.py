"""Stands in for Python as a worker of pytest-xdist, and starts it under the sanitizer."""

import os
import re
import sys

TOOLS = ("memcheck", "racecheck", "initcheck")
LOG_VARIABLE, PASSED_VARIABLE = "BARACUDA_TEST_SANITIZER_LOG", "BARACUDA_TEST_SANITIZER_PASSED"
#: Each sanitizer reaches its processes through a run of local ports that is its own.
FIRST_PORT, PORTS, RUNS = 20_000, 24, 500
_QUIET = re.compile(r"=+ *(COMPUTE-SANITIZER|ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards.*)? *")


def reports(log):
    """The lines that say more than that all is well."""
    return [line for line in log.splitlines() if not _QUIET.fullmatch(line)]


def kernels(lines):
    """The names of the kernels that reports mention, without their parameters."""
    return sorted({found[1] for line in lines if (found := re.search(r"\bat (?:void )?([\w:]+).*\+0x", line))})


def main(tool, logs, *arguments):
    log, environment = f"{logs}/{os.getpid()}.log", dict(os.environ)
    command = ["compute-sanitizer", "--tool", tool, "--log-file", log, "--print-limit", "20000"]
    command += ["--port", str(FIRST_PORT + os.getpid() % RUNS * PORTS), "--max-connections", str(PORTS)]
    command += ["--launch-timeout", "3600"]  # A worker may wait long for its first test on the GPU.
    # Some tests ask the driver for too much on purpose.
    command += ["--report-api-errors", "no", "--show-backtrace", "no", "--require-cuda-init", "no"]
    if tool == "racecheck":  # No --kernel-name: some of the vendor's kernels crash when it leaves them out.
        command += ["--racecheck-num-workers", "2"]
        environment["BARACUDA_TEST_LIGHT"] = "1"
    if tool == "initcheck":
        environment["BARACUDA_TEST_UNWRITTEN"] = "1"
    os.execvpe(command[0], [*command, sys.executable, *arguments], environment | {LOG_VARIABLE: log})


if __name__ == "__main__":
    main(*sys.argv[1:])
