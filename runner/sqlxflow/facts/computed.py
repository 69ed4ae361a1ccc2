"""The texts that a script's string expressions may give, as far as its own SQL tells.

`FORMAT("DROP TABLE %s.%s", "d", row.name)` gives `DROP TABLE d.__unknown__`.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product

from sqlxflow.facts.statements import variables_set
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment

# It is a word, so that a text which holds it can still be split into statements.
UNKNOWN = "__unknown__"
# Each choice multiplies the texts, and `SET s = s || s` doubles their length.
_MOST_TEXTS, _LONGEST, _DEEPEST = 256, 100_000, 40
_SPECIFIER = re.compile(r"(%[-+#0-9.' ]*[a-zA-Z%])")
_BETWEEN_VALUES = (",", "SELECT", "DISTINCT", "FROM", "JOIN", "AS", "UNION", "ALL", "THEN", "ELSE")


class Texts:
    """What a script's variables may hold, by their names in lower case."""

    def __init__(self, held: dict[str, list[str]] | None = None) -> None:
        self.held = held or {}

    def take_in(self, step: Segment) -> None:
        """Note what a step's FOR, DECLARE or SET gives its variables."""
        for at in (at for at, token in enumerate(step.control) if token.key == "FOR"):
            if key_at(step.control, at + 2) == "IN":
                query = step.control[at + 3 : find(step.control, at, "DO")]
                self._loop(step.control[at + 1].parts[0], query)
        if step.verb in ("DECLARE", "SET"):
            names, value = variables_set(step)
            system = "".join(token.text for token in step.tokens[1 : find(step.tokens, 0, "=")])
            for name in [system.lower()] if system.startswith("@@") else names:
                # A step in a block may be passed over.
                earlier = self.held.get(name, []) if step.in_block else []
                self.held[name] = _some(chain(earlier, self.of(value)))

    def _loop(self, row: str, query: list[Token]) -> None:
        """`'a' AS source` is no value of `row.target`."""
        aliases = {
            at: query[at + 2].parts[0]
            for at, token in enumerate(query[:-2])
            if token.kind == "string" and query[at + 1].key == "AS"
        }
        for field in {"", *aliases.values()}:
            rest = [token for at, token in enumerate(query) if aliases.get(at, field) == field]
            self.held[f"{row}.{field}".rstrip(".")] = self.of(rest)

    def of(self, tokens: list[Token], depth: int = 0) -> list[str]:
        if not tokens or depth > _DEEPEST:
            return [UNKNOWN]
        # A condition picks among values, and gives none.
        tokens = tokens[: find(tokens, 1, "WHERE")]
        for marks in (_BETWEEN_VALUES, ("|",)):
            if (pieces := cut(tokens, *marks)) != [tokens]:
                parts = [self.of(piece, depth + 1) for piece in pieces]
                return _joined(parts) if "|" in marks else _some(chain([UNKNOWN], *parts))
        if len(tokens) == 1:
            return self._of_token(tokens[0])
        start = min(find(tokens, 0, "(", "[", "CASE") + 1, len(tokens))
        inside = tokens[start : find(tokens, start, ")", "]", "END")]
        called = self._of_call(tokens[0].key, inside, depth + 1) if start == 2 else []
        return called or self.of(inside, depth + 1)

    def _of_token(self, token: Token) -> list[str]:
        if token.kind in ("string", "number"):
            return [_unquoted(token.text)]
        parts = token.parts
        if "information_schema" in parts[1:]:
            # Its rows name that dataset.
            return [parts[parts.index("information_schema") - 1]]
        return self.held.get(".".join(parts)) or self.held.get(parts[0]) or [UNKNOWN]

    def _of_call(self, function: str, inside: list[Token], depth: int) -> list[str]:
        """Return nothing for a function that is taken to give one of its arguments."""
        arguments = cut(inside, ",")
        if function == "ARRAY_TO_STRING" and arguments[1:] and arguments[0][0].key == "[":
            items = [self.of(item, depth) for item in cut(arguments[0][1:-1], ",")]
            between = self.of(arguments[1], depth)
            return _joined([each for item in items for each in (between, item)][1:])
        if function not in ("CONCAT", "FORMAT", "REPLACE"):
            return [UNKNOWN] if function.startswith("FORMAT_") else []
        given = [self.of(argument, depth) for argument in arguments]
        if function == "FORMAT" and given:
            return _some(text for form in given[0] for text in _formatted(form, iter(given[1:])))
        if function == "REPLACE" and len(given) == 3:
            return _some(_replaced(*choice) for choice in product(*given))
        return _joined(given)


def cut(tokens: list[Token], *marks: str) -> list[list[Token]]:
    """Split at the marks that are outside brackets, and drop the empty pieces."""
    pieces, start = [], 0
    while start < len(tokens):
        end = find(tokens, start, *marks)
        pieces.append(tokens[start:end])
        start = end + 1
    return [piece for piece in pieces if piece]


def _some(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(text[:_LONGEST] for text in islice(texts, _MOST_TEXTS)))


def _joined(parts: list[list[str]]) -> list[str]:
    return _some(map("".join, product(*parts)))


def _formatted(form: str, arguments: Iterator[list[str]]) -> list[str]:
    def filled(specifier: str) -> list[str]:
        values = ["%"] if specifier == "%%" else next(arguments, [UNKNOWN])
        return list(map(repr, values)) if specifier == "%T" else values

    pieces = enumerate(_SPECIFIER.split(form))
    return _joined([filled(piece) if at % 2 else [piece] for at, piece in pieces])


def _replaced(text: str, old: str, new: str) -> str:
    is_known = old and UNKNOWN not in old
    return text.replace(old, new, _LONGEST // (len(new) + 1) + 1) if is_known else text


def _unquoted(literal: str) -> str:
    written = literal.lstrip("rRbB")
    quotes = 3 if written[:3] in ("'''", '"""') else int(written[0] in "'\"")
    inside = written[quotes : len(written) - quotes]
    if "r" in literal[: -len(written)].lower():
        return inside
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] in "nrt" else found[1], inside)
