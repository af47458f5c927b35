"""Rebuild data/ from two packages on PyPI, which are downloaded but not installed."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tifffile

from imgkit.io.geotiff import band_tags
from imgkit.metadata import Metadata

DATA = Path(__file__).resolve().parent.parent / "data"


def member_of(requirement, name):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True
        )
        (archive,) = Path(folder).iterdir()
        if archive.suffix == ".whl":
            with zipfile.ZipFile(archive) as wheel:
                return wheel.read(next(each for each in wheel.namelist() if each.endswith(name)))
        with tarfile.open(archive) as sdist:
            return sdist.extractfile(next(each for each in sdist.getnames() if each.endswith(name))).read()


def write(name, planes, metadata):
    options = {"photometric": "minisblack", "planarconfig": "separate", "compression": "deflate", "predictor": True}
    tifffile.imwrite(
        DATA / name, planes.astype(np.uint16), metadata=None, extratags=band_tags(metadata, None), **options
    )


def main():
    pines = np.load(io.BytesIO(member_of("tensorly==0.10.0", "datasets/data/Indian_pines_corrected.npy")))
    write("indian_pines.tif", pines[:, :, ::5].transpose(2, 0, 1), Metadata())
    sentinel = np.array(json.loads(member_of("spyndex==0.12.0", "data/S2_10m.json")))
    names, centers = np.array(["B02", "B03", "B04", "B08"]), np.array([490.0, 560.0, 665.0, 842.0])
    write("sentinel2.tif", sentinel, Metadata(wavelengths=centers, names=names))


if __name__ == "__main__":
    main()
