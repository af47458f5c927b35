"""Checks of sample values: fill, dead bands, saturation and noise."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from imgkit._engine.block import Array
from imgkit.qa.findings import Finding, NotApplicable, listed
from imgkit.qa.limits import Limits
from imgkit.qa.survey import Survey

FEW_LEVELS = 12  # a band with fewer holds flags or classes, not light
HYPERSPECTRAL = 20  # bands
ESTIMATOR = "noise by Immerkær's estimator, less what neighboring bands share"
_USUAL_FILLS = (-9999, -10000, -32768, -32767, -99999, -999)


def undeclared_fill(survey: Survey, limits: Limits) -> Iterator[Finding]:
    """Pixels with one extreme value in all bands: a usual fill, or a solid area in a corner or far from the data."""
    varied = np.flatnonzero(survey.stats.max > survey.stats.min)
    if not len(varied):
        raise NotApplicable("no band varies")
    planes, grid = survey.overview.planes[varied], survey.overview
    low, high = np.fmin.reduce(planes, axis=None), np.fmax.reduce(planes, axis=None)
    for value in (low, high) if low < high else ():
        equal = planes == value
        filled = equal.sum(axis=0) >= 0.9 * len(varied)
        if not filled.any():
            continue
        others = planes[~equal]
        near, far = sorted(abs(float(each.reduce(others)) - float(value)) for each in (np.fmin, np.fmax))
        apart, solid = near > (far - near) / 4, filled[1:, 1:] & filled[:-1, :-1] & filled[1:, :-1] & filled[:-1, 1:]
        in_corner = solid.size and solid[[0, 0, -1, -1], [0, -1, 0, -1]].any() and solid.sum() > 0.6 * filled.sum()
        if (apart and (value in _USUAL_FILLS or abs(value) > 1e30 or solid.any())) or (value == low == 0 and in_corner):
            rows, columns = grid.rows[filled.any(axis=1)][[0, -1]], grid.columns[filled.any(axis=0)][[0, -1]]
            stored = survey.stats.min[varied].min() if value == low else survey.stats.max[varied].max()
            share, text = 100 * filled.mean(), repr(float(stored if abs(value) > 1e30 else value)).removesuffix(".0")
            survey.hide(value)
            yield Finding(
                "undeclared-fill", "warn",
                f"{share:.2g}% of the pixels, within rows {rows[0]}-{rows[1]} and columns "
                f"{columns[0]}-{columns[1]}, hold {text} "
                f"in every band, which is not declared as nodata (limit 0%); use --nodata {text}",
                survey.cube.file_bands[varied].tolist(), rows.tolist(), columns.tolist(), share, 0,
            )  # fmt: skip


def dead_bands(survey: Survey, limits: Limits) -> Iterator[Finding]:
    stats, numbers = survey.stats, survey.cube.file_bands
    if survey.cube.width * survey.cube.height < 4:
        raise NotApplicable("too few pixels")
    empty, flat, marked = stats.count == 0, stats.min == stats.max, ~survey.cube.good_bands
    for dead, severity, cause in (
        (flat & ~marked, "fail", "every sample is the same (standard deviation 0; limit: above 0)"),
        (empty & ~marked, "fail" if empty.all() else "warn", "no valid sample (limit: at least 1)"),
        (
            (empty | flat) & marked,
            "fail" if empty.all() else "warn",
            "empty or flat, and marked bad in the file",
        ),
    ):
        if dead.any():
            bands = numbers[dead].tolist()
            yield Finding("dead-band", severity, f"{listed('band', bands, 1)}: {cause}", bands, value=0, limit=0)


def lit_bands(survey: Survey) -> Array:
    """The good bands that show a scene."""
    planes = survey.overview.planes.reshape(survey.cube.depth, -1)
    ordered = np.sort(planes[:, :: max(1, planes.shape[1] // 2048) | 1], axis=1)
    levels = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + 1
    # Few levels in a narrow range are dim light; in a wide one, or mostly equal, they are flags.
    dim = (levels > 2) & (survey.stats.max - survey.stats.min < 2 * levels) & (survey.stats.min > 0)
    used = survey.cube.metadata.used
    return np.flatnonzero(((levels >= FEW_LEVELS) | dim) & (True if used is None else used))


def saturation(survey: Survey, limits: Limits, bands: Array) -> Iterator[Finding]:
    planes = survey.overview.planes[bands].reshape(len(bands), -1)
    ceilings = np.fmax.reduce(planes, axis=1) if limits.ceiling is None else np.full(len(bands), limits.ceiling)
    counts = (planes >= ceilings[:, None]).sum(axis=1)
    shares = 100 * counts / (~np.isnan(planes)).sum(axis=1)
    over = np.flatnonzero((shares > min(limits.saturation_warn, limits.saturation_fail)) & (counts >= 4))
    if limits.ceiling is None:  # a ceiling holds far more samples than the levels just below it
        over = np.array(
            [
                at
                for at in over
                if counts[at]
                > 3 * np.median(np.unique(planes[at][planes[at] < ceilings[at]], return_counts=True)[1][-5:])
            ],
            int,
        )
    for severity, limit, chosen in (
        ("fail", limits.saturation_fail, over[shares[over] > limits.saturation_fail]),
        ("warn", limits.saturation_warn, over[shares[over] <= limits.saturation_fail]),
    ):
        if len(chosen):
            worst, numbers = chosen[shares[chosen].argmax()], survey.cube.file_bands[bands[chosen]].tolist()
            message = (
                f"{listed('band', numbers, 1)}: {'up to ' * (len(chosen) > 1)}{shares[worst]:.3g}% of the samples "
                f"sit at the ceiling, {ceilings[worst]:g} (limit {limit:g}%)"
            )
            yield Finding("saturation", severity, message, numbers, value=shares[worst], limit=limit)


def neighbors(count: int) -> tuple[Array, Array]:
    """The two nearest other bands of each; with two bands, the other one twice."""
    bands = np.arange(count)
    return np.where(bands > 0, bands - 1, min(2, count - 1)), np.where(bands < count - 1, bands + 1, max(count - 3, 0))


def regression_on_neighbors(detail: Array) -> Array:
    """Weights (2, bands) that best predict each row of `detail` from its `neighbors`. NaN counts as 0."""
    if len(detail) < 2:
        return np.zeros((2, len(detail)), np.float32)
    detail = np.nan_to_num(detail / max(np.fmax.reduce(abs(detail), axis=None), np.float32(1e-30)))
    others = detail[np.stack(neighbors(len(detail)), axis=1)]
    gram = np.einsum("bin,bjn->bij", others, others).astype(float)
    gram += (1e-4 * np.einsum("bii->bi", gram)[:, None] + 1e-30) * np.eye(2)
    return np.linalg.solve(gram, np.einsum("bin,bn->bi", others, detail)[..., None])[..., 0].T.astype(np.float32)


def less_neighbors(values: Array, weights: Array) -> Array:
    before, after = neighbors(len(values))
    return (
        values
        - weights[0, :, None] * np.nan_to_num(values[before])
        - weights[1, :, None] * np.nan_to_num(values[after])
    )


def row_medians(values: Array) -> Array:
    """Along the last axis, without NaN; much faster than numpy.nanmedian."""
    counts = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    return np.take_along_axis(np.sort(values, axis=-1), counts // 2, axis=-1)[..., 0]


def signal_to_noise(survey: Survey, bands: Array) -> Array:
    """The scene's contrast over the noise, both as standard deviations. The Laplacian leaves noise and fine detail;
    the regression takes out the detail, which neighboring bands share."""
    patch = survey.patch.planes[bands, :256, :256]
    if min(patch.shape[1:]) < 8:
        raise NotApplicable("needs 8 rows and columns")
    across = (patch[:, :, :-2] - patch[:, :, 1:-1]) + (patch[:, :, 2:] - patch[:, :, 1:-1])
    detail = ((across[:, :-2] - across[:, 1:-1]) + (across[:, 2:] - across[:, 1:-1])).reshape(len(bands), -1)
    detail = detail[:, :: max(1, detail.shape[1] // 4096) | 1] / 6
    noise = 1.4826 * row_medians(abs(less_neighbors(detail, regression_on_neighbors(detail)))).astype(float)
    with np.errstate(divide="ignore"):
        return np.sqrt(np.maximum((survey.stats.std[bands] / noise) ** 2 - 1, 0))


def noisy_bands(survey: Survey, limits: Limits, bands: Array) -> Iterator[Finding]:
    snr = signal_to_noise(survey, bands)
    around = np.minimum(*(snr[each] for each in neighbors(len(bands))))
    if len(bands) > HYPERSPECTRAL:  # a spectrometer's response falls steeply at both ends of its range
        around[[0, -1]] = 0
    # A band far below both neighbors is faulty even where a dim band would pass.
    limit = np.fmax(limits.min_snr, np.minimum(around / max(limits.snr_drop, 1e-9), 4 * limits.min_snr))
    if (noisy := np.flatnonzero(snr < limit)).size:
        worst, numbers = noisy[snr[noisy].argmin()], survey.cube.file_bands[bands[noisy]].tolist()
        message = (
            f"{listed('band', numbers, 1)}: noise hides the scene; SNR {'down to ' * (len(noisy) > 1)}{snr[worst]:.2g} "
            f"(limit {limit[worst]:.2g}; {ESTIMATOR})"
        )
        yield Finding("noisy-band", "warn", message, numbers, value=snr[worst], limit=round(float(limit[worst]), 3))
