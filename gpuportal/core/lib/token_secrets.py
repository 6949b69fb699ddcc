"""A token's secret, and the hash that stands for it. The command line uses these too, so no Django here."""

import hashlib
import re
import secrets

MACHINE_PREFIX = "gpum_"


def new_secret() -> str:
    return f"gpu_{secrets.token_urlsafe(32)}"


def new_machine_secret() -> str:
    return f"{MACHINE_PREFIX}{secrets.token_urlsafe(32)}"


def could_be_a_secret(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,200}", text, re.ASCII))


def digest_of(secret: str) -> str:
    # The secret is long and random, so a fast hash is as safe as a slow one.
    return hashlib.sha256(secret.encode()).hexdigest()
