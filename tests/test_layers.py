"""Imports point one way, in the order of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "manifold_plm"
ORDER = [
    *("arrays", "errors", "compiled", "parallel", "progress", "rowwise", "descent", "datasets"),
    "files",
    *("geometry", "robust", "data", "solver", "terms", "families", "fitting", "paper"),
    "inference",
    *("formula", "storage", "plots", "model", "regressor", "testing", "cli", "__init__"),
]
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def nodes(module):
    return ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8")))


def layer(module):
    return module.parts[0].removesuffix(".py")


def imported(module):
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_a_module_imports_only_from_earlier_layers(module):
    used = {name.split(".")[1] for name in imported(module) if name.startswith("manifold_plm.")}
    assert used <= set(ORDER[: ORDER.index(layer(module)) + 1])


def test_inference_and_plots_never_see_the_name_of_a_method():
    for module in (each for each in MODULES if layer(each) in ("inference", "plots")):
        texts = {node.value for node in nodes(module) if isinstance(node, ast.Constant)}
        assert not texts & {"mm", "gm", "ls"}, module


def test_one_module_reaches_into_formulaic():
    reaching = {
        module.name
        for module in MODULES
        if any(name.startswith("formulaic.utils") for name in imported(module))
    }
    assert reaching == {"formulaic_internals.py"}


def test_solver_imports_no_geometry_or_data():
    modules = [module for module in MODULES if layer(module) == "solver"]
    names = {name for module in modules for name in imported(module)}
    layers = {name.split(".")[1] for name in names if name.startswith("manifold_plm.")}
    assert "solver" in layers and layers.isdisjoint({"geometry", "robust", "data"})
