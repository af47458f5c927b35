"""Whole commands, in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import imgkit
from bench.measure import THREADS, judged, row, table
from bench.scenes import DATA, PACKED, SHALLOW, label, write_scene

# A small launcher keeps this process's own peak memory out of the figure.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print()
print([time.perf_counter() - start, usage.ru_maxrss, status >> 8])
"""


def launched(*command, runs=5):
    """The best time in ms, the peak memory in MB, and what was printed. Results go to the folder `out`."""
    results, environment = [], os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    for _ in range(runs):
        shutil.rmtree("out", ignore_errors=True)
        os.mkdir("out")
        whole = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, command)]
        ran = subprocess.run(whole, capture_output=True, text=True, env=environment)
        *printed, figures = ran.stdout.splitlines()
        results.append(json.loads(figures))
        assert results[-1][2] in (0, 3), ran.stderr
    return 1000 * min(each[0] for each in results), max(each[1] for each in results) / 1024, "".join(printed)


def ours(line, runs=5):
    return launched("-m", "imgkit", *line.split(), *["--threads", THREADS] * ("--workers" not in line), runs=runs)


def theirs(program, source, target, runs=3):
    return launched("-m", "bench.programs", program, source, target, THREADS, runs=runs)[0]


def written(path):
    if path.endswith(".png"):
        Image.MAX_IMAGE_PIXELS = None
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))[::3, ::3].astype(int)
    return np.loadtxt(path) if path.endswith(".txt") else np.array(imgkit.open(path))


def megabytes(peak, limit=300):
    return f"{peak:.0f}{' ✗' * (peak > limit)}"


def columns(*names):
    return lambda printed: np.squeeze([[band[name] for name in names] for band in printed["bands"]])


# Our command; the peer's program; the file that it writes; how far the answers may differ; ours, from its JSON.
STATS = columns("min", "max", "mean", "std")
RACES = [
    ("edges in.tif out/a.png --method sobel", "edges", "out/a.png", 3, None),
    ("preview in.tif out/a.png --rgb 3,2,1", "preview", "out/a.png", 3, None),
    ("info in.tif --json", "info", "out/a.txt", 0, lambda printed: [printed["width"], printed["height"]]),
    ("stats in.tif --json", "stats", "out/a.txt", 1e-3, STATS),
    ("histogram in.tif --json", "histogram", "out/a.txt", 1, columns("p50")),
    ("correlate in.tif out/a.npy --pixel 9,9", "correlate", "out/a.npy", 1e-4, None),
    ("threshold in.tif out/a.png --band 1", "threshold", "out/a.png", 0, None),
    ("pool in.tif out/a.tif --size 4 --drop-partial", "pool", "out/a.tif", 0.5, None),
]


def against(name, line, program, target, tolerance, parse):
    ms, peak, printed = ours(line)
    mine = parse(json.loads(printed)) if parse else written(target)
    peer_ms = theirs(program, "in.tif", target)
    np.testing.assert_allclose(mine, written(target), atol=tolerance)
    row(name, line.split()[0], ms, megabytes(peak), peer_ms, judged(peer_ms / ms, peer_ms >= 2 * ms))


def commands():
    table("Whole commands, file to file", "Input", "Command", "ms", "MB", "Peer ms", "Speed-up")
    shutil.copy(DATA / "sentinel2.tif", "in.tif")
    (ms, peak, _), bare = ours("edges in.tif out/a.png", 15), launched("-c", "import numpy", runs=15)[0]
    ratio = judged(ms / bare, ms <= 2.5 * bare)
    row("300×300×4", "edges, against `import numpy`", ms, megabytes(peak), bare, f"{ratio} its time")
    for shape in ((1583, 1601, 200), (7993, 8011, 8)):
        name = f"{label(shape)}, 1 GB"
        write_scene("in.tif", shape)
        for each in RACES:
            against(name, *each)
        edges, qa = ours("edges in.tif out/a.png"), ours("qa in.tif --out out")
        palette = ours("palette in.tif out/a.png", 2)
        row(name, "edges, material", edges[0], megabytes(edges[1]), "", "")
        row(name, "palette, 8 classes", palette[0], megabytes(palette[1], np.inf), "", "")
        ratio = judged(qa[0] / edges[0], qa[0] <= 3 * edges[0])
        row(name, "qa", qa[0], megabytes(qa[1], 400), "", f"{ratio} material's time")
    write_scene("in.tif", SHALLOW, False, **PACKED)
    against(f"{label(SHALLOW)}, deflate tiles", "stats in.tif --json", "compressed_stats", "out/a.txt", 1e-3, STATS)
    batches()


def batches():
    name = "200 scans of 10 MB"
    os.mkdir("scans")
    write_scene("in.tif", (347, 361, 40))
    for number in range(200):
        shutil.copy("in.tif", f"scans/{number}.tif")
    os.sync()
    ms, peak, _ = ours(f"batch edges scans --out out --method sobel --workers {THREADS}")
    mine = written("out/0.png")
    for program, rival, target, runs in (("batch", "OpenCV", 2, 3), ("batch_skimage", "scikit-image", 10, 1)):
        peer_ms = theirs(program, "scans", "out", runs)
        np.testing.assert_allclose(mine, written("out/0.png"), atol=6)  # the peer's percentile is from a sample
        speedup = judged(peer_ms / ms, peer_ms >= target * ms)
        row(name, f"batch edges, against {rival}", ms, megabytes(peak), peer_ms, speedup)
    ms, peak, _ = ours(f"qa scans --out out --workers {THREADS}", 1)
    row(name, "qa", ms, megabytes(peak, 400), "", "")
    shutil.rmtree("scans")


def memory():
    lines = ("edges in.tif out/a.png", "stats in.tif", "histogram in.tif", "preview in.tif out/a.png")
    table("Peak memory on large files (MB)", "Input", *(line.split()[0] for line in lines))
    for shape in ((3001, 2999, 224), (20_000, 20_000, 4)):
        for kind, options in (("plain", {}), ("deflate tiles", PACKED | {"planar": shape[2] > 4})):
            write_scene("in.tif", shape, **options)
            row(f"{label(shape)}, {kind}", *(megabytes(ours(line, 1)[1]) for line in lines))
