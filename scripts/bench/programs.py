"""Users' whole programs, from file to file, built on the peers.

python -m bench.programs NAME IN OUT THREADS
"""

import sys
from pathlib import Path

import numpy as np

from bench import peers


def opened(source):
    import tifffile

    cube = tifffile.memmap(source, mode="r")
    return cube.transpose(1, 2, 0) if len(cube) < cube.shape[2] else cube


def write_png(target, picture):
    peers.opencv().imwrite(str(target), picture)  # the default is its fastest setting


def edges(source, target, threads, sobel=peers.sobel):
    strength = sobel(opened(source), threads)
    top = np.percentile(strength[::4, ::4], 99.5)
    write_png(target, peers.opencv().convertScaleAbs(strength, alpha=255 / top))


def preview(source, target, threads):
    write_png(target, peers.preview(opened(source), threads, (0, 1, 2))[:, :, None].view(np.uint8)[:, :, :3])


def info(source, target, threads):
    import tifffile

    with tifffile.TiffFile(source) as tiff:
        np.savetxt(target, [tiff.pages[0].imagewidth, tiff.pages[0].imagelength])


def stats(source, target, threads):
    np.savetxt(target, peers.stats(opened(source), threads).T)


def compressed_stats(source, target, threads):
    import tifffile

    np.savetxt(target, peers.stats(tifffile.imread(source, maxworkers=threads), threads).T)


def histogram(source, target, threads):
    reached = peers.histogram(opened(source), threads, 16384).cumsum(axis=1, dtype=float)
    np.savetxt(target, [np.searchsorted(band, band[-1] / 2) for band in reached])


def correlate(source, target, threads):
    cube = opened(source)
    np.save(target, peers.correlate(cube, threads, cube[9, 9]))


def threshold(source, target, threads):
    write_png(target, peers.otsu(opened(source)[:, :, :1], threads)[:, :, 0].view(np.uint8) * np.uint8(255))


def pool(source, target, threads):
    import tifffile

    planes = np.array(peers.pool(opened(source), threads)[0])
    tifffile.imwrite(target, planes, photometric="minisblack", planarconfig="separate")


def batch(source, target, threads):
    from multiprocessing import get_context

    peers.opencv()
    with get_context("fork").Pool(threads) as workers:
        workers.starmap(edges, [(each, target / f"{each.stem}.png", 1) for each in source.iterdir()])


def batch_skimage(source, target, threads):
    for each in source.iterdir():
        edges(each, target / f"{each.stem}.png", 1, peers.sobel_skimage)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
