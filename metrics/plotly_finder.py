"""Serves plotly.js from the plotly package, without the sample data that lies beside it."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from django.contrib.staticfiles.finders import BaseFinder
from django.core.files.storage import FileSystemStorage

SCRIPT = "plotly.min.js"


class PlotlyFinder(BaseFinder):
    def __init__(self) -> None:
        self.storage = FileSystemStorage(location=str(files("plotly") / "package_data"))

    def find(self, path: str, find_all: bool = False, **options: Any) -> Any:
        if path != SCRIPT:
            return []
        return [self.storage.path(SCRIPT)] if find_all else self.storage.path(SCRIPT)

    def list(self, ignore_patterns: Any) -> Iterator[tuple[str, FileSystemStorage]]:
        yield SCRIPT, self.storage
