"""A number with its noun. Templates use Django's `pluralize`. Needs no Django."""


def counted(count: int, noun: str, plural: str = "") -> str:
    """1 job, 1,200 jobs. Give `plural` where an "s" does not make it."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
