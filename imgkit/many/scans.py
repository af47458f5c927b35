"""From files, folders and patterns to scans."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from imgkit.errors import ImgkitError, UsageError
from imgkit.io import envi, reading
from imgkit.io.reading import EXTENSIONS, PathLike, expand, natural_order, single_if_gray
from imgkit.many.record import RECORD, written_in

QA_PICTURES = "qa-pictures"
# Raw data under these names is a scan even if its header is lost, and then fails by name.
_FOUND_IN_FOLDERS = (*EXTENSIONS, ".hdr", ".img", ".raw", ".bsq", ".bil", ".bip")


class Scan(NamedTuple):
    path: str  # for per-band files, their pattern
    files: tuple[str, ...]
    name: str  # its place below the inputs' common folder, without extension
    extension: str


def _walk(folder: str, skipped: str) -> Iterator[str]:
    visited = {skipped, os.path.realpath(folder)}
    unreadable: list[OSError] = []
    results: set[str] = set()  # of earlier runs, in subfolders
    for parent, folders, names in os.walk(folder, onerror=unreadable.append, followlinks=True):
        if parent != folder and RECORD in names:
            with suppress(ImgkitError):
                results |= written_in(parent)
        names = [name for name in names if not (results and os.path.realpath(os.path.join(parent, name)) in results)]
        real = {
            os.path.realpath(os.path.join(parent, name)): name
            for name in sorted(folders, reverse=True)
            if not name.startswith(".") and name != QA_PICTURES
        }
        folders[:] = sorted(name for path, name in real.items() if path not in visited)
        visited.update(real)
        yield from (
            os.path.join(parent, name)
            for name in names
            if not name.startswith(".") and name.lower().endswith(_FOUND_IN_FOLDERS)
        )
    if unreadable:
        raise ImgkitError(f"{unreadable[0].filename}: cannot list this folder; check its permissions")


def _matches(entry: str) -> list[str]:
    try:
        return expand(entry)
    except ImgkitError:  # it fails later, as a scan of its own
        return [entry]


def _data_files(path: str) -> list[str]:
    """An ENVI pair counts once, as its data file."""
    if not (path.lower().endswith(".hdr") and os.path.isfile(path)):
        return [path]
    describes_image = any(os.path.isfile(path[:-4] + extension) for extension in EXTENSIONS)
    return envi.data_of(path) or ([] if describes_image else [path])


def _band_test() -> Callable[[str, str], bool]:
    """Whether a file holds one band. One answer serves all files of that band and size, as a camera writes them."""
    known: dict[tuple[str, int], bool] = {}

    def is_band(path: str, band: str) -> bool:
        with suppress(ImgkitError, OSError), warnings.catch_warnings(action="ignore"):
            if (key := (band, os.path.getsize(path))) not in known:
                known[key] = single_if_gray(reading.open(path)).depth == 1
            return known[key]
        return True  # its scan fails later, and says why

    return is_band


def find_scans(
    inputs: PathLike | Sequence[PathLike], out: str, group: str | None = None, ignored: Collection[str] = ()
) -> list[Scan]:
    """In natural order. Nothing is taken from an `out` below an input folder, nor any of the real paths `ignored`."""
    entries = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if group is not None and group.count("*") != 1:
        raise UsageError(f"--group needs one * for the band, as in '_*.tif', not {group!r}")
    skipped, roots = os.path.realpath(out), []
    paths: dict[str, str] = {}
    for entry in entries:
        for match in _matches(entry):
            in_output = (os.path.realpath(match) + os.sep).startswith(skipped + os.sep)
            if in_output and match != entry and not (os.path.realpath(entry) + os.sep).startswith(skipped + os.sep):
                continue
            is_folder = os.path.isdir(match)
            roots.append(os.path.abspath(match if is_folder else os.path.dirname(match)))
            for path in (
                data for found in (_walk(match, skipped) if is_folder else [match]) for data in _data_files(found)
            ):
                if os.path.realpath(path) not in ignored:
                    paths.setdefault(os.path.abspath(path), os.path.normpath(path))
    if not paths:
        raise ImgkitError(
            f"{', '.join(entries)}: no scans found; name TIFF, ENVI, PNG, JPEG or .npy files, or folders of them"
        )
    before, _, after = (group or "").partition("*")
    band = re.compile(
        f"(.*{re.escape(before)}{'' if before else '(?<![0-9])'})(.+?)({re.escape(after)})", re.IGNORECASE
    )
    members: dict[tuple[str, str], list[str]] = {}
    is_band = _band_test()
    for path in sorted(paths.values(), key=natural_order):
        folder, name = os.path.split(path)
        if group and (found := band.fullmatch(name)) and is_band(path, found[2]):
            key = (
                os.path.join(folder, f"{found[1]}*{found[3]}"),
                os.path.join(folder, found[1][: len(found[1]) - len(before)] or "scan"),
            )
        else:
            key = path, os.path.splitext(path)[0]
        members.setdefault(key, []).append(path)
    root = os.path.commonpath(roots)
    return [
        Scan(path, tuple(files), os.path.relpath(stem, root), os.path.splitext(path)[1])
        for (path, stem), files in members.items()
    ]
