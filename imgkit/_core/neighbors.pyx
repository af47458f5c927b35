"""Compare neighboring spectra, with each pixel's own sums taken once and shared.

This gives the bits of `spectra.Comparison` in half the time, but gives up where a pixel lacks only some bands.
"""

from libc.math cimport NAN
from libc.stdint cimport int16_t, uint16_t

from imgkit._core.lines cimport LANES, Lines, is_valid, item
from imgkit._core.spectra cimport (
    ANGLE, CROSS, PEARSON, SQUARE, Measure, Pairing, compared, deliver, scatter, sums_exactly,
)
from imgkit._core.stencil cimport PITCH, UNROLL, Group, Stencil, Target, fetch_share
from imgkit._core.view cimport round_up, sqrt

ctypedef fused total:
    int
    double

cdef enum:  # the running sums; index 0 is the pixel left of the first
    AA = 0 * PITCH  # of the row below; once that is finished, its scatter
    ALONG = 1 * PITCH  # Σ (a − b)² of pixels in the row below
    DOWN = 2 * PITCH  # of a pixel below and the one above it
    A = 3 * PITCH
    FALLING = 4 * PITCH
    RISING = 5 * PITCH
    LENGTH = -1 * PITCH  # the spares
    GAPS = -2 * PITCH  # as int16: where the first band is invalid
    PIVOT = -3 * PITCH

cdef enum:
    SHORT_RANGE = 23170  # UNROLL squares of this fit an int, whose vectors are twice as wide as a double's


cdef inline void add_bands(
    Group group, const item* below, const Target* target, Measure measure, Pairing pairing, bint pivoted, int count,
    total zero,
) noexcept nogil:
    cdef Py_ssize_t i, band, at, reach = 2 * group.step if pairing == CROSS else group.step
    cdef const item* above = <const item*>(group.up if pairing == CROSS else group.middle)
    cdef double* sums = <double*>target.sums[0]
    cdef const double* pivots_above = <double*>target.sums[2 if pairing == CROSS else 1] + PIVOT
    cdef total a, beside, over, corner, own, aa, along, down, falling, rising
    cdef bint carried = total is double and item is not int16_t  # where the order of additions matters
    cdef uint16_t bias = group.bias
    cdef Py_ssize_t start, stop = 0
    while stop < group.length:
        start, stop = stop, fetch_share(&group, stop, count)
        for i in range(start, stop):
            own = aa = along = down = falling = rising = zero
            if carried:
                aa, along, down = <total>sums[AA + i], <total>sums[ALONG + i], <total>sums[DOWN + i]
                own = <total>sums[A + i] if measure == PEARSON else 0
                if pairing == SQUARE:
                    falling, rising = <total>sums[FALLING + i], <total>sums[RISING + i]
            for band in range(count):
                at = band * PITCH + i
                a, beside = <total>below[at], <total>below[at + reach]
                over, corner = <total>above[at], <total>above[at + reach]
                if total is double and pivoted:
                    a, beside = a - sums[PIVOT + i], beside - sums[PIVOT + i + reach]
                    over, corner = over - pivots_above[i], corner - pivots_above[i + reach]
                along, down = along + squared(a - beside), down + squared(a - over)
                falling, rising = falling + squared(beside - over), rising + squared(a - corner)
                if item is int16_t:
                    a = <int16_t>(below[at] + bias) if total is int else a + group.bias
                own, aa = own + a, aa + squared(a)
            sums[AA + i] = aa if carried else sums[AA + i] + aa
            sums[ALONG + i] = along if carried else sums[ALONG + i] + along
            sums[DOWN + i] = down if carried else sums[DOWN + i] + down
            if measure == PEARSON:
                sums[A + i] = own if carried else sums[A + i] + own
            if pairing == SQUARE:
                sums[FALLING + i] = falling if carried else sums[FALLING + i] + falling
                sums[RISING + i] = rising if carried else sums[RISING + i] + rising


cdef inline total squared(total value) noexcept nogil:
    if total is int:
        return <int16_t>value * <int16_t>value
    else:
        return value * value


cdef inline void add_counted(
    const Group* group, const item* below, const Target* target, Measure measure, Pairing pairing, bint pivoted
) noexcept nogil:
    cdef int low = min(group.low + group.bias, 0), high = max(group.high + group.bias, 0)
    if item is int16_t and high - low <= SHORT_RANGE and group.count == UNROLL:
        add_bands(group[0], below, target, measure, pairing, False, UNROLL, <int>0)
    elif item is int16_t and high - low <= SHORT_RANGE:
        add_bands(group[0], below, target, measure, pairing, False, 1, <int>0)
    elif group.count == UNROLL:
        add_bands(group[0], below, target, measure, pairing, pivoted, UNROLL, <double>0)
    else:
        add_bands(group[0], below, target, measure, pairing, pivoted, 1, <double>0)


cdef inline bint same_gaps(Group group, const item* below, const Target* target, int lanes) noexcept nogil:
    """Whether these lines are invalid just where the row's first is."""
    cdef int16_t* gaps = <int16_t*>(<double*>target.sums[0] + GAPS)
    cdef Py_ssize_t i, band, lane, pixels = target.length + 2
    cdef int16_t differs = 0, any_line = -group.gaps  # without gaps, a sample may equal `blank`
    if group.band == 0:
        for i in range(pixels):
            gaps[i] = any_line & <int16_t>(not is_valid(below[i * lanes], group.blank))
    if not group.gaps and target.clean_bands == group.band:
        return True
    for band in range(group.count):
        for i in range(pixels):
            for lane in range(lanes):
                differs |= gaps[i] ^ <int16_t>(not is_valid(below[band * PITCH + i * lanes + lane], group.blank))
    return not differs


cdef bint add_any(Neighbors self, const Group* group, const item* below, const Target* target) noexcept nogil:
    cdef double* sums = <double*>target.sums[0]
    cdef Py_ssize_t i
    if not (same_gaps(group[0], below, target, 1) if group.step == 1 else same_gaps(group[0], below, target, LANES)):
        return False
    if item is not int16_t and self.pivoted:
        for i in range(group.length if group.band == 0 else 0):
            sums[PIVOT + i] = below[i]
        if self.pairing == CROSS:
            add_counted(group, below, target, PEARSON, CROSS, True)
        else:
            add_counted(group, below, target, PEARSON, SQUARE, True)
    elif self.measure == ANGLE:
        add_counted(group, below, target, ANGLE, CROSS, False)
    elif self.pairing == CROSS:
        add_counted(group, below, target, PEARSON, CROSS, False)
    else:
        add_counted(group, below, target, PEARSON, SQUARE, False)
    return True


cdef inline float of_pair(
    double dd, const double* a, const double* b, double count, Measure measure, Pairing pairing
) noexcept nogil:
    dd = scatter(dd, a[A] - b[A] if measure == PEARSON else 0, count, measure)
    return compared(dd, a[AA], b[AA], a[LENGTH] * b[LENGTH], measure, pairing)


cdef inline void finish_row(const Target* target, double count, Measure measure, Pairing pairing) noexcept nogil:
    cdef float values[4][PITCH]
    cdef double* below = <double*>target.sums[0]
    cdef const double* middle = <const double*>target.sums[1]
    cdef const double* above = <const double*>target.sums[2]
    cdef Py_ssize_t i, x, pair
    for i in range(round_up(target.length + 2, 8)):
        below[AA + i] = scatter(below[AA + i], below[A + i] if measure == PEARSON else 0, count, measure)
        below[LENGTH + i] = sqrt(below[AA + i])
    if target.out.data == NULL:
        return
    for i in range(round_up(target.length, 16)):
        x = i + 1
        if pairing == CROSS:
            values[0][i] = of_pair(middle[ALONG + i], middle + i, middle + x + 1, count, measure, CROSS)
            values[1][i] = of_pair(below[DOWN + x], above + x, below + x, count, measure, CROSS)
        else:
            values[0][i] = of_pair(middle[ALONG + x], middle + x, middle + x + 1, count, PEARSON, SQUARE)
            values[1][i] = of_pair(below[DOWN + x], middle + x, below + x, count, PEARSON, SQUARE)
            values[2][i] = of_pair(below[FALLING + x], middle + x, below + x + 1, count, PEARSON, SQUARE)
            values[3][i] = of_pair(below[RISING + x], middle + x + 1, below + x, count, PEARSON, SQUARE)
    for pair in range(2 if pairing == CROSS else 4):
        deliver(values[pair], pair, pairing, target)


cdef void blank_gaps(const Target* target, bint cross) noexcept nogil:
    cdef const int16_t* below = <const int16_t*>(<double*>target.sums[0] + GAPS)
    cdef const int16_t* middle = <const int16_t*>(<double*>target.sums[1] + GAPS)
    cdef const int16_t* other = <const int16_t*>(<double*>target.sums[2] + GAPS) + 1 if cross else below + 2
    cdef const int16_t* left = middle if cross else middle + 1
    cdef Py_ssize_t i, band
    cdef float* out
    for band in range(target.out.bands):
        out = <float*>(target.out.data + band * target.out.band_step)
        for i in range(target.length):
            out[i] = NAN if left[i] | middle[i + 1] | middle[i + 2] | below[i + 1] | other[i] else out[i]


cdef class Neighbors(Stencil):
    cdef Measure measure
    cdef Pairing pairing
    cdef double count
    cdef bint pivoted

    def __init__(self, Lines source not None, Measure measure, Pairing pairing):
        cdef bint exact = sums_exactly(source)
        self.source = source.in_lanes(128) if exact else source  # lanes change the order of the additions
        self.measure, self.pairing, self.count, self.halo, self.looks_back = measure, pairing, source.depth, 1, True
        self.fetches = True
        self.sum_size, self.planar_group, self.pivoted = 8, UNROLL, measure == PEARSON and not exact
        self.line_size = 8 if source.wide else 2 if exact and source.narrow else 4
        self.sum_count, self.spare_count = 3 if measure == ANGLE else 4 if pairing == CROSS else 6, 2 + self.pivoted

    cdef bint add(self, const Group* group, void* sums, const Target* target) noexcept nogil:
        if self.line_size == 2:
            return add_any(self, group, <const int16_t*>group.down, target)
        if self.line_size == 4:
            return add_any(self, group, <const float*>group.down, target)
        return add_any(self, group, <const double*>group.down, target)

    cdef void finish(self, const Target* target) noexcept nogil:
        if self.measure == ANGLE:
            finish_row(target, self.count, ANGLE, CROSS)
        elif self.pairing == CROSS:
            finish_row(target, self.count, PEARSON, CROSS)
        else:
            finish_row(target, self.count, PEARSON, SQUARE)
        if target.out.data != NULL and target.clean_bands < self.source.depth:
            blank_gaps(target, self.pairing == CROSS)
