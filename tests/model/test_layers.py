"""The façade's imports run one way."""

import ast
import graphlib
from pathlib import Path

import hmmrs

ROOT = Path(hmmrs.__file__).parent

# Each may import from itself and from those before it. docs/facade.md describes them.
LAYERS = [
    {"_hmmrs", "_types", "_checks", "_warnings", "_sklearn", "_configured", "_resources"},
    {"_data"},
    {"_families"},
    {"_chains"},
    {"_spec", "_storage"},
    {"_model"},
    {"_tools"},
    {"compat", "distributed", "inference", "metrics", "plot", "preprocessing"},
    {"_migration"},
    {"_load"},
    {"__init__"},
]
LEVEL = {name: level for level, layer in enumerate(LAYERS) for name in layer}
MODULES = {path.relative_to(ROOT).with_suffix("").parts: path for path in ROOT.rglob("*.py")}


def imported(module):
    """Yield what a module imports from the package, even inside a function or for types alone."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            outside = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
            assert "hmmrs" not in {name.split(".")[0] for name in outside}, module
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for each in node.names:
                choices = [(*base, each.name), (*base, each.name, "__init__"), base]
                choices.append((*base, "__init__") if base else (each.name,))
                yield next((found for found in choices if found in MODULES), ("_hmmrs",))


def test_no_import_points_back_up():
    edges = [(module, other) for module in MODULES for other in imported(module)]
    assert len(edges) > len(MODULES)
    assert [edge for edge in edges if LEVEL[edge[0][0]] < LEVEL[edge[1][0]]] == []


def test_no_modules_import_each_other():
    graph = {module: set(imported(module)) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()
