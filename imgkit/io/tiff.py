"""TIFF: which pages are the bands, and what is an overview, a mask or another plane."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tifffile

from imgkit._engine.block import Array, Block, sentinel
from imgkit._engine.raw import File, RawLayout, RawSource
from imgkit._engine.source import Source
from imgkit._engine.sources import ArraySource, Converted, Stack, as_rows_columns_bands, with_mask
from imgkit.cube import MAX_DEPTH, Cube, check_samples
from imgkit.errors import ImgkitError, UsageError, warn
from imgkit.io import crs, geotiff
from imgkit.io.tiff_page import source_of
from imgkit.metadata import Metadata, nanometers, parse_nodata

# tifffile only logs these, and goes on with what is left of the file.
_DAMAGE = ("invalid page offset", "invalid offset", "invalid value offset", "corrupted", "is missing", "failed to read",
           "circular", "failed to reshape", "does not match", "invalid or",
           "ByteCounts tag", "missing data")  # fmt: skip
_AXIS_NAMES = {"T": "time", "Z": "depth", "I": "pages", "Q": "pages", "R": "positions"}


class _Stack(NamedTuple):
    pages: list[Any]  # in the order of `axes`
    axes: dict[str, int]  # what the pages run over, outermost first
    band_axis: str | None


@contextmanager
def _damage_refused(name: str) -> Iterator[Callable[[], None]]:
    thread, logged = threading.get_ident(), []

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            logged.append(record.getMessage())
        return record.thread != thread

    def check() -> None:
        if found := next((message for message in logged if any(words in message for words in _DAMAGE)), None):
            cause = " ".join(found.rpartition("> ")[2].split())[:120]
            raise ImgkitError(f"{name}: truncated or damaged ({cause}); copy it again")

    tifffile.logger().addFilter(keep)
    try:
        yield check
        check()
    finally:
        tifffile.logger().removeFilter(keep)


def read(file: File, plane: int | None) -> tuple[Cube, int | None]:
    """The cube, and which band is alpha."""
    with _damage_refused(file.name) as check, tifffile.TiffFile(file.path) as tiff:
        page_count = len(tiff.pages)
        check()
        if not page_count:
            raise ImgkitError(f"{file.name}: truncated or damaged: the TIFF has no image; copy it again")
        masks: list[Any] = []
        labelled = tiff.is_ome or tiff.is_imagej or (tiff.is_shaped and len(tiff.series) == 1)
        if labelled and tiff.series[0].kind not in ("generic", "uniform"):
            series = tiff.series[0]
            check()
            is_cube = sorted(series.axes) in (["C", "X", "Y"], ["S", "X", "Y"])
            if is_cube and not series.axes.endswith(series.keyframe.axes):
                return _read_whole(file, series), None
            stack = _labelled_pages(file, tiff)
        else:
            stack, masks = _plain_pages(file, tiff)
        pages = _pages_of_plane(file.name, stack, plane)
        return _cube_of(file, tiff, pages, masks)


def _read_whole(file: File, series: Any) -> Cube:
    """tifffile stores an array that is labelled rows, columns, channels as one page a row."""
    file.require(series.nbytes // 1100, "its samples need over")
    axes = series.axes.replace("C", "B").replace("S", "B").lower()
    cube = Cube.of(ArraySource(as_rows_columns_bands(series.asarray(), axes)), Metadata(), file.name)
    check_samples(file.name, cube.shape, cube.dtype)
    cube.source.files = (file.path,)
    return cube


def _labelled_pages(file: File, tiff: Any) -> _Stack:
    first = max(tiff.series, key=lambda series: series.keyframe.size)
    alike = [series for series in tiff.series if (series.shape, series.axes) == (first.shape, first.axes)]
    key, count = first.keyframe, first.size // first.keyframe.size
    axes: dict[str, int] = {}
    for axis, size in zip(first.axes, first.shape, strict=True):
        if size > 1 and math.prod(axes.values()) < count:
            axes[axis if axis not in axes else f"{axis}{len(axes)}"] = size
    if math.prod(axes.values()) != count:
        raise ImgkitError(f"{file.name}: its axes {first.axes} {first.shape} do not fit its pages; export it again")
    if len(first) == 1 < count:  # one directory for many planes, as ImageJ writes past 4 GB
        file.require(key.dataoffsets[0] + first.nbytes)
        frame = tifffile.TiffFrame
        pages = [
            frame(
                tiff,
                index,
                offset=0,
                keyframe=key,
                dataoffsets=tuple(at + index * key.nbytes for at in key.dataoffsets),
                databytecounts=key.databytecounts,
            )
            for index in range(count)
        ]
    else:
        pages = [page for series in alike for page in series]
    if any(page is None for page in pages):
        raise ImgkitError(f"{file.name}: some of the planes that it lists are missing; copy all of its files again")
    axes = {"R": len(alike), **axes} if len(alike) > 1 else axes
    # ImageJ calls the pages of any plain stack slices.
    unnamed = list(axes) in (["I"], ["Q"], ["R"]) or (list(axes) == ["Z"] and tiff.is_imagej)
    band_axis = next(iter(axes)) if unnamed and key.samplesperpixel == 1 else next((a for a in "CE" if a in axes), None)
    if band_axis == "Q" and 4 * key.imagewidth <= min(count, key.imagelength):
        warn(
            f"{file.name}: reading {count} pages of {key.imagewidth} × {key.imagelength} as bands; if this was a "
            "(rows, columns, bands) array, save it again with planarconfig='contig'"
        )
    return _Stack(pages, axes, band_axis)


def _plain_pages(file: File, tiff: Any) -> tuple[_Stack, list[Any]]:
    if len(tiff.pages) > 2 * MAX_DEPTH:
        check_samples(file.name, (1, 1, len(tiff.pages)), np.dtype(np.uint8))
    every = [page.aspage() for page in tiff.pages]
    images = (
        [page for page in every if not (page.is_mask or page.is_reduced)]
        or [p for p in every if not p.is_mask]
        or every
    )
    size = max(((page.imagelength, page.imagewidth) for page in images), key=math.prod)
    pages = [page for page in images if (page.imagelength, page.imagewidth) == size]
    if len(images) > len(pages) + 1 or any(page.imagewidth * 4 > size[1] for page in images if page not in pages):
        warn(
            f"{file.name}: using its {len(pages)} of {len(images)} pages that are {size[1]} × {size[0]}; the rest "
            "are smaller"
        )
    masks = [
        page for page in every if page.is_mask and page not in pages and (page.imagelength, page.imagewidth) == size
    ]
    single = all(page.samplesperpixel == 1 for page in pages)
    return _Stack(pages, {"I": len(pages)} if len(pages) > 1 else {}, "I" if single else None), masks


def _pages_of_plane(name: str, stack: _Stack, plane: int | None) -> list[Any]:
    band_axis = (
        None if plane is not None and len(stack.axes) == 1 and stack.band_axis not in ("C", "E") else stack.band_axis
    )
    others = {axis: size for axis, size in stack.axes.items() if axis != band_axis}
    count = math.prod(others.values())
    if plane is None and count > 1:
        axes = " × ".join(f"{size} {_AXIS_NAMES.get(axis[0], 'planes')} ({axis[0]})" for axis, size in others.items())
        raise ImgkitError(
            f"{name}: has several planes, {axes}; choose one with --plane 1 to {count} (plane= from 0 in Python)"
        )
    if not 0 <= (plane or 0) < count:
        raise UsageError(
            f"{name}: has {count} plane{'s' * (count > 1)}; choose --plane 1 to {count} (plane= from 0 in Python)"
        )
    order = np.arange(len(stack.pages)).reshape(list(stack.axes.values()))
    if band_axis in stack.axes:
        order = np.moveaxis(order, list(stack.axes).index(band_axis), -1)
    return [stack.pages[index] for index in order.reshape(count, -1)[plane or 0]]


def _joined(sources: list[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    raw = [each for each in sources if isinstance(each, RawSource) and each.layout.interleave == "bsq"]
    if len(raw) < len(sources) or len({(each.file, each.layout.dtype) for each in raw}) > 1:
        return Stack(sources)
    offsets = np.concatenate([each.layout.offsets for each in raw])
    return RawSource(raw[0].file, RawLayout((*raw[0].shape[:2], len(offsets)), raw[0].layout.dtype, "bsq", offsets))


def _cube_of(file: File, tiff: Any, pages: list[Any], masks: list[Any]) -> tuple[Cube, int | None]:
    key, files = pages[0].keyframe, {tiff.filehandle.path: file}
    tagged = key if geotiff.GDAL_NODATA in key.tags else tiff.pages.first
    nodata = parse_nodata(tagged.tags.valueof(geotiff.GDAL_NODATA), file.name)
    for path in {page.parent.filehandle.path for page in pages} - set(files):
        files[path] = File(path)
    source = _joined([source_of(files[page.parent.filehandle.path], page, nodata) for page in pages])
    check_samples(file.name, source.shape, source.dtype)
    extras = [
        key.samplesperpixel - len(key.extrasamples) + at for at, kind in enumerate(key.extrasamples) if kind in (1, 2)
    ]
    alpha = extras[0] if extras and len(pages) == 1 and extras[0] > 0 else None
    metadata = geotiff.read_bands(file.name, key, source.shape[2], alpha)
    if len(pages) > 1 and all(page.keyframe is page for page in pages):
        parts = [geotiff.read_bands(file.name, page, page.samplesperpixel, None) for page in pages]
        if metadata.wavelengths is None and (metadata.names is None or not metadata.names[-1]):
            metadata = Metadata.stacked(parts, [page.samplesperpixel for page in pages])
    if tiff.is_ome:
        metadata = _with_ome_channels(metadata, tiff.ome_metadata, source.shape[2])
    colors = key.photometric in (2, 6) and source.shape[2] >= 3
    # In microscopy a palette is only the color that a channel is shown in.
    is_indexed = key.photometric == 3 and source.shape[2] == 1 and source.dtype.kind == "u"
    if is_indexed and not (tiff.is_imagej or tiff.is_ome):
        source, nodata, metadata, colors = _through_palette(source, key.colormap, nodata), None, Metadata(), True
    if masks and masks[0].samplesperpixel == 1 and not source.masked:
        source = with_mask(source, source_of(file, masks[0], None))
    georef = geotiff.read_georef(file.name, key if geotiff.KEYS in key.tags else tiff.pages.first)
    metadata = metadata._replace(rgb=colors, inverted=key.photometric == 0, georef=georef)
    return Cube.of(source, metadata, file.name, nodata), alpha


def _with_ome_channels(metadata: Metadata, xml: str, depth: int) -> Metadata:
    from xml.etree import ElementTree

    try:
        channels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels/{*}Channel")[:depth]
    except ElementTree.ParseError:
        return metadata
    names, emitted = ([channel.get(key) for channel in channels] for key in ("Name", "EmissionWavelength"))
    if len(channels) == depth and all(names):
        metadata = metadata._replace(names=np.array(names, object))
    if len(channels) == depth and all(emitted):
        metadata = metadata._replace(
            wavelengths=nanometers(np.array(emitted, float), channels[0].get("EmissionWavelengthUnit", "nm"))
        )
    return metadata


def _through_palette(indices: Source, colormap: Array, nodata: float | None) -> Source:
    colormap = np.reshape(colormap, (3, -1))
    colors = (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)
    blank = sentinel(nodata, indices.dtype)

    def convert(read: Callable[[Array], Block], bands: Array) -> Block:
        index = read(np.arange(1)).array()
        return Block(
            colors.take(index[:, :, 0], axis=0, mode="clip"), bands, None, None if blank is None else index == blank
        )

    return Converted(indices, 3, convert, dtype=colors.dtype, masked=blank is not None, planar=False)


def write(path: str, cube: Cube, alpha: bool = False) -> None:
    """Uncompressed, so that every thread can write its strips in place."""
    (height, width, depth), metadata = cube.shape, cube.metadata
    layout = RawLayout(cube.shape, cube.dtype, "bsq" if cube.source.planar else "bip")
    georef = metadata.georef and crs.for_tiff(cube.name, metadata.georef)
    rgb = metadata.rgb and depth == 3 + alpha
    with tifffile.TiffWriter(path, bigtiff=layout.size > 2**32 - 2**26) as tiff:
        place = tiff.write(
            shape=(height, width) if depth == 1 else (depth, height, width) if cube.source.planar else cube.shape,
            dtype=cube.dtype,
            photometric="rgb" if rgb else "minisblack",
            planarconfig=None if depth == 1 else "separate" if cube.source.planar else "contig",
            extrasamples=["unassalpha"] if alpha else None,
            rowsperstrip=max(1, (256 << 10) // layout.row_step),
            extratags=geotiff.georef_tags(georef) + geotiff.band_tags(metadata, cube.nodata),
            metadata=None,
            software="imgkit",
            returnoffset=True,
        )
    assert place is not None
    with open(path, "r+b") as file:
        RawLayout(cube.shape, cube.dtype, layout.interleave, place[0]).write(file.fileno(), cube.source)
