"""The limits and the failures of the vendor's libraries."""

import ctypes
import gc
import os
import sys
import types
from unittest import mock

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.vendor import cublas, cudnn, cudnn_plans
from baracuda_array._backends.cuda.vendor.cublas import _warn_once
from baracuda_array._planning.plan import Declined
from baracuda_array._primitives.fft import cuda as fft
from baracuda_array._primitives.fft.cuda import cufft
from baracuda_array._primitives.fft.descriptor import FftDescriptor
from baracuda_array._primitives.linalg.cuda import cusolver
from baracuda_array._primitives.linalg.descriptor import LinalgDescriptor
from tests.support import LIGHT, assert_close, launches, noise, put, widen

RUNTIME = "CUDNN_FRONTEND_CUDART_LIB_NAME"
#: For each of the driver's libraries, its name and a call that needs it.
USES = {
    cublas.CublasLt: ("cuBLASLt", lambda x: (x[None] @ x)[0]),
    cufft.CuFft: ("cuFFT", xp.fft.fft),
    cusolver.CuSolver: ("cuSOLVER", xp.linalg.eigvals),
}


@pytest.fixture
def driver(gpu):
    plans.clear()
    yield devices.opened[str(gpu)].driver
    plans.clear()


def fail_to_load(monkeypatch, driver, library, error):
    monkeypatch.delitem(driver.libraries, library, raising=False)
    monkeypatch.setattr(library, "__init__", mock.Mock(side_effect=error))


@pytest.mark.parametrize("library", USES)
def test_a_missing_library_is_named_with_the_way_to_get_it(driver, monkeypatch, library):
    (name, use), a = USES[library], noise((3, 3))
    fail_to_load(monkeypatch, driver, library, RuntimeError("No such file: lib.so\n  listdir(...)"))
    words = rf"{name} cannot be loaded \(No such file: lib.so\).*pip install .*cuda13"
    if library is cublas.CublasLt:
        _warn_once.cache_clear()
        with pytest.warns(RuntimeWarning, match=words):
            assert_close(use(put(a)), widen(a) @ widen(a), scale=8)
    else:
        with pytest.raises(ValueError, match=words):
            use(put(a))


@pytest.mark.parametrize("library", USES)
def test_a_library_without_memory_to_load_is_not_missing(driver, monkeypatch, library):
    (name, use), x = USES[library], put(noise((3, 3)))
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        fail_to_load(patch, driver, library, MemoryError())
        use(x)
    assert any(name.lower() in launch.sku for launch in launches(use, x)[0])


def test_lengths_beyond_32_bits_do_not_reach_cublaslt(driver, monkeypatch):
    monkeypatch.setattr(cublas, "LONGEST", 20)
    a, b = noise((7, 4, 5)), noise((5, 24), seed=1)
    x, y = put(a), put(b)
    for right, wanted, sku in ((y[:, :3], b[:, :3], "tiled"), (put(b[:, :3].copy()), b[:, :3], "cublaslt")):
        (launch,), product = launches(xp.matmul, x, right)
        assert sku in launch.sku
        assert_close(product, widen(a) @ widen(wanted), scale=8)


def test_a_long_batch_of_transforms_goes_in_aligned_parts(driver, monkeypatch):
    monkeypatch.setattr(fft, "MOST_ELEMENTS", 50)
    run = mock.Mock(wraps=driver.libraries[cufft.CuFft].run)
    monkeypatch.setattr(driver.libraries[cufft.CuFft], "run", run)
    a = noise((7, 15))
    spectrum = xp.fft.rfft(put(a))
    assert [call.args[0].batch for call in run.call_args_list] == [2, 2, 2, 1]
    assert_close(xp.fft.irfft(spectrum, n=15), a, 16, scale=4)
    assert_close(spectrum, np.fft.rfft(widen(a)), 16, scale=8)


def test_a_transform_that_cufft_refuses(driver, monkeypatch):
    monkeypatch.setattr(driver.libraries[cufft.CuFft], "errors", (KeyError,))
    monkeypatch.setattr(
        driver.libraries[cufft.CuFft], "workspace_size", mock.Mock(side_effect=KeyError("CUFFT_INVALID_SIZE"))
    )
    with pytest.raises(ValueError, match=r"lengths \(5,\).*INVALID_SIZE"):
        xp.fft.fft(put(noise(5)))


def test_factorisations_on_several_streams_take_turns(emulated, monkeypatch):
    from tests.emulator import solver

    orders, factorize = [], solver.factorize
    monkeypatch.setattr(solver, "factorize", lambda problem, at: orders.append(problem.rows) or factorize(problem, at))
    default, first, second = put(0.0).stream, xp.Stream(), xp.Stream()
    for n, stream in enumerate([default, first, second, default, first], 2):
        with stream, plans.prefer(backend="cusolver"):
            determinant = xp.linalg.det(2 * xp.eye(n))
    assert float(determinant) == 2**6
    assert orders == [2, 3, 4, 5, 6]


# Our wrappers over mocks of the bindings, whose errors are worded as the real ones.


class Status(Exception):
    pass


@pytest.fixture
def bindings(monkeypatch):
    found = mock.MagicMock()
    found.cublasLt.cuBLASLtError = found.cufft.cuFFTError = found.cusolver.cuSOLVERError = Status
    monkeypatch.setattr(ctypes, "CDLL", lambda path: mock.Mock(cublasLtMatmul=0, cublasLtMatmulDescSetAttribute=0))
    found.cudnn.cudnnGraphNotSupportedError, found.cudnn.__version__ = Status, "1"
    for name, module in {"nvmath.bindings": found, "cudnn": found.cudnn, "cuda.pathfinder": found}.items():
        monkeypatch.setitem(sys.modules, name, module)
    with mock.patch.dict(os.environ):
        os.environ.pop(RUNTIME, None)
        yield found


@pytest.fixture
def card():
    return types.SimpleNamespace(
        in_context=lambda function, *args: function(*args), index=0, accounts=lambda: "1,234 in use",
        free_memory=lambda: 4 << 30, synchronize=mock.Mock(), trim=mock.Mock(), batch=mock.Mock(),
    )  # fmt: skip


def plan_product(bindings, card):
    lt, matrix = bindings.cublasLt, cublas.Matrix(2, 2, 2, 0)
    lt.ReductionScheme.COMPUTE_TYPE = 2
    gemm = cublas.Gemm(xp.float32, 1, matrix, matrix, matrix, (16, 16, 16), False)
    return lt.matmul_algo_get_heuristic, lambda: cublas.CublasLt(card).candidates(gemm, 0, 1)


def test_queued_products_are_made_before_another_sets_its_bias(bindings, card):
    lt, matrix, order = bindings.cublasLt, cublas.Matrix(2, 2, 2, 0), []
    lt.ReductionScheme.COMPUTE_TYPE = lt.Epilogue.BIAS = 2
    result = mock.Mock(state=0, algo=0, workspace_size=0)
    lt.MatmulHeuristicResult.return_value.__getitem__.return_value = result
    lt.matmul_algo_get_heuristic = lambda *given: setattr(ctypes.c_int32.from_address(given[-1]), "value", 1)
    lt.matmul_desc_set_attribute = lambda *given: order.append("set")
    card.batch.flush = lambda: order.append("flush")
    gemm = cublas.Gemm(xp.float32, 1, matrix, matrix, matrix, (16, 16, 16), False, True)
    cublas.CublasLt(card).candidates(gemm, 0, 1)[0].run(0, 16, 32, 48, 0, 64)
    assert order[-2:] == ["flush", "set"]


def plan_transform(bindings, card):
    problem = FftDescriptor(xp.complex64, xp.complex64, 1, (8,), False)
    card.drain = lambda: True
    return bindings.cufft.xt_make_plan_many, lambda: cufft.CuFft(card).workspace_size(problem)


def open_solver(bindings, card):
    return bindings.cusolverDn.create, lambda: cusolver.CuSolver(card)


def open_dnn(bindings, card):
    card.free_memory = lambda: 1 << 20  # The front end does not pass the status on.

    def load():
        assert isinstance(cudnn._try_load(card), cudnn.CuDnn)

    return bindings.cudnn.create_handle, load


def convolution(bindings, card):
    graph = bindings.cudnn._pybind_module.backend_graph.return_value
    graph.get_execution_plan_count.return_value, graph.get_workspace_size_plan_at_index.return_value = 1, 0
    operation = cudnn.Operation("conv_fprop", (cudnn.Port("y", xp.float32, (1,), (1,)),), ("y",), {})
    return graph.build_plan_at_index, lambda: next(
        cudnn.CuDnn(card).engines(operation, cudnn.EngineFilter(True, None, 0))
    )


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (plan_product, Status("the resource allocation failed (CUBLAS_STATUS_ALLOC_FAILED).")),
        (plan_transform, Status("CUFFT_ALLOC_FAILED")),
        (open_solver, Status("ALLOC_FAILED (2)")),
        (open_dnn, RuntimeError("cudnnHandle Create failed")),
        (convolution, RuntimeError("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")),
    ],
)
def test_a_failed_allocation_frees_the_pool_and_is_tried_again(bindings, card, use, error):
    function, call = use(bindings, card)
    function.side_effect = [error, error, error, mock.DEFAULT]
    with pytest.raises(MemoryError, match=r"out of memory on cuda:0: cu.*(FAILED|failed).* 1,234 in use"):
        call()
    call()
    assert (function.call_count, card.trim.call_count) == (4, 3)


def test_a_vague_status_is_put_down_to_memory_only_if_that_is_scarce(bindings, card):
    bindings.cusolverDn.create.side_effect = Status("INTERNAL_ERROR (7)")
    with pytest.raises(Status):
        cusolver.CuSolver(card)
    card.trim.assert_not_called()
    card.free_memory = lambda: 1 << 20
    with pytest.raises(MemoryError):
        cusolver.CuSolver(card)


def test_a_factorisation_in_place_is_not_tried_again(bindings, card):
    dn = bindings.cusolverDn
    dn.spotrf_buffer_size.return_value, dn.spotrf.side_effect = 4, Status("ALLOC_FAILED (2)")
    run, _ = cusolver.CuSolver(card).prepare(LinalgDescriptor("cholesky", xp.float32, 1, 2, 2, 0), None)
    with pytest.raises(MemoryError):
        run(7, (256, 512, 768))
    assert dn.spotrf.call_count == 1


def test_cudnn_does_not_keep_a_stream_that_can_be_destroyed(bindings, card):
    convolution(bindings, card)[1]().run(7, (256,))
    assert [call.args[1] for call in bindings.cudnn.set_stream.call_args_list] == [7, 0]


def test_the_front_end_is_told_which_runtime_to_use_unless_the_user_has_done_so(bindings, card):
    cudnn.CuDnn(card)
    assert os.environ[RUNTIME].endswith("libcudart.so.13")
    os.environ[RUNTIME] = "mine"
    cudnn.CuDnn(card)
    assert os.environ[RUNTIME] == "mine"


@pytest.mark.filterwarnings("error")
def test_cudnn_that_cannot_be_loaded_warns_if_it_is_installed(bindings, card, monkeypatch):
    bindings.load_nvidia_dynamic_lib.side_effect = OSError("no libcudart")
    with pytest.warns(RuntimeWarning, match=r"cuDNN is installed but cannot be used \(no libcudart"):
        assert isinstance(cudnn._try_load(card), OSError)
    monkeypatch.setitem(sys.modules, "cudnn", None)
    assert isinstance(cudnn._try_load(card), ImportError)


@pytest.mark.parametrize("step", ["validate", "build_plan_at_index"])
@pytest.mark.parametrize(
    ("error", "warns"),
    [
        (RuntimeError("Multiple libcudart libraries found"), True),
        (Status("CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE"), True),
        (Status("No valid engine configs"), False),
        (RuntimeError("finalize failed with CUDNN_STATUS_NOT_SUPPORTED_SHAPE"), False),
    ],
)
def test_cudnn_that_fails_later_warns_once_and_a_refusal_is_quiet(step, error, warns, bindings, card, recwarn):
    graph, library = bindings.cudnn._pybind_module.backend_graph.return_value, cudnn.CuDnn(card)
    graph.get_execution_plan_count.return_value, getattr(graph, step).side_effect = 1, error
    operation = cudnn.Operation("sdpa", (cudnn.Port("o", xp.float16, (1,), (1,)),), ("o",), {})
    for _ in range(2):
        with pytest.raises(Declined):
            cudnn_plans.first_of(library.engines(operation, cudnn.EngineFilter(True, None, 0)))
    assert [str(error) in str(warning.message) for warning in recwarn] == [True] * warns


# What only the libraries themselves can show.


def test_the_free_memory_is_known(real_gpu):
    driver = devices.opened[str(real_gpu)].driver
    assert 0 < driver.free_memory() < driver.total_memory


def test_short_lived_streams_share_the_handles(real_gpu):
    n = 20 if LIGHT else 300
    a, image, weight = noise((n, n), xp.float64), noise((2, 8, 9, 9)), noise((8, 8, 3, 3), seed=1)
    x, images, weights = put(a), put(image), put(weight)
    has_dnn = not isinstance(cudnn.load(devices.opened[str(real_gpu)].driver), Exception)

    def work():
        with plans.prefer(backend="cudnn" if has_dnn else None, autotune=False):
            y = nn.conv2d(images, weights)
        return xp.linalg.qr(x).R, xp.linalg.slogdet(x).logabsdet, xp.fft.fft(x[:, :251]), x @ x, y

    wanted, results = [np.asarray(y) for y in work()], []
    for _ in range(4):
        with xp.Stream():
            results.append(work())
    for result in results:
        for y, value in zip(result, wanted, strict=True):
            assert_close(y, value, 64, scale=np.abs(value).max())
    # The streams go with their results, and then the libraries plan again.
    del results, result, y
    gc.collect()
    plans.clear()
    assert_close(work()[-1], wanted[-1], 64, scale=np.abs(wanted[-1]).max())


def test_batches_beyond_65535(real_gpu):
    a = noise((71 if LIGHT else 70_001, 2, 2), xp.float64)
    a = a @ a.mT + np.eye(2)
    x = put(a)
    for ours, theirs in ((xp.linalg.cholesky, np.linalg.cholesky), (xp.linalg.det, np.linalg.det)):
        assert_close(ours(x), theirs(a), 1024, scale=1)
    assert_close(xp.linalg.svdvals(x), np.linalg.svdvals(a), 4096, scale=1)
    assert_close(xp.linalg.solve(x, x @ x), a, 4096, scale=64)
    assert_close(xp.fft.fft2(x), np.fft.fft2(a), 16, scale=64)


def test_a_bias_for_more_than_65535_tiles_of_rows(real_gpu):
    rows = (16 if LIGHT else 65536) * 64 + 1
    y = nn.linear(*(xp.ones(shape, dtype=xp.float16) for shape in ((rows, 8), (8, 8), 8)))
    assert int(xp.count_nonzero(y != 9)) == 0


@pytest.mark.parametrize("dtype", [xp.float16, xp.float32], ids=str)
def test_misaligned_views(gpu, dtype):
    a = noise(1 + 3 * 64 * 64, dtype)
    x, b = xp.reshape(put(a)[1:], (3, 64, 64)), widen(a)[1:].reshape(3, 64, 64)
    assert_close(x @ x.mT, b @ b.mT, 8, scale=64)
    assert_close(xp.fft.rfft(x), np.fft.rfft(b), 16, scale=32)
