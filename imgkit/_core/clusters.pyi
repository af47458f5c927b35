from numpy import ndarray

from imgkit._core.lines import Lines

def assign(
    source: Lines,
    centers: ndarray,
    run: int,
    indices: ndarray | None = None,
    distances: ndarray | None = None,
    sums: ndarray | None = None,
) -> None: ...
def diffuse(picture: ndarray, palettes: ndarray, choices: ndarray, indices: ndarray) -> None: ...
