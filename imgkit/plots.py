"""Plots of brightness statistics, histograms and spectra. No display is needed."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from imgkit._engine.block import Array
from imgkit._table import printable
from imgkit.cube import Cube
from imgkit.histograms import Histogram, histogram
from imgkit.io.atomic import whole_files
from imgkit.io.reading import as_cube
from imgkit.stats import BrightnessStats, brightness_stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW_BANDS = 12  # up to here, bands get markers, and a histogram gets a line each
LEGEND_ENTRIES = 12


def band_axis(cube: Cube) -> tuple[Array, str]:
    return (cube.file_bands + 1, "Band") if cube.wavelengths is None else (cube.wavelengths, "Wavelength (nm)")


def unbroken_runs(cube: Cube, present: Array) -> Iterator[Array]:
    """The bands to join with lines, in order of position: no line doubles back or crosses a bad band."""
    positions = band_axis(cube)[0]
    order = np.argsort(positions, kind="stable")
    steps, shown = np.diff(positions[order]), (present & cube.good_bands)[order]
    breaks = shown[1:] != shown[:-1]
    if cube.depth > FEW_BANDS and cube.wavelengths is not None:  # bands that were cut out of the file
        breaks |= steps > 4 * np.percentile(steps, 90)
    return (run for run in np.split(order, np.flatnonzero(breaks) + 1) if (present & cube.good_bands)[run[0]])


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib.figure import Figure

        ax = Figure(figsize=(7, 4), dpi=150, layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label_bands(ax: Axes, cube: Cube) -> None:
    ax.set_xlabel(band_axis(cube)[1])
    if cube.wavelengths is None:
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]


def _title(ax: Axes, cube: Cube) -> None:
    if cube.name != "array":
        ax.set_title(
            printable(os.path.basename(cube.name)), loc="left", fontsize="medium", parse_math=False, usetex=False
        )


def _legend(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    if 0 < len(entries) <= LEGEND_ENTRIES:
        handles, labels = zip(*entries, strict=True)
        legend = ax.legend(
            handles, ["-"] * len(labels), frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):  # users' names are never markup
            text.set(text=printable(label), parse_math=False, usetex=False)


def _curve(ax: Axes, cube: Cube, values: Array, **style: Any) -> Any:
    runs = list(unbroken_runs(cube, np.isfinite(values)))
    x, y = (
        np.concatenate([[], *(np.append(each[run], np.nan) for run in runs)])[:-1]
        for each in (band_axis(cube)[0], values)
    )
    alone = [bool(len(run) == 1 or cube.depth <= FEW_BANDS) for run in runs for _ in range(len(run) + 1)][:-1]
    return ax.plot(x, y, marker="o", markersize=2.5 * style.get("linewidth", 1.5), markevery=alone, **style)[0]


def plot_brightness(scans: Any, ax: Axes | None = None, labels: Sequence[str] | None = None) -> Axes:
    """Mean, spread, minimum and maximum of each band, against wavelength or band number (from 1).

    Parameters
    ----------
    scans : BrightnessStats, Cube, path or array; or a list of them, or a dict of them by label
        Several scans share the plot, each with its mean and spread.
    ax : matplotlib Axes, optional
    labels : sequence of str, optional

    Returns
    -------
    matplotlib Axes
        Save it with ``ax.figure.savefig(path)``.
    """
    if isinstance(scans, Mapping):
        labels, scans = list(scans), list(scans.values())
    every = [
        each if isinstance(each, BrightnessStats) else brightness_stats(each)
        for each in (scans if isinstance(scans, list | tuple) else [scans])
    ]
    cubes = [stats.cube for stats in every]
    if any(cube.wavelengths is None for cube in cubes):  # one axis has to fit them all
        cubes = [Cube.of(cube.source, cube.metadata._replace(wavelengths=None), cube.name) for cube in cubes]
    ax, entries = _axes(ax), []
    for index, (stats, cube) in enumerate(zip(every, cubes, strict=True)):
        line, spread = _curve(ax, cube, stats.mean, linewidth=1.5), None
        for run in unbroken_runs(cube, stats.count > 0) if len(every) <= LEGEND_ENTRIES else ():
            low, high = (stats.mean + sign * stats.std for sign in (-1, 1))
            spread = ax.fill_between(
                band_axis(cube)[0][run], low[run], high[run], color=line.get_color(), alpha=0.2, linewidth=0
            )
        if len(every) > 1 or labels:
            entries.append((line, str(labels[index]) if labels else os.path.basename(cube.name)))
        else:
            high_line, low_line = (
                _curve(ax, cube, end, color="0.45", linewidth=0.7, linestyle=dash)
                for end, dash in ((stats.max, "-"), (stats.min, "--"))
            )
            entries += [
                (high_line, "maximum"),
                (line, "mean"),
                *[(spread, "± 1 std")] * (spread is not None),
                (low_line, "minimum"),
            ]
            _title(ax, cube)
    _label_bands(ax, cubes[0])
    ax.set_ylabel("Brightness (stored value)")
    ax.grid(alpha=0.25, linewidth=0.5)
    _legend(ax, entries)
    return ax


def shown_bins(found: Histogram, at_most: int) -> Histogram:
    """Without the far tails, where a few hot pixels would squeeze all else into one bin."""
    low, high = np.nan_to_num(found.percentile([0.01, 99.99], combined=True))
    spare = (high - low) / 4 if high > low else np.inf
    first, last = np.clip(
        np.searchsorted(found.edges, [low - spare, high + spare]), [0, 1], [len(found.edges) - 2, len(found.edges) - 1]
    )
    counts, edges = found.counts[:, first:last], found.edges[first : last + 1]
    # Cameras store 12 bits in the top of 16; bins must hold whole steps of them.
    step = int(np.gcd.reduce(np.diff(np.flatnonzero(counts.any(axis=0))))) if found.exact else 1
    part = Histogram(found.cube, counts, edges, found.exact)
    return part.coarsened(-(-counts.shape[1] // max(step, 1))).coarsened(at_most)


def plot_histogram(scan: Any, ax: Axes | None = None) -> Axes:
    """A line a band for up to 12 bands; for more, an image of the counts by band and value.

    Parameters
    ----------
    scan : Histogram, Cube, path or array
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    from matplotlib.colors import LogNorm

    found = shown_bins(scan if isinstance(scan, Histogram) else histogram(scan), 200)
    ax, cube, counts = _axes(ax), found.cube, found.counts
    _title(ax, cube)
    if cube.depth <= FEW_BANDS:
        names = cube.band_names or [""] * cube.depth
        lengths = [""] * cube.depth if cube.wavelengths is None else [f"{length:.0f} nm" for length in cube.wavelengths]
        labels = [
            ", ".join(filter(None, [f"Band {band + 1}", name[:24], length]))
            for band, name, length in zip(cube.file_bands, names, lengths, strict=True)
        ]
        lines = [
            ax.stairs(row, found.edges, linewidth=1.2, baseline=None, linestyle="-" if at < 10 else "--")
            for at, row in enumerate(counts)
        ]
        ax.set(xlabel="Stored value", ylabel="Samples per bin", yscale="log" if counts.any() else "linear")
        ax.grid(alpha=0.25, linewidth=0.5)
        _legend(ax, list(zip(lines, labels, strict=True)))
        return ax
    positions, norm, mesh = band_axis(cube)[0], LogNorm(1, max(counts.max(), 2)), None
    half = np.median(np.diff(np.sort(positions))) / 2
    for run in unbroken_runs(cube, counts.max(axis=1) > 0):
        at = positions[run]
        sides = np.concatenate([at[:1] - half, (at[1:] + at[:-1]) / 2, at[-1:] + half])
        mesh = ax.pcolormesh(
            sides, found.edges, np.ma.masked_equal(counts[run].T, 0), norm=norm, cmap="viridis", rasterized=True
        )
    if mesh is not None:
        ax.figure.colorbar(mesh, ax=ax, label="Samples per bin", pad=0.02)
    _label_bands(ax, cube)
    ax.set_ylabel("Stored value")
    return ax


def plot_spectra(classes: Any, cube: Any, ax: Axes | None = None) -> Axes:
    """The spectra that `quantize` found in a cube, in the colors of its class map.

    Parameters
    ----------
    classes : Quantized
    cube : Cube, path or array
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    ax, cube, colors = _axes(ax), as_cube(cube).spectral(), classes.indexed()[1] / 255
    spectra = classes.palette.reshape(len(colors), -1)[:, : cube.depth].astype(float)
    _legend(
        ax,
        [
            (_curve(ax, cube, row, color=colors[at]), f"Class {at}")
            for at, row in enumerate(spectra)
            if at != classes.missing
        ],
    )
    _title(ax, cube)
    _label_bands(ax, cube)
    ax.set_ylabel("Stored value")
    ax.grid(alpha=0.25, linewidth=0.5)
    return ax


def save_plot(path: str, ax: Axes, inputs: Sequence[str], overwrite: bool) -> None:
    with whole_files([path], inputs, overwrite) as (partial,), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        ax.figure.savefig(partial, format=os.path.splitext(path)[1][1:].lower())  # type: ignore[union-attr]
