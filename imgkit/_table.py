"""Columns of results as text, HTML, CSV or a pandas DataFrame."""

from __future__ import annotations

import html
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from imgkit.cube import Cube

Columns = Mapping[str, Sequence[Any]]


def plain(values: Any, whole: bool = False) -> list[Any]:
    """Python numbers, with None for NaN."""
    return [
        None if not math.isfinite(value) else int(value) if whole else value for value in np.asarray(values).tolist()
    ]


def band_columns(cube: Cube, first: int) -> dict[str, list[Any]]:
    """What identifies each band, counted from `first`."""
    return {
        "band": (cube.file_bands + first).tolist(),
        "wavelength": [None] * cube.depth if cube.wavelengths is None else cube.wavelengths.tolist(),
        "name": cube.band_names or [None] * cube.depth,
        "bad": (~cube.good_bands).tolist(),
    }


def records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def printable(text: str) -> str:
    """Text from a file, with nothing in it that a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "bad" if value else ""
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else printable(str(value))


def _shown(columns: Columns, limit: int | None) -> list[list[str]]:
    kept = {
        name: values for name, values in columns.items() if name not in ("wavelength", "name", "bad") or any(values)
    }
    rows = [[_cell(value) for value in row] for row in zip(*kept.values(), strict=True)]
    if limit and len(rows) > limit:
        rows[limit // 2 : -(limit // 2)] = [["…"] * len(kept)]
    return [list(kept), *rows]


def as_text(columns: Columns, limit: int | None = None) -> str:
    rows = _shown(columns, limit)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    import csv

    def inert(cell: Any) -> Any:  # spreadsheets run text that starts like a formula
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().replace("\r\n", "\n")


def as_json(value: Any) -> str:
    import json

    return json.dumps(value, allow_nan=False) + "\n"


class BandTable:
    """A result with one row a band."""

    cube: Cube

    def columns(self) -> dict[str, list[Any]]:
        raise NotImplementedError

    def to_dict(self, first_band: int = 0) -> dict[str, list[Any]]:
        """Columns of plain Python values, with None where there is none."""
        return band_columns(self.cube, first_band) | self.columns()

    def to_pandas(self) -> Any:
        """A DataFrame with one row a band."""
        import pandas

        return pandas.DataFrame(self.to_dict()).set_index("band")

    def __repr__(self) -> str:
        return as_text(self.to_dict(), 20)

    def _repr_html_(self) -> str:
        head, *rows = _shown(self.to_dict(), 40)
        lines = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in [("th", head), *(("td", row) for row in rows)]
        ]
        return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
