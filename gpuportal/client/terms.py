"""What a job is to be: the caller's options, with the defaults that come from the caller's surroundings."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Any, Protocol, SupportsIndex, TypedDict

from gpuportal.core.lib.durations import format_duration

from .code.recording import read_code, record_code
from .connection import Connection, Json, given
from .errors import Invalid, MustChoose

# A line for sh, or the words of one command.
Command = str | Sequence[object]
# Text with units, such as "1h30m".
Duration = str | timedelta

# These describe the caller's session or the caller's own job, and would mislead the new one.
NOT_CARRIED = (
    *("_", "PWD", "OLDPWD", "SHLVL", "HOME", "USER", "LOGNAME", "HOSTNAME", "MAIL"),
    *("TERM", "LINES", "COLUMNS", "JPY_*"),
    *("SSH_*", "TMUX*", "STY", "DISPLAY", "XAUTHORITY", "DBUS_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*"),
    *("GPUPORTAL_*", "SLURM_*", "SLURMD_*", "CUDA_VISIBLE_DEVICES", "PET_*", "MASTER_ADDR", "MASTER_PORT"),
    *("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"),
)
# A notebook sets this, and matplotlib cannot be imported with it where Jupyter is not installed.
NOTEBOOKS_PLOTS = ("MPLBACKEND", "module://matplotlib_inline.backend_inline")


class _Submitted(Protocol):
    @property
    def as_parent(self) -> str: ...


# A parent: a Job, a Sweep or a Pipeline, a job's id, or text such as "sweep:3".
Named = _Submitted | int | str


class JobOptions(TypedDict, total=False):
    """The fields of gpuportal/job_spec.py, which says what each means. None is the same as leaving it out."""

    name: str | None
    project: str | None
    # With several, it starts in whichever can first, preferring the earlier.
    pool: str | Sequence[str] | None
    cluster: str | None
    built_in: str | None
    image: str | None
    # "shell" or "jupyter"
    session: str | None
    working_directory: str | os.PathLike[str] | None
    environment: Mapping[str, object] | None
    secrets: Sequence[str] | None
    gpus: int | None
    cpus: int | None
    memory_gb: float | None
    gpus_per_node: int | None
    cpus_per_gpu: int | None
    memory_gb_per_gpu: float | None
    labels: Sequence[str] | None
    excluded_nodes: Sequence[str] | None
    time_limit: Duration | None
    slice: Duration | None
    grace: Duration | None
    funded: bool | None
    after: Named | Sequence[Named] | None
    after_any: Named | Sequence[Named] | None
    priority: int | None
    retries: int | None
    notice_signal: str | None
    resumable: bool | None
    record_code: bool | None
    # One that an earlier job had, from `job.code().id`, in place of the code that is here now.
    code_version: int | None
    # The client's own: carry none of this process's variables.
    clean_env: bool
    # The client's own: run every run from a frozen copy of the code.
    snapshot: bool | None


def terms_of(
    portal: Connection, command: Command | None, options: Mapping[str, Any], *, is_draft: bool = False
) -> Json:
    """The body for the API. The code is sent ahead of it, or for a draft only checked."""
    terms = terms_before_code(portal, command, options)
    add_code(portal, [terms], is_draft=is_draft)
    return terms


def terms_before_code(portal: Connection, command: Command | None, options: Mapping[str, Any]) -> Json:
    """`add_code` makes a body for the API of these."""
    terms = _with_defaults(portal, command, options)
    if terms.get("snapshot") and not _needs_code(terms):
        raise Invalid(
            "A snapshot cannot go with a built-in job, an earlier code version, or recording no code."
        )
    return terms


def add_code(portal: Connection, jobs: Iterable[Json], *, is_draft: bool) -> None:
    """Put a `code_version` in place of each one's `snapshot`. A directory is read and sent once for all."""
    sharing = defaultdict(list)
    for terms in jobs:
        snapshot = bool(terms.pop("snapshot", False))
        if _needs_code(terms):
            sharing[terms.get("working_directory"), snapshot].append(terms)
    for (directory, snapshot), group in sharing.items():
        # What any of the commands names is code.
        commands = "\n".join(terms.get("command", "") for terms in group)
        as_one = {"working_directory": directory, "command": commands}
        if not is_draft:
            version = given({"code_version": record_code(portal, as_one, snapshot=snapshot)})
            for terms in group:
                terms.update(version)
        elif snapshot:
            read_code(as_one, snapshot=True, warn=portal.warn)


def _needs_code(terms: Json) -> bool:
    return terms.get("record_code", True) and not terms.get("built_in") and "code_version" not in terms


def _with_defaults(portal: Connection, command: Command | None, options: Mapping[str, Any]) -> Json:
    if "sweep" in options:
        raise Invalid(
            "`sweep` is YAML's key. In Python, call `sweep(command, values)`, or give a step `values`."
        )
    terms = {name: _for_json(value) for name, value in given(dict(options)).items()}
    terms |= {name: parents_named(terms[name]) for name in ("after", "after_any") if name in terms}
    if command is not None:
        terms["command"] = command if isinstance(command, str) else shlex.join(map(str, command))
    terms["project"] = project_to_use(portal, terms.get("project"))
    if not terms.get("pool"):
        terms.pop("pool", None)  # the portal knows the project's default
    is_clean = terms.pop("clean_env", False)
    variables = {name: str(value) for name, value in given(dict(terms.get("environment", {}))).items()}
    if terms.get("image") or terms.get("built_in"):
        return terms | {"environment": variables}
    directory = terms.get("working_directory", ".")
    if not directory.startswith("~"):
        terms["working_directory"] = _full_path(directory)
    carried = {} if is_clean else carried_variables()
    for name in terms.get("secrets", ()):
        carried.pop(name, None)
    return terms | {"environment": carried | variables}


def stop_waiting_body(parent: Named | None) -> Json:
    return {} if parent is None else {"parent": parents_named(parent)[0]}


def parents_named(named: object) -> list[str]:
    parents = named if isinstance(named, Iterable) and not isinstance(named, str) else [named]
    return [_as_parent(parent) for parent in parents]


def _as_parent(parent: object) -> str:
    if not isinstance(written := getattr(parent, "as_parent", parent), str | SupportsIndex):
        raise Invalid(
            f"A parent is a Job, a Sweep, a Pipeline or a job's id, and not a {type(parent).__name__}."
        )
    return str(written)


def carried_variables() -> dict[str, str]:
    """Left out too are bash's exported functions, and what is not text."""
    return {
        name: value
        for name, value in os.environ.items()
        if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
        and not re.search(r"[\ud800-\udfff]", value)
        and not any(fnmatchcase(name, pattern) for pattern in NOT_CARRIED)
        and (name, value) != NOTEBOOKS_PLOTS
    }


def project_to_use(portal: Connection, name: str | None) -> str:
    """One of your own projects can also be given by the last part of its path."""
    if name:
        if "/" in name:
            return name
        own = own_projects(portal)
        alike = [path for path in own if path.rpartition("/")[2].casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name
    if default := portal.get("accounts/", my_default=True)["results"]:
        return default[0]["path"]
    if projects := own_projects(portal):
        raise _must_choose("project", projects)
    raise Invalid(f"You are in no project. Ask a manager to add you, or propose one at {portal.url}")


def pool_to_use(portal: Connection, name: str | None, project: str | None = None) -> str:
    """For what needs one pool's name before it asks."""
    if name:
        return name
    if len(pools := pool_names(portal)) == 1:
        return pools[0]
    for account in portal.each("accounts/", path=project_to_use(portal, project)):
        if account["default_pool"]:
            return str(account["default_pool"])
    raise _must_choose("pool", pools)


def own_projects(portal: Connection) -> list[str]:
    own = portal.each("accounts/", member=portal.username, is_project=True)
    return [project["path"] for project in own if not project["archived_at"]]


def pool_names(portal: Connection) -> list[str]:
    return [pool["name"] for pool in portal.each("pools/")]


def _must_choose(option: str, choices: list[str]) -> MustChoose:
    listed = ", ".join(sorted(choices)) or "there is none yet"
    return MustChoose(f"Give {option}, one of: {listed}.", option=option)


def _for_json(value: object) -> Any:
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
        return format_duration(seconds) if seconds >= 0 else f"{seconds}s"
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _full_path(directory: str) -> str:
    try:
        return os.path.abspath(directory)  # noqa: PTH100 (links stay as the caller has them)
    except FileNotFoundError:
        raise Invalid("The present directory has been removed. Go to another, or name the job's.") from None
