"""A reference spectrum in a CSV file, as spreadsheets and spectrometers save them."""

from __future__ import annotations

import csv
import re

import numpy as np

from imgkit._engine.block import Array
from imgkit.errors import ImgkitError
from imgkit.io.reading import damage_reported
from imgkit.metadata import nanometers

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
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
    header, table = _table(name, [(number, line) for number, line in lines if not line.startswith("#")])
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


def _table(name: str, lines: list[tuple[int, str]]) -> tuple[list[str], Array]:
    """The column titles, and the rows from the first numeric one on."""
    numeric = [line for _, line in lines if re.fullmatch(r"[-+\d\s.,;|eE\"]*\d[\s,;|\"]*", line)] or [
        line for _, line in lines[-1:]
    ]
    delimiter = next((mark for mark in ";\t|," if any(mark in line for line in numeric)), " ")
    titles = [line for _, line in lines if line not in numeric][-1:]
    if delimiter == "," and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in numeric):
        # 0,25 is one value with a decimal comma, or a wavelength and a value.
        firsts = np.diff([int(line.partition(",")[0]) for line in numeric])
        paired = all("," in line for line in numeric) and (
            (firsts > 0).mean() > 0.9 or (firsts < 0).all() if len(firsts) else True
        )
        delimiter = "," if ("," in titles[0] if titles else paired) else ";"
    elif delimiter == " " and titles:
        delimiter = " " if any(" " in line for line in numeric) else ";"
    header: list[str] = []
    rows: list[list[float]] = []
    for number, line in lines:
        cells = [
            cell.strip().replace("\u2212", "-")
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        odd = [cell for cell in cells if not (_NUMBER.fullmatch(cell) or cell.lower() in _MISSING)]
        if odd and rows:
            raise ImgkitError(f"{name}: line {number}: {odd[0][:40]!r} is not a plain number; correct or remove it")
        if odd:
            if not header and len(lines) > 1 and any(re.fullmatch(r"[\d\s.,']+\D{0,3}", cell) for cell in odd):
                raise ImgkitError(f"{name}: line {number}: {odd[0][:40]!r} is not a plain number; correct or remove it")
            header = cells
            continue
        if delimiter == "," and (
            grouped := next((cell for cell in cells if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)), None)
        ):
            raise ImgkitError(
                f"{name}: line {number}: the comma in {grouped!r} could mark thousands or decimals; remove it or "
                "use a point"
            )
        rows.append([np.nan if cell.lower() in _MISSING else float(cell.replace(",", ".")) for cell in cells])
    if not rows:
        raise ImgkitError(f"{name}: holds no rows of plain numbers; give one value a line, or wavelength and value")
    width = max(map(len, rows))
    return (header + [""] * width)[:width], np.array([row + [np.nan] * (width - len(row)) for row in rows])
