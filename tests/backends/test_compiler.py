"""Every kernel that the emulated GPU runs is also compiled for sm_80 and sm_90a."""

import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import compiler


def test_the_emulator_checks_kernels_against_both_architectures(emulated):
    pytest.importorskip("cuda.bindings")
    with xp.profile() as profile:
        xp.evaluate(xp.arange(3) * 7)
    real = devices.opened[str(emulated)].driver.compiler.real
    assert [name in nvrtc.identity for name, nvrtc in zip(("sm_80", "sm_90a"), real, strict=True)] == [True, True]
    assert all(nvrtc.compile(profile.launches[-1].source).startswith(b"\x7fELF") for nvrtc in real)
    with pytest.raises(compiler.CompileError, match="undefined_name"):
        real[0].compile("int x = undefined_name;")
