"""The check for columns that are brighter or darker than the scene explains."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from imgkit._engine.block import Array
from imgkit.qa.findings import Finding, NotApplicable, listed
from imgkit.qa.levels import less_neighbors, neighbors, regression_on_neighbors, row_medians
from imgkit.qa.limits import Limits
from imgkit.qa.survey import Survey

STRIPE_Z = 7.0  # robust standard deviations above the band's other columns
CANDIDATES = 512
Stripes = dict[tuple[int, int], float]  # percent, by band and by column less one


def _mean_rows(planes: Array) -> Array:
    total = planes.sum(axis=1)
    if not np.isnan(total).any():
        return total / planes.shape[1]
    counts = (~np.isnan(planes)).sum(axis=1)
    return np.where(counts >= planes.shape[1] / 4, np.nansum(planes, axis=1) / np.maximum(counts, 1), np.nan).astype(
        np.float32
    )


def _ridges(lines: Array) -> Array:
    """How far each item along the last axis lies above the mean of its two neighbors."""
    return lines[..., 1:-1] - (lines[..., :-2] + lines[..., 2:]) / 2


def _scores(values: Array) -> Array:
    """In robust standard deviations of each row, with a floor for data that has no noise."""
    size = abs(values)
    return np.nan_to_num(
        size / np.fmax(1.4826 * row_medians(size), 1e-3 * np.fmax.reduce(size, axis=1) + 1e-30)[:, None]
    )


def _peaks(scores: Array) -> Array:
    """A stripe also dents its neighbors by half as much; keep only the stripe."""
    padded = np.pad(scores, ((0, 0), (1, 1)))
    return (scores > STRIPE_Z) & (scores >= padded[:, :-2]) & (scores >= padded[:, 2:])


def _in_single_bands(planes: Array, own: Array, levels: Array, floors: Array, limit: float) -> Stripes:
    """What the neighboring bands do not share is screened by column means, and confirmed row by row."""
    detail = _ridges(planes[:, :: max(1, planes[0].size // 8192)]).reshape(len(planes), -1)
    weights, (before, after) = regression_on_neighbors(detail), neighbors(len(planes))
    unshared = less_neighbors(own, weights)
    scores = np.maximum(_scores(unshared), _scores(unshared / levels))  # the second finds stripes in dark areas
    suspects, found = _peaks(scores) & (abs(unshared) > limit / 100 * levels), {}
    for band, column in np.argwhere(suspects)[np.argsort(-scores[suspects], kind="stable")[:CANDIDATES]].tolist():
        samples = planes[[band, before[band], after[band]], :, column : column + 3]
        ridge, *others = _ridges(samples)[:, :, 0]
        rest, valid = ridge - weights[:, band] @ np.nan_to_num(others), ~np.isnan(ridge)
        offsets, gains = rest[valid], (rest / np.maximum(abs(samples[0, :, 1] - rest), floors[band]))[valid]
        # The regression echoes a stripe in the neighboring bands: inverted, and mostly fainter.
        echoes = unshared[[before[band], after[band]], column] / unshared[band, column]
        is_own = np.median(ridge[valid]) / np.median(offsets) > 0.5 or ((echoes < 0) & (echoes > -0.75)).all()
        if is_own and (_is_steady(offsets) or _is_steady(gains)) and 100 * abs(np.median(gains)) > limit:
            found[band, column] = 100 * float(np.median(gains))
    return found


def _is_steady(values: Array) -> bool:
    middle = np.median(values)
    clear = abs(middle) * np.sqrt(len(values)) > STRIPE_Z * 1.4826 * np.median(abs(values - middle))
    return bool(clear and (values * np.sign(middle) > 0).mean() >= 0.75)


def _in_all_bands(planes: Array, own: Array, levels: Array, limit: float) -> Stripes:
    """A stripe that all bands share looks like a road, unless it stands out in nearly every row."""
    gray = planes.mean(axis=0)
    found: Stripes = {}
    shared = row_medians(_ridges(gray).T)
    for column in np.flatnonzero(_peaks(_scores(shared[None]))[0] & (100 * abs(shared) / levels.mean(axis=0) > limit)):
        three = gray[:, column : column + 3] * np.sign(shared[column])
        left, here, right = three[~np.isnan(three).any(axis=1)].T
        if len(here) >= 16 and ((here > left) & (here > right)).mean() >= 0.8:
            sizes = 100 * own[:, column] / levels[:, column]
            striped = np.flatnonzero(abs(sizes) >= np.fmax.reduce(abs(sizes)) / 3)
            found |= {(int(band), int(column)): float(sizes[band]) for band in striped}
    return found


def stripes(survey: Survey, limits: Limits, bands: Array) -> Iterator[Finding]:
    planes = survey.rows.planes if len(bands) == survey.cube.depth else survey.rows.planes[bands]
    if min(planes.shape[1:]) < 16:
        raise NotApplicable("needs 16 rows and columns")
    means = _mean_rows(planes)
    # The level beside each column; a few counts are no fault where a band is nearly dark.
    floors = np.maximum(survey.stats.std[bands], np.median(abs(survey.stats.mean[bands]))) / 5
    own, levels = _ridges(means), np.maximum(abs(means[:, :-2] + means[:, 2:]) / 2, floors[:, None])
    found = _in_all_bands(planes, own, levels, limits.stripe) | _in_single_bands(
        planes, own, levels, floors, limits.stripe
    )
    if found:
        size, columns = max(found.values(), key=abs), sorted({column + 1 for _, column in found})
        numbers = survey.cube.file_bands[bands[sorted({band for band, _ in found})]].tolist()
        message = (
            f"{listed('column', columns)} of {listed('band', numbers, 1)}: {'up to ' * (len(found) > 1)}"
            f"{abs(size):.3g}% {'brighter' if size > 0 else 'darker'} than the columns beside (limit "
            f"{limits.stripe:g}%)"
        )
        yield Finding("stripe", "warn", message, numbers, columns=columns, value=abs(size), limit=limits.stripe)
