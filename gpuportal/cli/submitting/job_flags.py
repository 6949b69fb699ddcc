"""A flag for each of a job's fields. One that is not given is left to the portal's default."""

from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from gpuportal.cli.options import amount
from gpuportal.job_spec import Field, Flag, Type

HOW_TO_READ: dict[Type, dict[str, Any]] = {
    Type.WHOLE_NUMBER: {"type": int, "metavar": "N"},
    Type.NUMBER: {"type": amount, "metavar": "N"},
    Type.DURATION: {"metavar": "DURATION"},
    Type.NAMES: {"action": "append"},
}


def add_flags(parser: ArgumentParser, fields: Iterable[Field]) -> None:
    for field in fields:
        flags = [_usual_flag(field)] if field.flags is None else field.flags
        group = parser.add_mutually_exclusive_group() if len(flags) > 1 else parser
        for flag in flags:
            options = _how_to_read(field, flag) | {"dest": field.name, "help": flag.help or _help(field)}
            group.add_argument(*flag.spellings.split(), **options)


def _usual_flag(field: Field) -> Flag:
    words = field.name.replace("_", "-")
    if field.type is Type.SWITCH:
        return Flag(f"--no-{words}" if field.default else f"--{words}", sets=not field.default)
    return Flag(f"--{words}")


def _how_to_read(field: Field, flag: Flag) -> dict[str, Any]:
    if field.type is Type.SWITCH:
        return {"action": "store_const", "const": flag.sets}
    if field.choices:
        return {"choices": list(field.choices)}
    return HOW_TO_READ.get(field.type, {}) | ({"metavar": flag.metavar} if flag.metavar else {})


def _help(field: Field) -> str:
    """In argparse's own style, which has no capital and no full stop."""
    parts = [f"{part[0].lower()}{part[1:]}" for part in field.help.rstrip(".").split(". ") if part]
    if field.default and field.type is not Type.SWITCH:
        parts.append(f"{field.default} by default")
    if field.type is Type.NAMES:
        parts.append("repeatable")
    return "; ".join(parts).replace("%", "%%")
