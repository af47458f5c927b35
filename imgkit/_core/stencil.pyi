from numpy import ndarray

class Stencil:
    def run(self, top: int, left: int, out: ndarray) -> list[slice]: ...
