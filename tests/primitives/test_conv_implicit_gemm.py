"""The convolution as an implicit matrix product on tensor cores, against PyTorch."""

import functools
import importlib.util
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.gemm import gemm_tiling
from baracuda_array._backends.cuda.runtime import compiler
from baracuda_array._core import dtypes
from baracuda_array._core.preferences import DEFAULT_PREFERENCES
from baracuda_array._planning.operands import Tensor
from baracuda_array._planning.plan import Declined
from baracuda_array._primitives.conv.cuda import implicit_gemm
from baracuda_array._primitives.conv.descriptor import ConvDescriptor
from tests.against_torch import agrees_with_torch
from tests.images import channels_last
from tests.support import assert_close, assert_equal, launches, noise, put, widen

ROLES = ("forward", "input_gradient", "weight_gradient")
BY_NAME = {tiling.name: tiling for tiling in gemm_tiling.TILINGS}


class Case(NamedTuple):
    x: tuple
    w: tuple
    stride: object = 1
    padding: object = 0
    dilation: object = 1


@pytest.fixture(autouse=True)
def _forced():
    with xp.plans.prefer(algorithm="implicit_gemm", autotune=False, tf32=True):
        yield


@pytest.fixture
def only(monkeypatch):
    """Leaves the algorithm one tiling."""

    def keep(gpu, name):
        driver, tiling = devices.opened[str(gpu)].driver, BY_NAME[name]
        if tiling.shared > driver.shared_memory or (tiling.warp_groups and driver.architecture != "sm_90a"):
            pytest.skip(f"this GPU cannot run {name}")
        monkeypatch.setattr(gemm_tiling, "TILINGS", (tiling,))
        xp.plans.clear()

    yield keep
    xp.plans.clear()


def check(role, case, dtype=xp.bfloat16):
    """The operands are small integers, whose sums are exact, so every bit must be right. Gives the plan's sku."""

    def layer(nn, x, w):
        return getattr(nn, f"conv{len(case.x) - 2}d")(x, w, None, *case[2:])

    def integers(shape, seed):
        return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)

    arrays = integers(case.x, 0), integers(case.w, 1)
    tensors = [torch.tensor(widen(a), requires_grad=True) for a in arrays]
    y = layer(torch.nn.functional, *tensors)
    cotangent = integers(y.shape, 2)
    wanted = (y.detach(), *torch.autograd.grad(y, tensors, torch.tensor(widen(cotangent))))[ROLES.index(role)]
    x, w, g = map(channels_last, (*arrays, cotangent))
    calls = {
        "forward": lambda: layer(xp.nn, x, w),
        "input_gradient": lambda: xp.vjp(lambda x: layer(xp.nn, x, w), x)[1](g)[0],
        "weight_gradient": lambda: xp.vjp(lambda w: layer(xp.nn, x, w), w)[1](g)[0],
    }
    launched, got = launches(calls[role])
    assert_equal(got, wanted.numpy().astype(dtype))
    (sku,) = [launch.sku for launch in launched if launch.sku.startswith(f"implicit_gemm.{role}.")]
    return sku


def several_tiles(role, tiling):
    """A case with a second, ragged tile both ways, and more stages than the ring has."""
    side = int(tiling.rows**0.5 / 1.4) + 1
    if role == "weight_gradient":
        return Case((2, 32, 13, 15), (tiling.rows + 8, 32, 3, 3), padding=1)
    inputs, outputs = (40, tiling.columns + 8)[:: 1 if role == "forward" else -1]
    return Case((2, inputs, side, side + 1), (outputs, inputs, 3, 3), padding=1)


@pytest.mark.parametrize("name", BY_NAME)
def test_every_tiling(gpu, only, name, request):
    only(gpu, name)
    number = list(BY_NAME).index(name)
    # The emulator compiles three times over, so there the tilings take turns at the roles.
    for role in ROLES if "cuda" in request.node.name else [ROLES[number % 3]]:
        assert name in check(role, several_tiles(role, BY_NAME[name]), (xp.bfloat16, xp.float16)[number % 2])


WINDOWS = [
    Case((2, 8, 9, 10), (16, 8, 3, 3), stride=2, padding=1),
    Case((1, 16, 11, 12), (8, 16, 3, 4), stride=(3, 2), padding=(4, 0), dilation=(2, 1)),
    Case((1, 8, 13, 14), (8, 8, 3, 5), stride=(2, 4), padding=(1, 3), dilation=(2, 2)),
    Case((2, 8, 8, 7), (24, 8, 1, 1), stride=2),
    Case((1, 8, 11, 9), (8, 8, 2, 3), stride=(5, 4), padding=(0, 2), dilation=(3, 1)),
    Case((1, 8, 2, 3), (8, 8, 2, 7), stride=(4, 2), padding=(1, 3)),
    Case((1, 8, 1, 1), (8, 8, 1, 1)),
    Case((1, 3, 16, 16), (5, 3, 7, 7), stride=2, padding=3),
]


@pytest.mark.parametrize("role", ROLES)
def test_strides_padding_and_dilation(gpu, only, role):
    only(gpu, "wgmma.64x64x4")
    for case in WINDOWS:
        check(role, case)


@pytest.mark.parametrize("role", ROLES)
def test_one_axis_in_tf32_and_three_in_half_precision(gpu, only, role):
    only(gpu, "mma.64x64x3")
    assert ".float32." in check(role, Case((2, 68, 83), (68, 68, 3), stride=2, padding=2, dilation=3), xp.float32)
    check(role, Case((2, 8, 5, 6, 7), (8, 8, 2, 3, 3), (1, 2, 3), (1, 0, 2), (2, 1, 1)), xp.float16)


def test_a_long_weight_gradient_is_split_unless_there_is_no_workspace(gpu, only):
    only(gpu, "wgmma.64x64x4")
    shortest = 2 * implicit_gemm.SHORTEST_SPAN * 64
    for positions, split in [(shortest - 64, False), (shortest - 63, True), (3 * shortest + 5, True)]:
        case = Case((1, 8, 1, positions), (16, 8, 1, 3), padding=(0, 1))
        assert check("weight_gradient", case).endswith(".split") == split
    with xp.plans.prefer(max_workspace_bytes=0):
        assert not check("weight_gradient", case).endswith(".split")


@pytest.mark.parametrize(
    ("name", "activation", "dtype"),
    [("conv2d", "gelu", xp.bfloat16), ("conv_transpose2d", "silu", xp.float16), ("conv2d", "relu", xp.float32)],
)
def test_bias_and_activation_on_operands_that_need_copies(gpu, name, activation, dtype):
    def ours(nn, *arrays):
        return getattr(nn, name)(*arrays, stride=2, padding=1, activation=activation)

    def reference(*tensors):
        functions = torch.nn.functional
        return getattr(functions, activation)(getattr(functions, name)(*tensors, stride=2, padding=1))

    arrays = noise((2, 11, 6, 5), dtype), noise((11, 11, 3, 3), dtype, 1), noise((11,), dtype, 2)
    agrees_with_torch(ours, *arrays, wrt=(), ulps=2**13 if dtype == xp.float32 else 1, reference=reference)


def test_tf32_rounds_to_nearest(gpu):
    x = put(np.full((1, 4, 1, 1), 1 + 0.75 * 2**-10, np.float32))
    assert_close(xp.nn.conv2d(x, x), np.full((1, 1, 1, 1), 4 * (1 + 2**-10) ** 2), ulps=2)
    assert xp.plans.select(xp.nn.conv2d, x, x).precision.math == "tf32"


def test_nan_reaches_only_its_windows(gpu, only):
    only(gpu, "wgmma.64x64x4")
    x, w = noise((2, 8, 5, 5), xp.bfloat16), noise((8, 8, 3, 3), xp.bfloat16, 1)
    # The copies of padding point at the first element.
    x[0, 0, 0, 0] = np.nan
    wanted = np.zeros((2, 8, 5, 5), bool)
    wanted[0, :, :2, :2] = True
    assert_equal(xp.isnan(xp.nn.conv2d(channels_last(x), channels_last(w), padding=1)), wanted)


class Gpu(NamedTuple):
    """Enough of a driver to build plans."""

    architecture: str = "sm_90a"
    shared_memory: int = 227 << 10
    multiprocessors: int = 132


def described(role="forward", channels=64, side=56, dtype=dtypes.bfloat16, **changes):
    x, w = Tensor.with_channels_last((128, channels, side, side)), Tensor.with_channels_last((channels, channels, 3, 3))
    return ConvDescriptor(role, dtype, x, w, x, (1, 1), (1, 1), (1, 1), 1)._replace(**changes)


@pytest.mark.parametrize(
    ("driver", "problem", "reason"),
    [
        (Gpu("sm_75"), described(), "instructions of sm_80, and the GPU is sm_75"),
        (Gpu(), described(groups=2), "no groups, and there are 2"),
        (Gpu(), described(dtype=dtypes.float32), r"prefer\(tf32=True\), not float32"),
        (Gpu(), described(dtype=dtypes.float64), "not float64"),
        (Gpu(), described(side=512), "32 bits"),
        (Gpu(), described(dilation=(1, 2**30)), "32 bits"),
        (Gpu(), described("input_gradient", stride=(256, 256)), "65536, and the grid's limit is 65535"),
        (Gpu(shared_memory=32 << 10), described(), "shared memory, and the GPU has 32768"),
    ],
)
def test_declines(driver, problem, reason):
    with pytest.raises(Declined, match=reason):
        implicit_gemm.build(driver, problem, DEFAULT_PREFERENCES)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("driver", [Gpu(), Gpu("sm_86", 99 << 10, 84), Gpu("sm_100")], ids=lambda gpu: gpu[0])
def test_variants_suit_the_gpu(driver, role):
    for problem in (described(role), described(role, 128, 28), described(role, 256, 14)):
        plan = implicit_gemm.build(driver, problem, DEFAULT_PREFERENCES)
        skus = [each.sku for each in (plan, *plan.variants())]
        assert len(set(skus)) == len(skus) == 4
        assert [".wgmma." in sku for sku in skus] == [driver.architecture == "sm_90a"] * 3 + [False]


@functools.cache
def disassembler():
    found = importlib.util.find_spec("nvidia")
    folders = found.submodule_search_locations if found else ()
    tools = [str(path) for folder in folders for path in Path(folder).glob("*/bin/nvdisasm")]
    return next(iter(tools), None) or shutil.which("nvdisasm")


@pytest.mark.parametrize(("architecture", "instruction"), [("sm_90a", "HGMMA"), ("sm_80", "HMMA")])
def test_the_machine_code_uses_tensor_cores(architecture, instruction, monkeypatch, tmp_path):
    pytest.importorskip("cuda.bindings")
    if not disassembler():
        pytest.skip("nvdisasm is not installed")
    monkeypatch.setattr(implicit_gemm.kernel, "executable", lambda driver, sku, source, *rest: source)
    for problem in (described(), described(channels=256, side=14)):
        source = implicit_gemm.build(Gpu(architecture), problem, DEFAULT_PREFERENCES).prepare()
        (tmp_path / "kernel.cubin").write_bytes(compiler.Nvrtc(architecture).compile(source))
        code = subprocess.check_output([disassembler(), "-c", tmp_path / "kernel.cubin"], text=True)
        assert instruction in code
        # ptxas waits after every wgmma where it cannot tell that the sums are left alone.
        assert code.count("WARPGROUP.DEPBAR") <= 2
