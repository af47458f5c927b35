"""What a file says about its bands and its place on Earth."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgkit._engine.block import Array
from imgkit.errors import ImgkitError

Transform = tuple[float, float, float, float, float, float]
GeoKeys = tuple[tuple[int, ...], tuple[float, ...], bytes]  # GeoTIFF tags 34735 to 34737


class Georef(NamedTuple):
    """A pixel grid's position, and its coordinate system in the words of the format that it came from."""

    transform: Transform | None = None  # GDAL's order: x0, x a column, x a row, y0, y a column, y a row
    control_points: tuple[tuple[float, ...], ...] = ()  # column, row, x, y, z
    geokeys: GeoKeys | None = None
    wkt: str | None = None
    projection: tuple[str, ...] = ()  # the name, zone, datum and units of ENVI's `map info`
    projection_info: str | None = None

    def regridded(self, top: float, left: float, down: float = 1, across: float = 1) -> Georef:
        """For a grid whose corner is at (top, left) of this one, and whose pixels span down × across of these."""
        transform = self.transform
        if transform:
            x, x_column, x_row, y, y_column, y_row = transform
            transform = (
                *(x + left * x_column + top * x_row, x_column * across, x_row * down),
                *(y + left * y_column + top * y_row, y_column * across, y_row * down),
            )
        points = tuple(((column - left) / across, (row - top) / down, *at) for column, row, *at in self.control_points)
        return self._replace(transform=transform, control_points=points)


# Each per-band field, with what it holds for a band about which nothing is known.
PER_BAND = {
    "wavelengths": np.nan,
    "fwhm": np.nan,
    "names": "",
    "good": True,
    "used": True,
    "scales": 1.0,
    "offsets": 0.0,
}


class Metadata(NamedTuple):
    wavelengths: Array | None = None  # nanometers
    fwhm: Array | None = None
    names: Array | None = None
    good: Array | None = None  # False where the file marks a band bad
    used: Array | None = None  # False for the bad bands that nobody asked for by name
    scales: Array | None = None  # carried along, never applied
    offsets: Array | None = None
    file_bands: Array | None = None  # each band's index before any selection
    default_bands: tuple[int, ...] | None = None
    rgb: bool = False  # the first three bands are red, green and blue
    alpha: int | None = None  # a band that is alpha, but was kept as data
    inverted: bool = False  # the lowest value is white
    georef: Georef | None = None
    sensor: str | None = None
    format: str | None = None

    def of_bands(self, bands: Array, depth: int) -> Metadata:
        kept = {name: values[bands] for name in PER_BAND if (values := getattr(self, name)) is not None}
        order, defaults = bands.tolist(), self.default_bands
        return self._replace(
            **kept,
            file_bands=(np.arange(depth) if self.file_bands is None else self.file_bands)[bands],
            default_bands=tuple(map(order.index, defaults)) if defaults and set(defaults) <= set(order) else None,
            rgb=self.rgb and order[:3] == [0, 1, 2],
            alpha=order.index(self.alpha) if self.alpha in order else None,
        )

    def of_map(self) -> Metadata:
        """For a result on the same grid whose bands are not the cube's."""
        return Metadata(georef=self.georef)

    def regridded(self, top: float, left: float, down: float = 1, across: float = 1) -> Metadata:
        return self._replace(georef=self.georef and self.georef.regridded(top, left, down, across))

    @classmethod
    def stacked(cls, parts: Sequence[Metadata], depths: Sequence[int]) -> Metadata:
        joined = {}
        for name, unknown in PER_BAND.items():
            columns = [getattr(part, name) for part in parts]
            known = [column is not None for column in columns]
            if all(known) or (any(known) and unknown == unknown):
                joined[name] = np.concatenate(
                    [
                        np.full(depth, unknown) if column is None else column
                        for column, depth in zip(columns, depths, strict=True)
                    ]
                )
        georef = next((part.georef for part in parts if part.georef), None)
        return cls(georef=georef, sensor=parts[0].sensor, format=parts[0].format)._replace(**joined)  # type: ignore[arg-type]


def nanometers(values: Sequence[float] | Array, unit: str | None, guide: Array | None = None) -> Array | None:
    """Wavelengths in nanometers; None if the unit is no length. With no unit, the size of `guide` decides."""
    values, unit = np.asarray(values, float), (unit or "").strip().lower().rstrip("s")
    if unit in ("", "unknown", "<unspecified>"):
        return values * (1000 if np.max(values if guide is None else guide) < 30 else 1)
    if unit in ("wavenumber", "cm-1", "1/cm", "cm^-1"):
        return 1e7 / values if guide is None and values.all() else None
    # U+FFFD is what a Latin-1 µ reads as.
    factors = {"nm": 1, "um": 1e3, "µm": 1e3, "μm": 1e3, "\ufffdm": 1e3, "micron": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
    for prefix, factor in {"nano": 1, "micro": 1e3, "milli": 1e6, "centi": 1e7, "": 1e9}.items():
        factors[f"{prefix}meter"] = factors[f"{prefix}metre"] = factor
    factors["angstrom"] = 0.1
    return np.round(values * factors[unit], 9) if unit in factors else None


def parse_nodata(text: object, name: str) -> float | None:
    text = "" if text is None else str(text).strip().lower()
    if text in ("", "none"):
        return None
    try:
        # C runtimes print NaN and infinity in words of their own, and some locales a decimal comma.
        value = np.nan if "#" in text or "nan" in text else float(text.replace(",", "."))
    except ValueError:
        raise ImgkitError(f"{name}: its nodata value {text[:40]!r} is not a number; correct the header") from None
    if abs(value) == 3.40282e38:  # float32's limit, printed with six digits
        return float(np.copysign(np.finfo(np.float32).max, value))
    return int(text) if text.lstrip("-").isdecimal() and abs(value) < 2**65 else value
