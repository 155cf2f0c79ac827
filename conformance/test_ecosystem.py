"""A quick slice of SciPy's and scikit-learn's own tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SLICES = {
    "scipy": ["test_logsumexp", "test_entropy", "test_variation", "test_helper", "test_quadrature"],
    "sklearn": ["test_pca", "test_data", "test_naive_bayes", "test_array_api"],
}


@pytest.mark.parametrize("package", SLICES)
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_slice_of_their_suite(package, device):
    version = pytest.importorskip(package).__version__
    command = [sys.executable, Path(__file__).with_name("run_ecosystem.py"), package, "--device", str(device)]
    if package == "scipy" and tuple(map(int, version.split(".")[:2])) < (1, 18):
        # Its own fixture adds a list to `devices()`, which the standard of 2025.12 made a tuple.
        command += ["-k", "not test_device"]
    if package == "scipy" and str(device) != "cpu":
        command += ["--gpu-only"]  # The rest asks for sums in the order of NumPy's, to the last bit.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    done = subprocess.run(
        [*command, "--workers", "0", "--only", *SLICES[package]], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) > 100
