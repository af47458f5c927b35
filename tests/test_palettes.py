import json

import numpy as np
import pytest
from cases import PINES, SENTINEL, noise, random_case, rgba
from PIL import Image
from scipy import ndimage
from skimage import data

import imgkit


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2))


def check_tiles(result, side, palettes, colors):
    """Every tile of the picture draws on one palette, and the parts rebuild the picture."""
    picture = result.render()
    assert len(result.palettes) <= palettes
    assert result.palettes.shape[1] <= colors
    for (row, column), tile in np.ndenumerate(result.tilemap):
        drawn, flip = result.palettes[result.tile_palettes[tile]][result.tiles[tile]], result.flips[row, column]
        part = picture[row * side : (row + 1) * side, column * side : (column + 1) * side]
        assert (drawn[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1][: len(part), : part.shape[1]] == part).all()
    return picture


@pytest.mark.parametrize(("colors", "least"), [(16, 27.02), (256, 38.01)])
def test_quality_reaches_libimagequants(colors, least):
    result = imgkit.quantize(data.astronaut(), colors, threads=1)
    assert len(result.palette) <= colors
    assert psnr(result.palette[result.indices], data.astronaut()) >= least
    np.testing.assert_array_equal(imgkit.quantize(data.astronaut(), colors, threads=3).indices, result.indices)


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("dither", [False, True])
def test_few_colors_come_back_unchanged(channels, dither):
    picture = (noise((16, *channels), high=257) - 1).astype(np.uint8)[noise((400, 500), high=15)]
    picture[123, 45], picture[7, 7] = 0, 1
    result = imgkit.quantize(picture, 16, dither)
    np.testing.assert_array_equal(result.palette[result.indices], picture)


@pytest.mark.parametrize("dither", [False, True])
def test_transparency_keeps_its_own_index(tmp_path, dither):
    preview = imgkit.preview(SENTINEL)
    preview[:50, :70] = 0
    result = imgkit.quantize(preview, 8, dither)
    assert len(result.palette) <= 8
    np.testing.assert_array_equal(result.indices == result.missing, preview == 0)
    np.testing.assert_array_equal(result.palette[result.indices] >> 24, preview >> 24)
    imgkit.save(tmp_path / "a.png", result)
    with Image.open(tmp_path / "a.png") as image:
        assert image.mode == "P"
        np.testing.assert_array_equal(image.convert("RGBA"), rgba(result.palette[result.indices]))


def test_dithering_keeps_local_means():
    ramp = np.tile(np.arange(256, dtype=np.uint8)[:, None], (200, 1, 3))
    plain, dithered = (imgkit.quantize(ramp, 4, dither) for dither in (False, True))
    tiled = imgkit.reduce_tiles(ramp, 32, 2, 3, dither=True)
    errors = [
        abs(ndimage.uniform_filter(each * 1.0 - ramp, (9, 9, 1)))[:, 40:-40].mean()
        for each in (plain.palette[plain.indices], dithered.palette[dithered.indices], check_tiles(tiled, 32, 2, 3))
    ]
    assert max(errors[1:]) < errors[0] / 3


@pytest.mark.parametrize("seed", range(40))
def test_classes_are_nearest_spectra(seed):
    cube, values = random_case(seed, 4)
    result = imgkit.quantize(cube, 5)
    missing = np.isnan(values).all(axis=2)
    np.testing.assert_array_equal(result.indices == result.missing, missing)
    distances = np.nansum((values[:, :, None] - result.palette[: result.missing or None]) ** 2, axis=3)[~missing]
    np.testing.assert_allclose(
        distances[np.arange(len(distances)), result.indices[~missing]], distances.min(axis=1), rtol=1e-3, atol=0.1
    )


def test_classes_find_materials():
    truth, spectra = noise((60, 70), high=6) - 1, noise((5, 30), high=30000)
    result = imgkit.quantize(spectra[truth] + noise((60, 70, 30), high=200), 5)
    assert len(set(zip(truth.ravel(), result.indices.ravel(), strict=True))) == 5
    assert abs(result.palette[result.indices] - spectra[truth] - 100).max() < 10


def test_tile_quality():
    picture = check_tiles(imgkit.reduce_tiles(data.astronaut()), 8, 8, 16)
    assert psnr(picture, data.astronaut()) >= 29.68 + 1


@pytest.mark.parametrize("seed", range(25))
def test_tiles_that_fit_come_back_exactly(seed):
    random = np.random.default_rng(seed)
    palettes, colors = random.choice([2, 4, 8]), random.choice([4, 16])
    shared = random.integers(0, 256, (palettes * colors * 3 // 4, 3), np.uint8)
    sets = [random.permutation(shared)[:colors] for _ in range(palettes)]

    def tile():
        own = random.permutation(sets[random.integers(palettes)])[: random.integers(1, colors + 1)]
        return own[random.integers(len(own), size=(8, 8))]

    picture = np.vstack([np.hstack([tile() for _ in range(16)]) for _ in range(12)])[:93, :125]
    np.testing.assert_array_equal(
        check_tiles(imgkit.reduce_tiles(picture, 8, palettes, colors), 8, palettes, colors), picture
    )


def test_identical_and_mirrored_tiles_are_stored_once():
    tile = noise((8, 8, 1), np.uint8, high=4).repeat(3, axis=2)
    picture = np.hstack([tile[::-1], tile, tile[:, ::-1], tile[::-1, ::-1], tile, tile * 0])
    for flips, count in ((False, 5), (True, 2)):
        result = imgkit.reduce_tiles(picture, flips=flips)
        assert len(result.tiles) == count
        np.testing.assert_array_equal(check_tiles(result, 8, 8, 16), picture)


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize("dither", [False, True])
def test_tile_budget_with_transparency_and_odd_size(flips, dither):
    preview = imgkit.preview(PINES)
    preview[:21, :30] = 0
    full = check_tiles(imgkit.reduce_tiles(preview, 8, 4, 8, flips=flips, dither=dither), 8, 4, 8)
    np.testing.assert_array_equal(full[:, :, 3], rgba(preview)[:, :, 3])
    result = imgkit.reduce_tiles(preview, 8, 4, 8, 100, flips, dither)
    assert 80 <= len(result.tiles) <= 100
    assert psnr(check_tiles(result, 8, 4, 8), rgba(preview)) > 17


@pytest.mark.parametrize(
    "options", [{"colors": 0}, {"colors": 300}, {"palettes": 0}, {"max_tiles": 0}, {"tile": 0}, {"colors": 1}]
)
def test_impossible_budgets(options):
    with pytest.raises(imgkit.UsageError):
        imgkit.reduce_tiles(noise((16, 16, 4), np.uint8, high=256) - 1 & 0xF0, **options)


def test_real_pixel_art(real_data):
    for name, expected in json.loads((real_data / "expected.json").read_text()).items():
        if name.startswith("pixelart"):
            with Image.open(real_data / name) as image:
                picture = np.asarray(image.convert("RGBA"))
            for flips, key in ((False, "unique_tiles"), (True, "unique_tiles_with_hv_flips")):
                result = imgkit.reduce_tiles(
                    real_data / name, 8, 8, 16 if expected["unique_rgba"] <= 16 else 32, flips=flips
                )
                assert (result.render() == picture[:, :, : result.palettes.shape[2]]).all()
                assert len(result.tiles) == expected[key]
