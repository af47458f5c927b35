"""Operators that compare pairs of spectra a and b. All come from Σa², Σb² and Σ(a − b)²."""

from libc.math cimport NAN
from libc.stdint cimport int16_t

from imgkit._core.lines cimport Lines, item
from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target, is_valid
from imgkit._core.view cimport real, root, sqrt

cpdef enum Measure:
    DISTANCE
    ANGLE
    PEARSON

cpdef enum Pairing:
    CROSS  # left with right, up with down. Planes: x, y and the larger, or only the larger
    SQUARE  # right, down and both diagonals of a 2×2 block. One plane: the least r
    TWO_CUBES  # a pixel with the same pixel of another cube

cdef enum:  # the running sums of one pair
    USED = 0 * PITCH
    DD = 1 * PITCH
    AA = 2 * PITCH
    BB = 3 * PITCH
    A = 4 * PITCH
    B = 5 * PITCH
    # Where doubles would round, Pearson measures from each spectrum's first valid sample:
    # sums stay small, and a flat spectrum sums to exactly 0.
    A_PIVOT = 6 * PITCH
    B_PIVOT = 7 * PITCH

cdef enum Pivots:
    NO_PIVOTS
    SEEK_PIVOTS
    KNOWN_PIVOTS

# The two lines that are compared, and the others in which a band must also be valid.
cdef struct Pair:
    const void* a
    const void* b
    const void* third
    const void* fourth
    const void* fifth


cdef inline void add_bands(
    const Group* group, const Pair* pair, const item* line_a, real* sums, Measure measure, Pivots pivots,
    int count, bint gaps,
) noexcept nogil:
    cdef const item* line_b = <const item*>pair.b
    cdef const item* third = <const item*>pair.third
    cdef const item* fourth = <const item*>pair.fourth
    cdef const item* fifth = <const item*>pair.fifth
    cdef Py_ssize_t i, band, at
    cdef real a, b, d, used, dd, aa = 0, bb = 0, sum_a = 0, sum_b = 0, pivot_a = 0, pivot_b = 0
    cdef int16_t blank = group.blank
    cdef bint valid
    for i in range(group.length):
        used, dd = sums[USED + i], sums[DD + i]
        if measure != DISTANCE:
            aa, bb = sums[AA + i], sums[BB + i]
        if measure == PEARSON:
            sum_a, sum_b = sums[A + i], sums[B + i]
        if pivots != NO_PIVOTS:
            pivot_a, pivot_b = sums[A_PIVOT + i], sums[B_PIVOT + i]
        for band in range(count):
            at = band * PITCH + i
            a, b = <real>line_a[at], <real>line_b[at]
            d = <real>(line_a[at] - line_b[at]) if item is int16_t else a - b
            if pivots == SEEK_PIVOTS and (gaps or band == 0):
                pivot_a, pivot_b = a if used == 0 else pivot_a, b if used == 0 else pivot_b
            if pivots != NO_PIVOTS:
                a, b = a - pivot_a, b - pivot_b
                d = a - b
            if gaps:
                if item is int16_t:
                    valid = is_valid(line_a[at], blank) & is_valid(line_b[at], blank) & is_valid(third[at], blank)
                    valid &= is_valid(fourth[at], blank) & is_valid(fifth[at], blank)
                else:
                    valid = is_valid[real](d + <real>(third[at] + fourth[at] + fifth[at]), blank)
                a, b, d = a if valid else 0, b if valid else 0, d if valid else 0
                used = used + <real>1 if valid else used
            dd, aa, bb, sum_a, sum_b = dd + d * d, aa + a * a, bb + b * b, sum_a + a, sum_b + b
        sums[DD + i] = dd
        if gaps:
            sums[USED + i] = used
        if measure != DISTANCE:
            sums[AA + i], sums[BB + i] = aa, bb
        if measure == PEARSON:
            sums[A + i], sums[B + i] = sum_a, sum_b
        if pivots == SEEK_PIVOTS:
            sums[A_PIVOT + i], sums[B_PIVOT + i] = pivot_a, pivot_b


cdef inline void add_group(
    const Group* group, const Pair* pair, const item* a, real* sums, Measure measure, Pivots pivots
) noexcept nogil:
    if group.count == UNROLL and group.gaps:
        add_bands(group, pair, a, sums, measure, pivots, UNROLL, True)
    elif group.count == UNROLL:
        add_bands(group, pair, a, sums, measure, pivots, UNROLL, False)
    elif group.gaps:
        add_bands(group, pair, a, sums, measure, pivots, 1, True)
    else:
        add_bands(group, pair, a, sums, measure, pivots, 1, False)


cdef inline double angle(const double* sums) noexcept nogil:
    """‖a/‖a‖ − b/‖b‖‖², in a form that does not cancel for nearly equal spectra."""
    cdef double aa = sums[AA], bb = sums[BB], dd = sums[DD], lengths = sqrt(aa * bb)
    cdef double both = aa + bb + 2 * lengths  # (‖a‖ + ‖b‖)²
    cdef double turn = dd * both - (aa - bb) * (aa - bb)
    turn = turn if turn > 1e-14 * dd * both else 0  # what is left of parallel spectra is rounding
    return turn / (both * lengths) if lengths > 0 else 1.0 if both > 0 else 0.0


cdef inline double correlation(
    const double* sums, double clean_bands, double one_flat, double both_flat
) noexcept nogil:
    cdef double count = sums[USED] + clean_bands, a = sums[A], b = sums[B]
    cdef double aa = count * sums[AA] - a * a, bb = count * sums[BB] - b * b, dd = count * sums[DD] - (a - b) * (a - b)
    cdef double r = min(max(0.5 * (aa + bb - dd) / sqrt(aa * bb), -1.0), 1.0)
    return r if aa * bb > 0 else one_flat if aa + bb > 0 else both_flat


cdef class Comparison(Stencil):
    cdef Measure measure
    cdef Pairing pairing
    cdef Py_ssize_t pair_count, pair_bytes
    cdef bint pivoted

    def __init__(self, Lines source, Measure measure, Pairing pairing, bint wide):
        self.measure, self.pairing, self.halo = measure, pairing, pairing != TWO_CUBES
        self.sum_size = 8 if wide or measure != DISTANCE else 4
        self.line_size = 8 if wide else 2 if source.narrow and measure == DISTANCE else 4
        self.planar_group = 1 if measure == DISTANCE else UNROLL
        self.pivoted = source.itemsize > 2 or source.depth > 1024 or pairing == TWO_CUBES
        self.pair_count = 2 if pairing == CROSS else 4 if pairing == SQUARE else 1
        cdef Py_ssize_t sums = 2 if measure == DISTANCE else 4 if measure == ANGLE else 8 if self.pivoted else 6
        self.sum_count, self.pair_bytes = self.pair_count * sums, sums * PITCH * self.sum_size

    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        cdef Py_ssize_t index, step = self.line_size
        cdef const void* here = group.middle
        cdef const void* left = <const char*>here - step
        cdef const void* right = <const char*>here + step
        cdef const void* down = group.down
        cdef const void* corner = <const char*>down + step
        cdef Pair pair
        for index in range(self.pair_count):
            if self.pairing == TWO_CUBES:
                pair = Pair(down, here, here, here, here)
            elif self.pairing == CROSS and index == 0:
                pair = Pair(left, right, here, group.up, down)
            elif self.pairing == CROSS:
                pair = Pair(group.up, down, here, left, right)
            elif index < 3:
                pair = Pair(here, corner, right, down, corner)
                pair.b = right if index == 0 else down if index == 1 else corner
            else:
                pair = Pair(right, down, here, corner, here)
            if self.line_size == 2:
                add_group(group, &pair, <const int16_t*>pair.a, <float*>sums, DISTANCE, NO_PIVOTS)
            elif self.sum_size == 4:
                add_group(group, &pair, <const float*>pair.a, <float*>sums, DISTANCE, NO_PIVOTS)
            elif self.line_size == 4:
                add_doubles(self, group, &pair, <const float*>pair.a, <double*>sums, target)
            else:
                add_doubles(self, group, &pair, <const double*>pair.a, <double*>sums, target)
            sums = <char*>sums + self.pair_bytes

    cdef void finish(self, const void* sums, const Target* target) noexcept nogil:
        cdef float values[PITCH]
        cdef Py_ssize_t index, i, length = target.length, plane = target.out.band_step // 4
        cdef float* out = <float*>target.out.data
        cdef float* combined = out + (target.out.bands - 1) * plane
        cdef float* line
        for index in range(self.pair_count):
            line = out + index * plane if target.out.bands > 1 or index == 0 else &values[0]
            if self.sum_size == 8:
                measure_pair(self, <const double*>(<const char*>sums + index * self.pair_bytes), target, line)
            else:
                measure_pair(self, <const float*>(<const char*>sums + index * self.pair_bytes), target, line)
            if index and self.pairing == CROSS:
                for i in range(length):
                    combined[i] = max(out[i], line[i])
            elif index:
                for i in range(length):
                    combined[i] = min(out[i], line[i])


cdef void add_doubles(
    Comparison self, const Group* group, const Pair* pair, const real* a, double* sums, const Target* target
) noexcept nogil:
    if self.measure == DISTANCE:
        add_group(group, pair, a, sums, DISTANCE, NO_PIVOTS)
    elif self.measure == ANGLE:
        add_group(group, pair, a, sums, ANGLE, NO_PIVOTS)
    elif not self.pivoted:
        add_group(group, pair, a, sums, PEARSON, NO_PIVOTS)
    elif target.clean_bands:
        add_group(group, pair, a, sums, PEARSON, KNOWN_PIVOTS)
    else:
        add_group(group, pair, a, sums, PEARSON, SEEK_PIVOTS)


cdef void measure_pair(Comparison self, const real* sums, const Target* target, float* out) noexcept nogil:
    cdef Py_ssize_t i, length = target.length
    cdef double clean_bands = target.clean_bands
    cdef double one_flat = NAN if self.pairing == TWO_CUBES else 0, both_flat = one_flat + 1
    cdef double base = 1 if self.pairing == CROSS else 0, sign = 1 - 2 * base
    if self.measure == DISTANCE:
        for i in range(length):
            out[i] = <float>root(sums[DD + i])
    elif real is double:
        if self.measure == ANGLE:
            for i in range(length):
                out[i] = root(<float>angle(sums + i))
        else:
            for i in range(length):
                out[i] = <float>(base + sign * correlation(sums + i, clean_bands, one_flat, both_flat))
    if not target.clean_bands:
        for i in range(length):
            out[i] = out[i] if sums[USED + i] else NAN
