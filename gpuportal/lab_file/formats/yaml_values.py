"""YAML as people write it, with the line of each value for messages.

A value stays text until its key says what it is. Otherwise the usernames `no` and `007` would be lost.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import yaml

from gpuportal import limits
from gpuportal.core.lib.durations import parse_duration
from gpuportal.core.lib.tables import InputError, quoted
from gpuportal.lab_file.wording import suggestion

from .words import SYNONYMS, TRUTHS, names_in

NULLS = ("", "~", "null", "Null", "NULL")
# A list of accounts nests two levels for each level of the tree.
MOST_LEVELS = 2 * limits.TREE_DEPTH + 10
LONGEST_TEXT = 2500


@dataclass(frozen=True)
class Value:
    file: str
    key: str
    node: yaml.Node
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    @property
    def is_bare(self) -> bool:
        """One value, without quotes."""
        return isinstance(self.node, yaml.ScalarNode) and not self.node.style

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_null(self) -> bool:
        return self.is_bare and self.node.value in NULLS

    def error(self, cause: str) -> InputError:
        return InputError(self.file, cause, self.line)

    def text(self, *, longest: int = LONGEST_TEXT) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"{self.key} takes one value.")
        if len(self.node.value) > longest:
            raise self.error(f"{self.key} is longer than {longest:,} characters.")
        if "\0" in self.node.value:
            raise self.error(f"{self.key} has a null character in it.")
        return str(self.node.value)

    def truth(self) -> bool:
        if (truth := TRUTHS.get(self.text().casefold())) is None:
            raise self.error(f"{self.key} is true or false, not {quoted(self.text())}.")
        return truth

    def number(self) -> float:
        text = self.text()
        if not re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text) or math.isinf(float(text)):
            raise self.error(f"{self.key} is a number of 0 or more, such as 8 or 2.5, not {quoted(text)}.")
        return float(text)

    def whole_number(self) -> int:
        if not (number := self.number()).is_integer():
            raise self.error(f"{self.key} is a whole number, not {quoted(self.text())}.")
        return int(number)

    def duration(self) -> int:
        text = self.text()
        try:
            return parse_duration(text)
        except ValueError as error:
            raise self.error(f"{self.key}: {error}") from None

    def day(self) -> date:
        text = self.text()
        try:
            return date.fromisoformat(text)
        except ValueError:
            raise self.error(f"{self.key} is a day such as 2027-03-31, not {quoted(text)}.") from None

    def decimals_by_day(self) -> dict[date, Decimal]:
        """From lines such as `2027-03-01: 2.50`. No float comes in between, so each is exactly as written."""
        found: dict[date, Decimal] = {}
        for value in self._pairs():
            day = Value(self.file, f"a key of {self.key}", yaml.ScalarNode("", value.key), value.line).day()
            if day in found:
                raise value.error(f"{day} is listed twice.")
            if not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", value.text()):
                raise value.error(f"{day} takes a number such as 2.50, not {quoted(value.text())}.")
            found[day] = Decimal(value.text())
        return found

    def names(self) -> list[str]:
        """From a list, or from one line with commas."""
        if isinstance(self.node, yaml.ScalarNode):
            return [] if self.is_null else names_in(self.text())
        return [name for item in self.items() if (name := item.text())]

    def items(self) -> list["Value"]:
        if self.is_null:
            return []
        if not self.is_list:
            raise self.error(f"{self.key} takes a list.")
        return [Value(self.file, f"an item of {self.key}", each, _line(each)) for each in self.node.value]

    def fields(self, *known: str) -> dict[str, "Value"]:
        """Those that are written, even if empty. A key may have any letter case, and hyphens or spaces."""
        found: dict[str, Value] = {}
        merged: dict[str, Value] = {}
        for value in self._pairs():
            if value.key == "<<":
                for source in value.items() if value.is_list else [value]:
                    merged = source.fields(*known) | merged
            elif found.setdefault(key := self._known_key(value, known), value) is not value:
                raise value.error(f"{key} is also on line {found[key].line}.")
        return merged | found

    def entries(self, name_key: str, *known: str) -> Iterator[tuple[str, dict[str, "Value"], "Value"]]:
        """Named things with their fields: by name, or as a list of names or of mappings with `name_key`."""
        for entry in self.items() if self.is_list else self._pairs():
            if isinstance(self.node, yaml.MappingNode):
                name, fields = entry.key, entry.fields(*known)
            elif isinstance(entry.node, yaml.ScalarNode):
                name, fields = entry.text(), {}
            else:
                fields = entry.fields(name_key, *known)
                name = fields.pop(name_key).text() if name_key in fields else ""
            if not name:
                raise entry.error(f"each of {self.key} needs a {name_key}.")
            yield name, fields, entry

    def _pairs(self) -> Iterator["Value"]:
        if self.is_null:
            return
        if not isinstance(self.node, yaml.MappingNode):
            raise self.error(f"{self.key} takes lines of `key: value`, with a space after the colon.")
        for key, node in self.node.value:
            yield Value(self.file, Value(self.file, "a key", key, _line(key)).text(), node, _line(key))

    def _known_key(self, value: "Value", known: Collection[str]) -> str:
        key = re.sub(r"[\s-]+", "_", value.key.casefold())
        if (key := key if key in known else SYNONYMS.get(key, key)) not in known:
            advice = suggestion(key, known) or f" It takes {', '.join(known)}."
            raise value.error(f"{self.key} has no key {quoted(value.key)}.{advice}")
        return key


def parse(text: str, file: str) -> Value:
    try:
        _check_extent(text, file)
        node = yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        is_tab = line and re.match(r" *\t", "".join(text.splitlines()[line - 1 : line]))
        cause = "indent with spaces, and not with tabs" if is_tab else error.problem
        raise InputError(file, f"this is not YAML: {cause}.", line) from None
    except yaml.YAMLError:
        raise InputError(file, "this is not YAML: it has control characters in it.") from None
    if node is None:
        raise InputError(file, "it is empty.")
    return Value(file, "the file", node, _line(node))


def _check_extent(text: str, file: str) -> None:
    """Measure it with its aliases written out, since a few lines of them can stand for billions of values."""
    count = 0
    # For each open collection: its anchor and the count at its start, and the most levels seen inside it.
    open_: list[tuple[str | None, int]] = []
    heights = [0]
    # By anchor: how many values and levels it stands for.
    extents: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, yaml.CBaseLoader):
        line, height = _line(event), 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_.append((event.anchor, count))
            heights.append(0)
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), height = open_.pop(), heights.pop() + 1
            extents[anchor] = count - before, height
        elif isinstance(event, yaml.ScalarEvent):
            extents[event.anchor] = (size := 1 + len(event.value) // limits.CELL_CHARACTERS), 0
            count += size
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in extents:
                raise InputError(
                    file, f"the alias {quoted(event.anchor)} has no finished anchor above it.", line
                )
            size, height = extents[event.anchor]
            count += size
        heights[-1] = max(heights[-1], height)
        if len(open_) + height > MOST_LEVELS:
            raise InputError(file, f"it is nested more than {MOST_LEVELS} levels deep.", line)
        if count > limits.LAB_FILE_VALUES:
            raise InputError(file, f"it has more than the limit of {limits.LAB_FILE_VALUES:,} values.", line)


def _line(part: Any) -> int:
    return int(part.start_mark.line) + 1
