"""Merge the color sets of tiles into a few palettes without losing a color."""

from __future__ import annotations

import numpy as np

from imgkit._engine.block import Array

ATTEMPTS = 200
WORK = 1 << 28  # the search gives up after about this many steps


def pack(sets: Array, palettes: int, colors: int) -> Array | None:
    """Boolean palettes (palettes, all colors) such that one covers each of the boolean `sets`; None if none is found.

    The problem is NP-hard, so this is a greedy search that is repeated with seeded changes of order.
    """
    if sets.shape[1] <= colors:
        return np.ones((1, sets.shape[1]), bool)
    members, random = sets.astype(np.float32), np.random.default_rng(0)
    for attempt in range(int(np.clip(WORK // (members.size * palettes * colors), 2, ATTEMPTS))):
        noise = random.random((len(sets), palettes)) * (attempt > 0) * (0.3, 1, 2)[attempt % 3]
        if (found := _attempt(members, palettes, colors, noise)) is not None:
            return found
    return None


def _attempt(members: Array, palettes: int, colors: int, noise: Array) -> Array | None:
    held = np.zeros((palettes, members.shape[1]), np.float32)
    sizes = members.sum(axis=1, keepdims=True)
    growth = np.repeat(sizes, palettes, axis=1)  # the colors that a set would add to each palette
    while len(members):
        used = held.sum(axis=1)
        fits, shared = growth <= colors - used, sizes - growth
        if not fits.any(axis=1).all():
            return None
        # Sets with one place left go first; then the closest merge; a set unlike all palettes opens a new one.
        cost = np.where(
            used == 0,
            0.5 + shared.max(axis=1, keepdims=True) - sizes / (2 * colors),
            np.where(shared > 0, growth / (shared + growth), 3 + growth / colors),
        )
        forced = (fits & (used > 0)).sum(axis=1, keepdims=True) + (used == 0).any() == 1
        cost = np.where(fits, cost + noise - 100 * forced - sizes / (100 * colors), np.inf)
        chosen, palette = np.unravel_index(cost.argmin(), cost.shape)
        held[palette] = np.maximum(held[palette], members[chosen])
        growth[:, palette] = sizes[:, 0] - members @ held[palette]
        uncovered = growth[:, palette] > 0
        members, sizes, growth, noise = members[uncovered], sizes[uncovered], growth[uncovered], noise[uncovered]
    return held[held.any(axis=1)] > 0
