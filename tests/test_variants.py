import os
import subprocess
import sys

import pytest
from cases import ROOT

from imgkit import _core

KERNEL_TESTS = [f"test_{name}.py" for name in ("edges", "statistics", "pictures", "pooling", "ops", "palettes")]


@pytest.mark.parametrize("variant", [name for name in _core.VARIANTS if name != _core.VARIANT])
def test_kernels_pass_in_the_other_cpu_variants(variant):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-p",
        "no:cacheprovider",
        *(ROOT / "tests" / name for name in KERNEL_TESTS),
    ]
    ran = subprocess.run(command, env=os.environ | {"IMGKIT_CPU": variant}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-3000:]
