"""The light install has all that its code imports. tests/install/test_light_install.py installs it."""

import ast
import re
import sys
import tomllib
from importlib.util import resolve_name

from tests.portal_process import ROOT

LIGHT = tomllib.loads((ROOT / "client" / "pyproject.toml").read_text())
PACKED = [
    ROOT / path for path in LIGHT["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"].values()
]
FILES = {file for path in PACKED for file in (path, *path.rglob("*")) if file.suffix == ".py"}


def imported_by(file):
    package = ".".join(file.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{each.name}" for each in node.names)


def names_in(project):
    return {re.match(r"[\w-]+", each)[0] for each in project["project"]["dependencies"]}


def test_it_packs_every_module_that_it_imports():
    paths = {ROOT / name.replace(".", "/") for file in FILES for name in imported_by(file)}
    files = {
        file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")) if file.exists()
    }

    assert {file.parent for file in files - FILES} == {ROOT / "metrics" / "collector"}


def test_it_names_the_libraries_that_it_imports_and_the_whole_install_has_them_too():
    imported = {name.partition(".")[0] for file in FILES for name in imported_by(file)}
    # For the collector, for a server's spreadsheets, and for type checkers.
    not_needed = {"gpuportal", "metrics", "openpyxl", "typing_extensions", *sys.stdlib_module_names}

    named = {{"pyyaml": "yaml"}.get(name, name.replace("-", "_")) for name in names_in(LIGHT)}
    assert imported - not_needed == named
    assert names_in(LIGHT) <= names_in(tomllib.loads((ROOT / "pyproject.toml").read_text()))
