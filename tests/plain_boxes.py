"""Plain references for the ops on boxes, one box and one bin at a time, and random boxes."""

import math

import numpy as np


def random_boxes(count, extent, seed=0, smallest=0.04, largest=0.24):
    """Corners on a grid of eighths, so that every precision sees the same boxes."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, extent, (count, 2))
    return np.round(8 * np.hstack([corner, corner + extent * rng.uniform(smallest, largest, (count, 2))])) / 8


def random_regions(count, shape, seed=0):
    """Boxes from less than a pixel to most of the image, some over its edges."""
    side = max(shape[2:])
    boxes = random_boxes(count, side, seed, 0.01, 0.7) - side // 5
    return np.hstack([np.random.default_rng(seed).integers(0, shape[0], (count, 1)), boxes])


def _sampling(low, high, bins, length, ratio, aligned):
    """The matrix (bins, length) that takes a line of pixels to the means of the bins."""
    start, size = (low - 0.5, high - low) if aligned else (low, max(high - low, 1))
    samples, matrix = ratio if ratio > 0 else math.ceil(size / bins), np.zeros((bins, length))
    for number in range(bins):
        for i in range(samples):
            at = start + size * (number * samples + i + 0.5) / (bins * samples)
            if -1 <= at <= length:
                matrix[number] += np.maximum(1 - abs(np.arange(length) - min(max(at, 0), length - 1)), 0) / samples
    return matrix


def roi_align(x, boxes, bins, g, scale=1.0, ratio=-1, aligned=False):
    """The result, and the gradient for the cotangent `g`."""
    result, gradient = np.zeros(g.shape), np.zeros(x.shape)
    for k, (image, *corners) in enumerate(boxes):
        left, top, right, bottom = (scale * c for c in corners)
        down = _sampling(top, bottom, bins[0], x.shape[2], ratio, aligned)
        across = _sampling(left, right, bins[1], x.shape[3], ratio, aligned)
        result[k] = down @ x[int(image)] @ across.T
        gradient[int(image)] += down.T @ g[k] @ across
    return result, gradient


def _cut(low, high, number, bins, length, real):
    start, end = (int(math.copysign(math.floor(abs(v) + 0.5), v)) for v in (low, high))
    size = real(max(end - start + 1, 1)) / real(bins)
    first, last = math.floor(real(number) * size) + start, math.ceil(real(number + 1) * size) + start
    return slice(min(max(first, 0), length), min(max(last, 0), length))


def roi_pool(x, boxes, bins, g, scale=1.0, real=np.float32):
    """The result, and the gradient for the cotangent `g`. The rounding of `real` decides some edges."""
    result, gradient, channels = np.zeros(g.shape), np.zeros(x.shape), np.arange(x.shape[1])
    for k, (image, *corners) in enumerate(boxes):
        left, top, right, bottom = (scale * c for c in corners)
        for i, j in np.ndindex(*bins):
            rows, columns = (
                _cut(top, bottom, i, bins[0], x.shape[2], real),
                _cut(left, right, j, bins[1], x.shape[3], real),
            )
            window = x[int(image), :, rows, columns]
            if window.size:
                y, z = np.unravel_index(window.reshape(len(window), -1).argmax(1), window.shape[1:])
                result[k, :, i, j] = window[channels, y, z]
                gradient[int(image), channels, rows.start + y, columns.start + z] += g[k, :, i, j]
    return result, gradient


def overlaps(box, others):
    sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0)
    both = sides.prod(1)
    with np.errstate(all="ignore"):
        return both / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - both)


def nms(boxes, scores, threshold, groups=None):
    groups = np.zeros(len(boxes)) if groups is None else groups
    dropped, kept = np.zeros(len(boxes), bool), []
    for i in np.argsort(-scores, kind="stable"):
        if not dropped[i]:
            kept.append(i)
            dropped |= (overlaps(boxes[i], boxes) > threshold) & (groups == groups[i])
    return np.array(kept, np.int64)
