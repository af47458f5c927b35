import numpy as np
import pytest
import rasterio
import tifffile
from cases import floats_of, noise, write_tiff

import imgkit
from imgkit.io import tiff_page

VALUES = noise((37, 45, 5))
PLANES = VALUES.transpose(2, 0, 1)


def by_gdal(path, values, prepare=None, **options):
    shape = dict(zip(("height", "width", "count"), values.shape, strict=True))
    with rasterio.open(
        path, "w", "GTiff", dtype=values.dtype, transform=(2, 0, 0, 0, -2, 0), **shape, **options
    ) as dataset:
        dataset.write(values.transpose(2, 0, 1))
        if prepare:
            prepare(dataset)
    return path


@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"endianness": "big"},
        {"bigtiff": "yes", "blockysize": 5},
        {"tiled": True, "blockxsize": 16, "blockysize": 16},
        {"compress": "lzw", "predictor": 2, "endianness": "big"},
        {"compress": "deflate", "tiled": True, "blockxsize": 32, "blockysize": 16},
        {"compress": "zstd", "blockysize": 37},
        {"compress": "packbits"},
        {"nbits": 12},
    ],
)
def test_layouts_and_codecs(tmp_path, interleave, options):
    cube = imgkit.open(by_gdal(tmp_path / "a.tif", VALUES, interleave=interleave, **options))
    np.testing.assert_array_equal(cube, VALUES)
    np.testing.assert_array_equal(cube.select([3, 1], (17, 5, 20, 30)), VALUES[5:35, 17:37, [3, 1]])


def test_overviews_masks_alpha_and_sparse_tiles(tmp_path):
    mask = VALUES[:, :, 0] > 1000
    expected = np.where(mask[:, :, None], VALUES, np.nan)

    def add_mask(dataset):
        dataset.write_mask(mask)
        dataset.build_overviews([2, 4])

    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        np.testing.assert_array_equal(floats_of(imgkit.open(by_gdal(tmp_path / "m.tif", VALUES, add_mask))), expected)
    rgba = by_gdal(
        tmp_path / "a.tif", np.dstack([VALUES[:, :, :3], mask * np.uint16(9)]), photometric="rgb", alpha="yes"
    )
    np.testing.assert_array_equal(floats_of(imgkit.open(rgba)), expected[:, :, :3])
    assert imgkit.open(rgba, keep_alpha=True).depth == 4
    holed = VALUES.copy()
    holed[:32] = 4001
    sparse = by_gdal(tmp_path / "s.tif", holed, sparse_ok=True, tiled=True, blockxsize=16, blockysize=16, nodata=4001)
    assert imgkit.brightness_stats(sparse).count.tolist() == [5 * 45] * 5


@pytest.mark.parametrize(
    ("text", "dtype", "stored", "count"),
    [
        ("-9999.0", "i2", -9999, 1),
        (None, "u2", 0, 2),
        ("-10000", "u1", 240, 2),
        ("-3.40282e+38", "f4", -3.4028235e38, 1),
        ("0.1", "f4", 0.1, 1),
    ],
)
def test_nodata_tag(tmp_path, text, dtype, stored, count):
    path = write_tiff(
        tmp_path / "a.tif", np.array([[[stored], [5]]], dtype), extratags=[(42113, "s", 0, text, True)] if text else []
    )
    assert imgkit.brightness_stats(path).count.tolist() == [count]
    assert imgkit.brightness_stats(imgkit.open(path, nodata=None)).count.tolist() == [2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"compression": "zlib"},
        {"imagej": True},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"ome": True},
        {"truncate": True},
    ],
)
def test_page_stacks(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, **options)
    np.testing.assert_array_equal(imgkit.open(tmp_path / "a.tif"), VALUES)


@pytest.mark.parametrize("metadata", [None, {}])
def test_bands_written_one_by_one_after_a_thumbnail(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(np.zeros((4, 5, 3), np.uint8), metadata=metadata)
        for plane in PLANES:
            tiff.write(plane, metadata=metadata)
    np.testing.assert_array_equal(imgkit.open(tmp_path / "a.tif"), VALUES)


@pytest.mark.parametrize(
    "options", [{"ome": True, "metadata": {"axes": "CTYX"}}, {"imagej": True, "metadata": {"axes": "TCYX"}}]
)
def test_time_planes(tmp_path, options):
    tifffile.imwrite(
        tmp_path / "a.tif", np.stack([PLANES, PLANES + 1], axis=options["metadata"]["axes"].index("T")), **options
    )
    np.testing.assert_array_equal(imgkit.open(tmp_path / "a.tif", plane=1), VALUES + 1)
    with pytest.raises(imgkit.ImgkitError, match=r"2 time \(T\).*--plane"):
        imgkit.open(tmp_path / "a.tif")


def test_an_array_that_tifffile_stored_row_by_row(tmp_path):
    tifffile.imwrite(tmp_path / "named.tif", VALUES, metadata={"axes": "YXC"})
    np.testing.assert_array_equal(imgkit.open(tmp_path / "named.tif"), VALUES)
    tifffile.imwrite(tmp_path / "bare.tif", VALUES)
    with pytest.warns(imgkit.ImgkitWarning, match="planarconfig"):
        imgkit.open(tmp_path / "bare.tif")


def test_palette_and_min_is_white(tmp_path):
    colors, indices = noise((3, 256), high=256), noise((5, 6), np.uint8, high=256)
    tifffile.imwrite(tmp_path / "p.tif", indices, colormap=colors * 257)
    np.testing.assert_array_equal(imgkit.open(tmp_path / "p.tif"), colors.T[indices])
    tifffile.imwrite(tmp_path / "w.tif", np.array([[0, 9]], np.uint8), photometric="miniswhite")
    assert np.asarray(imgkit.open(tmp_path / "w.tif")).ravel().tolist() == [0, 9]
    assert imgkit.preview(tmp_path / "w.tif").tolist() == [[0xFFFFFFFF, 0xFF000000]]


def test_gdal_band_metadata(tmp_path):
    def describe(dataset):
        dataset.scales = [0.01] * 5
        for band in range(1, 6):
            dataset.set_band_description(band, f"<µ&{band}>")
            dataset.update_tags(band, wavelength=0.4 + band / 10, wavelength_units="Micrometers")

    cube = imgkit.open(by_gdal(tmp_path / "a.tif", VALUES, describe))
    assert (cube.band_names[1], cube.wavelengths[1], cube.metadata.scales[1]) == ("<µ&2>", 600, 0.01)


@pytest.mark.parametrize(
    "call", [imgkit.edge_map, imgkit.preview, imgkit.canny, imgkit.composite, imgkit.histogram, imgkit.check]
)
@pytest.mark.parametrize("options", [{"tile": (16, 16)}, {"rowsperstrip": 37}])
def test_each_segment_is_decoded_once(tmp_path, tiny_strips, call, options):
    cube, decoded = imgkit.open(write_tiff(tmp_path / "a.tif", VALUES.astype("f4"), compression="zlib", **options)), []
    assert isinstance(cube.source, tiff_page._Segments)
    decode = cube.source.decode
    cube.source.decode = lambda data, index, **tables: decoded.append(index) or decode(data, index, **tables)
    tiny_strips()
    call(cube)
    assert len(decoded) == len(set(decoded)) > 0


def test_a_damaged_palette_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "p.tif", noise((5, 6), np.uint8), colormap=noise((3, 256)))
    with tifffile.TiffFile(tmp_path / "p.tif", mode="r+b") as tiff:
        tiff.pages.first.tags["ColorMap"].overwrite(tuple(range(16)))
    with pytest.raises(imgkit.ImgkitError, match="damaged"):
        imgkit.open(tmp_path / "p.tif")
