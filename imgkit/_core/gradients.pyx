"""Operators on the differences between a pixel's neighbors, in all bands."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int16_t, uint16_t

from imgkit._core.lines cimport Lines, is_valid, item
from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target, fetch_share
from imgkit._core.view cimport View, address, fetch_ahead, real, root, round_up

ctypedef fused number:
    int
    float
    double

cdef extern from *:
    double copysign "__builtin_copysign"(double, double) noexcept nogil

cpdef enum Kind:
    BANDS  # planes: Sobel's gx of each band, then gy of each band
    MAGNITUDE
    MATERIAL
    TENSOR  # planes: strength, and the direction's x and y
    SIGNATURE  # planes: ‖R − L‖, ‖D − U‖ and the larger; or only the larger
    LENGTH  # of the spectrum itself

cdef enum:  # the running sums
    XX = 0 * PITCH  # Σ x²; for MAGNITUDE and MATERIAL, Σ x² + y². Negative until a valid band is added
    YY = 1 * PITCH
    XY = 2 * PITCH
    XM = 1 * PITCH  # with m the sum of the eight neighbors
    YM = 2 * PITCH
    MM = 3 * PITCH


cdef inline int short_range(Kind kind) noexcept nogil:
    """The range of samples within which the differences fit 16 bits, which doubles the vectors' width."""
    return 32767 if kind == SIGNATURE else 10922 if kind == MAGNITUDE else 0 if kind == LENGTH else 8191


cdef inline number fitted(number value, bint is_short, int16_t keep) noexcept nogil:
    if number is int:
        return <int16_t>(value & keep) if is_short else value & keep
    else:
        return value


cdef inline bint differences(
    const item* up, const item* middle, const item* down, const Group* group, Kind kind, bint gaps, bint is_short,
    real* x, real* y, real* m,
) noexcept nogil:
    """Whether the samples are valid; if not, all three are 0. Differences come first, so that floats lose nothing."""
    cdef Py_ssize_t step = group.step
    cdef item nw = up[-step], n = up[0], ne = up[step], w = middle[-step], here = middle[0], e = middle[step]
    cdef item sw = down[-step], s = down[0], se = down[step]
    cdef int16_t blank = group.blank
    cdef uint16_t ring
    cdef bint valid = is_valid(here, blank)
    if item is int16_t and kind != LENGTH:
        valid &= (n != blank) & (w != blank) & (e != blank) & (s != blank)
        valid &= (kind == SIGNATURE) | (nw != blank) & (ne != blank) & (sw != blank) & (se != blank)
    cdef int16_t keep = -1 if valid or not gaps else 0
    if kind == LENGTH:
        x[0], y[0] = fitted(here + group.bias, False, keep) if item is int16_t else here, 0
    elif kind == SIGNATURE:
        x[0], y[0] = fitted(e - w, is_short, keep), fitted(s - n, is_short, keep)
    elif kind == MAGNITUDE:  # (gx ± gy) / 2, which have fewer terms
        x[0] = fitted((se - nw) + ((e - w) + (s - n)), is_short, keep)
        y[0] = fitted((ne - sw) + ((e - w) - (s - n)), is_short, keep)
    else:
        x[0] = fitted(((se - nw) + (ne - sw)) + ((e - w) + (e - w)), is_short, keep)
        y[0] = fitted(((se - nw) - (ne - sw)) + ((s - n) + (s - n)), is_short, keep)
    if item is int16_t:
        if is_short:  # counted from the lowest sample, the sum fits as well
            ring = <uint16_t>nw + <uint16_t>n + <uint16_t>ne + <uint16_t>w + <uint16_t>e + <uint16_t>sw + <uint16_t>s
            ring += <uint16_t>se - <uint16_t>(8 * group.low)
            m[0] = <real>ring + <real>(8 * (group.low + group.bias))
        else:
            m[0] = nw + n + ne + w + e + sw + s + se + 8 * group.bias
        m[0] = m[0] if keep else 0
    else:
        m[0] = ((nw + se) + (ne + sw)) + ((n + s) + (w + e))
        if gaps:
            valid = is_valid[real](x[0] + y[0] + <real>here, blank)
            x[0], y[0], m[0] = x[0] if valid else 0, y[0] if valid else 0, m[0] if valid else 0
    return valid


cdef inline void add_bands(
    Group group, const item* up, real* sums, Kind kind, int count, bint gaps, bint is_short
) noexcept nogil:
    cdef const item* middle = <const item*>group.middle
    cdef const item* down = <const item*>group.down
    cdef Py_ssize_t i, band, at
    cdef real x, y, m, before, first, second, third, fourth
    cdef bint any_valid, single = kind == MAGNITUDE or kind == LENGTH
    cdef Py_ssize_t start, stop = 0
    while stop < group.length:
        start, stop = stop, fetch_share(&group, stop, count)
        for i in range(start, stop):
            before = first = sums[XX + i]
            second, any_valid = 0 if single else sums[YY + i], False
            third = sums[XY + i] if kind == TENSOR or kind == MATERIAL else 0
            fourth = sums[MM + i] if kind == MATERIAL else 0
            for band in range(count):
                at = band * PITCH + i
                any_valid |= differences(up + at, middle + at, down + at, &group, kind, gaps, is_short, &x, &y, &m)
                if kind == MAGNITUDE or kind == MATERIAL:
                    first, second, third = (first + x * x) + y * y, second + x * m, third + y * m
                    fourth += m * m
                else:
                    first, second, third = first + x * x, second + y * y, third + x * y
            sums[XX + i] = before if gaps and not any_valid else first
            if not single:
                sums[YY + i] = second
            if kind == TENSOR or kind == MATERIAL:
                sums[XY + i] = third
            if kind == MATERIAL:
                sums[MM + i] = fourth


cdef inline void store_bands(
    Group group, const item* up, const real* kind, const View* out, Py_ssize_t length, bint gaps
) noexcept nogil:
    cdef const item* middle = <const item*>group.middle
    cdef const item* down = <const item*>group.down
    cdef Py_ssize_t band, at, i
    cdef float* out_x
    cdef float* out_y
    cdef real x, y, m
    cdef bint valid
    for band in range(group.count):
        out_x = <float*>address(out, 0, 0, group.band + band)
        out_y = <float*>address(out, 0, 0, group.band + band + out.bands // 2)
        for i in range(length):
            at = band * PITCH + i
            valid = differences(up + at, middle + at, down + at, &group, BANDS, False, False, &x, &y, &m)
            valid = (not gaps) | (valid & is_valid[real](x + y, 0))
            out_x[i], out_y[i] = <float>x if valid else NAN, <float>y if valid else NAN
        fetch_ahead(<const char*>out_x + out.row_step, 4 * length, False)
        fetch_ahead(<const char*>out_y + out.row_step, 4 * length, False)


cdef inline void add_counted(const Group* group, const item* up, real* sums, Kind kind, bint is_short) noexcept nogil:
    if group.count == UNROLL and group.gaps:
        add_bands(group[0], up, sums, kind, UNROLL, True, is_short)
    elif group.count == UNROLL:
        add_bands(group[0], up, sums, kind, UNROLL, False, is_short)
    elif group.gaps:
        add_bands(group[0], up, sums, kind, 1, True, is_short)
    else:
        add_bands(group[0], up, sums, kind, 1, False, is_short)


cdef inline void add_group(const Group* group, const item* up, real* sums, Kind kind) noexcept nogil:
    if item is int16_t and kind != LENGTH and group.high - group.low <= short_range(kind):
        add_counted(group, up, sums, kind, True)
    else:
        add_counted(group, up, sums, kind, False)


cdef void add_any(const Group* group, const item* up, real* sums, const Target* target, Kind kind) noexcept nogil:
    if kind == MAGNITUDE:
        add_group(group, up, sums, MAGNITUDE)
    elif kind == MATERIAL:
        add_group(group, up, sums, MATERIAL)
    elif kind == TENSOR:
        add_group(group, up, sums, TENSOR)
    elif kind == SIGNATURE:
        add_group(group, up, sums, SIGNATURE)
    elif kind == LENGTH:
        add_group(group, up, sums, LENGTH)
    elif group.gaps:
        store_bands(group[0], up, sums, &target.out, target.length, True)
    else:
        store_bands(group[0], up, sums, &target.out, target.length, False)


cdef inline real material_strength(const real* sums) noexcept nogil:
    cdef real energy = sums[XX], level = sums[MM], inverse = <real>1 / level
    cdef real shading = sums[XM] * (sums[XM] * inverse) + sums[YM] * (sums[YM] * inverse)
    shading = shading if shading < energy else energy  # also where level is 0
    cdef real strength = root[real](<real>8 * (energy - <real>0.995 * shading) / root[real](level + energy))
    return strength if energy > 0 else 0


cdef void finish_any(const real* sums, const Target* target, Kind kind) noexcept nogil:
    cdef float* out = <float*>target.out.data
    cdef Py_ssize_t i, band, length = target.length, plane = target.out.band_step // 4
    cdef real mean, tilt, skew, spread, scale = 2 if kind == MAGNITUDE else 1
    if kind == MAGNITUDE or kind == LENGTH:
        for i in range(length):
            out[i] = <float>root[real](scale * sums[XX + i])
    elif kind == MATERIAL:
        for i in range(length):
            out[i] = <float>material_strength(sums + i)
    elif kind == SIGNATURE and target.out.bands == 1:
        for i in range(length):
            out[i] = <float>root[real](max(sums[XX + i], sums[YY + i]))
    elif kind == SIGNATURE:
        for i in range(length):
            mean, tilt = root(sums[XX + i]), root(sums[YY + i])
            out[i], out[plane + i], out[2 * plane + i] = <float>mean, <float>tilt, <float>max(mean, tilt)
    elif kind == TENSOR:
        for i in range(length):
            # The larger eigenvalue and its eigenvector, from the tensor divided by its mean diagonal.
            mean = (sums[XX + i] + sums[YY + i]) * <real>0.5
            tilt = (sums[XX + i] - mean) / mean if mean > 0 else 0
            skew = sums[XY + i] / mean if mean > 0 else 0
            spread = root[real](tilt * tilt + skew * skew)
            out[i] = <float>root[real](mean + mean * spread)
            out[plane + i] = <float>(spread + tilt if tilt >= 0 else skew)
            out[2 * plane + i] = <float>(skew if tilt >= 0 else spread - tilt)
    for band in range(0 if kind == BANDS or target.clean_bands else target.out.bands):
        for i in range(length):
            out[band * plane + i] = NAN if copysign(1, sums[XX + i]) < 0 else out[band * plane + i]


cdef class Gradients(Stencil):
    cdef Kind kind

    def __init__(self, Lines source not None, Kind kind, bint wide):
        self.kind, self.halo, self.sum_size = kind, kind != LENGTH, 8 if wide else 4
        self.line_size = 2 if source.narrow and not wide else self.sum_size
        self.sum_count = {BANDS: 0, MAGNITUDE: 1, LENGTH: 1, SIGNATURE: 2, TENSOR: 3, MATERIAL: 4}[kind]
        self.fetches = kind != BANDS
        self.source = source if kind == BANDS else source.in_lanes(48 if self.sum_count <= 2 else 64)
        self.planar_group = 1 if self.sum_count <= 2 and source.values.columns > 400 else UNROLL

    cdef bint add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        cdef Py_ssize_t start = round_up(max(group.inner_start, 0), 32)
        cdef Py_ssize_t stop = min(group.inner_stop, group.length) & ~31
        if group.gaps and self.sum_count and start < stop:  # a collar: only the ends need checking
            self.add_part(group[0], 0, start, True, sums, target)
            self.add_part(group[0], start, stop, False, sums, target)
            self.add_part(group[0], stop, group.length, True, sums, target)
        else:
            self.add_part(group[0], 0, group.length, group.gaps, sums, target)
        return True

    @cython.final
    cdef inline void add_part(
        self, Group part, Py_ssize_t start, Py_ssize_t stop, bint gaps, void* sums, const Target* target
    ) noexcept nogil:
        cdef const Group* group = &part
        cdef Py_ssize_t skip = start * self.line_size
        if start == stop:
            return
        part.up, part.middle, part.down = <char*>part.up + skip, <char*>part.middle + skip, <char*>part.down + skip
        part.start += start
        part.length, part.gaps, sums = stop - start, gaps, <char*>sums + start * self.sum_size
        if self.line_size == 2:
            add_any(group, <const int16_t*>group.up, <float*>sums, target, self.kind)
        elif self.line_size == 4:
            add_any(group, <const float*>group.up, <float*>sums, target, self.kind)
        else:
            add_any(group, <const double*>group.up, <double*>sums, target, self.kind)

    cdef void finish(self, const Target* target) noexcept nogil:
        if self.sum_size == 8:
            finish_any(<const double*>target.sums[0], target, self.kind)
        else:
            finish_any(<const float*>target.sums[0], target, self.kind)
