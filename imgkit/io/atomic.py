"""Outputs appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from imgkit.errors import ImgkitError

PARTIAL_SUFFIX = ".imgkit-part"


def check_outputs(paths: Sequence[str], inputs: Iterable[str] = (), overwrite: bool = False) -> None:
    inputs = list(inputs)
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise ImgkitError(f"{paths[-1]}: two outputs have this name; give each its own")
    for path in paths:
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ImgkitError(f"{path}: the folder does not exist; create it first")
        if not os.path.exists(path):
            continue
        if any(os.path.exists(each) and os.path.samefile(path, each) for each in inputs):
            raise ImgkitError(f"{path}: is an input, and is never replaced; choose another name")
        if not os.path.isfile(path):
            raise ImgkitError(f"{path}: is a folder or a device, not a file; choose another name")
        if not overwrite:
            raise ImgkitError(f"{path}: already exists; pass --overwrite (overwrite=True) to replace it")


@contextmanager
def whole_files(paths: Sequence[str], inputs: Iterable[str] = (), overwrite: bool = False) -> Iterator[list[str]]:
    """Yield temporary paths, which take the place of `paths` if the block succeeds."""
    check_outputs(paths, inputs, overwrite)
    targets = [os.path.realpath(path) for path in paths]
    partials = [os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}{PARTIAL_SUFFIX}") for path in targets]
    try:
        yield partials
        check_outputs(paths, (), overwrite)
        for partial, target in zip(partials, targets, strict=True):
            if os.path.exists(target):
                os.chmod(partial, os.stat(target).st_mode & 0o777)
            os.replace(partial, target)
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise ImgkitError(f"{paths[-1]}: cannot write: {cause}; check the folder's space and permissions") from error
    finally:
        for partial in partials:
            with suppress(OSError):
                os.unlink(partial)


def write_text(path: str, text: str, inputs: Iterable[str] = (), overwrite: bool = False) -> None:
    with (
        whole_files([path], inputs, overwrite) as (partial,),
        open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(text)
