from numpy import ndarray

FEWEST_IN_LANES: int

class Lines:
    depth: int
    group: int
    lanes: int
    interleaved: bool
    narrow: bool
    wide: bool
    extreme_rows: ndarray
    def __init__(self, values: ndarray, hidden: ndarray | None, picks: ndarray, nodata: float | None) -> None: ...
    def in_lanes(self, fewest: int = ...) -> Lines: ...
