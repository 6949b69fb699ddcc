"""`gpuportal completion` and `job-module`, which each print a file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import gpuportal
from gpuportal.cli.options import add_command


def add_to(subparsers: Any) -> None:
    example = '  eval "$(gpuportal completion bash)"    # in ~/.bashrc'
    parser = add_command(subparsers, "completion", completion, json=False, example=example)
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    example = "  gpuportal job-module > gpuportal_job.py"
    add_command(subparsers, "job-module", job_module, json=False, example=example)


def completion(options: Namespace) -> None:
    """Print the script that makes Tab complete commands, projects, jobs and nodes."""
    import argcomplete

    print(argcomplete.shellcode(["gpuportal"], shell=options.shell))


def job_module(options: Namespace) -> None:
    """Print the Python module that helps a job to save and resume."""
    print(Path(gpuportal.__file__).with_name("job.py").read_text(), end="")
