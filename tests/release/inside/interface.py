"""Lists all that a program can rely on, one line for each thing.

`offers` must stay. `demands` are what a caller has to give, each with the offer that it is a part of.
"""

import argparse
import inspect
import json
import re
import sys
from pathlib import Path

from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver
from drf_spectacular.generators import SchemaGenerator

from gpuportal import environment, job
from gpuportal.cli import build_parser

PACKAGES = ("gpuportal", "budgets", "scheduling", "metrics")

offers, demands = set(), {}


def add_input(owner, name, *, required, choices=(), within=None):
    line = f"{owner} takes {name}"
    offers.update([line, *(f"{line} = {choice}" for choice in choices or ())])
    if required:
        demands[f"{owner} requires {name}"] = within or owner
    return line


def add_routes(patterns, prefix="/"):
    for each in patterns:
        # What a part of an address is called is not seen from outside.
        route = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[\w:]+>", "{}", str(each.pattern)).strip("^$")
        if isinstance(each, URLResolver):
            add_routes(each.url_patterns, route)
        else:
            offers.add(f"route {route}")


class Api:
    def __init__(self):
        self.schema = SchemaGenerator().get_schema(public=True)

    def add(self):
        for path, operations in self.schema["paths"].items():
            for method, operation in operations.items():
                self._add_operation(f"{method.upper()} {path}", operation)

    def _add_operation(self, call, operation):
        offers.add(call)
        for each in operation.get("parameters", ()):
            if each["in"] != "path":
                name, choices = f"{each['in']} {each['name']}", self._resolved(each["schema"]).get("enum")
                add_input(call, name, required=each.get("required"), choices=choices)
        for content in operation.get("requestBody", {}).get("content", {}).values():
            self._add_inputs(call, content["schema"])
        for status, response in operation["responses"].items():
            offers.add(f"{call} answers with status {status}")
            for content in response.get("content", {}).values():
                self._add_outputs(call, content["schema"])

    def _add_inputs(self, call, schema, prefix="", within=None):
        for name, field, required in self._fields(schema):
            line = add_input(call, prefix + name, required=required, choices=field.get("enum"), within=within)
            offers.add(f"{line} as {field.get('type', 'anything')}")
            if field.get("nullable"):
                offers.add(f"{line} = null")
            self._add_inputs(call, field, f"{prefix}{name}.", line)

    def _add_outputs(self, call, schema, prefix=""):
        for name, field, _ in self._fields(schema):
            line = f"{call} answers {prefix}{name}"
            offers.add(f"{line} as {field.get('type', 'anything')}")
            if not field.get("nullable"):
                offers.add(f"{line}, never null")
            self._add_outputs(call, field, f"{prefix}{name}.")

    def _fields(self, schema):
        schema = self._resolved(schema)
        if "items" in schema:
            yield from self._fields(schema["items"])
        for name, field in schema.get("properties", {}).items():
            yield name, self._resolved(field), name in schema.get("required", ())

    def _resolved(self, schema):
        if "$ref" in schema:
            return self._resolved(self.schema["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        # Further parts of a `oneOf` only allow a blank or a null.
        parts = schema.get("allOf") or schema.get("oneOf")
        return self._resolved(parts[0]) | schema if parts else schema


def add_command(command, parser):
    offers.add(command)
    position = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                add_command(f"{command} {name}", subparser)
            continue
        position += not action.option_strings
        required = action.required and action.nargs not in ("*", argparse.REMAINDER)
        for name in action.option_strings or [f"argument {position}"]:
            line = add_input(command, name, required=required, choices=action.choices)
            offers.add(f"{line} {'alone' if action.nargs == 0 else 'with a value'}")
            if action.nargs in ("*", "+", argparse.REMAINDER):
                offers.add(f"{line} with several values")


def add_management_commands():
    for name, app in get_commands().items():
        if app.partition(".")[0] in PACKAGES:
            add_command(f"manage.py {name}", load_command_class(app, name).create_parser("manage.py", name))


def add_job_module():
    for name, function in inspect.getmembers(job, inspect.isfunction):
        if function.__module__ == job.__name__ and not name.startswith("_"):
            offers.add(owner := f"job.{name}()")
            for position, each in enumerate(inspect.signature(function).parameters.values(), 1):
                is_starred = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
                line = add_input(owner, each.name, required=each.default is each.empty and not is_starred)
                if each.kind != each.KEYWORD_ONLY:
                    offers.add(f"{line} as argument {position}")


def add_variables():
    """Those of jobs on any backend, and of the command. The upgrade test asks a real job for its own."""
    for path in (path for package in PACKAGES for path in Path(package).rglob("*")):
        if path.suffix in (".py", ".sh"):
            names = re.findall(r'(?:(?<=")|\b(?=\w+=))GPUPORTAL_[A-Z_]+', path.read_text())
            offers.update(f"variable {name}" for name in names)


if __name__ == "__main__":
    add_routes(get_resolver().url_patterns)
    Api().add()
    add_command("gpuportal", build_parser())
    add_management_commands()
    add_job_module()
    add_variables()
    # Its folder differs between releases.
    job_file = next(module for name, module in sys.modules.items() if name.endswith(".job_file"))
    offers.update(f"job file takes {key}" for key in job_file.KEYS)
    offers.update(f"setting {name}" for name in environment.names_read)
    print(json.dumps({"offers": sorted(offers), "demands": demands}))
