from numpy import ndarray

from imgkit._core.lines import Lines

def split(source: Lines, brackets: ndarray) -> tuple[int, ndarray, list[ndarray]]: ...
