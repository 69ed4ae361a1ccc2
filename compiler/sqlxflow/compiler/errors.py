"""What goes wrong in a way that the user can fix."""

import re
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Literal

from msgspec import Struct


class SqlxflowError(Exception):
    """Its text is the whole story for the user, so it is shown without a traceback."""


class Diagnostic(Struct, frozen=True, omit_defaults=True):
    """An error or a warning at a place in the project."""

    message: str
    file: str = ""
    line: int = 0
    source_line: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = f"{place}: {self.message}" if place else self.message
        return f"{text}\n  {self.line} | {self.source_line}" if self.source_line else text


class ProjectError(SqlxflowError):
    """The project as a whole cannot be compiled, so there is no manifest."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = diagnostics


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence to append that offers the nearest known word, or nothing."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""


def near_miss(word: str, known: Iterable[str]) -> str:
    """Return the known name that the word is a slip of the fingers for, or nothing.

    That is the same name but for case and separators, or with one letter added, lost, changed or
    moved by one place. `day_1` is no slip for `day_2`, nor `min` for `max`.
    """
    names = [name for name in known if name != word]
    typed = bare(word)
    same = (name for name in names if bare(name) == typed)
    return next(chain(same, (name for name in names if _one_slip(typed, bare(name)))), "")


def bare(name: str) -> str:
    """Return a name without what tells runDate from run_date."""
    return re.sub(r"[-_ ]", "", name).lower()


def _one_slip(one: str, other: str) -> bool:
    if max(len(one), len(other)) < 5 or re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    start = next(n for n, (a, b) in enumerate(zip_longest(one, other)) if a != b)
    one, other = one[start:], other[start:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]
