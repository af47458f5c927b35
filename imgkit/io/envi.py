"""ENVI: a text header beside raw samples."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from imgkit._engine.block import Array
from imgkit._engine.raw import File, RawLayout, RawSource, Scratch
from imgkit.cube import Cube, check_samples
from imgkit.errors import ImgkitError, damage_reported, warn
from imgkit.io import crs, envi_header, envi_map
from imgkit.metadata import Metadata, nanometers, parse_nodata

TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
DATA_EXTENSIONS = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".envi", ".cube", ".hyspex", ".sli")
_LISTS = {"wavelengths": "wavelength", "fwhm": "fwhm", "scales": "data gain values", "offsets": "data offset values"}


def _existing(names: list[str]) -> list[str]:
    """Those of these files of one folder that exist, in any letter case if none does as it is spelled."""
    if exact := [name for name in names if os.path.isfile(name)]:
        return exact
    folder = os.path.dirname(names[0])
    listing = sorted(os.listdir(folder or "."))
    found = [
        os.path.join(folder, each)
        for name in names
        for each in listing
        if each.lower() == os.path.basename(name).lower()
    ]
    return [name for name in found if os.path.isfile(name)]


def header_of(data: str) -> str | None:
    plain = data.removesuffix(".gz")
    return next(iter(_existing([f"{stem}.hdr" for stem in (data, plain, os.path.splitext(plain)[0])])), None)


def data_of(header: str) -> list[str]:
    return _existing([header[:-4] + extension + packed for packed in ("", ".gz") for extension in DATA_EXTENSIONS])


def describes_raw_data(data: str) -> bool:
    header = header_of(data)
    return header is not None and "tiff" not in envi_header.read(header).get("file type", "").lower()


def read(name: str) -> Cube:
    is_header = name.lower().endswith(".hdr")
    header = name if is_header else header_of(name)
    if header is None:
        raise ImgkitError(f"{name}: not a TIFF, PNG, JPEG or .npy image, and no ENVI header (.hdr) lies beside it")
    fields = envi_header.read(header)
    layout = _layout(header, fields)
    end = int(layout.offsets[0]) + layout.size
    candidates = data_of(header) if is_header else [name]
    if not candidates:
        height, width, depth = layout.shape
        raise ImgkitError(
            f"{header}: the data file is missing for this {width} × {height} × {depth} header; "
            f"put it beside the header, as {os.path.basename(header)[:-4]}.img"
        )
    if len(fitting := [each for each in candidates if os.path.getsize(each) == end] or candidates) > 1:
        raise ImgkitError(f"{header}: could describe {' or '.join(fitting[:3])}; name the data file instead")
    file = File(fitting[0])
    if fields.get("file compression", "0") != "0" or file.name.endswith(".gz"):
        file = _Gzipped(file, end)
    else:
        file.require(end)
        if file.size - end >= max(layout.size // layout.shape[0], 4096):
            warn(f"{file.name}: holds {file.size:,} bytes, but its header describes only {end:,}; check the header")
    source = RawSource(file, layout)
    source.files = (file.path, os.path.abspath(header))
    nodata = parse_nodata(fields.get("data ignore value"), header)
    return Cube.of(source, _metadata(header, fields, layout.shape[2]), name, nodata)


def _layout(header: str, fields: dict[str, str]) -> RawLayout:
    def whole(key: str, default: int | None = None) -> int:
        if key not in fields and default is not None:
            return default
        if not (match := re.fullmatch(r"\+?([0-9]{1,18})(\.0*)?\s*(;.*)?", fields.get(key, ""))):
            found = repr(fields[key][:40]) if key in fields else "missing"
            raise ImgkitError(f"{header}: `{key}` is {found}; it must be a whole number")
        return int(match[1])

    shape, code, order = (whole("lines"), whole("samples"), whole("bands")), whole("data type"), whole("byte order", 0)
    if code not in TYPES or order > 1:
        raise ImgkitError(f"{header}: data type {code} in byte order {order} is unknown; check the header")
    dtype = np.dtype("<>"[order] + TYPES[code])
    check_samples(header, shape, dtype)
    interleave = fields.get("interleave", "bsq" if shape[2] == 1 else "missing").split(";")[0].strip().lower()
    if interleave not in ("bsq", "bil", "bip"):
        raise ImgkitError(f"{header}: `interleave` is {interleave[:40]}; it must be bsq, bil or bip")
    if any(re.search("[1-9]", fields.get(f"{kind} frame offsets", "")) for kind in ("major", "minor")):
        raise ImgkitError(f"{header}: frame offsets are not supported; convert the file with gdal_translate")
    return RawLayout(shape, dtype, interleave, whole("header offset", 0))


def _metadata(header: str, fields: dict[str, str], depth: int) -> Metadata:
    def numbers(key: str, counts: tuple[int, ...] = (depth,)) -> Array | None:
        if key not in fields:
            return None
        words = fields[key].replace(",", " ").split()
        try:
            if len(words) in counts and np.isfinite(values := np.array(words, float)).all():
                return values
        except ValueError:
            pass
        warn(f"{header}: ignoring `{key}`, which should list {counts[-1]} numbers")
        return None

    lists = {name: numbers(key) for name, key in _LISTS.items()}
    unit, stated = fields.get("wavelength units"), lists["wavelengths"]
    lists["wavelengths"] = None if stated is None else nanometers(stated, unit)
    lists["fwhm"] = None if stated is None or lists["fwhm"] is None else nanometers(lists["fwhm"], unit, stated)
    good, defaults = numbers("bbl"), numbers("default bands", (1, 3))
    if defaults is not None and not all(band in range(1, depth + 1) for band in defaults.tolist()):
        warn(f"{header}: ignoring `default bands`, which are not among bands 1 to {depth}")
        defaults = None
    names = envi_header.items(fields.get("band names", ""))
    return Metadata(
        names=np.array(names, object) if len(names) == depth else None,
        good=None if good is None else good != 0,
        used=None if good is None else good != 0,
        default_bands=None if defaults is None else tuple(int(band) - 1 for band in defaults),
        georef=envi_map.read(header, fields),
        sensor=fields.get("sensor type"),
    )._replace(**lists)  # type: ignore[arg-type]


class _Gzipped(File):
    """Unpacked into a scratch file when it is first read, since gzip cannot seek."""

    def __init__(self, packed: File, size: int) -> None:
        vars(self).update(vars(packed))
        self.size, self.lock = size, threading.Lock()
        self.scratch: Scratch | None = None
        packed.require(size // 1032, f"{size:,} bytes of samples need over")
        with open(self.path, "rb") as file:
            file.seek(max(packed.size - 4, 0))
            stated = int.from_bytes(file.read(), "little")
        if stated != size % 2**32:  # truncated, or just in several parts
            self.unpacked()

    def unpacked(self) -> Scratch:
        from isal import igzip

        with self.lock:
            if self.scratch is None:
                scratch, done = Scratch(), 0
                with damage_reported(self.name), igzip.open(self.path) as file:
                    while done <= self.size and (data := file.read(1 << 22)):
                        with scratch.descriptor() as descriptor, open(descriptor, "wb", closefd=False) as out:
                            done += out.write(data)
                if done < self.size:
                    raise ImgkitError(
                        f"{self.name}: truncated: unpacks to {done:,} of {self.size:,} bytes; copy it again"
                    )
                self.scratch = scratch
            return self.scratch

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        with self.unpacked().descriptor() as descriptor:
            yield descriptor


def write(data_path: str, header_path: str, cube: Cube) -> None:
    metadata, dtype = cube.metadata, np.dtype("<i2") if cube.dtype == np.int8 else cube.dtype.newbyteorder("<")
    dtype = np.dtype("<f4") if dtype == np.float16 else dtype
    code = next(code for code, name in TYPES.items() if np.dtype(f"<{name}") == dtype)
    interleave = "bsq" if cube.source.planar else "bip"
    fields = {
        **{"samples": cube.width, "lines": cube.height, "bands": cube.depth, "header offset": 0},
        **{"file type": "ENVI Standard", "data type": code, "interleave": interleave, "byte order": 0},
        **envi_map.fields(cube.name, metadata.georef and crs.for_envi(cube.name, metadata.georef)),
    }
    if cube.nodata is not None:
        fields["data ignore value"] = cube.nodata
    if metadata.wavelengths is not None:
        fields["wavelength units"] = "Nanometers"
    lists = {key: getattr(metadata, name) for name, key in _LISTS.items()} | {
        "band names": metadata.names,
        "bbl": None if metadata.good is None else metadata.good.astype(int),
        "default bands": metadata.default_bands and [band + 1 for band in metadata.default_bands],
    }
    fields |= {key: envi_header.braced(values) for key, values in lists.items() if values is not None}
    with open(data_path, "wb") as file:
        RawLayout(cube.shape, dtype, interleave).write(file.fileno(), cube.source)
    with open(header_path, "w", encoding="utf-8") as text:
        text.write("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items()))
