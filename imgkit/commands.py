"""What each single-scan command does, for the command line and for batches.

Options are the command line's, so bands given as text count from 1, as do planes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import imgkit
from imgkit import _table
from imgkit._engine.threads import using_threads
from imgkit.cube import KEEP, Cube
from imgkit.errors import UsageError
from imgkit.histograms import checked_range
from imgkit.io import reading
from imgkit.io.atomic import check_outputs, write_text
from imgkit.pictures import Style
from imgkit.previews import lazy_preview
from imgkit.saving import PICTURES, VALUES, extension_of, files_of, save_indexed, save_picture, save_values

_PLOTS = (".png", ".svg", ".pdf")
# Options that name further outputs, with the formats that each can have.
SIDE_OUTPUTS = {"plot": _PLOTS, "spectra": (".csv",), "tile_sheet": PICTURES + VALUES, "tile_map": (".json",)}
SIDE_INPUTS = ("spectrum", "overlay")
OPENING = ("bands", "window", "nodata", "plane", "keep_alpha")
_TILING = ("tile", "palettes", "max_tiles", "flips", "tile_sheet", "tile_map")
_EXCLUSIVE = [
    *[("rgb", "band"), ("range", "percentiles"), ("json", "csv"), ("pixel", "spectrum"), ("range", "threshold")],
    *[(tiles, classes) for tiles in _TILING for classes in ("spectra", "plot")],
]


class Job(NamedTuple):
    cube: Cube  # the chosen bands and window
    whole: Cube
    out: str | None  # None: return the text
    overwrite: bool

    def save(self, result: Cube, kind: str, style: Style = Style()) -> None:  # noqa: B008
        assert self.out is not None
        if extension_of(self.out) in PICTURES:
            save_picture(self.out, lazy_preview(result, kind, style=style), self.overwrite)
        else:
            save_values(self.out, result, self.overwrite, flat=result.depth == 1)

    def write(self, path: str, text: str) -> None:
        write_text(path, text, self.whole.source.files, self.overwrite)

    def plot(self, path: str, ax: Any) -> None:
        from imgkit.plots import save_plot

        save_plot(path, ax, self.whole.source.files, self.overwrite)


def choose_bands(cube: Cube, text: Any) -> Any:
    """Text such as "1-10,20,450-900nm" as `Cube.select` takes it. Numbers are those of the file."""
    if not isinstance(text, str):
        return text
    chosen: list[int | str] = []
    numbers = (cube.file_bands + 1).tolist()
    for word in map(str.strip, text.split(",")):
        if not (match := re.fullmatch(r"([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?", word)):
            chosen.append(word)
            continue
        first, last = int(match[1]), int(match[2] or match[1])
        for number in range(first, last + 1) if first <= last else range(first, last - 1, -1):
            if number not in numbers:
                raise UsageError(f"{cube.name}: there is no band {number}; choose among bands {min(numbers)} to {max(numbers)}")
            chosen.append(numbers.index(number))
    return chosen


def edges(job: Job, method: str = "material", threshold: Any = None, sigma: float | None = None, range: Any = None) -> None:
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
    job: Job, rgb: Any = None, band: Any = None, cube: bool = False, pixel: tuple[int, int] | None = None, range: Any = None,
    percentiles: Any = None, gamma: float = 1.0, colormap: str | None = None, overlay: str | None = None,
    overlay_color: str = "yellow", max_size: int | None = None, zoom: int = 1,
) -> None:
    assert job.out is not None
    bands, layer = choose_bands(job.cube, band if rgb is None else rgb), None if overlay is None else reading.open(overlay)
    if bands is not None and len(job.cube.find_bands(bands)[0]) != (1 if rgb is None else 3):
        raise UsageError("--band takes one band, and --rgb three")
    if layer:
        check_outputs(files_of(job.out), layer.source.files, job.overwrite)
    style, slices = Style(range, percentiles, gamma, colormap), pixel or cube
    save_picture(job.out, lazy_preview(job.cube, "bands", bands, style, layer, overlay_color, max_size, zoom, slices), job.overwrite)


def _tabulated(job: Job, columns: _table.Columns, json: bool, csv: bool, **more: Any) -> str:
    if json:
        return _table.as_json({"path": job.cube.name, "width": job.cube.width, "height": job.cube.height, **more, "bands": _table.records(columns)})
    return _table.as_csv([list(columns), *zip(*columns.values(), strict=True)]) if csv else _table.as_text(columns) + "\n"


def info(job: Job, json: bool = False) -> str:
    from imgkit.io.crs import epsg

    cube, metadata, georef = job.cube, job.cube.metadata, job.cube.metadata.georef
    code = georef and epsg(georef)
    facts = {
        **{"path": cube.name, "format": metadata.format, "width": cube.width, "height": cube.height, "bands": cube.depth},
        "dtype": cube.dtype.name,
        "layout": "band by band" if cube.source.planar else "pixel by pixel",
        "nodata": cube.nodata if cube.nodata is None or np.isfinite(float(cube.nodata)) else str(cube.nodata),
        "mask": cube.source.masked,
        "wavelengths": None if cube.wavelengths is None else cube.wavelengths.tolist(),
        "band_names": cube.band_names,
        "bad_bands": (cube.file_bands[~cube.good_bands] + 1).tolist(),
        "default_bands": metadata.default_bands and (cube.file_bands[list(metadata.default_bands)] + 1).tolist(),
        "scales": None if metadata.scales is None else metadata.scales.tolist(),
        "offsets": None if metadata.offsets is None else metadata.offsets.tolist(),
        "sensor": metadata.sensor,
        "transform": georef and georef.transform,
        "crs": f"EPSG:{code}" if code else georef and (georef.wkt or ", ".join(georef.projection) or (georef.geokeys and "custom") or None),
    }
    if json:
        return _table.as_json(facts)

    def brief(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(brief, value if len(value) <= 12 else [*value[:4], "…", *value[-4:]]))
        return f"{value:.10g}" if isinstance(value, float) else "yes" if value is True else _table.printable(str(value))[:200]

    shown = {name: value for name, value in facts.items() if name == "nodata" or value not in (None, False, [])}
    return "".join(f"{name.replace('_', ' '):14}{'none' if value is None else brief(value)}{' nm' * (name == 'wavelengths')}\n" for name, value in shown.items())


def stats(job: Job, json: bool = False, csv: bool = False, plot: str | None = None) -> str:
    found = imgkit.brightness_stats(job.cube)
    text = _tabulated(job, found.to_dict(1), json, csv)
    if plot:
        job.plot(plot, found.plot())
    return text


def histogram(job: Job, json: bool = False, csv: bool = False, plot: str | None = None, bins: int | None = None, range: Any = None) -> str:
    from imgkit.stats import is_small_integer

    found = imgkit.histogram(job.cube) if is_small_integer(job.cube) else imgkit.histogram(job.cube, bins, range)
    columns, binned = found.to_dict(1), found
    if found.exact:
        binned = found.coarsened(bins or 256) if range is None else found.rebin(bins or 256, range)
    if csv:
        head = ["low", "high", *(f"band {number}" for number in columns["band"]), "total"]
        text = _table.as_csv([head, *zip(binned.edges.tolist(), binned.edges[1:].tolist(), *binned.counts.tolist(), binned.total.tolist(), strict=False)])
    else:
        counts = {"counts": binned.counts.tolist()} if json else {}
        text = _tabulated(job, columns | counts, json, csv, edges=binned.edges.tolist(), total=binned.total.tolist())
    if plot:
        job.plot(plot, (found if bins is None and range is None else binned).plot())
    return text


def correlate(job: Job, pixel: tuple[int, int] | None = None, spectrum: str | None = None, range: Any = None, colormap: str | None = None) -> None:
    from imgkit.correlation import lazy_correlation, resampled
    from imgkit.io import spectrum as spectrum_file

    whole = job.whole
    if pixel is not None:
        if not (0 <= pixel[0] < whole.width and 0 <= pixel[1] < whole.height):
            raise UsageError(f"{whole.name}: pixel {pixel[0]},{pixel[1]} is outside the {whole.width} × {whole.height} image")
        values = np.ma.filled(whole.select(window=(*pixel, 1, 1)).read(masked=True)[0, 0].astype(float), np.nan)
    else:
        values, wavelengths = spectrum_file.read(str(spectrum))
        if wavelengths is not None:
            values = resampled(whole, values, wavelengths)
        elif len(values) not in (whole.depth, job.cube.depth):
            raise imgkit.ImgkitError(f"{spectrum}: has {len(values)} values for {job.cube.depth} bands; give one a band, or add wavelengths")
    reference = values[job.cube.file_bands] if len(values) == whole.depth else values
    what = f"the spectrum of pixel {pixel[0]},{pixel[1]}" if pixel else f"the spectrum in {spectrum}"
    job.save(lazy_correlation(job.cube, reference, what), "bands", Style(range, colormap=colormap))


def threshold(job: Job, band: Any = None, level: Any = "otsu") -> None:
    from imgkit.thresholds import lazy_mask

    cube = job.cube if band is None else job.cube.select(choose_bands(job.cube, band))
    if cube.depth > 1 and extension_of(str(job.out)) in PICTURES:
        raise UsageError(f"{cube.name}: has {cube.depth} bands, and a picture shows one mask; choose one with --band")
    job.save(lazy_mask(cube, level), "mask")


def pool(job: Job, size: Any, op: str = "mean", stride: Any = None, padding: Any = 0, dilation: Any = 1, drop_partial: bool = False) -> None:
    from imgkit.pooling import lazy_pool

    job.save(lazy_pool(job.cube, size, op, stride, padding, dilation, not drop_partial)[0], "bands")


def palette(
    job: Job, colors: int | None = None, dither: bool = False, tile: int | None = None, palettes: int | None = None,
    max_tiles: int | None = None, flips: bool = False, spectra: str | None = None, plot: str | None = None,
    tile_sheet: str | None = None, tile_map: str | None = None,
) -> None:
    from imgkit.palettes import is_eight_bit_picture

    assert job.out is not None
    if flips or any(option is not None for option in (tile, palettes, max_tiles, tile_sheet, tile_map)):
        settings = {"tile": tile, "palettes": palettes, "colors": colors, "max_tiles": max_tiles, "flips": flips, "dither": dither}
        tiled = imgkit.reduce_tiles(job.cube, **{name: value for name, value in settings.items() if value is not None})
        save_indexed(job.out, *tiled.indexed(), job.cube, job.overwrite)
        if tile_sheet:
            save_indexed(tile_sheet, *tiled.sheet().indexed(), None, job.overwrite)
        if tile_map:
            job.write(tile_map, _table.as_json(tiled.to_dict()))
        return
    result = imgkit.quantize(job.cube, (256 if is_eight_bit_picture(job.cube) else 8) if colors is None else colors, dither)
    imgkit.save(job.out, result, like=job.cube, overwrite=job.overwrite)
    bands = job.cube.select([band for band in np.arange(job.cube.depth) if band != job.cube.metadata.alpha]) if job.cube.metadata.alpha else job.cube
    if spectra:
        columns = {name: values for name, values in _table.band_columns(bands.spectral(), 1).items() if name in ("band", "wavelength")}
        columns |= {f"class {at}": _table.plain(row[: len(columns["band"])]) for at, row in enumerate(result.palette) if at != result.missing}
        job.write(spectra, _table.as_csv([list(columns), *zip(*columns.values(), strict=True)]))
    if plot:
        job.plot(plot, imgkit.plot_spectra(result, bands))


COMMANDS: dict[str, Callable[..., str | None]] = {
    each.__name__: each for each in (edges, preview, info, stats, histogram, correlate, threshold, pool, palette)
}
TEXT_COMMANDS = ("info", "stats", "histogram")


def open_scan(
    source: Any, bands: Any = None, window: Any = None, nodata: Any = KEEP, plane: int | None = None, keep_alpha: bool = False
) -> tuple[Cube, Cube]:
    """The chosen part of a scan, and all of it."""
    whole = reading.open(source, nodata, None if plane is None else plane - 1, keep_alpha)
    return whole if bands is None and window is None else whole.select(choose_bands(whole, bands), window), whole


def check_options(command: str, options: Mapping[str, Any]) -> None:
    """Refuse what cannot work with any scan."""
    given = {name for name, value in options.items() if value is not None and value is not False}
    for pair in _EXCLUSIVE:
        if given.issuperset(pair):
            raise UsageError("give only one of --{} and --{}".format(*pair).replace("_", "-"))
    if unfit := given & {"canny": {"range"}, "composite": {"range", "threshold"}}.get(options.get("method", ""), set()):
        raise UsageError(f"--method {options['method']} takes no --{min(unfit)}")
    if command == "correlate" and not given & {"pixel", "spectrum"}:
        raise UsageError("give either --pixel X,Y or --spectrum FILE.csv")
    for name in given & {"range", "percentiles"}:
        checked_range(options[name])
    for name in given & {"threshold", "level"}:
        from imgkit.thresholds import parse_levels

        parse_levels(options[name])


def outputs_of(command: str, out: str | None, options: Mapping[str, Any]) -> list[str]:
    """Every file that a run writes; refuses unknown formats."""
    paths = {out: None if command in TEXT_COMMANDS else PICTURES + VALUES} if out else {}
    listed = [*paths.items(), *((options[name], known) for name, known in SIDE_OUTPUTS.items() if options.get(name))]
    return [file for path, known in listed if not known or extension_of(path, known) for file in files_of(path)]


def run(
    command: str, source: Any, out: str | None, threads: int | None = None, overwrite: bool = False,
    on_open: Callable[[list[str]], None] | None = None, **options: Any,
) -> str | None:
    """Run one command on one scan. Text goes to `out`, or is returned if that is None. `on_open` hears the inputs."""
    check_options(command, options)
    outputs, opening = outputs_of(command, out, options), {name: options.pop(name) for name in OPENING if name in options}
    if command == "palette" and opening.get("bands") is None:
        opening["keep_alpha"] = True
    with using_threads(threads):
        job = Job(*open_scan(source, **opening), out, overwrite)
        inputs = [*job.whole.source.files, *filter(None, map(options.get, SIDE_INPUTS))]
        check_outputs(outputs, inputs, overwrite)
        if on_open:
            on_open(inputs)
        text = COMMANDS[command](job, **options)
    if text is not None and out is not None:
        job.write(out, text)
        return None
    return text
