"""Turn samples of any type and layout into plain lines, with the invalid samples marked.

Kernels read only such lines, a few at a time and from the first-level cache. So each is written once, and the
same numbers give the same bits however they were stored.
"""

import numpy as np

from libc.float cimport DBL_MAX
from libc.limits cimport INT_MAX
from libc.math cimport NAN, fabs, fabsf
from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from imgkit._core.view cimport View, address, clamp, data_of, fetch_ahead, real, sample, view_of

FEWEST_IN_LANES = 2 * LANES  # bands

cdef enum:
    PACKED = (WIDEST + 2) * LANES
    PIECE = 256  # pixels that are rearranged at a time


cdef inline bint is_extreme(float value) noexcept nogil:
    """Whether sums of squares could leave float32's range. True for NaN."""
    return (not fabsf(value) < <float>1e14) | ((fabsf(value) < <float>1e-12) & (value != 0))


cdef inline bint copy_floats(
    const float* source, item* line, Py_ssize_t length, float blank, bint has_blank
) noexcept nogil:
    """Whether any sample is extreme or blank. Magnitudes are compared by their bits, where NaN is the largest."""
    cdef const uint32_t* bits = <const uint32_t*>source
    cdef uint32_t largest = 0, smallest = 0xFFFFFFFEU
    cdef float ends[2]
    cdef int blanks = 0
    cdef Py_ssize_t i
    for i in range(length):
        line[i] = <item>source[i]
        largest, smallest = max(largest, bits[i] << 1), min(smallest, <uint32_t>((bits[i] << 1) - 2))  # 0 wraps
        blanks |= has_blank & (source[i] == blank)
    largest, smallest = largest >> 1, <uint32_t>(smallest + 2) >> 1
    memcpy(&ends[0], &largest, 4)
    memcpy(&ends[1], &smallest, 4)
    return blanks or is_extreme(ends[0]) or is_extreme(ends[1])


cdef inline void convert_run(
    Lines self, const sample* source, item* line, Py_ssize_t length, Survey* found
) noexcept nogil:
    """Copy a line. Short lines note their range; the others, whether a sample may be invalid."""
    cdef Py_ssize_t i
    cdef sample blank
    cdef uint16_t blanks = 0, bias = 32768 if sample is uint16_t else 0
    cdef int16_t value, low = found.low, high = found.high
    cdef int odd = 0
    if sample is double:
        blank = self.nodata
        for i in range(length):
            line[i] = <item>source[i]
            odd |= (source[i] == blank) | (not fabs(source[i]) <= DBL_MAX)
    elif sample is float:
        if self.nodata == self.nodata:
            odd = copy_floats(source, line, length, self.nodata, True)
        else:
            odd = copy_floats(source, line, length, 0, False)
    elif item is int16_t:
        for i in range(length):
            line[i] = value = <int16_t>(source[i] ^ bias)
            low, high = min(low, value), max(high, value)
        found.low, found.high = low, high
    elif self.nodata == self.nodata:
        blank = <sample>self.nodata
        for i in range(length):
            line[i] = source[i]
            blanks |= <uint16_t>(source[i] == blank)
    else:
        for i in range(length):
            line[i] = source[i]
    found.missing |= odd | blanks


cdef inline void convert(Lines self, const sample* source, item* line, Py_ssize_t length, Survey* found) noexcept nogil:
    cdef Py_ssize_t whole = length & ~31 if length > 32 else length
    convert_run(self, source, line, whole, found)
    if whole < length:  # an overlapping vector is faster than the last few samples one by one
        convert_run(self, source + length - 32, line + length - 32, 32, found)


cdef void locate_blanks(const int16_t* line, int16_t blank, Survey* found) noexcept nogil:
    # Bit masks on unsigned numbers, because GCC does not vectorize conditions inside a minimum.
    cdef uint16_t first = 65535, last = 0, low = 65535, high = 0, blanks = 0, counted = 0, value, mask, at
    cdef Py_ssize_t i, part, start, length = found.last - found.first
    line += found.first
    for part in range(1 + (length > 32)):  # whole vectors, and one that overlaps them
        at = start = length - 32 if part else 0
        for i in range(start, length & ~31 if length > 32 and not part else length):
            value, mask, at = line[i] ^ 32768, -<uint16_t>(line[i] == blank), at + 1
            low, high = min(low, <uint16_t>(value | mask)), max(high, <uint16_t>(value & ~mask))
            first, last = min(first, <uint16_t>(at | mask)), max(last, <uint16_t>(at & ~mask))
            blanks += <uint16_t>(mask & (at > counted))
        counted = at
    found[0] = Survey(blanks, found.first + first - 1, found.first + last, low - 32768, high - 32768)


cdef void mark_invalid(Lines self, real* line, Py_ssize_t y, Survey* found) noexcept nogil:
    cdef Py_ssize_t i
    cdef int missing = 0, extreme = 0, at = 0, first = INT_MAX >> 1, last = 0, invalid
    cdef real value, blank = <real>self.nodata
    line += found.first
    for i in range(found.last - found.first):
        value, at = line[i], at + 1
        invalid = (value == blank) | (value - value != 0)
        line[i] = <real>NAN if invalid else value
        missing, first, last = missing + invalid, min(first, at + (invalid << 29)), max(last, at - (invalid << 29))
        if real is float:
            extreme |= is_extreme(value) & (not invalid)
    self.extreme_flags[y] |= extreme
    found[0] = Survey(missing, found.first + first - 1, found.first + last, 0, 0)


cdef inline void settle(Lines self, item* line, Py_ssize_t y, Survey* found) noexcept nogil:
    """Look closer at a converted line that may have invalid samples."""
    if item is int16_t:
        if self.nodata == self.nodata and found.low <= self.blank <= found.high:
            locate_blanks(line, self.blank, found)
    elif found.missing:
        mark_invalid(self, line, y, found)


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
    item* lines, Py_ssize_t pitch, Survey* found,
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
                for i in range(safe, size):
                    plane[i] = pixels[i * step + picks[band] - picks[first]]
                convert(self, plane, lines + band * pitch + done, size, found + band)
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


cdef inline void gather_lanes(
    const sample* pixels, Py_ssize_t step, const Py_ssize_t* picks, Py_ssize_t length, int count, sample* packed
) noexcept nogil:
    """`count` lines of LANES samples a pixel, from bands that are a run if there are several."""
    cdef Py_ssize_t i, index, lane, size = LANES * sizeof(sample)
    cdef const sample* run = pixels + picks[0]
    if count > 1 or is_run(picks, LANES):
        for i in range(length):
            for index in range(count):
                memcpy(packed + index * PACKED + i * LANES, run + i * step + index * LANES, size)
    else:
        for i in range(length):
            for lane in range(LANES):
                packed[i * LANES + lane] = pixels[i * step + picks[lane]]


cdef inline bint is_run(const Py_ssize_t* picks, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, differs = 0
    for i in range(count):
        differs |= picks[i] - picks[0] - i
    return not differs


cdef inline void announce(
    const Request* request, Py_ssize_t line, const char* start, Py_ssize_t size, bint soon
) noexcept nogil:
    if request.upcoming == NULL:
        fetch_ahead(start, size, soon)
    else:
        request.upcoming[line] = start


cdef void load_lanes(
    Lines self, const sample* row, Py_ssize_t y, const Request* request, item* lines, Survey* found
) noexcept nogil:
    cdef sample packed[4 * PACKED]
    cdef Py_ssize_t step = self.values.column_step // <Py_ssize_t>sizeof(sample), margin = request.margin
    cdef Py_ssize_t index, i, x = request.x - margin, length = request.length + 2 * margin
    cdef Py_ssize_t start = min(max(-x, 0), length - 1), stop = max(min(self.values.columns - x, length), start + 1)
    cdef Py_ssize_t share = (stop - start) * step // self.depth + 1
    cdef const sample* pixels = row + clamp(x + start, self.values.columns) * step
    cdef const sample* below = <const sample*>(<const char*>pixels + (request.ahead or 1) * self.values.row_step)
    cdef const Py_ssize_t* picks = self.picks + request.band * LANES
    cdef sample* own
    if request.count == 4 and is_run(picks, 4 * LANES):
        gather_lanes(pixels, step, picks, stop - start, 4, packed + start * LANES)
    else:
        for index in range(request.count):
            gather_lanes(pixels, step, picks + index * LANES, stop - start, 1, packed + index * PACKED + start * LANES)
    for index in range(request.count):
        own = packed + index * PACKED
        for i in range(start):
            memcpy(own + i * LANES, own + start * LANES, LANES * sizeof(sample))
        for i in range(stop, length):
            memcpy(own + i * LANES, own + (stop - 1) * LANES, LANES * sizeof(sample))
        announce(request, index, <const char*>(below + (request.band + index) * share), share * sizeof(sample), False)
        found[index] = Survey(0, -margin * LANES, (length - margin) * LANES, 32767, -32768)
        convert(self, own, lines + index * request.pitch - margin * LANES, length * LANES, found + index)
        settle(self, lines + index * request.pitch, y, found + index)


cdef inline void load_one(
    Lines self, const sample* row, item* into, Py_ssize_t y, Py_ssize_t x, Py_ssize_t band, Survey* found
) noexcept nogil:
    x = clamp(x, self.values.columns)
    row = <const sample*>(<const char*>row + x * self.values.column_step + band * self.values.band_step)
    convert_run(self, row, into, 1, found)
    if item is not int16_t:
        found.missing |= self.hidden.data != NULL and hide(self, into, y, x, 1, band)


cdef void load_from(
    Lines self, const sample* row, Py_ssize_t y, const Request* request, item* lines, Survey* found
) noexcept nogil:
    if self.lanes > 1:
        load_lanes(self, row, y, request, lines, found)
        return
    cdef const View* values = &self.values
    cdef const Py_ssize_t* picks = self.picks + request.band
    cdef Py_ssize_t band, i, x = request.x, length = request.length, margin = request.margin
    cdef Py_ssize_t start = min(max(-x, 0), length), stop = max(min(values.columns - x, length), start)
    cdef const char* inside = <const char*>row + (x + start) * values.column_step
    cdef bint contiguous = values.column_step == sizeof(sample)
    cdef const char* source
    cdef item* line
    cdef item value
    for band in range(request.count):
        found[band] = Survey(0, -margin, length + margin, 32767, -32768)
    if values.column_step == 0 and self.hidden.data == NULL:  # one spectrum for all pixels
        for band in range(request.count):
            line = lines + band * request.pitch
            load_one(self, row, line + start, y, 0, picks[band], found + band)
            value = line[start]
            for i in range(start, stop):
                line[i] = value
    elif not contiguous:
        load_scattered(
            self, <const sample*>inside, picks, request.count, stop - start, lines + start, request.pitch, found
        )
    for band in range(request.count):
        line = lines + band * request.pitch
        if contiguous:
            source = inside + picks[band] * values.band_step
            convert(self, <const sample*>source, line + start, stop - start, found + band)
        for i in range(-margin, start):
            load_one(self, row, line + i, y, x + i, picks[band], found + band)
        for i in range(stop, length + margin):
            load_one(self, row, line + i, y, x + i, picks[band], found + band)
        if item is not int16_t:
            if self.hidden.data != NULL:
                found[band].missing |= hide(self, line + start, y, x + start, stop - start, picks[band])
        settle(self, line, y, found + band)
    # Last of all, so that memory delivers the next rows while the kernel computes.
    cdef Py_ssize_t ahead = request.ahead or 2, skip = 0, share
    if y + ahead >= values.rows and request.band + 2 * request.count <= self.depth:
        ahead, skip = ahead - values.rows, request.count
    if contiguous:
        for band in range(request.count):
            source = inside + picks[band + skip] * values.band_step + ahead * values.row_step
            announce(request, band, source, (stop - start) * sizeof(sample), request.ahead == 0)
    elif self.interleaved and values.column_step <= MAX_GROUP * <Py_ssize_t>sizeof(sample):
        share = (stop - start) * values.column_step // request.count
        for band in range(request.count):
            announce(request, band, inside + (request.ahead or 1) * values.row_step + band * share, share, False)


cdef inline void load_as(Lines self, const Request* request, item* lines, Survey* found) noexcept nogil:
    cdef Py_ssize_t y = clamp(request.y, self.values.rows)
    cdef const char* row = address(&self.values, y, 0, 0)
    if self.kind == b"B":
        load_from(self, <const uint8_t*>row, y, request, lines, found)
    elif self.kind == b"h":
        load_from(self, <const int16_t*>row, y, request, lines, found)
    elif self.kind == b"H":
        load_from(self, <const uint16_t*>row, y, request, lines, found)
    elif item is not int16_t:
        if self.kind == b"f":
            load_from(self, <const float*>row, y, request, lines, found)
        elif item is double:
            load_from(self, <const double*>row, y, request, lines, found)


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
        self.depth, self.lanes = len(picks), 1
        self.picks = <Py_ssize_t*>data_of(picks, np.intp, 1)
        self.nodata = NAN if nodata is None else nodata
        self.wide = self.kind == b"d"
        self.narrow, self.bias = self.itemsize <= 2 and hidden is None, 32768 if self.kind == b"H" else 0
        self.blank = nodata - self.bias if self.narrow and nodata is not None else 0
        self.interleaved = self.values.bands > 1 and self.values.band_step == self.itemsize != self.values.column_step
        self.group = MAX_GROUP if self.interleaved else 3 if self.depth == 3 else 1  # red, green and blue
        self.together = self.depth if self.interleaved else min(self.depth, self.group)
        self.end = self.itemsize + address(
            &self.values,
            self.values.rows - 1 if self.values.row_step > 0 else 0,
            self.values.columns - 1,
            self.values.bands - 1,
        )
        self.extreme_rows = np.zeros(self.values.rows, np.bool_)
        self.extreme_flags = <uint8_t*>data_of(self.extreme_rows, np.bool_, 1)
        self.owners = values, hidden, picks, nodata

    def in_lanes(self, Py_ssize_t fewest=FEWEST_IN_LANES):
        """From `fewest` interleaved bands on, lines of LANES bands a pixel, which need no rearranging; else `self`."""
        values, hidden, picks, nodata = self.owners
        if not self.interleaved or hidden is not None or self.depth < fewest:
            return self
        cdef Py_ssize_t odd = (self.depth - 1) % LANES + 1
        cdef Lines laned = Lines(values, None, np.concatenate([picks[:LANES], picks[odd:]]), nodata)
        laned.depth = laned.together = laned.depth // LANES
        laned.lanes, laned.first_lanes, laned.group = LANES, odd, 4
        laned.extreme_rows, laned.extreme_flags = self.extreme_rows, self.extreme_flags
        return laned

    cdef void load(self, const Request* request, void* lines, Survey* found) noexcept nogil:
        if request.itemsize == 2:
            load_as(self, request, <int16_t*>lines, found)
        elif request.itemsize == 8:
            load_as(self, request, <double*>lines, found)
        else:
            load_as(self, request, <float*>lines, found)
