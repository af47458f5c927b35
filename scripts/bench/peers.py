"""The fastest way found to do each job without imgkit: cache-sized blocks, spread over a thread pool.

Functions take a (rows, columns, bands) array in any memory order.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np


def parallel(task, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))


def opencv():
    import cv2

    cv2.setNumThreads(1)  # its own threads do less well than one block a thread
    return cv2


def planes_of(block):
    """(bands, rows, columns) with contiguous rows."""
    if block.strides[1] == block.itemsize:
        return block.transpose(2, 0, 1)
    pixels = np.ascontiguousarray(block).reshape(-1, block.shape[2])
    return opencv().transpose(pixels).reshape(-1, *block.shape[:2])


def blocks_of(cube, rows):
    """Whole bands if they are contiguous, else blocks of rows."""
    return [cube] if cube.strides[1] == cube.itemsize else [cube[y : y + rows] for y in range(0, len(cube), rows)]


def by_band(cube, task, threads):
    """task(plane) as [block][band]."""
    if len(blocks := blocks_of(cube, max(4, (4 << 20) // cube[0].nbytes // 4 * 4))) == 1:
        return [parallel(task, planes_of(cube), threads)]
    return parallel(lambda block: [task(plane) for plane in planes_of(block)], blocks, threads)


def read(cube, threads):
    """The limit: every byte once."""
    return parallel(np.max, np.array_split(cube.ravel("K").view(np.uint8), threads), threads)


def by_halo_block(cube, threads, task, halo, depth=1):
    """task(planes) gives `depth` float32 planes for a block of rows and its halo."""
    out = np.empty((depth, *cube.shape[:2]), np.float32)

    def block(y):
        top = max(y - halo, 0)
        for plane, result in zip(out, task(planes_of(cube[top : y + 64 + halo])), strict=True):
            plane[y : y + 64] = result[y - top :][:64]

    parallel(block, range(0, len(cube), 64), threads)
    return out


def derivative(plane, dx, out=None):
    cv2 = opencv()
    return cv2.Sobel(plane, cv2.CV_32F, dx, 1 - dx, out, borderType=cv2.BORDER_REPLICATE)


def sobel(cube, threads):
    cv2, out = opencv(), np.empty(cube.shape[:2], np.float32)

    def block(y):
        top = max(y - 1, 0)
        planes = planes_of(cube[top : y + 65])
        total, gradient = np.zeros(planes.shape[1:], np.float32), np.empty(planes.shape[1:], np.float32)
        for plane in planes:
            for dx in (0, 1):
                cv2.accumulateSquare(derivative(plane, dx, gradient), total)
        np.sqrt(total[y - top :][:64], out=out[y : y + 64])

    parallel(block, range(0, len(cube), 64), threads)
    return out


def material(cube, threads):
    cv2, ring = opencv(), np.float32([[1, 1, 1], [1, 0, 1], [1, 1, 1]]) / 8

    def task(planes):
        energy, along_x, along_y, level, gx, gy, m = np.zeros((7, *planes.shape[1:]), np.float32)
        for plane in planes:
            cv2.filter2D(plane, cv2.CV_32F, ring, m, borderType=cv2.BORDER_REPLICATE)
            cv2.accumulateSquare(m, level)
            for dx, gradient, along in ((1, gx, along_x), (0, gy, along_y)):
                cv2.accumulateSquare(derivative(plane, dx, gradient), energy)
                cv2.accumulateProduct(gradient, m, along)
        strength = np.sqrt((energy - 0.995 * (along_x**2 + along_y**2) / level) / np.sqrt(level + energy / 64))
        return [cv2.GaussianBlur(strength, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)]

    return by_halo_block(cube, threads, task, 2)[0]


def blur(plane, out=None, sigma=1):
    cv2 = opencv()
    taps = cv2.getGaussianKernel(8 * sigma + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(plane, cv2.CV_32F, taps, taps, out, borderType=cv2.BORDER_REPLICATE)


def canny(cube, threads, low, high):
    """OpenCV thins along four directions only, so its edges lie near ours, not on them."""
    cv2, unit = opencv(), high / 1000

    def task(planes):
        xx, yy, xy, smooth, gx, gy = np.zeros((6, *planes.shape[1:]), np.float32)
        for plane in planes:
            blur(plane, smooth)
            cv2.accumulateSquare(derivative(smooth, 1, gx), xx)
            cv2.accumulateSquare(derivative(smooth, 0, gy), yy)
            cv2.accumulateProduct(gx, gy, xy)
        spread, angle = cv2.cartToPolar(xx - yy, 2 * xy)
        return cv2.polarToCart(np.sqrt((xx + yy + spread) / (2 * unit**2)), angle / 2)

    dx, dy = parallel(lambda plane: plane.astype(np.int16), by_halo_block(cube, threads, task, 5, 2), threads)
    cv2.setNumThreads(threads)
    return cv2.Canny(dx, dy, low / unit, high / unit, L2gradient=True) > 0


def sobel_skimage(cube, threads=1):
    from skimage.filters import sobel

    planes = (cube[:, :, band].astype(np.float32) for band in range(cube.shape[2]))
    return np.sqrt(32 * sum(sobel(plane, mode="nearest") ** 2 for plane in planes))


def dot(a, b):
    return np.einsum("yxb,yxb->yx", a, b)


def inverse_length(spectra):
    return 1 / np.sqrt(np.maximum(dot(spectra, spectra), np.float32(1e-20)))


def centered(spectra):
    spectra -= spectra.mean(axis=2, keepdims=True)
    return spectra


def padded_block(cube, y):
    """Rows y to y + 16 as float32, with a border of one pixel, in the memory order in which einsum is faster."""
    part, shape = cube[max(y - 1, 0) : y + 17], (min(16, len(cube) - y) + 2, cube.shape[1] + 2)
    if cube.strides[1] == cube.itemsize or cube.shape[2] <= 8:
        part, padded = planes_of(part).transpose(1, 2, 0), np.empty((cube.shape[2], *shape), "f4").transpose(1, 2, 0)
    else:
        padded = np.empty((*shape, cube.shape[2]), "f4")
    padded[y == 0 :][: len(part), 1:-1] = part
    padded[0, 1:-1], padded[-1, 1:-1] = part[0], part[-1]
    padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
    return padded


CROSS = [(np.s_[1:-1, :-2], np.s_[1:-1, 2:]), (np.s_[:-2, 1:-1], np.s_[2:, 1:-1])]
HERE, RIGHT, DOWN, CORNER = np.s_[1:-1, 1:-1], np.s_[1:-1, 2:], np.s_[2:, 1:-1], np.s_[2:, 2:]
SQUARE = [(HERE, RIGHT), (HERE, DOWN), (HERE, CORNER), (RIGHT, DOWN)]


def spectral(method, cube, threads, parts=False):
    """The signature, angle, pearson or neighborhood map; with `parts`, its x, y and xy."""
    out = np.empty((3 if parts else 1, *cube.shape[:2]), np.float32)

    def block(y):
        padded, rows = padded_block(cube, y), out[:, y : y + 16]
        if method in ("pearson", "neighborhood"):
            scale, pairs = inverse_length(centered(padded)), CROSS if method == "pearson" else SQUARE
            found = [dot(padded[a], padded[b]) * scale[a] * scale[b] for a, b in pairs]
            found = [*found[: 2 * parts], reduce(np.minimum, found)]
            for row, r in zip(rows, found, strict=True):
                row[...] = 1 - r if method == "pearson" else r
            return
        if method == "angle":
            padded *= inverse_length(padded)[:, :, None]
        found = [dot(step, step) for step in (padded[a] - padded[b] for a, b in CROSS)]
        for row, squares in zip(rows, [*found[: 2 * parts], np.maximum(*found)], strict=True):
            np.sqrt(squares, out=row)

    parallel(block, range(0, len(cube), 16), threads)
    return out if parts else out[0]


def by_rows(out, task, threads, cube):
    """task(rows, out[rows]) for blocks of about a megabyte."""
    step = max(1, (1 << 18) // cube[0].size)
    parallel(lambda y: task(np.s_[y : y + step], out[y : y + step]), range(0, len(out), step), threads)
    return out


def length(cube, threads):
    def task(rows, out):
        spectra = cube[rows].astype("f4")
        np.sqrt(dot(spectra, spectra), out=out)

    return by_rows(np.empty(cube.shape[:2], "f4"), task, threads, cube)


def correlate(cube, threads, other):
    """With one spectrum, or with another cube."""
    if other.ndim == 1:
        other = (other - other.mean()).astype("f4")
        other /= np.linalg.norm(other)

    def task(rows, out):
        a = centered(cube[rows].astype("f4"))
        b = other if other.ndim == 1 else centered(other[rows].astype("f4"))
        np.multiply(a @ b if b.ndim == 1 else dot(a, b) * inverse_length(b), inverse_length(a), out=out)

    return by_rows(np.empty(cube.shape[:2], "f4"), task, threads, cube)


def stats(cube, threads):
    cv2 = opencv()

    def of_plane(plane):
        mean, std = (each.item() for each in cv2.meanStdDev(plane))
        return plane.size, *cv2.minMaxLoc(plane)[:2], mean, std

    count, low, high, mean, std = np.moveaxis(np.array(by_band(cube, of_plane, threads)), 2, 0)
    whole = np.average(mean, 0, count)
    return np.array([low.min(0), high.max(0), whole, np.sqrt(np.average(std**2 + (mean - whole) ** 2, 0, count))])


def histogram(cube, threads, bins):
    """For whole numbers from 0 to `bins` - 1; knowing that range beforehand favors the peer."""
    cv2 = opencv()

    def of_plane(plane):
        return cv2.calcHist([plane.view(np.uint16) if plane.dtype == np.int16 else plane], [0], None, [bins], [0, bins])

    return np.sum(by_band(cube, of_plane, threads), axis=0).reshape(-1, bins)


def pool(cube, threads):
    """4 × 4 means of the whole windows, rounded to the cube's type."""
    cv2, cube = opencv(), cube[: len(cube) // 4 * 4]

    def of_plane(plane):
        return cv2.resize(plane[:, : plane.shape[1] // 4 * 4], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)

    return by_band(cube, of_plane, threads)


def pool_max(cube, threads):
    """2 × 2 maxima of the whole windows."""

    def task(rows, out):
        part = cube[2 * rows.start :][: 2 * len(out), : 2 * out.shape[1]]
        part = np.maximum(part[::2], part[1::2])
        np.maximum(part[:, ::2], part[:, 1::2], out=out)

    return by_rows(np.empty_like(cube[1::2, 1::2]), task, threads, cube)


def pool_bands(cube, threads):
    """Means of 4 bands."""

    def task(rows, out):
        part = cube[rows]
        part.reshape(*part.shape[:2], -1, 4).mean(axis=3, dtype="f4", out=out)

    return by_rows(np.empty_like(cube[:, :, ::4], "f4"), task, threads, cube)


def each_plane(cube, threads, task, dtype="f4"):
    """task(plane, out) for each band."""
    planes = planes_of(cube)
    out = np.empty(planes.shape, dtype)
    parallel(lambda at: task(planes[at], out[at]), range(len(planes)), threads)
    return out.transpose(1, 2, 0)


def gradients(cube, threads):
    return [each_plane(cube, threads, lambda plane, out, dx=dx: derivative(plane, dx, out)) for dx in (1, 0)]


def filter2d(cube, threads, kernel):
    cv2 = opencv()
    return each_plane(cube, threads, lambda a, out: cv2.filter2D(a, cv2.CV_32F, kernel, out, borderType=0))


def otsu(cube, threads):
    cv2 = opencv()

    def task(plane, out):
        np.greater(plane, int(cv2.threshold(plane.view("u2"), 0, 1, cv2.THRESH_OTSU | cv2.THRESH_DRYRUN)[0]), out=out)

    return each_plane(cube, threads, task, bool)


def above(cube, threads, level):
    return by_rows(np.empty_like(cube, bool), lambda rows, out: np.greater(cube[rows], level, out=out), threads, cube)


def to_uint8(cube, threads):
    cv2 = opencv()
    ends = np.array(by_band(cube, lambda plane: cv2.minMaxLoc(plane)[:2], threads))
    scale = 255 / np.ptp(ends)
    return each_plane(cube, threads, lambda a, out: cv2.convertScaleAbs(a, out, scale, -scale * ends.min()), "u1")


def preview(cube, threads, bands):
    cv2, out = opencv(), np.empty((*cube.shape[:2], 4), np.uint8)
    planes = [np.ascontiguousarray(cube[:, :, band]) for band in bands]

    def limits(plane):
        reached = histogram(plane[:, :, None], 1, 65536)[0].cumsum(dtype=float)
        return np.searchsorted(reached, reached[-1] * np.array([0.02, 0.98])).tolist()

    def task(rows, out):
        levels = [
            cv2.convertScaleAbs(cv2.max(plane[rows], low), None, 255 / (high - low), -255 * low / (high - low))
            for plane, (low, high) in zip(planes, ranges, strict=True)
        ]
        cv2.merge([*levels, np.full_like(levels[0], 255)], out)

    ranges = parallel(limits, planes, threads)
    return by_rows(out, task, threads, planes[0]).view(np.uint32)[:, :, 0]


def preview_map(strength, threads):
    cv2, scale = opencv(), 255 / np.percentile(strength[::4, ::4], 99.5)

    def task(rows, out):
        cv2.cvtColor(cv2.convertScaleAbs(strength[rows], alpha=scale), cv2.COLOR_GRAY2RGBA, out)

    return by_rows(np.empty((*strength.shape, 4), np.uint8), task, threads, strength).view(np.uint32)[:, :, 0]


def scaled(cube, threads, origin, scale):
    def task(rows, out):
        np.multiply(np.subtract(cube[rows], origin, out=out), scale, out=out)

    origin, scale = np.float32(origin), np.float32(scale)
    return by_rows(np.empty_like(cube, "f4"), task, threads, cube)


def normalize(cube, threads):
    _, _, mean, std = stats(cube, threads)
    return scaled(cube, threads, mean, 1 / std)


def sigmoid(cube, threads):
    def task(rows, out):
        np.exp(np.negative(cube[rows], out=out), out=out)
        np.reciprocal(np.add(out, 1, out=out), out=out)

    return by_rows(np.empty_like(cube, "f4"), task, threads, cube)


def softmax(cube, threads):
    def task(rows, out):
        np.exp(np.subtract(cube[rows], cube[rows].max(axis=2, keepdims=True), out=out), out=out)
        out /= out.sum(axis=2, keepdims=True)

    return by_rows(np.empty_like(cube, "f4"), task, threads, cube)


def pixel_unshuffle(cube, threads):
    cells = cube[:, :, 0].reshape(len(cube) // 4, 4, -1, 4).transpose(0, 2, 1, 3)
    out = np.empty((4, 4, *cells.shape[:2]), cube.dtype).transpose(2, 3, 0, 1)
    return by_rows(out, lambda rows, out: np.copyto(out, cells[rows]), threads, cells).reshape(*cells.shape[:2], 16)


def pixel_shuffle(cube, threads):
    def task(rows, out):
        for row, column in np.ndindex(2, 2):
            out[:, row, :, column] = cube[rows, :, 2 * row + column :: 4]

    height, width, depth = cube.shape
    out = np.empty((depth // 4, height, 2, width, 2), cube.dtype).transpose(1, 2, 3, 4, 0)
    return by_rows(out, task, threads, cube).reshape(2 * height, 2 * width, -1)


def stack(cubes, threads):
    planes = [plane for cube in cubes for plane in planes_of(cube)]
    out = np.empty((len(planes), *planes[0].shape), planes[0].dtype)
    parallel(lambda at: np.copyto(out[at], planes[at]), range(len(out)), threads)
    return out.transpose(1, 2, 0)


def torch_conv(cube, threads, weight, groups):
    import torch

    torch.set_num_threads(threads)
    planes = torch.from_numpy(cube).permute(2, 0, 1)[None].float()
    result = torch.nn.functional.conv2d(planes, torch.from_numpy(weight), padding="same", groups=groups)
    return result[0].permute(1, 2, 0).numpy()


def torch_gradients(cube, threads, weight, upstream):
    import torch

    torch.set_num_threads(threads)
    planes, slopes = (torch.from_numpy(each).permute(2, 0, 1)[None].double() for each in (cube, upstream))
    inputs = planes.requires_grad_(), torch.from_numpy(weight).double().requires_grad_()
    of_input, of_weight = torch.autograd.grad(torch.nn.functional.conv2d(*inputs, padding=1), inputs, slopes)
    return of_input[0].permute(1, 2, 0).numpy(), of_weight.numpy()
