"""Turns what JavaScript found wrong into diagnostics, with the source line and a suggestion."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from sqlxflow.compiler.errors import Diagnostic, suggestion

_MAX_SHOWN = 200
_MAX_MESSAGE = 2000
# How far below a definition's first line its keys are looked for.
_REACH = 300
# A renamed table breaks thousands of refs, and each suggestion compares a word with every name.
_MAX_COMPARISONS = 200_000


class Problem(Struct, frozen=True):
    message: str
    file: str = ""
    line: int = 0
    severity: Literal["error", "warning"] = "error"
    # Though only a warning, it keeps its action from running.
    blocks: bool = False
    # A placeholder had no value, which a var may yet give it.
    lacks_value: bool = False
    # It counts only if a second evaluation finds it too. Its first word says which one.
    doubt: str = ""
    # A word that stands on the line that is meant, which is `line` or one below it.
    near: str = ""
    # A word that may be misspelt, and the right ones; by default, the names of the actions.
    word: str = ""
    known: tuple[str, ...] | None = None
    advice: str = ""
    # The other files on the way to the error.
    note: str = ""
    # Code that does not parse, and the file's line for each of its own where they differ.
    unparsed: str = ""
    lines: tuple[int, ...] | None = None


class Explainer:
    def __init__(
        self,
        texts: Mapping[str, str],
        action_names: Collection[str],
        syntax_error_line: Callable[[str], int],
    ) -> None:
        self._texts, self._action_names = texts, action_names
        self._syntax_error_line = syntax_error_line
        self._lines: dict[str, list[str]] = {}
        self._syntax_errors: dict[str, int] = {}
        self._suggestions: dict[tuple[str, tuple[str, ...] | None], str] = {}
        self._comparisons = 0

    def explain_all(self, problems: Iterable[Problem]) -> list[Diagnostic]:
        return list(dict.fromkeys(map(self.explain, problems)))

    def explain(self, problem: Problem) -> Diagnostic:
        line = self._unparsed_line(problem) if problem.unparsed else problem.line
        line = self.line_near(problem.file, line, problem.near)
        message = problem.message[:_MAX_MESSAGE] + (f" ({problem.note})" if problem.note else "")
        if hint := problem.advice or self._suggestion(problem).lstrip():
            message = f"{message.removesuffix('.')}. {hint}"
        return self.at(problem.file, line, message, problem.severity)

    def at(
        self, file: str, line: int, message: str, severity: Literal["error", "warning"] = "error"
    ) -> Diagnostic:
        shown = "".join(self._lines_of(file)[line - 1 : line]) if line else ""
        return Diagnostic(message, file, line, shown.rstrip()[:_MAX_SHOWN], severity)

    def line_near(self, file: str, line: int, word: str) -> int:
        """The first line from `line` on that holds the word, or else `line`."""
        if word and line:
            for number, text in enumerate(self._lines_of(file)[line - 1 : line + _REACH], line):
                if word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text):
                    return number
        return line

    def _lines_of(self, file: str) -> list[str]:
        if file not in self._lines:
            self._lines[file] = self._texts.get(file, "").removesuffix("\n").split("\n")
        return self._lines[file]

    def _unparsed_line(self, problem: Problem) -> int:
        if problem.file not in self._syntax_errors:
            line = self._syntax_error_line(problem.unparsed)
            if problem.lines:
                line = problem.lines[min(line, len(problem.lines)) - 1]
            self._syntax_errors[problem.file] = min(line, len(self._lines_of(problem.file)))
        return self._syntax_errors[problem.file]

    def _suggestion(self, problem: Problem) -> str:
        key = problem.word, problem.known
        if problem.word and key not in self._suggestions and self._comparisons < _MAX_COMPARISONS:
            known = self._action_names if problem.known is None else problem.known
            self._comparisons += len(known)
            self._suggestions[key] = suggestion(problem.word[:_MAX_SHOWN], known)
        return self._suggestions.get(key, "")
