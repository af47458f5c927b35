import os
from pathlib import Path
from typing import NamedTuple

import pytest

from imgkit._engine import source, strips
from imgkit.cli.main import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Ran(run([str(each) for each in arguments]), *capsys.readouterr())


@pytest.fixture
def tiny_strips(monkeypatch):
    """Call it to put seams everywhere, and intermediate results in scratch files."""

    def shrink():
        for name in ("STRIP_BYTES", "FILE_STRIP_BYTES", "SMALLEST_STRIP_BYTES", "LARGEST_STRIP_BYTES"):
            monkeypatch.setattr(strips, name, 1)
        monkeypatch.setattr(source, "PANEL_BYTES", 1)
        monkeypatch.setattr("imgkit._operator.KEPT_BYTES", 1)

    return shrink


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("IMGKIT_TEST_DATA"):
        pytest.skip("IMGKIT_TEST_DATA is not set")
    return Path(os.environ["IMGKIT_TEST_DATA"]).resolve()
