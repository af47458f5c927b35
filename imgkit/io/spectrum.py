"""A reference spectrum in a CSV file, as spreadsheets and spectrometers save them."""

from __future__ import annotations

import csv
import re

import numpy as np

from imgkit._engine.block import Array
from imgkit.errors import ImgkitError, damage_reported
from imgkit.metadata import nanometers

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_STARTS_DATA = re.compile(r"[-+]?[.,]?\d[\d\s.,e+-]*(%|nm)?|nan|inf", re.IGNORECASE)
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "-"}
_WAVELENGTH = re.compile(
    r"wave|wellenl|onde|onda|lambda|λ|\bwv?l\b|(?<![a-z])(nm|[uµμ\ufffd]m)\b|micro|nano", re.IGNORECASE
)
_COUNTER = re.compile(r"(band|index|channel|no\.?|#|)( ?(number|no\.?))?", re.IGNORECASE)


def read(name: str) -> tuple[Array, Array | None]:
    """The values, NaN where a cell is blank, and their wavelengths in nanometers if the file has them."""
    with damage_reported(name), open(name, encoding="utf-8-sig", errors="replace") as file:
        lines = [(number, line.strip("\n ")) for number, line in enumerate(file, 1) if line.strip('\n\t ,;"')]
    if any("\0" in line for _, line in lines):
        raise ImgkitError(f"{name}: is not UTF-8 text; save it as CSV UTF-8")
    header, table = _table(
        name, [(number, line) for number, line in lines if not re.match(r"#(?![\w/]+[!?]|N/A)", line)]
    )
    if len(table) <= 2 < table.shape[1] and not (len(table) == 2 and any(header)):  # a spectrum along a row
        header, table = [""] * len(table), table.T
    columns = [(title, column) for title, column in zip(header, table.T, strict=True) if not np.isnan(column).all()]
    for first in (0, 1):  # row or band numbers are no data
        if (
            len(columns) > 1
            and _COUNTER.fullmatch(columns[0][0])
            and (columns[0][1] == np.arange(len(table)) + first).all()
        ):
            del columns[0]
    if len(columns) == 1:
        if re.match("wave", columns[0][0], re.IGNORECASE):
            raise ImgkitError(f"{name}: has wavelengths but no values; add a column of values")
        return columns[0][1], None
    if len(columns) != 2:
        raise ImgkitError(
            f"{name}: has {len(columns)} columns of numbers; keep one of values, or wavelengths and values"
        )
    swapped = _WAVELENGTH.search(columns[1][0]) and not _WAVELENGTH.search(columns[0][0])
    (title, wavelengths), (_, values) = columns[::-1] if swapped else columns
    if not (wavelengths > 0).all():
        raise ImgkitError(f"{name}: every row needs a positive wavelength in its first column")
    return values, nanometers(wavelengths, "wavenumber" if re.search(r"wavenumber|cm-1|1/cm", title.lower()) else None)


def _delimiter(lines: list[str]) -> str:
    """From the rows of data, which come last."""
    plain = [line for line in lines if re.fullmatch(r"-?\d+(,\d+)?", line)]
    titles = [line for line in lines if not re.match(r'[\s"]*[-+.,]?\d', line)]
    if plain and len(plain) + len(titles) == len(lines):
        # 0,25 is one value with a decimal comma, or a wavelength and a value.
        steps = np.diff([int(line.partition(",")[0]) for line in plain])
        ordered = not len(steps) or (steps > 0).mean() > 0.9 or (steps < 0).all()
        return "," if ("," in titles[-1] if titles else ordered and all("," in line for line in plain)) else ";"
    data = [line for line in lines if line not in titles] or lines
    return next((mark for mark in ";\t|, " if any(mark in line for line in data)), ";")


def _table(name: str, lines: list[tuple[int, str]]) -> tuple[list[str], Array]:
    """The titles and the numbers of the columns that hold numbers."""

    def refuse(number: int, cell: str, cause: str) -> ImgkitError:
        return ImgkitError(f"{name}: line {number}: {cell[:40]!r} {cause}; correct or remove it")

    delimiter = _delimiter([line for _, line in lines])
    rows = {
        number: [
            cell.strip().replace("\u2212", "-")
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        for number, line in lines
    }
    width = max(map(len, rows.values()), default=0)
    rows = {number: cells + [""] * (width - len(cells)) for number, cells in rows.items()}
    numeric = [
        at
        for at in range(width)
        if any(_NUMBER.fullmatch(cells[at]) for cells in list(rows.values())[len(rows) // 2 :])
    ]
    if not numeric:
        raise ImgkitError(f"{name}: holds no rows of plain numbers; give one value a line, or wavelength and value")
    rows = {number: [cells[at] for at in numeric] for number, cells in rows.items()}
    start = next(number for number, cells in rows.items() if _STARTS_DATA.fullmatch(cells[0]) or number == max(rows))
    header = [
        " ".join(cells[at] for number, cells in list(rows.items()) if start - 3 < number < start).strip()
        for at in range(len(numeric))
    ]
    rows = {number: cells for number, cells in rows.items() if number >= start}
    cells = [(number, cell) for number, row in rows.items() for cell in row]
    has_comma, has_point = (any(mark in cell for _, cell in cells) for mark in ",.")
    for number, cell in cells:
        if not (_NUMBER.fullmatch(cell) or cell.lower() in _MISSING):
            raise refuse(number, cell, "is not a plain number")
        if has_comma and has_point and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
            raise refuse(number, cell, "could have a mark for thousands or for decimals")
    table = [
        [np.nan if cell.lower() in _MISSING else float(cell.replace(",", ".")) for cell in row] for row in rows.values()
    ]
    return header, np.array(table)
