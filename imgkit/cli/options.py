"""Every option of the command line, each defined once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import click


class _Numbers(click.ParamType):
    name = "numbers"

    def __init__(self, kind: Callable[[str], Any], *counts: int) -> None:
        self.kind, self.counts = kind, counts

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = tuple(map(self.kind, value.split(",")))
        except ValueError:
            numbers = ()
        if len(numbers) not in self.counts:
            self.fail(f"{value!r} is not of the form {param and param.metavar}", param, ctx)
        return numbers[0] if len(numbers) == 1 else numbers


def _nodata(text: str) -> float | None:
    return None if text.lower() == "none" else int(text) if text.lstrip("-").isdecimal() else float(text)


def option(name: str, metavar: str | None, help: str, type: Any = str, **more: Any) -> click.Option:
    return click.Option([name], metavar=metavar, help=help, type=type, **more)


def flag(name: str, help: str) -> click.Option:
    return click.Option([name], is_flag=True, help=help)


COUNT = click.IntRange(min=1)
_SIZES, _PAIR = _Numbers(int, 1, 2, 3), _Numbers(float, 2)
_JSON, _CSV = flag("--json", "Print strict JSON."), flag("--csv", "Print CSV.")
_PLOT = option("--plot", "OUT", "Draw a plot: .png, .svg or .pdf.")
_RANGE = option("--range", "LO,HI", "The values shown as black and white, for pictures that compare.", _PAIR)
_COLORMAP = option("--colormap", "NAME", "A matplotlib colormap, such as viridis.")
_BAND = option("--band", "N", "One band, by number, name or wavelength (850nm).")
_LEVELS = "A number, a percentile (90%), otsu, li, yen or triangle; or two of them as LOW,HIGH."

COMMON = [
    option("--bands", "LIST", "Use only these bands: 1-10,20 or 450-900nm."),
    option("--window", "X,Y,W,H", "Use only this rectangle; X and Y count from 0.", _Numbers(int, 4)),
    option("--nodata", "VALUE|none", "The value of missing samples, in place of the file's.", _nodata),
    option("--plane", "N", "Which time or depth plane, from 1.", COUNT),
    flag("--keep-alpha", "Read an alpha band as data, not as a mask."),
    option("--threads", "N", "Default: all cores, or OMP_NUM_THREADS.", COUNT),
    flag("--overwrite", "Replace existing outputs."),
    flag("--quiet", "No progress or warnings."),
]
MANY = [
    click.Argument(["inputs"], metavar="IN...", nargs=-1, required=True),
    option("--out", "DIR", "The folder for the results.", required=True),
    option("--group", "PATTERN", "Stack per-band files; * stands for the band, as in '_*.tif'."),
    option("--workers", "N", "Scans at a time. Default: one a core.", COUNT),
    option("--scheduler", "ADDRESS", "Run on a Dask cluster that shares these folders."),
]


class Command(NamedTuple):
    help: str
    example: str
    options: list[click.Option]


SINGLE = {
    "edges": Command(
        "Find the edges of a scan.",
        "scan.tif edges.png --method pearson",
        [
            option(
                "--method",
                None,
                "Default: material.",
                click.Choice(["material", "sobel", "signature", "angle", "pearson", "canny", "composite"]),
            ),
            option("--threshold", "LEVEL", f"Write a mask; for canny, its levels. {_LEVELS}"),
            option("--sigma", "PX", "Smooth the bands first. Default: 0, and 1 for canny.", float),
            _RANGE,
        ],
    ),
    "preview": Command(
        "Draw a picture of a scan.\n\nBy default it shows the header's default bands, else those nearest 640, 550 and "
        "460 nm, else the file's own RGB, else three bands spread over the depth, in false color.",
        "scan.tif look.png --rgb 860nm,650nm,550nm --zoom 4",
        [
            option("--rgb", "R,G,B", "Three bands, by number, name or wavelength."),
            _BAND,
            flag("--cube", "Draw the scene with spectral slices along two sides."),
            option("--pixel", "X,Y", "Where --cube takes its slices. Default: the middle.", _Numbers(int, 2)),
            _RANGE,
            option("--percentiles", "LO,HI", "The range as percentiles. Default: 2,98.", _PAIR),
            option("--gamma", "G", "Above 1 brightens the midtones.", float),
            _COLORMAP,
            option("--overlay", "FILE", "A mask or edge map to lay over the scene."),
            option("--overlay-color", "COLOR", "Default: yellow."),
            option("--max-size", "PX", "Shrink the longer side to this.", COUNT),
            option("--zoom", "N", "Repeat each pixel N times each way.", COUNT),
        ],
    ),
    "info": Command("Describe a scan from its header.", "scan.tif --json", [_JSON]),
    "stats": Command(
        "Print each band's brightness statistics.", "scan.tif --plot brightness.png", [_JSON, _CSV, _PLOT]
    ),
    "histogram": Command(
        "Print each band's percentiles; with --json or --csv, its counts.",
        "scan.tif --csv --plot histogram.png",
        [
            _JSON,
            _CSV,
            _PLOT,
            option("--bins", "N", "At most this many. Default: 256, for floats 1024; 65536 gives one a value.", COUNT),
            option("--range", "LO,HI", "Count only these values.", _PAIR),
        ],
    ),
    "correlate": Command(
        "Map Pearson's r between every pixel and a reference spectrum.",
        "scan.tif alike.png --pixel 70,40",
        [
            option("--pixel", "X,Y", "Take the reference from this pixel of the file, from 0.", _Numbers(int, 2)),
            option("--spectrum", "FILE.csv", "One value a band, or wavelengths and values."),
            _RANGE,
            _COLORMAP,
        ],
    ),
    "threshold": Command(
        "Mask the samples above a level, or between two.",
        "scan.tif mask.png --band 10 --level 90%",
        [_BAND, option("--level", "LEVEL", f"{_LEVELS} Default: otsu.")],
    ),
    "pool": Command(
        "Bin pixels and bands.",
        "scan.tif small.tif --size 4,4,2",
        [
            option("--size", "N|R,C|R,C,B", "The window: rows, columns and bands.", _SIZES, required=True),
            option("--op", None, "Default: mean.", click.Choice(["mean", "max", "min", "sum"])),
            option("--stride", "N|R,C|R,C,B", "Default: the size.", _SIZES),
            option("--padding", "N|R,C|R,C,B", "Not counted. Default: 0.", _SIZES),
            option("--dilation", "N|R,C|R,C,B", "Default: 1.", _SIZES),
            flag("--drop-partial", "Leave out the windows that run over the border."),
        ],
    ),
    "palette": Command(
        "Reduce a picture to few colors or tiles, or a cube to classes.",
        "scan.tif classes.png --colors 6 --plot spectra.png",
        [
            option("--colors", "N", "Default: 256 for a picture, 8 for a cube, 16 a tile palette.", COUNT),
            flag("--dither", "Diffuse the error, in a picture."),
            option("--spectra", "OUT.csv", "Write the classes' spectra."),
            _PLOT,
            option("--tile", "PX", "Cut into tiles that each use one palette. Default with tile options: 8.", COUNT),
            option("--palettes", "N", "Default: 8.", COUNT),
            option("--max-tiles", "N", "Merge similar tiles down to this many.", COUNT),
            flag("--flips", "Store mirrored tiles once."),
            option("--tile-sheet", "OUT", "Draw the stored tiles."),
            option("--tile-map", "OUT.json", "Write the palettes, tiles and map."),
        ],
    ),
}
FORMAT = option("--format", "EXT", "The outputs' format: png, jpg, tif, hdr or npy. Default: png; for pool, tif.")
QA = [
    option("--limits", "FILE.toml", "Limits of the checks, for all scans or by sensor."),
    option(
        "--fail-on",
        None,
        "The verdict that gives exit status 3. Default: fail.",
        click.Choice(["warn", "fail", "never"]),
    ),
]
