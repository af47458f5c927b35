"""Turn samples of any type and layout into plain lines, with the invalid samples marked.

Kernels read only such lines, a few at a time and from the first-level cache. So each is written once, and the
same numbers give the same bits however they were stored.
"""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport NAN, fabs, fabsf
from libc.stdint cimport int16_t, uint8_t, uint16_t
from libc.string cimport memcpy

from imgkit._core.view cimport View, address, clamp, data_of, fetch_ahead, real, view_of

ctypedef fused sample:
    uint8_t
    int16_t
    uint16_t
    float
    double

cdef enum:
    PIECE = 256  # pixels that are rearranged at a time


cdef inline bint is_extreme(float value) noexcept nogil:
    """Whether sums of squares could leave float32's range. True for NaN."""
    return (not fabsf(value) < <float>1e14) | ((fabsf(value) < <float>1e-12) & (value != 0))


cdef inline bint convert_run(Lines self, const sample* source, item* line, Py_ssize_t length) noexcept nogil:
    """Copy a line, and tell whether it may have invalid samples."""
    cdef Py_ssize_t i
    cdef sample blank
    cdef uint16_t found = 0, bias = 32768 if sample is uint16_t and item is int16_t else 0
    cdef int odd = 0
    if sample is float or sample is double:
        blank = <sample>self.nodata
        for i in range(length):
            line[i] = <item>source[i]
            if sample is float:
                odd |= (source[i] == blank) | is_extreme(source[i])
            else:
                odd |= (source[i] == blank) | (not fabs(source[i]) <= DBL_MAX)
    elif self.nodata == self.nodata:
        blank = <sample>self.nodata
        for i in range(length):
            line[i] = <item>(source[i] ^ bias)
            found |= <uint16_t>(source[i] == blank)
    else:
        for i in range(length):
            line[i] = <item>(source[i] ^ bias)
    return (odd | found) != 0


cdef inline bint convert(Lines self, const sample* source, item* line, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t whole = length & ~31 if length > 32 else length
    cdef bint suspect = convert_run(self, source, line, whole)
    if whole < length:  # an overlapping vector is faster than the last few samples one by one
        suspect |= convert_run(self, source + length - 32, line + length - 32, 32)
    return suspect


cdef uint8_t count_blanks(const int16_t* line, Py_ssize_t length, int16_t blank) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint16_t filled = 0
    for i in range(length):
        filled |= line[i] ^ blank
    return GAPS if filled else EMPTY


cdef uint8_t mark_invalid(Lines self, real* line, Py_ssize_t length, Py_ssize_t y) noexcept nogil:
    cdef Py_ssize_t i
    cdef int missing = 0, extreme = 0
    cdef bint invalid
    cdef real value, blank = <real>self.nodata
    for i in range(length):
        value = line[i]
        invalid = (value == blank) | (value - value != 0)
        line[i] = <real>NAN if invalid else value
        missing += invalid
        if real is float:
            extreme |= is_extreme(value) & (not invalid)
    self.extreme_flags[y] |= extreme
    return EMPTY if missing == length else GAPS if missing else CLEAN


cdef inline void split(const sample* pixels, sample* planes, Py_ssize_t length, int depth) noexcept nogil:
    cdef Py_ssize_t i, band
    for i in range(length):
        for band in range(depth):
            planes[band * PIECE + i] = pixels[i * depth + band]


cdef void split_pixels(
    const sample* pixels, Py_ssize_t step, sample* planes, Py_ssize_t length, const sample* upcoming
) noexcept nogil:
    """Give a plane to each of the first MAX_GROUP samples of pixels that lie `step` samples apart."""
    cdef sample packed[PIECE * MAX_GROUP]
    cdef Py_ssize_t i, k
    # Compilers turn constant depths into vector shuffles.
    if step == 2:
        split(pixels, planes, length, 2)
    elif step == 3:
        split(pixels, planes, length, 3)
    elif step == 4:
        split(pixels, planes, length, 4)
    else:
        if step != MAX_GROUP:
            for i in range(length >> 3):
                # A little at a time, which overlaps with the copying.
                fetch_ahead(<const char*>(upcoming + 8 * i * MAX_GROUP), 8 * MAX_GROUP * sizeof(sample), False)
                for k in range(8):
                    memcpy(packed + (8 * i + k) * MAX_GROUP, pixels + (8 * i + k) * step, MAX_GROUP * sizeof(sample))
            for i in range(length & ~7, length):
                memcpy(packed + i * MAX_GROUP, pixels + i * step, MAX_GROUP * sizeof(sample))
            pixels = packed
        split(pixels, planes, length, MAX_GROUP)


cdef void load_scattered(
    Lines self, const sample* row, const Py_ssize_t* picks, Py_ssize_t count, Py_ssize_t length,
    item* lines, Py_ssize_t pitch, uint8_t* suspect,
) noexcept nogil:
    cdef sample planes[PIECE * MAX_GROUP]
    cdef Py_ssize_t step = self.values.column_step // <Py_ssize_t>sizeof(sample)
    cdef Py_ssize_t band_step = self.values.band_step // <Py_ssize_t>sizeof(sample)
    cdef Py_ssize_t span = min(step, MAX_GROUP) if band_step == 1 else 0
    cdef Py_ssize_t first, last, band, i, size, safe, done = 0
    cdef const sample* pixels
    cdef sample* plane
    cdef const sample* below = <const sample*>(<const char*>row + self.values.row_step)  # each group fetches its share
    while done < length:
        size, first = min(length - done, PIECE), 0
        while first < count:
            pixels, last, safe = row + done * step + picks[first] * band_step, first + 1, 0
            while last < count and 0 <= picks[last] - picks[first] < span:
                last += 1
            if last - first > 1:
                safe = size  # splitting reads whole groups, so the array's last pixels go one by one
                while safe and <const char*>(pixels + (safe - 1) * step + MAX_GROUP) > self.end:
                    safe -= 1
                split_pixels(pixels, step, &planes[0], safe, below + done * step + picks[first] * size)
            for band in range(first, last):
                plane = &planes[(picks[band] - picks[first]) * PIECE]
                if step == 0:
                    for i in range(size):
                        plane[i] = pixels[0]
                else:
                    for i in range(safe, size):
                        plane[i] = pixels[i * step + picks[band] - picks[first]]
                suspect[band] |= convert(self, plane, lines + band * pitch + done, size)
            first = last
        done += size


cdef bint hide(Lines self, real* line, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, Py_ssize_t band) noexcept nogil:
    cdef const uint8_t* hidden = <uint8_t*>address(&self.hidden, y, x, band if self.hidden.bands > 1 else 0)
    cdef Py_ssize_t i, step = self.hidden.column_step
    cdef uint8_t found = 0
    for i in range(length):
        found |= hidden[i * step]
    if found:
        for i in range(length):
            line[i] = <real>NAN if hidden[i * step] else line[i]
    return found != 0


cdef inline bint load_one(Lines self, const sample* row, item* into, Py_ssize_t y, Py_ssize_t x,
                          Py_ssize_t band) noexcept nogil:
    x = clamp(x, self.values.columns)
    row = <const sample*>(<const char*>row + x * self.values.column_step + band * self.values.band_step)
    cdef bint suspect = convert_run(self, row, into, 1)
    if item is not int16_t:
        suspect |= self.hidden.data != NULL and hide(self, into, y, x, 1, band)
    return suspect


cdef void load_from(
    Lines self, const sample* row, Py_ssize_t y, const Request* request, item* lines, uint8_t* states
) noexcept nogil:
    cdef const View* values = &self.values
    cdef const Py_ssize_t* picks = self.picks + request.band
    cdef Py_ssize_t band, i, share, x = request.x, length = request.length, margin = request.margin
    cdef Py_ssize_t start = min(max(-x, 0), length), stop = max(min(values.columns - x, length), start)
    cdef const char* inside = <const char*>row + (x + start) * values.column_step
    cdef bint contiguous = values.column_step == sizeof(sample)
    cdef const char* source
    cdef item* line
    for band in range(request.count):
        states[band] = 0
    if not contiguous:
        load_scattered(
            self, <const sample*>inside, picks, request.count, stop - start, lines + start, request.pitch, states
        )
    for band in range(request.count):
        line = lines + band * request.pitch
        if contiguous:
            source = inside + picks[band] * values.band_step
            states[band] = convert(self, <const sample*>source, line + start, stop - start)
        for i in range(-margin, start):
            states[band] |= load_one(self, row, line + i, y, x + i, picks[band])
        for i in range(stop, length + margin):
            states[band] |= load_one(self, row, line + i, y, x + i, picks[band])
        if item is int16_t:
            if states[band]:
                states[band] = count_blanks(line - margin, length + 2 * margin, self.blank)
        else:
            if self.hidden.data != NULL:
                states[band] |= hide(self, line + start, y, x + start, stop - start, picks[band])
            if states[band]:
                states[band] = mark_invalid(self, line - margin, length + 2 * margin, y)
    # Last of all, so that memory delivers the next rows while the kernel computes.
    share = (stop - start) * sizeof(sample)
    if contiguous:
        for band in range(request.count):
            fetch_ahead(inside + picks[band] * values.band_step + 2 * values.row_step, share, True)
    elif self.interleaved and values.column_step <= MAX_GROUP * <Py_ssize_t>sizeof(sample):
        fetch_ahead(inside + values.row_step, (stop - start) * values.column_step, False)


cdef inline void load_as(Lines self, const Request* request, item* lines, uint8_t* states) noexcept nogil:
    cdef Py_ssize_t y = clamp(request.y, self.values.rows)
    cdef const char* row = address(&self.values, y, 0, 0)
    if self.kind == b"B":
        load_from(self, <const uint8_t*>row, y, request, lines, states)
    elif self.kind == b"h":
        load_from(self, <const int16_t*>row, y, request, lines, states)
    elif self.kind == b"H":
        load_from(self, <const uint16_t*>row, y, request, lines, states)
    elif item is not int16_t:
        if self.kind == b"f":
            load_from(self, <const float*>row, y, request, lines, states)
        elif item is double:
            load_from(self, <const double*>row, y, request, lines, states)


cdef class Lines:
    """The bands `picks` of a (rows, columns, bands) array. Outside it, the nearest pixel is repeated.

    `wide` data must be loaded as double. `extreme_rows` flags the rows loaded as float that needed double too.
    """

    def __init__(self, values, hidden, picks, nodata):
        if values.dtype.char not in "BhHfd" or not (values.dtype.isnative and values.flags.aligned and values.size):
            raise TypeError(f"kernels cannot read this {values.dtype} array")
        self.kind, self.itemsize = ord(values.dtype.char), values.itemsize
        self.values = view_of(values, self.itemsize)
        if hidden is not None:
            self.hidden = view_of(hidden, 1)
        self.depth = len(picks)
        self.picks = <Py_ssize_t*>data_of(picks, np.intp, 1)
        self.nodata = NAN if nodata is None else nodata
        self.wide = self.kind == b"d"
        self.narrow, self.bias = self.itemsize <= 2 and hidden is None, 32768 if self.kind == b"H" else 0
        self.blank = nodata - self.bias if self.narrow and nodata is not None else 0
        self.interleaved = self.values.bands > 1 and self.values.band_step == self.itemsize != self.values.column_step
        self.group = MAX_GROUP if self.interleaved else 4
        self.together = self.depth if self.interleaved else min(self.depth, self.group)
        self.end = self.itemsize + address(
            &self.values,
            self.values.rows - 1 if self.values.row_step > 0 else 0,
            self.values.columns - 1,
            self.values.bands - 1,
        )
        self.extreme_rows = np.zeros(self.values.rows, np.bool_)
        self.extreme_flags = <uint8_t*>data_of(self.extreme_rows, np.bool_, 1)
        self.owners = values, hidden, picks

    cdef void load(self, const Request* request, void* lines, uint8_t* states) noexcept nogil:
        if request.itemsize == 2:
            load_as(self, request, <int16_t*>lines, states)
        elif request.itemsize == 8:
            load_as(self, request, <double*>lines, states)
        else:
            load_as(self, request, <float*>lines, states)
