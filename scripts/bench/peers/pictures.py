"""Stretching to 8 bits."""

import numpy as np

from bench.peers.bands import histogram
from bench.peers.blocks import by_band, by_rows, each_plane, opencv, parallel


def to_uint8(cube, threads):
    cv2 = opencv()
    ends = np.array(by_band(cube, lambda plane: cv2.minMaxLoc(plane)[:2], threads))
    scale = 255 / np.ptp(ends)
    return each_plane(cube, threads, lambda a, out: cv2.convertScaleAbs(a, out, scale, -scale * ends.min()), "u1")


def preview(cube, threads, bands):
    cv2, out = opencv(), np.empty((*cube.shape[:2], 4), np.uint8)
    planes = [np.ascontiguousarray(cube[:, :, band]) for band in bands]

    def limits(plane):
        reached = histogram(plane[:, :, None], 1, 65536)[0].cumsum(dtype=float)
        return np.searchsorted(reached, reached[-1] * np.array([0.02, 0.98])).tolist()

    def task(rows, out):
        levels = [
            cv2.convertScaleAbs(cv2.max(plane[rows], low), None, 255 / (high - low), -255 * low / (high - low))
            for plane, (low, high) in zip(planes, ranges, strict=True)
        ]
        cv2.merge([*levels, np.full_like(levels[0], 255)], out)

    ranges = parallel(limits, planes, threads)
    return by_rows(out, task, threads, planes[0]).view(np.uint32)[:, :, 0]


def preview_map(strength, threads):
    cv2, scale = opencv(), 255 / np.percentile(strength[::4, ::4], 99.5)

    def task(rows, out):
        cv2.cvtColor(cv2.convertScaleAbs(strength[rows], alpha=scale), cv2.COLOR_GRAY2RGBA, out)

    return by_rows(np.empty((*strength.shape, 4), np.uint8), task, threads, strength).view(np.uint32)[:, :, 0]
