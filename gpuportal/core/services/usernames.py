"""A username may be typed in any letter case."""

from gpuportal.core.models import User


def usernames_like(typed: str) -> list[str]:
    # SQLite would fold only the letters of ASCII.
    wanted = typed.casefold()
    return [name for name in User.objects.values_list("username", flat=True) if name.casefold() == wanted]


def stored_spelling(typed: str) -> str:
    """The username that is meant, or else what was typed. Two that differ only in case are typed exactly."""
    if "\0" in typed or User.objects.filter(username=typed).exists():
        return typed
    alike = usernames_like(typed)
    return alike[0] if len(alike) == 1 else typed
