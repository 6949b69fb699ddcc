"""Which variables hold credentials, going by their names. Needs no Django."""

import re
from collections.abc import Iterator, Mapping

_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASS|PASSWD|KEY|APIKEY|CREDENTIALS?|AUTH|PAT)($|_)|PASSWORD|PASSPHRASE", re.I
)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Anything shorter is more likely a switch or a number, which a log must go on showing.
SHORTEST = 8


def names_a_credential(name: str) -> bool:
    return bool(_NAME.search(name))


def credentials_in(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        found = [value] if names_a_credential(name) else _PASSWORD_IN_ADDRESS.findall(value)
        yield from (each for each in found if len(each) >= SHORTEST)
