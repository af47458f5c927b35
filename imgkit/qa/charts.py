"""The report's charts, as plain SVG: matplotlib would take longer than checking a small scan."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

import numpy as np

from imgkit._engine.block import Array
from imgkit.cube import Cube
from imgkit.plots import band_axis, unbroken_runs
from imgkit.stats import BrightnessStats

LEFT, TOP, RIGHT, BOTTOM = 62, 10, 14, 38
_POINTS = 160
Curve = list[list[list[float]]]  # runs of (x, y)


class Chart:
    def __init__(
        self, x: Iterable[float], y: Iterable[float], labels: tuple[str, str], size: tuple[int, int] = (400, 260)
    ) -> None:
        self.size, self.labels, self.spans = size, labels, [self._span(each) for each in (x, y)]

    @staticmethod
    def _span(values: Iterable[float]) -> tuple[float, float]:
        finite = [float(value) for value in values if np.isfinite(value)] or [0.0]
        spare = (max(finite) - min(finite)) * 0.03 or max(abs(finite[0]) * 0.1, 0.5)
        return min(finite) - spare, max(finite) + spare

    def place(self, axis: int, values: Array) -> Array:
        start, stop = (LEFT, self.size[0] - RIGHT) if axis == 0 else (self.size[1] - BOTTOM, TOP)
        return np.interp(values, self.spans[axis], (start, stop))

    def path(self, runs: Iterable[Array | list[list[float]]]) -> str:
        placed = ([self.place(axis, np.asarray(run)[:, axis]).tolist() for axis in (0, 1)] for run in runs)
        return "".join(
            "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(*run, strict=True)) + "m-5,0h10" * (len(run[0]) == 1)
            for run in placed
        )

    def _ticks(self, axis: int) -> Iterable[tuple[float, float]]:
        low, high = self.spans[axis]
        unit = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(unit * each for each in (1, 2, 5, 10) if (high - low) / (unit * each) <= 6)
        step = max(step, 1) if self.labels[axis] == "Band" else step
        values = np.arange(np.ceil(low / step), np.floor(high / step) + 1)[:8] * step + 0
        return zip(values, self.place(axis, values), strict=True)

    def axes(self) -> str:
        (width, height), base = self.size, self.size[1] - BOTTOM
        parts = [
            f'<path d="M{at:.1f},{TOP}V{base}" stroke="#e4e4e4"/><text x="{at:.1f}" y="{base + 14}">{value:g}</text>'
            for value, at in self._ticks(0)
        ]
        parts += [
            f'<path d="M{LEFT},{at:.1f}H{width - RIGHT}" stroke="#e4e4e4"/><text x="{LEFT - 4}" y="{at + 4:.1f}" '
            f'text-anchor="end">{value:g}</text>'
            for value, at in self._ticks(1)
        ]
        parts.append(f'<text x="{(LEFT + width) // 2}" y="{height - 6}">{escape(self.labels[0])}</text>')
        parts.append(f'<text transform="translate(12,{base // 2}) rotate(-90)">{escape(self.labels[1])}</text>')
        return f'<g font-family="sans-serif" font-size="11" fill="#444" text-anchor="middle">{"".join(parts)}</g>'

    def svg(self, body: str) -> str:
        head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.size[0]} {self.size[1]}">'
        return f'{head}{self.axes()}<g fill="none" stroke-linecap="round" stroke-linejoin="round">{body}</g></svg>'


def curve_of(cube: Cube, values: Array) -> Curve:
    step, positions = max(1, cube.depth // _POINTS), band_axis(cube)[0]
    return [
        [[float(positions[band]), float(f"{values[band]:.5g}")] for band in run[::step]]
        for run in unbroken_runs(cube, np.isfinite(values))
    ]


def brightness_chart(cube: Cube, stats: BrightnessStats) -> str:
    positions, label = band_axis(cube)
    chart = Chart(positions, [*stats.min, *stats.max], (label, "Mean ± std, min and max"))
    low, high = (curve_of(cube, stats.mean + sign * stats.std) for sign in (-1, 1))
    ends = chart.path([*curve_of(cube, stats.min), *curve_of(cube, stats.max)])
    return chart.svg(
        f'<path d="{chart.path(below + above[::-1] for below, above in zip(low, high, strict=True))}" '
        'fill="#1f77b4" opacity=".2"/>'
        f'<path d="{ends}" stroke="#888"/><path d="{chart.path(curve_of(cube, stats.mean))}" stroke="#1f77b4" '
        'stroke-width="2.5"/>'
    )


def histogram_chart(counts: Array, edges: Array) -> str:
    shares = 100 * counts / max(counts.sum(), 1)
    chart = Chart(edges[[0, -1]], [0, shares.max()], ("Stored value, all bands", "Percent of samples"))
    outline = np.column_stack([np.repeat(edges, 2), np.pad(np.repeat(shares, 2), 1)])
    return chart.svg(f'<path d="{chart.path([outline])}" fill="#1f77b4"/>')
