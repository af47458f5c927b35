"""Write a result in the format that its file name asks for."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from imgkit._engine.block import Array
from imgkit._engine.threads import using_threads
from imgkit._operator import map_of, unmasked
from imgkit.cube import Cube
from imgkit.errors import ImgkitError, UsageError
from imgkit.io.atomic import whole_files
from imgkit.io.reading import PathLike, as_cube
from imgkit.pictures import Picture, channels_of, is_picture, packed
from imgkit.previews import kind_of, lazy_preview

PICTURES = (".png", ".jpg", ".jpeg")
VALUES = (".tif", ".tiff", ".hdr", ".npy")


def extension_of(path: str, known: tuple[str, ...] = PICTURES + VALUES) -> str:
    extension = os.path.splitext(path)[1].lower()
    if extension not in known:
        raise UsageError(f"{path}: cannot write this format; end the name with one of {' '.join(known)}")
    return extension


def files_of(path: str) -> list[str]:
    """An ENVI header comes last, so that it never describes data that is not there yet."""
    return [path[:-4] + ".img", path] if path.lower().endswith(".hdr") else [path]


def _refuse_foreign_header(path: str) -> None:
    """A new ENVI pair must not change which header describes which data."""
    from imgkit.io import envi

    data = files_of(path)[0]
    others = [each for each in envi.data_of(path) if each != data and (each == path[:-4] or os.path.exists(path))]
    others += filter(os.path.exists, [data + ".hdr"])
    if others:
        raise ImgkitError(f"{path}: would be mistaken for a part of the scan {others[0]}; choose another name")


def save_values(
    path: str, cube: Cube, overwrite: bool, dtype: Any = None, flat: bool = False, alpha: bool = False
) -> None:
    extension, cube = extension_of(path, VALUES), unmasked(cube)
    if cube.dtype.kind == "f" and cube.nodata is None:
        cube = Cube(cube, nodata=np.nan)
    elif cube.dtype.kind != "f" and cube.source.nodata is None:
        cube = Cube.of(cube.source, cube.metadata, cube.name)
    with whole_files(files_of(path), cube.source.files, overwrite) as partials:
        if extension == ".npy":
            from imgkit.io import npy

            npy.write(partials[0], cube, np.dtype(dtype or cube.dtype), flat)
        elif extension == ".hdr":
            from imgkit.io import envi

            _refuse_foreign_header(path)
            envi.write(partials[0], partials[1], cube)
        else:
            from imgkit.io import tiff

            tiff.write(partials[0], cube, alpha)


def save_picture(path: str, picture: Picture, overwrite: bool) -> None:
    extension, pixels = extension_of(path), picture.pixels
    if extension == ".npy":
        return save_values(path, pixels, overwrite, flat=True)
    if extension in VALUES:
        depth = 3 if picture.opaque else 4
        channels = map_of(
            pixels,
            lambda patch: np.copyto(patch.out, channels_of(patch.block.array()[:, :, 0])[:, :, :depth]),
            depth,
            dtype=np.uint8,
            planar=False,
        )
        channels.metadata = channels.metadata._replace(rgb=True, default_bands=(0, 1, 2))
        return save_values(path, channels, overwrite, alpha=not picture.opaque)
    with whole_files([path], pixels.source.files, overwrite) as (partial,):
        if extension == ".png":
            from imgkit.io import png

            with open(partial, "wb") as file:
                png.write(file, pixels.source, picture.gray, picture.opaque)
        else:
            from imgkit.io import pictures

            if max(pixels.shape) > pictures.JPEG_MAX_SIDE:
                raise ImgkitError(f"{path}: JPEG holds at most {pictures.JPEG_MAX_SIDE:,} pixels a side; write a .png")
            pictures.write_jpeg(partial, picture.render(), picture.gray)
    return None


def save_indexed(path: str, indices: Array, colors: Array, like: Cube | None, overwrite: bool) -> None:
    """A picture of few `colors`; PNG holds up to 256 of them as a palette."""
    if extension_of(path) != ".png" or len(colors) > 256:
        return save_picture(path, Picture.of(packed(colors)[indices], like), overwrite)
    from imgkit.io import png

    with whole_files([path], like.source.files if like else (), overwrite) as (partial,), open(partial, "wb") as file:
        return png.write(file, Cube(indices.astype(np.uint8, copy=False)).source, palette=colors)


def _with_gaps(result: Any, like: Cube | None) -> Any:
    """A boolean mask cannot say where its scan has no data, but a file can."""
    is_mask = type(result) is np.ndarray and result.dtype == bool
    if not is_mask or like is None or result.shape[:2] != like.shape[:2] or not like.source.may_have_gaps:
        return result
    gaps = map_of(
        like, lambda patch: patch.block.invalid().all(axis=2, keepdims=True, out=patch.out), dtype=bool
    ).read()
    return Cube(np.where(gaps, np.uint8(255), np.atleast_3d(result)), nodata=255) if gaps.any() else result


def _described(result: Any, like: Cube | None) -> Cube:
    cube = as_cube(result)
    if like is None:
        return cube
    metadata, nodata = cube.metadata, cube.nodata
    if metadata.georef is None and cube.shape[:2] != like.shape[:2] and not isinstance(result, Cube):
        raise UsageError(f"a result of shape {cube.shape} cannot be saved like a cube of shape {like.shape}")
    if isinstance(result, Cube):
        metadata = metadata._replace(
            georef=metadata.georef or (like.metadata.georef if cube.shape[:2] == like.shape[:2] else None)
        )
    else:
        same_bands = cube.depth == like.depth and (np.ndim(result) == 3 or cube.dtype == like.dtype != np.float32)
        metadata = like.metadata.of_map() if not same_bands else like.metadata
        metadata = metadata if cube.dtype == like.dtype else metadata._replace(scales=None, offsets=None)
        if nodata is None and _keeps_nodata(np.asarray(cube), like):
            nodata = like.nodata
    described = Cube.of(cube.select().source, metadata, like.name, nodata)
    described.source.files += like.source.files
    return described


def _keeps_nodata(values: Array, like: Cube) -> bool:
    """A computed result may hold the nodata value by chance, as an edge map holds 0."""
    if like.source.nodata is None:
        return False
    blank = values == like.source.nodata
    if not blank.any():
        return values.dtype == like.dtype and (values.dtype.kind != "f" or not np.isnan(values).any())
    missing = np.ma.getmaskarray(like.read(masked=True))
    return bool(np.all(~blank | (missing if missing.shape == blank.shape else missing.any(axis=2, keepdims=True))))


def save(path: PathLike, result: Any, like: Any = None, overwrite: bool = False, threads: int | None = None) -> None:
    """Write a result. The file appears whole or not at all, and an input is never replaced.

    Parameters
    ----------
    path : path
        ``.png`` and ``.jpg`` hold a picture: a preview or an 8-bit array as it is, anything else as `preview`
        shows it. ``.tif``, ``.hdr`` (ENVI, with the data in ``.img``) and ``.npy`` hold the values.
    result : array, Cube, or the result of `quantize` or `reduce_tiles`
    like : Cube or path, optional
        The scan that the result came from. It gives the georeferencing, and to a result with the same bands
        also the wavelengths and nodata.
    overwrite : bool
    threads : int, optional
    """
    path, like = os.fspath(path), None if like is None else as_cube(like)
    extension = extension_of(path)
    with using_threads(threads):
        if hasattr(result, "indexed"):
            if extension in PICTURES or not hasattr(result, "indices"):
                indices, colors = result.indexed()
                return save_indexed(path, indices, colors, like, overwrite)
            result = Cube(result.indices, nodata=result.missing)
        if isinstance(result, tuple) and not all(isinstance(each, str | os.PathLike) for each in result):
            raise UsageError(f"{path}: the result has {len(result)} parts; save one of them, such as .xy or .gx")
        is_bytes = type(result) is np.ndarray and result.dtype == np.uint8 and result.ndim > 1
        if is_bytes and result.shape[2:] in ((), (1,), (3,), (4,)) and extension in PICTURES:
            channels = np.atleast_3d(result)
            pixels = packed(channels.repeat(3, 2) if channels.shape[2] == 1 else channels)
            return save_picture(path, Picture.of(pixels, like), overwrite)
        if is_picture(result) and (extension in PICTURES or result.any()):
            return save_picture(path, Picture.of(result, like), overwrite)
        cube = _described(_with_gaps(result, like) if extension != ".npy" else result, like)
        if extension in PICTURES:
            return save_picture(path, lazy_preview(cube, kind_of(result)), overwrite)
        is_array = isinstance(result, np.ndarray)
        is_mask = type(result) is np.ndarray and result.dtype == bool
        return save_values(path, cube, overwrite, bool if is_mask else None, flat=is_array and result.ndim == 2)
