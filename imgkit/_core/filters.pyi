from numpy import ndarray

from imgkit._core.lines import Lines

class Filter:
    def run(self, source: Lines, top: int, left: int, out: ndarray, wide: bool) -> None: ...

class Correlation(Filter):
    def __init__(
        self,
        weight: ndarray,
        bias: ndarray,
        depth: int,
        stride: tuple[int, ...],
        dilation: tuple[int, ...],
        zero_padding: bool,
    ) -> None: ...

class Smoothing(Filter):
    def __init__(self, taps: ndarray) -> None: ...
