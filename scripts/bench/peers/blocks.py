"""Spreading a peer's work over threads, in pieces that suit the layout."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np


def parallel(task, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))


def opencv():
    import cv2

    cv2.setNumThreads(1)  # its own threads do less well than one block a thread
    return cv2


def planes_of(block):
    """(bands, rows, columns) with contiguous rows."""
    if block.strides[1] == block.itemsize:
        return block.transpose(2, 0, 1)
    pixels = np.ascontiguousarray(block).reshape(-1, block.shape[2])
    return opencv().transpose(pixels).reshape(-1, *block.shape[:2])


def blocks_of(cube, rows):
    """Whole bands if they are contiguous, else blocks of rows."""
    return [cube] if cube.strides[1] == cube.itemsize else [cube[y : y + rows] for y in range(0, len(cube), rows)]


def by_band(cube, task, threads):
    """task(plane) as [block][band]."""
    if len(blocks := blocks_of(cube, max(4, (4 << 20) // cube[0].nbytes // 4 * 4))) == 1:
        return [parallel(task, planes_of(cube), threads)]
    return parallel(lambda block: [task(plane) for plane in planes_of(block)], blocks, threads)


def by_halo_block(cube, threads, task, halo, depth=1):
    """task(planes) gives `depth` float32 planes for a block of rows and its halo."""
    out = np.empty((depth, *cube.shape[:2]), np.float32)

    def block(y):
        top = max(y - halo, 0)
        for plane, result in zip(out, task(planes_of(cube[top : y + 64 + halo])), strict=True):
            plane[y : y + 64] = result[y - top :][:64]

    parallel(block, range(0, len(cube), 64), threads)
    return out


def by_rows(out, task, threads, cube):
    """task(rows, out[rows]) for blocks of about a megabyte."""
    step = max(1, (1 << 18) // cube[0].size)
    parallel(lambda y: task(np.s_[y : y + step], out[y : y + step]), range(0, len(out), step), threads)
    return out


def each_plane(cube, threads, task, dtype="f4"):
    """task(plane, out) for each band."""
    planes = planes_of(cube)
    out = np.empty(planes.shape, dtype)
    parallel(lambda at: task(planes[at], out[at]), range(len(planes)), threads)
    return out.transpose(1, 2, 0)


def read(cube, threads):
    """The limit: every byte once."""
    return parallel(np.max, np.array_split(cube.ravel("K").view(np.uint8), threads), threads)
