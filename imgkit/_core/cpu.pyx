"""Which kernel variants this processor can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_AVX512 (HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl"))
    """
    const bint RUNS_AVX2, RUNS_AVX512


def variants():
    return [name for name, runs in [("baseline", True), ("avx2", RUNS_AVX2), ("avx512", RUNS_AVX512)] if runs]
