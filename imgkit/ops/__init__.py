"""Tensor operators on (rows, columns, bands) cubes, with PyTorch's option names.

Each returns a Cube that keeps what still holds of the input's metadata. An array's result is computed at once; a
file's is computed strip by strip when it is read or saved.
"""

from imgkit.ops.convolution import conv2d, conv2d_gradients, gaussian
from imgkit.ops.pointwise import calibrate, normalize, sigmoid, softmax
from imgkit.ops.rearranging import pixel_shuffle, pixel_unshuffle, stack

__all__ = [
    "calibrate", "conv2d", "conv2d_gradients", "gaussian", "normalize", "pixel_shuffle", "pixel_unshuffle",
    "sigmoid", "softmax", "stack",
]  # fmt: skip
