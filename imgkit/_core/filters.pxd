from imgkit._core.lines cimport Lines, Request, Survey
from imgkit._core.sink cimport Sink

cdef enum:
    STACK = 4  # output rows that share each load

# One line's input rows for `count` output rows; index 0 of each is the first column that the first output reads.
cdef struct Task:
    const void** rows
    Py_ssize_t y, x, band  # of the first output
    Py_ssize_t count, length
    Py_ssize_t lanes  # items a pixel
    bint gaps
    void* scratch  # 6 lines of doubles


cdef class Filter:
    cdef Py_ssize_t height, width, stack  # the window, dilated, and the output rows taken at a time
    cdef Py_ssize_t down, across  # strides
    cdef bint zero_padding, wide
    cdef object weights
    cdef const double* taps
    cdef Sink sink

    cdef void apply(self, const Task* task) noexcept nogil
    cdef void load(self, Lines source, const Request* request, char* lines, Survey* found) noexcept nogil
