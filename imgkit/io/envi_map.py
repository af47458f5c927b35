"""ENVI's `map info`, with rotation as GDAL reads it."""

from __future__ import annotations

import math
import re

from imgkit.errors import warn
from imgkit.io.envi_header import items
from imgkit.metadata import Georef, Transform


def _transform(x: float, y: float, width: float, height: float, degrees: float) -> Transform:
    if abs(degrees) == 180:  # stands for rows that run northward
        return x, width, 0.0, y, 0.0, height
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    return x, cosine * width, sine * width, y, sine * height, -cosine * height


def read(header: str, fields: dict[str, str]) -> Georef | None:
    wkt = " ".join(fields.get("coordinate system string", "").split()) or None
    if wkt and (wkt.count("[") != wkt.count("]") or not wkt.endswith("]") or re.search(r",\s*-?\d*\.\d*\.", wkt)):
        warn(f"{header}: ignoring its damaged `coordinate system string`")
        wkt = None
    try:
        if "map info" in fields:
            name, *rest = items(fields["map info"])
            column, row, x, y, width, height = numbers = [float(item) for item in rest[:6]]
            turns = [item for item in rest[6:] if item.lower().startswith("rotation")]
            degrees = float(turns[0].partition("=")[2]) if turns else 0.0
            if not math.isfinite(sum(numbers) + degrees):
                raise ValueError
            transform = _transform(x - (column - 1) * width, y + (row - 1) * height, width, height, degrees)
            projection = (name, *(item for item in rest[6:] if item not in turns))
            return Georef(transform, wkt=wkt, projection=projection, projection_info=fields.get("projection info"))
        if "geo points" in fields:
            numbers = [float(item) for item in items(fields["geo points"])]
            points = zip(*(numbers[start::4] for start in range(4)), strict=True)
            return Georef(None, tuple((column - 1, row - 1, x, y, 0.0) for column, row, y, x in points), wkt=wkt)
    except ValueError:
        warn(f"{header}: ignoring its damaged `map info` or `geo points`")
    return None


def fields(name: str, georef: Georef | None) -> dict[str, str]:
    if georef is None:
        return {}
    projection, wkt = georef.projection or ("Arbitrary",), georef.wkt
    found = {"coordinate system string": wkt, "projection info": georef.projection_info}
    if georef.transform:
        x, x_column, x_row, y, y_column, y_row = georef.transform
        width, height = math.hypot(x_column, x_row), math.hypot(y_column, y_row)
        degrees = 180 if x_row == 0 < y_row else math.degrees(math.atan2(x_row, x_column))
        stored = _transform(x, y, width, height, degrees)
        if all(abs(a - b) <= 1e-9 * width for a, b in zip(stored, georef.transform, strict=True)):
            words = [
                projection[0],
                1,
                1,
                x,
                y,
                width,
                height,
                *projection[1:],
                *[f"rotation={degrees}"] * bool(degrees),
            ]
            found["map info"] = ", ".join(map(str, words))
        else:
            warn(f"{name}: ENVI cannot hold a sheared or mirrored grid, so its position is dropped; write a .tif")
    elif georef.control_points:
        found["geo points"] = ",\n".join(f"{c + 1}, {r + 1}, {y}, {x}" for c, r, x, y, _ in georef.control_points)
    return {key: f"{{{value}}}" for key, value in found.items() if value}
