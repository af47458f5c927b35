"""Palette and tile reduction, by speed and by quality."""

from functools import partial

import numpy as np
from PIL import Image

import imgkit
from bench.measure import THREADS, judged, row, table, timed


def palettes():
    import imagequant
    from skimage import data
    from sklearn.cluster import KMeans
    from tilequant import DitheringMode, Tilequant

    def psnr(picture, original):
        return f"{10 * np.log10(255**2 / np.mean((np.asarray(picture, 'f4')[:, :, :3] - original) ** 2)):.2f}"

    def compare(name, task, picture, ours, rival, peer, speedup, gain):
        (our_time, result), (peer_time, drawn) = timed(ours), timed(peer, 0)
        quality = (
            psnr(result.render() if hasattr(result, "render") else result.palette[result.indices], picture),
            psnr(drawn(), picture),
        )
        better = "" if float(quality[0]) >= float(quality[1]) + gain else " ✗"
        row(
            name,
            task,
            our_time,
            quality[0] + better,
            rival,
            peer_time,
            quality[1],
            judged(peer_time / our_time, peer_time >= speedup * our_time),
        )

    def by_libimagequant(rgba, colors):
        indices, palette = imagequant.quantize_raw_rgba_bytes(rgba, *rgba_size, 0.0, colors)
        return lambda: np.reshape(palette, (-1, 4))[np.frombuffer(indices, np.uint8)].reshape(*rgba_size[::-1], 4)

    def by_kmeans(picture):
        model = KMeans(256, n_init=1, random_state=0).fit(picture.reshape(-1, 3).astype("f4"))
        return lambda: model.cluster_centers_.round()[model.labels_].reshape(picture.shape)

    def by_tilequant(picture):
        result = Tilequant(Image.fromarray(picture)).convert(8, 16, DitheringMode.NONE)
        return lambda: result.convert("RGB")

    table("Palettes, undithered", "Picture", "Task", "ms", "dB", "Peer", "Peer ms", "Peer dB", "Speed-up")
    pictures = {name: getattr(data, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")}
    large = np.asarray(Image.fromarray(pictures["rocket"]).resize((6000, 4000), Image.Resampling.BICUBIC))
    pictures["24 megapixels"] = (
        large.clip(0, 250) + np.random.default_rng(0).integers(0, 6, large.shape, "u1")
    ).astype("u1")
    for name, picture in pictures.items():
        rgba, rgba_size = Image.fromarray(picture).convert("RGBA").tobytes(), picture.shape[1::-1]
        for colors in (16, 256):
            ours = partial(imgkit.quantize, picture, colors, threads=THREADS)
            compare(
                name, f"{colors} colors", picture, ours, "libimagequant", partial(by_libimagequant, rgba, colors), 2, 0
            )
        if name in ("astronaut", "coffee"):
            compare(name, "256 colors", picture, ours, "k-means", partial(by_kmeans, picture), 10, -np.inf)
            tiled = partial(imgkit.reduce_tiles, picture, threads=THREADS)
            compare(name, "8 × 16 tiled", picture, tiled, "tilequant", partial(by_tilequant, picture), 1, 1)
