"""NVRTC and the disk cache. Every kernel that the emulated GPU runs is also compiled for sm_80 and sm_90a."""

import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda import compiler

from .support import assert_equal


def compiles():
    xp.plans.clear()
    with xp.profile() as profile:
        assert_equal(xp.arange(3) * 7, [0, 7, 14])
    return len(profile.compiles)


def test_the_emulator_checks_kernels_against_both_architectures(emulated):
    pytest.importorskip("cuda.bindings")
    with xp.profile() as profile:
        xp.evaluate(xp.arange(3) * 7)
    real = devices.opened[str(emulated)].driver.compiler.real
    assert [name in nvrtc.identity for name, nvrtc in zip(("sm_80", "sm_90a"), real, strict=True)] == [True, True]
    assert all(nvrtc.compile(profile.launches[-1].source).startswith(b"\x7fELF") for nvrtc in real)
    with pytest.raises(compiler.CompileError, match="undefined_name"):
        real[0].compile("int x = undefined_name;")


def test_a_kernel_is_compiled_once_and_then_read_from_disk(gpu, cold):
    assert (compiles(), compiles()) == (1, 0)
    assert [path.suffix for path in cold.iterdir()] == [".bin"]


def test_a_damaged_file_is_replaced(gpu, cold):
    compiles()
    (path,) = cold.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert (compiles(), compiles()) == (1, 0)


def test_an_unusable_folder_warns_once(gpu, cold):
    cold.write_text("a file, where the folder should be")
    with pytest.warns(RuntimeWarning, match="BARACUDA_CACHE_DIR") as warnings:
        assert (compiles(), compiles()) == (1, 1)
    assert len(warnings) == 1


def test_the_key_covers_source_and_compiler():
    assert len({compiler.cache_path(source, identity) for source in "ab" for identity in "ab"}) == 4
