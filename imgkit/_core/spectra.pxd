# The angle and Pearson's r, from Σa², Σb² and Σ(a − b)². The latter is the angle between centered spectra.

from libc.math cimport NAN, fabs

from imgkit._core.lines cimport Lines
from imgkit._core.stencil cimport Target
from imgkit._core.view cimport sqrtf

cpdef enum Measure:
    ANGLE
    PEARSON

cpdef enum Pairing:
    CROSS  # left with right, up with down. Planes: x, y and the larger, or only the larger
    SQUARE  # right, down and both diagonals of a 2×2 block. One plane: the least r
    TWO_CUBES  # a pixel with the same pixel of another cube


cdef inline bint sums_exactly(Lines source) noexcept:
    return source.itemsize <= 2 and source.depth <= 1024


cdef inline double scatter(double squares, double total, double count, Measure measure) noexcept nogil:
    """A squared length; for Pearson, `count` times that of the centered spectrum."""
    return squares if measure == ANGLE else fabs(count * squares - total * total)


cdef inline float compared(
    double dd, double aa, double bb, double lengths, Measure measure, Pairing pairing
) noexcept nogil:
    """In a form that does not cancel for nearly equal spectra. `lengths` is ‖a‖‖b‖."""
    cdef double both = aa + bb + 2 * lengths  # (‖a‖ + ‖b‖)²
    # What is left of parallel spectra is rounding, and is dropped.
    cdef double turn = max(dd * (1 - 1e-14) * both - (aa - bb) * (aa - bb), 0.0)
    if pairing == TWO_CUBES:
        return <float>max(1 - 0.5 * turn / (both * lengths), -1.0) if lengths > 0 else NAN
    # ‖a/‖a‖ − b/‖b‖‖², or 1 − r. The tiny terms make it 1 if one length is 0, and 0 if both are.
    cdef double value = (turn * (1 if measure == ANGLE else 0.5) + both * 1e-150) / (both * (lengths + 1e-150) + 1e-300)
    if measure == ANGLE:
        return sqrtf(<float>value)
    return min(<float>value, <float>2) if pairing == CROSS else max(<float>(1 - value), <float>-1)


cdef inline void deliver(const float* values, Py_ssize_t pair, Pairing pairing, const Target* target) noexcept nogil:
    """Put one pair's values in its own plane, if it has one, and keep the most unlike pair in the last."""
    cdef float* own = <float*>(target.out.data + pair * target.out.band_step)
    cdef float* worst = <float*>(target.out.data + (target.out.bands - 1) * target.out.band_step)
    cdef Py_ssize_t i
    for i in range(target.length if target.out.bands > 1 else 0):
        own[i] = values[i]
    if pair == 0:
        for i in range(target.length):
            worst[i] = values[i]
    elif pairing == CROSS:
        for i in range(target.length):
            worst[i] = max(worst[i], values[i])
    else:
        for i in range(target.length):
            worst[i] = min(worst[i], values[i])
