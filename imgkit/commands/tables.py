"""The commands that print."""

from __future__ import annotations

from typing import Any

import numpy as np

import imgkit
from imgkit import _table
from imgkit.commands.job import Job
from imgkit.metadata import Georef
from imgkit.stats import is_small_integer


def _tabulated(job: Job, columns: _table.Columns, json: bool, csv: bool, **more: Any) -> str:
    if json:
        return _table.as_json(
            {
                "path": job.cube.name,
                "width": job.cube.width,
                "height": job.cube.height,
                **more,
                "bands": _table.records(columns),
            }
        )
    return (
        _table.as_csv([list(columns), *zip(*columns.values(), strict=True)]) if csv else _table.as_text(columns) + "\n"
    )


def _crs_name(georef: Georef) -> str | None:
    from imgkit.io.crs import epsg

    if code := epsg(georef):
        return f"EPSG:{code}"
    return georef.wkt or ", ".join(georef.projection) or ("custom" if georef.geokeys else None)


def info(job: Job, json: bool = False) -> str:
    cube, metadata, georef = job.cube, job.cube.metadata, job.cube.metadata.georef
    facts = {
        "path": cube.name,
        "format": metadata.format,
        "width": cube.width,
        "height": cube.height,
        "bands": cube.depth,
        "dtype": cube.dtype.name,
        "layout": "band by band" if cube.source.planar else "pixel by pixel",
        "nodata": cube.nodata if cube.nodata is None or np.isfinite(float(cube.nodata)) else str(cube.nodata),
        "mask": cube.source.masked,
        "wavelengths": None if cube.wavelengths is None else cube.wavelengths.tolist(),
        "band_names": cube.band_names,
        "bad_bands": (cube.file_bands[~cube.good_bands] + 1).tolist(),
        "default_bands": metadata.default_bands and (cube.file_bands[list(metadata.default_bands)] + 1).tolist(),
        "scales": None if metadata.scales is None else metadata.scales.tolist(),
        "offsets": None if metadata.offsets is None else metadata.offsets.tolist(),
        "sensor": metadata.sensor,
        "transform": georef and georef.transform,
        "crs": georef and _crs_name(georef),
    }
    if json:
        return _table.as_json(facts)

    def brief(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(brief, value if len(value) <= 12 else [*value[:4], "…", *value[-4:]]))
        if isinstance(value, float):
            return f"{value:.10g}"
        return "yes" if value is True else _table.printable(str(value))[:200]

    shown = {name: value for name, value in facts.items() if name == "nodata" or value not in (None, False, [])}
    return "".join(
        f"{name.replace('_', ' '):14}{'none' if value is None else brief(value)}{' nm' * (name == 'wavelengths')}\n"
        for name, value in shown.items()
    )


def stats(job: Job, json: bool = False, csv: bool = False, plot: str | None = None) -> str:
    found = imgkit.brightness_stats(job.cube)
    text = _tabulated(job, found.to_dict(1), json, csv)
    if plot:
        job.plot(plot, found.plot())
    return text


def histogram(
    job: Job, json: bool = False, csv: bool = False, plot: str | None = None, bins: int | None = None, range: Any = None
) -> str:
    found = imgkit.histogram(job.cube) if is_small_integer(job.cube) else imgkit.histogram(job.cube, bins, range)
    columns, binned = found.to_dict(1), found
    if found.exact:
        binned = found.coarsened(bins or 256) if range is None else found.rebin(bins or 256, range)
    if csv:
        head = ["low", "high", *(f"band {number}" for number in columns["band"]), "total"]
        edges = binned.edges.tolist()
        rows = zip(edges[:-1], edges[1:], *binned.counts.tolist(), binned.total.tolist(), strict=True)
        text = _table.as_csv([head, *rows])
    else:
        counts = {"counts": binned.counts.tolist()} if json else {}
        text = _tabulated(job, columns | counts, json, csv, edges=binned.edges.tolist(), total=binned.total.tolist())
    if plot:
        job.plot(plot, (found if bins is None and range is None else binned).plot())
    return text
