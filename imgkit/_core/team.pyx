"""The OpenMP team that runs every kernel."""

from cython.parallel cimport prange

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_in_parallel() 0
    #endif
    """
    const bint HAS_OPENMP
    int omp_get_max_threads()
    bint omp_in_parallel()

OPENMP = HAS_OPENMP


def max_threads():
    return omp_get_max_threads()


cdef void attempt(task, list items, Py_ssize_t index, list results, list failures) noexcept:
    if index < len(items) and not failures:
        try:
            results[index] = task(items[index])
        except BaseException as error:
            failures.append(error)


def run(task, list items, int threads):
    """[task(item) for item in items], on the team. Tasks overlap wherever they release the GIL, as kernels do."""
    cdef Py_ssize_t index, count = len(items)
    threads = min(threads, count)
    if threads < 2 or omp_in_parallel():
        return [task(item) for item in items]
    cdef list results = [None] * count, failures = []
    # Items that run at once lie far apart, or two threads would clear the same fresh page of a result.
    cdef Py_ssize_t share = (count + threads - 1) // threads
    for index in prange(share * threads, nogil=True, schedule="dynamic", num_threads=threads):
        with gil:
            attempt(task, items, index % threads * share + index // threads, results, failures)
    if failures:
        raise failures.pop(0)
    return results
