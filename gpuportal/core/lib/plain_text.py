"""Text that cannot steer the terminal that shows it. Needs no Django."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# All but tab and newline, and the marks that turn the direction of writing around.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", str(text)))
