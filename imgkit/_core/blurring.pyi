from numpy import ndarray

from imgkit._core.filters import Filter

class Smoothing(Filter):
    def __init__(self, taps: ndarray) -> None: ...
