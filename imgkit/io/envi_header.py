"""The text of an ENVI header."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from imgkit.errors import ImgkitError

MAX_BYTES = 16 << 20
_COMMENT = re.compile(r"^[ \t]*;.*", re.MULTILINE)
_KEY = re.compile(r"^([^=\n{}]*+)=[ \t]*+(?:\s*+(\{))?", re.MULTILINE)


def read(name: str) -> dict[str, str]:
    """Each field's text without its braces, by lower-case key. Empty fields are left out."""
    if (size := os.path.getsize(name)) > MAX_BYTES:
        raise ImgkitError(f"{name}: {size:,} bytes is past the limit of 16 MB for an ENVI header; check the file")
    with open(name, encoding="utf-8-sig", errors="replace") as file:
        text = _COMMENT.sub("", file.read())
    if not text.lstrip().upper().startswith("ENVI"):
        raise ImgkitError(f"{name}: not an ENVI header, which is plain text that starts with ENVI; check the file")
    fields, position = {}, 0
    while match := _KEY.search(text, position):
        key, position = " ".join(match[1].lower().split()), text.find("}" if match[2] else "\n", match.end())
        if position < 0 and match[2]:
            raise ImgkitError(f"{name}: truncated or damaged: the brace after `{key[:40]}` never closes; copy it again")
        position = len(text) if position < 0 else position
        if value := text[match.end() : position].strip():
            fields[key] = value
        if len(fields) > 100_000:
            raise ImgkitError(f"{name}: has over 100,000 fields; check the file")
    return fields


def items(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := " ".join(part.split()))]


def braced(values: Iterable[object]) -> str:
    """A list field. ENVI has no escapes, so the marks that would end an item are replaced."""
    safe = (" ".join(str(value).translate(str.maketrans("{},", "();")).split()) or "-" for value in values)
    return "{" + ",\n".join(f" {item}" if not item.startswith(";") else f" _{item}" for item in safe) + "}"
