"""The fastest way found to do each job without imgkit: cache-sized blocks, spread over a thread pool.

Functions take a (rows, columns, bands) array in any memory order.
"""

from bench.peers.bands import above, histogram, otsu, pool, pool_bands, pool_max, stats
from bench.peers.blocks import each_plane, opencv, read
from bench.peers.edges import blur, canny, gradients, material, sobel, sobel_skimage
from bench.peers.pictures import preview, preview_map, to_uint8
from bench.peers.spectra import correlate, length, spectral
from bench.peers.tensors import (
    filter2d,
    normalize,
    pixel_shuffle,
    pixel_unshuffle,
    scaled,
    sigmoid,
    softmax,
    stack,
    torch_conv,
    torch_gradients,
)

__all__ = [
    "above",
    "blur",
    "canny",
    "correlate",
    "each_plane",
    "filter2d",
    "gradients",
    "histogram",
    "length",
    "material",
    "normalize",
    "opencv",
    "otsu",
    "pixel_shuffle",
    "pixel_unshuffle",
    "pool",
    "pool_bands",
    "pool_max",
    "preview",
    "preview_map",
    "read",
    "scaled",
    "sigmoid",
    "sobel",
    "sobel_skimage",
    "softmax",
    "spectral",
    "stack",
    "stats",
    "to_uint8",
    "torch_conv",
    "torch_gradients",
]
