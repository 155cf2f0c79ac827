"""The ways in which a thread's elements are moved: shifted words, interleaved runs, and tiles."""

import itertools
import re

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from tests.support import assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("gpu", "compiled")
LONG = 70_001


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16], ids=str)
@pytest.mark.parametrize("start", [1, 2, 3])
def test_narrow_elements_at_any_address_load_as_words(dtype, start):
    a = noise(LONG, dtype)
    x = put(a)
    for function in (lambda ns, x: x[start:] + x[:-start], lambda ns, x: ns.argmax(x[start:])):
        (launch,), got = launches(function, xp, x)
        assert "load_shifted(" in launch.source
        assert_equal(got, function(np, a))


@pytest.mark.parametrize(("shape", "sku"), [((31, 11, 203), r"reduce\.columns\.\w+\.w4"), ((330, 7, 203), "map")])
def test_bytes_of_a_slice_over_a_short_middle_axis(shape, sku):
    a = noise(shape, xp.int8)
    for name, view in (("max", np.s_[:, :, 1:-1]), ("argmin", np.s_[:, ::-1, 2:])):
        (launch,), got = launches(lambda x, name=name, view=view: getattr(xp, name)(x[view], axis=1), put(a))
        assert re.match(sku, launch.sku)
        assert_equal(got, getattr(np, name)(a[view], axis=1))


@pytest.mark.parametrize("dtype", [xp.int8, xp.float32], ids=str)
def test_a_write_to_misaligned_columns_goes_element_by_element(dtype):
    a, b = noise((300, 99), dtype), noise((300, 64), dtype, 1)
    x, y = put(a), put(b)
    with xp.profile() as profile:
        x[:, 1:65] = y
        xp.evaluate(x)
    a[:, 1:65] = b
    assert_equal(x, a)
    assert [launch.sku.split(".")[:2] for launch in profile.launches] == [["map", "w1"]]


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_of_an_odd_length(axis):
    a = noise((301, 333), xp.uint8)
    (launch,), got = launches(lambda x: xp.sum(x, axis=axis), put(a))
    assert "load_shifted(" in launch.source
    assert_equal(got, a.sum(axis))


def test_shifted_loads_stay_inside_their_piece():
    a, b = noise(160, xp.int8), noise(LONG, xp.int8, seed=1)
    assert_equal(xp.concat([put(a), put(b)[1:]]), np.concatenate([a, b[1:]]))
    assert_equal(xp.concat([put(b)[1:], put(b)[:-2]]), np.concatenate([b[1:], b[:-2]]))
    assert_equal(xp.roll(put(b), 3), np.roll(b, 3))


@pytest.mark.parametrize("place", [0, LONG - 2, LONG - 1])
def test_the_short_last_pack_of_a_row_counts(place):
    a = np.zeros(LONG, bool)
    a[place] = True
    x = put(a)
    assert [int(f(x)) for f in (xp.any, xp.argmax, xp.count_nonzero)] == [1, place, 1]
    assert not xp.all(~x)


@pytest.mark.parametrize(("length", "dtype"), [(2, xp.float16), (3, xp.float32), (4, xp.bfloat16)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_one_thread_takes_a_short_row(length, dtype, axis):
    a = noise((length, 33_335) if axis == 0 else (33_335, length), dtype)
    with xp.plans.prefer(backend="composite"):
        (launch,), got = launches(nn.softmax, put(a), axis)
    assert launch.source.count("exp(") == length
    assert ("store_interleaved(" in launch.source) == (axis == 1)
    assert_close(got, np.exp(widen(a)) / np.exp(widen(a)).sum(axis, keepdims=True), 8)


def test_a_short_row_that_is_not_aligned_or_is_written_in_place():
    a = noise(3 * 30_000 + 1, xp.int32)
    x, b = xp.reshape(put(a)[1:], (-1, 3)), a[1:].reshape(-1, 3)
    assert_equal(xp.sum(x, axis=1), b.sum(1))
    x -= xp.max(x, axis=1, keepdims=True)
    assert_equal(x, b - b.max(1, keepdims=True))


def stored_in_order(a, order):
    return xp.permute_dims(put(np.ascontiguousarray(a.transpose(order))), tuple(np.argsort(order)))


@pytest.mark.parametrize("orders", list(itertools.combinations([(2, 1, 0), (0, 2, 1), (1, 0, 2)], 2)), ids=str)
def test_tiles_over_operands_in_different_orders(orders):
    a, b = noise((37, 70, 15), xp.int16), noise((37, 70, 15), xp.float64, seed=1)
    with xp.plans.prefer(algorithm="tiled_map"):
        (launch,), got = launches(xp.add, *map(stored_in_order, (a, b), orders))
    assert "Staged<2>" in launch.source
    assert_equal(got, a + b)


def test_short_runs_of_a_shared_last_axis_go_through_a_tile():
    a = noise((100, 300, 3), xp.float32)
    (launch,), got = launches(lambda x: xp.reshape(x, (-1,)), stored_in_order(a, (1, 0, 2)))
    assert launch.sku.startswith("tiled_map")
    assert_equal(got, a.ravel())


@pytest.mark.parametrize("dtype", [xp.uint8, xp.float16], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_of_equal_extremes_wins(dtype, axis):
    a = np.full((301, 333), 0 if dtype == xp.uint8 else -np.inf, dtype)
    a[5::7, 9::11] = 3
    a[100:, 200] = 255 if dtype == xp.uint8 else np.nan
    assert_equal(xp.argmax(put(a), axis=axis), a.argmax(axis))


@pytest.mark.parametrize(("shape", "dtype"), [((90, 107, 2), xp.bfloat16), ((3, 5001, 3), xp.float32)], ids=str)
def test_rows_that_alternate_in_short_runs_have_lanes_side_by_side(shape, dtype):
    a = noise(shape, dtype)
    assert_equal(xp.argmax(put(a), axis=1), widen(a).argmax(1))
    assert_equal(put(a) - xp.max(put(a), axis=1, keepdims=True), a - a.max(1, keepdims=True))


def test_threads_take_neighbouring_rows_if_a_row_is_in_short_pieces():
    a = noise((700, 51, 2), xp.int32)
    (launch,), got = launches(lambda x: xp.sum(x, axis=(0, 2)), put(a))
    assert launch.sku.startswith("reduce.columns")
    assert_equal(got, a.sum((0, 2)))


def test_short_rows_store_only_the_sums_that_a_later_kernel_could_round_otherwise():
    a = noise((LONG // 5, 5))
    with xp.plans.prefer(backend="composite"):
        (launch,), got = launches(nn.log_softmax, put(a), 1)
    assert launch.bytes_written == a.nbytes + a[:, 0].nbytes
    assert_close(got, widen(a) - np.log(np.exp(widen(a)).sum(1, keepdims=True)), 8, scale=1)


def test_a_maximum_that_was_not_stored_serves_a_recipe_that_still_waits():
    a = noise((LONG // 5, 5))
    x = put(a)
    peak = xp.max(x, axis=1, keepdims=True)
    first, second = x - peak, x * peak
    del peak
    (launch,), _ = launches(lambda: first)
    assert launch.bytes_written == a.nbytes
    x[...] = 0
    assert_equal(first, a - a.max(1, keepdims=True))
    assert_equal(second, a * a.max(1, keepdims=True))


@pytest.mark.parametrize(("length", "edged"), [(64, False), (640, True)])
def test_edges_are_set_apart_only_if_few_packs_cross_them(length, edged):
    a = noise((LONG // length, length), xp.int8)
    (launch,), got = launches(lambda x: xp.roll(x, 1, axis=1), put(a))
    assert (".edged." in launch.sku) == edged
    assert_equal(got, np.roll(a, 1, 1))


@pytest.mark.parametrize(("length", "dtype"), [(5, xp.float32), (14, xp.int8), (19, xp.float16)], ids=str)
def test_short_rows_are_stored_through_shared_memory(length, dtype):
    a = noise((LONG // length, length), dtype)
    (launch,), got = launches(lambda x: x - xp.max(x, axis=1, keepdims=True), put(a))
    assert "flush_tile(" in launch.source
    assert_equal(got, a - a.max(1, keepdims=True))


def test_rows_are_not_held_in_strips_that_start_inside_sectors():
    for length, count in ((250, 1), (400, 2)):
        a = noise((length, 297))
        made, got = launches(lambda x: x - xp.max(x, axis=0), put(a))
        assert len(made) == count
        assert_equal(got, a - a.max(0))


def test_a_tile_takes_all_of_a_short_axis():
    a = noise((3, 1000, 33), xp.int16)
    (launch,), got = launches(lambda x: xp.reshape(x, (-1,)), stored_in_order(a, (2, 1, 0)))
    assert launch.sku.startswith("tiled_map.3x")
    assert launch.sku.endswith("x33")
    assert_equal(got, a.ravel())


def test_a_maximum_of_short_rows_that_the_reader_leaves_out():
    a, b = noise((20_000, 5)), noise(20_000)
    assert_equal(xp.concat([xp.max(put(a), axis=1), put(b)])[20_000:] + 1, b + 1)
