"""Seeded damage to good input. FUZZ_EXAMPLES sets how much, for a longer search."""

import os
import random
import re
from contextlib import contextmanager

from gpuportal.core.lib.plain_text import plain

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 300))
ODD_PIECES = [
    *",;|\t\"'()[]{}:=-+./_%#&*? \r\n\0\x1b\ufeff\u2028é²٣",
    *("", "0", "00", "99", "-1", "1e999", "nan", "inf", "1,000", "9" * 30, "9" * 400, "9" * 5000, "x" * 300),
    *("+99:00", "Z", " PM", "None", "Unknown", "0-999999999", "[0-99999]", "gres/gpu=", "(IDX:", "\r\n"),
]


def damaged(sample, count=EXAMPLES):
    """Copies of it with up to three words or marks replaced, added, repeated or moved."""
    chance, whole = random.Random(sample), re.findall(r"[0-9]+|[A-Za-z]+|.", sample, re.DOTALL)
    for _ in range(count):
        pieces = whole.copy()
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(pieces))
            odd, piece = chance.choice(ODD_PIECES), pieces[at]
            pieces[at] = chance.choice([odd, piece + odd, piece * 2, chance.choice(whole)])
        yield "".join(pieces)


@contextmanager
def only_refusing_with(kind, text):
    """A refusal must be short, and safe to print. Anything else that is raised names the input."""
    try:
        yield
    except kind as refusal:
        check_message(str(refusal))
    except Exception as error:
        error.add_note(f"The input was {text!r}")
        raise


def check_message(message):
    assert 0 < len(message) < 1000, message[:1000]
    assert plain(message) == message, message
