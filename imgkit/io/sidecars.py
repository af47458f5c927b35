"""What GDAL, QGIS and ArcGIS keep beside a scan: nodata and position in .aux.xml, a world file, a mask in .msk."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

import numpy as np

from imgkit._engine.sources import Selection, Stack, with_mask
from imgkit.cube import Cube
from imgkit.errors import ImgkitError, warn
from imgkit.metadata import Georef, Transform, parse_nodata

# Files with these endings describe a scan, and are none.
ENDINGS = (".aux.xml", ".msk", ".ovr", ".prj", ".sta", ".tfw", ".tifw", ".pgw", ".pngw", ".jgw", ".jpgw", ".wld")


def beside(path: str) -> list[str]:
    """The sidecars that a scan's data file has, in the order in which they apply."""
    stem, extension = os.path.splitext(path)
    worlds = [(stem, ending) for ending in (extension[:2] + extension[-1:] + "w", extension + "w", ".wld")]
    names = [*worlds, (path, ".aux.xml"), (path, ".msk")]
    forms = dict.fromkeys(start + case(ending) for start, ending in names for case in (str.lower, str.upper))
    return list(filter(os.path.isfile, forms))


def applied(cube: Cube, path: str, open_mask: Callable[[str], Cube], with_nodata: bool) -> Cube:
    """As in GDAL, .aux.xml overrules the scan, and a world file only places a scan that has no position."""
    files, found = cube.source.files, beside(path)
    for sidecar in found:
        try:
            if sidecar.lower().endswith(".aux.xml"):
                cube = _described(cube, sidecar, with_nodata)
            elif sidecar.lower().endswith(".msk"):
                cube = _masked(cube, open_mask(sidecar))
            elif not cube.metadata.georef:
                cube = _placed(cube, sidecar)
        except (ValueError, SyntaxError) as error:
            warn(f"{sidecar}: ignoring this file ({error})")
    cube.source.files = (*files, *found)
    return cube


def _transform(words: list[str]) -> Transform:
    a, b, c, d, e, f = numbers = [float(word.replace(",", ".")) for word in words]
    if not np.isfinite(numbers).all():
        raise ValueError("its position is not finite")
    return a, b, c, d, e, f


def _placed(cube: Cube, path: str) -> Cube:
    with open(path, encoding="utf-8-sig") as file:
        x_column, y_column, x_row, y_row, x, y = _transform(file.read().split()[:6])
    georef = Georef((x, x_column, x_row, y, y_column, y_row)).regridded(-0.5, -0.5)  # from the first pixel's center
    return Cube.of(cube.source, cube.metadata._replace(georef=georef), cube.name, cube.nodata)


def _described(cube: Cube, path: str, with_nodata: bool) -> Cube:
    from xml.etree import ElementTree

    root, georef = ElementTree.parse(path).getroot(), cube.metadata.georef
    if text := root.findtext("GeoTransform"):
        georef = (georef or Georef())._replace(transform=_transform(text.split(",")), control_points=())
    if georef and (wkt := " ".join(re.split(r"[\s{}]+", root.findtext("SRS", ""))).strip()):
        georef = Georef(georef.transform, georef.control_points, wkt=wkt)
    bands = root.findall("PAMRasterBand")
    stated = {int(band.get("band", 0)) - 1: parse_nodata(band.findtext("NoDataValue"), path) for band in bands}
    stated = {band: value for band, value in stated.items() if with_nodata and value is not None}
    source, nodata = cube.source, cube.nodata
    if stated and len(bands) == 1 and cube.metadata.rgb:
        warn(f"{path}: ignoring its nodata value, which is a palette's index; pass --nodata, or use a mask")
    elif len(set(map(str, stated.values()))) == 1:
        nodata = next(iter(stated.values()))
    elif stated:
        source = Stack([Selection(source, source.window, np.array([at]), stated.get(at)) for at in range(cube.depth)])
        nodata = source.nodata
    return Cube.of(source, cube.metadata._replace(georef=georef), cube.name, nodata)


def _masked(cube: Cube, mask: Cube) -> Cube:
    if mask.shape[:2] != cube.shape[:2] or mask.depth not in (1, cube.depth):
        raise ImgkitError(f"{mask.name}: this mask is not the size of its scan; correct or remove it")
    samples = Cube.of(cube.source, cube.metadata, cube.name).source  # nodata stays a value, and so can be replaced
    return Cube.of(with_mask(samples, mask.source), cube.metadata, cube.name, cube.nodata)
