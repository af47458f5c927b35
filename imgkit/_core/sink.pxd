from imgkit._core.lines cimport Lines
from imgkit._core.view cimport View


cdef class Sink:
    cdef View out
    cdef object owner
    cdef double blank
    cdef char kind
    cdef Py_ssize_t itemsize
    cdef Lines source  # in lanes, if they suit the result

    cdef void store(
        self, const void* line, bint wide, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, Py_ssize_t band
    ) noexcept nogil
