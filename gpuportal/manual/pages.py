"""Renders docs/ with the library that MkDocs uses, so that no install needs a build step.

A page's address is its file's path, so the links between the files work as they are.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import markdown
import yaml
from django.conf import settings

from .reference import fill_in

DOCS_DIR: Path = settings.ASSETS_DIR / "docs"


class Page(NamedTuple):
    title: str
    html: str


@cache
def contents() -> dict[str, dict[str, str]]:
    """Each section's pages, as titles by path, from the `nav` of mkdocs.yml."""
    nav = yaml.safe_load((settings.ASSETS_DIR / "mkdocs.yml").read_text(encoding="utf-8"))["nav"]
    return {
        name: {path: title for page in pages for title, path in page.items()}
        for section in nav
        for name, pages in section.items()
    }


def titles() -> dict[str, str]:
    return {path: title for section in contents().values() for path, title in section.items()}


def images() -> dict[str, Path]:
    return {f"images/{file.name}": file for file in (DOCS_DIR / "images").iterdir()}


@cache
def rendered(path: str) -> Page:
    title = titles()[path]
    text = fill_in((DOCS_DIR / path).read_text(encoding="utf-8"))
    extensions: list[Any] = ["toc", "tables", "fenced_code"]  # those that MkDocs always has
    html = markdown.markdown(text, extensions=extensions)
    # What scrolls sideways on a phone must be within reach of the keyboard.
    for tag in ("pre", "table"):
        html = html.replace(f"<{tag}>", f'<{tag} tabindex="0">')
    return Page(title, html)
