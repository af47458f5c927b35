from numpy import ndarray

from imgkit._core.filters import Filter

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
