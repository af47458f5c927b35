import numpy as np
import pytest
import reference
from cases import LAYOUTS, PINES, arranged, noise, random_case, rgba, write_tiff
from reference import close
from scipy import ndimage

import imgkit


@pytest.mark.parametrize("seed", range(120))
def test_maps_match_the_reference(seed):
    cube, values = random_case(seed)
    for method, expected in reference.MAPS.items():
        if method != "pearson" or cube.depth >= 3:
            close(imgkit.edge_map(cube, method), expected(values))


@pytest.mark.parametrize("seed", range(200, 260))
def test_parts_match_the_reference(seed):
    cube, values = random_case(seed, 3)
    *expected, _, valid = reference.gradients(values)
    for actual, wanted in zip(imgkit.sobel(cube), expected, strict=True):
        close(actual, np.where(valid, wanted, np.nan))
    for parts, measure in [
        (imgkit.signature_derivative(cube), reference.distance),
        (imgkit.signature_derivative(cube, normalize=True), reference.angle),
        (imgkit.pearson_derivative(cube), reference.uncorrelation),
    ]:
        for actual, wanted in zip(parts, reference.derivative(values, measure), strict=True):
            close(actual, wanted)
    close(imgkit.neighborhood_correlation(cube), reference.neighborhood(values))
    close(
        imgkit.signature_length(cube), reference.where_any(np.isfinite(values), np.sqrt(np.nansum(values**2, axis=2)))
    )
    for other in (values[::-1, ::-1], values[-1, -1]):
        valid = np.isfinite(values + other)
        wanted = reference.correlation(np.where(valid, values, 0), np.where(valid, other, 0), valid, np.nan, np.nan)
        close(imgkit.pearson(cube, other), wanted)


@pytest.mark.parametrize("layout", ["byx", "yxb"])
@pytest.mark.parametrize("depth", [1000, 1500])
def test_many_bands_at_full_range_and_nearly_flat(layout, depth):
    for values in (noise((5, 70, depth), high=65536), 60000 + noise((5, 70, depth), high=4)):
        for method, expected in reference.MAPS.items():
            close(imgkit.edge_map(arranged(values, layout), method), expected(values.astype(float)))


@pytest.mark.parametrize("limit", [8191, 10922, 23170, 32767])
@pytest.mark.parametrize(("dtype", "low"), [("int16", 0), ("int16", -32768), ("uint16", 0), ("uint16", 30000)])
def test_ranges_on_either_side_of_16_bit_arithmetic(limit, dtype, low):
    steps = noise((40, 70, 5), high=3).astype(int) - 1
    steps[20:] = steps[20:, :, :1]
    steps[20:, :, 4] = 0
    for span in (limit, limit + 1):
        if low + span <= np.iinfo(dtype).max:
            values = (low + steps * span).astype(dtype)
            for method, expected in reference.MAPS.items():
                close(imgkit.edge_map(arranged(values, "byx"), method), expected(values.astype(float)))


@pytest.mark.parametrize("gaps", ["none", "pixels", "stray samples", "a band"])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(("depth", "layout"), [(6, "byx"), (13, "ybx"), (48, "yxb"), (147, "yxb"), (134, "picked")])
def test_collars_and_holes_in_wide_cubes(gaps, dtype, depth, layout):
    values = noise((5, 1100 if depth < 32 else 150, depth), dtype)
    if gaps != "none":
        values[:, :37] = values[1:4, -3:] = values[4, 100] = 0
    if gaps == "stray samples":
        values[2, 70, 1] = values[2, 71, 0] = values[2, 72, 2:] = 0
    values[:, :, -1] *= gaps != "a band"
    cube, floats = arranged(values, layout, nodata=0), np.where(values, values.astype(float), np.nan)
    for method, expected in reference.MAPS.items():
        close(imgkit.edge_map(cube, method), expected(floats))
    close(imgkit.neighborhood_correlation(cube), reference.neighborhood(floats))
    close(imgkit.signature_length(cube), reference.where_any(values > 0, np.linalg.norm(values.astype(float), axis=2)))


def test_as_many_gaps_in_each_band_but_at_other_pixels():
    values = noise((3, 9, 4))
    values[1, [1, 3, 5, 7], [0, 1, 2, 3]] = 0
    floats = np.where(values, values.astype(float), np.nan)
    close(imgkit.edge_map(imgkit.Cube(values, nodata=0), "pearson"), reference.MAPS["pearson"](floats))


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_floats_whose_squares_leave_float32(scale):
    values = (noise((20, 40, 5)) * scale).astype(np.float32)
    for method, expected in reference.MAPS.items():
        close(imgkit.edge_map(values, method), expected(values.astype(float)))


@pytest.mark.parametrize("seed", range(300, 330))
def test_threads_and_strips_change_no_bit(seed, tiny_strips):
    cube, _ = random_case(seed, 3)

    def results(threads):
        maps = [imgkit.edge_map(cube, method, threads=threads) for method in reference.MAPS]
        return [*maps, imgkit.canny(cube, threads=threads), imgkit.composite(cube, threads=threads)]

    whole = results(1)
    tiny_strips()
    for cut, wanted in zip(results(3), whole, strict=True):
        np.testing.assert_array_equal(cut, wanted)


@pytest.mark.parametrize("method", reference.MAPS)
def test_the_same_numbers_in_any_type_give_the_same_bits(method):
    values = noise((30, 50, 6), np.uint8, high=256)
    for dtype in (np.int16, np.uint16, np.float32):
        np.testing.assert_array_equal(imgkit.edge_map(values.astype(dtype), method), imgkit.edge_map(values, method))


@pytest.mark.parametrize("planar", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"tile": (16, 32), "compression": "zlib"}, {"rowsperstrip": 3, "compression": "lzw"}]
)
def test_files_equal_arrays_across_seams(tmp_path, tiny_strips, planar, options):
    values = noise((70, 101, 5))
    values[15:17, 31:33, 1] = values[40:, :20] = 0
    array = imgkit.Cube(values, nodata=0)
    file = imgkit.open(write_tiff(tmp_path / "a.tif", values, planar, **options), nodata=0)
    tiny_strips()
    for part in ({}, {"bands": [4, 0, 2], "window": (13, 9, 70, 55)}):
        a, b = array.select(**part), file.select(**part)
        for method in reference.MAPS:
            close(imgkit.edge_map(b, method), imgkit.edge_map(a, method))
        close(imgkit.edge_map(b, "sobel", sigma=5), imgkit.edge_map(a, "sobel", sigma=5))
        close(imgkit.pearson(b, a), imgkit.pearson(a, a))
        assert (imgkit.canny(b) != imgkit.canny(a)).mean() < 0.002
        for size, stride, padding in [(4, 4, 0), (3, 2, 1), (2, 7, 0), (40, 40, 0)]:
            close(*(np.asarray(imgkit.pool(each, size, stride=stride, padding=padding)) for each in (b, a)))


def test_a_collar_draws_no_edge():
    values = np.full((40, 60, 5), np.arange(1000, 1005), np.int16)
    values[np.add.outer(np.arange(40), np.arange(60)) < 30] = -9999
    cube = imgkit.Cube(values, nodata=-9999)
    for method in reference.MAPS:
        for sigma in (0, 2):
            assert np.nanmax(imgkit.edge_map(cube, method, sigma)) == 0
    assert not imgkit.canny(cube).any()


def test_material_outranks_shade():
    leaf, soil = np.array([300, 600, 300, 3000]), np.array([1500, 1600, 1700, 1800])
    scene = np.repeat([[leaf // 3, leaf, soil]], 10, axis=1).astype(np.uint16)
    material, sobel = (imgkit.edge_map(scene, method)[0] for method in ("material", "sobel"))
    assert material[20] > 5 * material[10] > 0
    assert sobel[20] < 1.5 * sobel[10]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_canny_draws_one_closed_thin_outline(layout):
    y, x = np.mgrid[:64, :80]
    disk = np.hypot(y - 30, x - 41) < 18
    # The bands change in opposite ways, so their mean shows nothing; and there is a hot pixel.
    values = np.stack([1000 + 200 * disk, 1200 - 200 * disk], axis=2).astype(np.uint16) + noise((64, 80, 2), high=10)
    values[3, 3] = 65535
    edges = imgkit.canny(arranged(values, layout))
    edges[:12, :12] = False
    assert (ndimage.binary_fill_holes(edges) != disk).sum() < 90
    assert 100 < edges.sum() < 160


def test_canny_levels_and_hysteresis():
    step = np.zeros((40, 20))
    step[:, 10:] = np.linspace(100, 20, 40)[:, None]
    assert imgkit.canny(step, low=30, high=200)[1:-1].sum(axis=1).tolist() == [1] * 38
    assert not imgkit.canny(step, low=30, high=400).any()
    assert not imgkit.canny(step, low=150, high=200)[30:].any()


def test_composite_is_its_four_maps():
    pearson, angle, signature = (
        rgba(imgkit.preview(imgkit.edge_map(PINES, m)))[:, :, 0] for m in ("pearson", "angle", "signature")
    )
    expected = np.maximum(np.rint(pearson / 3)[:, :, None], np.dstack([255 * imgkit.canny(PINES), angle, signature]))
    np.testing.assert_array_equal(rgba(imgkit.composite(PINES))[:, :, :3], expected)


def test_pearson_of_spectra():
    a, b = noise(50), noise(50, seed=1)
    assert imgkit.pearson(a, b) == pytest.approx(np.corrcoef(a, b)[0, 1], abs=1e-6)
    assert np.isnan(imgkit.pearson(a, np.full(50, 0.1)))
    with pytest.raises(imgkit.ImgkitError, match="3 bands"):
        imgkit.edge_map(noise((4, 4, 2)), "pearson")
    with pytest.raises(imgkit.ImgkitError, match=r"5 bands.*50 values"):
        imgkit.pearson(noise((4, 4, 5)), a)
