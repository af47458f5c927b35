"""Redraw docs/images from the sample scans."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import imgkit

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs/images"


def gallery(name, pictures, columns):
    rows = -(-len(pictures) // columns)
    figure = Figure(figsize=(3.1 * columns, 3.35 * rows), dpi=100, layout="constrained")
    for index, (title, picture) in enumerate(pictures.items()):
        ax = figure.add_subplot(rows, columns, index + 1)
        ax.imshow(picture if picture.ndim == 3 else imgkit.to_pil(picture), interpolation="nearest")
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(IMAGES / name, pil_kwargs={"quality": 88, "subsampling": 0})


def main():
    pines, sentinel = (imgkit.open(ROOT / "data" / name) for name in ("indian_pines.tif", "sentinel2.tif"))
    pair = np.hstack([imgkit.preview(sentinel), imgkit.preview(imgkit.edge_map(sentinel))])
    imgkit.save(IMAGES / "edges.jpg", pair, overwrite=True)
    maps = {method: imgkit.edge_map(pines, method) for method in ("material", "sobel", "signature", "angle", "pearson")}
    more = {"canny": imgkit.canny(pines), "composite": imgkit.composite(pines)}
    gallery("methods.jpg", {"scene": imgkit.preview(pines), **maps, **more}, 4)
    previews = {
        "default": imgkit.preview(sentinel),
        "--band 4 --colormap magma": imgkit.preview(sentinel, 3, colormap="magma"),
        "--overlay": imgkit.preview(pines, overlay=imgkit.canny(pines, 2)),
        "--cube --zoom 2": imgkit.preview(pines, slices=True, zoom=2),
    }
    gallery("previews.jpg", previews, 4)
    classes, colors = imgkit.quantize(pines, 6), imgkit.quantize(imgkit.preview(sentinel), 8)
    reduced = {
        "pool --size 6": imgkit.preview(imgkit.pool(sentinel, 6)),
        "8 colors": colors.palette[colors.indices],
        "6 classes": classes.indexed()[1][classes.indices],
        "4 palettes of 4, 300 tiles": imgkit.reduce_tiles(sentinel, 8, 4, 4, 300).render(),
    }
    gallery("reduction.jpg", reduced, 4)
    figure = Figure(figsize=(12, 7), dpi=90, layout="constrained")
    for (left, right), cube in zip(figure.subplots(2, 2), (sentinel, pines), strict=True):
        imgkit.plot_brightness(cube, left)
        imgkit.plot_histogram(cube, right)
    figure.savefig(IMAGES / "plots.png")
    with Image.open(IMAGES / "plots.png") as image:
        imgkit.save(IMAGES / "plots.png", imgkit.quantize(image), overwrite=True)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    main()
