import itertools

import numpy as np
import pytest
from cases import arranged, floats_of, noise, random_case
from reference import close

import imgkit


def pooled(values, op, size, stride, padding, dilation, partial):
    """Tap by tap; also the first place of each maximum, by band, then row, then column."""
    starts = []
    for length, k, s, p, d in zip(values.shape, size, stride, padding, dilation, strict=True):
        ends = np.arange(-p, length, s) + (k - 1) * d + 1
        starts.append(
            np.arange(-p, length, s)[: (ends < length + p).sum() + 1 if partial else (ends <= length + p).sum()]
        )
    taps, places = [], []
    for band, row, column in itertools.product(range(size[2]), range(size[0]), range(size[1])):
        at = np.stack(
            np.meshgrid(
                *(a + tap * d for a, tap, d in zip(starts, (row, column, band), dilation, strict=True)), indexing="ij"
            ),
            -1,
        )
        inside = ((at >= 0) & (at < values.shape)).all(axis=-1)
        taps.append(np.where(inside, values[tuple(np.moveaxis(at % values.shape, -1, 0))], np.nan))
        places.append(at)
    taps = np.ma.masked_invalid(taps)
    best = np.take_along_axis(np.array(places), taps.argmax(axis=0)[None, ..., None], 0)[0]
    return getattr(taps, op)(axis=0).filled(np.nan), np.where(taps.count(axis=0)[..., None], best, -1)


@pytest.mark.parametrize("seed", range(200))
def test_pooling_matches_the_reference(seed, tiny_strips, monkeypatch):
    (cube, values), random = random_case(seed), np.random.default_rng(seed)
    size = (*random.choice([1, 2, 3, 4, 8], 2), random.choice([1, 1, 2, 3]))
    plain = random.random() < 0.4
    stride, dilation = (
        (size, (1, 1, 1)) if plain else (tuple(random.choice([1, 2, 3, 9], 3)), tuple(random.integers(1, 3, 3)))
    )
    padding = tuple(0 if plain else random.integers((k - 1) * d + 1) for k, d in zip(size, dilation, strict=True))
    partial = seed % 3 > 0 or any((k - 1) * d >= n for k, d, n in zip(size, dilation, cube.shape, strict=True))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "partial": partial}
    if seed % 2:
        tiny_strips()
        monkeypatch.setattr("imgkit.pooling.LARGEST_STRIP_BYTES", 0)
    for op in ("mean", "min", "sum", "max"):
        expected, places = pooled(values, op, size, **options)
        actual = floats_of(imgkit.pool(cube, size, op, **options))
        (close if op == "mean" or cube.dtype.kind == "f" else np.testing.assert_array_equal)(actual, expected)
    best, found = imgkit.pool(cube, size, "max", return_positions=True, **options)
    np.testing.assert_array_equal(floats_of(best), expected)
    np.testing.assert_array_equal(found, places)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "uint8", "float32"])
@pytest.mark.parametrize(("depth", "layout"), [(2, "byx"), (3, "yxb"), (32, "yxb"), (85, "xyb"), (70, "picked")])
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(4, 4, 0), (2, 2, 0), (5, 3, 2), (6, 4, 2), (32, 7, 9), (33, 33, 0)]
)
def test_wide_and_deep_cubes(dtype, depth, layout, size, stride, padding):
    values = noise((9, 2301 if depth <= 3 else 101, depth), dtype)
    values[:, :37] = values[3, 50, 1] = 0
    cube, floats = arranged(values, layout, nodata=0), np.where(values, values.astype(float), np.nan)
    for op in ("mean", "max") if size < 32 else ("mean",):
        window = min(size, 9 + padding), size, 1
        expected, _ = pooled(floats, op, window, (stride, stride, 1), (padding, padding, 0), (1, 1, 1), True)
        close(floats_of(imgkit.pool(cube, window, op, stride, padding)), expected)


@pytest.mark.parametrize("gap", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layout", ["byx", "yxb"])
@pytest.mark.parametrize("op", ["mean", "sum", "max", "min"])
def test_a_lone_gap_among_clean_floats(gap, layout, op):
    values = noise((16, 2801, 2), np.float32)
    values[5, 1500, 1] = values[8:12, 2796:2800, 0] = gap
    expected, _ = pooled(values.astype(float), op, (4, 4, 1), (4, 4, 1), (0, 0, 0), (1, 1, 1), True)
    close(floats_of(imgkit.pool(arranged(values, layout), 4, op)), expected)


def test_global_sums_are_exact():
    values = noise((900, 1100, 2), high=65536)
    total = imgkit.pool(values, 10**6, "sum")
    assert (total.dtype, np.asarray(total).ravel().tolist()) == (np.int64, values.sum(axis=(0, 1)).tolist())


def test_wavelengths_follow():
    cube = imgkit.Cube(noise((4, 4, 5)), wavelengths=[400, 410, 420, 440, 500])
    assert imgkit.pool(cube, (1, 1, 2)).wavelengths.tolist() == [405, 430, 500]
    assert imgkit.pool(cube, 2).wavelengths.tolist() == cube.wavelengths.tolist()


@pytest.mark.parametrize(
    "options",
    [{"size": 0}, {"size": 1.5}, {"size": 2, "padding": 2}, {"size": 9, "partial": False}, {"size": 2, "op": "mode"}],
)
def test_impossible_options(options):
    with pytest.raises(imgkit.UsageError):
        imgkit.pool(noise((4, 4)), **options)
