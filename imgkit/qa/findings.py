"""What a check reports."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

VERDICTS = ("pass", "warn", "fail")


class Finding(NamedTuple):
    """Bands count from 0 here, and from 1 in the message and in `to_dict`. Rows and columns count from 0."""

    check: str
    severity: str
    message: str
    bands: Sequence[int] = ()
    rows: Sequence[int] = ()  # for undeclared fill, the first and the last
    columns: Sequence[int] = ()
    value: float | None = None
    limit: float | None = None

    def to_dict(self) -> dict[str, Any]:
        places = {
            "bands": [int(band) + 1 for band in self.bands],
            "rows": list(map(int, self.rows)),
            "columns": list(map(int, self.columns)),
        }
        return self._asdict() | places | {"value": None if self.value is None else float(f"{self.value:.6g}")}


class NotApplicable(Exception):
    """Raised by a check, with the reason."""


def verdict_of(severities: Sequence[str]) -> str:
    return max(["pass", *severities], key=VERDICTS.index)


def listed(noun: str, numbers: Sequence[int], first: int = 0) -> str:
    """As in "bands 1-3, 7"."""
    runs = [
        [number + first for _, number in run]
        for _, run in groupby(enumerate(sorted(map(int, numbers))), lambda pair: pair[1] - pair[0])
    ]
    text = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:12])
    return f"{noun}{'s' * (len(numbers) > 1)} {text}{', …' * (len(runs) > 12)}"
