"""Thresholds, by value, by percentile or by a rule on the histogram."""

from __future__ import annotations

import re
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Block, Window, per_band
from imgkit._engine.derived import Patch
from imgkit._engine.strips import each_block
from imgkit._engine.threads import using_threads
from imgkit._operator import map_of, rereadable, separate_bands
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.histograms import Histogram, count_bins, even_edges, histogram
from imgkit.io.reading import as_cube
from imgkit.percentiles import checked_percents, percentiles
from imgkit.stats import brightness_stats, is_small_integer

MISSING = 255  # in a mask of 0 and 1
Level = float | str


def _otsu(counts: Array, values: Array) -> float:
    """The split with the most variance between the classes. Importing scikit-image takes longer than most scans."""
    below, mass = np.cumsum(counts), np.cumsum(counts * (values - values[0]).astype(float))
    dark, bright = below[:-1], below[-1] - below[:-1]
    gap = (mass[-1] - mass[:-1]) / bright - mass[:-1] / dark
    # Rounded as in scikit-image, so that near ties fall the same way.
    return values[np.argmax(dark.astype(np.float32) * bright.astype(np.float32) * gap**2)]


def _yen(counts: Array, values: Array) -> float:
    from skimage.filters import threshold_yen

    return threshold_yen(hist=(counts, values))


# scikit-image has the next two rules only for whole images.
def _li(counts: Array, values: Array) -> float:
    """Iterate on the logarithmic mean of the two classes' means, to half a bin."""
    heights = (values - values[0]).astype(float)
    below, mass = np.cumsum(counts), np.cumsum(counts * heights)
    level, last = mass[-1] / below[-1], -np.inf
    while abs(level - last) > heights[1] / 2:
        split = np.searchsorted(heights, level, side="right") - 1
        if not mass[split]:
            break
        dark, bright = mass[split] / below[split], (mass[-1] - mass[split]) / (below[-1] - below[split])
        level, last = (bright - dark) / np.log(bright / dark), level
    return values[0] + level


def _triangle(counts: Array, values: Array) -> float:
    """The bin farthest below the line from the end of the longer tail to the peak."""
    peak = int(counts.argmax())
    tail = np.arange(peak) if 2 * peak >= len(counts) - 1 else np.arange(len(counts) - 1, peak, -1)
    return values[tail[np.argmax(counts[peak] * np.arange(len(tail)) - len(tail) * counts[tail])]]


RULES: dict[str, Callable[[Array, Array], float]] = {"otsu": _otsu, "li": _li, "yen": _yen, "triangle": _triangle}


def parse_levels(level: Any) -> list[Level]:
    """One or two levels, each a number, a rule's name, or a percentile as "90%"."""
    parts = level.split(",") if isinstance(level, str) else list(level) if np.iterable(level) else [level]
    levels: list[Level] = []
    for part in parts:
        text = str(part).strip().lower()
        if match := re.fullmatch(r"p(\d+\.?\d*)|(\d+\.?\d*) ?%", text):
            levels.append(f"{checked_percents(match[1] or match[2])}%")
        elif text in RULES:
            levels.append(text)
        elif isinstance(part, Real) or re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text):
            levels.append(float(part))
    if len(levels) != len(parts) or len(levels) not in (1, 2) or any(each != each for each in levels):
        raise UsageError(
            f"a level is a number, a percentile (90%) or one of {', '.join(RULES)}; give one or two, not {level!r}"
        )
    if len(levels) == 2 and isinstance(levels[0], float) and isinstance(levels[1], float) and levels[0] > levels[1]:
        raise UsageError(f"the lower of two levels comes first, not {level!r}")
    return levels


def _is_whole(block: Block, _: Window) -> bool:
    return not (block.floats(np.float64) % 1 > 0).any()


def _histogram_for(band: Cube, rule: str) -> Histogram:
    stats = brightness_stats(band)
    low, high = float(stats.min[0]), float(stats.max[0])
    if not low < high:
        return Histogram(band, stats.count[:, None], np.array([low, low + 1]), True)
    # Whole numbers get a bin each whatever their type, and so the same level.
    may_be_whole = high - low < 65536 and abs(low) < 2**50 and low % 1 == high % 1 == 0
    if may_be_whole and all(each_block(band.source, _is_whole)):
        return count_bins(band, np.arange(low - 0.5, high + 1))
    return count_bins(band, even_edges(65536 if rule == "li" else 256, None, (low, high)))


def _by_rule(found: Histogram, rule: str) -> list[float]:
    values = found.edges[:-1] if found.exact else (found.edges[:-1] + found.edges[1:]) / 2

    def level(counts: Array) -> float:
        filled = counts > 0
        span = slice(filled.argmax(), len(counts) - filled[::-1].argmax())
        if not filled.any() or span.stop - span.start == 1:
            return float(values[span.start]) if filled.any() else np.nan
        return float(RULES[rule](counts[span], values[span]))

    return [level(counts) for counts in found.counts]


def levels_of(cube: Cube, level: Level) -> Array:
    if not isinstance(level, str):
        return np.full(cube.depth, level)
    if level in RULES:
        found = (
            [histogram(cube)] if is_small_integer(cube) else (_histogram_for(b, level) for b in separate_bands(cube))
        )
        return np.concatenate([_by_rule(each, level) for each in found])
    return percentiles(cube, [float(level[:-1])])[0][:, 0]


def lazy_mask(cube: Cube, level: Any, missing: int = MISSING) -> Cube:
    """1 above a level or between two, 0 elsewhere, and `missing` for invalid samples."""
    parts = parse_levels(level)
    cube = rereadable(cube) if any(isinstance(part, str) for part in parts) else cube
    low, *high = (levels_of(cube, part) for part in parts)
    # Compare in the samples' own type, with levels rounded so that no answer changes.
    least = -_at_most(-low, cube.dtype) if high else _next_above(_at_most(low, cube.dtype))
    most = _at_most(high[0], cube.dtype) if high else None
    never = np.zeros(cube.depth, bool)
    if cube.dtype.kind != "f":
        limits = np.iinfo(cube.dtype)
        never = (least > limits.max) | (most is not None and most < limits.min)
        least = np.clip(least, limits.min, limits.max).astype(cube.dtype)
        most = None if most is None else np.clip(most, limits.min, limits.max).astype(cube.dtype)

    def kernel(patch: Patch) -> None:
        values, out = patch.block.array(), patch.out.view(bool)
        np.greater_equal(values, per_band(least, values), out=out)
        if most is not None:
            out &= values <= per_band(most, values)
        if never.any():
            out[:, :, never] = False
        if cube.source.may_have_gaps and (invalid := patch.block.invalid()).any():
            np.copyto(patch.out, missing, where=invalid)

    traits: dict[str, Any] = {"dtype": np.uint8, "transposable": True, "planar": cube.source.planar}
    return map_of(cube, kernel, cube.depth, 0, missing or None, **traits)


def _at_most(levels: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind != "f":
        return np.array([int(level) for level in np.floor(np.nan_to_num(levels))], object)
    with np.errstate(over="ignore"):
        rounded = levels.astype(dtype)
        return np.where(rounded > levels, np.nextafter(rounded, -np.inf), rounded)


def _next_above(levels: Array) -> Array:
    with np.errstate(over="ignore"):
        return levels + 1 if levels.dtype == object else np.nextafter(levels, np.inf)


def threshold(image: Any, level: Any = "otsu", threads: int | None = None) -> Array:
    """Where samples lie above a level, or between two (both included). Invalid samples give False.

    Parameters
    ----------
    image : Cube, path or array
        Each band gets its own level.
    level : float, str, or a pair of them
        A number, a percentile such as ``"90%"``, or ``"otsu"``, ``"li"``, ``"yen"`` or ``"triangle"``.
    threads : int, optional

    Returns
    -------
    bool array
        (rows, columns) for one band, else (rows, columns, bands).

    Examples
    --------
    >>> imgkit.threshold([[1, 2, 8, 9]], "otsu").tolist()
    [[False, False, True, True]]
    """
    with using_threads(threads):
        mask = lazy_mask(as_cube(image), level, missing=0).read().view(bool)
    return mask[:, :, 0] if mask.shape[2] == 1 else mask


def threshold_level(image: Any, level: Level = "otsu", threads: int | None = None) -> Any:
    """The number that `threshold` would compare with.

    Parameters
    ----------
    image : Cube, path or array
    level : float or str
    threads : int, optional

    Returns
    -------
    float, or an array with one level a band
    """
    with using_threads(threads):
        levels = levels_of(rereadable(as_cube(image)), parse_levels([level])[0])
    return float(levels[0]) if len(levels) == 1 else levels
