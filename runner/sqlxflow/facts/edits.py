"""Editing a user's SQL in place, so that its layout, its comments and its line map stay."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlxflow.compiler.checks import identifier
from sqlxflow.compiler.manifest import Sql
from sqlxflow.facts.mentions import Mention
from sqlxflow.facts.statements import Statement, split
from sqlxflow.facts.tokens import names_in
from sqlxflow.googlesql.lexer import Token, find, key_at
from sqlxflow.googlesql.splitter import Segment


class Edit(NamedTuple):
    """Put `text` in the place of what lies between two positions."""

    start: int
    end: int
    text: str


def edited(sql: Sql, edits: Iterable[Edit], offset: int = 0) -> Sql:
    """`offset` is the position of the text's start. An edit within another is left out."""
    text, lines, done = "", list(sql.lines[:1]), 0
    for start, end, new in sorted(edits, key=lambda edit: edit.start):
        if (start := start - offset) >= done:
            first, row = (sql.text.count("\n", 0, at) for at in (done, start))
            lines += sql.lines[first + 1 : row + 1] + sql.lines[row : row + 1] * new.count("\n")
            text, done = text + sql.text[done:start] + new, end - offset
    return Sql(text + sql.text[done:], (*lines, *sql.lines[sql.text.count("\n", 0, done) + 1 :]))


def edited_text(text: str, edits: Iterable[Edit]) -> str:
    return edited(Sql(text, ()), edits).text


def edited_steps(
    statements: Iterable[Statement], file: str, edits: Callable[[Segment], Iterable[Edit]]
) -> list[Statement]:
    result = []
    for each in statements:
        found = [edit for step in each.steps for edit in edits(step)]
        result += split([edited(each.sql, found, each.offset)], file) if found else [each]
    return result


def omitted(step: Segment) -> Edit:
    # A block may not be left empty.
    return Edit(step.tokens[0].start, step.tokens[-1].end, "SELECT NULL" if step.in_block else "")


def leaving_out(tokens: Sequence[Token], star: int, names: Sequence[str]) -> Edit:
    """Have the `*` at this index leave out some more columns."""
    if key_at(tokens, star + 1) != "EXCEPT" or key_at(tokens, star + 2) != "(":
        return Edit(tokens[star].end, tokens[star].end, f" EXCEPT ({', '.join(names)})")
    listed, at = names_in(tokens[star + 3 : find(tokens, star + 3, ")")]), tokens[star + 2].end
    return Edit(at, at, "".join(f"{name}, " for name in names if name.lower() not in listed))


def in_place_of(tables: Iterable[Mention], sql: Callable[[Mention], str | None]) -> Iterator[Edit]:
    """Read other SQL where it is given for a table, whose name may still qualify its columns."""
    for table in tables:
        if (place := table.place) and (new := sql(table)):
            name = table.path[-1]
            if place.is_source and not place.alias and not new.endswith(f".{name}`"):
                new += f" AS {identifier(name)}"
            yield Edit(place.start, place.end, new)
