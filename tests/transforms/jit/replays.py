"""What the tests of `jit` share."""

import numpy as np

import baracuda_array as xp

from ...support import assert_close, assert_equal


def counted(f, **options):
    """`jit(f)`, and a list with an item for each run of its Python."""
    runs = []

    def function(*args, **kwargs):
        runs.append(1)
        return f(*args, **kwargs)

    return xp.jit(function, **options), runs


def assert_captures(runs, count):
    """On the CPU every call runs the Python."""
    assert len(runs) == count or xp.Device() == xp.Device("cpu")


def assert_same(got, wanted, exact=True):
    """Two nests have one structure, and equal leaves."""
    (leaves, structure), (others, other_structure) = xp.tree.flatten(got), xp.tree.flatten(wanted)
    assert structure == other_structure
    for x, y in zip(leaves, others, strict=True):
        assert type(x) is type(y)
        if type(x) is not xp.Array:
            np.testing.assert_equal(x, y)
        elif exact:
            assert_equal(x, np.asarray(y), y.dtype)
        else:
            assert_close(x, np.asarray(y), ulps=64, scale=1, dtype=y.dtype)


def check(f, calls, captures=1, exact=True, **options):
    """`jit(f)` returns and writes what `f` does. Each of `calls` makes the arguments of one call."""
    jitted, runs = counted(f, **options)
    pairs = [(make(), make()) for make in calls]
    results = [(jitted(*ours), f(*theirs)) for ours, theirs in pairs]
    for got, wanted in (*results, *pairs):  # No call has overwritten an earlier one's results.
        assert_same(got, wanted, exact)
    assert_captures(runs, captures)


def replay_of(f, *args):
    """What a profile says of the one launch that a call makes."""
    xp.evaluate(*[x for x in xp.tree.leaves(args) if type(x) is xp.Array])
    with xp.profile() as profile:
        f(*args)
    (launch,) = profile.launches
    assert launch.sku == "jit.replay"
    return launch.reason
