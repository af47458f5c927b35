"""Broken input gets one clear line, and no failure leaves a partial file."""

import gzip
import os
import resource
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from cases import ROOT, noise, write_envi, write_tiff
from PIL import Image

import imgkit
from imgkit._core import rawio

VALUES = noise((40, 50, 3), np.uint8, high=256)


def gzipped(path):
    write_envi(path, VALUES, extra="file compression = 1")
    path.write_bytes(gzip.compress(path.read_bytes()))


WRITERS = {
    "plain.tif": lambda path: write_tiff(path, VALUES),
    "tiled.tif": lambda path: write_tiff(path, VALUES, tile=(16, 16), compression="zlib"),
    "pages.tif": lambda path: tifffile.imwrite(path, VALUES.T, photometric="minisblack", metadata=None),
    "packed-pages.tif": lambda path: tifffile.imwrite(path, VALUES.T, photometric="minisblack", compression="zlib"),
    "imagej.tif": lambda path: tifffile.imwrite(path, VALUES.T, imagej=True),
    "ome.tif": lambda path: tifffile.imwrite(path, VALUES.T, photometric="minisblack", ome=True),
    "a.img": lambda path: write_envi(path, VALUES),
    "packed.img": gzipped,
    "a.png": lambda path: Image.fromarray(VALUES).save(path),
    "a.jpg": lambda path: Image.fromarray(VALUES).save(path),
    "a.npy": lambda path: np.save(path, VALUES),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_files(cli, tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole, before = (tmp_path / name).read_bytes(), set(os.listdir())
    for size in (0, 3, 9, 100, *range(200, len(whole) - 60, 211)):
        (tmp_path / name).write_bytes(whole[:size])
        ran = cli("edges", name, "out.png")
        assert (ran.status, ran.err.count("\n"), name in ran.err) == (1, 1, True), size
        assert set(os.listdir()) == before


def test_messages_name_the_cause(cli, tmp_path):
    write_envi(tmp_path / "short.img", VALUES)
    os.truncate("short.img", 1000)
    for name, text in {"empty.tif": "", "text.tif": "hello", "notes.txt": "hello"}.items():
        (tmp_path / name).write_text(text)
    causes = {
        "absent.tif": "no such file",
        "empty.tif": "empty",
        "text.tif": "not a TIFF",
        "notes.txt": "no ENVI header",
        ".": "folder",
    }
    for name, cause in (
        causes | {"short.hdr": "6,000 bytes, but the file has 1,000", "b*.tif": "no file matches"}
    ).items():
        assert cause in cli("stats", name).err


def command_line(*arguments, limits=(), **options):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for kind, value in limits:
            resource.setrlimit(kind, (value, value))

    return subprocess.run(
        [sys.executable, "-m", "imgkit", *map(str, arguments)],
        preexec_fn=limit,
        capture_output=True,
        text=True,
        **options,
    )


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="the sanitizer reserves terabytes")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    header = write_envi(tmp_path / "a.img", VALUES).read_text()
    for name, (old, new) in {
        "a": ("= 40", "= 999999"),
        "b": ("= 50", "= 1000001"),
        "c": ("= 3", "= 20001"),
        "d": ("\n", " " * 2**21 + "\n"),
    }.items():
        write_envi(tmp_path / f"{name}.img", VALUES).write_text(header.replace(old, new))
    for name, options in {"e.tif": {}, "f.tif": {"compression": "zlib"}, "g.tif": {"compression": "zstd"}}.items():
        with tifffile.TiffFile(write_tiff(tmp_path / name, VALUES, **options), mode="r+b") as tiff:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tiff.pages.first.tags[tag].overwrite(900_000, dtype=4)
    Image.fromarray(VALUES).save(tmp_path / "h.png")
    data = bytearray((tmp_path / "h.png").read_bytes())
    data[16:24] = struct.pack(">II", 900_000, 900_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "h.png").write_bytes(data)
    ran = command_line(
        "batch", "stats", tmp_path, "--out", tmp_path / "out", limits=[(resource.RLIMIT_DATA, 500 << 20)]
    )
    assert "8 failed" in ran.stdout
    assert all("limit" in line or "truncated" in line for line in ran.stderr.splitlines())


@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.hdr", "out.npy", "out.jpg"])
def test_a_full_disk_leaves_nothing(tmp_path, name):
    path = write_tiff(tmp_path / "in.tif", noise((300, 300, 2)))
    ran = command_line("edges", path, tmp_path / name, limits=[(resource.RLIMIT_FSIZE, 20_000)])
    assert (ran.returncode, ran.stderr.count("\n"), os.listdir(tmp_path)) == (1, 1, ["in.tif"])


@pytest.mark.parametrize("trouble", ["shrinks", "interrupted"])
def test_trouble_midway_keeps_the_old_output(cli, tmp_path, monkeypatch, tiny_strips, trouble):
    write_tiff(tmp_path / "in.tif", noise((300, 50, 2)))
    (tmp_path / "out.tif").write_text("old")
    transfer, calls = rawio.transfer, []

    def troubled(*arguments):
        calls.append(1)
        if len(calls) == 9:
            os.truncate("in.tif", 500) if trouble == "shrinks" else signal.raise_signal(signal.SIGINT)
        transfer(*arguments)

    monkeypatch.setattr(rawio, "transfer", troubled)
    tiny_strips()
    ran = cli("edges", "in.tif", "out.tif", "--overwrite", "--method", "sobel")
    assert (ran.status, ran.err.split()[-1]) == ((1, "again") if trouble == "shrinks" else (130, "interrupted"))
    assert (sorted(os.listdir()), (tmp_path / "out.tif").read_text()) == (["in.tif", "out.tif"], "old")


def test_outputs_never_replace_inputs(cli, tmp_path):
    write_envi(tmp_path / "a.dat", VALUES)
    os.link(write_tiff(tmp_path / "b.tif", VALUES), "link.tif")
    for source, target in (("a.dat", "a.hdr"), ("b.tif", "b.tif"), ("b.tif", "link.tif")):
        ran = cli("edges", source, target, "--overwrite")
        assert (ran.status, "is an input" in ran.err) == (1, True)
    with pytest.raises(imgkit.ImgkitError, match="is an input"):
        imgkit.save("b.tif", imgkit.edge_map("b.tif"), like="b.tif", overwrite=True)
    assert [cli("edges", "b.tif", "c.png", *more).status for more in ([], [], ["--overwrite"])] == [0, 1, 0]


@pytest.mark.parametrize("kind", ["envi", "tiff"])
def test_a_short_fuzz_finds_nothing(kind):
    ran = subprocess.run(
        [sys.executable, ROOT / "scripts/fuzz.py", kind, "--cases", "1500"], capture_output=True, text=True
    )
    assert ran.stdout.endswith("1500 cases, 0 findings\n"), ran.stdout + ran.stderr
