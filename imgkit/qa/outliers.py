"""The check that compares each scan with the others of its sensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from imgkit.qa.findings import Finding, verdict_of

FEWEST_SCANS = 5
OUTLIER_Z = 4.0  # robust standard deviations: in a varied batch nothing stands out


def mark_outliers(scans: Sequence[dict[str, Any]]) -> None:
    """Add findings to the report's entries for the scans of one sensor."""
    for scan in scans:
        if "batch-outlier" in scan["limits"]["skip"]:
            scan["skipped"]["batch-outlier"] = "turned off in the limits"
        elif len(scans) < FEWEST_SCANS:
            scan["skipped"]["batch-outlier"] = f"needs {FEWEST_SCANS} scans of one sensor"
        else:
            del scan["skipped"]["batch-outlier"]
    for measure in ("brightness", "sharpness"):
        known = [scan for scan in scans if (scan[measure] or 0) > 0]
        if len(known) < FEWEST_SCANS:
            continue
        logs = np.log([scan[measure] for scan in known])
        offsets = logs - np.median(logs)
        for scan, offset in zip(known, offsets, strict=True):
            limit = max(
                scan["limits"][f"outlier_{measure}"],
                round(float(np.exp(min(OUTLIER_Z * 1.4826 * np.median(abs(offsets)), 50))), 2),
            )
            if np.exp(abs(offset)) > limit and "batch-outlier" not in scan["skipped"]:
                message = (
                    f"{measure} is {np.exp(offset):.2g} times the median of {len(known)} scans of this sensor "
                    f"(limit {limit:g} times, either way)"
                )
                scan["findings"].append(
                    Finding("batch-outlier", "warn", message, value=np.exp(offset), limit=limit).to_dict()
                )
                scan["verdict"] = verdict_of([scan["verdict"], "warn"])
