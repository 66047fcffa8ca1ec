"""Options that are declared once, as fields of a dataclass.

A field made by ``option()`` carries all that the interfaces need: the spider's ``-a``, the
command's flag, its help and the reference page are derived from it.
"""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ladon.base.errors import UsageError

CRAWLING = ("run", "crawl")
"""The commands that make records."""
TRAVERSING = ("plan", *CRAWLING)
"""The commands that list leaves."""
FETCHING = ("try", *TRAVERSING)
"""The commands that make requests."""

_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Kind:
    """The type of an option's value. This base takes any value as it comes."""

    metavar: str | None = None
    """What stands for the value in help. A switch has none."""
    repeats = False
    """Whether the flag can be given several times."""
    bare: str | None = None
    """What the flag means with no value, if it may have none."""

    def __init__(self, metavar: str | None = None) -> None:
        self.metavar = metavar or self.metavar

    def parse(self, name: str, given: Any) -> Any:
        """The value of a spider argument or a flag, which is usually text."""
        return given

    def check(self, name: str, value: Any) -> Any:
        """A value from Python in its normal form, or a ``ValueError`` that names the option."""
        return value


def _invalid(name: str, expected: str, got: object) -> UsageError:
    return UsageError(f"{name} must be {expected}, got {got!r}")


class Switch(Kind):
    """On or off."""

    bare = "1"

    def parse(self, name: str, given: Any) -> Any:
        word = str(given).strip().lower()
        if word not in _SWITCH_WORDS:
            raise _invalid(name, "1 or 0", given)
        return _SWITCH_WORDS[word]

    def check(self, name: str, value: Any) -> Any:
        if value not in (True, False, None):
            raise _invalid(name, "a boolean", value)
        return bool(value)


class SwitchOr(Switch):
    """On, off, or one word, which is its ``metavar``."""

    def parse(self, name: str, given: Any) -> Any:
        word = str(given).strip().lower()
        if word == self.metavar:
            return word
        if word not in _SWITCH_WORDS:
            raise _invalid(name, f"1, 0 or {self.metavar}", given)
        return _SWITCH_WORDS[word]

    def check(self, name: str, value: Any) -> Any:
        if value not in (True, False, self.metavar):
            raise _invalid(name, f'a boolean or "{self.metavar}"', value)
        return value


class Count(Kind):
    """A whole number."""

    metavar = "N"

    def __init__(self, least: int = 0) -> None:
        self._least = least

    def parse(self, name: str, given: Any) -> int:
        text = str(given).strip()
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) < self._least:
            raise _invalid(name, f"a whole number, {self._least} or more", given)
        return int(text)

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(value, int) or isinstance(value, bool) or value < self._least:
            raise _invalid(name, f"an integer >= {self._least}", value)
        return value


class Percent(Kind):
    """A number from 0 to 100."""

    metavar = "PERCENT"

    def parse(self, name: str, given: Any) -> float:
        text = str(given).strip()
        if not re.fullmatch(r"\d{1,3}(\.\d+)?\s*%?", text):
            raise _invalid(name, "a percentage, such as 20", given)
        return float(text.removesuffix("%"))

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(value, int | float) or math.isnan(value) or not 0 <= value <= 100:
            raise _invalid(name, "a percentage", value)
        return value


class Text(Kind):
    """A string that is not blank."""

    metavar = "TEXT"

    def parse(self, name: str, given: Any) -> Any:
        return self.check(name, given)

    def check(self, name: str, value: Any) -> Any:
        if not isinstance(value, str) or not value.strip():
            raise _invalid(name, "text", value)
        return value.strip()


class Texts(Kind):
    """A tuple of strings. One string stands for a tuple of one."""

    metavar = "TEXT"
    repeats = True

    def parse(self, name: str, given: Any) -> tuple[str, ...]:
        return self.check(name, given)

    def check(self, name: str, value: Any) -> tuple[str, ...]:
        is_many = isinstance(value, Iterable) and not isinstance(value, str)
        texts = tuple(value) if is_many else (value,)
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise _invalid(name, f"one or more of {self.metavar}", value)
        return tuple(text.strip() for text in texts)


class CommaSeparated(Texts):
    """A tuple of strings, which an argument or a flag may also list with commas."""

    def parse(self, name: str, given: Any) -> tuple[str, ...]:
        texts = self.check(name, given)
        return self.check(name, [part for text in texts for part in text.split(",")])


class File(Kind):
    """A path."""

    metavar = "FILE"

    def parse(self, name: str, given: Any) -> Path:
        return Path(str(given).strip()).expanduser()


class JsonObject(Kind):
    """A mapping."""

    metavar = "JSON"

    def parse(self, name: str, given: Any) -> dict[str, Any]:
        return json_object(given, name)


def json_object(value: object, name: str) -> dict[str, Any]:
    """A mapping, or its JSON as typed on a command line. It may hold secrets, so is not quoted."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{name} is not valid JSON: {error}") from None
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must be a JSON object, got a {type(value).__name__}")
    return dict(value)


@dataclass(frozen=True)
class Option:
    """What ``option()`` declares, with the name of its field."""

    name: str
    default: Any
    kind: Kind
    help: str
    group: str
    commands: tuple[str, ...]
    needs_job: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def description(self) -> str:
        """The help, with the default unless that is off, zero or empty."""
        return f"{self.help} (default {self.default})" if self.default else self.help

    def parse(self, given: Any) -> Any:
        """The value of a spider argument or a flag."""
        if isinstance(given, str) and not given.strip():
            raise UsageError(f"{self.name} is empty")
        return self.kind.parse(self.name, given)


def option[T](
    default: T,
    kind: Kind,
    help: str,
    *,
    group: str,
    commands: tuple[str, ...] = CRAWLING,
    needs_job: bool = False,
) -> T:
    """Declare a dataclass field as an option.

    ``group`` is its heading in the help and on the reference page. ``commands`` are those that
    have its flag; with none, it is for the library alone, and no spider argument either. An option
    whose default is ``None`` may be ``None``.
    """
    declared = Option("", default, kind, help, group, commands, needs_job)
    if isinstance(default, dict):
        return dataclasses.field(default_factory=lambda: copy(default), metadata={Option: declared})
    return dataclasses.field(default=default, metadata={Option: declared})


@cache
def options_of(cls: type) -> Mapping[str, Option]:
    """A dataclass's options, by name."""
    return {
        field.name: dataclasses.replace(field.metadata[Option], name=field.name)
        for field in dataclasses.fields(cls)
        if Option in field.metadata
    }


def check_options(config: object) -> None:
    """Check a frozen dataclass's options, and put each in its normal form."""
    cls: type = type(config)
    for name, declared in options_of(cls).items():
        value = getattr(config, name)
        if value is not declared.default:
            object.__setattr__(config, name, declared.kind.check(name, value))
