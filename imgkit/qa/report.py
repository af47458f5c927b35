"""Check many scans, and write report.json, report.csv and index.html."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from imgkit import __version__, _table, commands
from imgkit._engine.threads import using_threads
from imgkit.errors import UsageError
from imgkit.io.atomic import check_outputs, write_text
from imgkit.io.reading import PathLike
from imgkit.many.record import make_folder, sweep
from imgkit.many.scans import QA_PICTURES, find_scans
from imgkit.many.workers import Order, Outcome, attempt, run_jobs
from imgkit.qa import charts, geometry, levels
from imgkit.qa import limits as limit_tables
from imgkit.qa.checks import Assessment, assess, unreadable
from imgkit.qa.figures import legend, write_figures
from imgkit.qa.findings import VERDICTS, listed
from imgkit.qa.outliers import mark_outliers

FORMAT_VERSION = 1
Entry = dict[str, Any]


def _entry(assessment: Assessment) -> Entry:
    return {
        "verdict": assessment.verdict,
        "findings": [each.to_dict() for each in assessment.findings],
        "skipped": assessment.skipped,
    }


class _Job(NamedTuple):
    files: tuple[str, ...]
    opening: dict[str, Any]
    limits: dict[str, Any]
    out: str

    def run(self, threads: int | None) -> Entry:
        cube = commands.open_scan(self.files, **self.opening)[0]
        limits, sensor = limit_tables.for_scan(self.limits, cube)
        prefix = f"{QA_PICTURES}/{hashlib.sha256(os.fsencode(os.path.abspath(self.files[0]))).hexdigest()[:16]}"
        with using_threads(threads), np.errstate(all="ignore"):
            assessment, survey = assess(cube, limits)
            write_figures(survey, assessment.findings, os.path.join(self.out, prefix))
            brightness, sharpness = (
                survey.stats.combined()["mean"],
                geometry.sharpness(survey, levels.lit_bands(survey)),
            )
        ends = [] if cube.wavelengths is None else [f"{end(cube.wavelengths):.0f}" for end in (min, max)]
        span = f", {'-'.join(dict.fromkeys(ends))} nm" if ends else ""
        return _entry(assessment) | {
            **{"width": cube.width, "height": cube.height, "depth": cube.depth},
            "sensor": f"{sensor + ': ' if sensor else ''}{cube.depth} band{'s' * (cube.depth > 1)}, {cube.dtype}{span}",
            **dict(zip(("brightness", "sharpness"), _table.plain([brightness, sharpness or np.nan]), strict=True)),
            "axis": charts.band_axis(cube)[1],
            "curve": charts.curve_of(survey.cube, survey.stats.mean),
            "pictures": prefix,
            "limits": limits._asdict(),
        }


def _csv(scans: Sequence[Entry]) -> str:
    """A row a finding; a scan with none has one row."""
    keys = ("check", "severity", "bands", "rows", "columns", "value", "limit", "message")
    rows = [
        [
            scan["path"],
            scan["verdict"],
            *(" ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in map(finding.get, keys)),
        ]
        for scan in scans
        for finding in scan["findings"] or [{}]
    ]
    return _table.as_csv([["path", "verdict", *keys], *rows])


def _page(scans: Sequence[Entry], sensors: dict[str, list[Entry]]) -> str:
    from jinja2 import Environment, PackageLoader

    comparisons = {}
    for sensor, members in sorted(sensors.items(), key=lambda item: -len(item[1])):
        points = np.array([point for scan in members for run in scan["curve"] for point in run]).reshape(-1, 2)
        ends = np.array([points.min(axis=0), points.max(axis=0)]) if len(points) else points
        chart = charts.Chart(ends[:, 0], ends[:, 1], (members[0]["axis"], "Mean brightness"))
        comparisons[sensor] = chart, members[::-1]  # the worst are drawn last, on top
    environment = Environment(
        loader=PackageLoader("imgkit.qa", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = _table.printable
    return environment.get_template("page.html").render(
        scans=scans,
        comparisons=comparisons,
        counts=Counter(scan["verdict"] for scan in scans),
        checks=sorted({finding["check"] for scan in scans for finding in scan["findings"]}),
        legend=legend,
        version=__version__,
    )


def write_report(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    limits: Any = None,
    group: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
    **opening: Any,
) -> list[Entry]:
    """Check scans, compare them, and write ``report.json``, ``report.csv`` and ``index.html`` to `out`.

    Parameters
    ----------
    inputs, out, group, workers, threads, scheduler, progress
        As for `imgkit.batch`.
    limits : path or dict, optional
        As for `imgkit.check`.
    overwrite : bool
    **opening
        ``bands``, ``window``, ``nodata``, ``plane`` or ``keep_alpha``, as on the command line.

    Returns
    -------
    list of dict
        The ``scans`` of ``report.json``, the worst first.
    """
    if unknown := set(opening) - set(commands.OPENING):
        raise UsageError(f"there is no option {min(unknown)!r}")
    out, table = os.fspath(out), limit_tables.load(limits)
    paths, pictures = (
        [os.path.join(out, name) for name in ("report.json", "report.csv", "index.html")],
        os.path.join(out, QA_PICTURES),
    )
    found = find_scans(inputs, out, group)
    make_folder(out)
    check_outputs(paths, (), overwrite)
    make_folder(pictures)
    place = os.path.abspath if scheduler else os.path.normpath
    jobs = [_Job(tuple(map(place, scan.files)), opening, table, place(out)) for scan in found]
    outcomes: dict[int, Outcome] = {}
    if len(jobs) == 1 and not scheduler:  # no other scan needs shielding from a crash
        outcomes[0] = attempt(Order(jobs[0], threads))
    else:
        with closing(run_jobs(jobs, workers, threads, scheduler)) as finished:
            for index, outcome in finished:
                outcomes[index] = outcome
                if progress:
                    progress(len(outcomes) / len(jobs))
    sweep([pictures])
    scans = [
        {"path": scan.path, **(outcome.value or _entry(unreadable(str(outcome.error)))), "warnings": outcome.warnings}
        for scan, (_, outcome) in zip(found, sorted(outcomes.items()), strict=True)
    ]
    for members in _by_sensor(scans).values():
        mark_outliers(members)
    scans.sort(key=lambda scan: (-VERDICTS.index(scan["verdict"]), "sensor" in scan, -len(scan["findings"])))
    scans = [scan | {"rank": rank} for rank, scan in enumerate(scans)]
    report = _table.as_json({"format_version": FORMAT_VERSION, "imgkit": __version__, "scans": scans})
    for path, text in zip(paths, (report, _csv(scans), _page(scans, _by_sensor(scans))), strict=True):
        write_text(path, text, overwrite=overwrite)
    return scans


def _by_sensor(scans: Sequence[Entry]) -> dict[str, list[Entry]]:
    sensors: dict[str, list[Entry]] = {}
    for scan in scans:
        if "sensor" in scan:
            sensors.setdefault(scan["sensor"], []).append(scan)
    return sensors


def _brief(finding: Entry) -> str:
    if finding["check"] == "unreadable":
        return f"unreadable ({finding['message']})"
    return finding["check"] + (f" ({listed('band', finding['bands'])})" if finding["bands"] else "")


def summary(scans: Sequence[Entry], out: str) -> str:
    """A line for each scan that did not pass, and the totals."""
    lines = [
        _table.printable(
            f"{scan['verdict']}  {scan['path']}: {', '.join(dict.fromkeys(map(_brief, scan['findings'])))}"
        )
        for scan in scans
        if scan["findings"]
    ]
    stems = Counter(scan["path"].rpartition("_")[0] for scan in scans if scan.get("depth") == 1)
    if any(stem and count > 2 for stem, count in stems.items()):
        lines.append("Some one-band files differ only in a suffix; to check them as one scan, pass --group '_*.tif'")
    totals = ", ".join(f"{sum(scan['verdict'] == verdict for scan in scans)} {verdict}" for verdict in VERDICTS)
    return "\n".join([*lines, f"{totals}; see {os.path.join(out, 'index.html')}", ""])
