from numpy import dtype, ndarray

from imgkit._core.lines import Lines

COPIES: int

def table_size(dtype: dtype) -> int: ...
def count_values(
    runs: ndarray, picks: ndarray, depth: int, nodata: float | None, tables: ndarray, spans: ndarray
) -> None: ...
def count_bins(source: Lines, low: float, high: float, tables: ndarray) -> None: ...
