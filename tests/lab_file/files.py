from io import BytesIO
from textwrap import dedent

from gpuportal.lab_file.formats.people_sheet import read_people
from gpuportal.lab_file.formats.reading import read_lab


def described(text):
    return read_lab(BytesIO(dedent(text).lstrip("\n").encode()), "lab.yaml")


def sheet(content):
    return read_people(BytesIO(content if isinstance(content, bytes) else content.encode()), "people.csv")


def lines(changes):
    return [f"{change.kind} {change}" for change in changes]
