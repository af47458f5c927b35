"""Imports run one way, as docs/architecture.md says."""

import ast
from graphlib import TopologicalSorter

from cases import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("imgkit/**/*.py")
}
LAYERS = [
    ("__main__", "cli"),
    ("batching", "qa", "many"),
    ("commands",),
    ("saving", "previews", "pictures", "plots", "cube_view", "palettes", "tiles"),
    (),  # the analyses
    ("io",),
    ("cube", "metadata", "_labelled"),
    ("_engine",),
    ("_core", "errors"),
]


def imports_of(name):
    found = set()
    for node in ast.walk(ast.parse(MODULES[name].read_text())):
        if isinstance(node, ast.ImportFrom):
            found |= {next(filter(MODULES.get, [f"{node.module}.{each.name}", node.module]), "") for each in node.names}
    # The package only names what is public, and a result's `plot` method is a shortcut upward.
    return found - {"", "imgkit", name, *["imgkit.plots"] * (name in ("imgkit.stats", "imgkit.histograms"))}


def layer_of(name):
    return next((index for index, parts in enumerate(LAYERS) if name.split(".")[1] in parts), LAYERS.index(()))


def test_imports_run_one_way():
    graph = {name: imports_of(name) for name in MODULES if name != "imgkit"}
    assert "imgkit.cube" in graph["imgkit.edges"]
    assert [(name, used) for name in graph for used in graph[name] if layer_of(used) < layer_of(name)] == []
    TopologicalSorter(graph).prepare()  # raises on a cycle
