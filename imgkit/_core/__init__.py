"""Compiled kernels. Each CPU variant has a folder; importing this package puts the best one on its path."""

import os

from imgkit.errors import ImgkitError

_FOLDER = os.path.dirname(__file__)
__path__.append(os.path.join(_FOLDER, "baseline"))

try:
    from imgkit._core import cpu
except ImportError:
    raise ImportError(
        f"imgkit's kernels are not built in {_FOLDER}: run `make build` there, "
        "or start Python outside the source folder to use the installed package"
    ) from None

VARIANTS = [name for name in cpu.variants() if os.path.isdir(os.path.join(_FOLDER, name))]
VARIANT = os.environ.get("IMGKIT_CPU") or VARIANTS[-1]
if VARIANT not in VARIANTS:
    raise ImgkitError(f"IMGKIT_CPU={VARIANT} cannot run here; choose one of {', '.join(VARIANTS)}")
__path__.insert(0, os.path.join(_FOLDER, VARIANT))

# Idle OpenMP threads spin for milliseconds, which on a busy machine starves those with work. libgomp reads this
# setting once, as it loads.
if not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ):
    os.environ["GOMP_SPINCOUNT"] = "3000"
    try:
        from imgkit._core import team as team
    finally:
        del os.environ["GOMP_SPINCOUNT"]
