"""Timing, and printing the tables."""

import time

import numpy as np

THREADS = 2


def timed(call, budget=0.5):
    """The best time in ms, and the result."""
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 30):
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > 4:
            break
    return 1000 * min(times), result


def table(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    texts = (f"{cell:.{1 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def judged(ratio, met=True):
    """A miss gets another digit, or 1.98 would look like 2."""
    return f"{ratio:.1f}×" if met else f"{ratio:.2f}× ✗"


def agree(ours, theirs):
    ours, theirs = np.asarray(ours)[::7], np.asarray(theirs)[::7]
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * float(theirs.max()))


def race(ours, peer, check, budget=0.5):
    """Both times. `check` gets both results, and fails if they differ."""
    (our_time, our_result), (peer_time, peer_result) = timed(ours, budget), timed(peer, budget)
    check(our_result, peer_result)
    return our_time, peer_time


def verdict(ours, peer, read):
    """The speed-up, against the kernels' target: twice the peer's speed, or within 1.5 times one read."""
    return judged(peer / ours, peer >= 2 * ours or ours <= 1.5 * read)
