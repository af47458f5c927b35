from numpy import ndarray

from imgkit._core.sink import Sink

def rescale(sink: Sink, terms: ndarray) -> None: ...
