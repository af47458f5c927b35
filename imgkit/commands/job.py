"""What a command is given: the scan, and where its results go."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.atomic import write_text
from imgkit.pictures import Style
from imgkit.previews import lazy_preview
from imgkit.saving import PICTURES, extension_of, save_picture, save_values


class Job(NamedTuple):
    cube: Cube  # the chosen bands and window
    whole: Cube
    out: str | None  # None: return the text
    overwrite: bool
    window: Any

    def save(self, result: Cube, kind: str, style: Style = Style()) -> None:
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
                raise UsageError(
                    f"{cube.name}: band {number} is not among the {cube.depth} in use; choose from {min(numbers)} "
                    f"to {max(numbers)}"
                )
            chosen.append(numbers.index(number))
    return chosen
