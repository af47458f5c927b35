from imgkit._core.lines import Lines
from imgkit._core.spectra import Measure, Pairing
from imgkit._core.stencil import Stencil

class Neighbors(Stencil):
    def __init__(self, source: Lines, measure: Measure, pairing: Pairing) -> None: ...
