import numpy as np
import pytest
from cases import PINES, SENTINEL, noise, random_case, rgba, write_envi
from PIL import Image

import imgkit


def stretched(values, low, high):
    return np.clip((values - low) / (np.asarray(high, float) - low), 0, 1) * 255


def test_a_map_runs_from_zero_to_its_percentile():
    strength = imgkit.edge_map(SENTINEL)
    strength[:9, :9] = np.nan
    picture = imgkit.preview(strength)
    assert picture.dtype == np.uint32
    assert np.nanmax(abs(rgba(picture)[:, :, 0] - stretched(strength, 0, np.nanpercentile(strength, 99.5)))) <= 0.501
    np.testing.assert_array_equal(rgba(picture)[:, :, 3] == 0, np.isnan(strength))


def test_sparse_flat_and_empty_maps():
    values = np.zeros((50, 50), np.float32)
    assert (imgkit.preview(values) == 0xFF000000).all()
    assert not imgkit.preview(values * np.nan).any()
    values[0, :2] = 4, 10
    assert rgba(imgkit.preview(values))[0, :3, 0].tolist() == [102, 255, 0]


@pytest.mark.parametrize("seed", range(40))
def test_three_bands_in_a_fixed_range_and_eight_bits(seed):
    cube, values = random_case(seed, 3)
    picture, chosen = rgba(imgkit.preview(cube, [2, 0, 1], range=(-100, 30000))), values[:, :, [2, 0, 1]]
    assert abs(picture[:, :, :3] - np.nan_to_num(stretched(chosen, -100, 30000))).max() <= 0.501
    np.testing.assert_array_equal(picture[:, :, 3] == 0, np.isnan(chosen).all(axis=2))
    levels = imgkit.to_uint8(cube, (-100, 30000))
    assert abs(np.ma.filled(levels, 0) - np.nan_to_num(stretched(values, -100, 30000))).max() <= 0.501
    np.testing.assert_array_equal(np.ma.getmaskarray(levels), np.isnan(values))


def test_outliers_barely_change_the_contrast():
    values = np.asarray(imgkit.open(SENTINEL)).astype(np.int16)
    clean = rgba(imgkit.preview(values)).astype(int)
    values[:20, :20], values[100, 100] = -9999, 32767
    for nodata in (None, -9999):
        assert abs(rgba(imgkit.preview(imgkit.Cube(values, nodata=nodata))) - clean)[120:].max() <= 10


def test_default_bands(tmp_path):
    values = noise((20, 30, 6))

    def shows(cube, bands):
        return (imgkit.preview(cube) == imgkit.preview(values, bands)).all()

    lengths = "wavelength = {450, 500, 555, 650, 700, 800}\n"
    assert shows(write_envi(tmp_path / "a.img", values, extra=lengths + "default bands = {6,1,2}"), [5, 0, 1])
    assert shows(write_envi(tmp_path / "b.img", values, extra=lengths), [3, 2, 0])
    assert shows(write_envi(tmp_path / "c.img", values, extra=lengths + "bbl = {1,1,1,0,1,1}"), [4, 2, 0])
    assert shows(imgkit.Cube(values, wavelengths=np.arange(1000, 1600, 100)), [5, 3, 1])
    assert shows(values[:, :, :3], [0, 1, 2])
    assert shows(imgkit.Cube(values * np.array([1, 1, 1, 1, 1, 0], np.uint16), nodata=0), [4, 2, 0])


def test_gamma_colormap_overlay_zoom_thumbnail_and_cube():
    from matplotlib import colormaps

    ramp = np.arange(256, dtype=np.uint8)[None]
    assert (
        abs(rgba(imgkit.preview(ramp, range=(0, 255), gamma=2))[0, :, 0] - 255 * np.sqrt(ramp[0] / 255)).max() <= 0.51
    )
    np.testing.assert_array_equal(
        rgba(imgkit.preview(ramp, range=(0, 255), colormap="magma")), colormaps["magma"](ramp, bytes=True)
    )
    plain, mask = imgkit.preview(PINES), imgkit.canny(PINES)
    np.testing.assert_array_equal(
        imgkit.preview(PINES, overlay=mask, overlay_color="red"), np.where(mask, 0xFF0000FF, plain)
    )
    np.testing.assert_array_equal(imgkit.preview(PINES, zoom=3)[1::3, 2::3], plain)
    assert imgkit.preview(noise((300, 1000, 3)), max_size=130).shape == (39, 130)
    assert (imgkit.preview(PINES, slices=(10, 20))[-145:, :145] == plain).mean() > 0.98
    np.testing.assert_array_equal(imgkit.to_pil(plain), rgba(plain))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("nodata", [None, 5])
def test_png_decodes_to_the_preview(tmp_path, tiny_strips, depth, nodata):
    values = noise((37, 53, depth))
    values[3:9] = 5
    cube = imgkit.Cube(values, nodata=nodata)
    tiny_strips()
    for result in (cube, imgkit.preview(cube)):
        imgkit.save(tmp_path / "a.png", result, overwrite=True)
        with Image.open(tmp_path / "a.png") as image:
            np.testing.assert_array_equal(image.convert("RGBA"), rgba(imgkit.preview(cube)))
    assert imgkit.open(tmp_path / "a.png").shape[:2] == (37, 53)  # libpng verifies the checksums


def test_brightness_plot_has_gaps_and_never_doubles_back(tmp_path):
    header = write_envi(
        tmp_path / "$a_$.img", noise((5, 5, 6)), extra="wavelength={400,500,600,550,650,700}\nbbl={1,0,1,1,1,1}"
    )
    ax = imgkit.plot_brightness(header)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [400, np.nan, 550, 600, 650, 700])
    assert ax.get_xlabel() == "Wavelength (nm)"
    ax.figure.savefig(tmp_path / "one.svg")
    shared = imgkit.plot_brightness({"$a_$": header, "_b": PINES})
    shared.figure.savefig(tmp_path / "two.svg")
    assert [text.get_text() for text in shared.get_legend().get_texts()] == ["$a_$", "_b"]
    assert imgkit.plot_histogram(header, ax) is ax
