# Array access and small helpers that all kernels share. Memoryviews would triple each module's build time.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int16_t, uint8_t, uint16_t, uintptr_t

ctypedef fused real:
    float
    double

ctypedef fused sample:
    uint8_t
    int16_t
    uint16_t
    float
    double

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*, int, int) noexcept nogil

cdef extern from "<math.h>" nogil:
    float sqrtf(float) noexcept
    double sqrt(double) noexcept

cdef struct View:
    char* data
    Py_ssize_t rows, columns, bands
    Py_ssize_t row_step, column_step, band_step  # in bytes


cdef inline View view_of(array, Py_ssize_t itemsize) except *:
    """The shape and strides of a 3-D array, which the caller must keep alive."""
    cdef Py_buffer buffer
    cdef View view
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef bint fits = buffer.ndim == 3 and buffer.itemsize == itemsize
    if fits:
        view = View(
            <char*>buffer.buf, buffer.shape[0], buffer.shape[1], buffer.shape[2],
            buffer.strides[0], buffer.strides[1] if buffer.shape[1] > 1 else itemsize, buffer.strides[2],
        )
    PyBuffer_Release(&buffer)
    if not fits:
        raise TypeError(f"expected a 3-D array of {itemsize}-byte items")
    return view


cdef inline View planes_of(array, Py_ssize_t itemsize) except *:
    """A view in which each row of each band is contiguous."""
    cdef View view = view_of(array, itemsize)
    if view.column_step != itemsize:
        raise TypeError("expected contiguous rows")
    return view


cdef inline void* data_of(array, dtype, Py_ssize_t size) except NULL:
    """The start of a C-contiguous array, checked to hold at least `size` items of `dtype`."""
    cdef Py_buffer buffer
    if array.dtype != dtype or array.size < size or not array.flags.c_contiguous:
        raise TypeError(f"expected at least {size} contiguous items of {dtype}")
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef void* data = buffer.buf
    PyBuffer_Release(&buffer)
    return data


cdef inline char* address(const View* view, Py_ssize_t y, Py_ssize_t x, Py_ssize_t band) noexcept nogil:
    return view.data + y * view.row_step + x * view.column_step + band * view.band_step


cdef inline char* aligned(bytearray memory):
    """The first cache line of `memory`, which needs 64 bytes to spare."""
    return <char*>((<uintptr_t><char*>memory + 63) & ~<uintptr_t>63)


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t step) noexcept nogil:
    return (value + step - 1) // step * step


cdef inline Py_ssize_t clamp(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return min(max(index, 0), size - 1)


cdef inline Py_ssize_t even_tile(Py_ssize_t width, Py_ssize_t limit) noexcept nogil:
    """A multiple of 32 that cuts `width` into nearly equal tiles of at most `limit`, itself a multiple of 32."""
    cdef Py_ssize_t tiles = max(1, round_up(width, limit) // limit)
    return round_up(round_up(width, tiles) // tiles, 32)


cdef inline void fetch_ahead(const char* start, Py_ssize_t size, bint soon) noexcept nogil:
    """Start loading into the first-level cache, or if not `soon` into the second."""
    cdef Py_ssize_t line
    for line in range((size + 63) >> 6):
        if soon:
            prefetch(start + 64 * line, 0, 3)
        else:
            prefetch(start + 64 * line, 0, 2)


cdef inline real root(real value) noexcept nogil:
    if real is float:
        return sqrtf(value)
    else:
        return sqrt(value)
