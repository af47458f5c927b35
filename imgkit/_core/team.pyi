from collections.abc import Callable
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
OPENMP: bool

def max_threads() -> int: ...
def run(task: Callable[[_Item], _Result], items: list[_Item], threads: int) -> list[_Result]: ...
