"""`Kernel`: raw CUDA takes part in deferral and streams, and refuses arguments that it would misread."""

import pickle

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._array import tape
from baracuda_array._backends.cuda.runtime import user_kernels
from tests.support import assert_equal, launches, noise, put

pytest.importorskip("cuda.bindings")

AXPY = """
extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * (x ? x[i] : 1);
}
"""
axpy = xp.Kernel(AXPY, "axpy")
FILL = "__global__ void fill(long long* y) { *y = VALUE; }"


def add_to(y, x, a=1):
    axpy(a, x, y, y.size, grid=-(-y.size // 32), block=32)


def floats(*values):
    return put(values, xp.float32)


def filled_by(kernel):
    y = xp.zeros((), dtype=xp.int64)
    with xp.profile() as profile:
        kernel(y, grid=1, block=1)
    return int(y), sum(entry.sku.startswith("kernel.") for entry in profile.compiles)


def test_a_launch_on_views_appears_in_the_profile(gpu):
    a, b = noise((3, 50)), noise((2, 50), seed=1)
    x, y = put(a), put(b)
    with xp.profile() as profile:
        add_to(y[1], x[2], 2)
    b[1] += 2 * a[2]
    assert_equal(y, b)
    (launch,) = profile.launches
    assert (launch.sku, launch.bytes_read, launch.bytes_written, launch.source) == ("kernel.axpy", 200, 200, AXPY)
    assert launch.seconds > 0


def test_null_pointers_and_empty_launches(gpu):
    y = floats(1, 2)
    add_to(y, None, 3)
    assert_equal(y, [4, 5])
    assert launches(lambda: add_to(y[:0], y[:0]) or y)[0] == []


def test_templates_three_dimensions_and_dynamic_shared_memory(gpu):
    source = """
    namespace mine {
    template <class T, int STEP> __global__ void reversed(T* y) {
      extern __shared__ int all[];
      int* kept = all + 20000;
      const int threads = blockDim.x * blockDim.y * blockDim.z;
      const int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      const int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      kept[t] = STEP * (b * threads + t);
      __syncthreads();
      y[b * threads + t] = kept[threads - 1 - t];
    }}
    """
    y = xp.empty((24, 70), dtype=xp.int16)
    xp.Kernel(source, "mine::reversed<short, 3>")(y, grid=(2, 3, 4), block=[7, 5, 2], shared_memory=4 * 20070)
    assert_equal(y, 3 * np.arange(24 * 70, dtype=np.int16).reshape(24, 70)[:, ::-1])


def test_scalars_take_the_types_of_the_parameters(gpu):
    source = """
    struct Pair { char a; double b; };
    enum class Mode : short { A };
    __global__ void k(void* out, bool b, signed char c, double d, unsigned long long u, Pair p, float2 z, Mode m) {
      const double all[] = {double(b), double(c), d, double(u >> 60), double(p.a), p.b, z.x, z.y, double(m)};
      for (int i = 0; i < 9; i++) ((double*)out)[i] = all[i];
    }
    """
    kernel, y = xp.Kernel(source, "k"), xp.empty(9)
    pair = np.array((5, 6.5), np.dtype([("a", "i1"), ("b", "f8")], align=True))[()]
    kernel(y, True, np.int64(-2), 3, 2**64 - 1, pair, 7 + 8j, 9, grid=1, block=1)
    assert_equal(y, [1, -2, 3, 15, 5, 6.5, 7, 8, 9])
    with pytest.raises(TypeError, match=r"argument 6: .* its 16 bytes, got void of 9 bytes"):
        kernel(y, True, 0, 0, 0, np.zeros((), "i1,f8")[()], 0, 0, grid=1, block=1)


def test_pending_inputs_are_launched_and_pending_readers_see_the_old_values(gpu):
    y = floats(1, 2) * 2
    early = y + 100
    add_to(y, floats(1, 2) * 10)
    late = y + 100
    add_to(y, y)
    assert_equal(xp.stack([early, late, y]), [[102, 104], [112, 124], [24, 48]])


def test_a_const_pointer_disturbs_no_reader_and_nothing_stays_exported(gpu):
    x, y = floats(1, 2), floats(3, 4)
    waiting = x * 2
    with xp.profile() as profile:
        add_to(y, x)
        total = (y + 1) * waiting + x
    assert [launch.sku for launch in profile.launches] == ["kernel.axpy"]
    assert_equal(total, [11, 30])


def test_streams_are_ordered(gpu):
    first, second = xp.Stream(), xp.Stream()
    with first:
        x, y = floats(1, 2) * 2, floats(1, 1) * 3
        before = y * 10
    with second:
        add_to(y, x)
    assert (x.stream, y.stream) == (first, second)
    x[0] = 50
    assert_equal(x, [50, 4])
    with first:
        after = y * 10
    assert_equal(xp.stack([after, before]), [[50, 70], [30, 30]])
    add_to(y, x)
    assert y.stream == first


def test_tapes_refuse_it_unless_it_has_a_custom_vjp(gpu):
    def tripled(x):
        y = xp.zeros_like(x)
        add_to(y, x, 3)
        return y

    with pytest.raises(NotImplementedError, match="axpy, argument 2: it has no derivative"):
        xp.grad(lambda x: xp.sum(tripled(x)))(floats(1, 2))
    fill = xp.Kernel(FILL, "fill", options=["-DVALUE=1"])
    with pytest.raises(NotImplementedError, match="view of an array that is being differentiated"):
        xp.grad(lambda x: fill((x * 2)[1:].base.view(xp.int64), grid=1, block=1))(floats(1, 2))
    known = xp.custom_vjp(tripled)
    known.defvjp(lambda x: (tripled(x), None), lambda _, g: (tripled(xp.ascontiguousarray(g)),))
    assert_equal(xp.grad(lambda x: xp.sum(known(x) * x))(floats(1, 2)), [6, 12])


def test_what_a_pullback_saved_outlives_a_write_and_aliases_stay_aliases(gpu):
    x = floats(1, 2)
    _, pullback = xp.vjp(lambda x: x * x, x)
    source = "__global__ void k(const float* x, float* y) { y[0] = 10; y[1] = x[0]; }"
    xp.Kernel(source, "k")(x, x, grid=1, block=1)
    assert_equal(x, [10, 10])
    assert_equal(pullback(floats(1, 1))[0], [2, 4])


def test_bad_calls_are_refused_and_change_nothing(gpu):
    x, y = floats(1, 2, 3, 4), floats(5, 6, 7, 8)
    for arguments, launch, error, message in [
        ((1, x, y), {}, TypeError, "takes 4 arguments, got 3"),
        ((1, xp.ones(4), y, 4), {}, TypeError, "argument 2: the pointer is to float32, got an array of float64"),
        ((1, x[::2], y, 2), {}, ValueError, "argument 2: .*contiguous"),
        ((1, x, xp.reshape(y, (2, 2)).T, 4), {}, ValueError, "argument 3: .*row-major"),
        ((1, np.ones(4, "f"), y, 4), {}, TypeError, "array of ours or None, got ndarray"),
        ((1, 4096, y, 4), {}, TypeError, "array of ours or None, got int"),
        ((1, x.to_device("cpu"), y, 4), {}, ValueError, "the arrays are on cpu and cuda"),
        ((1, None, y.to_device("cpu"), 4), {}, ValueError, "cannot run on cpu"),
        ((x[0], x, y, 4), {}, TypeError, "argument 1: .*one number.*got Array"),
        ((1j, x, y, 4), {}, TypeError, "float32, got complex"),
        ((1, x, y, 4.0), {}, TypeError, "int32, got float"),
        ((1, x, y, 2**31), {}, OverflowError, "argument 4: .*out of bounds"),
        ((1, x, y, 4), {"grid": -1}, ValueError, "grid must be"),
        ((1, x, y, 4), {"grid": (1, 65536)}, ValueError, "grid must be"),
        ((1, x, y, 4), {"grid": (1, 1, 1, 1)}, ValueError, "grid must be"),
        ((1, x, y, 4), {"grid": 1.0}, TypeError, "grid must be an integer"),
        ((1, x, y, 4), {"block": 0}, ValueError, "block must be"),
        ((1, x, y, 4), {"block": (64, 32)}, ValueError, "at most 1024 threads"),
        ((1, x, y, 4), {"shared_memory": 1 << 20}, ValueError, "shared_memory must be"),
    ]:
        with pytest.raises(error, match=f"^axpy.*{message}"):
            axpy(*arguments, **{"grid": 1, "block": 32} | launch)
    assert_equal(y, [5, 6, 7, 8])


def test_a_read_only_array_goes_to_a_const_pointer_alone(gpu):
    y = floats(1, 2)
    fixed = tape.save_for_backward(floats(3, 4))
    add_to(y, fixed)
    assert_equal(y, [4, 6])
    with pytest.raises(ValueError, match="argument 3: the destination is read-only"):
        add_to(fixed, y)


def test_a_vector_pointer_takes_its_numbers_where_they_are_aligned(gpu):
    kernel, y = xp.Kernel("__global__ void k(float4* y) { y->w = y->x; }", "k"), floats(*range(8))
    kernel(y[4:], grid=1, block=1)
    with pytest.raises(ValueError, match="multiple of 16, got a view that starts 4 bytes"):
        kernel(y[1:], grid=1, block=1)
    assert_equal(y, [0, 1, 2, 3, 4, 5, 6, 4])


def test_the_caches_tell_sources_and_options_apart(gpu, cold):
    def fill(value, source=FILL):
        return filled_by(pickle.loads(pickle.dumps(xp.Kernel(source, "fill", options=[f"-DVALUE={value}"]))))

    assert [fill(1), fill(2), fill(1), fill(1, FILL.replace("= ", "= -"))] == [(1, 1), (2, 1), (1, 0), (-1, 1)]
    xp.plans.clear()
    assert fill(2) == (2, 0)


@pytest.mark.parametrize("by_option", [False, True])
def test_a_changed_header_of_the_users_is_read_again(gpu, tmp_path, by_option):
    header = tmp_path / "mine.h"
    include, options = ("<mine.h>", [f"-I{tmp_path}"]) if by_option else (f'"{header}"', [])
    for value in (1, 2):
        header.write_text(f"#define VALUE {value}\n")
        assert filled_by(xp.Kernel(f"#include {include}\n{FILL}", "fill", options=options))[0] == value


def test_compile_errors_show_the_users_lines_alone(gpu):
    for kernel, message in [
        (xp.Kernel(f"\n\n{FILL}", "fill"), r'source\(3\): error: identifier "VALUE" is undefined\n.*\*y = VALUE'),
        (xp.Kernel(AXPY, "saxpy"), "saxpy: the source must have just one __global__ function of this name"),
        (xp.Kernel(AXPY, "axpy", options=["--quick"]), "unrecognized option --quick"),
    ]:
        with pytest.raises(xp.CompileError, match=message) as raised:
            kernel(grid=1, block=1)
        assert "baracuda" not in str(raised.value)


def test_bad_definitions():
    for arguments, options, error, message in [
        (("axpy", AXPY), (), ValueError, "name must be that of a __global__ function"),
        ((AXPY.encode(), "axpy"), (), TypeError, "source must be a string"),
        ((AXPY, "axpy"), "-G", TypeError, "sequence of strings"),
        ((AXPY, "axpy"), ["-arch=sm_70"], ValueError, "leave out -arch"),
    ]:
        with pytest.raises(error, match=message):
            xp.Kernel(*arguments, options=options)


def test_nvidias_headers_and_launch_bounds(real_gpu):
    if not user_kernels.nvidia_headers():
        pytest.skip("NVIDIA's headers are not installed")
    source = """
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    __global__ void __launch_bounds__(64) k(const __half* x, __nv_bfloat16* y, __half a) {
      y[threadIdx.x] = __float2bfloat16(__half2float(x[threadIdx.x] * a));
    }
    """
    kernel, x, y = xp.Kernel(source, "k"), put([1, 2], xp.float16), xp.empty(2, dtype=xp.bfloat16)
    kernel(x, y, 1.5, grid=1, block=2)
    assert_equal(y, [1.5, 3])
    with pytest.raises(TypeError, match="is to float16, got an array of bfloat16"):
        kernel(y, y, 1, grid=1, block=2)
    with pytest.raises(ValueError, match="at most 64 threads"):
        kernel(x, y, 1, grid=1, block=128)


def test_products_and_sums_contract_unless_an_option_forbids_it(real_gpu):
    source = "__global__ void k(float* y, float a, float b) { *y = a * a + b; }"
    for options, wanted in [([], 2**-26), (["--fmad=false"], 0)]:
        y = floats(1)
        xp.Kernel(source, "k", options=options)(y, 1 + 2**-13, -1 - 2**-12, grid=1, block=1)
        assert_equal(y, [wanted])
