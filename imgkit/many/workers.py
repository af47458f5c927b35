"""Run jobs in worker processes or on a Dask cluster, so that a crash costs only its own job."""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from imgkit.errors import ImgkitError, ImgkitWarning, UsageError


class Job(Protocol):
    def run(self, threads: int | None) -> Any: ...


class Outcome(NamedTuple):
    value: Any = None
    error: str | None = None
    warnings: tuple[str, ...] = ()


class Order:
    """A job with its threads. It is no tuple, which Dask would take apart."""

    def __init__(self, job: Job, threads: int | None) -> None:
        self.job, self.threads = job, threads


def attempt(order: Order) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ImgkitWarning)
        try:
            outcome = Outcome(order.job.run(order.threads))
        except Exception as error:
            outcome = Outcome(
                error=str(error) if isinstance(error, ImgkitError) else f"{type(error).__name__}: {error}"
            )
    return outcome._replace(
        warnings=tuple(dict.fromkeys(str(each.message) for each in caught if each.category is ImgkitWarning))
    )


def serve() -> None:
    """A worker's life: jobs from standard input until it closes, as it does when the parent dies."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            pickle.dump(attempt(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()
    os._exit(0)


class _Worker:
    """A fresh interpreter, not a fork, which OpenMP does not survive; nor multiprocessing's, which reruns scripts."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, order: Order) -> Outcome:
        if self.process is None:
            environment = os.environ | {
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "OPENBLAS_NUM_THREADS": "1",
            }
            command = [
                sys.executable,
                "-P",
                "-c",
                f"import gc; gc.set_threshold(100_000); from {__name__} import serve; serve()",
            ]
            # In a session of its own, a worker hears of Ctrl-C only from us, and so only once.
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
            )
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(pickle.dumps(order))
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self.close()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Outcome(error=f"its worker died ({cause}); if memory ran out, use fewer --workers")

    def close(self) -> int:
        process, self.process = self.process, None
        if process is None:
            return 0
        with suppress(OSError), process:
            pass
        return process.wait()


def _locally(jobs: Sequence[Job], workers: int | None, threads: int | None) -> Iterator[tuple[int, Outcome]]:
    from imgkit._engine.threads import thread_count

    cores = thread_count()
    crew = [_Worker() for _ in range(min(workers or max(1, cores // (threads or 1)), len(jobs)))]
    waiting, finished, stopping = iter(range(len(jobs))), queue.SimpleQueue[tuple[int, Outcome]](), threading.Event()

    def feed(worker: _Worker) -> None:
        for index in waiting:
            if stopping.is_set():
                break
            try:
                finished.put((index, worker.run(Order(jobs[index], threads or max(1, cores // len(crew))))))
            except Exception as error:  # no process could start, or the job cannot be sent
                finished.put((index, Outcome(error=f"{type(error).__name__}: {error}")))
        worker.close()

    feeders = [threading.Thread(target=feed, args=(worker,)) for worker in crew]
    try:
        for feeder in feeders:
            feeder.start()
        for _ in jobs:
            yield finished.get()
    finally:
        stopping.set()
        for worker in crew:
            if process := worker.process:
                process.terminate()
        for feeder in filter(threading.Thread.is_alive, feeders):
            feeder.join()


def _on_cluster(jobs: Sequence[Job], scheduler: str, threads: int | None) -> Iterator[tuple[int, Outcome]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask; install imgkit's [dask] extra") from None
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ImgkitError(f"{scheduler}: no Dask scheduler answers there ({error}); check the address") from error
    with client:
        futures = {
            client.submit(attempt, Order(job, threads or 1), pure=False): index for index, job in enumerate(jobs)
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Outcome(error=f"the cluster could not run it ({type(error).__name__}); see the workers' logs")
            yield futures[future], outcome


def run_jobs(
    jobs: Sequence[Job], workers: int | None, threads: int | None, scheduler: str | None
) -> Generator[tuple[int, Outcome]]:
    """Each job's index and outcome, as they finish. Close the iterator to stop the workers."""
    if any(count is not None and count < 1 for count in (workers, threads)):
        raise UsageError("workers and threads must be at least 1")
    if jobs:
        yield from _locally(jobs, workers, threads) if scheduler is None else _on_cluster(jobs, scheduler, threads)
