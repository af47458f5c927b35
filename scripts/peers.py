"""The fastest way found to do each job without imgkit: cache-sized blocks, spread over a thread pool.

Functions take a (rows, columns, bands) array in any memory order. Run as a script, this is a user's whole program:
peers.py edges|preview|stats|batch|batch-skimage IN OUT THREADS
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def read(cube, threads):
    """The limit: every byte once."""
    return parallel(np.max, np.array_split(cube.ravel("K").view(np.uint8), threads), threads)


def sobel(cube, threads):
    cv2, out = opencv(), np.empty(cube.shape[:2], np.float32)

    def block(y):
        top = max(y - 1, 0)
        planes = planes_of(cube[top : y + 65])
        total, gradient = np.zeros(planes.shape[1:], np.float32), np.empty(planes.shape[1:], np.float32)
        for plane in planes:
            for dx in (0, 1):
                cv2.Sobel(plane, cv2.CV_32F, dx, 1 - dx, gradient, borderType=cv2.BORDER_REPLICATE)
                cv2.accumulateSquare(gradient, total)
        np.sqrt(total[y - top :][:64], out=out[y : y + 64])

    parallel(block, range(0, len(cube), 64), threads)
    return out


def sobel_skimage(cube, threads=1):
    from skimage.filters import sobel

    planes = (cube[:, :, band].astype(np.float32) for band in range(cube.shape[2]))
    return np.sqrt(32 * sum(sobel(plane, mode="nearest") ** 2 for plane in planes))


def spectral(method, cube, threads):
    out, planar = np.empty(cube.shape[:2], np.float32), cube.strides[1] == cube.itemsize or cube.shape[2] <= 8

    def dot(a, b):
        return np.einsum("yxb,yxb->yx", a, b)

    def block(y):
        top, rows = max(y - 1, 0), len(out[y : y + 16])
        part, shape = cube[top : y + 17], (rows + 2, cube.shape[1] + 2)
        if planar:
            part, padded = (
                planes_of(part).transpose(1, 2, 0),
                np.empty((cube.shape[2], *shape), "f4").transpose(1, 2, 0),
            )
        else:
            padded = np.empty((*shape, cube.shape[2]), "f4")
        padded[y == 0 :][: len(part), 1:-1] = part
        padded[0, 1:-1], padded[-1, 1:-1] = part[0], part[-1]
        padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
        pairs = [(np.s_[1:-1, :-2], np.s_[1:-1, 2:]), (np.s_[:-2, 1:-1], np.s_[2:, 1:-1])]
        if method == "pearson":
            padded -= padded.mean(axis=2, keepdims=True)
            scale = 1 / np.sqrt(np.maximum(dot(padded, padded), np.float32(1e-20)))
            out[y : y + 16] = 1 - np.minimum(*(dot(padded[a], padded[b]) * scale[a] * scale[b] for a, b in pairs))
            return
        if method == "angle":
            padded *= (1 / np.sqrt(np.maximum(dot(padded, padded), np.float32(1e-20))))[:, :, None]
        out[y : y + 16] = np.sqrt(np.maximum(*(dot(step, step) for step in (padded[a] - padded[b] for a, b in pairs))))

    parallel(block, range(0, len(cube), 16), threads)
    return out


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


def pool(cube, threads):
    """4 × 4 means of the whole windows, rounded to the cube's type."""
    cv2, cube = opencv(), cube[: len(cube) // 4 * 4]

    def of_plane(plane):
        return cv2.resize(plane[:, : plane.shape[1] // 4 * 4], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)

    return by_band(cube, of_plane, threads)


def filter2d(cube, threads, kernel):
    cv2, planes = opencv(), planes_of(cube)
    out = np.empty(planes.shape, np.float32)

    def band(at):
        cv2.filter2D(planes[at], cv2.CV_32F, kernel, out[at], borderType=cv2.BORDER_CONSTANT)

    parallel(band, range(len(planes)), threads)
    return out.transpose(1, 2, 0)


def torch_conv(cube, threads, weight, groups):
    import torch

    torch.set_num_threads(threads)
    planes = torch.from_numpy(cube).permute(2, 0, 1)[None].float()
    result = torch.nn.functional.conv2d(planes, torch.from_numpy(weight), padding="same", groups=groups)
    return result[0].permute(1, 2, 0).numpy()


def edges_program(source, target, threads, sobel=sobel):
    import tifffile

    cv2, cube = opencv(), tifffile.memmap(source, mode="r")
    strength = sobel(cube.transpose(1, 2, 0) if len(cube) < cube.shape[2] else cube, threads)
    top = np.percentile(strength[::4, ::4], 99.5)
    cv2.imwrite(str(target), cv2.convertScaleAbs(strength, alpha=255 / top))  # the default is its fastest setting


def preview_program(source, target, threads):
    import rasterio
    from PIL import Image

    with rasterio.open(source) as dataset:
        bands = dataset.read([3, 2, 1])

    def stretch(band):
        low, high = np.percentile(band, [2, 98]).astype(np.float32)
        return ((band - low) * (255 / (high - low)) + np.float32(0.5)).clip(0, 255).astype(np.uint8)

    Image.merge("RGB", [Image.fromarray(each) for each in parallel(stretch, bands, threads)]).save(
        target, compress_level=1
    )


def stats_program(source, target, threads):
    import rasterio

    with rasterio.open(source, num_threads=threads) as dataset:
        bands = dataset.read()
    np.savetxt(target, parallel(lambda band: (band.min(), band.max(), band.mean(), band.std()), bands, threads))


def batch_program(source, target, threads):
    from multiprocessing import get_context

    opencv()
    with get_context("fork").Pool(threads) as workers:
        workers.starmap(edges_program, [(each, target / f"{each.stem}.png", 1) for each in source.iterdir()])


def skimage_program(source, target, threads):
    for each in source.iterdir():
        edges_program(each, target / f"{each.stem}.png", 1, sobel_skimage)


if __name__ == "__main__":
    programs = {"edges": edges_program, "preview": preview_program, "stats": stats_program}
    programs |= {"batch": batch_program, "batch-skimage": skimage_program}
    programs[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
