"""Read an xarray.DataArray's axes and metadata from its labels, without importing xarray."""

from __future__ import annotations

from typing import Any

import numpy as np

from imgkit.errors import UsageError
from imgkit.metadata import Georef, Metadata, nanometers

_AXES = {
    **dict.fromkeys(("x", "lon", "longitude", "easting", "column", "col", "sample", "width", "crosstrack"), "x"),
    **dict.fromkeys(("y", "lat", "latitude", "northing", "row", "line", "height", "downtrack"), "y"),
}


def unlabel(array: Any, axes: str | None) -> tuple[Any, str, Metadata, float | None]:
    """The data, its axes, its metadata and its nodata value."""
    if axes is None:
        extra = [name for name in array.dims if array.sizes[name] == 1 and _axis(name) == "b"]
        array = array.squeeze(extra[: max(array.ndim - 3, 0)])
        axes = "".join(map(_axis, array.dims))
        if sorted(axes) not in (["x", "y"], ["b", "x", "y"]):
            raise UsageError(
                f"cannot tell rows, columns and bands from the dimensions {array.dims}; "
                "select one plane, rename them to y, x and band, or pass axes="
            )
    wavelengths = None
    for name, coordinate in array.coords.items():
        along_bands = coordinate.ndim == 1 and axes[array.dims.index(coordinate.dims[0])] == "b"
        if along_bands and str(name).lower().startswith(("wavelength", "wl", "wvl", "lambda")):
            wavelengths = nanometers(coordinate.values, coordinate.attrs.get("units"))
    fill = next((array.attrs[key] for key in ("_FillValue", "nodata", "missing_value") if key in array.attrs), None)
    metadata = Metadata(wavelengths=wavelengths, georef=_georef(array, axes))
    # xarray's own lazy loading stays lazy as long as nobody asks for `.data`.
    data = array.data if array.chunks or getattr(array.variable, "_in_memory", True) else array.variable
    return data, axes, metadata, None if fill is None else np.asarray(fill).item()


def _axis(name: object) -> str:
    return _AXES.get(str(name).lower().removesuffix("s"), "b")


def _georef(array: Any, axes: str) -> Georef | None:
    """From rioxarray's `spatial_ref` and evenly spaced pixel centers."""
    if "spatial_ref" not in array.coords:
        return None
    x, y = (np.asarray(array[array.dims[axes.index(axis)]], float) for axis in "xy")
    if min(len(x), len(y)) < 2 or not all(np.allclose(np.diff(each), each[1] - each[0]) for each in (x, y)):
        return None
    across, down = x[1] - x[0], y[1] - y[0]
    transform = (x[0] - across / 2, across, 0.0, y[0] - down / 2, 0.0, down)
    return Georef(transform, wkt=array.coords["spatial_ref"].attrs.get("crs_wkt"))
