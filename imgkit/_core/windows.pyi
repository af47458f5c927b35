from enum import IntEnum

from numpy import ndarray

from imgkit._core.sink import Sink

class Op(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2
    MIN = 3
    COUNT = 4

_Axis = tuple[int, int, int, int]

def pool(
    sink: Sink, op: Op, rows: _Axis, columns: _Axis, wide: bool, places: ndarray | None = None, lanes: int = 1
) -> None: ...
