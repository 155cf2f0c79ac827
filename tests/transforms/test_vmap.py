"""`vmap` gives the results and the writes of a loop, from one launch of each op."""

import copy
import tracemalloc

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_jax import on_cpu
from tests.gradients import check_vmap, looped
from tests.support import assert_close, assert_equal, launches, noise, put

pytestmark = pytest.mark.usefixtures("device")


def data(*shape, seed=0):
    return put(noise(shape, xp.float64, seed))


def agree(function, *args, in_axes=None):
    """Compares with a loop."""
    in_axes = in_axes or (0,) * len(args)
    found = [xp.tree.leaves(transform(function, in_axes)(*args)) for transform in (xp.vmap, looped)]
    for got, wanted in zip(*found, strict=True):
        assert_close(got, np.asarray(wanted), 100, 1, wanted.dtype)


def test_axes_follow_the_nests():
    a, b, c = noise((3, 4)), noise((4, 3), seed=1), noise((4,), seed=2)

    def function(pair, shared, *, scale):
        assert (pair["a"].shape, pair["b"].shape, scale.shape) == ((4,), (4,), ())
        return {"sum": (pair["a"] + pair["b"]) * scale, "shared": shared, "name": "kept"}

    mapped = xp.vmap(function, ({"a": 0, "b": -1}, None), {"sum": 1, "shared": None, "name": 0})
    result = mapped({"a": put(a), "b": put(b)}, put(c), scale=put(a[:, 0]))
    assert_close(result["sum"], (a.T + b) * a[:, 0])
    assert_equal(result["shared"], c)
    assert result["name"] == "kept"


def test_a_result_that_does_not_vary_is_repeated_in_memory_of_its_own():
    x, shared = data(3, 2), put([1.0, 2.0])
    same, again, repeated, number = xp.vmap(lambda row: (row, row, shared, 2))(x)
    same[0], repeated[0] = 0, 9
    assert_equal(again, np.asarray(x))
    assert np.all(np.asarray(x) != 0)
    assert (repeated.tolist(), shared.tolist(), number.tolist()) == ([[9, 9], [1, 2], [1, 2]], [1, 2], [2, 2, 2])


def test_no_examples_and_no_mapped_argument():
    assert xp.vmap(lambda row: xp.outer(row, row), out_axes=1)(data(0, 3)).shape == (3, 0, 3)
    assert xp.vmap(xp.linalg.inv)(data(0, 2, 2)).shape == (0, 2, 2)
    assert xp.vmap(lambda x: xp.lax.while_loop(lambda c: c < 9, lambda c: c * 2, x))(data(0)).shape == (0,)
    assert xp.vmap(xp.sum)(data(3, 0)).tolist() == [0, 0, 0]
    assert xp.vmap(lambda: xp.ones(2), axis_size=3)().shape == (3, 2)


def test_nested_calls_close_over_each_other():
    a, b = noise((3, 4)), noise((5, 4), seed=1)
    result = xp.vmap(lambda u: xp.vmap(lambda v: xp.sum((u - v) ** 2))(put(b)))(put(a))
    assert_close(result, ((a[:, None] - b) ** 2).sum(-1), 8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.vmap(1), TypeError, "vmap: fun"),
        (lambda x: xp.vmap(xp.add)(x, x[:2]), ValueError, r"one length, got \[3, 2\]"),
        (lambda x: xp.vmap(xp.sin, axis_size=2)(x), ValueError, "one length"),
        (lambda x: xp.vmap(xp.sin, axis_size=-1), ValueError, "axis_size"),
        (lambda x: xp.vmap(xp.sin, None)(x), ValueError, "no argument is mapped"),
        (lambda x: xp.vmap(xp.sin)(x[0, 0]), ValueError, "needs an axis"),
        (lambda x: xp.vmap(xp.add)(x, range(3)), TypeError, "a range cannot be mapped"),
        (lambda x: xp.vmap(xp.sin, 2)(x), IndexError, "in_axes"),
        (lambda x: xp.vmap(xp.sin, 0.5)(x), TypeError, "in_axes"),
        (lambda x: xp.vmap(xp.sin, (0, 0))(x), ValueError, "in_axes"),
        (lambda x: xp.vmap(xp.sin, 0, 2)(x), IndexError, "out_axes"),
        (lambda x: xp.vmap(xp.sin, 0, None)(x), ValueError, "out_axes cannot be None"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(data(3, 4))


@pytest.mark.parametrize(
    "read",
    [
        lambda x: float(x[0]),
        lambda x: x[0] > 0 or 1,
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: np.asarray(x),
        lambda x: np.from_dlpack(x),
        lambda x: x[x > 0].shape,
        lambda x: xp.nonzero(x),
        lambda x: range(xp.argmax(x)),
    ],
)
def test_what_differs_cannot_reach_the_host(read):
    with pytest.raises(TypeError, match="differs between the examples"):
        xp.vmap(read)(data(3, 4))


def test_an_array_that_escapes_is_refused():
    kept = []
    xp.vmap(lambda row: kept.append(row * 2))(data(3, 4))
    for use in (xp.sin, xp.sort, np.asarray, lambda x: x.__setitem__(0, 1)):
        with pytest.raises(TypeError, match="vmap"):
            use(kept[0])


def test_writes_to_a_mapped_argument_reach_the_caller():
    def function(column, i):
        column[1:] += column[:-1]
        column[i] = 0

    a, index = noise((4, 6)), np.array([3, 0, 1])
    x = put(a)
    assert xp.vmap(function, (1, 0))(x[:, ::2], put(index)) is None
    for k, i in enumerate(index):
        function(a[:, 2 * k], i)
    assert_equal(x, a)


def test_writes_to_an_array_from_outside_are_refused():
    total = xp.zeros(4)
    for write in (total.__iadd__, lambda row: total.__setitem__(xp.argmax(row), 1)):
        with pytest.raises(ValueError, match="from outside the mapped function"):
            xp.vmap(write)(data(3, 4))
    assert total.tolist() == [0] * 4


def write_both(a, b):
    a[0], b[1] = 1, 2


def test_writes_reach_numpys_arrays_and_views_that_are_apart():
    a, x = np.zeros((2, 2)), xp.zeros((2, 4))
    xp.vmap(write_both, (1, 0))(a, x[:, ::2])
    xp.vmap(write_both)(x[:, 1::2], x[:, ::2])
    assert (a.tolist(), x.tolist()) == ([[1, 1], [0, 0]], [[0, 1, 2, 0]] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: xp.vmap(write_both)(x, xp.broadcast_to(data(2), (2, 2))), "read-only"),
        (lambda x: xp.vmap(write_both)(x, x), "as another argument"),
        (lambda x: xp.vmap(lambda a, b: a.__iadd__(b), (0, None))(x, x[0]), "as another argument"),
        (lambda x: xp.vmap(lambda a: write_both(a, x[:, 0]))(x), "by another name"),
    ],
)
def test_a_write_that_cannot_be_handed_on_is_refused(call, message):
    x = xp.zeros((2, 2))
    with pytest.raises(ValueError, match=message):
        call(x)
    assert x[0].tolist() == [0, 0]


def test_much_waiting_work_after_a_write_to_a_new_array():
    def function(x):
        z = xp.zeros(3)
        z[0] = x
        return z + sum([x * k for k in range(300)])

    assert xp.vmap(function)(xp.ones(2)).tolist() == [[44851, 44850, 44850]] * 2


@on_cpu
def test_a_shared_matrix_is_factorised_once():
    a, b = data(100, 100) + 20 * xp.eye(100), data(300, 100, seed=1)
    xp.jacfwd(lambda b: xp.linalg.solve(a[:2, :2], b))(b[0, :2])  # What it imports does not count.
    tracemalloc.start()
    try:
        xp.jacfwd(lambda b: xp.linalg.solve(a, b))(b[0])
        result, peak = xp.vmap(xp.linalg.solve, (None, 0))(a, b), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_close(result, np.linalg.solve(np.asarray(a), np.asarray(b).T).T, 100, 1)
    assert peak < 50 * a.nbytes


def test_views_and_writes_inside():
    def function(x, y):
        table = xp.zeros((3, 4))
        row, corner = table[1], table[::2, ::-2]
        row += x
        corner[...] = y[0] * y[1:3]
        table[:, 1:] *= table[:, :-1]
        table[table > 0.5] = y[3]
        return table, row * x

    check_vmap(function, noise((4,), xp.float64), noise((4,), xp.float64, 1))


def test_indices_that_differ():
    def function(x, i, j):
        y = x.copy()
        y[i, j] = -1
        xp.add.at(y, (j, i), 2.0)
        return x[i], x[:, j], x[i, j], y, xp.lax.dynamic_slice(x, (i, j[0]), (2, 2))

    x, i, j = data(3, 4, 4), put([0, -1, 2]), put([[1, 1], [0, 3], [2, -4]])
    agree(function, x, i, j)
    agree(function, x[0], i, j, in_axes=(None, 0, 0))
    agree(function, x, i[0], j, in_axes=(0, None, 0))


@pytest.mark.parametrize("index", [4, -5])
def test_a_bad_index_does_not_reach_another_example(index):
    def write(row, i):
        row[i] = 7

    x, i = xp.zeros((3, 4)), put([0, index, 0])
    with pytest.raises(IndexError):
        xp.vmap(lambda row, i: row[i])(x, i).tolist()
    with pytest.raises(IndexError):
        xp.vmap(write)(x, i)
        x.tolist()
    xp.clear_errors(x)
    assert not np.asarray(x)[:, 1:].any() and not np.asarray(x)[1].any()


each_draw = pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(40),
        lambda rng: rng.standard_normal(40),
        lambda rng: rng.gamma(2.0, size=40),
        lambda rng: rng.integers(0, 1000, 40),
        lambda rng: rng.permutation(40),
        lambda rng: rng.choice(1000, 40, replace=False),
        lambda rng: xp.nn.dropout(xp.ones(40), 0.5),
        lambda rng: xp.nn.scaled_dot_product_attention(*[data(1, 1, 8, 5)] * 3, dropout_p=0.5).ravel(),
    ],
)


@on_cpu
@each_draw
def test_each_example_has_its_own_draws(draw):
    rng = xp.random.default_rng(0)
    nested = xp.vmap(xp.vmap(lambda: draw(rng), axis_size=2), axis_size=3)
    rows = np.concatenate([np.asarray(x).reshape(-1, 40) for x in (nested(), nested(), draw(rng))])
    assert len(np.unique(rows, axis=0)) == 13


@on_cpu
@each_draw
def test_a_seed_that_the_function_sets_gives_the_draws_of_a_loop(draw):
    def seeded(x):
        xp.random.seed(1)
        return x * draw(xp.random.default_rng(2))

    agree(seeded, data(3, 40))
    rows = np.asarray(xp.vmap(lambda: draw(xp.random.default_rng()), axis_size=3)())
    assert len(np.unique(rows, axis=0)) == 3


def test_copies_and_children_of_a_generator_differ_where_those_in_a_loop_do():
    outside = xp.random.default_rng(0)

    def distinct(function):
        return len(np.unique(np.asarray(xp.vmap(function, axis_size=3)())))

    def inner_examples():
        rng = xp.random.default_rng(0)
        return xp.vmap(rng.random, axis_size=2)()

    assert distinct(lambda: copy.deepcopy(outside).random()) == 1
    assert distinct(lambda: xp.random.default_rng(0).spawn(1)[0].random()) == 1
    assert distinct(lambda: outside.spawn(1)[0].random()) == 3
    assert distinct(lambda: xp.random.default_rng(np.random.default_rng(0)).random()) == 3
    assert distinct(inner_examples) == 2


@pytest.mark.parametrize("seeds", [False, True])
def test_a_checkpoint_repeats_the_draws_of_each_example(seeds):
    def function(x):
        if seeds:
            xp.random.seed(0)
        return xp.checkpoint(lambda x: x * xp.random.random(4))(x)

    y, pullback = xp.vjp(xp.vmap(function), xp.ones((3, 4)))
    xp.random.seed(1)
    assert_equal(pullback(xp.ones((3, 4)))[0], np.asarray(y))
    assert len(np.unique(np.asarray(y), axis=0)) == (1 if seeds else 3)


def test_the_examples_of_a_vector_are_scalars():
    def function(v):
        v += 1
        return v

    x = put([1.0, 2.0])
    assert (xp.vmap(function)(x).tolist(), x.tolist()) == ([2, 3], [1, 2])


def test_the_columns_of_a_jacobian_share_their_draws():
    jacobian = np.asarray(xp.jacfwd(lambda x: xp.sum(x) * xp.random.random(5))(data(3)))
    np.testing.assert_array_equal(jacobian, np.repeat(jacobian[:, :1], 3, axis=1))


class TestControlFlow:
    def test_cond_and_switch(self):
        def function(x, k):
            y = xp.lax.cond(x[0] > 0, lambda x: {"y": x * 2}, lambda x: {"y": -x[::-1]}, x)["y"]
            return xp.lax.switch(k, [xp.sin, xp.cos, lambda y: y.at[0].set(5)], y)

        agree(function, data(5, 3), put([-3, 0, 1, 2, 9]))

    def test_loops_of_other_lengths(self):
        def function(x, n):
            steps, y = xp.lax.while_loop(lambda c: c[1][0] < 50, lambda c: (c[0] + 1, c[1] * c[1] + 1), (0, abs(x)))
            return steps, y[0], xp.lax.fori_loop(n // 2, n, lambda i, y: y.at[i].add(i + 1), x)

        agree(function, data(4, 3), put([0, 3, 1, 2]))

    def test_gradients_ignore_the_branch_not_taken(self):
        def function(x):
            return xp.lax.cond(x > 0, xp.sqrt, lambda x: x * x, x)

        x = put([4.0, -3.0, 0.0])
        assert xp.vmap(xp.grad(function))(x).tolist() == [0.25, -6, 0]
        assert xp.grad(lambda x: xp.sum(xp.vmap(function)(x)))(x).tolist() == [0.25, -6, 0]
        assert xp.jvp(xp.vmap(function), (x,), (xp.ones(3),))[1].tolist() == [0.25, -6, 0]

    @on_cpu
    @pytest.mark.parametrize(
        "op",
        [
            lambda x, w: x @ w,
            lambda x, w: xp.nn.softmax(x * w, 1),
            lambda x, w: xp.linalg.solve(x + 9 * xp.eye(3), w),
            lambda x, w: xp.nn.conv1d(x, w[None]),
            lambda x, w: xp.nn.scaled_dot_product_attention(x[None], w[None], w[None]),
        ],
    )
    def test_nan_in_the_branch_not_taken_stays_there(self, op):
        def function(w, x):
            return xp.lax.cond(x.min() > 0, lambda: xp.sum(op(xp.log(x), w) ** 2), lambda: xp.sum(x * w))

        w, x = data(3, 3), xp.stack([abs(data(3, 3, seed=1)), -xp.ones((3, 3))])
        agree(xp.grad(function), w, x, in_axes=(None, 0))
        wanted = xp.grad(function)(w, x[0]) + xp.grad(function)(w, x[1])
        assert_close(xp.grad(lambda w: xp.sum(xp.vmap(function, (None, 0))(w, x)))(w), np.asarray(wanted), 100, 1)

    @pytest.mark.parametrize("kind", ["checkpoint", "custom_vjp"])
    def test_a_pullback_takes_only_its_branch(self, kind):
        def square(t, i):
            return t[i] ** 2

        own = xp.checkpoint(square) if kind == "checkpoint" else xp.custom_vjp(square)
        if kind == "custom_vjp":
            own.defvjp(lambda *args: (square(*args), args), lambda kept, g: (xp.grad(square)(*kept) * g, None))

        def function(t, i):
            return xp.lax.cond(i < 3, lambda: own(t, i), lambda: t[0])

        t, i = xp.arange(3.0), put([1, 7])
        assert xp.vmap(xp.grad(function), (None, 0))(t, i).tolist() == [[0, 2, 0], [1, 0, 0]]
        assert xp.grad(lambda t: xp.sum(xp.vmap(function, (None, 0))(t, i)))(t).tolist() == [1, 2, 0]

    def test_a_counter_that_is_a_python_number_stays_one(self):
        def function(n, x):
            total = xp.lax.while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] + x * c[0]), (0, x))[1]
            return total, xp.lax.fori_loop(0, n, lambda i, c: (c[0] + 1, c[1] + x * c[0]), (0, x))[1]

        agree(function, put([1, 3, 0]), xp.ones(3, dtype=xp.float32))

    def test_a_step_that_no_example_takes_is_not_run(self):
        turns = []
        count = xp.vmap(lambda n: xp.lax.fori_loop(n, n + 2, lambda i, c: turns.append(i) or c + i, xp.asarray(0)))
        assert count(put([0, 2000, 1])).tolist() == [1, 4001, 3]
        assert turns == [0, 1, 2, 2000, 2001]

    def test_an_outer_example_that_takes_no_branch(self):
        table = put([10, 11, 12])

        def function(n, j):
            def taken():
                return table[n] + xp.lax.while_loop(lambda c: c != 0, lambda c: c - 1, n)

            return xp.lax.cond(n - j >= 0, taken, lambda: n)

        assert xp.vmap(xp.vmap(function, (None, 0)), (0, None))(put([2, -9]), put([0, 3])).tolist() == [
            [12, 2],
            [-9, -9],
        ]

    def test_a_guarded_index_is_no_error(self):
        table = put([10, 11, 12])
        lookup = xp.vmap(lambda i: xp.lax.cond(i < 3, lambda: table[i], lambda: xp.asarray(-1)))
        assert lookup(put([1, 7, 2])).tolist() == [11, -1, 12]
        with pytest.raises(IndexError):
            lookup(put([1, 7, -4])).tolist()

    def test_guards_of_nested_calls(self):
        table = put([10, 11, 12])

        def lookup(i):
            inner = xp.vmap(lambda j: table[i + j])
            return xp.lax.cond(i < 2, lambda: inner(xp.arange(2)), lambda: xp.zeros(2, dtype=xp.int64))

        assert xp.vmap(lookup)(put([1, 7])).tolist() == [[11, 12], [0, 0]]

    def test_a_branch_cannot_write_what_it_closes_over(self):
        def function(row):
            xp.lax.cond(row[0] > 0, lambda: row.__setitem__(1, 0), lambda: None)

        with pytest.raises(ValueError, match="only some examples"):
            xp.vmap(function)(put([[1.0, 1.0], [-1.0, 1.0]]))


def test_printing_shows_all_examples():
    x = put([[1, 2], [3, 4]])
    assert xp.vmap(lambda row: str(row + 1), out_axes=None)(x) == str(x + 1)


def test_an_op_of_the_users_is_mapped():
    cube = xp.ElementwiseOp("cube", "x", cuda="x * x * x", numpy=lambda x: x**3, derivative=lambda x: 3 * x * x)
    assert xp.vmap(xp.grad(cube))(put([1.0, 2.0])).tolist() == [3, 12]
    assert xp.vmap(cube)(put([1.0, 2.0])).tolist() == [1, 8]


@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
def test_a_raw_kernel_is_refused():
    clear, x = xp.Kernel("__global__ void clear(double* x) { x[0] = 0; }", "clear"), xp.ones((2, 3))
    with pytest.raises(TypeError, match="differs between the examples"):
        xp.vmap(lambda row: clear(row, grid=1, block=1))(x)
    assert xp.all(x == 1)


def test_a_custom_vjp_is_kept():
    @xp.custom_vjp
    def clipped(x, w):
        return x * w

    clipped.defvjp(lambda x, w: (x * w, (x, w)), lambda kept, g: (xp.clip(g * kept[1], -1, 1), g * kept[0]))
    x, w = put([[1.0, 2.0], [3.0, 4.0]]), put([0.5, 5.0])
    around = xp.grad(lambda x, w: xp.sum(xp.vmap(clipped, (0, None))(x, w)), (0, 1))(x, w)
    assert [g.tolist() for g in around] == [[[0.5, 1], [0.5, 1]], [4, 6]]
    inside = xp.vmap(xp.grad(lambda x, w: xp.sum(clipped(x, w)), (0, 1)), (0, None))(x, w)
    assert [g.tolist() for g in inside] == [[[0.5, 1], [0.5, 1]], x.tolist()]


@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
def test_per_sample_gradients_take_no_more_launches_for_a_larger_batch():
    def loss(p, image, label):
        h = xp.nn.max_pool2d(xp.nn.relu(xp.nn.conv2d(image[None], p["kernel"])), 2).ravel()
        return xp.nn.cross_entropy(xp.nn.linear(xp.nn.layer_norm(h, h.shape), p["weight"])[None], label[None])

    p = {"kernel": put(noise((4, 2, 3, 3))), "weight": put(noise((5, 36), seed=1))}
    counts = []
    for size in (8, 80):
        images, labels = put(noise((size, 2, 8, 8), seed=2)), put(np.arange(size) % 5)
        each = xp.vmap(xp.grad(loss), (None, 0, 0))
        found, (kernels, _) = launches(lambda *args, each=each: tuple(each(*args).values()), p, images, labels)
        assert_close(kernels[7], np.asarray(xp.grad(loss)(p, images[7], labels[7])["kernel"]), 100, 1)
        counts.append(len(found))
    assert counts[1] <= counts[0] < 20
