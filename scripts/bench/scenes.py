"""Inputs of any size, type and layout."""

import os
from pathlib import Path

import numpy as np
import tifffile

import imgkit
from bench.measure import THREADS

DATA = Path(__file__).resolve().parents[2] / "data"
DEEP, SHALLOW = (1012, 1051, 200), (4004, 4093, 8)
LAYOUTS = {"BSQ": "byx", "BIL": "ybx", "BIP": "yxb", "W,H,D": "xyb"}
PACKED = {"tile": (256, 256), "compression": "zlib", "predictor": True, "compressionargs": {"level": 1}}


def scene(shape, dtype="int16", axes="byx"):
    """Indian Pines' spectra, mirrored to any size, with noise so that nothing repeats; as (rows, columns, bands)."""
    pines, (height, width, depth) = np.asarray(imgkit.open(DATA / "indian_pines.tif")), shape
    stored = np.empty([shape["yxb".index(axis)] for axis in axes], dtype)
    cube = stored.transpose([axes.index(axis) for axis in "yxb"])
    spectra = pines[:, :, np.linspace(0, 39, depth).astype(int)]
    spectra = np.pad(spectra, [(0, 145), (0, max(width - 145, 0)), (0, 0)], "symmetric")[:, :width]
    noise = np.random.default_rng(0).integers(0, 16, (height + width, depth), "u2")
    for y in range(height):
        line = spectra[y % len(spectra)] + noise[y * 7919 % height :][:width]
        cube[y] = line // 40 if dtype == "uint8" else line
    return cube


def with_collar(cube):
    """A third of the pixels become nodata, in place."""
    y, x = np.ogrid[: cube.shape[0], : cube.shape[1]]
    nodata = {"i": -9999, "u": 0, "f": np.nan}[cube.dtype.kind]
    cube[abs(y / cube.shape[0] - 0.5) + abs(x / cube.shape[1] - 0.5) > 0.59] = nodata
    return imgkit.Cube(cube, nodata=nodata)


def write_scene(path, shape, planar=True, **options):
    cube = scene(shape, axes="byx" if planar else "yxb")
    config = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig", "bigtiff": True}
    tifffile.imwrite(path, cube.transpose(2, 0, 1) if planar else cube, **config, **options, maxworkers=THREADS)
    os.sync()


def label(shape):
    return f"{shape[1]}×{shape[0]}×{shape[2]}"
