from numpy import ndarray

from imgkit._core.lines import Lines

TYPES: str
WIDEST_IN_LANES: int

class Sink:
    def __init__(self, source: Lines, out: ndarray, nodata: float | None = None, interleaved: bool = False) -> None: ...
