"""Compare spectra a and b pair by pair, over the bands that are valid in all that are read."""

from libc.math cimport NAN

from imgkit._core.lines cimport Lines
from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target
from imgkit._core.view cimport real, sqrt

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
    const Group* group, const Pair* pair, const real* line_a, double* sums, Measure measure, Pivots pivots,
    int count, bint gaps,
) noexcept nogil:
    cdef const real* line_b = <const real*>pair.b
    cdef const real* third = <const real*>pair.third
    cdef const real* fourth = <const real*>pair.fourth
    cdef const real* fifth = <const real*>pair.fifth
    cdef Py_ssize_t i, band, at
    cdef double a, b, d, used, dd, aa, bb, sum_a = 0, sum_b = 0, pivot_a = 0, pivot_b = 0
    cdef bint valid
    for i in range(group.length):
        used, dd, aa, bb = sums[USED + i], sums[DD + i], sums[AA + i], sums[BB + i]
        if measure == PEARSON:
            sum_a, sum_b = sums[A + i], sums[B + i]
        if pivots != NO_PIVOTS:
            pivot_a, pivot_b = sums[A_PIVOT + i], sums[B_PIVOT + i]
        for band in range(count):
            at = band * PITCH + i
            a, b = line_a[at], line_b[at]
            if pivots == SEEK_PIVOTS and (gaps or band == 0):
                pivot_a, pivot_b = a if used == 0 else pivot_a, b if used == 0 else pivot_b
            if pivots != NO_PIVOTS:
                a, b = a - pivot_a, b - pivot_b
            d = a - b
            if gaps:
                valid = (d == d) & (third[at] == third[at]) & (fourth[at] == fourth[at]) & (fifth[at] == fifth[at])
                a, b, d = a if valid else 0, b if valid else 0, d if valid else 0
                used = used + 1 if valid else used
            dd, aa, bb, sum_a, sum_b = dd + d * d, aa + a * a, bb + b * b, sum_a + a, sum_b + b
        sums[DD + i], sums[AA + i], sums[BB + i] = dd, aa, bb
        if gaps:
            sums[USED + i] = used
        if measure == PEARSON:
            sums[A + i], sums[B + i] = sum_a, sum_b
        if pivots == SEEK_PIVOTS:
            sums[A_PIVOT + i], sums[B_PIVOT + i] = pivot_a, pivot_b


cdef inline void add_group(
    const Group* group, const Pair* pair, const real* a, double* sums, Measure measure, Pivots pivots
) noexcept nogil:
    if group.count == UNROLL and group.gaps:
        add_bands(group, pair, a, sums, measure, pivots, UNROLL, True)
    elif group.count == UNROLL:
        add_bands(group, pair, a, sums, measure, pivots, UNROLL, False)
    elif group.gaps:
        add_bands(group, pair, a, sums, measure, pivots, 1, True)
    else:
        add_bands(group, pair, a, sums, measure, pivots, 1, False)


cdef class Comparison(Stencil):
    cdef Measure measure
    cdef Pairing pairing
    cdef Py_ssize_t pair_count, pair_sums
    cdef bint pivoted

    def __init__(self, Lines source not None, Measure measure, Pairing pairing, Lines other=None):
        cdef bint wide = source.wide or (other is not None and other.wide)
        self.source, self.other = source, other
        self.measure, self.pairing, self.halo = measure, pairing, pairing != TWO_CUBES
        self.sum_size, self.line_size, self.planar_group = 8, 8 if wide else 4, UNROLL
        self.pivoted = not (sums_exactly(source) and (other is None or sums_exactly(other)))
        self.pair_count = 2 if pairing == CROSS else 4 if pairing == SQUARE else 1
        self.pair_sums = 4 if measure == ANGLE else 8 if self.pivoted else 6
        self.sum_count = self.pair_count * self.pair_sums

    cdef bint add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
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
            if self.line_size == 4:
                add_pair(self, group, &pair, <const float*>pair.a, <double*>sums, target)
            else:
                add_pair(self, group, &pair, <const double*>pair.a, <double*>sums, target)
            sums = <double*>sums + self.pair_sums * PITCH
        return True

    cdef void finish(self, const Target* target) noexcept nogil:
        cdef float values[PITCH]
        cdef const double* sums
        cdef Py_ssize_t index
        for index in range(self.pair_count):
            sums = <const double*>target.sums[0] + index * self.pair_sums * PITCH
            if self.measure == ANGLE:
                measure_pair(sums, target, ANGLE, CROSS, values)
            elif self.pairing == CROSS:
                measure_pair(sums, target, PEARSON, CROSS, values)
            elif self.pairing == SQUARE:
                measure_pair(sums, target, PEARSON, SQUARE, values)
            else:
                measure_pair(sums, target, PEARSON, TWO_CUBES, values)
            deliver(values, index, self.pairing, target)


cdef void add_pair(
    Comparison self, const Group* group, const Pair* pair, const real* a, double* sums, const Target* target
) noexcept nogil:
    if self.measure == ANGLE:
        add_group(group, pair, a, sums, ANGLE, NO_PIVOTS)
    elif not self.pivoted:
        add_group(group, pair, a, sums, PEARSON, NO_PIVOTS)
    elif target.clean_bands:
        add_group(group, pair, a, sums, PEARSON, KNOWN_PIVOTS)
    else:
        add_group(group, pair, a, sums, PEARSON, SEEK_PIVOTS)


cdef inline void measure_pair(
    const double* sums, const Target* target, Measure measure, Pairing pairing, float* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double count, aa, bb, a = 0, b = 0, clean_bands = target.clean_bands
    cdef float value
    for i in range(target.length):
        count = sums[USED + i] + clean_bands
        if measure == PEARSON:
            a, b = sums[A + i], sums[B + i]
        aa, bb = scatter(sums[AA + i], a, count, measure), scatter(sums[BB + i], b, count, measure)
        value = compared(scatter(sums[DD + i], a - b, count, measure), aa, bb, sqrt(aa) * sqrt(bb), measure, pairing)
        out[i] = value if count > 0 else NAN
