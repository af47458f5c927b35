"""Files that GDAL keeps beside a scan give what GDAL reads from them."""

import numpy as np
import pytest
import rasterio
from cases import floats_of, noise, write_envi, write_tiff

import imgkit

VALUES = noise((20, 30, 3), np.int16, high=6)
PLACE = rasterio.Affine(10, 1, 500_000, 2, -10, 4_000_000)


def write_aux(path, nodata, more=""):
    bands = "".join(
        f'<PAMRasterBand band="{band}"><NoDataValue>{value:.14E}</NoDataValue></PAMRasterBand>'
        for band, value in enumerate(nodata, 1)
    )
    path.with_name(path.name + ".aux.xml").write_text(f"<PAMDataset>{more}{bands}</PAMDataset>")


def as_gdal_reads(path):
    with rasterio.open(path) as dataset:
        return dataset.read(masked=True).astype(float).filled(np.nan).transpose(1, 2, 0)


@pytest.mark.parametrize("nodata", [(3, 3, 3), (1, 2, 5)])
def test_nodata(tmp_path, nodata):
    path = write_tiff(tmp_path / "a.tif", VALUES)
    write_aux(path, nodata)
    expected = as_gdal_reads(path)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(floats_of(imgkit.open(path)), expected)
    assert imgkit.brightness_stats(path).count.tolist() == np.isfinite(expected).sum(axis=(0, 1)).tolist()
    np.testing.assert_array_equal(floats_of(imgkit.open(path, nodata=None)), VALUES)


def test_envi_is_described_beside_its_data(tmp_path):
    header = write_envi(tmp_path / "a.img", VALUES)
    write_aux(tmp_path / "a.img", (3, 3, 3))
    assert imgkit.open(header).nodata == imgkit.open(tmp_path / "a.img").nodata == 3


@pytest.mark.parametrize("nodata", [None, 2])
def test_mask(tmp_path, nodata, tiny_strips):
    tiny_strips()
    path, shown = tmp_path / "a.tif", noise((20, 30), seed=1) > 1000
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        rasterio.open(path, "w", "GTiff", 30, 20, 3, dtype="int16", nodata=nodata) as dataset,
    ):
        dataset.write(VALUES.transpose(2, 0, 1))
        dataset.write_mask(shown)
    expected = np.where(shown[:, :, None] & np.not_equal(VALUES, nodata), VALUES, np.nan)
    cube = imgkit.open(tmp_path / "a.*")
    assert cube.dtype == np.int16
    np.testing.assert_array_equal(floats_of(cube), expected)
    np.testing.assert_array_equal(
        imgkit.edge_map(cube.select([2, 0])), imgkit.edge_map(np.float32(expected[:, :, [2, 0]]))
    )


def test_a_mask_for_each_band(tmp_path):
    shown = noise(VALUES.shape, np.uint8, 1, 3) - 1
    write_tiff(tmp_path / "a.tif.msk", shown)
    cube = imgkit.open(write_tiff(tmp_path / "a.tif", VALUES))
    np.testing.assert_array_equal(floats_of(cube), np.where(shown, VALUES, np.nan))
    write_tiff(tmp_path / "a.tif.msk", shown[1:])
    with pytest.raises(imgkit.ImgkitError, match=r"a\.tif\.msk: this mask is not the size"):
        imgkit.open(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.tfw", "a.TFW", "a.tifw", "a.wld", "aux"])
def test_position_reaches_the_output(tmp_path, name):
    path = write_tiff(tmp_path / "a.tif", VALUES)
    if name == "aux":
        wkt, transform = rasterio.CRS.from_epsg(32633).to_wkt(), ", ".join(map(str, PLACE.to_gdal()))
        write_aux(path, (), f"<SRS>{wkt}</SRS><GeoTransform>{transform}</GeoTransform>")
    else:
        (tmp_path / name).write_bytes(b"10\r\n2\r\n1\r\n-10\r\n500005.5\r\n3999996\r\n")
    imgkit.save(tmp_path / "out.tif", imgkit.edge_map(path), like=path)
    with rasterio.open(path) as original, rasterio.open(tmp_path / "out.tif") as result:
        assert (result.transform, result.crs) == (PLACE, original.crs) == (original.transform, original.crs)


@pytest.mark.parametrize("name", ["a.tfw", "a.tif.aux.xml"])
def test_a_damaged_sidecar_is_named(tmp_path, name):
    (tmp_path / name).write_text("<PAMDataset> 1 2")
    with pytest.warns(imgkit.ImgkitWarning, match=f"{name}: ignoring"):
        np.testing.assert_array_equal(imgkit.open(write_tiff(tmp_path / "a.tif", VALUES)), VALUES)


def test_a_batch_notices_a_new_sidecar(tmp_path):
    path = write_tiff(tmp_path / "a.tif", VALUES)

    def status():
        return imgkit.batch("stats", path, tmp_path / "out")[0].status

    assert [status(), status()] == ["done", "skipped"]
    write_aux(path, (3, 3, 3))
    assert [status(), status()] == ["done", "skipped"]


def test_a_batch_notices_a_new_world_file_but_not_an_overlays_sidecar(tmp_path):
    path, overlay = write_tiff(tmp_path / "a.tif", VALUES), write_tiff(tmp_path / "b.tif", VALUES[:, :, :1])
    write_aux(overlay, (3,))

    def status():
        return imgkit.batch("preview", path, tmp_path / "out", overlay=overlay)[0].status

    assert [status(), status()] == ["done", "skipped"]
    (tmp_path / "a.tfw").write_text("1 0 0 -1 5 5")
    assert [status(), status()] == ["done", "skipped"]
