"""Convolution and the other tensor operators."""

import numpy as np

from bench.peers.bands import stats
from bench.peers.blocks import by_rows, each_plane, opencv, parallel, planes_of


def filter2d(cube, threads, kernel):
    cv2 = opencv()
    return each_plane(cube, threads, lambda a, out: cv2.filter2D(a, cv2.CV_32F, kernel, out, borderType=0))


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
