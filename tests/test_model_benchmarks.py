"""The steps that benchmarks/models.py times agree with PyTorch's, at tiny sizes on the CPU."""

import importlib
from pathlib import Path

import llama
import pytest

import baracuda_array as xp

LLAMA = llama.Config(2, 4, 2, 8, 16, 24, 23, rope_theta=100.0)
TINY = {
    "Decode": {"context": 9, "config": LLAMA},
    "Prefill": {"length": 20, "config": LLAMA},
    "Bert": {"batch": 3, "length": 8, "layers": 2, "heads": 2, "width": 16, "vocabulary": 23},
    "Mlp": {"batch": 8, "widths": (12, 7, 3)},
}


@pytest.fixture
def models(monkeypatch, use_device):
    use_device("cpu")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("models")


def tiny(models, kind):
    return [work._replace(**TINY[kind]) for work in models.WORKS if type(work).__name__ == kind]


@pytest.mark.parametrize("kind", TINY)
def test_the_libraries_agree(models, kind):
    assert {type(work).__name__ for work in models.WORKS} == set(TINY)
    for work in tiny(models, kind):
        for dtype in {work.dtype, xp.float32}:
            typed = work._replace(dtype=dtype)
            difference = models.compare(typed, models.steps_of(typed, graphs=False))["ours"]
            assert difference < (1e-5 if dtype == xp.float32 else 5e-2), str(work)


def test_a_step_that_stands_still_is_a_mismatch(models):
    work = tiny(models, "Decode")[0]._replace(dtype=xp.float32)
    steps = models.steps_of(work, graphs=False)
    first = steps["ours"]()
    with pytest.raises(models.Mismatch, match="in step 2, ours differs"):
        models.compare(work, steps | {"ours": lambda: first})
