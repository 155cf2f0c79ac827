"""Random programs over the whole namespace, run here and in NumPy. `python -m tests.programs --help` is the long mode.

`table` lists what a program can do, `operands` fills in its templates, `rules` says how far each result is determined,
`idioms` writes loops over slices, tiny writes, updates, masks and gathers, and `writer` puts the statements together.
`oracle` is the namespace in NumPy, and `running` compares the two.
In the long mode `campaign` hands seeds to processes that run `worker`.
"""

from . import running, writer


def assert_agree(style, seeds, **options):
    """Run the programs of these seeds on the default device. `options` override those of `running.compare`."""
    for seed in seeds:
        program = writer.write(seed, style)
        program.options.update(options)
        if failure := running.report(program):
            raise AssertionError(f"\n# Seed {seed}\n{failure}")
