import gzip
import json
import warnings

import imagecodecs
import numpy as np
import pytest
from cases import floats_of, noise, write_envi, write_tiff
from PIL import Image

import imgkit
from imgkit.io import spectrum

VALUES = noise((7, 9, 3), np.int16)


@pytest.mark.parametrize("interleave", ["bsq", "Bil", "BIP"])
@pytest.mark.parametrize(("dtype", "offset"), [("<i2", 0), (">u2", 127), (">f4", 3), ("u1", 0)])
def test_envi_layouts(tmp_path, interleave, dtype, offset):
    values = noise((7, 9, 6), dtype, high=256)
    cube = imgkit.open(write_envi(tmp_path / "a.img", values, interleave, offset=offset))
    np.testing.assert_array_equal(cube, values)
    np.testing.assert_array_equal(cube.select([4, 0], (2, 1, 5, 4)), values[1:5, 2:7, [4, 0]])
    np.testing.assert_array_equal(cube.select(3), values[:, :, 3:4])


@pytest.mark.parametrize(
    ("data", "header"), [("a", "a.hdr"), ("a.img", "a.img.hdr"), ("A.RAW", "a.HDR"), ("a.b.dat", "a.b.hdr")]
)
def test_envi_names(tmp_path, data, header):
    write_envi(tmp_path / data, VALUES, header=tmp_path / header)
    for name in (data, header):
        np.testing.assert_array_equal(imgkit.open(tmp_path / name), VALUES)


@pytest.mark.parametrize(("start", "encoding"), [("\ufeff", "utf-8"), ("", "latin-1")])
def test_envi_header_as_tools_write_it(tmp_path, start, encoding):
    values = VALUES.copy()
    values[0, 0] = -9999
    write_envi(tmp_path / "a.img", values).write_bytes(
        f"{start}ENVI\r\n; lines = 1 "
        f"{{\r\ndescription = {{a\r\nbands = 99}}\r\nSAMPLES=9\r\nLines  =\t7\r\nbands = 3\r\nsensor type =\r\n"
        "data  type = 2\r\ninterleave = BSQ\r\nwavelength units = µm\r\nwavelength =\r\n{\r\n0.45\r\n,0.55\r\n"
        ",0.5,}\r\n"
        "data ignore value = -9.999e+003\r\nbbl = {1.0, 0, 1}\r\nfwhm = {}".encode(encoding)
    )
    cube = imgkit.open(tmp_path / "a.img")
    assert (cube.wavelengths.tolist(), cube.good_bands.tolist()) == ([450, 550, 500], [True, False, True])
    assert imgkit.brightness_stats(cube).count.tolist() == [62] * 3
    by_range, by_number = (imgkit.edge_map(cube.select(bands), "sobel") for bands in ("400-600nm", [0, 1, 2]))
    np.testing.assert_array_equal(by_range, imgkit.edge_map(imgkit.Cube(values[:, :, ::2], nodata=-9999), "sobel"))
    np.testing.assert_array_equal(by_number, imgkit.edge_map(imgkit.Cube(values, nodata=-9999), "sobel"))


@pytest.mark.parametrize(
    "line",
    ["default bands = {0,1,9}", "wavelength = {1,2}", "map info = {UTM, 1, x}", "coordinate system string = {PROJCS[}"],
)
def test_damaged_metadata_is_a_warning(tmp_path, line):
    with pytest.warns(imgkit.ImgkitWarning, match=line.partition(" =")[0]):
        cube = imgkit.open(write_envi(tmp_path / "a.img", VALUES, extra=line))
    np.testing.assert_array_equal(imgkit.preview(cube), imgkit.preview(VALUES))


def test_gzipped_envi(tmp_path):
    header = write_envi(tmp_path / "a.img", VALUES, extra="file compression = 1", offset=10)
    raw = (tmp_path / "a.img").read_bytes()
    for packed in (gzip.compress(raw), gzip.compress(raw[:50]) + gzip.compress(raw[50:])):
        (tmp_path / "a.img").write_bytes(packed)
        np.testing.assert_array_equal(imgkit.open(header), VALUES)


def test_png_jpeg_and_npy(tmp_path):
    deep = noise((7, 9, 4), high=65536)
    deep[:2, :, 3] = 0
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    np.testing.assert_array_equal(
        floats_of(imgkit.open(tmp_path / "a.png")), np.where(deep[:, :, 3:], deep[:, :, :3], np.nan)
    )
    Image.new("RGB", (9, 7), (200, 100, 50)).save(tmp_path / "a.jpg")
    np.testing.assert_allclose(imgkit.brightness_stats(tmp_path / "a.jpg").mean, [200, 100, 50], atol=2)
    for array in (VALUES, np.asfortranarray(VALUES), VALUES.astype(">f8"), VALUES[:, :, 0] > 99):
        np.save(tmp_path / "a.npy", array)
        np.testing.assert_array_equal(imgkit.open(tmp_path / "a.npy"), np.atleast_3d(array))
        np.testing.assert_allclose(imgkit.edge_map(tmp_path / "a.npy"), imgkit.edge_map(array), rtol=1e-4)


def test_one_file_a_band(tmp_path):
    values = noise((7, 9, 3), np.uint8, high=256)
    for number, band in zip((1, 2, 10), np.moveaxis(values, 2, 0), strict=True):
        Image.fromarray(band).convert("RGB" if number == 2 else "L").save(tmp_path / f"IMG_{number}.png")
    np.testing.assert_array_equal(imgkit.open(tmp_path / "IMG_*.png"), values)
    Image.new("L", (3, 3)).save(tmp_path / "IMG_11.png")
    with pytest.raises(imgkit.ImgkitError, match=r"9 × 7: IMG_1.png.*3 × 3: IMG_11.png"):
        imgkit.open(tmp_path / "IMG_*.png")
    assert imgkit.open(write_tiff(tmp_path / "IMG_[1].tif", values)).depth == 3


def test_arrays_are_not_copied():
    array = noise((9, 7, 3))
    array.flags.writeable = False
    cube = imgkit.Cube(array, axes="xyb")
    assert (cube.width, cube.height, cube.depth) == (9, 7, 3)
    assert np.shares_memory(np.asarray(cube.select(slice(2), (slice(1, 4), slice(None)))), array)


def test_labelled_and_lazy_arrays(tiny_strips):
    import dask.array
    import xarray
    import zarr

    values = noise((30, 40, 3))
    expected = imgkit.edge_map(imgkit.Cube(values, nodata=values[0, 0, 0]))
    coords = {"wavelength": ("wavelength", [0.4, 0.5, 0.6], {"units": "um"})}
    labelled = xarray.DataArray(values.T, coords, ("wavelength", "x", "y"), attrs={"_FillValue": values[0, 0, 0]})
    assert imgkit.Cube(labelled).wavelengths.tolist() == [400, 500, 600]
    tiny_strips()
    lazy = [dask.array.from_array(values, 7), zarr.array(values, chunks=(8, 16, 2))]
    for cube in [labelled, labelled.chunk(9), *(imgkit.Cube(each, nodata=values[0, 0, 0]) for each in lazy)]:
        np.testing.assert_allclose(imgkit.edge_map(cube), expected, rtol=1e-4)


def test_hdf5_datasets(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        np.testing.assert_array_equal(imgkit.Cube(file.create_dataset("a", data=VALUES.T), "bxy"), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "400,0.5\n500,1.25\n600,2\n",
        "\ufeffLeaf 3, upper side\r\n\r\nwavelength (nm),value\r\n400,0.5\r\n\r\n500,1.25\r\n600,2\r\n,\r\n",
        "Wellenlänge;Wert\n400;0,5\n500;1,25\n600;2\n",
        "0,4\t0,5\n0,5\t1,25\n0,6\t2\n",
        '"value","nm"\n"0,5","400"\n"1,25","500"\n"2","600"\n',
        "# exported\n 400.0   0.5\n 500.0  1.25\n 600.0   2\n",
        ",wavelength,value\n0,400,0.5\n1,500,1.25\n2,600,2\n",
        "sample,nm,R\n,(nm),-\nleaf,400,0.5\nleaf,500,1.25\nleaf,600,2\n",
        "400,500,600\n0.5,1.25,2\n",
    ],
)
def test_spectra_with_wavelengths(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert [each.tolist() for each in spectrum.read(str(tmp_path / "a.csv"))] == [[0.5, 1.25, 2], [400, 500, 600]]


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n1.25\n2\n",
        "mean value\n0,5\n1,25\n2\n",
        "0.5,1.25,2",
        "band,value\n1,0.5\n2,1.25\n3,2",
        "1,0.5\n2,1.25\n3,2",
    ],
)
def test_spectra_without_wavelengths(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    values, wavelengths = spectrum.read(str(tmp_path / "a.csv"))
    assert (values.tolist(), wavelengths) == ([0.5, 1.25, 2], None)


def test_real_files(real_data, cli):
    for name, expected in json.loads((real_data / "expected.json").read_text()).items():
        if name.startswith("pixelart"):
            continue
        ran, plane = cli("stats", real_data / name, "--json", "--quiet"), []
        if "error" in expected:
            cause = next(word for word in ("complex", "--plane", "data file is missing") if word in expected["error"])
            assert (ran.status, cause in ran.err) == (1, True), name
            if cause != "--plane":
                continue
            plane = ["--plane", 2]
        else:
            found = json.loads(ran.out)
            assert [found["width"], found["height"], len(found["bands"])] == [
                expected[key] for key in ("width", "height", "bands")
            ], name
            for key in {"count", "min", "max", "mean", "std"} & set(expected):
                actual, wanted = (
                    np.array(each, float) for each in ([band[key] for band in found["bands"]], expected[key])
                )
                np.testing.assert_allclose(
                    actual, wanted, rtol=1e-9, atol=16 * ("lossy" in expected.get("note", "")), err_msg=name
                )
        for command in ("edges", "preview"):
            assert cli(command, real_data / name, "out.png", "--overwrite", *plane).status == 0, name


def test_real_default_bands(real_data):
    with warnings.catch_warnings(action="ignore"):
        samson = imgkit.open(real_data / "scenes/samson/samson_1.img")
    np.testing.assert_array_equal(imgkit.preview(samson), imgkit.preview(samson, [84, 49, 9]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nm,R\n400,#DIV/0!\n500,1.5\n600,2", "line 2"),
        ("nm;R\n900;0,5\n1.000;0,6\n1.100;0,7", "thousands"),
        ("wavelength,R\n400,\n500,\n600,", "no values"),
        ("a,b,c\n1.5,2,3\n4,5,6\n7,8,9", "3 columns"),
        ("nm,R\n", "no rows"),
    ],
)
def test_doubtful_spectra_are_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(imgkit.ImgkitError, match=cause):
        spectrum.read(str(tmp_path / "a.csv"))


def test_a_list_may_mix_relative_and_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = noise((4, 5, 2))
    first, second = (write_tiff(tmp_path / f"band_{at}.tif", values[:, :, at, None]) for at in range(2))
    np.testing.assert_array_equal(imgkit.open([first, second.name]), values)
    assert imgkit.open([first, second]).name == str(tmp_path / "band_*")
