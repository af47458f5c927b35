import warnings

import numpy as np
import pytest
from cases import PINES, arranged, noise, random_case
from skimage import filters

import imgkit
from imgkit import _value_counts, percentiles


@pytest.mark.parametrize("seed", range(150))
def test_statistics_and_histograms_match_numpy(seed, tiny_strips):
    cube, values = random_case(seed)
    if seed % 2:
        tiny_strips()
    stats, found, flat = imgkit.brightness_stats(cube), imgkit.histogram(cube), values.reshape(-1, cube.depth)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        np.testing.assert_array_equal(
            [stats.count, stats.min, stats.max], [np.isfinite(flat).sum(0), np.nanmin(flat, 0), np.nanmax(flat, 0)]
        )
        np.testing.assert_allclose(
            [stats.mean, stats.std], [np.nanmean(flat, 0), np.nanstd(flat, 0)], rtol=1e-9, atol=1e-9
        )
        np.testing.assert_allclose([stats.combined()["std"]], [np.nanstd(flat)], rtol=1e-9, atol=1e-9)
        levels = np.nanpercentile(flat, [0, 2, 50, 99.5, 100], axis=0).T
    for histogram in (found, imgkit.histogram(cube, 7), imgkit.histogram(cube, 10, (0, 100))):
        np.testing.assert_array_equal(
            histogram.counts, [np.histogram(band[np.isfinite(band)], histogram.edges)[0] for band in flat.T]
        )
    np.testing.assert_allclose(percentiles.percentiles(cube, [0, 2, 50, 99.5, 100])[0], levels, rtol=1e-10)
    np.testing.assert_allclose(found.percentile(50), levels[:, 2], atol=0 if found.exact else np.diff(found.edges)[0])


@pytest.mark.parametrize("layout", ["byx", "yxb"])
@pytest.mark.parametrize(("dtype", "value"), [("uint16", 65535), ("int16", -32768), ("uint8", 255)])
@pytest.mark.parametrize("shape", [(2400, 2000, 1), (1500, 1500, 3), (9, 11, 1100), (3, 5, 2100)])
def test_sums_do_not_overflow(layout, dtype, value, shape):
    values = np.full(shape, value, dtype)
    values[0, 0] = 1
    stats, count = imgkit.brightness_stats(arranged(values, layout)), shape[0] * shape[1]
    np.testing.assert_array_equal(stats.mean, (value * (count - 1) + 1) / count)
    np.testing.assert_allclose(stats.std, abs(value - 1) * np.sqrt(count - 1) / count, rtol=1e-12)


def test_wide_types_keep_their_precision():
    values = 1e9 + np.random.default_rng(0).normal(0, 1e-3, (300, 900))
    assert imgkit.brightness_stats(values).std[0] == pytest.approx((values - 1e9).std(), rel=1e-9)
    stats = imgkit.brightness_stats(np.array([[2**62 + 1, 2**62 + 3]])).to_dict()
    assert (stats["min"], stats["max"]) == ([2**62 + 1], [2**62 + 3])


def test_extremes_land_in_their_bins():
    found = imgkit.histogram(np.array([[-32768, 32767, 32767]], np.int16))
    assert (found.edges[[0, -2]].tolist(), found.counts[0, [0, -1]].tolist()) == ([-32768, 32767], [1, 2])


def test_counts_pass_32_bits():
    cube = np.broadcast_to(np.zeros(70_000, np.uint8), (62_000, 70_000))
    assert imgkit.histogram(cube, threads=1).counts.tolist() == [[62_000 * 70_000]]
    assert imgkit.brightness_stats(cube).count.tolist() == [62_000 * 70_000]
    assert _value_counts.COUNTER_LIMIT < 62_000 * 70_000


@pytest.mark.parametrize("kind", ["smooth", "sparse", "ties", "periodic", "mostly missing"])
def test_percentiles_of_large_floats_are_exact(kind):
    values = np.random.default_rng(0).exponential(size=(700, 900)).astype(np.float32)
    if kind == "periodic":
        values.ravel()[::11] += 100
    values = {
        "sparse": values * (values > 7),
        "ties": values.round(),
        "mostly missing": np.where(values > 11, values, np.nan),
    }.get(kind, values)
    q = [0, 2, 50, 63.2, 99.5, 100]
    np.testing.assert_allclose(
        percentiles.percentiles(imgkit.Cube(values), q)[0][0], np.nanpercentile(values.astype(float), q), rtol=1e-9
    )


@pytest.mark.parametrize("rule", ["otsu", "li", "yen", "triangle"])
def test_rules_agree_with_scikit_image(rule):
    theirs = getattr(filters, f"threshold_{rule}")
    for band in np.moveaxis(np.asarray(imgkit.open(PINES))[:, :, ::6], 2, 0):
        for image in (band, band.max() - band):
            assert imgkit.threshold_level(image, rule) == pytest.approx(theirs(image), rel=1e-4)
            np.testing.assert_array_equal(
                imgkit.threshold(image.astype(np.float32), rule), imgkit.threshold(image, rule)
            )
    strength = imgkit.edge_map(PINES)
    assert imgkit.threshold_level(strength, rule) == pytest.approx(theirs(strength), rel=1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_thresholds(seed):
    cube, values = random_case(seed)
    values = values[:, :, 0] if cube.depth == 1 else values
    np.testing.assert_array_equal(imgkit.threshold(cube, 100.5), values > 100.5)
    np.testing.assert_array_equal(imgkit.threshold(cube, (-0.5, 127)), (values >= -0.5) & (values <= 127))
    np.testing.assert_array_equal(imgkit.threshold(cube, "-1e9"), np.isfinite(values))
    for level in ("90%", "otsu", "li", "yen", "triangle"):
        np.testing.assert_array_equal(imgkit.threshold(cube, level), values > imgkit.threshold_level(cube, level))


@pytest.mark.parametrize("level", ["best", "120%", "1,2,3", (5, 1), np.nan])
def test_bad_levels_are_refused(level):
    with pytest.raises(imgkit.UsageError):
        imgkit.threshold(noise((3, 3)), level)


def test_results_print_and_go_to_pandas():
    cube = imgkit.Cube(np.array([[[1, 9], [3, 9]]], np.uint8), nodata=9, wavelengths=[450, 550])
    cube.metadata = cube.metadata._replace(names=np.array(["<b>x", "\x1b[2J"]))
    stats = imgkit.brightness_stats(cube)
    assert stats.to_pandas().loc[0, ["wavelength", "mean", "std"]].tolist() == [450, 2, 1]
    assert imgkit.histogram(cube).to_pandas()[0].to_dict() == {1: 1, 2: 0, 3: 1}
    assert "&lt;b&gt;x" in stats._repr_html_()
    assert repr(stats).splitlines()[2].split() == ["1", "550", "\\x1b[2J", "0", "-", "-", "-", "-"]


@pytest.mark.parametrize("base", [np.int64(2**53), np.int64(2**60), np.uint64(2**63)])
def test_integers_past_a_doubles_precision(base):
    values = base + (np.arange(600).reshape(20, 30) // 300 * 2**20).astype(base.dtype)
    assert imgkit.threshold(values, float(base) + 2**19).sum() == imgkit.threshold(values).sum() == 300
    assert imgkit.histogram(base + values % 7).counts.sum() == 600
    assert np.asarray(imgkit.pool(values, 30, "sum")).item() == pytest.approx(sum(values.ravel().tolist()))


def test_a_fill_at_the_end_of_the_doubles():
    values = np.random.default_rng(0).random((50, 50, 5))
    values[:5, :5] = fill = np.finfo(float).min
    stats = imgkit.brightness_stats(values)
    np.testing.assert_allclose([stats.mean[0], stats.std[0]], [fill / 100, -fill * np.sqrt(0.0099)])
    np.testing.assert_allclose(imgkit.histogram(values).to_dict()["p50"], np.median(values, axis=(0, 1)))
    assert f"--nodata {fill}" in imgkit.check(values).findings[0].message


@pytest.mark.parametrize("level", [-1e30, -1, 0, 254.5, 255, 1e30, (-5, 3), (300, 400), (-9, -2), (250, 1e9)])
def test_levels_beyond_the_type(level):
    values = np.arange(256, dtype=np.uint8).reshape(16, 16)
    floats = values.astype(float)
    expected = (floats >= level[0]) & (floats <= level[1]) if isinstance(level, tuple) else floats > level
    np.testing.assert_array_equal(imgkit.threshold(values, level), expected)


@pytest.mark.parametrize("layout", ["byx", "yxb"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_whose_minimum_keeps_falling(layout, dtype):
    values = (1e6 - np.arange(300 * 401 * 3).reshape(300, 401, 3) / 16).astype(dtype)
    values[:100, :, 0], values[:, :, 1], values[-1, -1, 2] = np.inf, np.nan, -3e8
    stats, flat = imgkit.brightness_stats(arranged(values, layout)), np.ma.masked_invalid(values.reshape(-1, 3))
    expected = [getattr(flat.astype(float), name)(axis=0).filled(np.nan) for name in ("min", "max", "mean", "std")]
    np.testing.assert_allclose([stats.min, stats.max, stats.mean, stats.std], expected, rtol=1e-9)


def test_otsu_counts_every_pixel_of_a_large_band():
    band = np.zeros(4200 * 4000, np.uint16)
    band[:20_000] = 3 * np.arange(20_000)
    values, counts = np.unique(band, return_counts=True)
    dark, mass = np.cumsum(counts)[:-1], np.cumsum(counts * values.astype(float))
    between = dark * (band.size - dark) * ((mass[-1] - mass[:-1]) / (band.size - dark) - mass[:-1] / dark) ** 2
    assert imgkit.threshold_level(band.reshape(4200, -1)) == pytest.approx(values[between.argmax()], abs=9)


def test_long_strips_of_a_file_keep_sums_exact(tmp_path, monkeypatch):
    monkeypatch.setattr("imgkit._engine.strips.SMALLEST_STRIP_BYTES", 1 << 30)  # as in a file 32 times as long
    np.save(tmp_path / "flat.npy", np.full((2047, 2045), 65535, np.uint16))
    assert imgkit.brightness_stats(tmp_path / "flat.npy").std.tolist() == [0]
