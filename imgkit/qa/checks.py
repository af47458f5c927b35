"""All checks of one scan."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from imgkit._engine.threads import using_threads
from imgkit.cube import Cube
from imgkit.errors import ImgkitError, UsageError
from imgkit.io.reading import as_cube
from imgkit.qa import geometry, levels, striping
from imgkit.qa import limits as limit_tables
from imgkit.qa.findings import Finding, NotApplicable, verdict_of
from imgkit.qa.limits import CHECKS, Limits
from imgkit.qa.survey import Survey

_OF_LIT_BANDS = {
    "saturation": levels.saturation,
    "noisy-band": levels.noisy_bands,
    "stripe": striping.stripes,
    "dropped-line": geometry.dropped_lines,
    "misregistration": geometry.misregistration,
}


class Assessment(NamedTuple):
    verdict: str  # pass, warn or fail
    findings: list[Finding]
    skipped: dict[str, str]  # the reason, by check

    def __repr__(self) -> str:
        return "\n  ".join([self.verdict, *(f"{each.severity} {each.check}: {each.message}" for each in self.findings)])


def unreadable(message: str) -> Assessment:
    return Assessment(
        "fail", [Finding("unreadable", "fail", message)], dict.fromkeys(CHECKS[1:], "the scan is unreadable")
    )


def assess(cube: Cube, limits: Limits) -> tuple[Assessment, Survey]:
    survey = Survey(cube)
    findings: list[Finding] = []
    skipped = {"batch-outlier": "needs other scans"}

    def run(name: str, check: Callable[[], Iterable[Finding]]) -> None:
        try:
            if name in limits.skip:
                raise NotApplicable("turned off in the limits")
            with np.errstate(all="ignore"):
                findings.extend(check())
        except NotApplicable as reason:
            skipped[name] = str(reason)

    # Fill goes first, so that the other checks do not take it for signal.
    run("dead-band", partial(levels.dead_bands, survey, limits))
    run("undeclared-fill", partial(levels.undeclared_fill, survey, limits))
    bands = levels.lit_bands(survey)
    for name, check in _OF_LIT_BANDS.items():
        if len(bands):
            run(name, partial(check, survey, limits, bands))
        else:
            skipped[name] = "no band shows a scene"
    findings.sort(key=lambda finding: finding.severity != "fail")
    return Assessment(verdict_of([finding.severity for finding in findings]), findings, skipped), survey


def check(cube: Any, limits: Any = None, threads: int | None = None) -> Assessment:
    """Look for saturation, dead and noisy bands, stripes, dropped lines, undeclared fill and misregistration.

    Parameters
    ----------
    cube : Cube, path or array
        A file that cannot be read gets the verdict ``fail``; nothing is raised.
    limits : path or dict, optional
        A TOML file of limits, or a dict of the same form.
    threads : int, optional

    Returns
    -------
    Assessment
        ``verdict`` is "pass", "warn" or "fail". Each of ``findings`` has ``check``, ``severity``, ``message``,
        ``bands``, ``rows``, ``columns``, ``value`` and ``limit``. ``skipped`` gives the checks that did not apply.
    """
    table = limit_tables.load(limits)
    with using_threads(threads):
        try:
            cube = as_cube(cube)
            return assess(cube, limit_tables.for_scan(table, cube)[0])[0]
        except UsageError:
            raise
        except ImgkitError as error:
            return unreadable(str(error))
