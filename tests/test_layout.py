"""The order of imports, and the project's vocabulary."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "qlearn"
# A room imports only from those on later lines. The package itself is the facade of them all.
ORDER = [
    {"__main__"},
    {"cli"},
    {"views"},
    {"studies", "export"},
    {"learners", "summary"},
    {"warm_start"},
    {"algorithms"},
    {"migration"},
    {"recipe"},
    {"logs"},
    {"tabular", "deep"},
    {"agent"},
    {"tasks"},
    {"pages"},
    {"files", "processes"},
    {"errors"},
]
MODULES = {
    ".".join(["qlearn", *path.relative_to(PACKAGE).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for path in PACKAGE.rglob("*.py")
}


def imports(source):
    """Every module that it names: at the top, in a function, for types alone, or in a string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            names = [name if name in MODULES else node.module for name in inner]
        elif isinstance(node, ast.Constant) and str(node.value).startswith("qlearn."):
            names = [node.value.partition(":")[0]]
        elif isinstance(node, ast.JoinedStr):
            assert not ast.unparse(node).startswith("f'qlearn."), "it hides which module is meant"
            continue
        else:
            continue
        yield from (name for name in names if name in MODULES)


def room(module):
    return module.split(".")[1]


@pytest.fixture(scope="module")
def graph():
    inner = {name: path for name, path in MODULES.items() if name != "qlearn"}
    return {name: set(imports(path.read_text("utf-8"))) - {name} for name, path in inner.items()}


def test_hidden_imports_are_found():
    source = """
def late():
    from qlearn.agent.training import loop
    importlib.import_module("qlearn.learners")
if TYPE_CHECKING:
    from qlearn.errors import QlearnError
"""
    assert set(imports(source)) == {
        "qlearn.agent.training.loop",
        "qlearn.learners",
        "qlearn.errors",
    }


def test_imports_run_one_way(graph):
    level = {name: place for place, names in enumerate(ORDER) for name in names}
    upward = [
        (module, used)
        for module, every in graph.items()
        for used in every - {"qlearn"}
        if room(used) != room(module) and level[room(used)] <= level[room(module)]
    ]
    assert not upward


def test_the_facade_is_used_only_for_its_version(graph):
    for module in (module for module, used in graph.items() if "qlearn" in used):
        tree = ast.parse(MODULES[module].read_text("utf-8"))
        taken = {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "qlearn"
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module == "qlearn":
                taken |= {each.name for each in node.names if f"qlearn.{each.name}" not in MODULES}
        assert taken <= {"__version__", "__doc__"}, module


def test_no_files_import_each_other_in_a_circle(graph):
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("qlearn.errors") < order.index("qlearn.cli.main")
