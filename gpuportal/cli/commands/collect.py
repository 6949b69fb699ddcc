"""`gpuportal collect`"""

import logging
import os
import re
import signal
import socket
import sys
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from gpuportal.core.lib.token_secrets import could_be_a_secret

from .server import require_whole_install

TIMEOUT_S = 10


def add_to(subparsers: Any) -> None:
    summary = "Sample this node's GPUs every 30 seconds, and post the samples to the portal."
    parser = subparsers.add_parser("collect", help=summary, description=summary)
    parser.add_argument(
        "--url",
        default=os.environ.get("GPUPORTAL_URL", ""),
        help="the portal's address; or set GPUPORTAL_URL",
    )
    parser.add_argument(
        "--token-file", type=Path, help="holds a machine token; or set GPUPORTAL_COLLECT_TOKEN to the token"
    )
    parser.add_argument(
        "--node", default=socket.gethostname(), help="the portal's name for this node, if not the host name"
    )
    parser.add_argument("--cluster", default="", help="needed if two clusters have a node of this name")
    parser.add_argument("--host-header", help="the portal's public name, if --url goes around its proxy")
    parser.add_argument("--once", action="store_true", help="post one sample, and say whether that worked")
    parser.set_defaults(run=run)


def run(options: Namespace) -> int:
    require_whole_install("collect")
    from metrics.collector.loop import collect_forever, collect_once
    from metrics.collector.nvml_reader import NvmlReader
    from metrics.collector.outbox import Outbox

    logging.basicConfig(format="{asctime} {levelname} collector: {message}", style="{")
    with _client(options) as client, closing(NvmlReader()) as reader:
        outbox = Outbox(client, node=options.node, cluster=options.cluster)
        if options.once:
            if problem := collect_once(reader, outbox):
                sys.exit(problem)
            print(f"The portal took a sample of {options.node}.")
        else:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                collect_forever(reader, outbox)
    return 0


def _client(options: Namespace) -> Any:
    import httpx2

    if not re.match(r"https?://[^/]", options.url):
        sys.exit(
            "Give the portal's address, starting with https:// or http://, as --url or in GPUPORTAL_URL."
        )
    headers = {"Authorization": f"Bearer {_token(options.token_file)}"}
    if options.host_header:
        headers["Host"] = options.host_header
    try:
        return httpx2.Client(base_url=options.url, headers=headers, timeout=TIMEOUT_S)
    except httpx2.InvalidURL as error:
        sys.exit(f"That is not the portal's address: {error}")


def _token(file: Path | None) -> str:
    try:
        token = file.read_text(errors="replace") if file else os.environ.get("GPUPORTAL_COLLECT_TOKEN", "")
    except OSError as error:
        sys.exit(f"Cannot read {file}: {error.strerror}.")
    if not could_be_a_secret(token.strip()):
        sys.exit(
            "Give a machine token in --token-file or GPUPORTAL_COLLECT_TOKEN. "
            "An administrator makes one under Settings."
        )
    return token.strip()
