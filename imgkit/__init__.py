"""Edges, statistics, previews and QA for multispectral and hyperspectral scans."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, so that a command imports only what it runs.
_HOMES = {
    "batching": ["batch"],
    "contours": ["canny"],
    "correlation": ["neighborhood_correlation", "pearson"],
    "cube": ["Cube"],
    "edges": ["edge_map", "pearson_derivative", "signature_derivative", "signature_length", "sobel"],
    "errors": ["ImgkitError", "ImgkitWarning", "UsageError"],
    "histograms": ["histogram"],
    "io.reading": ["open"],
    "palettes": ["quantize"],
    "plots": ["plot_brightness", "plot_histogram", "plot_spectra"],
    "pooling": ["pool"],
    "previews": ["composite", "preview", "to_pil", "to_uint8"],
    "qa.checks": ["check"],
    "saving": ["save"],
    "stats": ["brightness_stats"],
    "thresholds": ["threshold", "threshold_level"],
    "tiles": ["reduce_tiles"],
}
__all__ = ["ops", "qa", *(name for names in _HOMES.values() for name in names)]

if TYPE_CHECKING:
    from imgkit import ops as ops
    from imgkit import qa as qa
    from imgkit.batching import batch as batch
    from imgkit.contours import canny as canny
    from imgkit.correlation import neighborhood_correlation as neighborhood_correlation
    from imgkit.correlation import pearson as pearson
    from imgkit.cube import Cube as Cube
    from imgkit.edges import edge_map as edge_map
    from imgkit.edges import pearson_derivative as pearson_derivative
    from imgkit.edges import signature_derivative as signature_derivative
    from imgkit.edges import signature_length as signature_length
    from imgkit.edges import sobel as sobel
    from imgkit.errors import ImgkitError as ImgkitError
    from imgkit.errors import ImgkitWarning as ImgkitWarning
    from imgkit.errors import UsageError as UsageError
    from imgkit.histograms import histogram as histogram
    from imgkit.io.reading import open as open
    from imgkit.palettes import quantize as quantize
    from imgkit.plots import plot_brightness as plot_brightness
    from imgkit.plots import plot_histogram as plot_histogram
    from imgkit.plots import plot_spectra as plot_spectra
    from imgkit.pooling import pool as pool
    from imgkit.previews import composite as composite
    from imgkit.previews import preview as preview
    from imgkit.previews import to_pil as to_pil
    from imgkit.previews import to_uint8 as to_uint8
    from imgkit.qa.checks import check as check
    from imgkit.saving import save as save
    from imgkit.stats import brightness_stats as brightness_stats
    from imgkit.thresholds import threshold as threshold
    from imgkit.thresholds import threshold_level as threshold_level
    from imgkit.tiles import reduce_tiles as reduce_tiles


def __getattr__(name: str) -> Any:
    if name in ("ops", "qa"):
        return import_module(f"imgkit.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"imgkit.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'imgkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
