"""Sobel and what builds on it."""

import numpy as np

from bench.peers.blocks import by_halo_block, each_plane, opencv, parallel, planes_of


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


def sobel_skimage(cube, threads=1):
    from skimage.filters import sobel

    planes = (cube[:, :, band].astype(np.float32) for band in range(cube.shape[2]))
    return np.sqrt(32 * sum(sobel(plane, mode="nearest") ** 2 for plane in planes))


def gradients(cube, threads):
    return [each_plane(cube, threads, lambda plane, out, dx=dx: derivative(plane, dx, out)) for dx in (1, 0)]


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
