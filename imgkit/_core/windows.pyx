"""Pooling over rows and columns. Invalid samples, and whatever lies outside the source, are not counted."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int16_t, int64_t, uint32_t
from libc.string cimport memcpy

from imgkit._core.lines cimport INTERLEAVED_TILE, MAX_GROUP, TILE, Lines, Request, Survey, item, lend, tile_for
from imgkit._core.sink cimport Sink
from imgkit._core.view cimport View, address, aligned, planes_of, real, round_up

cpdef enum Op:
    SUM
    MEAN
    MAX
    MIN
    COUNT

cdef enum:
    STACK = 4  # rows that are joined at a time

ctypedef fused number:
    int16_t
    int
    float
    double

cdef struct Axis:
    Py_ssize_t size, stride, dilation, start

cdef struct Job:
    Op op
    Axis rows, columns
    View places  # row tap × columns.size + column tap of each maximum; data is NULL if unwanted
    Py_ssize_t pitch, group
    Py_ssize_t width, lanes  # of the source: totals a row, as `columns` counts them, and the items of each
    Py_ssize_t step  # items from one row's line to the next
    bint in_place  # the source's rows serve as lines
    int bias
    int16_t blank
    bint paired  # two columns share each total, and `columns` counts in pairs


cdef inline number join(number a, number b, Op op) noexcept nogil:
    """NaN in b is skipped by MAX and MIN."""
    return (b if b > a else a) if op == MAX else (b if b < a else a) if op == MIN else a + b


cdef inline real nothing(Op op, const real* kind) noexcept nogil:
    return -INFINITY if op == MAX else INFINITY if op == MIN else 0


cdef inline void join_rows(
    Job job, const item* lines, Py_ssize_t start, Py_ssize_t stop, real* totals, real* counts, Op op, int rows,
    bint gaps,
) noexcept nogil:
    """Join `rows` lines to the columns' totals; with `gaps`, also count the valid samples."""
    if item is int16_t and job.paired:
        join_pairs(job, lines, start, stop, totals, counts, op, rows, gaps)
        return
    cdef Py_ssize_t i, row, step = job.step
    cdef real total, count, value
    cdef int whole
    cdef int16_t flip = job.bias if job.in_place else 0
    cdef int16_t best, sample, valid, seen, neutral = -32768 if op == MAX else 32767 if op == MIN else 0
    for i in range(start, stop):
        total, count = totals[i], 0
        if item is int16_t:
            whole, best, seen = 0, neutral, 0
            for row in range(rows):
                sample = lines[row * step + i] ^ flip
                valid = not gaps or sample != job.blank
                sample = (sample & -valid) | (neutral & (valid - 1))
                whole, best, seen = whole + sample, join(best, sample, op), seen + valid
            count = seen
            value = whole + count * job.bias if op == SUM else best + job.bias
            if gaps and op != SUM:
                value += <real>0 if seen else <real>NAN
            total = join(total, value, op)
        else:
            for row in range(rows):
                value = lines[row * step + i]
                count += value == value
                total = join(total, <real>0 if gaps and op == SUM and value != value else value, op)
        totals[i] = total
        if gaps and op == SUM:
            counts[i] += count


cdef inline void join_pairs(
    Job job, const int16_t* lines, Py_ssize_t start, Py_ssize_t stop, real* totals, real* counts, Op op, int rows,
    bint gaps,
) noexcept nogil:
    """The same for pairs of columns. Read as one word, they widen by shifts, which cost far less than shuffles."""
    cdef Py_ssize_t i, row, half
    cdef uint32_t word, flip = job.bias * 65537U if job.in_place else 0
    cdef int whole, sample, valid, seen, neutral = -32768 if op == MAX else 32767 if op == MIN else 0
    cdef real value
    for i in range(start, stop):
        whole, seen = neutral, 0
        for row in range(rows):
            memcpy(&word, lines + row * job.step + 2 * i, 4)
            for half in range(2):
                sample = <int>((word ^ flip) << 16 * half) >> 16
                valid = not gaps or sample != job.blank
                whole, seen = join(whole, sample if valid else neutral, op), seen + valid
        value = whole + (seen * job.bias if op == SUM else job.bias)
        totals[i] = join(totals[i], value if seen or op == SUM else <real>NAN, op)
        if gaps and op == SUM:
            counts[i] += seen


cdef inline void join_stack(
    const Job* job, const item* lines, Py_ssize_t start, Py_ssize_t stop, real* totals, real* counts, Op op,
    Py_ssize_t rows, bint gaps,
) noexcept nogil:
    cdef Py_ssize_t _
    if rows == STACK and gaps:
        join_rows(job[0], lines, start, stop, totals, counts, op, STACK, True)
    elif rows == STACK:
        join_rows(job[0], lines, start, stop, totals, counts, op, STACK, False)
    elif rows == 2 and gaps:
        join_rows(job[0], lines, start, stop, totals, counts, op, 2, True)
    elif rows == 2:
        join_rows(job[0], lines, start, stop, totals, counts, op, 2, False)
    else:
        for _ in range(rows):
            if gaps:
                join_rows(job[0], lines, start, stop, totals, counts, op, 1, True)
            else:
                join_rows(job[0], lines, start, stop, totals, counts, op, 1, False)
            lines += job.step


cdef inline void join_every(
    real* into, const real* line, Py_ssize_t length, Py_ssize_t stride, int taps, Py_ssize_t lanes, Op op, bint first
) noexcept nogil:
    cdef Py_ssize_t i, tap, lane
    cdef real value
    for i in range(length):
        for lane in range(lanes):
            value = line[i * stride * lanes + lane]
            if not first:
                value = join(into[i * lanes + lane], value, op)
            for tap in range(1, taps):
                value = join(value, line[(i * stride + tap) * lanes + lane], op)
            into[i * lanes + lane] = value


cdef inline void join_across(
    real* into, const real* line, Py_ssize_t length, const Axis* axis, Py_ssize_t lanes, Op op
) noexcept nogil:
    cdef Py_ssize_t tap, tiled = axis.size if axis.size == axis.stride and axis.dilation == 1 else 0
    # Compilers turn constant sizes into vector shuffles.
    if tiled == 2:
        join_every(into, line, length, 2, 2, lanes, op, True)
    elif tiled == 3:
        join_every(into, line, length, 3, 3, lanes, op, True)
    elif tiled == 4:
        join_every(into, line, length, 4, 4, lanes, op, True)
    elif tiled == 8 and lanes == 1:
        join_every(into, line, length, 8, 8, lanes, op, True)
    else:
        join_every(into, line, length, axis.stride, 1, lanes, op, True)
        for tap in range(1, axis.size):
            join_every(into, line + tap * axis.dilation * lanes, length, axis.stride, 1, lanes, op, False)


cdef inline void join_columns(const Job* job, real* into, const real* line, Py_ssize_t length, Op op) noexcept nogil:
    if job.lanes == 1:
        join_across(into, line, length, &job.columns, 1, op)
    elif job.lanes == 3:
        join_across(into, line, length, &job.columns, 3, op)
    else:
        join_across(into, line, length, &job.columns, job.lanes, op)


cdef void find_places(
    const Job* job, const real* totals, const real* taps, const real* best, int64_t* out, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i, tap, at
    cdef int64_t place
    for i in range(length):
        out[i] = -1
        for tap in range(job.columns.size):
            at = i * job.columns.stride + tap * job.columns.dilation
            place = <int64_t>taps[at] * job.columns.size + tap
            if totals[at] == best[i] and (out[i] < 0 or place < out[i]):
                out[i] = place


cdef void finish(
    const Job* job, const real* totals, const real* counts, real count, Py_ssize_t length, real* out
) noexcept nogil:
    """Join the columns. `counts` are the columns' valid samples; if NULL, each window has `count`."""
    cdef Py_ssize_t i, items = length * job.lanes
    cdef real* joined = out + job.pitch
    cdef real empty = nothing(job.op, totals)
    cdef Op op = job.op
    if op == MAX:
        join_columns(job, out, totals, length, MAX)
    elif op == MIN:
        join_columns(job, out, totals, length, MIN)
    else:
        for i in range(1 + (counts != NULL)):
            join_columns(job, joined if i else out, counts if i else totals, length, SUM)
    if op == MAX or op == MIN:
        for i in range(items):
            out[i] = NAN if out[i] == empty else out[i]
    elif counts == NULL:
        for i in range(items):
            out[i] = divide(out[i], count, op)
    else:
        for i in range(items):
            out[i] = divide(out[i], joined[i], op)


cdef inline real divide(real total, real count, Op op) noexcept nogil:
    return count if op == COUNT else total / count if op == MEAN else total if count > 0 else <real>NAN


cdef inline bint all_finite(const real* values, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i
    cdef int faults = 0
    for i in range(length):
        faults |= values[i] - values[i] != 0
    return not faults


cdef bint pool_group(
    Sink sink, const Job* job, Request* request, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, item* lines,
    real* totals,
) noexcept nogil:
    """Whether there were no gaps. Floats that are read in place are not stored if there were."""
    cdef const View* whole = &sink.source.values
    cdef Py_ssize_t pitch = job.pitch, lanes = job.lanes, i, band, tap, row, rows, start, stop, at
    cdef Py_ssize_t left = job.columns.start + x * job.columns.stride, top = job.rows.start + y * job.rows.stride
    cdef Py_ssize_t span = (length - 1) * job.columns.stride + (job.columns.size - 1) * job.columns.dilation + 1
    cdef Py_ssize_t unit = lanes << job.paired
    cdef Py_ssize_t first = min(max(-left, 0), span), last = max(min(job.width - left, span), first)
    cdef Py_ssize_t taps = min(job.rows.size, (whole.rows - top + job.rows.dilation - 1) // job.rows.dilation)
    cdef real* notes = totals + job.group * pitch  # each column's valid samples; for places, the tap of its maximum
    cdef real* out = notes + job.group * pitch
    cdef real* counts
    cdef real empty = nothing(job.op, totals)
    cdef Survey found[STACK][MAX_GROUP]
    cdef Py_ssize_t clean_rows[MAX_GROUP]
    cdef bint gaps, clean = True, noted = False
    cdef bint places = job.places.data != NULL, counted = job.op != MAX and job.op != MIN
    for band in range(request.count):
        clean_rows[band] = 0
        for i in range(round_up(span * lanes, 16)):
            totals[band * pitch + i] = empty
    request.x, request.length = (left + first) * unit, (last - first) * unit
    tap = max(0, (job.rows.dilation - 1 - top) // job.rows.dilation)
    while tap < taps and last > first:
        rows = 1 if places else min(taps - tap, STACK)
        for row in range(rows):
            request.y = top + (tap + row) * job.rows.dilation
            if job.in_place:
                lines = <item*>lend(sink.source, request, found[row]) - row * job.step
            else:
                sink.source.load(request, lines + row * job.step, found[row])
        for band in range(request.count):
            gaps, start, stop, at = False, request.length, 0, band * pitch + first * lanes
            for row in range(rows):
                gaps |= found[row][band].missing != 0
                start, stop = min(start, found[row][band].first), max(stop, found[row][band].last)
            start, stop = (start & ~31) >> job.paired, round_up(stop, 32) >> job.paired
            if last < span or job.in_place:  # else the excess is harmless
                stop = min(stop, (last - first) * lanes)
            if not noted and (places or (gaps and counted)):
                noted = True
                for i in range(request.count * pitch):
                    notes[i] = 0
            for i in range(request.length if places else 0):
                notes[at + i] = tap if lines[band * pitch + i] > totals[at + i] else notes[at + i]
            if job.op == MAX:
                join_stack(job, lines + band * pitch, start, stop, totals + at, notes + at, MAX, rows, gaps)
            elif job.op == MIN:
                join_stack(job, lines + band * pitch, start, stop, totals + at, notes + at, MIN, rows, gaps)
            else:
                join_stack(job, lines + band * pitch, start, stop, totals + at, notes + at, SUM, rows, gaps)
            clean_rows[band] += 0 if gaps else rows << job.paired
            clean &= not gaps
        tap += rows
    for band in range(request.count):
        counts = notes + band * pitch if counted and (noted or last - first < span) else NULL
        if counts != NULL:
            for i in range(0 if noted else span * lanes):
                counts[i] = 0
            for i in range(first * lanes, last * lanes if clean_rows[band] else 0):
                counts[i] += clean_rows[band]
        finish(job, totals + band * pitch, counts, <real>(clean_rows[band] * job.columns.size), length, out)
        if item is not int16_t and job.in_place and not all_finite(out, length * lanes):
            return False
        sink.store(out, sizeof(real) == 8, y, x * lanes, length * lanes, request.band + band)
        if places:
            find_places(job, totals + band * pitch, notes + band * pitch, out,
                        <int64_t*>address(&job.places, y, x, request.band + band), length)
    return clean


cdef inline bint pool_tile(
    Sink sink, const Job* job, Request* request, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, void* lines,
    void* totals, bint wide,
) noexcept nogil:
    if request.itemsize == 8:
        return pool_group(sink, job, request, y, x, length, <double*>lines, <double*>totals)
    if request.itemsize == 4 and wide:
        return pool_group(sink, job, request, y, x, length, <float*>lines, <double*>totals)
    if request.itemsize == 4:
        return pool_group(sink, job, request, y, x, length, <float*>lines, <float*>totals)
    if wide:
        return pool_group(sink, job, request, y, x, length, <int16_t*>lines, <double*>totals)
    return pool_group(sink, job, request, y, x, length, <int16_t*>lines, <float*>totals)


cdef Py_ssize_t take_shortcuts(Job* job, Lines source, Py_ssize_t itemsize, Py_ssize_t width):
    """Make `job` pair its columns and read in place, where it can. Returns how many outputs a row that serves."""
    cdef Axis axis = job.columns
    cdef bint as_stored = source.itemsize == source.values.column_step == itemsize and source.hidden.data == NULL
    # A float's gaps show in the results, unless they are numbers.
    job.in_place = as_stored and (itemsize == 2 or source.nodata != source.nodata and job.op != COUNT)
    if itemsize == 2 and job.lanes == axis.dilation == 1 and not (axis.size | axis.stride | axis.start) & 1:
        job.paired, job.width = True, job.width >> 1
        job.columns = Axis(axis.size >> 1, axis.stride >> 1, 1, axis.start >> 1)
        width = min(max(2 * job.width - axis.start - axis.size + axis.stride, 0) // axis.stride, width)
    if job.in_place:
        job.step = job.rows.dilation * source.values.row_step // itemsize
    return width if job.paired or job.in_place else 0


def pool(Sink sink not None, Op op, rows, columns, bint wide, places=None, Py_ssize_t lanes=1):
    """Empty windows give NaN. An axis is (size, stride, dilation, start). Totals are float32 unless `wide`.

    Each pixel is `lanes` columns of the source and of the result.
    """
    cdef Lines source = sink.source
    cdef Job job
    job.op, job.lanes, job.bias, job.blank, job.places.data = op, lanes, source.bias, source.blank, NULL
    job.rows.size, job.rows.stride, job.rows.dilation, job.rows.start = rows
    job.columns.size, job.columns.stride, job.columns.dilation, job.columns.start = columns
    job.group, job.paired, job.in_place = source.group if source.interleaved else 1, False, False
    job.width = source.values.columns // lanes
    if places is not None:
        job.places = planes_of(places, 8)
    cdef Request request
    request.upcoming = NULL
    request.itemsize = 8 if source.wide else 2 if source.narrow and places is None else 4
    cdef Py_ssize_t x, y, first, last, length, stride = job.columns.stride, width = sink.out.columns // lanes
    cdef Py_ssize_t together = source.together if source.interleaved else 1
    cdef Py_ssize_t longest = INTERLEAVED_TILE if source.interleaved else TILE
    cdef Py_ssize_t tile = max(1, tile_for(source, width * stride * lanes, longest, 8) // (stride * lanes))
    cdef Py_ssize_t span = (tile - 1) * stride + job.columns.size * job.columns.dilation
    job.pitch = round_up(span * job.lanes, 32) + 32
    job.step = job.group * job.pitch
    cdef Job quick = job
    cdef Py_ssize_t quick_width = take_shortcuts(&quick, source, request.itemsize, width) if places is None else 0
    cdef bint clean = True, whole = request.itemsize == 2, done
    line_memory = bytearray(STACK * job.step * request.itemsize + 64)
    total_memory = bytearray(16 * (job.group + 1) * job.pitch + 64)
    cdef void* lines = aligned(line_memory)
    cdef void* totals = aligned(total_memory)
    request.margin, request.pitch, request.ahead, wide = 0, job.pitch, STACK, wide or source.wide
    with nogil:
        for first in range(source.depth // together):
            last = (first + 1) * together
            for y in range(sink.out.rows):
                x = 0
                while x < width:
                    request.band, length = first * together, min(tile, (quick_width if x < quick_width else width) - x)
                    while request.band < last:
                        request.count, done = min(job.group, last - request.band), False
                        if x < quick_width and (clean or whole):
                            done = pool_tile(sink, &quick, &request, y, x, length, lines, totals, wide) or whole
                        if not done:
                            clean = pool_tile(sink, &job, &request, y, x, length, lines, totals, wide)
                        request.band += request.count
                    x += length
