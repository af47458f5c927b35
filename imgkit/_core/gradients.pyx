"""Operators on the Sobel gradients of all bands."""

from libc.math cimport NAN

from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target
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


# Differences come first, so that nearly flat float data loses nothing.
cdef inline real across(const real* up, const real* middle, const real* down) noexcept nogil:
    return ((up[1] - up[-1]) + (down[1] - down[-1])) + <real>2 * (middle[1] - middle[-1])


cdef inline real downward(const real* up, const real* down) noexcept nogil:
    return ((down[-1] - up[-1]) + (down[1] - up[1])) + <real>2 * (down[0] - up[0])


cdef inline real surround(const real* up, const real* middle, const real* down) noexcept nogil:
    return ((up[-1] + down[1]) + (up[1] + down[-1])) + ((up[0] + down[0]) + (middle[-1] + middle[1]))


cdef inline void add_bands(const Group* group, real* sums, Kind kind, int count, bint gaps) noexcept nogil:
    cdef const real* up = <const real*>group.up
    cdef const real* middle = <const real*>group.middle
    cdef const real* down = <const real*>group.down
    cdef Py_ssize_t i, band, at, pitch = group.pitch
    cdef real gx, gy, m, probe, used, energy, second = 0, third = 0, level = 0
    for i in range(group.length):
        used, energy = sums[USED + i], sums[ENERGY + i]
        if kind != MAGNITUDE:
            second, third = sums[ALONG_X + i], sums[ALONG_Y + i]
        if kind == MATERIAL:
            level = sums[LEVEL + i]
        for band in range(count):
            at = band * pitch + i
            gx, gy = across(up + at, middle + at, down + at), downward(up + at, down + at)
            m = surround(up + at, middle + at, down + at)
            if gaps:
                probe = gx + gy + middle[at]
                gx = gx if probe == probe else 0
                gy = gy if probe == probe else 0
                m = m if probe == probe else 0
                used = 1 if probe == probe else used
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


cdef inline void add_group(const Group* group, real* sums, Kind kind) noexcept nogil:
    if group.count == UNROLL and group.gaps:
        add_bands(group, sums, kind, UNROLL, True)
    elif group.count == UNROLL:
        add_bands(group, sums, kind, UNROLL, False)
    elif group.gaps:
        add_bands(group, sums, kind, 1, True)
    else:
        add_bands(group, sums, kind, 1, False)


cdef void write_band(
    const real* up, const real* middle, const real* down, float* out_x, float* out_y, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i
    cdef real gx, gy, probe
    for i in range(length):
        gx, gy = across(up + i, middle + i, down + i), downward(up + i, down + i)
        probe = gx + gy + middle[i]
        out_x[i] = <float>gx if probe == probe else NAN
        out_y[i] = <float>gy if probe == probe else NAN


cdef void add_any(const Group* group, real* sums, const Target* target, Kind kind) noexcept nogil:
    cdef Py_ssize_t band, at
    if kind == MAGNITUDE:
        add_group(group, sums, MAGNITUDE)
    elif kind == MATERIAL:
        add_group(group, sums, MATERIAL)
    elif kind == TENSOR:
        add_group(group, sums, TENSOR)
    else:
        for band in range(group.count):
            at = band * group.pitch
            write_band(
                <const real*>group.up + at, <const real*>group.middle + at, <const real*>group.down + at,
                <float*>address(&target.out, 0, 0, group.band + band),
                <float*>address(&target.out, 0, 0, group.band + band + target.out.bands // 2),
                target.length,
            )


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

    def __init__(self, Kind kind, bint wide):
        self.kind, self.wide, self.halo = kind, wide, 1
        self.sum_count = 0 if kind == BANDS else 2 if kind == MAGNITUDE else 4 if kind == TENSOR else 5

    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        if self.wide:
            add_any(group, <double*>sums, target, self.kind)
        else:
            add_any(group, <float*>sums, target, self.kind)

    cdef void finish(self, const void* sums, const Target* target) noexcept nogil:
        if self.wide:
            finish_any(<const double*>sums, target, self.kind)
        else:
            finish_any(<const float*>sums, target, self.kind)
