from enum import IntEnum

from numpy import ndarray

from imgkit._core.lines import Lines

class Op(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2
    MIN = 3
    COUNT = 4

_Axis = tuple[int, int, int, int]

def pool(source: Lines, op: Op, rows: _Axis, columns: _Axis, out: ndarray, places: ndarray | None = None) -> None: ...
