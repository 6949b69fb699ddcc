"""Reading a job, or a pipeline's steps, from YAML."""

import shlex
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from gpuportal import job_spec
from gpuportal.cli.errors import Failure
from gpuportal.client.connection import Json
from gpuportal.job_spec import Type

from .job_terms import FIELDS

MOST_BYTES = 2**20
# With each alias written out.
MOST_CHARACTERS = 2 * MOST_BYTES
LISTS = [field.name for field in job_spec.FIELDS if field.type in (Type.NAMES, Type.SCRIPT)]
NULLS = ("null", "Null", "NULL", "~")
SWITCHES = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)
KEYS = (*FIELDS, "environment", "sweep", "max_running")
# What the client and the API call a key.
OTHER_NAMES = {"values": "sweep", "variations": "sweep"}


class _Null(str):
    """YAML's null, without quotes. It keeps its spelling, for a command such as [ls, ~]."""


def read_job_file(path: Path) -> Json:
    from gpuportal.core.lib.tables import InputError, decode

    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise Failure(f"{path} is larger than {MOST_BYTES:,} bytes.")
        return read_job_text(decode(content, str(path)), str(path))
    except InputError as error:
        raise Failure(str(error)) from error
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.") from error


def read_job_text(text: str, source: str) -> Json:
    """`source` names it in errors."""
    written = _load(text, source)
    _check_size(written, source)
    return _terms(written, source, (*KEYS, "steps"))


def _terms(written: object, path: str, keys: tuple[str, ...]) -> Json:
    if not isinstance(written, dict):
        raise Failure(f"{path} must hold lines such as `gpus: 8`.")
    terms: Json = {}
    for spelling, value in written.items():
        key = spelling.lower().replace("-", "_")
        if key not in keys:
            alike = [OTHER_NAMES[key]] if key in OTHER_NAMES else get_close_matches(key[:100], keys, n=1)
            guess = "".join(f" Did you mean {each}?" for each in alike)
            raise Failure(f"{path}: there is no key named {spelling[:100]}.{guess}")
        if key in terms:
            raise Failure(f"{path}: {key} is given twice.")
        if key == "steps":
            terms[key] = _steps(value, path)
        elif value != "" and not isinstance(value, _Null):
            terms[key] = _without_nulls(key, _checked(key, value, path), path)
    if isinstance(terms.get("command"), list):
        terms["command"] = shlex.join(terms["command"])
    return terms


def _steps(written: object, path: str) -> Json:
    if not isinstance(written, dict):
        raise Failure(f"{path}: steps takes names, each with that job's keys below it.")
    return {str(name): _terms(step, f"{path}, step {name[:60]}", KEYS) for name, step in written.items()}


def _check_size(written: object, path: str) -> None:
    unread, count = [written], 0
    while unread:
        value = unread.pop()
        parts = (
            [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
        )
        count += len(value) if isinstance(value, str) else len(parts)
        if count > MOST_CHARACTERS:
            raise Failure(f"{path} is too large, with its aliases written out.")
        unread += parts


def _load(text: str, path: str) -> object:
    import yaml

    class Loader(yaml.BaseLoader):
        """Every value stays text. Otherwise 1:30, 0.10 and no would each become something else."""

        def construct_scalar(self, node: Any) -> Any:
            text = super().construct_scalar(node)
            return _Null(text) if text in NULLS and not node.style else text

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
            return mapping

    try:
        return yaml.load(text, Loader)
    except RecursionError:
        raise Failure(f"{path} is nested too deeply.") from None
    except yaml.YAMLError as error:
        raise Failure(f"{path} is not valid YAML: {error}".replace('"<unicode string>", ', "")) from error


def _checked(key: str, value: object, path: str) -> object:
    if key == "environment":
        is_right, wanted = isinstance(value, dict) and _is_texts(list(value.values())), "lines of NAME: value"
    elif key == "sweep":
        is_right = isinstance(value, dict) and all(isinstance(v, str) or _is_texts(v) for v in value.values())
        wanted = "lines of NAME: [values]"
    elif key in ("snapshot", "record_code"):  # the client acts on these, and the portal reads all others
        value = SWITCHES.get(str(value).lower())
        is_right, wanted = value is not None, "true or false"
    elif key == "pool" and _is_texts(value):
        return ",".join(cast(list[str], value))
    elif key in LISTS:
        is_right, wanted = _is_texts(value) or isinstance(value, str), "text, or a list of texts"
        value = [value] if isinstance(value, str) and key != "command" else value
    else:
        is_right, wanted = isinstance(value, str), "one value"
    if not is_right:
        raise Failure(f"{path}: {key} takes {wanted}.")
    return value


def _without_nulls(key: str, value: object, path: str) -> object:
    if isinstance(value, list) and key != "command":
        return [each for each in value if not isinstance(each, _Null)]
    if not isinstance(value, dict):
        return value
    for name, values in value.items():
        if isinstance(values, list) and any(isinstance(each, _Null) for each in values):
            raise Failure(f'{path}: {name[:100]} has a null among its values. For that text, write "null".')
    return {name: each for name, each in value.items() if not isinstance(each, _Null)}


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)
