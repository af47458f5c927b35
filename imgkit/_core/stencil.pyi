from numpy import ndarray

from imgkit._core.lines import Lines

class Stencil:
    def run(self, top: int, left: int, out: ndarray, other: Lines | None = None) -> list[slice]: ...
