import numpy as np
import pytest
import reference
from cases import arranged, floats_of, noise, random_case, write_envi
from reference import close
from scipy import ndimage, special

import imgkit
from imgkit import ops


def convolved(values, weight, bias, stride, padding, dilation, groups, padding_mode):
    padded = np.pad(values, [(each, each) for each in (*padding, 0)], "constant" if padding_mode == "zeros" else "edge")
    rows, columns = (np.arange(0, padded.shape[a] - (weight.shape[a + 2] - 1) * dilation[a], stride[a]) for a in (0, 1))
    result = np.zeros((len(rows), len(columns), len(weight))) + bias
    for out, band, y, x in np.ndindex(weight.shape):
        source = out // (len(weight) // groups) * weight.shape[1] + band
        result[:, :, out] += (
            weight[out, band, y, x] * padded[rows[:, None] + y * dilation[0], columns + x * dilation[1], source]
        )
    return result


def random_options(random, shape):
    groups = int(random.choice([shape[2], *(each for each in range(1, shape[2] + 1) if shape[2] % each == 0)]))
    size, dilation = random.choice([1, 2, 3, 5, 7, 9], 2), tuple(random.choice([1, 1, 1, 2], 2))
    padding = tuple(
        max(random.integers(4), ((k - 1) * d + 2 - n) // 2) for k, d, n in zip(size, dilation, shape, strict=False)
    )
    weight = random.normal(size=(groups * random.integers(1, 3), shape[2] // groups, *size))
    stride, mode = tuple(random.choice([1, 1, 1, 2, 3], 2)), random.choice(["zeros", "nearest"])
    return weight, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups, "padding_mode": mode}


@pytest.mark.parametrize("seed", range(150))
def test_convolution_matches_the_reference(seed, tiny_strips):
    (cube, values), random = random_case(seed), np.random.default_rng(seed)
    weight, options = random_options(random, cube.shape)
    bias = random.normal(size=len(weight))
    if seed % 2:
        tiny_strips()
    actual, expected = np.asarray(ops.conv2d(cube, weight, bias, **options)), convolved(values, weight, bias, **options)
    np.testing.assert_allclose(
        actual, expected, atol=1e-6 * np.nanmax(abs(values), initial=1) * abs(weight[0]).sum() + 1e-5, rtol=1e-4
    )


@pytest.mark.parametrize("seed", range(30))
def test_gradients_match_finite_differences(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(9, 11, 4))
    values[0, 0, 0] = np.nan if seed % 2 else 0
    weight, options = random_options(random, values.shape)
    point = [values, weight, random.normal(size=len(weight))]
    upstream = random.normal(size=ops.conv2d(*point, **options).shape)
    for index, gradient in enumerate(ops.conv2d_gradients(values, weight, upstream, **options)):
        step = 1e-4 * random.normal(size=point[index].shape)
        moved = ([each + sign * step if at == index else each for at, each in enumerate(point)] for sign in (1, -1))
        ahead, behind = (np.nansum(np.asarray(ops.conv2d(*each, **options)) * upstream) for each in moved)
        assert (gradient * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_gaussian_and_pointwise_operators(seed):
    cube, values = random_case(seed)
    taps = np.exp(-0.5 * (np.arange(-5, 6) / 1.3) ** 2)
    close(np.asarray(ops.gaussian(cube, 1.3)), reference.smooth(values, taps / taps.sum()))
    masked = np.ma.masked_invalid(values)
    scores = ((masked - masked.mean(axis=(0, 1))) / np.maximum(masked.std(axis=(0, 1)), 1e-9)).filled(np.nan)
    close(np.asarray(ops.normalize(cube, gain=2, offset=1)), 2 * scores + 1)
    close(np.asarray(ops.sigmoid(cube)), special.expit(values))
    close(np.asarray(ops.softmax(cube)), special.softmax(masked.filled(-1e30), axis=2) + 0 * values)


def test_gaussian_is_scipys():
    values = noise((30, 40, 2))
    close(np.asarray(ops.gaussian(values, 2)), ndimage.gaussian_filter(values.astype(float), (2, 2, 0), mode="nearest"))


def test_band_mixing_ignores_an_empty_band_that_it_does_not_use():
    cube = imgkit.Cube(np.array([[[1, 0, 5]]], np.uint8), nodata=0)
    np.testing.assert_array_equal(ops.conv2d(cube, np.array([[1, 0, 1], [1, 1, 1]])[:, :, None, None]), [[[6, np.nan]]])


def test_calibration_with_every_kind_of_reference(tmp_path):
    scene, dark, white = noise((6, 7, 3)), noise((4, 7, 3), high=50), 5000 + noise((6, 7, 3), seed=1)
    cube = imgkit.Cube(scene, wavelengths=[1, 2, 3])
    file = write_envi(tmp_path / "dark.img", dark)
    for given, floor in [
        (file, dark.mean(axis=0)),
        (dark[:1], dark[0]),
        (dark[0], dark[0]),
        ([1, 2, 3], [1, 2, 3]),
        (9, 9),
    ]:
        result = ops.calibrate(cube, given, white, 0.9)
        close(np.asarray(result), 0.9 * (scene * 1.0 - floor) / (white * 1.0 - floor))
    assert result.wavelengths.tolist() == [1, 2, 3]
    close(np.asarray(ops.calibrate(cube, 0, white, average=True)), scene / white.mean(axis=0))
    assert np.isnan(ops.calibrate(cube, 5, 5)).all()


@pytest.mark.parametrize("r", [2, 5])
def test_mosaics(r):
    mosaic = imgkit.Cube(noise((3 * r, 4 * r, 2), high=9), nodata=3)
    cube = ops.pixel_unshuffle(mosaic, r)
    for band, row, column in np.ndindex(2, r, r):
        np.testing.assert_array_equal(
            floats_of(cube)[:, :, band * r * r + row * r + column], floats_of(mosaic)[row::r, column::r, band]
        )
    np.testing.assert_array_equal(floats_of(ops.pixel_shuffle(cube, r)), floats_of(mosaic))


def test_stacking_keeps_each_cubes_gaps():
    a = imgkit.Cube(np.array([[0, 7, 1]], np.uint8), nodata=0, wavelengths=[400])
    b = imgkit.Cube(np.array([[0, 7]], np.int16), nodata=7, wavelengths=[500])
    stacked = ops.stack([a, b], crop=True)
    np.testing.assert_array_equal(floats_of(stacked), [[[np.nan, 0], [7, np.nan]]])
    assert stacked.wavelengths.tolist() == [400, 500]


@pytest.mark.parametrize(
    ("call", "other"),
    [
        (lambda cube: ops.conv2d(cube, np.ones((2, 4, 1, 1))), "(2, 4, 1, 1)"),
        (lambda cube: ops.conv2d(cube, np.ones((2, 3, 9, 9))), "(2, 3, 9, 9)"),
        (lambda cube: ops.calibrate(cube, 0, np.ones((1, 5, 3))), "(1, 5, 3)"),
        (lambda cube: ops.normalize(cube, gain=[1, 2]), "(2,)"),
        (lambda cube: ops.pixel_unshuffle(cube, 4), "(4, 4)"),
        (lambda cube: ops.stack([cube, np.ones((2, 2, 1))]), "(2, 2, 1)"),
    ],
)
def test_misfits_name_both_shapes(call, other):
    with pytest.raises(imgkit.UsageError) as caught:
        call(noise((6, 7, 3)))
    assert "(6, 7, 3)" in str(caught.value)
    assert other in str(caught.value)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(("depth", "layout"), [(32, "yxb"), (85, "xyb"), (70, "picked")])
def test_deep_interleaved_cubes_give_what_planar_ones_do(dtype, depth, layout):
    values, weight = noise((11, 139, depth), dtype), np.tile(np.arange(15.0).reshape(3, 5), (depth, 1, 1, 1))
    values[:4, :37] = values[6, 90, 1] = 0
    for operator in (
        lambda cube: ops.gaussian(cube, 1.5),
        lambda cube: ops.conv2d(cube, weight, padding="same", groups=depth),
        lambda cube: ops.normalize(cube, gain=np.arange(1, depth + 1)),
    ):
        close(*(floats_of(operator(arranged(values, each, nodata=0))) for each in (layout, "byx")))


def test_a_stack_does_not_change_with_its_arrays():
    values = noise((4, 5, 2))
    stacked, expected = ops.stack([values, values]), np.dstack([values, values])
    values[...] = 0
    np.testing.assert_array_equal(stacked, expected)


@pytest.mark.parametrize("bands", [[1, 2], [2, 0, 4], [1, 0]])
def test_chosen_bands_of_a_stack_keep_their_own_missing_samples(tmp_path, bands):
    values = noise((9, 8, 6), high=4)
    headers = [
        write_envi(tmp_path / f"{nodata}.img", part, "bip", f"data ignore value = {nodata}")
        for nodata, part in ((1, values[:, :, :3]), (2, values[:, :, 3:]))
    ]
    expected = np.where(values == [1, 1, 1, 2, 2, 2], np.nan, values)
    np.testing.assert_array_equal(floats_of(imgkit.open(headers).select(bands)), expected[:, :, bands])
