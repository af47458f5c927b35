"""Plain float64 NumPy versions of the operators. NaN stands for an invalid sample."""

import numpy as np


def close(actual, expected):
    """The documented accuracy: 1e-4 of the value plus 1e-5 of the map's maximum."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * np.nanmax(np.abs(expected), initial=0) + 1e-300)


def neighbors(values, *offsets):
    """The spectra at these offsets, zeroed in bands that are invalid at any of them or at the pixel."""
    padded, (height, width) = np.pad(values, ((1, 1), (1, 1), (0, 0)), "edge"), values.shape[:2]
    shifted = [padded[1 + y : 1 + y + height, 1 + x : 1 + x + width] for y, x in offsets]
    valid = np.isfinite(values) & np.isfinite(shifted).all(axis=0)
    return [np.where(valid, each, 0) for each in shifted], valid


def where_any(valid, result):
    return np.where(valid.any(axis=2), result, np.nan)


def gradients(values):
    (a, b, c, d, e, f, g, h), valid = neighbors(values, *((y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x))
    return (c - a) + 2 * (e - d) + (h - f), (f - a) + 2 * (g - b) + (h - c), (a + b + c + d + e + f + g + h) / 8, valid


def sobel(values):
    gx, gy, _, valid = gradients(values)
    return where_any(valid, np.sqrt((gx**2 + gy**2).sum(axis=2)))


def smooth(values, taps):
    def blur(planes):
        for axis in (0, 1):
            at = np.arange(planes.shape[axis]) - len(taps) // 2
            planes = sum(tap * planes.take(at + k, axis, mode="clip") for k, tap in enumerate(taps))
        return planes

    valid = np.isfinite(values)
    return np.where(valid, blur(np.where(valid, values, 0)) / np.maximum(blur(valid * 1.0), 1e-300), np.nan)


def material(values):
    gx, gy, m, valid = gradients(values)
    energy, level = (gx**2 + gy**2).sum(axis=2), (m**2).sum(axis=2)
    with np.errstate(all="ignore"):
        shading = np.where(level > 0, ((gx * m).sum(axis=2) ** 2 + (gy * m).sum(axis=2) ** 2) / level, energy)
        strength = np.where(energy > 0, np.sqrt(energy - 0.995 * shading) / (level + energy / 64) ** 0.25, 0)
    return smooth(where_any(valid, strength), [0.25, 0.5, 0.25])


def distance(a, b, valid):
    return np.linalg.norm(a - b, axis=2)


def angle(a, b, valid):
    a, b = (each / np.maximum(np.linalg.norm(each, axis=2, keepdims=True), 1e-300) for each in (a, b))
    return np.linalg.norm(a - b, axis=2).round(14)


def correlation(a, b, valid, one_flat=0.0, both_flat=1.0):
    count = np.maximum(valid.sum(axis=2, keepdims=True), 1)
    flat_a, flat_b = (
        each.max(2, where=valid, initial=-np.inf) <= each.min(2, where=valid, initial=np.inf) for each in (a, b)
    )
    a, b = (np.where(valid, each - each.sum(axis=2, keepdims=True, where=valid) / count, 0) for each in (a, b))
    with np.errstate(all="ignore"):
        r = (a * b).sum(axis=2) / np.sqrt((a * a).sum(axis=2) * (b * b).sum(axis=2))
    return np.where(flat_a & flat_b, both_flat, np.where(flat_a | flat_b, one_flat, r))


def uncorrelation(a, b, valid):
    return (1 - correlation(a, b, valid)).round(14)


def derivative(values, measure):
    (left, right, up, down), valid = neighbors(values, (0, -1), (0, 1), (-1, 0), (1, 0))
    x, y = where_any(valid, measure(left, right, valid)), where_any(valid, measure(up, down, valid))
    return x, y, np.maximum(x, y)


def neighborhood(values):
    (here, right, down, corner), valid = neighbors(values, (0, 0), (0, 1), (1, 0), (1, 1))
    pairs = [(here, right), (here, down), (here, corner), (right, down)]
    return where_any(valid, np.min([correlation(a, b, valid) for a, b in pairs], axis=0))


MAPS = {
    "sobel": sobel,
    "material": material,
    "signature": lambda values: derivative(values, distance)[2],
    "angle": lambda values: derivative(values, angle)[2],
    "pearson": lambda values: derivative(values, uncorrelation)[2],
}
