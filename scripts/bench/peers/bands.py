"""Statistics, thresholds and pooling of each band."""

import numpy as np

from bench.peers.blocks import by_band, by_rows, each_plane, opencv


def stats(cube, threads):
    cv2 = opencv()

    def of_plane(plane):
        mean, std = (each.item() for each in cv2.meanStdDev(plane))
        return plane.size, *cv2.minMaxLoc(plane)[:2], mean, std

    count, low, high, mean, std = np.moveaxis(np.array(by_band(cube, of_plane, threads)), 2, 0)
    whole = np.average(mean, 0, count)
    return np.array([low.min(0), high.max(0), whole, np.sqrt(np.average(std**2 + (mean - whole) ** 2, 0, count))])


def histogram(cube, threads, bins):
    """For whole numbers from 0 to `bins` - 1; knowing that range beforehand favors the peer."""
    cv2 = opencv()

    def of_plane(plane):
        return cv2.calcHist([plane.view(np.uint16) if plane.dtype == np.int16 else plane], [0], None, [bins], [0, bins])

    return np.sum(by_band(cube, of_plane, threads), axis=0).reshape(-1, bins)


def otsu(cube, threads):
    cv2 = opencv()

    def task(plane, out):
        np.greater(plane, int(cv2.threshold(plane.view("u2"), 0, 1, cv2.THRESH_OTSU | cv2.THRESH_DRYRUN)[0]), out=out)

    return each_plane(cube, threads, task, bool)


def above(cube, threads, level):
    return by_rows(np.empty_like(cube, bool), lambda rows, out: np.greater(cube[rows], level, out=out), threads, cube)


def pool(cube, threads):
    """4 × 4 means of the whole windows, rounded to the cube's type."""
    cv2, cube = opencv(), cube[: len(cube) // 4 * 4]

    def of_plane(plane):
        return cv2.resize(plane[:, : plane.shape[1] // 4 * 4], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)

    return by_band(cube, of_plane, threads)


def pool_max(cube, threads):
    """2 × 2 maxima of the whole windows."""

    def task(rows, out):
        part = cube[2 * rows.start :][: 2 * len(out), : 2 * out.shape[1]]
        part = np.maximum(part[::2], part[1::2])
        np.maximum(part[:, ::2], part[:, 1::2], out=out)

    return by_rows(np.empty_like(cube[1::2, 1::2]), task, threads, cube)


def pool_bands(cube, threads):
    """Means of 4 bands."""

    def task(rows, out):
        part = cube[rows]
        part.reshape(*part.shape[:2], -1, 4).mean(axis=3, dtype="f4", out=out)

    return by_rows(np.empty_like(cube[:, :, ::4], "f4"), task, threads, cube)
