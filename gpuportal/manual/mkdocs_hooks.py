"""Gives `mkdocs build` the generated reference. mkdocs.yml names this file."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import django


def on_config(config: Any) -> None:
    sys.path.insert(0, str(Path(config.config_file_path).parent))
    # Loading the settings prepares a data folder, and building the manual should leave none behind.
    with TemporaryDirectory() as scratch:
        os.environ.update(DJANGO_SETTINGS_MODULE="gpuportal.settings", GPUPORTAL_DATA_DIR=scratch)
        django.setup()


def on_page_markdown(markdown: str, **_: object) -> str:
    from gpuportal.manual.reference import fill_in

    return fill_in(markdown)
