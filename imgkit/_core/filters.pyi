from imgkit._core.sink import Sink

class Filter:
    def run(self, sink: Sink, top: int, left: int, wide: bool) -> None: ...
