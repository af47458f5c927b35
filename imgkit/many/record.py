"""A batch's record of what it wrote, and from what. A journal keeps it current if the run is killed."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from imgkit.errors import ImgkitError
from imgkit.io.atomic import PARTIAL_SUFFIX, write_text

FORMAT_VERSION = 1
RECORD, JOURNAL = "batch.json", ".batch-journal"
Entry = dict[str, Any]


def stamps(paths: Iterable[str], folder: str = "") -> dict[str, list[int] | None]:
    """Size and times; the change time shows an edit even if the modification time was put back."""
    found: dict[str, list[int] | None] = dict.fromkeys(paths)
    for path in found:
        with suppress(OSError):
            status = os.stat(os.path.join(folder, path))
            found[path] = [status.st_size, status.st_mtime_ns, *[status.st_ctime_ns] * (not folder)]
    return found


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ImgkitError(f"{path}: cannot make this folder: {error.strerror}; choose another") from error


def sweep(folders: Iterable[str]) -> None:
    """Remove what killed workers were writing."""
    for folder in filter(os.path.isdir, folders):
        for name in os.listdir(folder):
            if name.endswith(PARTIAL_SUFFIX):
                with suppress(OSError):
                    os.unlink(os.path.join(folder, name))


def load(folder: str) -> dict[str, Entry]:
    """The entries, by their main output."""
    path, entries = os.path.join(folder, RECORD), []
    if os.path.exists(path):
        try:
            with open(path, encoding="utf-8") as file:
                record = json.load(file)
            version, entries = (
                int(record["format_version"]),
                [{key: entry[key] for key in ("output", "outputs", "status")} | entry for entry in record["scans"]],
            )
        except (ValueError, KeyError, TypeError):
            raise ImgkitError(f"{path}: is not a record of an imgkit batch; move it, or choose another --out") from None
        if version > FORMAT_VERSION:
            raise ImgkitError(f"{path}: was written by a newer imgkit; upgrade, or choose another --out")
    with suppress(FileNotFoundError, NotADirectoryError), open(os.path.join(folder, JOURNAL), encoding="utf-8") as file:
        for line in file:
            with suppress(ValueError):  # the line that a kill cut short
                entries.append(json.loads(line))
    return {entry["output"]: entry for entry in entries}


def written_in(folder: str) -> set[str]:
    """The real paths of the outputs of the batches that ran into `folder`."""
    outputs = ((file, stamp, entry) for entry in load(folder).values() for file, stamp in entry["outputs"].items())
    return {
        os.path.realpath(os.path.join(folder, file))
        for file, stamp, entry in outputs
        if stamp or entry["status"] == "pending"
    }


class Record:
    def __init__(self, folder: str, journal: Any) -> None:
        self.folder, self.journal, self.entries = folder, journal, load(folder)

    def note(self, entry: Entry) -> None:
        self.entries[entry["output"]] = entry
        print(json.dumps(entry), file=self.journal, flush=True)

    def save(self) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, "scans": list(self.entries.values())}, indent=1)
        write_text(os.path.join(self.folder, RECORD), text + "\n", overwrite=True)
        self.journal.truncate(0)


@contextmanager
def recording(folder: str) -> Iterator[Record]:
    make_folder(folder)
    with open(os.path.join(folder, JOURNAL), "a", encoding="utf-8") as journal:
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ImgkitError(
                f"{folder}: another batch is writing here; wait for it, or choose another --out"
            ) from None
        except OSError:
            pass  # some network file systems have no locks
        record = Record(folder, journal)
        try:
            yield record
        finally:
            record.save()
            os.unlink(journal.name)
