"""Pooling over rows and columns. Invalid samples, and whatever lies outside the source, are not counted."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int16_t, int64_t

from imgkit._core.lines cimport LANES, LONGEST, MAX_GROUP, WIDEST, Lines, Request, Survey, item, tile_for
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
    float
    double

cdef struct Axis:
    Py_ssize_t size, stride, dilation, start

cdef struct Job:
    Op op
    Axis rows, columns
    View places  # row tap × columns.size + column tap of each maximum; data is NULL if unwanted
    Py_ssize_t pitch, lanes, group
    int bias
    int16_t blank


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
    cdef Py_ssize_t i, row, step = job.group * job.pitch
    cdef real total, count, value
    cdef int whole
    cdef int16_t best, sample, valid, seen, neutral = -32768 if op == MAX else 32767 if op == MIN else 0
    for i in range(start, stop):
        total, count = totals[i], 0
        if item is int16_t:
            whole, best, seen = 0, neutral, 0
            for row in range(rows):
                valid = not gaps or lines[row * step + i] != job.blank
                sample = (lines[row * step + i] & -valid) | (neutral & (valid - 1))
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
            lines += job.group * job.pitch


cdef inline void join_every(
    real* into, const real* line, Py_ssize_t length, Py_ssize_t stride, int taps, int lanes, Op op, bint first
) noexcept nogil:
    cdef Py_ssize_t i, tap, lane
    cdef real values[LANES]
    for i in range(length):
        for lane in range(lanes):
            values[lane] = line[i * stride * lanes + lane]
            if not first:
                values[lane] = join(into[i * lanes + lane], values[lane], op)
            for tap in range(1, taps):
                values[lane] = join(values[lane], line[(i * stride + tap) * lanes + lane], op)
        for lane in range(lanes):
            into[i * lanes + lane] = values[lane]


cdef inline void join_across(
    real* into, const real* line, Py_ssize_t length, const Axis* axis, int lanes, Op op
) noexcept nogil:
    cdef Py_ssize_t tap, tiled = axis.size if axis.size == axis.stride and axis.dilation == 1 else 0
    # Compilers turn constant sizes into vector shuffles.
    if tiled == 2:
        join_every(into, line, length, 2, 2, lanes, op, True)
    elif tiled == 3 and lanes == 1:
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
    else:
        join_across(into, line, length, &job.columns, LANES, op)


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


cdef void pool_group(
    Sink sink, const Job* job, Request* request, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, item* lines,
    real* totals,
) noexcept nogil:
    cdef const View* whole = &sink.source.values
    cdef Py_ssize_t pitch = job.pitch, lanes = job.lanes, i, band, tap, row, rows, start, stop, at
    cdef Py_ssize_t left = job.columns.start + x * job.columns.stride, top = job.rows.start + y * job.rows.stride
    cdef Py_ssize_t span = (length - 1) * job.columns.stride + (job.columns.size - 1) * job.columns.dilation + 1
    cdef Py_ssize_t first = min(max(-left, 0), span), last = max(min(whole.columns - left, span), first)
    cdef Py_ssize_t taps = min(job.rows.size, (whole.rows - top + job.rows.dilation - 1) // job.rows.dilation)
    cdef real* notes = totals + job.group * pitch  # each column's valid samples; for places, the tap of its maximum
    cdef real* out = notes + job.group * pitch
    cdef real* counts
    cdef real empty = nothing(job.op, totals)
    cdef Survey found[STACK][MAX_GROUP]
    cdef Py_ssize_t clean_rows[MAX_GROUP]
    cdef bint gaps, noted = False, places = job.places.data != NULL, counted = job.op != MAX and job.op != MIN
    for band in range(request.count):
        clean_rows[band] = 0
        for i in range(round_up(span * lanes, 16)):
            totals[band * pitch + i] = empty
    request.x, request.length = left + first, last - first
    tap = max(0, (job.rows.dilation - 1 - top) // job.rows.dilation)
    while tap < taps and last > first:
        rows = 1 if places else min(taps - tap, STACK)
        for row in range(rows):
            request.y = top + (tap + row) * job.rows.dilation
            sink.source.load(request, lines + row * job.group * pitch, found[row])
        for band in range(request.count):
            gaps, start, stop, at = False, request.length * lanes, 0, band * pitch + first * lanes
            for row in range(rows):
                gaps |= found[row][band].missing != 0
                start, stop = min(start, found[row][band].first), max(stop, found[row][band].last)
            start, stop = start & ~31, round_up(stop, 32)
            stop = stop if last == span else min(stop, request.length * lanes)  # beyond the span, nothing is read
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
            clean_rows[band] += 0 if gaps else rows
        tap += rows
    for band in range(request.count):
        counts = notes + band * pitch if counted and (noted or last - first < span) else NULL
        if counts != NULL:
            for i in range(0 if noted else span * lanes):
                counts[i] = 0
            for i in range(first * lanes, last * lanes if clean_rows[band] else 0):
                counts[i] += clean_rows[band]
        finish(job, totals + band * pitch, counts, <real>(clean_rows[band] * job.columns.size), length, out)
        sink.store(out, sizeof(real) == 8, y, x, length, request.band + band)
        if places:
            find_places(job, totals + band * pitch, notes + band * pitch, out,
                        <int64_t*>address(&job.places, y, x, request.band + band), length)


def pool(Sink sink not None, Op op, rows, columns, bint wide, places=None):
    """Empty windows give NaN. An axis is (size, stride, dilation, start). Totals are float32 unless `wide`."""
    cdef Lines source = sink.source
    cdef Job job
    job.op, job.lanes, job.bias, job.blank, job.places.data = op, source.lanes, source.bias, source.blank, NULL
    job.rows.size, job.rows.stride, job.rows.dilation, job.rows.start = rows
    job.columns.size, job.columns.stride, job.columns.dilation, job.columns.start = columns
    job.group = source.group if source.interleaved else 1
    if places is not None:
        job.places = planes_of(places, 8)
    cdef Request request
    request.itemsize = 8 if source.wide else 2 if source.narrow and places is None else 4
    cdef Py_ssize_t x, y, first, last, length, stride = job.columns.stride, width = sink.out.columns
    cdef Py_ssize_t together = source.together if source.interleaved else 1
    cdef Py_ssize_t longest = 256 if source.interleaved else 2 * LONGEST // request.itemsize
    longest = longest if job.lanes == 1 else WIDEST >> 1
    cdef Py_ssize_t tile = max(1, tile_for(source, width * stride, longest, 8) // stride)
    cdef Py_ssize_t span = (tile - 1) * stride + job.columns.size * job.columns.dilation
    job.pitch = round_up(span * job.lanes, 32) + 32
    line_memory = bytearray(STACK * job.group * job.pitch * request.itemsize + 64)
    total_memory = bytearray(16 * (job.group + 1) * job.pitch + 64)
    cdef void* lines = aligned(line_memory)
    cdef void* totals = aligned(total_memory)
    request.margin, request.pitch, request.ahead, wide = 0, job.pitch, STACK, wide or source.wide
    with nogil:
        for first in range(source.depth // together):
            last = (first + 1) * together
            for y in range(sink.out.rows):
                for x in range(round_up(width, tile) // tile):
                    request.band, x = first * together, x * tile
                    length = min(tile, width - x)
                    while request.band < last:
                        request.count = min(job.group, last - request.band)
                        if request.itemsize == 8:
                            pool_group(sink, &job, &request, y, x, length, <double*>lines, <double*>totals)
                        elif request.itemsize == 4 and wide:
                            pool_group(sink, &job, &request, y, x, length, <float*>lines, <double*>totals)
                        elif request.itemsize == 4:
                            pool_group(sink, &job, &request, y, x, length, <float*>lines, <float*>totals)
                        elif wide:
                            pool_group(sink, &job, &request, y, x, length, <int16_t*>lines, <double*>totals)
                        else:
                            pool_group(sink, &job, &request, y, x, length, <int16_t*>lines, <float*>totals)
                        request.band += request.count
