"""Time `x[index] = values`, in which the last value for a repeated index wins, beside the peers, in which any may.

    python benchmarks/assignments.py

It needs PyTorch and CuPy, and prints a Markdown table of milliseconds. "Known distinct" is our time where the op that
made the index shows that it has no repeats, so the difference is what the order costs.
"""

import statistics

import cupy
import numpy as np
import torch
from timing import ba, free_memory, seconds

#: The shape of `x`, the number of indices, and whether they repeat.
CASES = {
    "100 of 1,000 elements": ((1000,), 100, False),
    "100,000 of a million elements": ((10**6,), 10**5, False),
    "a million of 2^26 elements": ((2**26,), 10**6, False),
    "a permutation of a million": ((10**6,), 10**6, False),
    "a permutation of 2^26": ((2**26,), 2**26, False),
    "2^26 random indices into 2^26": ((2**26,), 2**26, True),
    "2^26 random indices into 1,000": ((1000,), 2**26, True),
    "a permutation of 2^21 rows of 32": ((2**21, 32), 2**21, False),
    "2^17 random rows of 512": ((2**17, 512), 2**17, True),
}


def measure(shape, count, repeats):
    rng = np.random.default_rng(0)
    ranked = ba.argsort(ba.random.default_rng(0).random(shape[0]))[:count]
    index = rng.integers(0, shape[0], count) if repeats else ba.asnumpy(ranked)
    values, wanted = rng.random((count, *shape[1:]), np.float32), np.zeros(shape, np.float32)
    puts = (ba.asarray, lambda host: torch.from_numpy(host).cuda(), cupy.asarray)
    operands = [[put(host) for host in (wanted, index, values)] for put in puts]
    if not repeats:
        operands.append([operands[0][0], ranked, operands[0][2]])
    calls = [lambda x=x, i=i, v=v: x.__setitem__(i, v) for x, i, v in operands]
    for call in calls:
        seconds(call, id, 3)
    wanted[index] = values
    np.testing.assert_array_equal(ba.asnumpy(operands[0][0]), wanted)
    rounds = [[seconds(call, id, 10 if count > 10**6 else 200) for call in calls] for _ in range(5)]
    return [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    print(torch.cuda.get_device_name(), end="\n\n")
    print("| float32, int64 indices | ours | known distinct | PyTorch | CuPy |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        ours, pytorch, cupys, *known = (f"{time:.3g}" for time in measure(*case))
        print(f"| {name} | {ours} | {''.join(known)} | {pytorch} | {cupys} |", flush=True)
        free_memory()


if __name__ == "__main__":
    main()
