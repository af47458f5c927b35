import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from cases import PINES, SENTINEL, floats_of, noise, rgba, write_envi
from PIL import Image

import imgkit
from imgkit import _core
from imgkit.cli import options


def picture(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGBA"))


@pytest.mark.parametrize("method", ["material", "sobel", "signature", "angle", "pearson"])
def test_edges(cli, method):
    expected = imgkit.edge_map(imgkit.open(PINES).select([0, 1, 2, 19], (5, 10, 100, 60)), method)
    for name in ("a.png", "a.npy", "a.tif"):
        assert cli("edges", PINES, name, "--method", method, "--bands", "1-3,20", "--window", "5,10,100,60") == (
            0,
            "",
            "",
        )
    np.testing.assert_array_equal(picture("a.png"), rgba(imgkit.preview(expected)))
    np.testing.assert_array_equal(np.load("a.npy"), expected)
    np.testing.assert_array_equal(np.asarray(imgkit.open("a.tif"))[:, :, 0], expected)


def test_masks_keep_missing_pixels(cli):
    nodata = np.asarray(imgkit.open(PINES))[0, 0, 4]
    band = imgkit.open(PINES, nodata=nodata).select(4)
    missing = np.isnan(floats_of(band))[:, :, 0]
    for name in ("a.png", "a.tif"):
        cli("threshold", PINES, name, "--band", 5, "--level", "20%,otsu", "--nodata", nodata)
    expected = imgkit.threshold(band, ("20%", "otsu"))
    np.testing.assert_array_equal(picture("a.png")[:, :, ::3], np.dstack([expected, ~missing]) * 255)
    np.testing.assert_array_equal(floats_of(imgkit.open("a.tif"))[:, :, 0], np.where(missing, np.nan, expected))
    cli("edges", PINES, "b.png", "--threshold", "otsu")
    np.testing.assert_array_equal(picture("b.png")[:, :, 0] > 0, imgkit.threshold(imgkit.edge_map(PINES)))
    cli("edges", PINES, "c.png", "--method", "canny", "--threshold", "60%,90%", "--sigma", 2)
    np.testing.assert_array_equal(picture("c.png")[:, :, 0] > 0, imgkit.canny(PINES, 2, "60%", "90%"))


def test_previews(cli):
    cli("preview", SENTINEL, "a.png", "--rgb", "850nm,B04,2", "--range", "0,3000")
    np.testing.assert_array_equal(picture("a.png"), rgba(imgkit.preview(SENTINEL, [3, 2, 1], range=(0, 3000))))
    cli("edges", SENTINEL, "mask.tif", "--method", "canny")
    cli("preview", SENTINEL, "b.png", "--band", 4, "--overlay", "mask.tif", "--cube")
    np.testing.assert_array_equal(
        picture("b.png"), rgba(imgkit.preview(SENTINEL, 3, overlay=imgkit.canny(SENTINEL), slices=True))
    )


def test_correlate_from_a_pixel_or_a_resampled_spectrum(cli, tmp_path):
    cube = imgkit.open(SENTINEL)
    cli("correlate", SENTINEL, "a.npy", "--pixel", "70,40")
    np.testing.assert_array_equal(np.load("a.npy"), imgkit.pearson(cube, np.asarray(cube)[40, 70]))
    (tmp_path / "ramp.csv").write_text("µm;R\n0,9;9\n0,7;7\n0,4;4\n", encoding="utf-8")
    cli("correlate", SENTINEL, "b.npy", "--spectrum", "ramp.csv")
    np.testing.assert_allclose(np.load("b.npy"), imgkit.pearson(cube, cube.wavelengths), atol=1e-6)


def test_tables(cli, tmp_path):
    values = np.dstack([np.full((2, 2), 9), [[1, 3], [9, 5]]]).astype(np.int16)
    write_envi(
        tmp_path / "a.img",
        values,
        extra="data ignore value = 9\nband names = {=1+1, b}\nwavelength={500,600}\nbbl={0,1}",
    )
    empty, band = json.loads(cli("stats", "a.img", "--json").out, parse_constant=pytest.fail)["bands"]
    assert (empty["count"], empty["mean"], empty["bad"]) == (0, None, True)
    assert [band[key] for key in ("band", "wavelength", "count", "min", "max", "mean")] == [2, 600, 3, 1, 5, 3]
    assert [row["name"] for row in csv.DictReader(io.StringIO(cli("stats", "a.img", "--csv").out))] == ["'=1+1", "b"]
    assert cli("stats", "a.img", "--bands", 2, "--nodata", "none").out.split()[8:14] == ["2", "600", "b", "4", "1", "9"]
    assert json.loads(cli("histogram", "a.img", "--json").out)["bands"][1]["counts"] == [1, 0, 1, 0, 1]
    assert cli("histogram", "a.img", "--csv", "--bins", 2).out.splitlines()[1:] == ["1,4,0,2,2", "4,7,0,1,1"]
    assert json.loads(cli("info", "a.hdr", "--json").out)["bad_bands"] == [1]
    for command, name, start in (
        ("stats", "a.pdf", b"%PDF"),
        ("histogram", "a.svg", b"<?xml"),
        ("histogram", "a.png", b"\x89PNG"),
    ):
        assert cli(command, "a.img", "--bands", 1, "--plot", name).err == ""
        assert (tmp_path / name).read_bytes().startswith(start)


def test_pool_and_palette(cli, tmp_path):
    cli("pool", PINES, "a.hdr", "--size", "4,2,5", "--op", "max")
    np.testing.assert_array_equal(imgkit.open("a.hdr"), imgkit.pool(PINES, (4, 2, 5), "max"))
    cli("palette", PINES, "classes.tif", "--colors", 5, "--spectra", "spectra.csv", "--plot", "spectra.png")
    classes = imgkit.quantize(PINES, 5)
    np.testing.assert_array_equal(np.asarray(imgkit.open("classes.tif"))[:, :, 0], classes.indices)
    np.testing.assert_array_equal(np.genfromtxt("spectra.csv", delimiter=",")[1:, 2:], classes.palette.T)
    art = noise((4, 4), np.uint8, high=256)[noise((20, 30), high=4)]
    Image.fromarray(art).save("art.png")
    cli("palette", "art.png", "b.png", "--colors", 4)
    cli("palette", "art.png", "c.png", "--tile", 8, "--tile-sheet", "sheet.png", "--tile-map", "map.json")
    np.testing.assert_array_equal([picture("b.png"), picture("c.png")], [art, art])
    assert (picture("sheet.png").shape, np.shape(json.loads((tmp_path / "map.json").read_text())["tilemap"])) == (
        (8, 96, 4),
        (3, 4),
    )


@pytest.mark.parametrize(
    "line",
    [
        "edges IN",
        "edges IN a.gif",
        "edges IN a.png --method best",
        "edges IN a.png --bands 0",
        "edges IN a.png --bands 41",
        "edges IN a.png --bands 500nm",
        "edges IN a.png --window 100,0,100,5",
        "edges IN a.png --threads 0",
        "correlate IN a.png",
        "preview IN a.png --rgb 1,2",
        "preview IN a.png --range 5,1",
        "preview IN a.png --colormap nope",
        "stats IN --json --csv",
        "threshold IN a.png",
        "pool IN a.tif --size 0",
        "stats IN --nodata x",
        "batch edges IN --out a --threshold x",
    ],
)
def test_wrong_usage_is_one_line_and_status_2(cli, line):
    ran = cli(*(PINES if word == "IN" else word for word in line.split()))
    assert (ran.status, ran.out, ran.err.count("\n"), os.listdir()) == (2, "", 1, [])


@pytest.mark.parametrize("command", [*options.SINGLE, "qa", "batch", *(f"batch {name}" for name in options.SINGLE)])
def test_the_example_in_each_help_runs(cli, command):
    os.mkdir("scans")
    for name in ("scan.tif", "scans/a.tif"):
        imgkit.save(name, imgkit.Cube(imgkit.open(PINES), wavelengths=np.linspace(400, 2400, 40)))
    example = re.search(r"Example:\s+imgkit (.*)", cli(*command.split(), "--help").out)[1]
    assert cli(*shlex.split(example))[::2] == (0, "")


def test_version_names_the_variant(cli):
    assert f"({_core.VARIANT} kernels, OpenMP o" in cli("--version").out


def test_a_fork_after_a_kernel_does_not_hang():
    program = (
        "import multiprocessing, numpy as np, imgkit\n"
        "def work(seed): return float(imgkit.edge_map(np.ones((900, 900, 4), np.uint16), threads=2).max())\n"
        "work(0)\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(work, range(2)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout
        == "[0.0, 0.0]\n"
    )


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("edges a.tif --out b.png", "right after the input"),
        ("stats a.tif b.png", "--plot"),
        ("info a b", "imgkit batch"),
    ],
)
def test_likely_mistakes_get_a_hint(cli, line, hint):
    ran = cli(*line.split())
    assert (ran.status, hint in ran.err) == (2, True)
