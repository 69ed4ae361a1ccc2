"""Writes a term again as SQL that stands outside its query."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from sqlxflow.facts.outline.filters import tests_of
from sqlxflow.facts.outline.terms import AGGREGATES, CLOCKS, Locus, Source, Term
from sqlxflow.facts.time.readings import pinned, readings
from sqlxflow.facts.time.values import Values
from sqlxflow.facts.tokens import quoted, tokenize

_JOINING = ("=", "<", "<=", ">", ">=", "AND", "OR")
_OPERATORS = ("AND", "OR", "NOT", "IN", "IS", "LIKE", "other", "negative")
_QUERIES = ("subquery", "ARRAY", "EXISTS")


class Piece(NamedTuple):
    """A stretch of an expression. A `subquery` is written so that it can run on its own.

    A `flag` is a constant from the other side of an outer join.
    """

    kind: Literal["text", "column", "flag", "variable", "subquery"]
    sql: str


class _Impossible(Exception):
    """It names something that only its own query, or its own script, knows."""


def as_text(pieces: Iterable[Piece]) -> str:
    return "".join(quoted(sql) if kind == "column" else sql for kind, sql in pieces)


class Writer:
    """`column` gives the name to write in place of a term, if there is one.

    A foreign term is another action's, whose variables are written out. With no `moment`, every
    reading of the clock stays as it is.
    """

    def __init__(
        self,
        values: Values,
        moment: datetime | None,
        column: Callable[[Term], str],
        is_foreign: bool,
    ) -> None:
        self._values, self._flow = values, values.flow
        self._moment, self._column, self._is_foreign = moment, column, is_foreign
        found = readings(values.facts, self._flow.action.name) if moment else ()
        self._pinned = {place for place, rule in found if rule == "pinned"}
        # What it has written means the same when a later statement evaluates it again.
        self.is_steady = True
        self.has_parameter = False
        # What to write in place of a value, such as a reading of the clock.
        self.given: Mapping[Locus, str] = {}

    def write(self, term: Term) -> list[Piece]:
        """Empty if it cannot be written."""
        try:
            return self._pieces(term)
        except (_Impossible, RecursionError):
            return []

    def as_written(self, place: Locus) -> str:
        """A stretch of the action's own SQL, on one line and with the run's moment in it."""
        return as_text(self._spliced(place, {}))

    def _pieces(self, term: Term) -> list[Piece]:
        flow, place = self._flow, term.place
        if place and place in self.given:
            return [Piece("text", self.given[place])]
        if term.op == "flag" and term.text:
            return [Piece("flag", term.text)]
        if term.row and (name := self._column(term)):
            return [Piece("column", name)]
        if term in flow.single_values:
            name, query = flow.single_values[term]
            return [Piece("subquery", f"(SELECT {quoted(name)} FROM ({self._alone(term, query)}))")]
        if term.op in _JOINING and len(term.args) == 2 and not place:
            left, right = map(self._operand, term.args)
            return [*left, Piece("text", f" {term.op} "), *right]
        if term.row and (parameter := self._parameter(term)):
            return [Piece("subquery", parameter)]
        if not place or term.op in ("column", "flag", "unknown", "over") or term.op in AGGREGATES:
            raise _Impossible
        if term.op in _QUERIES:
            return [Piece("subquery", self._alone(term, place))]
        # A temporary function in JavaScript has a string for its body.
        is_function = term.op == "alias" and term.text in flow.functions
        if self._is_foreign and is_function and term.plain.op == "literal":
            raise _Impossible
        if self._is_foreign_at(place) and term.op == "alias":
            return self._operand(term.args[0])
        if term.op == "alias" and not is_function:
            return [Piece("variable", flow.text_at(place))]
        return self._spliced(place, self._parts(term, place))

    def _is_foreign_at(self, place: Locus) -> bool:
        """The texts after an action's own are the bodies of routines."""
        return self._is_foreign or place.text >= len(self._flow.tokens)

    def _parameter(self, term: Term) -> str:
        """A value from a joined table of parameters. It is NULL if that has several."""
        flow, tables = self._flow, list(map(self._values.parameter_table, term.row))
        if not all(tables):
            return ""
        if term in flow.listed:
            name, query = flow.listed[term]
            rows = f"({self._alone(term, query)})"
        elif term.op == "column" and tables[0] in flow.named_at:
            name, rows = term.text, self._alone(term, flow.named_at[tables[0]])
            if picking := " AND ".join(self._picking(tables[0])):
                rows += f" AS r WHERE {picking}"
        else:
            return ""
        self.has_parameter, name = True, quoted(name)
        return f"(SELECT IF(COUNT(DISTINCT {name}) = 1, ANY_VALUE({name}), NULL) FROM {rows})"

    def _picking(self, table: Source) -> Iterator[str]:
        """The conditions, such as `job = 'daily'`, by which a query picks a row of parameters."""
        for test in tests_of(self._flow.output):
            column, *others = test.term.args or (test.term,)
            if test.term.op != "=" or column.op != "column" or others[0].op != "literal":
                continue
            name, value = column.text, others[0].text
            if column.sources == {table}:
                yield f"{quoted('r', name)} = {value}"
            elif table in column.sources and name.isidentifier():
                # It may be another table's column, which must be no error.
                stored = f"JSON_VALUE(TO_JSON(r), '$.{name}')"
                yield f"IFNULL({stored} = CAST({value} AS STRING), TRUE)"

    def _operand(self, term: Term) -> list[Piece]:
        pieces = self._pieces(term)
        is_closed = len(pieces) == 1 and pieces[0].kind != "text"
        if is_closed or term.op in ("literal", "alias") or _is_call(term):
            return pieces
        return [Piece("text", "("), *pieces, Piece("text", ")")]

    def _parts(self, term: Term, place: Locus) -> dict[Locus, Term]:
        """What must be written otherwise than it stands."""
        inner = set(term.walk())
        uses = [use for use in self._flow.uses if place.holds(use.place)]
        # A function's body is read again for each call, so one name may stand for several terms.
        parts = {u.place: u.term for u in sorted(uses, key=lambda use: use.term in inner)}
        if term in parts.values():
            raise _Impossible
        for each in inner - {term}:
            differs = each.op in (*_QUERIES, *AGGREGATES, "over", "alias")
            if each.place and place.holds(each.place) and (differs or self._is_column(each)):
                parts.setdefault(each.place, each)
        return parts

    def _is_column(self, term: Term) -> bool:
        return bool(term.row and self._column(term))

    def _spliced(self, place: Locus, parts: dict[Locus, Term]) -> list[Piece]:
        """Write the text on one line, with the run's moment and these parts in it."""
        source, found, done = self._flow.texts[place.text], [], place.start
        clocks = (at for at in self._flow.readings if at in self._pinned and place.holds(at))
        ends = {at.start: at for at in sorted([*clocks, *filter(place.holds, self.given), *parts])}
        for token in tokenize(source[place.start : place.end]):
            start = place.start + token.start
            if start < done:
                continue
            found += [Piece("text", " ")] * (start > done)
            at = ends.get(start, Locus(place.text, start, place.start + token.end))
            text, done = source[at.start : at.end], at.end
            if at in parts:
                found += self._operand(parts[at])
                continue
            if at in self.given:
                text = self.given[at]
            elif self._moment and at in self._pinned:
                text = pinned(text, [Locus(0, 0, len(text))], self._moment).rstrip()
            elif token.key in CLOCKS:
                self.is_steady = False
            elif self._is_foreign and token.text.lower() in self._flow.functions:
                raise _Impossible
            found.append(Piece("text", text))
        return found

    def _alone(self, term: Term, place: Locus) -> str:
        """Write a query with the WITH clauses that it needs."""
        flow, needed = self._flow, dict[Locus, str]()
        for each in (queue := [place]):
            for use, query in flow.cte_uses.items():
                if not each.holds(use) or (query and (query in needed or each.holds(query))):
                    continue
                if query:
                    needed[query] = flow.text_at(use)
                    queue.append(query)
                elif self._is_foreign or flow.text_at(use).lower() not in flow.temporary:
                    raise _Impossible
        read = {s.table for s, at in flow.named_at.items() if any(q.holds(at) for q in queue)}
        self.is_steady &= read <= {flow.own_table}
        outer = [use for each in term.walk() for use in flow.borrowed.get(each, ())]
        outer += (use for use in flow.uses if use.is_variable and self._is_foreign_at(use.place))
        outer += (use for use in flow.uses if use.scope and use.scope.is_function)

        def written(at: Locus) -> str:
            pieces = self._spliced(at, {u.place: u.term for u in outer if at.holds(u.place)})
            if any(piece.kind == "column" for piece in pieces):
                raise _Impossible
            return as_text(pieces)

        clauses = ", ".join(f"{needed[query]} AS {written(query)}" for query in sorted(needed))
        sql = written(place)
        if clauses and term.op in _QUERIES:
            function, _, rest = sql.partition("(")
            return f"{function}(WITH {clauses} SELECT * FROM ({rest})"
        return f"WITH {clauses} {sql}" if clauses else sql


def _is_call(term: Term) -> bool:
    return term.op[0].isalpha() and term.op not in _OPERATORS
