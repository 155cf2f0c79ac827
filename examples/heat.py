"""Relax a hot plate until it stops changing: slices, in-place updates and a convergence check, with no decorator."""

import argparse

import numpy as np

import baracuda_array as xp


def relax(ns, size, most_steps=200):
    u = ns.zeros((size, size))
    u[0, :] = 100
    for step in range(1, most_steps + 1):
        change = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) - u[1:-1, 1:-1]
        u[1:-1, 1:-1] += change
        if step % 20 == 0 and float(ns.max(ns.abs(change))) < 0.25:
            break
    return u, step


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="the plate's side")
    size = parser.parse_args().size
    with xp.profile() as profile:
        plate, steps = relax(xp, size)
        xp.evaluate(plate)
    np.testing.assert_allclose(plate, relax(np, size)[0])
    print(f"{steps} steps took {len(profile.launches)} launches on {plate.device}; the result agrees with NumPy")
