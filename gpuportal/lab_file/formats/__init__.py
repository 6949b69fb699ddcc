"""Descriptions as files: the whole lab as YAML, and people as a spreadsheet."""

from pathlib import PurePath
from typing import BinaryIO

from gpuportal.lab_file.description import Lab

from .people_sheet import read_people
from .reading import read_lab

# Of the last two, the reader only says how to save them instead.
SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")


def read_by_name(file: BinaryIO, name: str) -> Lab:
    is_sheet = PurePath(name).suffix.lower() in SHEET_SUFFIXES
    return read_people(file, name) if is_sheet else read_lab(file, name)
