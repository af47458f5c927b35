"""The headline kernels, on every size, type and layout."""

from functools import partial
from itertools import product

import numpy as np

import imgkit
from bench import peers
from bench.measure import THREADS, agree, judged, race, row, table, timed, verdict
from bench.scenes import DEEP, LAYOUTS, SHALLOW, label, scene, with_collar

HEADLINE = ("sobel", "pearson", "statistics", "histogram", "pool 4×4")
SPEEDUPS = {}


def same_statistics(ours, theirs):
    np.testing.assert_allclose([ours.min, ours.max, ours.mean, ours.std], theirs, rtol=1e-4)


def same_counts(ours, theirs):
    np.testing.assert_allclose(ours.counts, theirs[:, ours.edges[0] : ours.edges[-1]] if ours.exact else theirs, 1e-6)


def same_means(ours, theirs):
    theirs = np.concatenate([np.dstack(block) for block in theirs])[::7]
    np.testing.assert_allclose(np.asarray(ours)[::7][: len(theirs), : theirs.shape[1]], theirs, atol=0.5)


def operations(cube=np.ones(1)):  # noqa: B008
    """By name: ours, the peer, and the check that they agree."""
    bins = int(cube.max()) + 1
    stated = {"bins": bins, "range": (0, bins)} if cube.dtype.kind == "f" else {}
    spectral = {method: partial(peers.spectral, method) for method in ("signature", "angle", "pearson")}
    maps = {"sobel": peers.sobel} | spectral
    return {name: (partial(imgkit.edge_map, method=name), peer, agree) for name, peer in maps.items()} | {
        "statistics": (imgkit.brightness_stats, peers.stats, same_statistics),
        "histogram": (partial(imgkit.histogram, **stated), partial(peers.histogram, bins=bins), same_counts),
        "pool 4×4": (partial(imgkit.pool, size=4), peers.pool, same_means),
    }


def race_on(cube, ours, peer, check, budget):
    return race(partial(ours, cube, threads=THREADS), partial(peer, cube, THREADS), check, budget)


def kernels():
    titles = "Cube", "Operation", "imgkit", "Peer", "Speed-up", "One read", "2 threads over 1"
    table("Kernels on int16, band-sequential (ms)", *titles)
    for shape in (DEEP, SHALLOW):
        cube, times = scene(shape), {}
        read = timed(partial(peers.read, cube, THREADS))[0]
        for name, (ours, peer, check) in operations(cube).items():
            ms, peer_ms = times[name] = race_on(cube, ours, peer, check, 1)
            SPEEDUPS[name, shape] = peer_ms / ms
            scaling = timed(partial(ours, cube, threads=1))[0] / ms
            scaling = judged(scaling, scaling >= 1.8 or ms <= 1.5 * read)
            row(label(shape), name, ms, peer_ms, verdict(ms, peer_ms, read), read, scaling)
        ms, (peer_ms, result) = times["sobel"][0], timed(partial(peers.sobel_skimage, cube), 0)
        agree(imgkit.edge_map(cube, "sobel"), result)
        row(label(shape), "sobel, against scikit-image (1 thread)", ms, peer_ms, judged(peer_ms / ms), read, "")
    mean = np.exp(np.mean([np.log(value) for (name, _), value in SPEEDUPS.items() if name in HEADLINE]))
    print(f"\nGeometric mean of {', '.join(HEADLINE)}: {judged(mean, mean >= 4)}")


def layouts():
    def times(cube):
        return np.array([timed(partial(ours, cube, threads=THREADS), 0.4)[0] for ours, _, _ in operations().values()])

    table("Other layouts and a nodata collar: time relative to band-sequential", "Cube", "Input", *operations())
    for dtype, shape in product(("int16", "uint16", "uint8", "float32"), (DEEP, SHALLOW)):
        base, title = times(scene(shape, dtype)), f"{label(shape)} {dtype}"
        for name, axes in list(LAYOUTS.items())[1:]:
            row(title, name, *(judged(each, each <= 1.5) for each in times(scene(shape, dtype, axes)) / base))
        row(title, "collar", *(judged(each, each <= 1.3) for each in times(with_collar(scene(shape, dtype))) / base))


def sweep():
    table("Other sizes and types: imgkit's ms, and the speed-up over the peer", "Input", *operations())
    cases = [((100, 100, depth), "int16", layout) for depth in (3, 8, 40, 224) for layout in ("BSQ", "BIP")]
    for dtype in ("uint16", "uint8", "float32"):
        for depth in (3, 8, 40, 224):
            side = int((300e6 / depth / np.dtype(dtype).itemsize) ** 0.5) // 4 * 4
            cases += [((side, side + 3, depth), dtype, layout) for layout in ("BSQ", "BIP")]
    for shape, dtype, layout in [*cases, ((2588, 2591, 224), "int16", "BSQ"), ((13692, 13697, 8), "int16", "BIP")]:
        cube = scene(shape, dtype, LAYOUTS[layout])
        read = timed(partial(peers.read, cube, THREADS), 0.1)[0]
        times = [race_on(cube, *entry, 0.15) for entry in operations(cube).values()]
        row(f"{label(shape)} {dtype} {layout}", *(f"{ms:.3g}, {verdict(ms, peer_ms, read)}" for ms, peer_ms in times))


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
