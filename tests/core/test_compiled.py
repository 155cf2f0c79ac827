"""The compiled core, and the caches that it is built on."""

import inspect
import os
import subprocess
import sys

import pytest

import baracuda_array as xp
from baracuda_array import _compiled
from baracuda_array._core.cache import Cache


@pytest.mark.skipif("CI" not in os.environ or "BARACUDA_INTERPRETED" in os.environ, reason="either way is allowed")
def test_ci_runs_the_extensions():
    assert _compiled.interpreted is None
    assert {sys.modules[f"baracuda_array.{name}"].__file__.endswith(".py") for name in _compiled.CORE} == {False}


def test_extensions_of_another_source_are_not_loaded(tmp_path, monkeypatch):
    monkeypatch.delenv("BARACUDA_INTERPRETED", raising=False)
    monkeypatch.setattr(_compiled, "STAMP", stamp := tmp_path / "stamp")
    assert "C compiler" in _compiled.why_interpreted()
    stamp.write_text("another digest")
    assert "has changed" in _compiled.why_interpreted()
    stamp.write_text(_compiled.digest())
    assert _compiled.why_interpreted() is None


def test_the_demo_says_when_the_core_is_interpreted():
    command = [sys.executable, "-m", "baracuda_array", "--device", "cpu", "--size", "9"]
    done = subprocess.run(command, env=os.environ | {"BARACUDA_INTERPRETED": "1"}, capture_output=True, text=True)
    assert "core: interpreted, so that each call takes longer, as BARACUDA_INTERPRETED is set" in done.stdout


def test_a_cache_keeps_what_is_used():
    cache = Cache(8, most=8)
    cache.put("hot", 1)
    for number in range(1000):
        cache.put(number, number)
        assert cache.get("hot") == 1
    assert 8 <= len(cache.values()) <= 16
    assert (cache.get(0), cache.get(999)) == (None, 999)


@pytest.mark.parametrize("index", [2**70, -(2**70), 2**63 - 1])
def test_integers_beyond_64_bits_are_indices_like_any_other(index):
    x = xp.arange(5, device="cpu")
    with pytest.raises(IndexError, match="out of bounds"):
        x[index]
    for key in (slice(index), slice(index, None), slice(None, None, index)):
        assert x[key].tolist() == list(range(5))[key]


def test_a_far_diagonal_is_empty():
    assert xp.diagonal(xp.eye(3, device="cpu"), 2**70).shape == (0,)


def test_the_array_class_has_a_signature():
    assert str(inspect.signature(xp.Array)) == "()"


def test_a_cache_grows_only_for_keys_that_come_back():
    def misses(cache, keys):
        return sum(cache.get(key) is None and bool(cache.put(key, "value")) for key in keys)

    stream, cycle = Cache(8, most=64), Cache(8, most=64)
    assert misses(stream, range(1000)) == 1000 and len(stream.values()) <= 16
    assert [misses(cycle, range(50)) for _ in range(5)][-2:] == [0, 0]
    for _ in range(5):
        misses(cycle, range(120))
    assert cycle.capacity <= 64
