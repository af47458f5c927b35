"""Run one command on many scans, and only on those that are not done yet."""

from __future__ import annotations

import inspect
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from imgkit import __version__, commands
from imgkit.errors import ImgkitError, UsageError
from imgkit.io import sidecars
from imgkit.io.atomic import check_outputs
from imgkit.io.reading import PathLike
from imgkit.many import record as records
from imgkit.many.scans import Scan, find_scans
from imgkit.many.workers import run_jobs


class ScanResult(NamedTuple):
    path: str
    status: str  # done, skipped (done before) or failed
    outputs: list[str]
    error: str | None = None
    warnings: tuple[str, ...] = ()


class _Job(NamedTuple):
    command: str
    files: tuple[str, ...]
    out: str
    options: dict[str, Any]

    def run(self, threads: int | None) -> Any:
        """The stamps of the inputs, from before they were read."""
        stamps: dict[str, Any] = {}
        commands.run(
            self.command,
            self.files,
            self.out,
            threads,
            True,
            lambda files: stamps.update(records.stamps(files)),
            **self.options,
        )
        return stamps


def _main_extension(command: str, format: str | None, options: dict[str, Any]) -> str:
    if command in commands.TEXT_COMMANDS:
        return ".json" if options.get("json") else ".csv" if options.get("csv") else ".txt"
    return "." + (format or ("tif" if command == "pool" else "png")).lstrip(".").lower()


def _named_outputs(
    command: str, scans: list[Scan], extension: str, options: dict[str, Any]
) -> list[tuple[str, dict[str, str], list[str]]]:
    """Each scan's main output, side outputs and all files. A side output's option gives only its format."""
    sides = {
        name: f".{name.replace('_', '-')}.{str(options[name]).rpartition('.')[2]}"
        for name in commands.SIDE_OUTPUTS
        if options.get(name)
    }
    stems, taken, named = Counter(scan.name.casefold() for scan in scans), {records.RECORD}, []
    for scan in scans:
        stem = scan.name + scan.extension * (stems[scan.name.casefold()] > 1)
        for number in range(1, 3 + len(taken)):
            base = stem if number == 1 else f"{stem}-{number}"
            own = {name: base + suffix for name, suffix in sides.items()}
            files = commands.outputs_of(command, base + extension, own)
            if taken.isdisjoint(map(str.casefold, files)):
                break
        taken.update(map(str.casefold, files))
        named.append((base + extension, own, files))
    return named


def _is_ours(old: records.Entry | None, new: records.Entry, file: str, out: str) -> bool:
    """Whether this command wrote `file` for this scan, or was about to, and nobody has changed it since."""
    if old is None or (old["command"], old["files"]) != (new["command"], new["files"]) or file not in old["outputs"]:
        return False
    return old["status"] == "pending" or old["outputs"][file] == records.stamps([file], out)[file]


def _is_done(old: records.Entry | None, new: records.Entry, out: str) -> bool:
    if old is None or old["status"] != "done":
        return False
    return (
        all(old[key] == new[key] for key in ("command", "files", "options", "imgkit"))
        and old["inputs"] == records.stamps(old["inputs"])
        and old["outputs"] == records.stamps(new["outputs"], out)
        and all(sidecar in old["inputs"] for file in new["files"] for sidecar in sidecars.beside(file))
    )


def batch(
    command: str,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    format: str | None = None,
    group: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> list[ScanResult]:
    """Run a command on every scan. A bad file or a crashed worker costs only that scan.

    ``out/batch.json`` records the run. A scan is skipped if its inputs, options and outputs are as recorded.

    Parameters
    ----------
    command : str
        Any single-scan command, such as ``"edges"``.
    inputs : path or list of paths
        Files, folders and patterns. Subfolders are mirrored.
    out : path
    format : {"png", "jpg", "tif", "hdr", "npy"}, optional
    group : str, optional
        Stack per-band files whose names end like this, where ``*`` stands for the band: ``"_*.tif"``.
    workers, threads : int, optional
        Processes, and threads in each. By default they share the cores.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the same folders.
    overwrite : bool
        Also replace files that this batch did not write.
    progress : callable, optional
        Called with the share that is done.
    **options
        The command's own, as on the command line: ``method="sobel"``, ``bands="1-10"``.

    Returns
    -------
    list of ScanResult
        ``path``, ``status``, ``outputs``, ``error`` and ``warnings`` of each scan.
    """
    if command not in commands.COMMANDS:
        raise UsageError(f"command must be one of {', '.join(commands.COMMANDS)}, not {command!r}")
    if unknown := set(options) - {
        *commands.OPENING,
        *list(inspect.signature(commands.COMMANDS[command]).parameters)[1:],
    }:
        raise UsageError(f"{command} has no option {min(unknown)!r}")
    commands.check_options(command, options)
    out, extension = os.fspath(out), _main_extension(command, format, options)
    options |= {name: os.path.abspath(options[name]) for name in commands.SIDE_INPUTS if options.get(name)}
    scans = find_scans(inputs, out, group, records.written_in(out))
    named, sources = (
        _named_outputs(command, scans, extension, options),
        {os.path.realpath(file) for scan in scans for file in scan.files},
    )
    place = os.path.abspath if scheduler else os.path.normpath  # a cluster's workers have other working folders
    settings = json.loads(
        json.dumps(options, default=lambda value: getattr(value, "tolist", lambda: repr(value))()), parse_constant=str
    )
    results: dict[int, ScanResult] = {}
    jobs: dict[int, tuple[_Job, records.Entry]] = {}
    with records.recording(out) as record:
        for index, (scan, (main, sides, files)) in enumerate(zip(scans, named, strict=True)):
            entry = {
                "path": scan.path,
                "output": main,
                "status": "pending",
                "error": None,
                "command": command,
                "options": settings,
            }
            entry |= {
                "imgkit": __version__,
                "files": list(map(os.path.abspath, scan.files)),
                "inputs": {},
                "outputs": dict.fromkeys(files),
            }
            old, paths = record.entries.get(main), [os.path.join(out, file) for file in files]
            results[index] = ScanResult(scan.path, "skipped", paths)
            if _is_done(old, entry, out):
                continue
            try:
                records.make_folder(os.path.dirname(paths[0]))
                for file, path in zip(files, paths, strict=True):
                    check_outputs(
                        [path],
                        [path] * (os.path.realpath(path) in sources),
                        overwrite or _is_ours(old, entry, file, out),
                    )
            except ImgkitError as error:
                results[index] = ScanResult(scan.path, "failed", [], str(error))
                record.entries.setdefault(main, entry | {"status": "failed", "error": str(error), "outputs": {}})
                continue
            own = {name: place(os.path.join(out, file)) for name, file in sides.items()}
            jobs[index] = (
                _Job(command, tuple(map(place, scan.files)), place(os.path.join(out, main)), options | own),
                entry,
            )
            record.entries[main] = entry
        record.save()
        order = list(jobs)
        try:
            with closing(run_jobs([job for job, _ in jobs.values()], workers, threads, scheduler)) as outcomes:
                for count, (position, outcome) in enumerate(outcomes, 1):
                    index = order[position]
                    entry, path = jobs[index][1], scans[index].path
                    problem = outcome.error and (
                        outcome.error if os.path.basename(path) in outcome.error else f"{path}: {outcome.error}"
                    )
                    status = "failed" if problem else "done"
                    record.note(
                        entry
                        | {
                            "status": status,
                            "error": problem,
                            "inputs": outcome.value or {},
                            "outputs": records.stamps(entry["outputs"], out),
                        }
                    )
                    results[index] = ScanResult(
                        path, status, [] if problem else results[index].outputs, problem, outcome.warnings
                    )
                    if progress:
                        progress(count / len(jobs))
        finally:
            records.sweep({os.path.dirname(os.path.join(out, main)) for main, _, _ in named})
    return list(results.values())
