"""The Chrome trace and the NVTX ranges."""

import itertools
import json
import sys
import types

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._core import nvtx
from tests.support import put


def exported(profile, folder):
    profile.export_chrome_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_the_trace_has_every_launch_compile_and_copy(gpu, cold, tmp_path):
    x = put(np.ones(1000))
    with xp.profile() as profile:
        with xp.Stream():
            y = xp.exp(x) * 2
        float(xp.sum(x + y))
        xp.evaluate(x * 3)
    events = exported(profile, tmp_path)
    launches, calls, compiles, copies = (
        [event for event in events if event.get("cat") == kind] for kind in ("launch", "call", "compile", "host_copy")
    )
    assert [event["name"] for event in launches] == ["exp multiply", "add sum", "multiply"]
    assert [event["dur"] for event in launches] == [launch.seconds * 1e6 for launch in profile.launches]
    assert launches[0]["tid"] != launches[1]["tid"] == launches[2]["tid"]
    for earlier, later in [*itertools.pairwise(launches), *itertools.pairwise(calls)]:
        assert earlier["ts"] + earlier["dur"] <= later["ts"] + 2  # Events resolve about a microsecond.
    assert all(0 < call["ts"] <= launch["ts"] + 0.01 for call, launch in zip(calls, launches, strict=True))
    assert len(compiles) == len(profile.compiles) >= 2
    assert [(copy["args"]["bytes"], __file__ in copy["args"]["caller"]) for copy in copies] == [(8, True)]
    assert {"host", str(gpu), "default stream"} < {event["args"]["name"] for event in events if event["ph"] == "M"}


def test_a_trace_of_the_cpu_and_of_nothing(tmp_path):
    with xp.profile() as profile:
        assert [event["ph"] for event in exported(profile, tmp_path)] == ["M"]
        xp.sum(xp.asarray([1, 2], device="cpu"))
    assert [event["name"] for event in exported(profile, tmp_path) if event.get("cat") == "launch"] == ["sum"]


def test_ranges_name_every_launch(gpu, cold, monkeypatch):
    ranges = []

    def annotate(message, domain):
        return lambda function: lambda *args: (ranges.append((domain, message)), function(*args))

    x = put(np.ones(1000))
    monkeypatch.setitem(sys.modules, "nvtx", types.SimpleNamespace(annotate=annotate))
    monkeypatch.setattr(nvtx, "enabled", True)
    for _ in range(3):
        assert float(xp.sum(x * x * 2)) == 2000
    x[3] = 1
    assert [message.partition(" [")[0] for _, message in ranges] == ["multiply sum"] * 3 + ["write"]
    assert {domain for domain, _ in ranges} == {"baracuda_array"}


def test_the_real_package_wraps_and_nothing_is_wrapped_when_off(monkeypatch):
    pytest.importorskip("nvtx")
    monkeypatch.setattr(nvtx, "enabled", True)
    assert nvtx.with_range(max, ["add"], "map")(1, 2) == 2
    monkeypatch.setattr(nvtx, "enabled", False)
    monkeypatch.setitem(sys.modules, "nvtx", None)
    assert nvtx.with_range(max, ["add"], "map") is max


@pytest.mark.parametrize(
    ("choice", "profiler", "wanted"), [("", "", False), ("", "tool.so", True), ("0", "tool.so", False), ("1", "", True)]
)
def test_ranges_are_on_under_a_profiler_or_when_asked_for(choice, profiler, wanted, monkeypatch):
    pytest.importorskip("nvtx")
    monkeypatch.setenv("BARACUDA_NVTX", choice)
    monkeypatch.setenv("NVTX_INJECTION64_PATH", profiler)
    assert nvtx._wanted() is wanted


def test_a_request_that_cannot_be_met_is_refused(monkeypatch):
    monkeypatch.setenv("BARACUDA_NVTX", "yes")
    with pytest.raises(ValueError, match="0 or 1"):
        nvtx._wanted()
    monkeypatch.setenv("BARACUDA_NVTX", "1")
    monkeypatch.setitem(sys.modules, "nvtx", None)
    with pytest.raises(ImportError, match="cuda13"):
        nvtx._wanted()


@pytest.mark.parametrize("read", [float, np.asarray, xp.Array.item, repr])
def test_a_profile_runs_the_kernel_that_a_read_runs_without_one(read, gpu, cold):
    x = put(np.arange(50.0))
    read(xp.max(xp.tanh(x)))
    with xp.profile() as profile:
        read(xp.max(xp.tanh(x)))
    assert not profile.compiles
    assert [launch.ops for launch in profile.launches] == [("tanh", "max")]
    assert [(copy.nbytes, copy.caller.file) for copy in profile.host_copies] == [(8, __file__)]
