"""Put each fault into real scenes, and count what QA finds: qa_trials.py SCENE..."""

import sys
import warnings
from collections import Counter

import numpy as np

import imgkit

TRIALS = 4


def faults(values, band, row, column):
    """By check: a faulty copy of the masked array `values`, and a test of whether a finding locates the fault."""

    def changed(where, new):
        copy = values.copy()
        copy.data[where] = new
        return copy

    plane, depth = values[:, :, band], values.shape[2]
    noise = np.random.default_rng(band).normal(0, 2 * plane.std(), plane.shape)
    corner = np.s_[: len(values) // 5, : values.shape[1] // 5]
    filled = changed(corner, -9999)
    filled.mask[corner] = False
    shifted = changed(np.s_[:, :, depth // 2 :], np.roll(values.data[:, :, depth // 2 :], (3, 2), (0, 1)))
    shifted.mask[:, :, depth // 2 :] = np.roll(values.mask[:, :, depth // 2 :], (3, 2), (0, 1))

    def in_band(finding):
        return band in finding.bands

    return {
        "saturation": (changed(np.s_[:, :, band], plane.data.clip(max=np.percentile(plane.compressed(), 85))), in_band),
        "dead-band": (changed(np.s_[:, :, band], 0), in_band),
        "noisy-band": (changed(np.s_[:, :, band], plane.data + noise), in_band),
        "stripe": (
            changed(np.s_[:, column, band], plane.data[:, column] * 1.08),
            lambda finding: in_band(finding) and column in finding.columns,
        ),
        "dropped-line": (changed(np.s_[row], 0), lambda finding: row in finding.rows),
        "undeclared-fill": (filled, lambda finding: finding.rows[0] == finding.columns[0] == 0),
        "misregistration": (shifted, lambda finding: abs(finding.value - np.hypot(3, 2)) < 0.6),
    }


def main(paths):
    warnings.simplefilter("ignore", imgkit.ImgkitWarning)
    tried, found, extra = Counter(), Counter(), Counter()
    for path in paths:
        cube, random = imgkit.open(path), np.random.default_rng(0)
        untouched = imgkit.check(cube)
        print(f"{path}: {untouched}")
        values, stats = cube.read(masked=True).astype(np.float32), imgkit.brightness_stats(cube)
        values.mask = np.ma.getmaskarray(values)
        lit = [band for band in range(cube.depth) if stats.count[band] and len(np.unique(values[:, :, band])) > 20]
        before = {finding.check for finding in untouched.findings}
        for _ in range(TRIALS):
            place = [int(random.integers(size // 4, size * 3 // 4)) for size in cube.shape[:2]]
            band = int(random.choice(lit))
            for check, (faulty, locates) in faults(values, band, *place).items():
                if check == "misregistration" and check in before:
                    continue
                findings = imgkit.check(faulty).findings
                hit = any(finding.check == check and locates(finding) for finding in findings)
                others = {finding.check for finding in findings} - before - {check}
                tried[check] += 1
                found[check] += hit
                extra[check] += bool(others)
                if others or not hit:
                    print(f"    {check} in band {band + 1} at {place}: {'found' if hit else 'MISSED'}", *others)
    print("\n| Fault | Found and located | With a further finding |\n|---|---|---|")
    for check, count in tried.items():
        print(f"| {check} | {found[check]} of {count} | {extra[check]} |")


if __name__ == "__main__":
    main(sys.argv[1:])
