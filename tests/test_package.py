"""The package as a whole: its names, its examples, its entry point and its choice of device."""

import doctest
import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import array_api_strict
import pytest

import baracuda_array as xp
from baracuda_array import __main__
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import driver
from baracuda_array._layers.catalog import entries

ROOT = Path(__file__).parents[1]
MODULES = (xp, xp.plans, xp.fft, xp.linalg, xp.random, xp.special, xp.nn, xp.lax, xp.lax.linalg, xp.tree)
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]
PUBLIC += [item for name, item in vars(xp.Array).items() if not name.startswith("_")]
DEFINED = [item for item in PUBLIC if inspect.isfunction(item) or inspect.isclass(item)]
DOCUMENTED = [xp, *(item for item in DEFINED if not item.__module__.startswith("numpy"))]


def test_public_names_are_listed_and_documented():
    for module in MODULES:
        assert sorted(name for name in vars(module) if not name.startswith("_")) == sorted(
            name for name in module.__all__ if not name.startswith("_")
        )
    assert all(item.__doc__ for item in DOCUMENTED)


def test_the_manual_names_everything_beyond_the_standard():
    spans = re.findall(r"`+([^`]+)`+", "".join(page.read_text() for page in ROOT.glob("docs/*.md")))
    named = set(re.findall(r"\w+", " ".join(spans)))
    for ours, standard in ((xp, array_api_strict), (xp.linalg, array_api_strict.linalg)):
        assert sorted(set(ours.__all__) - set(dir(standard)) - named) == []


def test_docstring_examples(device):
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for item in DOCUMENTED:
        runner.run(parser.get_doctest(item.__doc__, {"xp": xp}, item.__name__, None, 0))
    assert runner.tries > 30
    assert not runner.failures


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_manual_links_and_examples(page, device):
    text, names = page.read_text(), {}
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if not ("import torch" in block and str(device) == "cuda:99"):  # PyTorch cannot see the emulated GPU.
            exec(block, names)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_examples(script, device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.name, "--size", "48"])
    runpy.run_path(str(script), run_name="__main__")
    assert "agrees with NumPy" in capsys.readouterr().out


def test_the_main_job(device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["baracuda_array", "--size", "5000"])
    assert __main__._main() == 0
    assert re.search(f"on {device}.*NumPy.*ms.*ok.*reduce\\.", capsys.readouterr().out, re.DOTALL)


def test_importing_and_using_the_cpu_touch_nothing_of_cuda():
    code = (
        "import sys, baracuda_array as xp; xp.ones(2) + 1; print([m for m in ('cuda', 'nvmath') if m in sys.modules])"
    )
    environment = os.environ | {"BARACUDA_DEVICE": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT, text=True) == "[]\n"


def test_importing_loads_no_other_array_library():
    code = "import sys, baracuda_array; print({'torch', 'jax', 'cupy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


@pytest.fixture
def no_packages(monkeypatch):
    def missing():
        raise ModuleNotFoundError("No module named 'cuda'")

    monkeypatch.delenv("BARACUDA_DEVICE", raising=False)
    monkeypatch.setattr(devices, "opened", {"cpu": devices.cpu})
    monkeypatch.setattr(driver, "device_count", missing)
    devices.default_backend.cache_clear()
    yield
    devices.default_backend.cache_clear()


@pytest.mark.usefixtures("no_packages")
def test_a_driver_without_our_packages_warns_once(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    with pytest.warns(RuntimeWarning, match=r"pip install.*cuda13") as warnings:
        assert xp.ones(1).device == xp.ones(1).device == xp.Device("cpu")
    assert len(warnings) == 1


@pytest.mark.usefixtures("no_packages")
@pytest.mark.filterwarnings("error")
def test_without_a_driver_the_cpu_is_the_quiet_default(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: False)
    assert xp.Device() == xp.Device("cpu")
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        xp.ones(1, device="cuda")


def test_the_manuals_tables_are_those_of_the_records():
    for path, page in runpy.run_path(str(ROOT / "tools" / "tables.py"))["PAGES"].items():
        assert path.read_text() == page(), "run tools/tables.py"


def test_every_entry_of_the_catalog_has_known_words():
    for function, entry in entries.items():
        assert entry.dtypes in ("floats", "complex", "inexact", "integers", "real", "numbers", "signed", "all")
        assert entry.atomics in ("", "forward", "backward", "both")
        assert set(filter(None, entry.gradient.split(", "))) <= set(inspect.signature(function).parameters), function


def test_a_family_has_one_name_in_python_and_in_cuda():
    package = ROOT / "baracuda_array"
    folders = {path.name.lstrip("_") for path in package.rglob("*") if path.is_dir()}
    assert {path.name for path in (ROOT / "kernels").iterdir()} - folders == {"include"}
