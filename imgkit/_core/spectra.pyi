from enum import IntEnum

from imgkit._core.lines import Lines
from imgkit._core.stencil import Stencil

class Measure(IntEnum):
    ANGLE = 0
    PEARSON = 1

class Pairing(IntEnum):
    CROSS = 0
    SQUARE = 1
    TWO_CUBES = 2

class Comparison(Stencil):
    def __init__(self, source: Lines, measure: Measure, pairing: Pairing, other: Lines | None = None) -> None: ...
