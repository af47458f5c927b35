"""From a path, a pattern, a list of files or an array to a Cube."""

from __future__ import annotations

import builtins
import glob
import os
import re
import stat
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from imgkit._engine.raw import File
from imgkit._engine.sources import Stack, with_alpha
from imgkit._engine.strips import each_block
from imgkit.cube import KEEP, Cube, check_samples
from imgkit.errors import ImgkitError, UsageError, damage_reported
from imgkit.io import sidecars
from imgkit.metadata import Metadata

PathLike = str | os.PathLike[str]
EXTENSIONS = {
    **dict.fromkeys((".tif", ".tiff", ".gtif", ".gtiff", ".btf", ".tf8"), "TIFF"),
    **{".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".npy": "NPY"},
}
_SIGNATURES = {
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "PNG": (b"\x89PNG\r\n\x1a\n",),
    "JPEG": (b"\xff\xd8\xff",),
    "NPY": (b"\x93NUMPY",),
}


def open(
    path: PathLike | Sequence[PathLike], nodata: float | None = KEEP, plane: int | None = None, keep_alpha: bool = False
) -> Cube:
    """Open a scan. Only its header is read until samples are needed.

    Parameters
    ----------
    path : path or list of paths
        A TIFF, ENVI (header or data), PNG, JPEG or ``.npy`` file. A list, or a pattern such as
        ``"IMG_0001_*.tif"``, stacks one file a band; a pattern does so in natural order.
    nodata : float or None, optional
        Replaces the file's own nodata value; None means that there is none.
    plane : int, optional
        Which time or depth plane of a TIFF to open, from 0.
    keep_alpha : bool
        Read an alpha band as data, not as a mask.

    Returns
    -------
    Cube
    """
    single = isinstance(path, str | os.PathLike)
    names = expand(os.fspath(path)) if single else [os.fspath(each) for each in path]  # type: ignore[arg-type, union-attr]
    if not names:
        raise UsageError("the list of files is empty")
    cubes = [_open_scan(name, plane, keep_alpha, nodata is KEEP) for name in names]
    if nodata is not KEEP:
        cubes = [Cube.of(cube.source, cube.metadata, cube.name, nodata) for cube in cubes]
    if len(cubes) == 1:
        return cubes[0]
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    name = str(path) if single else "".join(letters[0] for letters in shared) + "*"
    return stack_cubes([single_if_gray(cube) for cube in cubes], name)


def as_cube(data: Any) -> Cube:
    """What every public function makes of its first argument."""
    if isinstance(data, Cube):
        return data
    paths = data if isinstance(data, list | tuple) and data else [data]
    return open(data) if all(isinstance(each, str | os.PathLike) for each in paths) else Cube(data)


def natural_order(name: str) -> tuple[list[Any], str]:
    return [int(part) if index % 2 else part.lower() for index, part in enumerate(re.split(r"(\d+)", name))], name


def expand(pattern: str) -> list[str]:
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        return [pattern]
    # A folder that really has brackets in its name is no pattern.
    folder, name = os.path.split(pattern)
    names = sorted(
        glob.glob(os.path.join(glob.escape(folder) if os.path.isdir(folder) else folder, name)), key=natural_order
    )
    if not names:
        raise ImgkitError(f"{pattern}: no file matches this pattern; check the path")
    # An ENVI header and its data are one band, and GDAL's sidecars are none.
    stems = {form for name in names if not name.lower().endswith(".hdr") for form in (name, os.path.splitext(name)[0])}
    headers = {name for name in names if name.lower().endswith(".hdr") and name[:-4] in stems}
    return [name for name in names if not (name in headers or name.lower().endswith(sidecars.ENDINGS))] or names


def stack_cubes(cubes: Sequence[Cube], name: str) -> Cube:
    sizes: dict[str, list[str]] = {}
    for cube in cubes:
        sizes.setdefault(f"{cube.width} × {cube.height}", []).append(os.path.basename(cube.name))
    if len(sizes) > 1:
        listed = "; ".join(f"{size}: {', '.join(names[:6])}{', …' * (len(names) > 6)}" for size, names in sizes.items())
        raise ImgkitError(f"{name}: the bands differ in size ({listed}); name only files of one size, or resample")
    source = Stack([cube.source for cube in cubes])
    check_samples(name, source.shape, source.dtype)
    metadata = Metadata.stacked([cube.metadata for cube in cubes], [cube.depth for cube in cubes])
    return Cube.of(source, metadata, name, source.nodata)


def single_if_gray(cube: Cube) -> Cube:
    if cube.depth != 3 or not cube.metadata.rgb:
        return cube
    gray = each_block(cube.source, lambda block, _: bool(np.all(block.array() == block.array()[:, :, :1])))
    return cube.select(0) if all(gray) else cube


def _format_of(name: str) -> str:
    status = os.stat(name)
    if stat.S_ISDIR(status.st_mode):
        raise ImgkitError(f"{name}: is a folder; name a file in it, or use `imgkit batch`")
    if not stat.S_ISREG(status.st_mode):
        raise ImgkitError(f"{name}: is not a regular file; save it to disk first")
    if not status.st_size:
        raise ImgkitError(f"{name}: the file is empty; copy it again")
    with builtins.open(name, "rb") as file:
        start = file.read(8)
    expected = EXTENSIONS.get(os.path.splitext(name)[1].lower())
    found = next((kind for kind, signatures in _SIGNATURES.items() if start.startswith(signatures)), None)
    if expected and not found:
        raise ImgkitError(f"{name}: not a {expected} image, nor any other that imgkit reads; check the file")
    if found and not expected:  # raw samples may begin like a signature by chance
        from imgkit.io import envi

        return "ENVI" if envi.describes_raw_data(name) else found
    return found or "ENVI"


def _open_scan(name: str, plane: int | None, keep_alpha: bool, with_nodata: bool) -> Cube:
    cube = _open_file(name, plane, keep_alpha)
    data = next(path for path in cube.source.files if not path.lower().endswith(".hdr"))
    with damage_reported(name):
        return sidecars.applied(cube, data, lambda path: _open_file(path, None, True), with_nodata)


def _open_file(name: str, plane: int | None, keep_alpha: bool) -> Cube:
    with damage_reported(name):
        kind, alpha = _format_of(name), None
        if kind == "TIFF":
            from imgkit.io import tiff

            cube, alpha = tiff.read(File(name), plane)
        elif plane:
            raise UsageError(f"{name}: has only one plane; leave --plane out")
        elif kind == "ENVI":
            from imgkit.io import envi

            cube = envi.read(name)
        elif kind == "NPY":
            from imgkit.io import npy

            cube = npy.read(File(name))
        else:
            from imgkit.io import pictures

            cube, alpha = pictures.read(File(name), kind)
    metadata = cube.metadata._replace(format=kind)
    if alpha is None or keep_alpha:
        return Cube.of(cube.source, metadata._replace(alpha=alpha), name, cube.nodata)
    metadata = metadata.of_bands(np.delete(np.arange(cube.depth), alpha), cube.depth)._replace(file_bands=None)
    return Cube.of(with_alpha(cube.source, alpha), metadata, name, cube.nodata)
