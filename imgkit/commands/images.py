"""The commands that write a picture or a cube."""

from __future__ import annotations

from typing import Any

import numpy as np

import imgkit
from imgkit import _table
from imgkit.commands.job import Job, choose_bands
from imgkit.errors import UsageError
from imgkit.io import reading
from imgkit.io.atomic import check_outputs
from imgkit.pictures import Style
from imgkit.previews import lazy_preview
from imgkit.saving import PICTURES, extension_of, files_of, save_indexed, save_picture


def edges(
    job: Job, method: str = "material", threshold: Any = None, sigma: float | None = None, range: Any = None
) -> None:
    assert job.out is not None
    if method == "composite":
        from imgkit.previews import lazy_composite

        return save_picture(job.out, lazy_composite(job.cube, sigma or 0), job.overwrite)
    if method == "canny":
        from imgkit.contours import SIGMA, linked, ridge_map
        from imgkit.thresholds import parse_levels

        low, high = [None, None, *([] if threshold is None else parse_levels(threshold))][-2:]
        return job.save(linked(ridge_map(job.cube.spectral(), SIGMA if sigma is None else sigma), low, high), "mask")
    from imgkit.edges import lazy_edge_map

    strength = lazy_edge_map(job.cube, method, sigma or 0)
    if threshold is None:
        return job.save(strength, "map", Style(range))
    from imgkit.thresholds import lazy_mask

    return job.save(lazy_mask(strength, threshold), "mask")


def preview(
    job: Job,
    rgb: Any = None,
    band: Any = None,
    cube: bool = False,
    pixel: tuple[int, int] | None = None,
    range: Any = None,
    percentiles: Any = None,
    gamma: float = 1.0,
    colormap: str | None = None,
    overlay: str | None = None,
    overlay_color: str = "yellow",
    max_size: int | None = None,
    zoom: int = 1,
) -> None:
    assert job.out is not None
    bands, layer = (
        choose_bands(job.cube, band if rgb is None else rgb),
        None if overlay is None else reading.open(overlay),
    )
    if bands is not None and len(job.cube.find_bands(bands)[0]) != (1 if rgb is None else 3):
        raise UsageError("--band takes one band, and --rgb three")
    if layer:
        check_outputs(files_of(job.out), layer.source.files, job.overwrite)
        layer = layer.select(window=job.window) if layer.shape[:2] == job.whole.shape[:2] else layer
    style, slices = Style(range, percentiles, gamma, colormap), pixel or cube
    save_picture(
        job.out,
        lazy_preview(job.cube, "bands", bands, style, layer, overlay_color, max_size, zoom, slices),
        job.overwrite,
    )


def correlate(
    job: Job,
    pixel: tuple[int, int] | None = None,
    spectrum: str | None = None,
    range: Any = None,
    colormap: str | None = None,
) -> None:
    from imgkit.correlation import lazy_correlation, resampled
    from imgkit.io import spectrum as spectrum_file

    whole = job.whole
    if pixel is not None:
        if not (0 <= pixel[0] < whole.width and 0 <= pixel[1] < whole.height):
            raise UsageError(
                f"{whole.name}: pixel {pixel[0]},{pixel[1]} is outside the {whole.width} × {whole.height} image"
            )
        values = np.ma.filled(whole.select(window=(*pixel, 1, 1)).read(masked=True)[0, 0].astype(float), np.nan)
    else:
        values, wavelengths = spectrum_file.read(str(spectrum))
        if wavelengths is not None:
            values = resampled(whole, values, wavelengths)
        elif len(values) not in (whole.depth, job.cube.depth):
            raise imgkit.ImgkitError(
                f"{spectrum}: has {len(values)} values for {job.cube.depth} bands; give one a band, or add wavelengths"
            )
    reference = values[job.cube.file_bands] if len(values) == whole.depth else values
    what = f"the spectrum of pixel {pixel[0]},{pixel[1]}" if pixel else f"the spectrum in {spectrum}"
    job.save(lazy_correlation(job.cube, reference, what), "bands", Style(range, colormap=colormap))


def threshold(job: Job, band: Any = None, level: Any = "otsu") -> None:
    from imgkit.thresholds import lazy_mask

    cube = job.cube if band is None else job.cube.select(choose_bands(job.cube, band))
    if cube.depth > 1 and extension_of(str(job.out)) in PICTURES:
        raise UsageError(
            f"{cube.name}: has {cube.depth} bands, and a picture shows one mask; choose one with --band, or write .tif"
        )
    job.save(lazy_mask(cube, level), "mask")


def pool(
    job: Job,
    size: Any,
    op: str = "mean",
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    drop_partial: bool = False,
) -> None:
    from imgkit.pooling import lazy_pool

    job.save(lazy_pool(job.cube, size, op, stride, padding, dilation, not drop_partial)[0], "bands")


def palette(
    job: Job,
    colors: int | None = None,
    dither: bool = False,
    tile: int | None = None,
    palettes: int | None = None,
    max_tiles: int | None = None,
    flips: bool = False,
    spectra: str | None = None,
    plot: str | None = None,
    tile_sheet: str | None = None,
    tile_map: str | None = None,
) -> None:
    from imgkit.palettes import is_eight_bit_picture

    assert job.out is not None
    if flips or any(option is not None for option in (tile, palettes, max_tiles, tile_sheet, tile_map)):
        settings: dict[str, Any] = {
            "tile": tile,
            "palettes": palettes,
            "colors": colors,
            "max_tiles": max_tiles,
            "flips": flips,
            "dither": dither,
        }
        tiled = imgkit.reduce_tiles(job.cube, **{name: value for name, value in settings.items() if value is not None})
        save_indexed(job.out, *tiled.indexed(), job.cube, job.overwrite)
        if tile_sheet:
            save_indexed(tile_sheet, *tiled.sheet().indexed(), None, job.overwrite)
        if tile_map:
            job.write(tile_map, _table.as_json(tiled.to_dict()))
        return
    result = imgkit.quantize(
        job.cube, (256 if is_eight_bit_picture(job.cube) else 8) if colors is None else colors, dither
    )
    imgkit.save(job.out, result, like=job.cube, overwrite=job.overwrite)
    bands = (
        job.cube.select([band for band in np.arange(job.cube.depth) if band != job.cube.metadata.alpha])
        if job.cube.metadata.alpha
        else job.cube
    )
    if spectra:
        columns = {
            name: values
            for name, values in _table.band_columns(bands.spectral(), 1).items()
            if name in ("band", "wavelength")
        }
        columns |= {
            f"class {at}": _table.plain(row[: len(columns["band"])])
            for at, row in enumerate(result.palette)
            if at != result.missing
        }
        job.write(spectra, _table.as_csv([list(columns), *zip(*columns.values(), strict=True)]))
    if plot:
        job.plot(plot, imgkit.plot_spectra(result, bands))
