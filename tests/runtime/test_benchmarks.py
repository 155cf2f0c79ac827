"""The benchmarks that need no GPU run, and check what they time."""

import dataclasses
import importlib
from pathlib import Path

import pytest

import baracuda_array as xp

pytest.importorskip("sklearn")


@pytest.fixture
def overheads(monkeypatch, use_device):
    use_device("cpu")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    module = importlib.import_module("overheads")
    monkeypatch.setattr(module, "ROUNDS", 1)
    return module


@pytest.mark.parametrize("name", ["back_substitution", "running_estimate"])
def test_a_loop_is_timed_against_numpy(overheads, name, capsys):
    (work,) = overheads.rows("loops", name)
    assert overheads.against_numpy(work) > 0
    assert capsys.readouterr().out.startswith(f"| {name} |")


def test_a_wrong_result_is_not_timed(overheads):
    (work,) = overheads.rows("loops", "running_estimate")
    with pytest.raises(SystemExit, match="wrong result"):
        overheads.against_numpy(dataclasses.replace(work, function=lambda space, x: x * (1 + 1e-6 * (space is xp))))


def test_new_shapes_are_timed_against_one(overheads, monkeypatch, capsys):
    monkeypatch.setattr(overheads, "SHAPES", 10)
    overheads.shapes(None)
    assert capsys.readouterr().out.count("\n| from ") == 2
