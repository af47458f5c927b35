"""Mutate small ENVI headers or TIFF files. Each must be read, or refused with an ImgkitError, quickly."""

import argparse
import os
import random
import resource
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import tifffile

import imgkit
from imgkit import commands

PLANES = np.random.default_rng(0).integers(0, 250, (4, 20, 18)).astype(np.uint16)
HEADER = b"""ENVI
description = {made for fuzzing}
samples = 18
lines = 20
bands = 4
header offset = 0
data type = 12
interleave = bil
byte order = 0
file compression = 0
data ignore value = 7
map info = {UTM, 1, 1, 500000, 4000000, 30, 30, 33, North, WGS-84, units=Meters, rotation=10}
wavelength units = nm
wavelength = {450, 550,
 650, 850}
fwhm = {5, 5, 5, 5}
bbl = {1, 1, 0, 1}
default bands = {4, 2, 1}
band names = {a, b, c, d}
"""
WORDS = [
    b"{",
    b"}",
    b"=",
    b",",
    b"\n",
    b";",
    b"-1",
    b"0",
    b"nan",
    b"inf",
    b"1e999",
    b"9" * 25,
    b"\xb5",
    b"\0",
    b"\xc2\xb2",
    b"cm-1",
]
NUMBERS = [0, 1, 2, 3, 4, 7, 8, 12, 16, 32, 64, 255, 65535, 2**31, 2**32 - 1]


def tiff_seeds(folder):
    (folder / "seed.img").write_bytes(PLANES.tobytes())
    (folder / "seed.hdr").write_bytes(HEADER)
    imgkit.save(folder / "seed.tif", folder / "seed.hdr")
    yield (folder / "seed.tif").read_bytes()
    gray, pixels = {"photometric": "minisblack"}, PLANES.transpose(1, 2, 0)
    for values, options in [
        (PLANES, gray),
        (PLANES, gray | {"metadata": None, "compression": "packbits", "bigtiff": True}),
        (PLANES, gray | {"planarconfig": "separate", "tile": (16, 16), "compression": "zlib", "predictor": True}),
        (pixels, {"photometric": "rgb", "compression": "lzw", "rowsperstrip": 7, "byteorder": ">"}),
        (pixels.astype("f4"), gray | {"planarconfig": "contig", "compression": "zstd"}),
        (PLANES[0].astype("u1"), {"colormap": np.arange(768, dtype="u2").reshape(3, 256)}),
        (PLANES, gray | {"ome": True}),
        (PLANES, {"imagej": True}),
    ]:
        tifffile.imwrite(folder / "seed.tif", values, **options)
        yield (folder / "seed.tif").read_bytes()


def mutated(data, is_text, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        near_ends = chance.randrange(-300, 400) % len(data)  # where TIFF keeps its tags
        at = chance.randrange(len(data)) if is_text or chance.random() < 0.3 else near_ends
        if is_text and chance.random() < 0.8:
            data[at : at + chance.choice([0, 1, 2, 9])] = chance.choice([*WORDS, b""])
        elif chance.random() < 0.5:
            data[at] = chance.randrange(256)
        else:
            number, size = chance.choice(NUMBERS), chance.choice([2, 4])
            data[at & ~1 : (at & ~1) + size] = number.to_bytes(4, "little")[:size]
    return data[: chance.randrange(len(data))] if chance.random() < 0.05 else data


def exercise(path):
    commands.run("info", path, None, json=True)
    cube = imgkit.open(path)
    cube = cube.select(window=(0, 0, min(cube.width, 500), min(cube.height, 500)))
    imgkit.brightness_stats(cube).to_dict()
    imgkit.edge_map(cube)
    imgkit.preview(cube)
    imgkit.save(path.with_name("out.tif"), cube, overwrite=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["envi", "tiff"])
    parser.add_argument("--cases", type=int, default=10**9)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed, to repeat a finding")
    arguments = parser.parse_args()
    if "asan" not in os.environ.get("LD_PRELOAD", ""):
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    warnings.simplefilter("ignore", imgkit.ImgkitWarning)
    findings, done, deadline = set(), 0, time.monotonic() + arguments.seconds
    with tempfile.TemporaryDirectory() as name:
        folder, is_text = Path(name), arguments.kind == "envi"
        tiffs = list(tiff_seeds(folder))
        seeds, path = ([HEADER], folder / "seed.hdr") if is_text else (tiffs, folder / "case.tif")
        while done < arguments.cases and time.monotonic() < deadline:
            chance, start = random.Random(arguments.first + done), time.process_time()
            path.write_bytes(mutated(chance.choice(seeds), is_text, chance))
            try:
                exercise(path)
            except imgkit.ImgkitError:
                pass
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                if (place.filename, place.lineno) not in findings:
                    print(f"case {arguments.first + done}: {error!r} at {place.filename}:{place.lineno}", flush=True)
                findings.add((place.filename, place.lineno))
            if time.process_time() - start > 5:
                print(f"case {arguments.first + done}: slow", flush=True)
                findings.add(done)
            done += 1
    print(f"{done} cases, {len(findings)} findings")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
