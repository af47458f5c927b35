"""Comparing spectra."""

from functools import reduce

import numpy as np

from bench.peers.blocks import by_rows, parallel, planes_of

CROSS = [(np.s_[1:-1, :-2], np.s_[1:-1, 2:]), (np.s_[:-2, 1:-1], np.s_[2:, 1:-1])]
HERE, RIGHT, DOWN, CORNER = np.s_[1:-1, 1:-1], np.s_[1:-1, 2:], np.s_[2:, 1:-1], np.s_[2:, 2:]
SQUARE = [(HERE, RIGHT), (HERE, DOWN), (HERE, CORNER), (RIGHT, DOWN)]


def dot(a, b):
    return np.einsum("yxb,yxb->yx", a, b)


def inverse_length(spectra):
    return 1 / np.sqrt(np.maximum(dot(spectra, spectra), np.float32(1e-20)))


def centered(spectra):
    spectra -= spectra.mean(axis=2, keepdims=True)
    return spectra


def padded_block(cube, y):
    """Rows y to y + 16 as float32, with a border of one pixel, in the memory order in which einsum is faster."""
    part, shape = cube[max(y - 1, 0) : y + 17], (min(16, len(cube) - y) + 2, cube.shape[1] + 2)
    if cube.strides[1] == cube.itemsize or cube.shape[2] <= 8:
        part, padded = planes_of(part).transpose(1, 2, 0), np.empty((cube.shape[2], *shape), "f4").transpose(1, 2, 0)
    else:
        padded = np.empty((*shape, cube.shape[2]), "f4")
    padded[y == 0 :][: len(part), 1:-1] = part
    padded[0, 1:-1], padded[-1, 1:-1] = part[0], part[-1]
    padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
    return padded


def spectral(method, cube, threads, parts=False):
    """The signature, angle, pearson or neighborhood map; with `parts`, its x, y and xy."""
    out = np.empty((3 if parts else 1, *cube.shape[:2]), np.float32)

    def block(y):
        padded, rows = padded_block(cube, y), out[:, y : y + 16]
        if method in ("pearson", "neighborhood"):
            scale, pairs = inverse_length(centered(padded)), CROSS if method == "pearson" else SQUARE
            found = [dot(padded[a], padded[b]) * scale[a] * scale[b] for a, b in pairs]
            found = [*found[: 2 * parts], reduce(np.minimum, found)]
            for row, r in zip(rows, found, strict=True):
                row[...] = 1 - r if method == "pearson" else r
            return
        if method == "angle":
            padded *= inverse_length(padded)[:, :, None]
        found = [dot(step, step) for step in (padded[a] - padded[b] for a, b in CROSS)]
        for row, squares in zip(rows, [*found[: 2 * parts], np.maximum(*found)], strict=True):
            np.sqrt(squares, out=row)

    parallel(block, range(0, len(cube), 16), threads)
    return out if parts else out[0]


def length(cube, threads):
    def task(rows, out):
        spectra = cube[rows].astype("f4")
        np.sqrt(dot(spectra, spectra), out=out)

    return by_rows(np.empty(cube.shape[:2], "f4"), task, threads, cube)


def correlate(cube, threads, other):
    """With one spectrum, or with another cube."""
    if other.ndim == 1:
        other = (other - other.mean()).astype("f4")
        other /= np.linalg.norm(other)

    def task(rows, out):
        a = centered(cube[rows].astype("f4"))
        b = other if other.ndim == 1 else centered(other[rows].astype("f4"))
        np.multiply(a @ b if b.ndim == 1 else dot(a, b) * inverse_length(b), inverse_length(a), out=out)

    return by_rows(np.empty(cube.shape[:2], "f4"), task, threads, cube)
