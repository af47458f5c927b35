"""Operators on the Sobel gradients of all bands."""

from libc.math cimport NAN
from libc.stdint cimport int16_t

from imgkit._core.lines cimport Lines, item
from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target, is_valid
from imgkit._core.view cimport address, real, root

cpdef enum Kind:
    BANDS  # planes: gx of each band, then gy of each band
    MAGNITUDE
    MATERIAL
    TENSOR  # planes: strength, and the direction's x and y

cdef enum:  # the running sums, by kind
    USED = 0 * PITCH
    ENERGY = 1 * PITCH  # Σ gx² + gy²; for TENSOR, Σ gx²
    ALONG_X = 2 * PITCH  # Σ gx·m
    ALONG_Y = 3 * PITCH
    LEVEL = 4 * PITCH  # Σ m², with m the sum of the eight neighbors
    YY = 2 * PITCH
    XY = 3 * PITCH


# Differences come first, so that nearly flat float data loses nothing. Short lines add up as integers.
cdef inline bint gradient(
    const item* up, const item* middle, const item* down, real* gx, real* gy, real* m, int bias, int16_t blank
) noexcept nogil:
    """Whether all nine samples are valid."""
    gx[0] = ((down[1] - up[-1]) + (up[1] - down[-1])) + ((middle[1] - middle[-1]) + (middle[1] - middle[-1]))
    gy[0] = ((down[1] - up[-1]) - (up[1] - down[-1])) + ((down[0] - up[0]) + (down[0] - up[0]))
    m[0] = ((up[-1] + down[1]) + (up[1] + down[-1])) + ((up[0] + down[0]) + (middle[-1] + middle[1]))
    if item is int16_t:
        m[0] += <real>(8 * bias)
        return (
            is_valid(up[-1], blank) & is_valid(up[0], blank) & is_valid(up[1], blank)
            & is_valid(middle[-1], blank) & is_valid(middle[0], blank) & is_valid(middle[1], blank)
            & is_valid(down[-1], blank) & is_valid(down[0], blank) & is_valid(down[1], blank)
        )
    else:
        return is_valid[real](gx[0] + gy[0] + <real>middle[0], blank)


cdef inline void add_bands(
    const Group* group, const item* up, real* sums, Kind kind, int count, bint gaps
) noexcept nogil:
    cdef const item* middle = <const item*>group.middle
    cdef const item* down = <const item*>group.down
    cdef Py_ssize_t i, band, at
    cdef real gx, gy, m, used, energy, second = 0, third = 0, level = 0
    cdef bint valid
    cdef int bias = group.bias
    cdef int16_t blank = group.blank
    for i in range(group.length):
        used, energy = sums[USED + i], sums[ENERGY + i]
        if kind != MAGNITUDE:
            second, third = sums[ALONG_X + i], sums[ALONG_Y + i]
        if kind == MATERIAL:
            level = sums[LEVEL + i]
        for band in range(count):
            at = band * PITCH + i
            valid = gradient(up + at, middle + at, down + at, &gx, &gy, &m, bias, blank)
            if gaps:
                gx, gy, m = gx if valid else 0, gy if valid else 0, m if valid else 0
                used = 1 if valid else used
            energy += gx * gx
            if kind == TENSOR:
                second += gy * gy
                third += gx * gy
            else:
                energy += gy * gy
            if kind == MATERIAL:
                second += gx * m
                third += gy * m
                level += m * m
        sums[ENERGY + i] = energy
        if gaps:
            sums[USED + i] = used
        if kind != MAGNITUDE:
            sums[ALONG_X + i], sums[ALONG_Y + i] = second, third
        if kind == MATERIAL:
            sums[LEVEL + i] = level


cdef inline void add_group(const Group* group, const item* up, real* sums, Kind kind) noexcept nogil:
    if group.count == UNROLL and group.gaps:
        add_bands(group, up, sums, kind, UNROLL, True)
    elif group.count == UNROLL:
        add_bands(group, up, sums, kind, UNROLL, False)
    elif group.gaps:
        add_bands(group, up, sums, kind, 1, True)
    else:
        add_bands(group, up, sums, kind, 1, False)


cdef inline void add_any(
    const Group* group, const item* up, real* sums, const Target* target, Kind kind
) noexcept nogil:
    cdef const item* middle = <const item*>group.middle
    cdef const item* down = <const item*>group.down
    cdef Py_ssize_t band, at, i, length = target.length
    cdef float* out_x
    cdef float* out_y
    cdef real gx, gy, m
    cdef bint valid, clean = not group.gaps
    cdef int16_t blank = group.blank
    if kind == MAGNITUDE:
        add_group(group, up, sums, MAGNITUDE)
    elif kind == MATERIAL:
        add_group(group, up, sums, MATERIAL)
    elif kind == TENSOR:
        add_group(group, up, sums, TENSOR)
    else:
        for band in range(group.count):
            out_x = <float*>address(&target.out, 0, 0, group.band + band)
            out_y = <float*>address(&target.out, 0, 0, group.band + band + target.out.bands // 2)
            for i in range(length):
                at = band * PITCH + i
                valid = gradient(up + at, middle + at, down + at, &gx, &gy, &m, 0, blank) | clean
                out_x[i], out_y[i] = <float>gx if valid else NAN, <float>gy if valid else NAN


cdef inline real material_strength(const real* sums) noexcept nogil:
    cdef real energy = sums[ENERGY], level = sums[LEVEL], inverse = <real>1 / level
    cdef real shading = sums[ALONG_X] * (sums[ALONG_X] * inverse) + sums[ALONG_Y] * (sums[ALONG_Y] * inverse)
    shading = shading if shading < energy else energy  # also where level is 0
    cdef real strength = root[real](<real>8 * (energy - <real>0.995 * shading) / root[real](level + energy))
    return strength if energy > 0 else 0


cdef void finish_any(const real* sums, const Target* target, Kind kind) noexcept nogil:
    cdef float* out = <float*>target.out.data
    cdef Py_ssize_t i, length = target.length, plane = target.out.band_step // 4
    cdef real mean, tilt, skew, spread
    if kind == MAGNITUDE:
        for i in range(length):
            out[i] = <float>root(sums[ENERGY + i])
    elif kind == MATERIAL:
        for i in range(length):
            out[i] = <float>material_strength(sums + i)
    elif kind == TENSOR:
        for i in range(length):
            # The larger eigenvalue and its eigenvector, from the tensor divided by its mean diagonal.
            mean = (sums[ENERGY + i] + sums[YY + i]) * <real>0.5
            tilt = (sums[ENERGY + i] - mean) / mean if mean > 0 else 0
            skew = sums[XY + i] / mean if mean > 0 else 0
            spread = root[real](tilt * tilt + skew * skew)
            out[i] = <float>root[real](mean + mean * spread)
            out[plane + i] = <float>(spread + tilt if tilt >= 0 else skew)
            out[2 * plane + i] = <float>(skew if tilt >= 0 else spread - tilt)
    if kind != BANDS and not target.clean_bands:
        for i in range(length):
            out[i] = out[i] if sums[USED + i] else NAN


cdef class Gradients(Stencil):
    cdef Kind kind

    def __init__(self, Lines source, Kind kind, bint wide):
        self.kind, self.halo, self.sum_size = kind, 1, 8 if wide else 4
        self.line_size = 2 if source.narrow and not wide else self.sum_size
        self.planar_group = 1 if kind == BANDS or kind == MAGNITUDE else UNROLL
        self.sum_count = 0 if kind == BANDS else 2 if kind == MAGNITUDE else 4 if kind == TENSOR else 5

    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        if self.line_size == 2:
            add_any(group, <const int16_t*>group.up, <float*>sums, target, self.kind)
        elif self.line_size == 4:
            add_any(group, <const float*>group.up, <float*>sums, target, self.kind)
        else:
            add_any(group, <const double*>group.up, <double*>sums, target, self.kind)

    cdef void finish(self, const void* sums, const Target* target) noexcept nogil:
        if self.sum_size == 8:
            finish_any(<const double*>sums, target, self.kind)
        else:
            finish_any(<const float*>sums, target, self.kind)
