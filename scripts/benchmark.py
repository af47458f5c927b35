"""Time imgkit against its fastest peers and one read of the bytes, and print Markdown tables.

Each time is the best of several runs, with a warm page cache. Every peer's answer is checked against ours.
A figure that misses its target is marked with ✗. Run nothing else meanwhile.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import peers
import tifffile
from PIL import Image

import imgkit

HERE = Path(__file__).resolve().parent
THREADS = 2
DEEP, SHALLOW = (1012, 1051, 200), (4004, 4093, 8)
LAYOUTS = {"BSQ": "byx", "BIL": "ybx", "BIP": "yxb", "W,H,D": "xyb"}
HEADLINE = ("sobel", "pearson", "statistics", "histogram", "pool 4×4")
SPEEDUPS = {}


def scene(shape, dtype="int16", axes="byx"):
    """Indian Pines' spectra, mirrored to any size, with noise so that nothing repeats; as (rows, columns, bands)."""
    pines = np.asarray(imgkit.open(HERE.parent / "data/indian_pines.tif"))
    stored = np.empty([shape["yxb".index(axis)] for axis in axes], dtype)
    cube, noise = (
        stored.transpose([axes.index(axis) for axis in "yxb"]),
        np.random.default_rng(0).integers(0, 16, shape[:2], "u2"),
    )
    for band, source in enumerate(np.linspace(0, 39, shape[2]).astype(int)):
        plane = np.pad(pines[:, :, source], [(0, max(size - 145, 0)) for size in shape[:2]], "symmetric")
        plane = plane[: shape[0], : shape[1]] + np.roll(noise, band, 0)
        cube[:, :, band] = plane // 40 if dtype == "uint8" else plane
    return cube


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
    return f"{ratio:.1f}×{'' if met else ' ✗'}"


def label(shape):
    return f"{shape[1]}×{shape[0]}×{shape[2]}"


def operations(cube):
    """By name: ours, the peer, and how to bring our result and the peer's into one form."""

    def same(ours, theirs):
        return np.asarray(ours), theirs

    def counts(ours, theirs):
        if not ours.exact:
            return ours.counts, theirs
        return ours.counts, theirs[:, ours.edges[0] : ours.edges[-1]]

    def pooled(ours, theirs):
        theirs = np.concatenate([np.dstack(block) for block in theirs])
        ours = np.asarray(ours)[: len(theirs), : theirs.shape[1]]
        return np.where(abs(ours - theirs) <= 0.5, theirs, ours), theirs

    bins = int(cube.max()) + 1
    found = {"sobel": (partial(imgkit.edge_map, method="sobel"), peers.sobel, same)}
    for method in ("signature", "angle", "pearson"):
        found[method] = (partial(imgkit.edge_map, method=method), partial(peers.spectral, method), same)
    stated = {"bins": bins, "range": (0, bins)} if cube.dtype.kind == "f" else {}
    return found | {
        "statistics": (imgkit.brightness_stats, peers.stats, lambda s, t: (np.array([s.min, s.max, s.mean, s.std]), t)),
        "histogram": (partial(imgkit.histogram, **stated), partial(peers.histogram, bins=bins), counts),
        "pool 4×4": (partial(imgkit.pool, size=4), peers.pool, pooled),
    }


def agree(ours, theirs):
    np.testing.assert_allclose(ours[::7], theirs[::7], rtol=1e-3, atol=1e-4 * float(theirs.max()))


def race(cube, ours, peer, comparable, budget=0.5):
    (our_time, our_result), (peer_time, peer_result) = (
        timed(partial(f, cube, threads=THREADS), budget) for f in (ours, peer)
    )
    agree(*comparable(our_result, peer_result))
    return our_time, peer_time


def kernels():
    table(
        "Kernels on int16, band-sequential (ms)",
        "Cube",
        "Operation",
        "imgkit",
        "Peer",
        "Speed-up",
        "One read",
        "2 threads over 1",
    )
    for shape in (DEEP, SHALLOW):
        cube, times = scene(shape), {}
        read = timed(lambda cube=cube: peers.read(cube, THREADS))[0]
        for name, (ours, peer, comparable) in operations(cube).items():
            times[name], peer_time = race(cube, ours, peer, comparable, 1)
            speedup, near_limit = peer_time / times[name], times[name] <= 1.5 * read
            scaling = timed(partial(ours, cube, threads=1))[0] / times[name]
            met = speedup >= (3 if (name, shape) == ("sobel", DEEP) else 2) or near_limit
            row(
                label(shape),
                name,
                times[name],
                peer_time,
                judged(speedup, met),
                read,
                judged(scaling, scaling >= 1.8 or near_limit),
            )
            SPEEDUPS[name, shape] = speedup
        theirs, result = timed(partial(peers.sobel_skimage, cube), 0)
        agree(imgkit.edge_map(cube, "sobel"), result)
        row(
            label(shape),
            "sobel, against scikit-image (1 thread)",
            times["sobel"],
            theirs,
            judged(theirs / times["sobel"]),
            read,
            "",
        )
        material = timed(partial(imgkit.edge_map, cube, threads=THREADS))[0]
        row(
            label(shape),
            "material",
            material,
            "",
            judged(material / times["sobel"], material <= 2 * times["sobel"]) + " sobel's time",
            read,
            "",
        )
    mean = np.exp(np.mean([np.log(value) for (name, _), value in SPEEDUPS.items() if name in HEADLINE]))
    print(f"\nGeometric mean of {', '.join(HEADLINE)}: {judged(mean, mean >= 4)}")


def layouts():
    names = list(operations(np.ones(1)))
    table("Other layouts and a nodata collar: time relative to band-sequential", "Cube", "Input", *names)
    for shape in (DEEP, SHALLOW):
        cube = scene(shape)
        calls, base = [each[0] for each in operations(cube).values()], None
        y, x = np.ogrid[: shape[0], : shape[1]]
        for name, axes in {**LAYOUTS, "collar": "byx"}.items():
            cube = scene(shape, axes=axes)
            if name == "collar":  # a third of the pixels
                cube[abs(y / shape[0] - 0.5) + abs(x / shape[1] - 0.5) > 0.59] = -9999
                cube = imgkit.Cube(cube, nodata=-9999)
            times = np.array([timed(partial(call, cube, threads=THREADS), 0.3)[0] for call in calls])
            if base is None:
                base = times
            else:
                row(
                    label(shape),
                    name,
                    *(judged(each, each <= (1.3 if name == "collar" else 1.5)) for each in times / base),
                )


def sweep():
    table("Other sizes and types: imgkit's ms, and the speed-up over the peer", "Input", *operations(np.ones(1)))
    cases = [((100, 100, depth), "int16", "BSQ") for depth in (8, 224)]
    cases += [((7004, 7013, 3), "uint16", "BSQ"), ((7004, 7013, 3), "uint8", "BIP"), ((1932, 1949, 40), "uint8", "BSQ")]
    cases += [
        ((1372, 1367, 40), "float32", "BSQ"),
        ((1932, 1949, 40), "uint16", "BIP"),
        ((820, 811, 224), "int16", "BIP"),
    ]
    for shape, dtype, layout in [*cases, ((2588, 2591, 224), "int16", "BSQ")]:
        cube, cells = scene(shape, dtype, LAYOUTS[layout]), []
        read = timed(lambda cube=cube: peers.read(cube, THREADS), 0.1)[0]
        for entry in operations(cube).values():
            ours, theirs = race(cube, *entry, 0.1)
            cells.append(f"{ours:.3g}, {judged(theirs / ours, theirs >= 2 * ours or ours <= 1.5 * read)}")
        row(f"{label(shape)} {dtype} {layout}", *cells)


def filters():
    table(
        "Convolution of int16, conversions included (ms)", "Cube", "Kernel", "imgkit", "OpenCV", "PyTorch", "Speed-up"
    )
    for shape in ((1012, 1051, 64), (3004, 2993, 8)):
        cube, depth = scene(shape), shape[2]
        for size, groups in ((3, depth), (7, depth), (1, 1), (3, 1)):
            weight = np.random.default_rng(0).random(
                (1, 1, size, size) if groups > 1 else (16, depth, size, size), "f4"
            )
            weight = weight.repeat(groups, axis=0)
            ours, result = timed(
                partial(imgkit.ops.conv2d, cube, weight, padding="same", groups=groups, threads=THREADS)
            )
            rivals = [
                partial(peers.filter2d, cube, THREADS, weight[0, 0]) if groups > 1 else None,
                partial(peers.torch_conv, cube, THREADS, weight, groups) if find_spec("torch") else None,
            ]
            times = []
            for rival in rivals:
                time_taken, theirs = timed(rival) if rival else ("", np.asarray(result))
                agree(np.asarray(result), theirs)
                times.append(time_taken)
            speedup = min(filter(None, times), default=np.nan) / ours
            name = f"{size}×{size}, {'per band' if groups > 1 else 'dense to 16 bands'}"
            row(label(shape), name, ours, *times, judged(speedup, groups == 1 or speedup >= 2))


def palettes():
    import imagequant
    from skimage import data
    from sklearn.cluster import KMeans
    from tilequant import DitheringMode, Tilequant

    def psnr(picture, original):
        return f"{10 * np.log10(255**2 / np.mean((np.asarray(picture, 'f4')[:, :, :3] - original) ** 2)):.2f}"

    def compare(name, task, picture, ours, rival, peer, speedup, gain):
        (our_time, result), (peer_time, drawn) = timed(ours), timed(peer, 0)
        quality = (
            psnr(result.render() if hasattr(result, "render") else result.palette[result.indices], picture),
            psnr(drawn(), picture),
        )
        better = "" if float(quality[0]) >= float(quality[1]) + gain else " ✗"
        row(
            name,
            task,
            our_time,
            quality[0] + better,
            rival,
            peer_time,
            quality[1],
            judged(peer_time / our_time, peer_time >= speedup * our_time),
        )

    def by_libimagequant(rgba, colors):
        indices, palette = imagequant.quantize_raw_rgba_bytes(rgba, *rgba_size, 0.0, colors)
        return lambda: np.reshape(palette, (-1, 4))[np.frombuffer(indices, np.uint8)].reshape(*rgba_size[::-1], 4)

    def by_kmeans(picture):
        model = KMeans(256, n_init=1, random_state=0).fit(picture.reshape(-1, 3).astype("f4"))
        return lambda: model.cluster_centers_.round()[model.labels_].reshape(picture.shape)

    def by_tilequant(picture):
        result = Tilequant(Image.fromarray(picture)).convert(8, 16, DitheringMode.NONE)
        return lambda: result.convert("RGB")

    table("Palettes, undithered", "Picture", "Task", "ms", "dB", "Peer", "Peer ms", "Peer dB", "Speed-up")
    pictures = {name: getattr(data, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")}
    large = np.asarray(Image.fromarray(pictures["rocket"]).resize((6000, 4000), Image.Resampling.BICUBIC))
    pictures["24 megapixels"] = (
        large.clip(0, 250) + np.random.default_rng(0).integers(0, 6, large.shape, "u1")
    ).astype("u1")
    for name, picture in pictures.items():
        rgba, rgba_size = Image.fromarray(picture).convert("RGBA").tobytes(), picture.shape[1::-1]
        for colors in (16, 256):
            ours = partial(imgkit.quantize, picture, colors, threads=THREADS)
            compare(
                name, f"{colors} colors", picture, ours, "libimagequant", partial(by_libimagequant, rgba, colors), 2, 0
            )
        if name in ("astronaut", "coffee"):
            compare(name, "256 colors", picture, ours, "k-means", partial(by_kmeans, picture), 10, -np.inf)
            tiled = partial(imgkit.reduce_tiles, picture, threads=THREADS)
            compare(name, "8 × 16 tiled", picture, tiled, "tilequant", partial(by_tilequant, picture), 1, 1)


def launched(*command, runs=3):
    """The best time in ms, and the peak memory in MB. A small launcher keeps this process's own peak out of it."""
    launcher = (
        "import os, sys, time; start = time.perf_counter(); pid = os.posix_spawn(sys.argv[1], sys.argv[1:], "
        "os.environ);"
        "_, status, usage = os.wait4(pid, 0); print(); print([time.perf_counter() - start, usage.ru_maxrss, "
        "status >> 8])"
    )
    results = []
    for _ in range(runs):
        for stale in ("out", "out.png", "out.txt"):
            shutil.rmtree(stale) if os.path.isdir(stale) else Path(stale).unlink(missing_ok=True)
        os.mkdir("out")
        ran = subprocess.run(
            [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, command)], capture_output=True, text=True
        )
        *printed, figures = ran.stdout.splitlines()
        results.append(json.loads(figures))
        assert results[-1][2] in (0, 3), ran.stderr
    return 1000 * min(each[0] for each in results), max(each[1] for each in results) / 1024, "".join(printed)


def ours_launched(*arguments, runs=3):
    return launched("-m", "imgkit", *arguments, "--threads", THREADS, runs=runs)


def write_scene(path, shape, planar=True, **options):
    cube = scene(shape, axes="byx" if planar else "yxb")
    config = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig", "bigtiff": True}
    tifffile.imwrite(path, cube.transpose(2, 0, 1) if planar else cube, **config, **options, maxworkers=THREADS)
    os.sync()


PACKED = {"tile": (256, 256), "compression": "zlib", "predictor": True, "compressionargs": {"level": 1}}


def commands():
    def picture(path="out.png"):
        with Image.open(path) as image:
            return np.asarray(image)[::3, ::3].astype(int)

    def against(name, task, arguments, program, target, output="out.png"):
        ours, memory, printed = ours_launched(*arguments)
        mine = (
            picture()
            if output == "out.png"
            else [[band[key] for key in ("min", "max", "mean", "std")] for band in json.loads(printed)["bands"]]
        )
        theirs = launched(HERE / "peers.py", program, "in.tif", output, THREADS, runs=2)[0]
        np.testing.assert_allclose(mine, picture() if output == "out.png" else np.loadtxt(output), atol=3)
        row(
            name,
            task,
            ours,
            f"{memory:.0f}{' ✗' * (memory > 300)}",
            theirs,
            judged(theirs / ours, theirs >= target * ours),
        )

    table("Whole commands, file to file", "Input", "Command", "ms", "MB", "Peer ms", "Speed-up")
    small, bare = (
        ours_launched("edges", HERE.parent / "data/sentinel2.tif", "out.png", runs=15),
        launched("-c", "import numpy", runs=15),
    )
    row(
        "300×300×4",
        "edges, against `import numpy`",
        small[0],
        round(small[1]),
        bare[0],
        judged(small[0] / bare[0], small[0] <= 2.5 * bare[0]) + " its time",
    )
    for shape in ((1583, 1601, 200), (7993, 8011, 8)):
        name = f"{label(shape)}, 1 GB"
        write_scene("in.tif", shape)
        against(name, "edges --method sobel", ["edges", "in.tif", "out.png", "--method", "sobel"], "edges", 2)
        against(name, "preview", ["preview", "in.tif", "out.png", "--rgb", "3,2,1"], "preview", 3)
        edges, qa = ours_launched("edges", "in.tif", "out.png"), ours_launched("qa", "in.tif", "--out", "out")
        row(name, "edges", edges[0], round(edges[1]), "", "")
        row(
            name,
            "qa",
            qa[0],
            f"{qa[1]:.0f}{' ✗' * (qa[1] > 400)}",
            "",
            judged(qa[0] / edges[0], qa[0] <= 3 * edges[0]) + " edges' time",
        )
    write_scene("in.tif", SHALLOW, False, **PACKED)
    against(f"{label(SHALLOW)}, deflate tiles", "stats", ["stats", "in.tif", "--json"], "stats", 2, "out.txt")
    os.mkdir("scans")
    write_scene("in.tif", (347, 361, 40))
    for number in range(200):
        shutil.copy("in.tif", f"scans/{number}.tif")
    os.sync()
    ours, memory, _ = launched(
        "-m", "imgkit", "batch", "edges", "scans", "--out", "out", "--method", "sobel", "--workers", THREADS
    )
    mine = picture("out/0.png")
    for program, rival, target in (("batch", "OpenCV", 2), ("batch-skimage", "scikit-image", 10)):
        theirs = launched(HERE / "peers.py", program, "scans", "out", THREADS, runs=1 if target > 2 else 3)[0]
        np.testing.assert_allclose(mine, picture("out/0.png"), atol=6)  # the peer's percentile is from a sample
        row(
            "200 scans of 10 MB",
            f"batch edges, against {rival}",
            ours,
            round(memory),
            theirs,
            judged(theirs / ours, theirs >= target * ours),
        )
    qa = launched("-m", "imgkit", "qa", "scans", "--out", "out", "--workers", THREADS, runs=1)
    row("200 scans of 10 MB", "qa", qa[0], round(qa[1]), "", "")
    shutil.rmtree("scans")


def memory():
    names = ("edges", "stats", "histogram", "preview")
    table("Large files: seconds, and peak memory", "Input", *names)
    for shape in ((3001, 2999, 224), (20_000, 20_000, 4)):
        for kind, options in (("plain", {}), ("deflate tiles", PACKED | {"planar": shape[2] > 4})):
            write_scene("in.tif", shape, **options)
            runs = [
                ours_launched(name, "in.tif", *["out.png"] * (name in ("edges", "preview")), runs=1) for name in names
            ]
            row(
                f"{label(shape)}, {kind}", *(f"{ms / 1000:.1f} s, {mb:.0f} MB{' ✗' * (mb > 300)}" for ms, mb, _ in runs)
            )


def chart(path):
    from matplotlib.figure import Figure

    ax = Figure(figsize=(7, 3.2), dpi=110, layout="constrained").add_subplot()
    names = list(dict.fromkeys(name for name, _ in SPEEDUPS))
    for offset, shape in ((-0.2, DEEP), (0.2, SHALLOW)):
        bars = ax.bar(
            np.arange(len(names)) + offset, [SPEEDUPS[name, shape] for name in names], 0.4, label=label(shape)
        )
        ax.bar_label(bars, fmt="%.1f", fontsize="small")
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(xticks=range(len(names)), xticklabels=names, ylabel="Speed-up over the fastest peer")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    ax.figure.savefig(path)


def main():
    suites = {each.__name__: each for each in (kernels, layouts, sweep, filters, palettes, commands, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument("--chart", type=os.path.abspath, help="draw the kernels' speed-ups to this file")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(imgkit.__file__).parent, quiet=1)
    subprocess.run([sys.executable, "-m", "imgkit", "--version"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.suites or suites:
            suites[name]()
    if arguments.chart:
        chart(arguments.chart)


if __name__ == "__main__":
    main()
