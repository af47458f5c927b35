"""The TIFF tags that hold georeferencing and band metadata."""

from __future__ import annotations

import html
import re
from typing import Any

import numpy as np

from imgkit._engine.block import Array
from imgkit.errors import warn
from imgkit.metadata import GeoKeys, Georef, Metadata, nanometers

SCALE, TIEPOINTS, MATRIX, KEYS, DOUBLES, TEXT = 33550, 33922, 34264, 34735, 34736, 34737
GDAL_METADATA, GDAL_NODATA, XMP = 42112, 42113, 700
MODEL, RASTER, GEOGRAPHIC, PROJECTED = 1024, 1025, 2048, 3072  # keys
Tag = tuple[int, str, int, Any, bool]
_ITEM = re.compile(r"<Item\b([^<>]*+)>([^<]*+)</Item>")
_ATTRIBUTE = re.compile(r'\b(\w++)="([^"]*+)"')


def _numbers(page: Any, code: int) -> tuple[Any, ...]:
    return tuple(np.ravel(page.tags.valueof(code, ())).tolist())


def key_value(keys: GeoKeys | None, key: int) -> int | None:
    directory = keys[0] if keys else ()
    entries = (directory[at : at + 4] for at in range(4, len(directory) - 3, 4))
    return next((entry[3] for entry in entries if entry[:2] == (key, 0)), None)


def read_geokeys(page: Any) -> GeoKeys | None:
    if KEYS not in page.tags:
        return None
    directory, doubles = _numbers(page, KEYS), tuple(map(float, _numbers(page, DOUBLES)))
    if len(directory) < 4 or not all(isinstance(each, int) and 0 <= each < 65536 for each in directory):
        raise ValueError
    # The keys index into this text, which tifffile's own value has stripped.
    return directory, doubles, bytes(page.tags[TEXT].astuple()[3]) if TEXT in page.tags else b""


def read_georef(name: str, page: Any) -> Georef | None:
    try:
        keys = read_geokeys(page)
        scale, ties, matrix = (tuple(map(float, _numbers(page, code))) for code in (SCALE, TIEPOINTS, MATRIX))
        if not np.isfinite([*scale, *ties, *matrix]).all():
            raise ValueError
        if scale and ties:
            georef = Georef((ties[3] - ties[0] * scale[0], scale[0], 0.0, ties[4] + ties[1] * scale[1], 0.0, -scale[1]))
        elif matrix:
            georef = Georef((matrix[3], matrix[0], matrix[1], matrix[7], matrix[4], matrix[5]))
        elif ties:
            georef = Georef(None, tuple((c, r, x, y, z) for c, r, _, x, y, z in np.reshape(ties, (-1, 6)).tolist()))
        else:
            return None
    except (ValueError, IndexError, TypeError):
        warn(f"{name}: ignoring its damaged georeferencing")
        return None
    shift = -_center_shift(keys)
    return georef._replace(geokeys=keys).regridded(shift, shift)


def _center_shift(keys: GeoKeys | None) -> float:
    """With PixelIsPoint the tags place the centers of pixels, where a Georef places their corners."""
    return 0.5 if key_value(keys, RASTER) == 2 else 0.0


def georef_tags(georef: Georef | None) -> list[Tag]:
    if georef is None:
        return []
    keys = georef.geokeys
    georef = georef.regridded(_center_shift(keys), _center_shift(keys))
    values: dict[int, Any] = dict(zip((KEYS, DOUBLES, TEXT), keys or (), strict=False))
    if georef.transform:
        x, x_column, x_row, y, y_column, y_row = georef.transform
        if x_row == y_column == 0 and y_row < 0 < x_column:
            values |= {SCALE: (x_column, -y_row, 0), TIEPOINTS: (0, 0, 0, x, y, 0)}
        else:
            values[MATRIX] = (x_column, x_row, 0, x, y_column, y_row, 0, y, *[0] * 7, 1)
    else:
        values[TIEPOINTS] = [number for c, r, *at in georef.control_points for number in (c, r, 0, *at)]
    return [
        (code, {KEYS: "H", TEXT: "s"}.get(code, "d"), len(value), value, True)
        for code, value in values.items()
        if value
    ]


def _band_items(page: Any, depth: int) -> dict[str, dict[int, str]]:
    """GDAL's items by lower-case name and band; band -1 holds those of the whole file."""
    found: dict[str, dict[int, str]] = {}
    for attributes, text in _ITEM.findall(str(page.tags.valueof(GDAL_METADATA, ""))):
        named = dict(_ATTRIBUTE.findall(attributes))
        band = int(named["sample"]) if named.get("sample", "").isdecimal() else -1
        if band < depth:  # the text is escaped twice
            found.setdefault(named.get("name", "").lower(), {})[band] = html.unescape(html.unescape(text))
    if depth == 1:  # multispectral cameras describe each band's file in XMP
        packet = bytes(page.tags.valueof(XMP, b"")) if isinstance(page.tags.valueof(XMP), bytes) else b""
        for key, tag in {
            "description": "BandName",
            "wavelength": "CentralWavelength",
            "fwhm": "WavelengthFWHM",
        }.items():
            if match := re.search(
                rf'Camera:{tag}(?:="|>)\s*(?:<rdf:Seq>\s*<rdf:li>)?([^<"]+)', packet.decode(errors="replace")
            ):
                found.setdefault(key, {0: html.unescape(match[1]).strip()})
    return found


def read_bands(name: str, page: Any, depth: int, alpha: int | None) -> Metadata:
    found = _band_items(page, depth)

    def numbers(key: str, default: float | None = None) -> Array | None:
        texts = found.get(key, {})
        if not set(texts) - {-1}:
            return None
        try:
            values = np.array([texts.get(band, 1 if band == alpha else default) for band in range(depth)], float)
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        warn(f"{name}: ignoring `{key}`, which is not a number for every band")
        return None

    unit, stated, fwhm = (
        next(iter(found.get("wavelength_units", {}).values()), None),
        numbers("wavelength"),
        numbers("fwhm"),
    )
    if stated is None:
        unit, stated, fwhm = "um", numbers("central_wavelength_um"), numbers("fwhm_um")
    good, names = numbers("bbl", 1), found.get("description", {})
    defaults = [int(band) - 1 for band in re.findall(r"[0-9]{1,6}", found.get("default_bands", {}).get(-1, ""))]
    camera = " ".join(str(page.tags.valueof(tag, "")) for tag in ("Make", "Model")).strip()
    return Metadata(
        wavelengths=None if stated is None else nanometers(stated, unit),
        fwhm=None if stated is None or fwhm is None else nanometers(fwhm, unit, stated),
        names=np.array([names.get(band, "") for band in range(depth)], object) if set(names) - {-1} else None,
        good=None if good is None else good != 0,
        used=None if good is None else good != 0,
        scales=numbers("scale", 1),
        offsets=numbers("offset", 0),
        default_bands=tuple(defaults) if len(defaults) in (1, 3) and set(defaults) <= set(range(depth)) else None,
        sensor=camera or None,
    )


def band_tags(metadata: Metadata, nodata: float | None) -> list[Tag]:
    columns = {
        'name="DESCRIPTION" role="description"': metadata.names,
        'name="wavelength"': metadata.wavelengths,
        'name="wavelength_units"': None if metadata.wavelengths is None else ["Nanometers"] * len(metadata.wavelengths),
        'name="fwhm"': metadata.fwhm,
        'name="bbl"': None if metadata.good is None else metadata.good.astype(int),
        'name="SCALE" role="scale"': metadata.scales,
        'name="OFFSET" role="offset"': metadata.offsets,
    }
    items = [
        f'<Item {attributes} sample="{band}">{html.escape(html.escape(str(value), False), False)}</Item>'
        for attributes, values in columns.items()
        for band, value in enumerate(() if values is None else values)
    ]
    if metadata.default_bands:
        items.append(f'<Item name="default_bands">{",".join(str(band + 1) for band in metadata.default_bands)}</Item>')
    texts = {
        GDAL_METADATA: items and f"<GDALMetadata>{''.join(items)}</GDALMetadata>",
        GDAL_NODATA: "" if nodata is None else str(nodata),
    }
    return [(code, "s", 0, text.encode(errors="replace"), True) for code, text in texts.items() if text]
