"""Carry a coordinate system between GeoTIFF's keys and ENVI's words.

WGS 84, plain or in a UTM zone, is known here. Anything else is translated by GDAL, if rasterio is installed.
"""

from __future__ import annotations

import io
import warnings
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from imgkit.errors import warn
from imgkit.io import envi_map, geotiff
from imgkit.io.geotiff import GEOGRAPHIC, MODEL, PROJECTED, RASTER, key_value
from imgkit.metadata import GeoKeys, Georef

_USER_DEFINED = 32767


def epsg(georef: Georef) -> int | None:
    if georef.geokeys:
        code = key_value(georef.geokeys, GEOGRAPHIC if key_value(georef.geokeys, MODEL) == 2 else PROJECTED)
        return None if code == _USER_DEFINED else code
    match [word.lower().replace(" ", "") for word in georef.projection if word.lower() != "units=meters"]:
        case ["utm", zone, "north" | "south" as half, "wgs-84" | "wgs84"] if zone.isdecimal() and 1 <= int(zone) <= 60:
            return (32600 if half == "north" else 32700) + int(zone)
        case ["geographiclat/lon", "wgs-84" | "wgs84", *_]:
            return 4326
    return None


def for_envi(name: str, georef: Georef) -> Georef:
    """With the words for `map info`, and the coordinate system string."""
    if not georef.geokeys:
        return georef
    code, words, wkt = epsg(georef) or 0, None, None
    if code == 4326:
        words = ["Geographic Lat/Lon", "WGS-84"]
    elif code // 100 in (326, 327) and 1 <= code % 100 <= 60:
        words = ["UTM", str(code % 100), "North" if code < 32700 else "South", "WGS-84"]
    if find_spec("rasterio"):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            wkt = _wkt_of(georef.geokeys)
    if not (words or wkt):
        _dropped(name)
    return georef._replace(projection=tuple(words or ()), wkt=wkt)


def for_tiff(name: str, georef: Georef) -> Georef:
    return georef._replace(geokeys=_keys_for(name, georef))


def _keys_for(name: str, georef: Georef) -> GeoKeys | None:
    if georef.geokeys or not (georef.wkt or georef.projection[:1] not in ((), ("Arbitrary",))):
        return georef.geokeys
    code = epsg(georef)
    if (georef.wkt or not code) and find_spec("rasterio"):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return _keys_of(georef)
    if not code:
        _dropped(name)
        return None
    model, key = (2, GEOGRAPHIC) if code == 4326 else (1, PROJECTED)
    return (1, 1, 0, 3, MODEL, 0, 1, model, RASTER, 0, 1, 1, key, 0, 1, code), (), b""


def _dropped(name: str) -> None:
    remedy = "GDAL does not understand it" if find_spec("rasterio") else "install imgkit's [geo] extra to keep it"
    warn(f"{name}: the transform is kept, but the coordinate system is dropped; {remedy}")


def _wkt_of(keys: GeoKeys) -> str:
    import rasterio
    import tifffile

    buffer = io.BytesIO()
    tags = geotiff.georef_tags(Georef((1, 2, 0, 1, 0, -2), geokeys=keys))
    tifffile.imwrite(buffer, shape=(1, 1), dtype="u1", extratags=tags)
    with rasterio.MemoryFile(buffer.getvalue()) as memory, memory.open() as dataset:
        return dataset.crs.to_wkt()


def _keys_of(georef: Georef) -> GeoKeys:
    import rasterio
    import tifffile

    placed = georef._replace(transform=(1, 2, 0, 1, 0, -2))
    lines = {"samples": 2, "lines": 1, "bands": 1, "data type": 1, **envi_map.fields("", placed)}
    header = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in lines.items())
    with (
        rasterio.MemoryFile(header.encode(), dirname=(folder := f"imgkit{id(header)}"), filename="crs.hdr"),
        rasterio.MemoryFile(b"\0\0", dirname=folder, filename="crs.img") as data,
        data.open(driver="ENVI") as envi,
        rasterio.MemoryFile() as memory,
    ):
        profile: dict[str, Any] = {**envi.meta, "driver": "GTiff"}
        memory.open(**profile).close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            keys = geotiff.read_geokeys(tiff.pages.first)
    if keys is None or key_value(keys, MODEL) not in (1, 2):
        raise LookupError
    return keys
