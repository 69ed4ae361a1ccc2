"""What a condition compares its columns with, and whether that moves from one run to the next."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sqlxflow.compiler.manifest import Action, Manifest
from sqlxflow.facts.outline.terms import CLOCKS
from sqlxflow.facts.selects import Query, Select, Tokens, is_column, text_of
from sqlxflow.facts.statements import Statement, variables_set
from sqlxflow.facts.tokens import is_table, tokenize
from sqlxflow.googlesql.lexer import RESERVED, Token, find, key_at
from sqlxflow.googlesql.splitter import table_key

# From the least to the most certain to move. A `fixed` date is written out, and holds for a
# first build too.
Origin = Literal["", "fixed", "var", "table", "date", "clock", "watermark"]
_ORIGINS: tuple[Origin, ...] = ("", "fixed", "var", "table", "date", "clock", "watermark")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?.*|(19|20)\d{6}")


class Piece(NamedTuple):
    """A stretch of an expression. A `subquery` is written so that it can run on its own."""

    kind: Literal["text", "column", "variable", "subquery"]
    sql: str
    token: Token
    # Whether a blank stands before it.
    spaced: bool = False


class Bounds:
    """Reads the conditions of an action's query, whose rows go to the table known as `own`."""

    def __init__(
        self, action: Action, before: Iterable[Statement], manifest: Manifest, own: str
    ) -> None:
        self._manifest, self._own = manifest, own
        self._first = "\n".join(sql.text for sql in action.statements.in_order)
        # All that is ever assigned to each variable, and each temporary function's body.
        self._assigned: dict[str, list[Token]] = {}
        # Each variable's last value, where no branch or loop has a say in it.
        self._values: dict[str, str] = {}
        for step in (step for statement in before for step in statement.steps):
            tokens = step.tokens
            if step.verb == "CREATE" and "FUNCTION" in step.head:
                self._assigned[step.target] = list(tokens[step.after_target :])
            elif step.verb in ("DECLARE", "SET"):
                names, value = variables_set(step)
                is_plain = not (step.in_block or step.control) and key_at(tokens, 1) != "("
                for name in names:
                    self._assigned.setdefault(name, []).extend(value)
                    self._values[name] = text_of(self.written_out(value)) * is_plain

    def written_out(self, tokens: Tokens) -> Tokens:
        """Put each variable's value in its place, for a script that does not have the variable."""
        written = list(tokens)
        for at, token in enumerate(tokens):
            is_name = token.kind == "path" and len(token.parts) == 1 and is_column(tokens, at)
            if is_name and key_at(tokens, at + 1) != "(" and self._values.get(token.parts[0]):
                written[at] = token._replace(text=f"({self._values[token.parts[0]]})")
        return tokenize(text_of(written))

    def pieces(self, tokens: Tokens, select: Select) -> list[Piece]:
        found, at = [], 0
        while at < len(tokens):
            token, last = tokens[at], at
            spaced = at > 0 and tokens[at - 1].end != token.start
            is_name = token.kind == "path" and key_at(tokens, at - 1) != "."
            if token.key == "(" and key_at(tokens, at + 1) in ("SELECT", "WITH"):
                last = find(tokens, at + 1, ")")
                piece = Piece("subquery", _alone(tokens[at : last + 1], select), token)
            elif (
                not is_name
                or token.key in RESERVED
                or token.key in CLOCKS
                or key_at(tokens, at + 1) == "("
                or not is_column(tokens, at)
            ):
                piece = Piece("text", token.text, token)
            elif token.parts[0] in self._assigned:
                piece = Piece("variable", token.text, token)
            elif holder := _one_row_with(token, select):
                rows = _alone(holder.tokens, holder.selects[0])
                piece = Piece("subquery", f"(SELECT `{token.parts[-1]}` FROM ({rows}))", token)
            else:
                piece = Piece("column", token.text, token)
            found.append(piece._replace(spaced=spaced))
            at = last + 1
        return found

    def origin(self, tokens: Tokens, select: Select) -> Origin:
        behind = list(self.behind(tokens, select))
        found = list(map(self._origin, behind))
        for at, token in enumerate(behind):
            # A procedure or dynamic SQL sets a variable that is never assigned.
            unassigned = token.kind == "path" and self._assigned.get(token.parts[0]) == []
            if unassigned or (len(token.parts) > 1 and is_table(behind, at)):
                found.append("table")
        return max(found, key=_ORIGINS.index, default="")

    def behind(self, tokens: Tokens, select: Select) -> Iterator[Token]:
        """Yield the tokens, and those of the variables and the WITH clauses that they name."""
        queue, seen = [tokens], set()
        for stretch in queue:
            for at, token in enumerate(stretch):
                yield token
                if token.kind != "path" or token.key in seen:
                    continue
                name, is_read = token.parts[0], key_at(stretch, at - 1) in ("FROM", "JOIN")
                if is_read and name in select.known:
                    queue.append(select.known[name].tokens)
                elif name in self._assigned:
                    queue.append(self._assigned[name])
                elif stretch is tokens and (holder := _one_row_with(token, select)):
                    queue.append(holder.tokens)
                else:
                    continue
                seen.add(token.key)

    def needs_script(self, tokens: Tokens, select: Select) -> bool:
        """Tell whether it takes one of this script's variables or temporary functions."""
        behind = self.behind(tokens, select)
        return any(token.kind == "path" and token.parts[0] in self._assigned for token in behind)

    def is_own(self, token: Token | None) -> bool:
        return bool(token and token.kind == "path" and table_key(token) == self._own)

    def _origin(self, token: Token) -> Origin:
        if self.is_own(token):
            return "watermark"
        if token.key in CLOCKS:
            return "clock"
        if token.kind not in ("string", "number"):
            return ""
        text, manifest = token.text.strip("'\""), self._manifest
        if not _DATE.fullmatch(text):
            return "var" if text in manifest.vars.values() else ""
        is_given = any(text[:10] in value for value in manifest.vars.values())
        is_written = any(text in source for source in manifest.sources.values())
        return "fixed" if is_written and not is_given and token.text in self._first else "date"


def is_one_row(query: Query) -> bool:
    """Tell whether a query is a watermark or a list of constants, as is joined to every row."""
    if len(query.selects) != 1 or (select := query.selects[0]).grouped or select.across_rows:
        return False
    words = {token.key for item in select.items.values() for token in item}
    aggregates = bool(words & {"MAX", "MIN"}) and "SELECT" not in words
    return aggregates or not select.sources


def _one_row_with(column: Token, select: Select) -> Query | None:
    *alias, name = column.parts
    for source in select.sources if len(select.sources) > 1 else ():
        listed = is_one_row(source.query) and name in source.query.selects[0].items
        if listed and alias in ([], [source.alias]):
            return source.query
    return None


def _alone(tokens: Tokens, select: Select) -> str:
    """Write a subquery with the WITH clauses that it needs."""
    needed: dict[str, Query] = {}
    for stretch in (queue := [tokens]):
        for name in (token.parts[0] for token in stretch if token.kind == "path"):
            if name in select.known and name not in needed:
                needed[name] = select.known[name]
                queue.append(needed[name].tokens)
    clauses = [f"`{n}` AS ({text_of(needed[n].tokens)})" for n in select.known if n in needed]
    if not clauses:
        return text_of(tokens)
    return f"(WITH {', '.join(clauses)} SELECT * FROM ({text_of(tokens)}))"
