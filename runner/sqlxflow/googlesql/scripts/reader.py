"""Reads a script word by word. Queries and expressions are cut out whole, for the analyzer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from sqlglot import exp

from sqlxflow.googlesql.errors import Invalid
from sqlxflow.googlesql.lexer import STEPS, Token, check_closed, tokenize
from sqlxflow.googlesql.syntax import parse, parse_expression
from sqlxflow.ports import PermanentError

T = TypeVar("T")
NamePath = tuple[str, ...]

# A name in a script may be a variable, or a part of `project-1`.
NAME_KINDS = ("word", "quoted", "number", "variable")
_LONGEST_CACHED = 20_000
_parse_cached = lru_cache(maxsize=256)(parse)


def parse_query(text: str) -> exp.Expr:
    """A view is parsed when it is made, and again by each reader. A long one's tree is not kept."""
    return _parse_cached(text) if len(text) <= _LONGEST_CACHED else parse(text)


class Code:
    """A query or an expression, and the line of the script on which it starts."""

    def __init__(self, text: str, line: int, parse: Callable[[str], exp.Expr]) -> None:
        self.text, self.line, self._parse = text, line, parse
        self._tree: exp.Expr | None = None

    # Python 3.11's cached_property would hold one lock for all threads while it parses.
    @property
    def tree(self) -> exp.Expr:
        if self._tree is None:
            with self.located():
                self._tree = self._parse(self.text)
        return self._tree

    @contextmanager
    def located(self) -> Iterator[None]:
        """Turn the line of an error from one of this text into one of the script."""
        try:
            yield
        except PermanentError as error:
            inside = 0 < error.line <= self.text.count("\n") + 1
            error.line = self.line + (error.line - 1 if inside else 0)
            raise


class Reader:
    def __init__(self, text: str, tokens: list[Token] | None = None) -> None:
        """Read the whole text, or only some of its tokens."""
        tokens = check_closed(tokenize(text)) if tokens is None else tokens
        end = Token("end", "", ";", len(text), len(text), tokens[-1].line if tokens else 1)
        self._text, self._tokens, self.position = text, [*tokens, end], 0
        # All that has been cut out, so that its syntax can be checked before anything runs.
        self.codes: list[Code] = []

    @property
    def next(self) -> Token:
        return self._tokens[self.position]

    @property
    def finished(self) -> bool:
        return self.next.kind == "end"

    def ahead(self, count: int) -> Token:
        return self._tokens[min(self.position + count, len(self._tokens) - 1)]

    def advance(self) -> Token:
        token = self.next
        self.position += not self.finished
        return token

    def at(self, *phrases: str) -> str:
        """Return the first of the phrases that comes next, or an empty string."""
        key = self.next.key
        for phrase in phrases:
            if phrase.startswith(key) and all(
                self.ahead(count).key == word for count, word in enumerate(phrase.split())
            ):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        phrase = self.at(*phrases)
        for _ in phrase.split():
            self.advance()
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.expected(" or ".join(f'"{phrase}"' for phrase in phrases))

    def expected(self, what: str) -> Invalid:
        got = "the end of the script" if self.finished else f'"{self.next.text[:40]}"'
        return Invalid(f"Syntax error: Expected {what} but got {got}", self.next.line)

    def name(self) -> str:
        if self.next.kind not in NAME_KINDS:
            raise self.expected("a name")
        return self.advance().text.strip("`")

    def path(self) -> NamePath:
        text = self.name()
        while mark := self.take(".", "-", ":"):
            text += mark + self.name()
        return tuple(text.split("."))

    def integer(self) -> int:
        if not self.next.text.isdecimal():
            raise self.expected("an integer")
        return int(self.advance().text)

    def several(self, read: Callable[[], T]) -> list[T]:
        found = [read()]
        while self.take(",") and not self.at(")"):
            found.append(read())
        return found

    def bracketed(self, read: Callable[[], T]) -> list[T]:
        self.expect("(")
        found = [] if self.at(")") else self.several(read)
        self.expect(")")
        return found

    def text_from(self, position: int) -> str:
        return self._text[self._tokens[position].start : self._tokens[self.position - 1].end]

    def skip(self, *stops: str) -> str:
        """Skip all before the statement's end, or before a stop that is outside brackets."""
        first, depth, angles = self.position, 0, 0
        while (key := self.next.key) != ";":
            if not depth and not angles and (key == ")" or (stops and self.at(*stops))):
                break
            if key == "<" and self._tokens[self.position - 1].key in ("ARRAY", "STRUCT", "RANGE"):
                angles += 1
            elif key == ">" and angles:
                angles -= 1
            depth = max(0, depth + STEPS.get(key, 0))
            self.position += 1
        return self.text_from(first) if self.position > first else ""

    def skip_statement(self) -> None:
        while self.next.key != ";":
            self.position += 1

    def expression(self, *stops: str) -> Code:
        return self._code("an expression", parse_expression, stops)

    def query(self, *stops: str) -> Code:
        return self._code("a query", parse_query, stops)

    def _code(self, what: str, parse: Callable[[str], exp.Expr], stops: tuple[str, ...]) -> Code:
        line = self.next.line
        if not (text := self.skip(*stops)):
            raise self.expected(what)
        self.codes.append(Code(text, line, parse))
        return self.codes[-1]
