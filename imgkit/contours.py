"""Canny edges from all bands at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from imgkit._core import ridges
from imgkit._core.gradients import Kind
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.derived import Patch
from imgkit._engine.sources import ArraySource
from imgkit._engine.strips import each_block
from imgkit._engine.threads import in_parallel, using_threads
from imgkit._operator import bandwise, map_of, rereadable
from imgkit.cube import Cube
from imgkit.edges import gradient_map
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.smoothing import blurred
from imgkit.thresholds import MISSING, levels_of, parse_levels

SIGMA = 1.0
LOW_SHARE = 0.6
HOT_SPOT = 100  # the pixels whose strength one hot pixel raises
_LINKED = 3


def ridge_map(cube: Cube, sigma: float = SIGMA) -> Cube:
    """The strength of the structure tensor, negated wherever it is not the peak across an edge."""

    def kernel(patch: Patch) -> None:
        (rows, columns, _), tensor = patch.out.shape, patch.block.values
        thinned = patch.out if columns == tensor.shape[1] else np.empty((rows, tensor.shape[1], 1), np.float32)
        ridges.thin(tensor, patch.top + 1, thinned)
        if thinned is not patch.out:
            patch.out[...] = thinned[:, patch.left + 1 : patch.left + 1 + columns]

    # Never transposed: rounding decides between equal neighbors, and must do so alike in every layout.
    return map_of(gradient_map(blurred(cube, sigma, False), Kind.TENSOR, 3, False), kernel, halo=1)


def _default_level(strength: Cube) -> float:
    """Otsu's rule, with the top capped so that a few hot pixels do not become a class of their own."""
    top_share = np.clip(HOT_SPOT / (strength.width * strength.height), 0.0002, 0.03)
    cap = 2 * float(levels_of(strength, f"{100 - 100 * top_share}%")[0]) or np.inf
    return levels_of(bandwise(strength, lambda patch: np.minimum(patch.block.array(), cap, out=patch.out)), "otsu")[0]


def linked(ridge: Cube, low: Any = None, high: Any = None, missing: int = MISSING) -> Cube:
    """Hysteresis, which takes a byte a pixel: 1 on edges, 0 elsewhere, and `missing` where there is no data."""
    ridge = rereadable(ridge)
    strength = bandwise(ridge, lambda patch: np.abs(patch.block.array(), out=patch.out))
    weak, strong = (None if each is None else levels_of(strength, parse_levels([each])[0])[0] for each in (low, high))
    if strong is None:
        strong = _default_level(strength) if weak is None else weak / LOW_SHARE
    weak = strong * LOW_SHARE if weak is None else weak
    if weak > strong:
        raise UsageError(f"Canny's low level ({weak:g}) is above its high level ({strong:g})")
    frame = np.zeros((ridge.height + 2, ridge.width + 2), np.uint8)
    levels = frame[1:-1, 1:-1]

    def classify(block: Block, window: Window) -> None:
        values = block.array()[:, :, 0]
        levels[window.slices] = np.add(values > max(float(weak), 0), values > max(float(strong), 0), dtype=np.uint8)
        np.copyto(levels[window.slices], MISSING, where=np.isnan(values))

    def settle(rows: Array) -> None:
        rows[...] = (rows == _LINKED) | (rows == MISSING) * np.uint8(missing)

    list(each_block(ridge.source, classify))
    ridges.link(frame)
    in_parallel(settle, np.array_split(levels, max(1, levels.size >> 19)))
    source = ArraySource(levels[:, :, None])
    source.files = ridge.source.files
    return Cube.of(source, ridge.metadata.of_map(), ridge.name, missing or None)


def canny(cube: Any, sigma: float = SIGMA, low: Any = None, high: Any = None, threads: int | None = None) -> Array:
    """Thin, connected edges: smoothing, the Di Zenzo structure tensor, non-maximum suppression and hysteresis.

    Parameters
    ----------
    cube : Cube, path or array
    sigma : float
        The Gaussian's width in pixels.
    low, high : float or str, optional
        Levels of strength, in any form that `threshold` takes. An edge lies above `low` and reaches `high`.
        By default `high` comes from the strengths by Otsu's rule, and `low` is 0.6 times `high`.
    threads : int, optional

    Returns
    -------
    bool array (rows, columns)
    """
    with using_threads(threads):
        mask = linked(ridge_map(as_cube(cube).spectral(), sigma), low, high, missing=0)
    return np.asarray(mask)[:, :, 0].astype(bool)
