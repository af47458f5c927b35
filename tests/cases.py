"""Seeded cubes of every type, layout and kind of missing data."""

from pathlib import Path

import numpy as np

import imgkit

ROOT = Path(__file__).resolve().parent.parent
PINES, SENTINEL = ROOT / "data/indian_pines.tif", ROOT / "data/sentinel2.tif"
DTYPES = ["int16", "uint16", "uint8", "float32", "int16", "uint16", "int8", "int32", "float64"]
LAYOUTS = ["byx", "ybx", "yxb", "xyb", "bxy", "strided", "swapped", "picked"]


def arranged(values, layout, **options):
    """The (rows, columns, bands) `values` as a Cube that is stored in `layout`."""
    if layout == "strided":
        return imgkit.Cube(values[::-1, ::-1].repeat(2, axis=2).copy()[::-1, ::-1, ::2], **options)
    if layout == "swapped":
        return imgkit.Cube(values.astype(values.dtype.newbyteorder(">")), **options)
    if layout == "picked":
        order = np.delete(np.arange(values.shape[2] + 2), [1, -1])
        spread = values[:, :, np.minimum(np.searchsorted(order, np.arange(values.shape[2] + 2)), len(order) - 1)]
        return imgkit.Cube(spread.copy(), **options).select(order)
    return imgkit.Cube(values.transpose(["yxb".index(axis) for axis in layout]).copy(), layout, **options)


def random_case(seed, least_depth=1):
    """A Cube, and its samples as float64 with NaN where invalid."""
    random = np.random.default_rng(seed)
    shapes = [(1, 37), (41, 1), (1, 1), (2, 3), (37, 70), (70, 33), (5, 1100), (600, 4), (19, 131)]
    shape = (*shapes[random.integers(len(shapes))], max(least_depth, random.choice([1, 2, 3, 4, 5, 7, 8, 9, 13, 35])))
    dtype = np.dtype(random.choice(DTYPES))
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize <= 2 else (-30000, 65535)
    flat = random.random() < 0.3  # spectra near the top of the range that differ by a few counts
    values = random.integers(high - 5 if flat else low, high, shape, endpoint=True).astype(dtype)
    values += (random.random(shape) * (dtype.kind == "f")).astype(dtype)
    values[random.random(shape[:2]) < 0.03] = high if flat else 0
    gaps = random.choice(["none", "nodata", "mask", "nan" if dtype.kind == "f" else "nodata"])
    invalid = random.random(shape) < random.choice([0.001, 0.05])
    invalid[: shape[0] // 3, : shape[1] // 2] = True
    invalid[:, :, 0] |= random.random() < 0.3
    nodata = int(random.choice([low, high - 2, 7])) if gaps == "nodata" else None
    if gaps in ("nodata", "nan"):
        values[invalid] = nodata if gaps == "nodata" else random.choice([np.nan, np.inf, -np.inf], invalid.sum())
    floats = np.where(
        np.isfinite(values) & (values != nodata) & ~(invalid & (gaps == "mask")), values.astype(float), np.nan
    )
    return arranged(
        np.ma.MaskedArray(values, invalid) if gaps == "mask" else values, random.choice(LAYOUTS), nodata=nodata
    ), floats


def noise(shape, dtype=np.uint16, seed=0, high=4000):
    return np.random.default_rng(seed).integers(1, high, shape).astype(dtype)


def floats_of(cube):
    return cube.read(masked=True).astype(float).filled(np.nan)


def rgba(pixels):
    return np.ascontiguousarray(pixels)[:, :, None].view(np.uint8)


def write_envi(path, values, interleave="bsq", extra="", header=None, offset=0):
    code = {"u1": 1, "i2": 2, "f4": 4, "u2": 12}[values.dtype.str[1:]]
    order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave.lower()]
    path.write_bytes(bytes(offset) + values.transpose(order).tobytes())
    header = header or path.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {values.shape[1]}\nlines = {values.shape[0]}\nbands = {values.shape[2]}\nheader offset "
        f"= {offset}\n"
        f"data type = {code}\ninterleave = {interleave}\nbyte order = {int(values.dtype.str[0] == '>')}\n{extra}",
        encoding="utf-8",
    )
    return header


def write_tiff(path, values, planar=True, **options):
    import tifffile

    config = None if values.shape[2] == 1 else "separate" if planar else "contig"
    data = values[:, :, 0] if config is None else values.transpose(2, 0, 1) if planar else values
    tifffile.imwrite(path, data, **{"photometric": "minisblack", "planarconfig": config, "metadata": None} | options)
    return path
