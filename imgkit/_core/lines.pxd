from libc.stdint cimport int16_t, uint8_t

from imgkit._core.view cimport View, address, even_tile

# Float lines hold NaN for invalid samples. Short lines, for `narrow` data, hold sample − bias, and `blank` for nodata.
ctypedef fused item:
    int16_t
    float
    double

# What `load` found in a line, its margins included.
cdef struct Survey:
    int missing  # invalid samples
    int first, last  # all valid samples lie from `first` to before `last`
    int low, high  # of a short line's valid samples

cdef enum:
    MAX_GROUP = 8
    LANES = 16  # bands side by side in a line; see `Lines.in_lanes`
    WIDEST = 64  # pixels in such a line, without its margins
    LONGEST = 2048  # items in a line; more crowd the first-level cache, and fewer stall the prefetcher
    TILE = 1280  # the most pixels in a float line, unless the kernel says otherwise
    INTERLEAVED_TILE = 512
    HELD_BYTES = 300_000  # what may stay in the second-level cache

cdef struct Request:
    Py_ssize_t y, x, length
    Py_ssize_t margin  # further pixels, stored before index 0 and from `length` on
    Py_ssize_t band, count  # count <= MAX_GROUP
    Py_ssize_t pitch  # items from one band's line to the next
    Py_ssize_t itemsize  # which kind of line
    Py_ssize_t ahead  # rows between this and the one to prefetch, which may be the next bands' first; 0 means 2
    const char** upcoming  # unless NULL, gets each line's share of what to prefetch, for the kernel to spread out


cdef class Lines:
    cdef View values, hidden
    cdef object owners
    cdef const Py_ssize_t* picks
    cdef const char* end
    cdef uint8_t* extreme_flags
    cdef double nodata
    cdef Py_ssize_t itemsize
    cdef char kind
    cdef int bias, blank
    cdef readonly Py_ssize_t depth, group, lanes
    cdef Py_ssize_t first_lanes  # of the first line, the lanes that the next does not repeat
    cdef Py_ssize_t together  # bands to finish a row with before the next row, so that memory is read in order
    cdef readonly bint interleaved, narrow, wide
    cdef readonly object extreme_rows

    cdef void load(self, const Request* request, void* lines, Survey* found) noexcept nogil


cdef inline bint is_valid(item value, int16_t blank) noexcept nogil:
    if item is int16_t:
        return value != blank
    else:
        return value == value


cdef inline Py_ssize_t first_band(Lines source, Py_ssize_t line) noexcept nogil:
    return line if source.lanes == 1 or line == 0 else source.first_lanes + (line - 1) * LANES


cdef inline bint is_empty(const Survey* found) noexcept nogil:
    return found.first >= found.last


cdef inline const char* lend(Lines source, const Request* request, Survey* found) noexcept nogil:
    """One contiguous line where it lies: unread, so neither biased nor marked, and assumed to have any nodata."""
    cdef const char* line = address(&source.values, request.y, request.x, source.picks[request.band])
    found[0] = Survey(source.nodata == source.nodata, 0, request.length, -32768, 32767)
    return line


cdef inline Py_ssize_t tile_for(Lines source, Py_ssize_t width, Py_ssize_t limit, Py_ssize_t held) noexcept nogil:
    """A tile width at which a kernel can hold `held` bytes a sample for all bands that go together."""
    return even_tile(width, min(limit, max(64, HELD_BYTES // (source.together * held) // 32 * 32)))


cdef inline bint advance(Lines source, Request* request) noexcept nogil:
    """Step through all lines of `source` in memory order, from a zeroed request on. False after the last."""
    cdef Py_ssize_t first = request.band // source.together * source.together
    cdef Py_ssize_t last = min(first + source.together, source.depth)
    request.band += request.count
    if request.band == last:
        request.band, request.x = first, request.x + request.length
        if request.x == source.values.columns:
            request.x, request.y = 0, request.y + 1
        if request.y == source.values.rows:
            request.y, request.band = 0, last
    cdef Py_ssize_t longest = WIDEST if source.lanes > 1 else INTERLEAVED_TILE if source.interleaved else TILE
    request.pitch, request.itemsize = TILE, 8 if source.wide else 4
    request.length = min(tile_for(source, source.values.columns, longest, 1), source.values.columns - request.x)
    request.count = min(source.group, source.depth - request.band)
    return request.count > 0
