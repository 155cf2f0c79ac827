import copy
import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import DTYPES, assert_equal, noise, put

#: Format 1: [a column-major bfloat16 matrix on cuda:3, that device]. It must load for ever.
SAMPLE = bytes.fromhex(
    "80025d7100286362617261637564615f61727261790a5f6c6f61645f61727261790a7101284b01636e756d70792e5f636f72652e6d756c74"
    "6961727261790a5f7265636f6e7374727563740a7102636e756d70790a6e6461727261790a71034b00857104635f636f646563730a656e63"
    "6f64650a7105580100000062710658060000006c6174696e31710786710852710987710a52710b284b014b034b0286710c636e756d70790a"
    "64747970650a710d58020000007532710e898887710f527110284b0358010000003c71114e4e4e4affffffff4affffffff4b007471126289"
    "6805580f0000000000c2803f00404040c28040c2a0407113680786711452711574711662580800000062666c6f6174313671174b014b0086"
    "71185806000000637564613a33711974711a52711b6362617261637564615f61727261790a5f6c6f61645f6465766963650a711c68198571"
    "1d52711e652e"
)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_protocol(dtype, device):
    a = noise((2, 3, 4), dtype).transpose(2, 0, 1)
    x = put(a)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        y = pickle.loads(pickle.dumps(x, protocol))
        assert_equal(y, a)
        assert (y.device, y.strides, y.flags.writeable) == (device, a.strides, True)


@pytest.mark.parametrize("key", [np.s_[:2, ::-300], np.s_[0, 0], np.s_[:0], np.s_[:1, None, :3]], ids=str)
def test_a_view_pickles_only_its_elements(key, device):
    a = noise((40, 900))
    data = pickle.dumps((put(a) + 1)[key])
    assert len(data) < 300
    assert_equal(pickle.loads(data), (a + 1)[key])


def test_copies_are_private_and_keep_identity(device):
    x = xp.broadcast_to(put([1, 2]), (2, 2))
    buffers = []
    data = pickle.dumps([x, x], 5, buffer_callback=buffers.append)
    assert len(buffers) == 1
    for first, second in (pickle.loads(data, buffers=buffers), copy.deepcopy([x, x])):
        first += 1
        assert first is second
        assert_equal(first, [[2, 3]] * 2)
    assert_equal(x, [[1, 2]] * 2)


def test_the_stored_sample_loads_where_its_gpu_is_missing(device):
    x, place = pickle.loads(SAMPLE)
    assert_equal(x, [[0, 2, 4], [1, 3, 5]], xp.bfloat16)
    assert x.flags.f_contiguous
    assert x.device == place
    assert place == device or "cuda:3" in map(str, xp.__array_namespace_info__().devices())


def test_the_format_is_the_documented_one(device):
    load, (version, elements, dtype, axes, name) = put(np.int8([[1, 2, 3], [4, 5, 6]])).T.__reduce__()
    assert (load.__module__, load.__name__) == ("baracuda_array", "_load_array")
    assert (version, elements.tolist(), dtype, axes, name) == (1, [[1, 2, 3], [4, 5, 6]], "int8", (1, 0), str(device))
    assert_equal(load(1, np.array([1.5, 2], ">f4"), "float32", (0,), name), np.float32([1.5, 2]))
    with pytest.raises(pickle.UnpicklingError, match=r"version 2.*upgrade"):
        load(2)


def test_a_later_format_is_refused_by_its_number():
    later = SAMPLE.replace(b"(K\x01cnumpy", b"(K\x07cnumpy")
    with pytest.raises(pickle.UnpicklingError, match=r"format version 7, and this release reads 1; upgrade"):
        pickle.loads(later)


def test_the_cpu_stays_the_cpu(device):
    x, place = pickle.loads(pickle.dumps((xp.ones(2, device="cpu"), xp.Device("cpu"))))
    assert x.device == place == xp.Device("cpu")


@pytest.fixture
def joblib():
    return pytest.importorskip("joblib")


@pytest.mark.parametrize(("compress", "mmap_mode"), [(0, None), (3, None), (0, "r"), (0, "c")])
def test_joblib_files(compress, mmap_mode, device, tmp_path, joblib):
    arrays = [noise((30, 20)).T, noise(5, xp.bfloat16), noise(()), noise((0, 2))]
    joblib.dump(list(map(put, arrays)), tmp_path / "saved", compress=compress)
    for x, a in zip(joblib.load(tmp_path / "saved", mmap_mode=mmap_mode), arrays, strict=True):
        assert x.device == device
        assert_equal(x, a)


def test_joblib_hashes_the_elements(device, joblib):
    x = put([1.0, 2.0])
    assert joblib.hash(x + 1) == joblib.hash(put([2.0, 3.0])) != joblib.hash(x)


def test_processes_without_a_gpu_compute_on_the_cpu(device, monkeypatch, joblib):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.delenv("BARACUDA_DEVICE")
    arrays = [noise(300_000), noise(3)]  # joblib maps the first into memory.
    try:
        results = joblib.Parallel(2)(joblib.delayed(xp.max)(xp.asarray(a, device=device)) for a in arrays)
    finally:
        joblib.externals.loky.get_reusable_executor(reuse=True).shutdown()
    for x, a in zip(results, arrays, strict=True):
        assert x.device == xp.Device("cpu")
        assert_equal(x, a.max())


def released_names():
    for line in Path(__file__).with_name("released_names.txt").read_text().splitlines()[1:]:
        module, namespace, *names = line.split()
        yield from ((f"baracuda_array.{module}", namespace, name) for name in names)


def test_the_functions_and_classes_in_released_pickles_load():
    for module, namespace, name in released_names():
        found = pickle.loads(f"c{module}\n{name}\n.".encode())
        assert callable(found)
        if namespace != "-":
            assert found is getattr(xp if namespace == "xp" else getattr(xp, namespace), name), (module, name)


def test_a_former_path_loads_before_the_package_is_imported():
    code = "import pickle; print(pickle.loads(b'cbaracuda_array._extras.spellings\\ncumsum\\n.')([1, 2]))"
    environment = os.environ | {"BARACUDA_DEVICE": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2])
    assert output == b"[1 3]\n"


@pytest.mark.parametrize("namespace", [xp, xp.linalg, xp.fft, xp.special, xp.nn, xp.lax], ids=lambda m: m.__name__)
def test_a_function_is_stored_under_its_public_path(namespace):
    for function in filter(inspect.isfunction, (getattr(namespace, name) for name in namespace.__all__)):
        if function.__module__.startswith("baracuda_array"):
            assert "._" not in function.__module__, function
            assert pickle.loads(pickle.dumps(function)) is function
