"""The Cube: samples that are read when they are needed, and what is known about them."""

from __future__ import annotations

import re
from numbers import Integral, Real
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Window
from imgkit._engine.source import Source
from imgkit._engine.sources import ArraySource, LazyArraySource, Selection, as_rows_columns_bands
from imgkit._engine.strips import collect
from imgkit._engine.threads import using_threads
from imgkit._labelled import unlabel
from imgkit.errors import ImgkitError, UsageError
from imgkit.metadata import Metadata, nanometers

MAX_SIDE = 1_000_000
MAX_DEPTH = 20_000
KEEP: Any = ...  # an argument that was not given, where None has a meaning
_WAVELENGTHS = re.compile(r"(\d+\.?\d*)\s*(?:nm|[uµ]m)?(?:\s*-\s*(\d+\.?\d*))?\s*(nm|[uµ]m)", re.IGNORECASE)


def check_samples(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    height, width, depth = shape
    if min(shape) < 1:
        raise ImgkitError(f"{name}: the image is empty ({width} × {height} × {depth})")
    if max(height, width) > MAX_SIDE or depth > MAX_DEPTH:
        raise ImgkitError(
            f"{name}: {width:,} × {height:,} × {depth:,} is past the limit of {MAX_SIDE:,} pixels a side "
            f"and {MAX_DEPTH:,} bands; split it, or check its header"
        )
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        kind = "complex" if dtype.kind == "c" else dtype.name
        raise ImgkitError(f"{name}: {kind} samples are not supported; convert them to integers or floats")


class Cube:
    """Width × height × depth samples, wrapped without a copy.

    Parameters
    ----------
    array : array_like
        A NumPy array with any strides, a masked array, a memory map, an ``xarray.DataArray``,
        or a lazy array (Dask, Zarr, h5py).
    axes : str, optional
        The order of the axes: ``"yxb"`` (the default), ``"xyb"`` for (W, H, Depth), ``"byx"`` for rasterio's.
    nodata : float, optional
        The value that marks a missing sample.
    wavelengths : array_like, optional
        One a band, in nanometers.

    Examples
    --------
    >>> cube = imgkit.Cube(np.zeros((640, 480, 8), np.uint16), axes="xyb")
    >>> cube.width, cube.height, cube.depth
    (640, 480, 8)
    """

    source: Source
    metadata: Metadata
    name: str
    nodata: float | None

    def __init__(
        self, array: Any, axes: str | None = None, nodata: float | None = None, wavelengths: Any = None
    ) -> None:
        metadata, name = Metadata(), "array"
        if isinstance(array, Cube) and axes in (None, "yxb"):
            source, metadata, name = array.source, array.metadata, array.name
            nodata = array.nodata if nodata is None else nodata
        else:
            if hasattr(array, "coords"):
                array, axes, metadata, fill = unlabel(array, axes)
                nodata = fill if nodata is None else nodata
            source = _source_of(array, axes)
        if wavelengths is not None:
            metadata = metadata._replace(wavelengths=np.array(wavelengths, float))
            if np.shape(wavelengths) != source.shape[2:] or not np.isfinite(wavelengths).all():
                raise UsageError(f"{source.shape[2]} bands need as many finite wavelengths, not {np.size(wavelengths)}")
        self._adopt(source, metadata, name, nodata)

    def _adopt(self, source: Source, metadata: Metadata, name: str, nodata: float | None) -> None:
        if nodata is not None and not isinstance(nodata, Real):
            raise UsageError(f"nodata must be a number or None, not {nodata!r}")
        if nodata is not None or source.nodata is not None:
            source = Selection(source, source.window, np.arange(source.shape[2]), nodata)
        self.source, self.metadata, self.name, self.nodata = source, metadata, name, nodata

    @classmethod
    def of(cls, source: Source, metadata: Metadata, name: str, nodata: float | None = None) -> Cube:
        cube = cls.__new__(cls)
        cube._adopt(source, metadata, name, nodata)
        return cube

    @property
    def shape(self) -> tuple[int, int, int]:
        """(rows, columns, bands)"""
        return self.source.shape

    @property
    def height(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1]

    @property
    def depth(self) -> int:
        return self.shape[2]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    @property
    def wavelengths(self) -> Array | None:
        """In nanometers; None if unknown."""
        return self.metadata.wavelengths

    @property
    def band_names(self) -> list[str] | None:
        return None if self.metadata.names is None else self.metadata.names.tolist()

    @property
    def good_bands(self) -> Array:
        """False for each band that the file marks bad."""
        return np.ones(self.depth, bool) if self.metadata.good is None else self.metadata.good

    @property
    def file_bands(self) -> Array:
        """Each band's index before any selection."""
        return np.arange(self.depth) if self.metadata.file_bands is None else self.metadata.file_bands

    def select(self, bands: Any = None, window: Any = None) -> Cube:
        """Some bands or a rectangle of this cube. Nothing is read.

        Parameters
        ----------
        bands : int, slice, str or a sequence of them, optional
            Indices from 0, a boolean mask, band names, ``"640nm"`` for the nearest band, or ``"450-900nm"``.
            Spectral operators use a bad band that is chosen here, unless only a wavelength range covers it.
        window : tuple, optional
            ``(x, y, width, height)``, or slices ``(rows, columns)``.

        Returns
        -------
        Cube
        """
        region, picks, metadata = self._region(window), np.arange(self.depth), self.metadata
        if bands is not None:
            picks, named = self.find_bands(bands)
            metadata = metadata.of_bands(picks, self.depth)
            if metadata.used is not None:
                metadata = metadata._replace(used=metadata.used | named)
        source = Selection(self.source, region, picks, self.nodata)
        return Cube.of(source, metadata.regridded(region.top, region.left), self.name, self.nodata)

    def spectral(self) -> Cube:
        """This cube without the bad bands, as spectral operators see it."""
        used = self.metadata.used
        if used is not None and not used.any():
            raise ImgkitError(f"{self.name}: every band is marked bad; choose bands by number to use them anyway")
        return self if used is None or used.all() else self.select(np.flatnonzero(used))

    def find_bands(self, bands: Any) -> tuple[Array, Array]:
        """The indices that `select` would take, and whether each was asked for by name."""
        if isinstance(bands, str | slice) or np.ndim(bands if not isinstance(bands, list | tuple) else []) == 0:
            bands = [bands]
        if len(bands) == self.depth and all(isinstance(band, bool | np.bool_) for band in bands):
            bands = np.flatnonzero(bands)
        found = [(index, named) for band in bands for indices, named in [self._find(band)] for index in indices]
        if not found:
            raise UsageError(f"{self.name}: no band is selected")
        return np.array([index for index, _ in found], np.intp), np.array([named for _, named in found])

    def _find(self, band: Any) -> tuple[Any, bool]:
        if isinstance(band, slice):
            return range(self.depth)[band], True
        if isinstance(band, Integral) and not isinstance(band, bool):
            if not -self.depth <= int(band) < self.depth:
                raise UsageError(f"{self.name}: no band has index {band}; the indices run from 0 to {self.depth - 1}")
            return [int(band) % self.depth], True
        if isinstance(band, str) and band in (self.band_names or ()):
            return [(self.band_names or []).index(band)], True
        match = _WAVELENGTHS.fullmatch(band.strip()) if isinstance(band, str) else None
        if not match:
            names = f"; its names are {str(self.band_names)[1:-1][:200]}" if self.band_names else ""
            raise UsageError(
                f"{self.name}: {band!r} is no band number, band name, wavelength (640nm) or range (450-900nm){names}"
            )
        if self.wavelengths is None:
            raise UsageError(f"{self.name}: has no wavelengths, so {band} cannot be found; choose bands by number")
        ends = nanometers([float(match[1]), float(match[2] or match[1])], match[3])
        assert ends is not None
        first, last = self.wavelengths.min(), self.wavelengths.max()
        if match[2]:
            indices = np.flatnonzero((self.wavelengths >= ends.min()) & (self.wavelengths <= ends.max()))
        else:
            indices = np.argsort(abs(self.wavelengths - ends[0]), kind="stable")[
                : int(0.85 * first <= ends[0] <= 1.15 * last)
            ]
        if not len(indices):
            raise UsageError(f"{self.name}: no band lies at {band}; the bands span {first:g}-{last:g}nm")
        return indices, not match[2]

    def _region(self, window: Any) -> Window:
        if window is None:
            return self.source.window
        if len(window) == 2 and all(isinstance(part, slice) and part.step in (None, 1) for part in window):
            region = Window(*window[0].indices(self.height)[:2], *window[1].indices(self.width)[:2])
        elif len(window) == 4 and all(isinstance(part, Integral) for part in window):
            x, y, width, height = map(int, window)
            region = Window(y, y + height, x, x + width)
        else:
            raise UsageError(f"a window is (x, y, width, height) or two slices without steps, not {window!r}")
        if min(region) < 0 or min(region.shape) < 1 or region.bottom > self.height or region.right > self.width:
            raise UsageError(f"{self.name}: window {window} is empty or leaves the {self.width} × {self.height} image")
        return region

    def read(self, masked: bool = False, threads: int | None = None) -> Array:
        """The samples as stored, (rows, columns, bands); with `masked`, as a masked array that hides invalid ones."""
        with using_threads(threads):
            block = collect(self.source)
        return np.ma.MaskedArray(block.values, block.invalid()) if masked else block.values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        source = self.source
        if source.in_memory and not copy:
            return np.asarray(source.read(source.window, np.arange(self.depth)).array(), dtype)
        return np.asarray(self.read(), dtype)

    def __enter__(self) -> Cube:
        return self

    def __exit__(self, *exception: object) -> None:
        """A cube opens its files only while it reads them, so there is nothing to close."""

    def __repr__(self) -> str:
        nodata = "" if self.nodata is None else f", nodata {self.nodata:g}"
        return f"<Cube {self.name}: {self.width} wide, {self.height} high, {self.depth} bands, {self.dtype}{nodata}>"


def _source_of(array: Any, axes: str | None) -> Source:
    if not all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__")):
        array = np.asarray(array)
    dimensions = len(array.shape)
    if dimensions not in (2, 3):
        raise UsageError(f"a cube has 2 or 3 axes, but this array has shape {tuple(array.shape)}")
    order = (axes or "yxb").replace("b", "b" if dimensions == 3 else "")
    if sorted(order) != sorted("yxb"[:dimensions]):
        raise UsageError(f"axes must name x, y and b once each, as in 'xyb', not {axes!r}")
    sizes = dict(zip(order, array.shape, strict=True))
    check_samples("array", tuple(sizes.get(axis, 1) for axis in "yxb"), np.dtype(array.dtype))
    if not isinstance(array, np.ndarray):
        return LazyArraySource(array, order)
    mask = np.asarray(getattr(array, "mask", False))
    source = ArraySource(
        as_rows_columns_bands(np.asarray(array), order), as_rows_columns_bands(mask, order) if np.ndim(mask) else None
    )
    source.files = (str(name),) if (name := getattr(array, "filename", None)) else ()
    return source
