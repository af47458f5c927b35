"""Every public function that the headline kernels leave out."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import tifffile

import imgkit
from bench import peers
from bench.measure import THREADS, agree, judged, race, row, table, timed, verdict
from bench.scenes import label, scene, write_scene
from imgkit import ops

CUBES = [((700, 716, 200), "byx"), ((3500, 3588, 8), "byx"), ((700, 716, 200), "yxb"), ((3500, 3588, 8), "yxb")]


def agree_in_parts(ours, theirs):
    for mine, other in zip(ours, theirs, strict=False):
        agree(mine, other)


def same_levels(ours, theirs):
    np.testing.assert_allclose(*(each[::7].copy().view(np.uint8).astype(int) for each in (ours, theirs)), atol=3)


def same_masks(ours, theirs):
    assert (ours != theirs).mean() < 1e-4  # rounding can move a level by 1


def near_edges(ours, theirs):
    for a, b in ((ours, theirs), (theirs, ours)):
        assert peers.opencv().dilate(a.view(np.uint8), None)[b].mean() > 0.9


def contests(cube):
    """By name: ours and the peer, which both still need `threads`, and the check that they agree."""

    def on_cube(ours, peer, check=agree, **options):
        return partial(ours, cube, **options), partial(peer, cube), check

    def spectral(method, parts=False):
        return partial(peers.spectral, method, parts=parts)

    other, spectrum, strength = cube[::-1].copy("K"), cube[9, 9], imgkit.edge_map(cube, "sobel")
    high, small = float(np.percentile(strength[::9], 60)), (cube - cube.mean(axis=(0, 1), dtype="f4")) / 1000
    mosaic, dark = cube.ravel("K").reshape(-1, cube.shape[1], 1), np.full(cube.shape[2], 100)
    small, kernel = small[: len(small) // 2], np.random.default_rng(0).random((7, 7), "f4")

    def filtered(size):
        weight = np.tile(kernel[:size, :size], (cube.shape[2], 1, 1, 1))
        peer = partial(peers.filter2d, kernel=weight[0, 0])
        return on_cube(ops.conv2d, peer, weight=weight, padding="same", groups=cube.shape[2])

    return {
        "edge_map, material": on_cube(imgkit.edge_map, peers.material),
        "sobel, per band": on_cube(imgkit.sobel, peers.gradients, agree_in_parts),
        "signature_derivative": on_cube(imgkit.signature_derivative, spectral("signature", True), agree_in_parts),
        "pearson_derivative": on_cube(imgkit.pearson_derivative, spectral("pearson", True), agree_in_parts),
        "neighborhood_correlation": on_cube(imgkit.neighborhood_correlation, spectral("neighborhood")),
        "signature_length": on_cube(imgkit.signature_length, peers.length),
        "pearson, with a spectrum": on_cube(imgkit.pearson, partial(peers.correlate, other=spectrum), b=spectrum),
        "pearson, two cubes": on_cube(imgkit.pearson, partial(peers.correlate, other=other), b=other),
        "canny": on_cube(
            imgkit.canny, partial(peers.canny, low=high / 2, high=high), near_edges, low=high / 2, high=high
        ),
        "threshold, Otsu": on_cube(imgkit.threshold, peers.otsu, same_masks),
        "threshold, a number": on_cube(imgkit.threshold, partial(peers.above, level=3000), level=3000),
        "pool, 2×2 maxima": on_cube(imgkit.pool, peers.pool_max, size=2, op="max"),
        "pool, 4 bands": on_cube(imgkit.pool, peers.pool_bands, size=(1, 1, 4)),
        "preview, 3 bands": on_cube(
            imgkit.preview, partial(peers.preview, bands=(2, 1, 0)), same_levels, bands=(2, 1, 0)
        ),
        "preview, a map": (partial(imgkit.preview, strength), partial(peers.preview_map, strength), same_levels),
        "to_uint8": on_cube(imgkit.to_uint8, peers.to_uint8, same_levels),
        "ops.conv2d, 3×3 per band": filtered(3),
        "ops.conv2d, 7×7 per band": filtered(7),
        "ops.gaussian": on_cube(ops.gaussian, partial(peers.each_plane, task=peers.blur), sigma=1),
        "ops.normalize": on_cube(ops.normalize, peers.normalize),
        "ops.calibrate": on_cube(
            ops.calibrate, partial(peers.scaled, origin=dark, scale=1 / 9900), dark=dark, white=1e4
        ),
        "ops.sigmoid": (partial(ops.sigmoid, small), partial(peers.sigmoid, small), agree),
        "ops.softmax": (partial(ops.softmax, small), partial(peers.softmax, small), agree),
        "ops.pixel_unshuffle": (partial(ops.pixel_unshuffle, mosaic, 4), partial(peers.pixel_unshuffle, mosaic), agree),
        "ops.pixel_shuffle": on_cube(ops.pixel_shuffle, peers.pixel_shuffle, upscale_factor=2),
        "ops.stack": (partial(ops.stack, [cube, other]), partial(peers.stack, [cube, other]), agree),
    }


def functions(only=""):
    cells, titles = {}, []
    for shape, axes in CUBES:
        cube = scene(shape, axes=axes)
        titles.append(f"{label(shape)} {'BSQ' if axes == 'byx' else 'BIP'}")
        read = timed(partial(peers.read, cube, THREADS))[0]
        cells.setdefault("One read", []).append(read)
        for name, (ours, peer, check) in contests(cube).items():
            if any(word in name for word in only.split(",")):
                ms, peer_ms = race(partial(ours, threads=THREADS), partial(peer, threads=THREADS), check, 0.3)
                cells.setdefault(name, []).append(f"{ms:.3g}, {verdict(ms, peer_ms, read)}")
        for function in (imgkit.composite, imgkit.check, imgkit.quantize) if not only else ():
            ms = timed(partial(function, cube, threads=THREADS), 0)[0]
            cells.setdefault(f"{function.__name__} (no peer)", []).append(ms)
    table("Other functions on int16: imgkit's ms, and the speed-up over the peer", "Function", *titles)
    for name, found in cells.items():
        row(name, *found)


def dense():
    """Needs PyTorch, which the bench group leaves out for its size."""
    if not find_spec("torch"):
        return
    table("Dense convolution to 16 bands, conversions included (ms)", "Cube", "Work", "imgkit", "PyTorch", "Speed-up")
    for shape in ((1012, 1051, 64), (3004, 2993, 8)):
        cube = scene(shape)
        for size in (1, 3):
            weight = np.random.default_rng(0).random((16, shape[2], size, size), "f4")
            ours = partial(ops.conv2d, cube, weight, padding="same", threads=THREADS)
            ms, peer_ms = race(ours, partial(peers.torch_conv, cube, THREADS, weight, 1), agree)
            row(label(shape), f"{size}×{size}", ms, peer_ms, verdict(ms, peer_ms, 0))
        cube = cube[:500, :500]
        upstream = np.random.default_rng(0).random((*cube.shape[:2], 16))
        ours = partial(ops.conv2d_gradients, cube, weight, upstream, padding=1, threads=THREADS)
        ms, peer_ms = race(ours, partial(peers.torch_gradients, cube, THREADS, weight, upstream), agree_in_parts)
        row(label(cube.shape), "3×3, gradients", ms, peer_ms, verdict(ms, peer_ms, 0))


def files():
    def same_files(name):
        return lambda *_: np.testing.assert_array_equal(imgkit.open(f"ours.{name}"), imgkit.open(f"peer.{name}"))

    def compare(work, ours, peer, check):
        ms, peer_ms = race(ours, peer, check)
        row(label(shape), work, ms, peer_ms, judged(peer_ms / ms, peer_ms >= 2 * ms))

    def read():
        return imgkit.open("in.tif").read(threads=THREADS).transpose(2, 0, 1)

    table("Reading and writing (ms)", "Cube", "Work", "imgkit", "Peer", "Speed-up")
    save, shape = partial(imgkit.save, overwrite=True, threads=THREADS), CUBES[1][0]
    for kind, options in (("plain", {}), ("deflate", {"tile": (256, 256), "compression": "zlib", "predictor": True})):
        write_scene("in.tif", shape, **options)
        compare(f"open and read, {kind} TIFF", read, partial(tifffile.imread, "in.tif", maxworkers=THREADS), agree)
    cube = scene(shape)
    as_tiff = partial(tifffile.imwrite, "peer.tif", cube.transpose(2, 0, 1), photometric="minisblack")
    compare("save, TIFF", partial(save, "ours.tif", cube), as_tiff, same_files("tif"))
    picture = imgkit.preview(cube)
    colors = np.ascontiguousarray(picture[:, :, None].view(np.uint8)[:, :, 2::-1])
    as_png = partial(peers.opencv().imwrite, "peer.png", colors)
    compare("save, PNG", partial(save, "ours.png", picture), as_png, same_files("png"))
