"""What both formats call things."""

import re

# A person's keys in a file, and the fields that they stand for.
PERSON_TEXTS = {"name": "full_name", "email": "email", "unix_account": "unix_account"}
PERSON_MARKS = {"administrator": "is_superuser", "on_call": "is_on_call", "trusted": "is_trusted"}
SYNONYMS = {"full_name": "name", "mail": "email", "e_mail": "email", "project": "projects"}
TRUTHS = dict.fromkeys(["true", "yes", "y", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "n", "off", "0"], False
)


def names_in(text: str) -> list[str]:
    return [name for part in re.split(r"[,;\r\n]", text) if (name := part.strip())]
