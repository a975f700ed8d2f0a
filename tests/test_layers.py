"""Each part of the package uses only those before it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import belkit

PACKAGE = Path(belkit.__file__).parent
FOLDERS = ["settings", "prior", "forward", "quantities", "evidence", "forecasts", "alternatives"]


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


SOURCES = {name_of(path): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def imports_of(source):
    """Wherever they stand: in a function, or under TYPE_CHECKING."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            named = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in SOURCES else node.module for name in named}
    return found & SOURCES.keys()


IMPORTS = {module: imports_of(source) for module, source in SOURCES.items()}


def used_by(package):
    return {
        used for module, uses in IMPORTS.items() if f"{module}.".startswith(f"{package}.") for used in uses
    }


def test_no_imports_form_a_circle():
    assert len(IMPORTS) > 100
    TopologicalSorter(IMPORTS).prepare()


def test_flow_stats_and_io_know_nothing_of_each_other():
    shared = {"belkit.grids", "belkit.markers", "belkit.messages"}
    for package in "belkit.flow", "belkit.stats", "belkit.io":
        assert {used for used in used_by(package) if not used.startswith(package)} <= shared


def test_each_folder_of_the_study_uses_only_those_before_it():
    assert {path.parent.name for path in PACKAGE.glob("study/*/__init__.py")} == set(FOLDERS)
    for position, folder in enumerate(FOLDERS):
        parts = [used.split(".") for used in used_by(f"belkit.study.{folder}")]
        assert {part[2] for part in parts if part[1] == "study"} <= set(FOLDERS[: position + 1])
        assert {part[1] for part in parts} <= {"study", "flow", "stats", "io", "grids", "markers", "messages"}


def test_neither_the_study_nor_the_plots_know_the_front_door():
    assert "belkit.study.study" not in used_by("belkit.study") | used_by("belkit.plots")


def test_the_methods_and_the_decision_know_nothing_of_leakage():
    late = [
        name for name in SOURCES if name.startswith(("belkit.study.forecasts", "belkit.study.alternatives"))
    ]
    assert late and not [name for name in late if "leak" in SOURCES[name].lower()]
