"""Fills a page's `{{ placeholders }}` from the code whenever it is rendered, so that they cannot drift."""

import re
from argparse import SUPPRESS, Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Iterable, Iterator
from html import escape

from django.core.management import get_commands, load_command_class

from gpuportal import environment, limits
from gpuportal.cli import build_parser

OWN_APPS = ("gpuportal", "budgets", "scheduling", "metrics")


def fill_in(text: str) -> str:
    """An unknown placeholder is an error."""
    return re.sub(r"\{\{ ([\w.]+) \}\}", lambda match: _value_of(match[1]), text)


def _value_of(placeholder: str) -> str:
    kind, _, name = placeholder.partition(".")
    if kind == "limits":
        value = getattr(limits, name)
        return limits.format_bytes(value) if name.endswith("_BYTES") else f"{value:,}"
    return {"settings": _settings, "commands": _commands, "server_commands": _server_commands}[placeholder]()


def _settings() -> str:
    rows = [
        (f"`{name}`", each.if_unset or (each.default and f"`{each.default}`"), each.meaning)
        for name, each in environment.VARIABLES.items()
    ]
    return _table(("Variable", "Default", "Meaning"), rows)


def _commands() -> str:
    return "\n\n".join(
        section
        for name, summary, parser in _subcommands(build_parser())
        if name != "manage" and name.replace("-", "_") not in _management_commands()
        for section in _sections(f"gpuportal {name}", summary, parser)
    )


def _management_commands() -> dict[str, str]:
    """The portal's own, each with its app."""
    return {name: app for name, app in sorted(get_commands().items()) if app in OWN_APPS}


def _server_commands() -> str:
    shortcuts = {name.replace("-", "_"): name for name, _, _ in _subcommands(build_parser())}
    sections: list[str] = []
    for name, app in _management_commands().items():
        command, parser = load_command_class(app, name), ArgumentParser()
        command.add_arguments(parser)  # type: ignore[arg-type]
        typed = shortcuts.get(name, f"manage {name}")
        sections += _sections(f"gpuportal {typed}", command.help, parser)
    return "\n\n".join(sections)


def _subcommands(parser: ArgumentParser) -> Iterator[tuple[str, str, ArgumentParser]]:
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            summaries = {choice.dest: choice.help or "" for choice in action._choices_actions}
            yield from ((name, summaries.get(name, ""), each) for name, each in action.choices.items())


def _sections(title: str, summary: str, parser: ArgumentParser) -> Iterator[str]:
    rows = [
        (f"`{_usage(action)}`", _help(action))
        for action in parser._actions
        if action.help != SUPPRESS and not isinstance(action, _HelpAction | _SubParsersAction)
    ]
    table = _table(("Argument", "Meaning"), rows) if rows else ""
    yield f"### {title}\n\n{_plain(parser.description or summary)}\n\n{table}"
    for name, its_summary, its_parser in _subcommands(parser):
        yield from _sections(f"{title} {name}", its_summary, its_parser)


def _usage(action: Action) -> str:
    choices = action.choices and "{" + ",".join(map(str, action.choices)) + "}"
    value = str(action.metavar or choices or action.dest.upper())
    return f"{', '.join(action.option_strings)} {'' if action.nargs == 0 else value}".strip()


def _help(action: Action) -> str:
    return _plain((action.help or "") % vars(action)).replace("|", "&#124;")


def _plain(text: str) -> str:
    """On one line, and with `<` escaped except in code, where Markdown does that itself."""
    pieces = " ".join(text.split()).split("`")
    return "`".join(piece if index % 2 else escape(piece, quote=False) for index, piece in enumerate(pieces))


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ("---",) * len(header), *rows])
