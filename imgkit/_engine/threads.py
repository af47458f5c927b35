"""How many threads a call uses."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from imgkit._core import team
from imgkit.errors import UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024
_requested: ContextVar[int | None] = ContextVar("threads", default=None)
_owner = os.getpid()


@cache
def _cpu_quota() -> int:
    """A container's CPU limit, which OpenMP does not see."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = (int(word) for name in names for word in _words(f"/sys/fs/cgroup/{name}"))
        except (OSError, ValueError):
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return MAX_THREADS


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()


def thread_count() -> int:
    # A forked child inherits OpenMP's bookkeeping but not its threads, and would wait for them forever.
    if os.getpid() != _owner or not team.OPENMP:
        return 1
    return _requested.get() or min(team.max_threads(), _cpu_quota())


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise UsageError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    token = _requested.set(threads or _requested.get())
    try:
        yield
    finally:
        _requested.reset(token)


def in_parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map on the OpenMP team; within a task, on that task's thread."""
    return team.run(task, list(items), thread_count())


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def serial_blas(wanted: bool) -> AbstractContextManager[Any]:
    """Each thread of the team multiplies its own matrices, so BLAS must start no more."""
    return _blas().limit(limits=1, user_api="blas") if wanted else nullcontext()
