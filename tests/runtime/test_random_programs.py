"""A few of the random programs of tests/programs on each device, and the tester's own promises."""

import contextlib
import faulthandler
import inspect
import os
import re
import signal
from random import Random

import array_api_strict
import numpy as np
import pytest

import baracuda_array as xp
from tests.programs import assert_agree, campaign, idioms, oracle, running, table, worker, writer
from tests.programs.rules import Unfit
from tests.programs.writer import IDIOMATIC, STYLES


def batches(count, size):
    return pytest.mark.parametrize("seeds", [range(n, n + size) for n in range(0, count, size)], ids=lambda s: s.start)


@batches(60, 30)
@pytest.mark.usefixtures("gpu")
def test_interpreted_programs(seeds):
    assert_agree(STYLES["common"], seeds)


@batches(8, 2)
@pytest.mark.usefixtures("gpu")
def test_compiled_programs_on_the_paths_of_large_arrays(seeds):
    assert_agree(STYLES["common"], seeds, compiled=True, low_thresholds=True)


@batches(6, 2)
@pytest.mark.usefixtures("gpu")
def test_programs_over_the_whole_namespace(seeds):
    assert_agree(STYLES["whole"], seeds)


@pytest.mark.parametrize(
    ("style", "count"), [("common-gradient", 10), ("single-gradient", 1), ("common-vmap", 6), ("common-jit", 1)]
)
@pytest.mark.usefixtures("gpu")
def test_transformed_programs(style, count):
    assert_agree(STYLES[style], range(count))


@pytest.mark.parametrize(("style", "seed"), [("whole", 3253), ("common", 67125), ("common", 68186)])
@pytest.mark.usefixtures("gpu")
def test_programs_with_a_product_of_bfloat16_or_a_sum_of_mixed_signedness(style, seed):
    assert_agree(STYLES[style], [seed])


@batches(2, 1)
@pytest.mark.usefixtures("device")
def test_programs_on_large_arrays(seeds):
    assert_agree(STYLES["large"], seeds)


@batches(50, 50)
def test_programs_on_the_cpu(seeds, use_device):
    use_device("cpu")
    assert_agree(STYLES["whole"], seeds, low_thresholds=False)
    assert_agree(STYLES["whole-vmap"], seeds, low_thresholds=False)


@batches(100, 50)
@pytest.mark.parametrize("style", ["common", "whole", "common-gradient", "whole-gradient", "whole-vmap"])
@running.deferring()
def test_many_more_programs_with_numpy_running_the_fused_groups(style, seeds):
    assert_agree(STYLES[style], [100 + seed for seed in seeds], low_thresholds=seeds.start % 100 == 0)


@running.deferring()
def test_replays_with_numpy_running_the_fused_groups():
    assert_agree(STYLES["whole-jit"], range(30))


@pytest.mark.parametrize("style", IDIOMATIC)
@pytest.mark.usefixtures("gpu")
def test_idioms(style):
    assert_agree(STYLES[style], range(2))


@pytest.mark.parametrize("style", IDIOMATIC)
def test_idioms_on_the_cpu(style, use_device):
    use_device("cpu")
    assert_agree(STYLES[style], range(10))


@pytest.mark.parametrize("style", IDIOMATIC)
@running.deferring()
def test_idioms_with_numpy_running_the_fused_groups(style):
    assert_agree(STYLES[style], range(10, 25))
    assert_agree(STYLES[style], range(25, 30), low_thresholds=True)


@pytest.mark.parametrize(
    ("idiom", "bodies"),
    [(idioms.slice_loop, idioms.SLICES), (idioms.tiny_writes, idioms.TINY_WRITES), (idioms.updates, idioms.UPDATES)],
)
@running.deferring()
def test_every_body_of_an_idiom_can_be_drawn_and_agrees(idiom, bodies):
    def use(source, op, x):
        source.arrays.clear()
        return [source.create(), idiom(source, op.template), *source.checks()]

    for body in bodies:
        statements = ["s1, s2 = xp.Stream(), xp.Stream()", *drawn(table.Op(body, None, table.ANY), use)]
        assert running.report(writer.Program(statements, {}, 1)) is None


def drawn(op, use):
    """The text of `op`, with operands that suit it."""
    for seed in range(500):
        source = writer.Writer(Random(seed), STYLES["whole"])
        with running.quietly(), contextlib.suppress(Unfit):
            source.create()
            return use(source, op, source.view(op.kinds))
    pytest.fail(f"nothing suits {op.template}")


def test_every_template_can_be_drawn_and_they_reach_the_whole_standard():
    texts = [drawn(op, writer.Writer.apply).text for family, _ in table.EXPRESSIONS for op in family]
    texts += [drawn(op, writer.Writer.written) for op in table.WRITES]
    texts += [drawn(op, writer.Writer.looped) for op in table.LOOPS]
    reached = set(re.findall(r"xp\.([\w.]+)\(", " ".join(texts)))
    modules = {"": array_api_strict, "linalg.": array_api_strict.linalg, "fft.": array_api_strict.fft}
    functions = {
        prefix + name
        for prefix, module in modules.items()
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) and "array_api_strict" not in name
    }
    assert functions - reached == table.EXCLUDED


def test_the_oracles_sum_of_nothing_is_zero():
    over_nan = np.lib.stride_tricks.as_strided(np.full(1, np.nan), (0, 2), (0, 0))
    assert oracle.namespace.einsum("ij,jk->ki", np.ones((1, 0)), over_nan).tolist() == [[0], [0]]


def test_a_seed_gives_the_same_program_again():
    assert all(writer.write(7, style) == writer.write(7, style) != writer.write(8, style) for style in STYLES.values())


def test_a_mismatch_is_reported_as_a_short_script_that_shows_it(use_device, monkeypatch):
    use_device("cpu")
    with monkeypatch.context() as broken:
        broken.setattr(xp.Array, "__iadd__", xp.Array.__isub__)
        with pytest.raises(AssertionError, match=r"# Seed \d+\n# On cpu, t.check") as caught:
            assert_agree(STYLES["common"], range(50))
        script = str(caught.value)
        whole = writer.write(int(re.search(r"\d+", script)[0]), STYLES["common"])
        assert "+=" in script
        assert script.count("\n    ") < len(whole.statements) / 2
        with pytest.raises(running.Mismatch):
            exec(script, {})
    exec(script, {})


def test_an_error_in_a_destructor_is_a_mismatch(use_device):
    use_device("cpu")
    with pytest.raises(running.Mismatch, match="ZeroDivisionError"):
        running.compare(
            lambda _, t: type(t) is running.Tools and t.litter(type("", (), {"__del__": lambda _: 1 / 0})())
        )


def troubled(arguments, pipe):
    """Seed 1 crashes while its mismatch is being shrunk, and seed 3 hangs."""
    program_of = worker.program_of

    def with_faults(arguments, seed):
        if seed == 1:
            pipe.send("the whole program")
            os.kill(os.getpid(), signal.SIGKILL)
        if seed == 3:
            faulthandler.dump_traceback_later(0.1, exit=True)
            signal.pause()
        return program_of(arguments, seed)

    worker.program_of = with_faults
    worker.work(arguments, pipe)


def test_the_long_mode_reports_a_crash_and_a_hang_and_goes_on(monkeypatch, capsys):
    monkeypatch.setattr(worker, "work", troubled)
    assert campaign.main(["--device", "cpu", "--count", "4", "--style", "common"]) == 1
    printed = capsys.readouterr().out
    assert re.search(r"# Seed 1 .* --first 1 --count 1\n# It ended its worker with status -9 .*\nthe whole", printed)
    assert re.search(r"# Seed 3 .*\n# It ended its worker with status 1", printed)
    assert printed.splitlines()[-1].startswith("4 programs from seed 0 on cpu: 2 mismatches")
