"""The limits of the checks, and the TOML file that sets them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatch
from typing import Any, NamedTuple

from imgkit.cube import Cube
from imgkit.errors import ImgkitError, damage_reported

CHECKS = (
    "unreadable", "saturation", "dead-band", "noisy-band", "stripe", "dropped-line", "undeclared-fill",
    "misregistration", "batch-outlier",
)  # fmt: skip


class Limits(NamedTuple):
    ceiling: float | None = None  # by default, the value at which a band's samples pile up
    saturation_warn: float = 1.0  # percent of a band's samples
    saturation_fail: float = 10.0
    min_snr: float = 0.5
    snr_drop: float = 4.0  # times below the neighboring bands
    stripe: float = 3.0  # percent of the band's level
    misregistration: float = 0.75  # pixels
    outlier_brightness: float = 1.5  # times the batch's median, either way
    outlier_sharpness: float = 1.3
    skip: tuple[str, ...] = ()


_SELECTORS = ("match", "bands")


def load(limits: Any) -> dict[str, Any]:
    """A checked table, from a TOML file or a mapping of the same form."""
    name = "limits"
    if isinstance(limits, str | os.PathLike):
        import tomllib

        name = os.fspath(limits)
        with damage_reported(name), open(name, encoding="utf-8-sig") as file:
            try:
                limits = tomllib.loads(file.read())
            except ValueError as error:
                raise ImgkitError(f"{name}: is not TOML in UTF-8 ({error}); correct it") from error
    table = dict(limits or {})
    sensors = table.get("sensor", {})
    if not (isinstance(sensors, Mapping) and all(isinstance(section, Mapping) for section in sensors.values())):
        raise ImgkitError(f'{name}: write each sensor as a table, [sensor."NAME"]')
    for section, extra in [(table, ("sensor",)), *((section, _SELECTORS) for section in sensors.values())]:
        for key, value in section.items():
            if key not in (*Limits._fields, *extra):
                raise ImgkitError(f"{name}: `{key}` is no limit; the limits are {', '.join(Limits._fields)}")
            if key == "skip" and not (isinstance(value, list | tuple) and all(each in CHECKS[1:] for each in value)):
                raise ImgkitError(f"{name}: `skip` must list checks among {', '.join(CHECKS[1:])}")
            if key not in ("skip", "sensor") and not (
                isinstance(value, str)
                if key == "match"
                else isinstance(value, int | float) and 0 <= value < float("inf")
            ):
                raise ImgkitError(
                    f"{name}: `{key}` must be {'text' if key == 'match' else 'a number of at least 0'}, not {value!r}"
                )
    return table


def for_scan(table: Mapping[str, Any], cube: Cube) -> tuple[Limits, str | None]:
    """The limits for this scan, and its sensor's name. The first sensor that fits applies."""
    common = {key: value for key, value in table.items() if key != "sensor"}
    for name, section in table.get("sensor", {}).items():
        if any(key in section for key in _SELECTORS):
            pattern = section.get("match", "*")
            fits = section.get("bands", cube.depth) == cube.depth and (
                fnmatch(cube.name, pattern) or fnmatch(cube.name, f"*/{pattern}")
            )
        else:
            fits = name.casefold() in (cube.metadata.sensor or "").casefold()
        if fits:
            return Limits(**common | {key: value for key, value in section.items() if key not in _SELECTORS}), name
    return Limits(**common), cube.metadata.sensor
