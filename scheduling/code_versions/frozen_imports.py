"""Makes a job's Python import from the snapshot what it would have imported from the original folder.

That covers an editable install, PYTHONPATH and a script's own additions to `sys.path`. prologue.sh puts this
file on PYTHONPATH as sitecustomize.py, so it runs in any Python from 3.8 on, and never in the portal.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

# Plain strings and os.path, since every start of Python pays for what this imports.
# ruff: noqa: PTH110, PTH118, PTH120


class FrozenImports:
    def __init__(self, originals: list[str], copy: str) -> None:
        self._originals, self._copy = originals, os.path.realpath(copy)
        self._real_folders: dict[str, str] = {}

    def in_the_copy(self, path: str) -> str | None:
        """None for what the copy lacks or only links to, such as a virtual environment."""
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        real = os.path.join(self._real_folders[folder], name)
        for original in self._originals:
            if f"{real}/".startswith(f"{original}/"):
                frozen = os.path.realpath(self._copy + real[len(original) :])
                if f"{frozen}/".startswith(f"{self._copy}/") and os.path.exists(frozen):
                    return frozen
        return None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # Only those behind it: one in front has been asked, and may be the one that is asking.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := hasattr(finder, "find_spec") and finder.find_spec(name, path, target):  # type: ignore[arg-type]
                frozen = spec.has_location and spec.origin and self.in_the_copy(spec.origin)
                return spec_from_file_location(name, frozen) if frozen else spec
        return None


def install() -> None:
    copy = os.environ.get("GPUPORTAL_SNAPSHOT_DIR")
    # As this node has it, and as the submitter's machine had it.
    originals = [os.environ.get(name) for name in ("GPUPORTAL_ORIGINAL_DIR", "GPUPORTAL_SUBMITTED_DIR")]
    if copy:
        imports = FrozenImports([each for each in originals if each], copy)
        sys.path[:] = [imports.in_the_copy(os.path.realpath(path)) or path for path in sys.path]
        sys.meta_path.insert(0, imports)


def run_the_one_that_this_hides() -> None:
    own = os.path.dirname(__file__)
    spec = PathFinder.find_spec(
        "sitecustomize", sys.path[sys.path.index(own) + 1 :] if own in sys.path else []
    )
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    install()
    run_the_one_that_this_hides()
