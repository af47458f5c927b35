"""Positional reads and writes of many runs of bytes, without the GIL."""

import os

from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t
from posix.unistd cimport pread, pwrite

from imgkit._core.view cimport View, address, data_of, planes_of

cdef extern from *:
    """
    #include <fcntl.h>
    #ifndef __linux__
    #define fallocate(...) 0
    #endif
    """
    int fallocate(int, int, int64_t, int64_t) nogil


def reserve(int descriptor, int64_t offset, int64_t size):
    """Let the file system place these bytes at once, and not write by write. Only a hint, so it may fail."""
    with nogil:
        fallocate(descriptor, 0, offset, size)


cdef int move(int descriptor, char* data, Py_ssize_t size, int64_t offset, bint write) noexcept nogil:
    """0 when done, -1 at the end of the file, else errno."""
    cdef Py_ssize_t done
    while size > 0:
        done = pwrite(descriptor, data, size, offset) if write else pread(descriptor, data, size, offset)
        if done == 0:
            return -1
        if done > 0:
            data, size, offset = data + done, size - done, offset + done
        elif errno != EINTR:
            return errno
    return 0


def transfer(int descriptor, array, offsets, int64_t row_step, bint write):
    """Move array[y, :, plane] from or to the file at offsets[plane] + y * row_step."""
    cdef View view = planes_of(array, array.itemsize)
    cdef const int64_t* starts = <int64_t*>data_of(offsets, "int64", view.bands)
    cdef Py_ssize_t plane, y, size = view.columns * view.column_step, runs = view.rows
    cdef int status = 0
    if size == row_step == view.row_step:
        size, runs = size * runs, 1
    with nogil:
        for plane in range(view.bands):
            for y in range(runs):
                if status == 0:
                    status = move(descriptor, address(&view, y, 0, plane), size, starts[plane] + y * row_step, write)
    if status < 0:
        raise EOFError
    if status:
        raise OSError(status, os.strerror(status))
