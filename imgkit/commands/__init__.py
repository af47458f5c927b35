"""Run a single-scan command, for the command line and for batches.

Options are the command line's, so bands given as text count from 1, as do planes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from imgkit._engine.threads import using_threads
from imgkit.commands.images import correlate, edges, palette, pool, preview, threshold
from imgkit.commands.job import Job, choose_bands
from imgkit.commands.tables import histogram, info, stats
from imgkit.cube import KEEP, Cube
from imgkit.errors import UsageError
from imgkit.histograms import checked_range
from imgkit.io import reading
from imgkit.io.atomic import check_outputs
from imgkit.saving import PICTURES, VALUES, extension_of, files_of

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
COMMANDS: dict[str, Callable[..., str | None]] = {
    each.__name__: each for each in (edges, preview, info, stats, histogram, correlate, threshold, pool, palette)
}
TEXT_COMMANDS = ("info", "stats", "histogram")


def open_scan(
    source: Any,
    bands: Any = None,
    window: Any = None,
    nodata: Any = KEEP,
    plane: int | None = None,
    keep_alpha: bool = False,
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
    command: str,
    source: Any,
    out: str | None,
    threads: int | None = None,
    overwrite: bool = False,
    on_open: Callable[[list[str]], None] | None = None,
    **options: Any,
) -> str | None:
    """Run one command on one scan. Text goes to `out`, or is returned if that is None. `on_open` hears the inputs."""
    check_options(command, options)
    outputs, opening = (
        outputs_of(command, out, options),
        {name: options.pop(name) for name in OPENING if name in options},
    )
    if command == "palette" and opening.get("bands") is None:
        opening["keep_alpha"] = True
    with using_threads(threads):
        job = Job(*open_scan(source, **opening), out, overwrite, opening.get("window"))
        inputs = [*job.whole.source.files, *filter(None, map(options.get, SIDE_INPUTS))]
        check_outputs(outputs, inputs, overwrite)
        if on_open:
            on_open(inputs)
        text = COMMANDS[command](job, **options)
    if text is not None and out is not None:
        job.write(out, text)
        return None
    return text
