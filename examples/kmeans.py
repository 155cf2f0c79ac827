"""k-means written with broadcasting. On a GPU the (points, centres, features) differences are never stored."""

import argparse

import numpy as np

import baracuda_array as xp


def kmeans(ns, points, count=8, rounds=10):
    centres = points[:count]
    for _ in range(rounds):
        nearest = ns.argmin(ns.sum((points[:, None, :] - centres) ** 2, axis=-1), axis=1)
        members = ns.astype(nearest[:, None] == ns.arange(count), points.dtype)
        centres = members.T @ points / ns.sum(members, axis=0)[:, None]
    return centres


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="the number of points")
    data = np.random.default_rng(0).standard_normal((parser.parse_args().size, 16))
    centres = kmeans(xp, xp.asarray(data))
    np.testing.assert_allclose(centres, kmeans(np, data), atol=1e-9)
    print(f"{len(centres)} centres on {centres.device}; the result agrees with NumPy")
