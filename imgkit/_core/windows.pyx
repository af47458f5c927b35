"""Pooling over rows and columns. Invalid samples, and whatever lies outside the source, are not counted."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t

from imgkit._core.lines cimport MAX_GROUP, Lines, Request, Survey, tile_for
from imgkit._core.view cimport View, address, aligned, planes_of, real, round_up

cpdef enum Op:
    SUM
    MEAN
    MAX
    MIN
    COUNT

cdef struct Axis:
    Py_ssize_t size, stride, dilation, start

cdef struct Job:
    Op op
    Axis rows, columns
    View out, places  # places: row tap × columns.size + column tap of each maximum; data is NULL if unwanted
    Py_ssize_t pitch


cdef inline real join(real a, real b, Op op) noexcept nogil:
    """NaN in b is skipped by MAX and MIN."""
    return (b if b > a else a) if op == MAX else (b if b < a else a) if op == MIN else a + b


cdef inline void join_every(
    real* into, const real* line, Py_ssize_t length, Py_ssize_t stride, int taps, Op op, bint first
) noexcept nogil:
    cdef Py_ssize_t i, tap
    cdef real value
    for i in range(length):
        value = line[i * stride] if first else join(into[i], line[i * stride], op)
        for tap in range(1, taps):
            value = join(value, line[i * stride + tap], op)
        into[i] = value


cdef inline void join_across(real* into, const real* line, Py_ssize_t length, const Axis* axis, Op op) noexcept nogil:
    cdef Py_ssize_t tap, tiled = axis.size if axis.size == axis.stride and axis.dilation == 1 else 0
    # Compilers turn constant sizes into vector shuffles.
    if tiled == 2:
        join_every(into, line, length, 2, 2, op, True)
    elif tiled == 3:
        join_every(into, line, length, 3, 3, op, True)
    elif tiled == 4:
        join_every(into, line, length, 4, 4, op, True)
    elif tiled == 8:
        join_every(into, line, length, 8, 8, op, True)
    else:
        join_every(into, line, length, axis.stride, 1, op, True)
        for tap in range(1, axis.size):
            join_every(into, line + tap * axis.dilation, length, axis.stride, 1, op, False)


cdef void reduce_across(real* into, const real* line, Py_ssize_t length, const Axis* axis, Op op) noexcept nogil:
    if op == MAX:
        join_across(into, line, length, axis, MAX)
    elif op == MIN:
        join_across(into, line, length, axis, MIN)
    else:
        join_across(into, line, length, axis, SUM)


cdef void add_row(
    const Job* job, const real* line, Py_ssize_t length, real* totals, real* notes, Py_ssize_t tap, bint gaps
) noexcept nogil:
    """`notes` counts each column's gaps; or, for places, holds the row tap of its maximum."""
    cdef Py_ssize_t i
    if job.places.data != NULL:
        for i in range(length):
            notes[i] = <real>tap if line[i] > totals[i] else notes[i]
    if job.op == MAX:
        join_every(totals, line, length, 1, 1, MAX, False)
    elif job.op == MIN:
        join_every(totals, line, length, 1, 1, MIN, False)
    elif gaps:
        for i in range(length):
            totals[i] += line[i] if line[i] == line[i] else 0
            notes[i] += 0 if line[i] == line[i] else 1
    else:
        join_every(totals, line, length, 1, 1, SUM, False)


cdef void find_places(
    const Job* job, const real* totals, const real* notes, const real* best, int64_t* out, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i, tap, at
    cdef int64_t place
    for i in range(length):
        out[i] = -1
        for tap in range(job.columns.size):
            at = i * job.columns.stride + tap * job.columns.dilation
            place = <int64_t>notes[at] * job.columns.size + tap
            if totals[at] == best[i] and (out[i] < 0 or place < out[i]):
                out[i] = place


cdef void pool_group(
    Lines source, const Job* job, Request* request, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, real* memory
) noexcept nogil:
    cdef Py_ssize_t pitch = job.pitch, i, band, tap, rows = 0
    cdef Py_ssize_t start = job.columns.start + x * job.columns.stride
    cdef Py_ssize_t span = (length - 1) * job.columns.stride + (job.columns.size - 1) * job.columns.dilation + 1
    cdef Py_ssize_t first = min(max(-start, 0), span), last = max(min(source.values.columns - start, span), first)
    cdef real* totals = memory + MAX_GROUP * pitch
    cdef real* notes = totals + MAX_GROUP * pitch
    cdef real* out
    cdef real nothing = -INFINITY if job.op == MAX else INFINITY if job.op == MIN else 0, count
    cdef Survey states[MAX_GROUP]
    cdef bint noted = False
    for band in range(request.count):
        for i in range(span):
            totals[band * pitch + i] = nothing
    request.x, request.length = start + first, last - first
    tap = max(0, (job.rows.dilation - 1 - job.rows.start - y * job.rows.stride) // job.rows.dilation)
    request.y = job.rows.start + y * job.rows.stride + tap * job.rows.dilation
    while tap < job.rows.size and request.y < source.values.rows and last > first:
        source.load(request, memory, states)
        for band in range(request.count):
            if not noted and (states[band].missing or job.places.data != NULL):
                noted = True
                for i in range(request.count * pitch):
                    notes[i] = 0
            add_row(job, memory + band * pitch, last - first, totals + band * pitch + first,
                    notes + band * pitch + first, tap, states[band].missing)
        tap, rows, request.y = tap + 1, rows + 1, request.y + job.rows.dilation
    for band in range(request.count):
        out = <real*>address(&job.out, y, x, request.band + band)
        reduce_across(out, totals + band * pitch, length, &job.columns, job.op)
        if job.op == MAX or job.op == MIN:
            for i in range(length):
                out[i] = NAN if out[i] == nothing else out[i]
            if job.places.data != NULL:
                find_places(job, totals + band * pitch, notes + band * pitch, out,
                            <int64_t*>address(&job.places, y, x, request.band + band), length)
            continue
        if noted or last - first < span or not rows:
            for i in range(span):
                memory[i] = 0 if not first <= i < last else rows - notes[band * pitch + i] if noted else rows
            reduce_across(memory + pitch, memory, length, &job.columns, SUM)
            for i in range(length):
                out[i] = divide(out[i], memory[pitch + i], job.op)
        else:
            count = rows * job.columns.size
            for i in range(length):
                out[i] = divide(out[i], count, job.op)


cdef inline real divide(real total, real count, Op op) noexcept nogil:
    return count if op == COUNT else total / count if op == MEAN else total if count > 0 else <real>NAN


def pool(Lines source not None, Op op, rows, columns, out, places=None):
    """Fill float32 or float64 planes, with NaN for empty windows. An axis is (size, stride, dilation, start)."""
    cdef Job job
    cdef bint wide = out.itemsize == 8
    job.op, job.out, job.places.data = op, planes_of(out, 8 if wide else 4), NULL
    job.rows.size, job.rows.stride, job.rows.dilation, job.rows.start = rows
    job.columns.size, job.columns.stride, job.columns.dilation, job.columns.start = columns
    if places is not None:
        job.places = planes_of(places, 8)
    cdef Py_ssize_t x, y, first, last, stride = job.columns.stride, width = job.out.columns
    cdef Py_ssize_t tile = max(1, tile_for(source, width * stride, 256, min(job.rows.size, 8) * 2) // stride)
    job.pitch = round_up((tile - 1) * stride + job.columns.size * job.columns.dilation, 16) + 16
    memory = bytearray(3 * MAX_GROUP * job.pitch * out.itemsize + 64)
    cdef void* lines = aligned(memory)
    cdef Request request
    request.margin, request.pitch, request.itemsize = 0, job.pitch, 8 if wide else 4
    with nogil:
        for first in range(round_up(source.depth, source.together) // source.together):
            last = min((first + 1) * source.together, source.depth)
            for y in range(job.out.rows):
                for x in range(round_up(width, tile) // tile):
                    request.band, x = first * source.together, x * tile
                    while request.band < last:
                        request.count = min(source.group, last - request.band)
                        if wide:
                            pool_group(source, &job, &request, y, x, min(tile, width - x), <double*>lines)
                        else:
                            pool_group(source, &job, &request, y, x, min(tile, width - x), <float*>lines)
                        request.band += request.count
