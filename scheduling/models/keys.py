"""Random names for what a backend keeps. A row's id will not do: after a restore, ids are given out again."""

import secrets


def new_key() -> str:
    return secrets.token_hex(8)


def new_run_key(job_key: str) -> str:
    return f"{job_key}-{secrets.token_hex(4)}"


def new_token() -> str:
    return secrets.token_urlsafe(24)
