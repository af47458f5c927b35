import numpy as np
import pytest
import rasterio
from cases import floats_of, noise, rgba, write_envi
from rasterio import Affine
from rasterio.control import GroundControlPoint

import imgkit

VALUES = noise((12, 20, 3), np.int16, high=9)
NORTH_UP = Affine(30, 0, 500_000, 0, -30, 4_000_000)


def scene(path, transform=NORTH_UP, crs="EPSG:32633", point=False, **options):
    driver = "GTiff" if path.suffix == ".tif" else "ENVI"
    with rasterio.open(path, "w", driver, 20, 12, 3, crs, transform, "int16", 3, **options) as dataset:
        dataset.write(VALUES.transpose(2, 0, 1))
        if point:
            dataset.update_tags(AREA_OR_POINT="Point")
    return imgkit.Cube(imgkit.open(path), wavelengths=[450, 550.5, 650])


def gdal_open(path):
    return rasterio.open(path.with_suffix(".img") if path.suffix == ".hdr" else path)


@pytest.mark.parametrize("source", ["in.tif", "in.img"])
@pytest.mark.parametrize("target", ["out.tif", "out.hdr"])
@pytest.mark.parametrize("transform", [NORTH_UP, NORTH_UP @ Affine.rotation(25), NORTH_UP @ Affine.scale(1, -2)])
@pytest.mark.parametrize("crs", ["EPSG:32733", "EPSG:4326", "EPSG:3035"])
def test_gdal_reads_back_the_same(tmp_path, source, target, transform, crs):
    cube = scene(tmp_path / source, transform, crs, point=crs == "EPSG:4326")
    imgkit.save(tmp_path / target, imgkit.pool(cube.select(window=(4, 2, 16, 10)), 2, "max"))
    with gdal_open(tmp_path / target) as dataset, rasterio.open(tmp_path / source) as original:
        assert dataset.transform.almost_equals(original.transform @ Affine.translation(4, 2) @ Affine.scale(2), 1e-6)
        assert (dataset.crs.to_dict(), dataset.nodata) == (original.crs.to_dict(), 3)
        assert [float(dataset.tags(band)["wavelength"]) for band in (1, 2, 3)] == [450, 550.5, 650]
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), imgkit.open(tmp_path / target))


def test_without_rasterio_utm_carries_over_and_the_rest_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("imgkit.io.crs.find_spec", lambda name: None)
    imgkit.save(tmp_path / "a.hdr", scene(tmp_path / "in.tif"))
    imgkit.save(tmp_path / "b.tif", tmp_path / "a.hdr")
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.transform) == (32633, NORTH_UP)
    with pytest.warns(imgkit.ImgkitWarning, match="coordinate system is dropped"):
        imgkit.save(tmp_path / "c.hdr", scene(tmp_path / "in.tif", crs="EPSG:3035"))


def test_control_points_follow_a_window(tmp_path):
    points = [GroundControlPoint(row, column, 10 + column, 50 - row) for row, column in ((0, 0), (0, 20), (12, 0))]
    imgkit.save(tmp_path / "a.tif", scene(tmp_path / "in.tif", None, gcps=points).select(window=(4, 2, 5, 5)))
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert [(each.row, each.col, each.x) for each in dataset.gcps[0]] == [(-2, -4, 10), (-2, 16, 30), (10, -4, 10)]


@pytest.mark.parametrize("name", ["a.tif", "a.hdr", "a.npy"])
def test_arrays_saved_like_their_scan(tmp_path, name):
    cube, path = scene(tmp_path / "in.tif"), tmp_path / name
    strength = np.full((12, 20), 3, np.float32)  # equal to the scan's nodata by chance
    strength[0] = np.nan
    imgkit.save(path, strength, like=cube)
    np.testing.assert_array_equal(floats_of(imgkit.open(path))[:, :, 0], strength)
    imgkit.save(path, VALUES, like=cube, overwrite=True)
    np.testing.assert_array_equal(imgkit.open(path), VALUES)
    if name != "a.npy":
        saved = imgkit.open(path)
        assert (saved.nodata, saved.wavelengths[1], saved.metadata.georef.transform) == (3, 550.5, NORTH_UP.to_gdal())
    imgkit.save(path, np.ma.masked_equal(VALUES, 2), overwrite=True)
    np.testing.assert_array_equal(floats_of(imgkit.open(path)), np.where(VALUES == 2, np.nan, VALUES))


def test_a_preview_as_a_geotiff(tmp_path):
    cube = scene(tmp_path / "in.tif")
    picture = imgkit.preview(cube, 0)
    imgkit.save(tmp_path / "a.tif", picture, like=cube)
    with rasterio.open(tmp_path / "a.tif") as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), rgba(picture))
        assert (dataset.colorinterp[3].name, dataset.transform) == ("alpha", NORTH_UP)


@pytest.mark.parametrize(("name", "expected"), [("a.tif", "a}, <µ>\nbands = 9"), ("a.hdr", "a); <µ> bands = 9")])
def test_band_names_stay_text(tmp_path, name, expected):
    cube = imgkit.open(write_envi(tmp_path / "in.img", VALUES, extra="bbl = {1,0,1}\ndefault bands = {3,1,2}"))
    cube.metadata = cube.metadata._replace(names=np.array(["a}, <µ>\nbands = 9", "=1+1", "x"]))
    imgkit.save(tmp_path / name, cube)
    saved = imgkit.open(tmp_path / name)
    assert (saved.band_names, saved.good_bands[1], saved.metadata.default_bands) == (
        [expected, "=1+1", "x"],
        False,
        (2, 0, 1),
    )


@pytest.mark.parametrize(
    ("option", "value", "pixel"), [("--zoom", 2, 15), ("--max-size", 10, 60), ("--max-size", 15, 40)]
)
def test_scaled_previews_stay_in_place(cli, tmp_path, option, value, pixel):
    scene(tmp_path / "in.tif")
    cli("preview", "in.tif", "a.tif", option, value)
    with rasterio.open("a.tif") as dataset:
        assert dataset.transform.almost_equals(Affine(pixel, 0, 500_000, 0, -pixel, 4_000_000))


def test_a_mask_saved_like_its_scan_keeps_the_gaps(tmp_path):
    band = scene(tmp_path / "in.tif").select(0)
    imgkit.save(tmp_path / "a.tif", imgkit.threshold(band, 4), like=band)
    np.testing.assert_array_equal(
        floats_of(imgkit.open(tmp_path / "a.tif")), np.where(VALUES == 3, np.nan, VALUES > 4)[:, :, :1]
    )


@pytest.mark.parametrize("name", ["a.dat.hdr", "a.hdr"])
def test_a_new_header_never_takes_over_another_scan(tmp_path, name):
    write_envi(tmp_path / "a.dat", VALUES)
    with pytest.raises(imgkit.ImgkitError, match="another name"):
        imgkit.save(tmp_path / name, VALUES[:3], overwrite=True)
    np.testing.assert_array_equal(imgkit.open(tmp_path / "a.dat"), VALUES)
