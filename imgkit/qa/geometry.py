"""Checks of where things lie: dropped lines, and bands that do not line up."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from imgkit._engine.block import Array
from imgkit.qa.findings import Finding, NotApplicable, listed
from imgkit.qa.levels import row_medians
from imgkit.qa.limits import Limits
from imgkit.qa.survey import Survey

PEAK_Z = 8.0  # how far a correlation peak must stand out to be believed


def dropped_lines(survey: Survey, limits: Limits, bands: Array) -> Iterator[Finding]:
    """Rows that hold one value, or nothing, where the rows around them hold a scene."""
    planes = survey.columns.planes[bands]
    height, probes = planes.shape[1:]
    if height < 8 or probes < 8:
        raise NotApplicable("needs 8 rows and columns")
    low, high, counts = np.fmin.reduce(planes, axis=2), np.fmax.reduce(planes, axis=2), (~np.isnan(planes)).sum(axis=2)
    blank, dropped = ((low == high) & (counts >= 6)) | (counts == 0), np.zeros(low.shape, bool)
    for band in np.flatnonzero(blank.any(axis=1)):
        ends = np.flatnonzero(np.diff(blank[band], prepend=False, append=False)).reshape(-1, 2)
        for top, bottom in ends:
            beside = planes[band, [row for row in (top - 1, bottom) if 0 <= row < height]]
            differs = (~np.isnan(beside) & (beside != low[band, top])).mean(axis=1)
            # Missing rows at the border are a collar; a wide flat band there is a margin.
            at_border = len(beside) < 2 and (not counts[band, top] or bottom - top > height // 2)
            dropped[band, top:bottom] = (
                not at_border
                and differs.min() >= (0.8 * counts[band].max() / probes if counts[band, top] else 0.25) * 0.75
            )
    if dropped.any():
        rows, numbers = (
            np.flatnonzero(dropped.any(axis=0)).tolist(),
            survey.cube.file_bands[bands[dropped.any(axis=1)]].tolist(),
        )
        message = (
            f"{listed('row', rows)} of {listed('band', numbers, 1)}: {len(rows)} flat or missing "
            f"line{'s' * (len(rows) > 1)} (limit 0)"
        )
        yield Finding("dropped-line", "fail", message, numbers, rows, value=len(rows), limit=0)


def _edge_spectra(planes: Array) -> Array:
    """Whitened spectra of edge strength, which unlike brightness keeps its sign from band to band."""
    strength = abs(planes[:, 1:-1, 2:] - planes[:, 1:-1, :-2]) + abs(planes[:, 2:, 1:-1] - planes[:, :-2, 1:-1])
    strength = np.sqrt(strength)
    strength = np.nan_to_num(
        strength - row_medians(strength.reshape(len(planes), -1)[:, ::7])[:, None, None], copy=False
    )
    strength *= np.outer(*(np.hanning(size) ** 0.5 for size in strength.shape[1:])).astype(np.float32)
    spectra = np.fft.rfft2(strength, [-(-size // 16) * 16 for size in strength.shape[1:]])
    return spectra / (abs(spectra) + np.float32(1e-30)) ** 0.75


def _shifts(spectra: Array, reference: Array) -> tuple[Array, Array]:
    """By phase correlation: each band's (rows, columns) from the reference, and how far the peak stands out."""
    surfaces = np.fft.irfft2(spectra * reference.conj())
    bands, size = np.arange(len(surfaces)), np.array(surfaces.shape[1:])
    peaks = np.column_stack(np.unravel_index(surfaces.reshape(len(bands), -1).argmax(axis=1), tuple(size)))
    top, shifts = surfaces[bands, *peaks.T], ((peaks + size // 2) % size - size // 2).astype(float)
    for axis, step in enumerate(np.eye(2, dtype=int)):
        back, ahead = (surfaces[bands, *((peaks + sign * step) % size).T] for sign in (-1, 1))
        shifts[:, axis] += (ahead - back) / (2 * (2 * top - back - ahead) + 1e-30)
    # A peak away from zero has to stand out from the match at zero, too.
    rival = np.where(abs(shifts).max(axis=1) > 0.5, np.maximum(surfaces[:, 0, 0], 0), 0)
    return shifts, (top - rival) / (surfaces.std(axis=(1, 2)) + 1e-30)


def misregistration(survey: Survey, limits: Limits, bands: Array) -> Iterator[Finding]:
    if len(bands) < 2 or min(survey.patch.planes.shape[1:]) < 24:
        raise NotApplicable("needs 2 bands, and 24 rows and columns")
    spectra = _edge_spectra(survey.patch.planes[bands])
    # The band that most others can be matched with is the reference.
    some = np.unique(np.linspace(0, len(bands) - 1, 6).round().astype(int))
    reference = max(some, key=lambda band: np.median(np.delete(_shifts(spectra[some], spectra[band])[1], some == band)))
    shifts, clarity = _shifts(spectra, spectra[reference])
    if (sure := np.flatnonzero(clarity > PEAK_Z)).size < 2:
        raise NotApplicable("the bands share too few edges")
    # Offsets are told from the largest group of bands that agree; on a tie, from the first.
    rounded = shifts[sure[:: max(1, len(sure) // 256)]]
    together = (np.hypot(*(rounded[:, None] - shifts[sure]).T) <= limits.misregistration).sum(axis=0)
    base = sure[:: max(1, len(sure) // 256)][(together >= 0.8 * together.max()).argmax()]
    offsets = shifts[sure] - shifts[base]
    distances, numbers = np.hypot(*offsets.T), survey.cube.file_bands[bands]
    if (off := distances > limits.misregistration).any():
        down, across = offsets[distances.argmax()].round(1) + 0
        message = (
            f"{listed('band', numbers[sure[off]].tolist(), 1)}: up to {distances.max():.1f} px from band "
            f"{numbers[base] + 1} "
            f"({down:g} rows, {across:g} columns; limit {limits.misregistration:g} px)"
        )
        yield Finding(
            "misregistration",
            "warn",
            message,
            numbers[sure[off]].tolist(),
            value=distances.max(),
            limit=limits.misregistration,
        )


def sharpness(survey: Survey, bands: Array) -> float | None:
    """Differences over 1 pixel as a share of those over 4: about 0.25 for a blurred scene, 1 for noise."""
    gray = survey.patch.planes[bands].mean(axis=0) if len(bands) else np.empty((0, 0))
    near, far = (
        np.nansum(abs(gray[step:] - gray[:-step])) + np.nansum(abs(gray[:, step:] - gray[:, :-step])) for step in (1, 4)
    )
    return float(near / far) if far > 0 else None
