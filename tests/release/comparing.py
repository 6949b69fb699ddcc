"""What an upgrade lost or changed, as lines for people. Whatever it only added is no difference."""

from tests.release.deliberate import MIGRATED, REMOVED, Becomes

# Written for people, and free to be reworded.
SENTENCES = ("message", "sentence", "why_started", "why_stopped")


def differences_in_tables(before, after):
    for name, table in before.items():
        new_name = MIGRATED.get(name, name)
        if new_name is REMOVED:
            continue
        if new_name not in after:
            yield f"{name} is gone"
            continue
        key = table["key"]
        new_rows = {row[key]: row for row in after[new_name]["rows"]}
        for row in table["rows"]:
            if row[key] in new_rows:
                yield from _differences_in_row(name, row[key], row, new_rows[row[key]])
            else:
                yield f"{name}: row {row[key]} is gone"


def _differences_in_row(table, key, old, new):
    for column, value in old.items():
        change = MIGRATED.get(f"{table}.{column}", Becomes())
        if change is REMOVED:
            continue
        new_column, expected = change.column or column, change.value(old) if change.value else value
        if new_column not in new:
            yield f"{table}.{new_column} is gone"
        elif new[new_column] != expected:
            yield f"{table}.{new_column} of row {key} is {new[new_column]!r}, not {expected!r}"


def differences_in_answers(before, after):
    for old, new in zip(before, after, strict=True):
        call = f"GET {old['route']} answers"
        if new["status"] != old["status"]:
            yield f"{call} with status {new['status']}, at {old['url']}"
        else:
            for field, what in _differences(old["body"], new["body"], ()):
                yield f"{call} {'.'.join(field)}: {what}, at {old['url']}"


def _differences(old, new, field):
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name not in new:
                yield (*field, name), "gone"
            elif not (name in SENTENCES and new[name]):
                yield from _differences(value, new[name], (*field, name))
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield field, f"{len(new)} items, not {len(old)}"
        else:
            for pair in zip(old, new, strict=True):
                yield from _differences(*pair, field)
    elif old != new:
        yield field, f"{new!r}, not {old!r}"
