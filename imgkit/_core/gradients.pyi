from enum import IntEnum

from imgkit._core.lines import Lines
from imgkit._core.stencil import Stencil

class Kind(IntEnum):
    BANDS = 0
    MAGNITUDE = 1
    MATERIAL = 2
    TENSOR = 3
    SIGNATURE = 4
    LENGTH = 5

class Gradients(Stencil):
    def __init__(self, source: Lines, kind: Kind, wide: bool) -> None: ...
