"""`python -m baracuda_array`: report the device, run a NumPy-style script, and check it against NumPy."""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import baracuda_array as xp
from baracuda_array._compiled import interpreted

_TOLERANCE = 1e-4


def _price_options(ns: Any, spot: Any, strike: Any, years: Any) -> tuple[Any, Any]:
    """Black-Scholes prices of calls, and their mean: the same code for NumPy and for us."""

    def normal_cdf(d: Any) -> Any:
        return 0.5 * (1 + ns.tanh(0.7978845608 * (d + 0.044715 * d**3)))

    spread = 0.3 * ns.sqrt(years)
    d1 = (ns.log(spot / strike) + 0.065 * years) / spread
    price = spot * normal_cdf(d1) - strike * ns.exp(-0.02 * years) * normal_cdf(d1 - spread)
    return price, ns.mean(price)


def _milliseconds(work: Callable[[], object]) -> float:
    xp.synchronize()
    start = time.perf_counter()
    work()
    xp.synchronize()
    return (time.perf_counter() - start) * 1e3


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m baracuda_array", description=__doc__)
    parser.add_argument("--device", help="cpu, cuda or cuda:N; by default the GPU if there is one")
    parser.add_argument("--size", type=int, default=1 << 22, help="how many options to price (default: %(default)s)")
    options = parser.parse_args()
    if options.size < 1:
        parser.error(f"--size must be positive, got {options.size}")
    try:
        device = xp.Device(options.device)
    except (ValueError, RuntimeError) as failure:
        parser.error(str(failure))
    print(f"baracuda_array {xp.__version__} on {device}")
    core = f"interpreted, so that each call takes longer, as {interpreted}" if interpreted else "compiled"
    for name, value in ({"core": core, "NumPy": np.__version__} | device._backend.describe()).items():
        print(f"  {name}: {value}")

    host = list(np.random.default_rng(0).random((3, options.size), np.float32) + 0.5)
    arrays = [xp.asarray(column, device=device) for column in host]

    def run() -> tuple[Any, Any]:
        results = _price_options(xp, *arrays)
        xp.evaluate(*results)
        return results

    print(f"\nPricing {options.size:,} options in float32")
    print(f"  first call: {_milliseconds(run):9.3f} ms")
    print(f"  later calls: {min(_milliseconds(run) for _ in range(3)):8.3f} ms")
    print(f"  NumPy: {_milliseconds(lambda: _price_options(np, *host)):14.3f} ms")
    with xp.profile() as profile:
        results = run()
    wanted = _price_options(np, *(column.astype(np.float64) for column in host))
    error = max(float(np.max(np.abs(np.asarray(got) - want))) for got, want in zip(results, wanted, strict=True))
    agrees = error <= _TOLERANCE
    print(f"  largest difference from NumPy in float64: {error:.1e}, {'ok' if agrees else 'WRONG'}\n\n{profile}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(_main())
