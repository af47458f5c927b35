"""The four pictures of one scan in the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from imgkit.edges import lazy_edge_map
from imgkit.histograms import histogram
from imgkit.io.atomic import write_text
from imgkit.pictures import Picture
from imgkit.previews import lazy_preview
from imgkit.qa import charts
from imgkit.qa.findings import Finding
from imgkit.qa.survey import THUMBNAIL, Survey
from imgkit.saving import save_picture

RED, ORANGE, MAGENTA = 0xFF2020FF, 0xFF00A5FF, 0xFFFF00FF


def _marked(survey: Survey, findings: Sequence[Finding]) -> Picture:
    """Dropped rows and stripes as dashed red lines, saturation in magenta, fill in an orange frame."""
    grid, cube = survey.overview, survey.cube
    zoom = max(1, THUMBNAIL // max(grid.planes.shape[1:]))
    pixels = lazy_preview(survey.thumbnail(), zoom=zoom).render()
    for finding in findings:
        rows = np.minimum(np.searchsorted(grid.rows, finding.rows), len(grid.rows) - 1) * zoom + zoom // 2
        columns = np.minimum(np.searchsorted(grid.columns, finding.columns), len(grid.columns) - 1) * zoom + zoom // 2
        if finding.check == "saturation":
            planes = grid.planes[np.isin(cube.file_bands, finding.bands)]
            at_ceiling = (planes >= np.fmax.reduce(planes, axis=(1, 2), keepdims=True)).any(axis=0)
            pixels[at_ceiling.repeat(zoom, 0).repeat(zoom, 1)] = MAGENTA
        elif finding.check == "undeclared-fill":
            pixels[rows, columns[0] : columns[1] + 1] = pixels[rows[0] : rows[1] + 1, columns] = ORANGE
        else:
            for lines, at in ((pixels, rows), (pixels.T, columns)):
                wide = np.clip(np.concatenate([at - 1, at]), 0, None)  # a thinner line can vanish in scaling
                lines[np.ix_(wide, np.arange(lines.shape[1]) % 12 < 8)] = RED
    return Picture.of(pixels)


def legend(findings: Sequence[dict[str, Any]]) -> str:
    """What the marks on a preview mean, from its findings as the report holds them."""
    marks = {"saturation": "Magenta: saturated.", "undeclared-fill": "Orange frame: fill."}
    drawn = (
        marks.get(each["check"], "Red dashes: faulty lines." if each.get("rows") or each.get("columns") else "")
        for each in findings
    )
    return " ".join(filter(None, dict.fromkeys(drawn)))


def write_figures(survey: Survey, findings: Sequence[Finding], prefix: str) -> None:
    thumbnail = survey.thumbnail()
    save_picture(f"{prefix}-preview.png", _marked(survey, findings), overwrite=True)
    save_picture(f"{prefix}-edges.png", lazy_preview(lazy_edge_map(thumbnail), "map"), overwrite=True)
    write_text(f"{prefix}-brightness.svg", charts.brightness_chart(survey.cube, survey.stats), overwrite=True)
    low, high = np.fmin.reduce(survey.stats.min), np.fmax.reduce(survey.stats.max)
    bins, limits = 80, (low, high) if low < high else None
    if limits and survey.cube.dtype.kind != "f":  # whole values in each bin, or they would form a comb
        step = -(-(high - low + 1) // bins)
        bins = int(-(-(high - low + 1) // step))
        limits = low, low + bins * step
    found = histogram(thumbnail, bins, limits)
    write_text(f"{prefix}-histogram.svg", charts.histogram_chart(found.total, found.edges), overwrite=True)
